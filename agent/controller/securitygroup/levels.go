package securitygroup

import (
	"cmp"
	"slices"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A ladder is the rules that may meet on one packet.
type ladder struct {
	vpc       string
	tier      int
	direction objects.Direction
}

// A rank is the rules of a ladder that can share an ACL's priority.
type rank struct {
	ladder
	priority, leniency int
}

var strictestFirst = []objects.Verdict{objects.Deny, objects.Pass, objects.Allow}

func rankOf(vpc string, tier int, rule objects.GroupRule) rank {
	return rank{ladder{vpc, tier, rule.Direction}, rule.Priority, slices.Index(strictestFirst, rule.Verdict)}
}

// declareLevels gives each rank its ACLs' priority. Of two ACLs with the same, a host may take either,
// so where verdicts differ, the more lenient moves down, and with it those that it would meet.
func (g *Groups) declareLevels(places *derive.Table[place, struct{}]) *derive.Table[rank, int] {
	taken := derive.NewSet[rank](g.engine, "rank of a group's rule")
	ladders := derive.NewSet[ladder](g.engine, "ladder of groups' rules")
	derive.Each(places, "group's ranks", func(r *derive.Run, p place, _ struct{}) {
		tier := g.kind.Specs.Must(r, p.group).Spec.Tier
		for _, rule := range g.rules.Must(r, p.group) {
			own := rankOf(p.vpc, tier, rule)
			taken.Add(r, own)
			ladders.Add(r, own.ladder)
		}
	})
	ranksOn := derive.NewIndex(derive.Distinct(taken), func(own rank, _ struct{}) (ladder, bool) { return own.ladder, true })
	levels := derive.NewCollector[rank, int](g.engine, "level of a rank")
	derive.Each(derive.Distinct(ladders), "levels of a ladder", func(r *derive.Run, l ladder, _ struct{}) {
		ranks := slices.SortedFunc(slices.Values(ranksOn.Keys(r, l)), func(a, b rank) int {
			return cmp.Or(a.priority-b.priority, a.leniency-b.leniency)
		})
		level := owned.GroupRulesBelow
		for _, own := range ranks {
			level = min(level-1, owned.GroupRulesBelow-own.priority)
			// With no level left, only those that drop can count.
			if level > lastLevel {
				levels.Emit(r, own, level)
			} else if strictestFirst[own.leniency] == objects.Deny {
				levels.Emit(r, own, lastLevel)
			}
		}
	})
	return derive.Unique(levels)
}

const lastLevel = owned.GroupUpkeep + 1
