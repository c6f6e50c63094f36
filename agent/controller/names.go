package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/lookup"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

type nameTables struct {
	domains derive.Set[objects.Domain]
	// lookups holds the names that are to be followed, and answers what is known of them.
	lookups *derive.Table[lookup.Name, struct{}]
	answers *derive.Input[lookup.Name, lookup.Answer]
	// wildcards holds the value of AnnotationWildcards, if there are any.
	wildcards *derive.Table[all, string]
	// unresolved says, of a denied name, why its rule does not do what it says.
	unresolved  *derive.Table[objects.Domain, string]
	writtenSets *derive.Index[string, ovsdb.UUID, nb.AddressSet]
}

// A cover is a name that a Domain stands for.
type cover struct {
	domain objects.Domain
	name   lookup.Name
}

func domainSet(d objects.Domain) string { return nameFor("kiln_names_", string(d)) }

// declareNames keeps a pair of address sets for each Domain. Hosts report only names: what
// those stand for is the controller's own finding, so no Pod can open a rule by a forged answer.
func (c *controller) declareNames() {
	domains := derive.Distinct(c.domains)
	covers := c.declareCovers(domains)
	c.writtenSets = derive.NewIndex(rows.Read(c.nb, nb.AddressSetTable.Table), func(_ ovsdb.UUID, set nb.AddressSet) (string, bool) {
		return set.Name(), true
	})
	lookups := derive.NewSet[lookup.Name](c.engine, "lookup")
	c.answers = derive.NewInput[lookup.Name, lookup.Answer](c.engine, "answer")
	derive.Each(covers, "name's addresses", func(r *derive.Run, each cover, _ struct{}) {
		lookups.Add(r, each.name)
		if !each.domain.IsDenied() {
			c.addAllowed(r, each)
		}
	})
	c.unresolved = derive.Map(domains, "denied name", func(r *derive.Run, d objects.Domain, _ struct{}) (string, bool) {
		// The manager asks no DNS server: each zone does.
		if !d.IsDenied() || c.IsManager {
			return "", false
		}
		cause := c.addDenied(r, d)
		return cause, cause != ""
	})
	c.lookups = derive.Distinct(lookups)
}

func (c *controller) declareCovers(domains *derive.Table[objects.Domain, struct{}]) *derive.Table[cover, struct{}] {
	covers, wild := derive.NewSet[cover](c.engine, "name"), derive.NewCollector[all, string](c.engine, "wildcard")
	derive.Each(domains, "Domain", func(r *derive.Run, d objects.Domain, _ struct{}) {
		c.addNetworks(r, domainSet(d), defaultVpc)
		if d.IsWild() {
			wild.Emit(r, all{}, string(d))
		} else {
			covers.Add(r, cover{domain: d, name: lookup.Name{Text: d.Name()}})
		}
	})
	c.wildcards = derive.Merge(wild, func(_ all, list []string) (string, error) { return strings.Join(list, ","), nil })
	derive.Each(c.nodes, "names that were asked for", func(r *derive.Run, _ string, n *objects.Node) {
		if !c.covers(n.Name) {
			return
		}
		for _, name := range n.List(objects.AnnotationNames) {
			for _, d := range objects.WildcardsOver(name) {
				if domains.Has(r, d) && objects.IsHostName(name) {
					covers.Add(r, cover{domain: d, name: lookup.Name{Text: name, IsFromPod: true}})
				}
			}
		}
	})
	return derive.Distinct(covers)
}

func (c *controller) addAllowed(r *derive.Run, each cover) {
	answer, _ := c.answers.Get(r, each.name)
	report := r.ProblemWith
	if each.name.IsFromPod {
		report = r.NoticeWith // a Pod may ask for any name
	}
	if answer.Fault != "" {
		report("the name "+each.name.Text, "it cannot be resolved, so its last addresses stay: %s", answer.Fault)
	}
	networks := hostPrefixes(answer.Addresses)
	// A controller that has just started goes by what the last one knew. A Pod's
	// new name must not do so, or it would keep the addresses of all the others.
	isWhole, isPodsNew := answer.KnowsIPv4 && answer.KnowsIPv6, answer.IsNew && each.name.IsFromPod
	if !isWhole && !isPodsNew {
		written, _ := c.writtenNetworks(r, each.domain)
		networks = append(networks, slices.DeleteFunc(written, func(p netip.Prefix) bool { return answer.Knows(p.Addr()) })...)
	}
	c.addNetworks(r, domainSet(each.domain), defaultVpc, networks...)
}

// addDenied lets a name stand for all addresses until it is known for which, and returns what is amiss.
func (c *controller) addDenied(r *derive.Run, d objects.Domain) (cause string) {
	answer, _ := c.answers.Get(r, lookup.Name{Text: d.Name()})
	written, wasWritten := c.writtenNetworks(r, d)
	if !wasWritten {
		written, _ = c.writtenNetworks(r, objects.Domain(d.Name()))
	}
	if !wasWritten && len(written) == 0 {
		written = objects.Everywhere
	}
	networks := hostPrefixes(answer.Addresses)
	if answer.Fault != "" {
		cause = fmt.Sprintf("%s cannot be resolved, so only its last addresses are denied: %s", d.Name(), answer.Fault)
	}
	for _, network := range written {
		isKnown := answer.Knows(network.Addr())
		// Pods may still remember the addresses that an earlier controller knew.
		if !isKnown || network.IsSingleIP() && !answer.IsSettled {
			networks = append(networks, network)
		}
		if !isKnown && !network.IsSingleIP() {
			cause = fmt.Sprintf("its rule denies all addresses until %s is resolved: %s",
				d.Name(), cmp.Or(answer.Fault, "no answer has come yet"))
		}
	}
	c.addNetworks(r, domainSet(d), defaultVpc, networks...)
	return cause
}

// checkNames says why a firewall does not deny just the names that it should.
func (c *controller) checkNames(r *derive.Run, key objects.Key, spec *objects.FirewallSpec) refusal {
	if spec == nil {
		return refusal{}
	}
	for _, rule := range spec.Rules() {
		for _, d := range rule.Domains {
			cause, isUnresolved := c.unresolved.Get(r, d)
			if !isUnresolved {
				continue
			}
			if c.isZone() {
				r.ProblemWith(key.String(), "%s", cause)
			}
			return refuse(objects.ReasonNameNotResolved, "%s", cause)
		}
	}
	return refusal{}
}

// writtenNetworks returns what the Northbound has in a Domain's sets, and whether it has those.
func (c *controller) writtenNetworks(r *derive.Run, d objects.Domain) (networks []netip.Prefix, exists bool) {
	for _, suffix := range []string{"_ip4", "_ip6"} {
		_, set, ok := c.writtenSets.First(r, domainSet(d)+suffix)
		if !ok {
			continue
		}
		exists = true
		for text := range set.Addresses().All() {
			network, err := ether.ParseIP(text)
			if err == nil {
				networks = append(networks, network)
			}
		}
	}
	return networks, exists
}

func hostPrefixes(ips []netip.Addr) []netip.Prefix {
	networks := make([]netip.Prefix, len(ips))
	for i, ip := range ips {
		networks[i] = netip.PrefixFrom(ip, ip.BitLen())
	}
	return networks
}
