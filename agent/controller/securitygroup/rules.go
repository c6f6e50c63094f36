package securitygroup

import (
	"strings"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// A side is the fields that have a member's port, its address and that of the other end.
type side struct {
	port      lflow.PortField
	near, far func(lflow.Family) lflow.IPField
}

var sides = map[objects.Direction]side{
	objects.Ingress: {port: lflow.Outport, near: lflow.Family.Dst, far: lflow.Family.Src},
	objects.Egress:  {port: lflow.Inport, near: lflow.Family.Src, far: lflow.Family.Dst},
}

// A tier is where a group's ACLs stand among those of the policies.
type tier struct {
	objects.Tier
	raise int
}

var tiers = []tier{{Tier: objects.NamespaceTier}, {Tier: objects.BaselineTier, raise: owned.SecondGroupTierRaise}}

// A subject is the ports that an ACL is for, in one direction.
type subject struct {
	portGroup string
	owner     objects.Key
	direction objects.Direction
	tier      tier
}

func (g *Groups) addACL(r *derive.Run, s subject, level int, verdict objects.Verdict, words string, match lflow.Match) {
	g.north.Groups.AddACL(r, s.portGroup, s.owner, owned.ACL{
		Direction: owned.ACLDirections[s.direction], Action: owned.ACLActions[verdict], Tier: s.tier.Tier,
		Priority: int64(level + s.tier.raise), AfterBalancing: s.direction == objects.Egress, Rule: words,
		Match: lflow.And(sides[s.direction].port.InGroup(s.portGroup), lflow.IsIP, match),
	})
}

// declareRules writes a group's ACLs where it has members. It returns the groups whose addresses those need.
func (g *Groups) declareRules(places *derive.Table[place, struct{}]) *derive.Table[remote, struct{}] {
	levels := g.declareLevels(places)
	remotes := derive.NewSet[remote](g.engine, "remote group")
	derive.Each(places, "group's ACLs", func(r *derive.Run, p place, _ struct{}) {
		spec := g.kind.Specs.Must(r, p.group).Spec
		s := subject{portGroup: p.portGroup(), owner: p.group, tier: tiers[spec.Tier]}
		g.north.Groups.AddPortGroupOf(r, s.portGroup, p.group)
		for _, rule := range g.rules.Must(r, p.group) {
			level, hasLevel := levels.Get(r, rankOf(p.vpc, spec.Tier, rule))
			if !hasLevel {
				r.ProblemWith(p.group.String(), "%s is left out: the groups of the Vpc %s have used up the priorities", rule.Place, p.vpc)
				continue
			}
			s.direction = rule.Direction
			far := sides[rule.Direction].far
			var otherEnd lflow.Match
			if rule.RemoteGroup == "" {
				otherEnd = owned.InNetworks(far, rule.Remote)
			} else {
				other := remote{place{objects.KindSecurityGroup.Named(rule.RemoteGroup), p.vpc}, rule.Verdict == objects.Deny}
				remotes.Add(r, other)
				otherEnd, _ = far(rule.Family).InSet(other.addressSets() + lflow.Pick(rule.Family, "_ip4", "_ip6"))
			}
			g.addACL(r, s, level, rule.Verdict, strings.TrimPrefix(rule.Place, "spec."), lflow.And(otherEnd, narrowingOf(rule)))
		}
		if !spec.AllowsMembers {
			return
		}
		own := remote{place: p}
		remotes.Add(r, own)
		for direction, side := range sides {
			s.direction = direction
			g.addACL(r, s, owned.GroupMembers, objects.Allow, "allowSameGroupTraffic", owned.InSets(side.far, own.addressSets()))
		}
	})
	return derive.Distinct(remotes)
}

// narrowingOf matches all that a rule says beside the other end.
func narrowingOf(rule objects.GroupRule) lflow.Match {
	var terms []lflow.Match
	if rule.Local.IsValid() {
		terms = append(terms, owned.InNetworks(sides[rule.Direction].near, rule.Local))
	}
	if rule.IsICMP {
		terms = append(terms, rule.Family.IsICMP())
	}
	if rule.From.Protocol != "" {
		terms = append(terms, owned.FromPorts(rule.From.Protocol, rule.From.First, rule.From.Last))
	}
	if rule.To.Protocol != "" {
		terms = append(terms, owned.ToPorts(rule.To.Protocol, rule.To.First, rule.To.Last))
	}
	return lflow.And(terms...)
}
