// Package securitygroup closes the interfaces that name a SecurityGroup, and opens them by its rules.
package securitygroup

import (
	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

type (
	accepted = status.Accepted[objects.SecurityGroupSpec]
	report   = status.Report[objects.SecurityGroupSpec, objects.SecurityGroupResult]
)

// Groups is the SecurityGroups in force.
type Groups struct {
	// Faults says why an interface is in none of the groups that it names, and so is closed.
	Faults *derive.Table[objects.Key, status.Refusal]
	// Passing holds the directions in which a rule hands packets on to the tier that baseline policies have too.
	Passing *derive.Table[objects.Direction, struct{}]

	kind  status.Kind[objects.SecurityGroupSpec, objects.SecurityGroupResult]
	rules *derive.Table[objects.Key, []objects.GroupRule]
	// users finds the interfaces that name a group, and referrers the other groups that do.
	users, referrers *derive.Index[objects.Key, use, struct{}]

	engine *derive.Engine
	north  *owned.Northbound
}

// A use is a group, and what names it.
type use = derive.Pair[objects.Key, objects.Key]

// A place is a group in one Vpc. Vpcs may have the same addresses, so its members count only for each other.
type place struct {
	group objects.Key
	vpc   string
}

func (p place) portGroup() string { return owned.NameFor("kiln_sg_", p.group.Name+"/"+p.vpc) }

// A remote is a place as the other end of a rule. One that drops also has the virtual addresses that its members may hold.
type remote struct {
	place
	isDropped bool
}

func (r remote) addressSets() string {
	if r.isDropped {
		return r.portGroup() + "_dropped"
	}
	return r.portGroup() + "_members"
}

// Declare puts each port into its groups in the transaction that makes it.
func Declare(engine *derive.Engine, f *feed.Feed, kindsInDoubt *derive.Input[objects.Kind, bool], north *owned.Northbound,
	layouts *derive.Table[string, *objects.Layout], farPods *derive.Table[objects.Key, endpoint.FarPod], ports *address.Ports,
	statuses *status.Writer,
) *Groups {
	g := &Groups{engine: engine, north: north}
	g.kind = status.Read[objects.SecurityGroupSpec, objects.SecurityGroupResult](f, objects.KindSecurityGroup)
	g.parse(kindsInDoubt)
	members := g.declareMembers(kindsInDoubt, farPods, ports)
	g.declareClosing(members.subnets, layouts)
	g.declareAddresses(members.addresses, g.declareRules(members.places))
	g.kind.DeclareStatus(statuses, g.report)
	return g
}

func (g *Groups) parse(kindsInDoubt *derive.Input[objects.Kind, bool]) {
	references := derive.NewSet[use](g.engine, "group that a group names")
	passing := derive.NewSet[objects.Direction](g.engine, "direction with a rule that passes")
	g.rules = derive.Map(g.kind.Specs, "group's rules", func(r *derive.Run, key objects.Key, a accepted) ([]objects.GroupRule, bool) {
		rules := a.Spec.Rules()
		// Groups that name each other can be deleted together.
		stays := !g.kind.Objects.Must(r, key).Terminating()
		for _, rule := range rules {
			if stays && rule.RemoteGroup != "" {
				references.Add(r, use{Left: objects.KindSecurityGroup.Named(rule.RemoteGroup), Right: key})
			}
			if rule.Verdict == objects.Pass {
				passing.Add(r, rule.Direction)
			}
		}
		return rules, true
	})
	derive.Each(kindsInDoubt.Table, "rules that may pass", func(r *derive.Run, kind objects.Kind, hasRows bool) {
		if kind == objects.KindSecurityGroup && hasRows {
			passing.Add(r, objects.Ingress)
			passing.Add(r, objects.Egress)
		}
	})
	g.referrers = derive.ByLeft(derive.Distinct(references))
	g.Passing = derive.Distinct(passing)
}

func (g *Groups) report(r *derive.Run, p *report) {
	p.InUse = new(g.users.Count(r, p.Key)+g.referrers.Count(r, p.Key) > 0)
	if p.InForce == nil {
		p.Fault = status.RejectionOf(g.kind.Objects.Must(r, p.Key), "until that is mended, the interfaces that name it are closed")
		return
	}
	p.Result = objects.SecurityGroupResult{AllowsMembers: p.InForce.AllowsMembers, IsIngressInForce: true, IsEgressInForce: true}
	for _, rule := range g.rules.OrZero(r, p.Key) {
		for _, remark := range rule.Remarks {
			r.Notice("%s: %s", rule.Place, remark)
		}
		isMissing := rule.RemoteGroup != "" && !g.kind.Specs.Has(r, objects.KindSecurityGroup.Named(rule.RemoteGroup))
		if isMissing && !p.State.IsRefused() {
			p.State = status.Refuse(objects.ReasonGroupNotFound, "it applies to nobody, as no SecurityGroup %q is in force",
				rule.RemoteGroup).At(rule.Place)
		}
	}
}
