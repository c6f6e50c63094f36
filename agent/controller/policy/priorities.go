package policy

import (
	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// An ACL's priorities are too few to give each of 1,001 priorities a hundred. But rules
// in a row with one verdict can share a level, and few policies need more than these.
const (
	usualLevels = 32
	topLevel    = owned.TopPriority
	// sharedLevel is above a Subnet's own default.
	sharedLevel = 1
)

type layoutKey struct {
	tier      objects.Tier
	direction objects.Direction
}

// A band is how many levels the policies of one priority need.
type band struct{ priority, levels int }

// A priorityLayout gives each priority its levels. It is the same for as long as no policy needs more than usual.
type priorityLayout struct {
	// wide holds, in order, the rungs that take more than step, which every other priority takes.
	wide []band
	step int
}

// levelsOf numbers the rules' levels from 0.
func levelsOf(rules []objects.Rule) []int {
	levels := make([]int, len(rules))
	for i := 1; i < len(rules); i++ {
		levels[i] = levels[i-1]
		if rules[i].Verdict != rules[i-1].Verdict {
			levels[i]++
		}
	}
	return levels
}

func newPriorityLayout(rungs []band) (l priorityLayout) {
	for _, step := range []int{usualLevels, 0} {
		l = priorityLayout{step: step}
		for i, r := range rungs {
			if r.levels > step && (i+1 == len(rungs) || rungs[i+1].priority != r.priority) {
				l.wide = append(l.wide, r)
			}
		}
		if l.top(objects.MaxPolicyPriority+2) > sharedLevel {
			break
		}
	}
	return l
}

// top returns the ACL priority of a policy's first level.
func (l priorityLayout) top(priority int) int {
	top := topLevel - priority*l.step
	for _, r := range l.wide {
		if r.priority < priority {
			top -= r.levels - l.step
		}
	}
	return top
}

func (pa *policyACLs) declareLayouts(passingGroups *derive.Table[objects.Direction, struct{}]) *derive.Table[layoutKey, priorityLayout] {
	rungs := derive.NewCollector[layoutKey, band](pa.engine, "policy's levels")
	derive.Each(pa.parsedPolicies, "policy's levels", func(r *derive.Run, _ objects.Key, p objects.Policy) {
		for direction, rules := range p.Rules {
			if p.Tier != objects.NamespaceTier {
				rungs.Emit(r, layoutKey{p.Tier, direction}, band{p.Priority, levelsOf(rules)[len(rules)-1] + 1})
			}
		}
	})
	// What a security group passes on meets the groups of tier 1 before any baseline policy.
	derive.Each(passingGroups, "security groups' levels", func(r *derive.Run, direction objects.Direction, _ struct{}) {
		rungs.Emit(r, layoutKey{objects.BaselineTier, direction}, band{priority: -1, levels: owned.GroupRulesBelow - owned.GroupDrop})
	})
	return derive.Merge(rungs, func(_ layoutKey, list []band) (priorityLayout, error) { return newPriorityLayout(list), nil })
}
