package nat

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// A packet meets one limit in each direction: that of its address, or else that of its gateway.
const gatewayLimits, addressLimits = 2000, 3000

func (t *Translations) readPolicies() {
	t.policies = status.Read[objects.QoSPolicySpec, objects.QoSPolicyResult](t.feed, objects.KindQoSPolicy)
	t.policyUses = derive.NewSet[objects.Key](t.engine, "QoSPolicy in use")
}

func (t *Translations) declarePolicyStatus() {
	used := derive.Distinct(t.policyUses)
	t.policies.DeclareStatus(t.Statuses, func(r *derive.Run, p *status.Report[objects.QoSPolicySpec, objects.QoSPolicyResult]) {
		p.InUse = new(used.Has(r, p.Key))
		if t.site.IsSplit() {
			p.State = notInZones
		} else if p.InForce != nil {
			p.Result = objects.QoSPolicyResult(*p.InForce)
		}
	})
}

// limitsOf returns a policy's in the order in which they count.
func (t *Translations) limitsOf(r *derive.Run, name string, binding objects.QoSBinding) ([]objects.Limit, status.Refusal) {
	if name == "" {
		return nil, status.Refusal{}
	}
	key := objects.KindQoSPolicy.Named(name)
	a, exists := t.policies.Specs.Get(r, key)
	switch {
	case !exists:
		return nil, status.Refuse(objects.ReasonPolicyNotFound, "it has no limit, as no QoSPolicy %.253q is in force", name)
	case a.Spec.Binding != binding:
		return nil, status.Refuse(objects.ReasonInvalid, "it has no limit, as the %v is for %s, and not %s", key, a.Spec.Binding, binding)
	}
	t.policyUses.Add(r, key)
	limits := a.Spec.Limits()
	narrowness := func(l objects.Limit) int { return max(l.From.Bits(), l.To.Bits()) }
	slices.SortStableFunc(limits, func(a, b objects.Limit) int { return cmp.Or(a.Priority-b.Priority, narrowness(b)-narrowness(a)) })
	return limits, status.Refusal{}
}

func (t *Translations) limitGateway(r *derive.Run, g gateway) status.Refusal {
	limits, flaw := t.limitsOf(r, g.Spec.Policy, objects.OnGateway)
	if g.IsRefused() {
		return flaw
	}
	lan, wan := portsOf(g.Key.Name)
	for i, l := range limits {
		subnet, port := g.Spec.ExternalSubnet(), wan
		if l.IsOnVpcSide {
			subnet, port = g.Spec.Subnet, lan
		}
		t.North.Switches.AddLimit(r, subnet, objects.KindQoSPolicy.Named(g.Spec.Policy), rowOf(l, port.PortName(), gatewayLimits-i))
	}
	return flaw
}

func (t *Translations) limitAddress(r *derive.Run, a publicAddress, policy string) status.Refusal {
	limits, flaw := t.limitsOf(r, policy, objects.OnAddress)
	_, wan := portsOf(a.gateway)
	for i, l := range limits {
		publicEnd := lflow.Family.Src
		if l.IsInward {
			publicEnd = lflow.Family.Dst
		}
		row := rowOf(l, wan.PortName(), addressLimits-i)
		row.Only = append(row.Only, owned.InNetworks(publicEnd, singles(a.IPs())...))
		t.North.Switches.AddLimit(r, a.Subnet, objects.KindQoSPolicy.Named(policy), row)
	}
	return flaw
}

func rowOf(l objects.Limit, port string, priority int) owned.Limit {
	row := owned.Limit{Bandwidth: l.Bandwidth, Port: port, Direction: objects.Egress, Priority: int64(priority), Rule: l.Name}
	if l.IsInward {
		row.Direction = objects.Ingress
	}
	narrow := func(end func(lflow.Family) lflow.IPField, network netip.Prefix) {
		if network.IsValid() {
			row.Only = append(row.Only, owned.InNetworks(end, network))
		}
	}
	narrow(lflow.Family.Src, l.From)
	narrow(lflow.Family.Dst, l.To)
	return row
}
