package assertion

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/objects"
	"kiln/agent/reach"
)

// selection takes no peers for everything.
func (c *Checker) selection(peers, exceptions []objects.AssertionPeer) reach.Selection {
	var outside netipx.IPSetBuilder
	wanted, unwanted := c.union(peers), c.union(exceptions)
	if len(peers) == 0 {
		wanted = reach.Everything
	}
	for _, network := range wanted.Outside {
		outside.AddPrefix(network)
	}
	for _, network := range unwanted.Outside {
		outside.RemovePrefix(network)
	}
	set, _ := outside.IPSet() // the networks are valid
	s := reach.Selection{Has: func(e reach.End) bool { return wanted.Has(e) && !unwanted.Has(e) }, Outside: set.Prefixes()}
	// A network says nothing of an end's addresses in the other IP family.
	named := c.union(slices.DeleteFunc(slices.Clone(peers), func(p objects.AssertionPeer) bool { return len(p.Networks) > 0 }))
	if len(networksOf(peers)) > 0 {
		s.At = func(e reach.End, ip netip.Addr) bool { return named.Has(e) || set.Contains(ip) }
	}
	return s
}

func networksOf(peers []objects.AssertionPeer) (networks []netip.Prefix) {
	for _, p := range peers {
		networks = append(networks, p.Prefixes()...)
	}
	return networks
}

func (c *Checker) union(peers []objects.AssertionPeer) reach.Selection {
	var tests []func(reach.End) bool
	var outside []netip.Prefix
	for _, p := range peers {
		tests = append(tests, c.testFor(p))
		outside = append(outside, p.Prefixes()...)
		if p.Outside {
			outside = append(outside, reach.Everything.Outside...)
		}
	}
	has := func(e reach.End) bool {
		return slices.ContainsFunc(tests, func(passes func(reach.End) bool) bool { return passes(e) })
	}
	return reach.Selection{Has: has, Outside: outside}
}

func (c *Checker) testFor(p objects.AssertionPeer) func(reach.End) bool {
	networks := p.Prefixes()
	return func(e reach.End) bool {
		switch {
		case p.SelectsPods():
			return e.Namespace != "" && (p.Namespace == "" || p.Namespace == e.Namespace) &&
				c.passes(p.NamespaceSelector, objects.KindNamespace.Named(e.Namespace)) &&
				c.passes(p.PodSelector, objects.Key{Kind: e.Kind, Namespace: e.Namespace, Name: e.Name})
		case p.NodeSelector != nil:
			return e.Kind == objects.KindNode && c.passes(p.NodeSelector, objects.KindNode.Named(e.Name))
		case p.LogicalPort != "":
			return p.LogicalPort == e.Port || e.Kind == reach.KindPort && p.LogicalPort == e.Name
		case p.LogicalSwitch != "":
			return p.LogicalSwitch == e.Switch
		case p.PortGroup != "":
			return slices.Contains(e.Groups, p.PortGroup)
		}
		return slices.ContainsFunc(networks, func(n netip.Prefix) bool { return slices.ContainsFunc(e.Addresses, n.Contains) })
	}
}

// passes takes nil for no test.
func (c *Checker) passes(selector *objects.Selector, key objects.Key) bool {
	if selector == nil {
		return true
	}
	labels, isKnown := c.labels[key]
	if !isKnown {
		labels = map[string]string{}
		if object := c.objects.Get(key); object != nil {
			maps.Copy(labels, object.Metadata().Labels)
		}
		if key.Kind == objects.KindNamespace {
			labels[objects.NameLabel] = key.Name
		}
		c.labels[key] = labels
	}
	return selector.Matches(labels)
}

// emptiness says which part of an assertion selects nothing, if any does. One peer among others may be misspelt.
func (c *Checker) emptiness(spec objects.AssertionSpec, q reach.Question) string {
	var sides [][]reach.End
	for _, side := range []struct {
		field     string
		peers     []objects.AssertionPeer
		selection reach.Selection
	}{
		{field: "spec.from", peers: spec.From, selection: q.From},
		{field: "spec.to", peers: spec.To, selection: q.To},
	} {
		for i, p := range side.peers {
			if !p.Outside && len(p.Networks) == 0 && !slices.ContainsFunc(c.ends, c.testFor(p)) {
				return fmt.Sprintf("%s[%d] selects nothing", side.field, i)
			}
		}
		ends := slices.DeleteFunc(slices.Clone(c.ends), func(e reach.End) bool { return !side.selection.Has(e) })
		if len(side.selection.Outside) > 0 {
			ends = append(ends, reach.End{Kind: reach.KindOutside})
		}
		if len(ends) == 0 {
			return "the exceptions leave nothing of " + side.field
		}
		sides = append(sides, ends)
	}
	from, to := sides[0], sides[1]
	// A network in to may have a Service's address.
	mayBeService := spec.Expect == objects.ExpectBlocked && len(networksOf(spec.To)) > 0
	if len(from) == 1 && len(to) == 1 && from[0].Port == to[0].Port && !mayBeService {
		return fmt.Sprintf("spec.from and spec.to both select only %v", from[0])
	}
	return ""
}
