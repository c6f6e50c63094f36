package controller

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A proposal is the addressing that a Subnet has, and the one that it asks for.
type proposal struct {
	// Either is nil if there is none that is valid.
	current, wanted *objects.Layout
	fault           string
	created         time.Time
}

func (p proposal) isChange() bool { return p.wanted != nil && !reflect.DeepEqual(p.current, p.wanted) }

// A verdict is the addressing that the network is built from, which may be nil,
// and why it is not what the spec says.
type verdict struct {
	layout *objects.Layout
	refusal
}

type refusal struct {
	reason  objects.Reason
	message string
}

func refuse(reason objects.Reason, format string, args ...any) refusal {
	return refusal{reason, fmt.Sprintf(format, args...)}
}

// declareAdmission decides which Subnets are in force, and in what form. An
// edit that cannot be taken leaves the Subnet as it was.
func (c *controller) declareAdmission() {
	type member = derive.Pair[string, string]
	members := derive.NewSet[member](c.engine, "Subnet of a Vpc")
	proposals := derive.Map(c.subnets, "proposal", func(r *derive.Run, name string, s *objects.Subnet) (p proposal, _ bool) {
		if p.created = s.Created; s.Status.InForce != nil {
			if layout, errs := s.Status.InForce.Layout(); len(errs) == 0 {
				p.current = &layout
				members.Add(r, member{Left: layout.Vpc, Right: name})
			}
		}
		if p.fault = objects.Summarize(s.Validate()); p.fault == "" {
			layout, _ := s.Spec.Layout()
			p.wanted = &layout
			members.Add(r, member{Left: layout.Vpc, Right: name})
		}
		return p, true
	})
	siblings, stranding := derive.ByLeft(derive.Distinct(members)), c.declareStranding(proposals)
	isClosing := derive.Map(c.vpcs, "Vpc is closing", func(_ *derive.Run, _ string, v *objects.Vpc) (bool, bool) { return v.Terminating(), true })

	c.verdicts = derive.Map(proposals, "verdict", func(r *derive.Run, name string, p proposal) (verdict, bool) {
		if c.isZone() {
			return verdict{layout: p.current, refusal: refuse(objects.ReasonInvalid, "the manager has not accepted it: see its status")}, true
		} else if p.wanted == nil {
			return verdict{p.current, refuse(objects.ReasonInvalid, "%s", p.fault)}, true
		}
		if closing, exists := isClosing.Get(r, p.wanted.Vpc); !exists || closing && (p.current == nil || p.current.Vpc != p.wanted.Vpc) {
			return verdict{p.current, refuse(objects.ReasonVpcNotFound, "there is no Vpc %s", p.wanted.Vpc)}, true
		}
		if _, isWired := c.wireOf(r, p.wanted); p.wanted.Vlan != "" && !isWired {
			return verdict{p.current, refuse(objects.ReasonVlanNotFound, "no Vlan %s is in force", p.wanted.Vlan)}, true
		}
		if !p.isChange() {
			return verdict{layout: p.current}, true
		}
		if victim, ok := stranding.Get(r, name); ok {
			return verdict{p.current, refuse(objects.ReasonInUse, "%v would lose its address or its gateway", victim)}, true
		}
		for _, sibling := range siblings.Keys(r, p.wanted.Vpc) {
			other, _ := proposals.Get(r, sibling.Right)
			isFirst := cmp.Or(other.created.Compare(p.created), cmp.Compare(sibling.Right, name)) < 0
			if sibling.Right != name && (overlap(p.wanted, other.current) || isFirst && overlap(p.wanted, other.wanted)) {
				return verdict{p.current, refuse(objects.ReasonOverlap, "it overlaps the Subnet %s", sibling.Right)}, true
			}
		}
		return verdict{layout: p.wanted}, true
	})
	c.layouts = derive.Map(c.verdicts, "layout", func(_ *derive.Run, _ string, v verdict) (*objects.Layout, bool) { return v.layout, v.layout != nil })
	c.subnetsIn = derive.NewIndex(c.layouts, func(_ string, l *objects.Layout) (string, bool) { return l.Vpc, true })
}

func overlap(a, b *objects.Layout) bool {
	return b != nil && a.Vpc == b.Vpc && (a.Vlan == b.Vlan || a.IsRouted() && b.IsRouted()) && slices.ContainsFunc(a.Blocks, func(x objects.Block) bool {
		y, ok := b.Block(x.CIDR.Addr())
		return ok && x.CIDR.Overlaps(y.CIDR)
	})
}

// declareStranding finds, for each Subnet, a client that its edit would cut off.
func (c *controller) declareStranding(proposals *derive.Table[string, proposal]) *derive.Table[string, objects.Key] {
	victims := derive.NewCollector[string, objects.Key](c.engine, "stranded client")
	derive.Each(c.holdings, "stranded client", func(r *derive.Run, key objects.Key, h holding) {
		p, _ := proposals.Get(r, h.subnet)
		// A host follows a change of its address.
		if !p.isChange() || p.current == nil || key.Kind == objects.KindNode {
			return
		}
		for _, ip := range h.ips {
			before, _ := p.current.Block(ip)
			after, ok := p.wanted.Block(ip)
			keepsGateway := after.Gateway == before.Gateway && p.wanted.IsRouted() == p.current.IsRouted() || after.Behind == before.Gateway
			if !ok || !after.Hosts().Contains(ip) || ip == after.Gateway || ip == after.Behind || !keepsGateway || p.wanted.Vpc != p.current.Vpc || p.wanted.Vlan != p.current.Vlan {
				victims.Emit(r, h.subnet, key)
			}
		}
	})
	return derive.Merge(victims, func(_ string, keys []objects.Key) (objects.Key, error) { return keys[0], nil })
}
