package controller

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

// A proposal is the addressing that a Subnet has, and the one that it asks for.
type proposal struct {
	// Either is nil if there is none that is valid.
	current, wanted *objects.Layout
	fault           string
	created         time.Time
	// changesMTU is false if the operator accepts that running Pods keep theirs.
	changesMTU bool
}

func (p proposal) isChange() bool {
	return p.wanted != nil && (p.changesMTU || !reflect.DeepEqual(p.current, p.wanted))
}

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
// edit that cannot be taken leaves the whole Subnet as it was.
func (c *controller) declareAdmission() {
	members := derive.NewSet[derive.Pair[string, string]](c.engine, "Subnet of a Vpc")
	proposals := derive.Map(c.subnets, "proposal", func(r *derive.Run, name string, s *objects.Subnet) (proposal, bool) {
		p := proposal{created: s.Created}
		if layout, ok := s.InForce(); ok {
			p.current = &layout
			members.Add(r, derive.Pair[string, string]{Left: layout.Vpc, Right: name})
		}
		if !s.HasValidSpec() {
			p.fault = s.Rejection.Cause
			return p, true
		}
		layout, _ := s.Spec.Layout()
		p.wanted = &layout
		mayMix := name == objects.JoinSubnet || s.Annotations[objects.AnnotationMixedMTU] == "true"
		p.changesMTU = p.current != nil && !mayMix && s.Spec.MTU != s.Accepted().MTU
		members.Add(r, derive.Pair[string, string]{Left: layout.Vpc, Right: name})
		return p, true
	})
	c.declarePortOwners(proposals)
	c.users = derive.NewIndex(c.holdings, func(_ objects.Key, h holding) (string, bool) { return h.subnet, true })
	a := admission{
		controller: c, proposals: proposals, siblings: derive.ByLeft(derive.Distinct(members)),
		stranding: c.declareStranding(proposals), reserved: c.declareReserved(), heldLinks: c.findHeldLinks(),
		isClosing: derive.Map(c.vpcs, "Vpc is closing", func(_ *derive.Run, _ string, v *objects.Vpc) (bool, bool) {
			return v.Terminating(), true
		}),
	}
	c.verdicts = derive.Map(proposals, "verdict", func(r *derive.Run, name string, p proposal) (verdict, bool) {
		return a.judge(r, name, p), true
	})
	c.layouts = derive.Map(c.verdicts, "layout", func(_ *derive.Run, _ string, v verdict) (*objects.Layout, bool) { return v.layout, v.layout != nil })
	c.subnetsIn = derive.NewIndex(c.layouts, func(_ string, l *objects.Layout) (string, bool) { return l.Vpc, true })
	c.specs = derive.Map(c.subnets, "spec", func(r *derive.Run, name string, s *objects.Subnet) (objects.SubnetSpec, bool) {
		p, _ := proposals.Get(r, name)
		v, _ := c.verdicts.Get(r, name)
		if v.layout != nil && (p.wanted == nil || p.isChange() && v.reason != "") {
			return s.Accepted(), true
		}
		return s.Spec, true
	})
	c.declareFormerNetworks()
	c.networks = admit.NewNetworks(c.engine, c.layouts, c.nodes)
}

type admission struct {
	*controller
	proposals *derive.Table[string, proposal]
	siblings  *derive.Index[string, derive.Pair[string, string], struct{}]
	stranding *derive.Table[string, string]
	heldLinks *derive.Table[string, []peeringLink]
	isClosing *derive.Table[string, bool]
	reserved  reservedNetworks
}

func (a admission) judge(r *derive.Run, name string, p proposal) verdict {
	if a.isZone() {
		return verdict{layout: p.current, refusal: refuse(objects.ReasonInvalid, "the manager has not accepted it: see its status")}
	}
	refused := a.checkEdit(r, name, p)
	if p.isChange() && refused.reason == "" {
		return verdict{layout: p.wanted}
	}
	if p.current == nil {
		return verdict{refusal: refused}
	}
	// Two that share a port would join their Vpcs, so the later goes even if it is in force.
	if clash := a.checkPortNames(r, name, p.current); clash.reason != "" {
		return verdict{refusal: clash}
	}
	// A Node may come after the Subnet that it is in. The hosts then keep their own way, and the Pods theirs.
	clash, isVital := a.reserved.check(r, p.current)
	if isVital && a.users.Count(r, name) == 0 {
		return verdict{refusal: cmp.Or(refused, clash)}
	}
	return verdict{p.current, cmp.Or(refused, clash)}
}

func (a admission) checkEdit(r *derive.Run, name string, p proposal) refusal {
	if p.wanted == nil {
		return refuse(objects.ReasonInvalid, "%s", p.fault)
	}
	closing, exists := a.isClosing.Get(r, p.wanted.Vpc)
	if !exists || closing && (p.current == nil || p.current.Vpc != p.wanted.Vpc) {
		return refuse(objects.ReasonVpcNotFound, "there is no Vpc %s", p.wanted.Vpc)
	}
	if _, isWired := a.wireOf(r, p.wanted); p.wanted.Vlan != "" && !isWired {
		return refuse(objects.ReasonVlanNotFound, "no Vlan %s is in force", p.wanted.Vlan)
	}
	if !p.isChange() {
		return refusal{}
	}
	if harm, ok := a.stranding.Get(r, name); ok {
		return refuse(objects.ReasonInUse, "%s", harm)
	}
	for _, sibling := range a.siblings.Keys(r, p.wanted.Vpc) {
		other, _ := a.proposals.Get(r, sibling.Right)
		isFirst := cmp.Or(other.created.Compare(p.created), cmp.Compare(sibling.Right, name)) < 0
		if sibling.Right != name && (overlap(p.wanted, other.current) || isFirst && overlap(p.wanted, other.wanted)) {
			return refuse(objects.ReasonOverlap, "it overlaps the Subnet %s", sibling.Right)
		}
	}
	clash, _ := a.reserved.check(r, p.wanted)
	return cmp.Or(a.checkPortNames(r, name, p.wanted), clash, a.checkLinks(r, p), a.checkJoin(r, name, p))
}

func overlap(a, b *objects.Layout) bool {
	return b != nil && a.Vpc == b.Vpc && (a.Vlan == b.Vlan || a.IsRouted() && b.IsRouted()) && slices.ContainsFunc(a.Blocks, func(x objects.Block) bool {
		y, ok := b.Block(x.CIDR.Addr())
		return ok && x.CIDR.Overlaps(y.CIDR)
	})
}
