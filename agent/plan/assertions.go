package plan

import (
	"cmp"
	"fmt"
	"slices"

	"kiln/agent/assertion"
	"kiln/agent/objects"
	"kiln/agent/reach"
)

// An Assertion is the verdict on one, once the change is made.
type Assertion struct {
	Name string `json:"name"`
	// Outcome is Holds, Broken, SelectsNothing, NotChecked or Invalid. Before is that without the change, if it did not hold after.
	Outcome objects.Reason          `json:"outcome"`
	Before  objects.Reason          `json:"before,omitempty"`
	Message string                  `json:"message,omitempty"`
	Example *objects.Counterexample `json:"example,omitempty"`
}

// Fails reports whether it fails the plan. One that proved nothing before does not, or an idle workload would stop all changes.
func (a Assertion) Fails() bool {
	return a.Outcome == objects.ReasonBroken || a.Outcome != objects.OutcomeHolds && a.Outcome != a.Before
}

func (a Assertion) String() string {
	text := fmt.Sprintf("Assertion %s: %s", a.Name, cmp.Or(a.Message, "it holds"))
	if a.Outcome == a.Before {
		text += " (as before the change)"
	}
	return text
}

// BreaksAssertions reports whether any fails the plan.
func (p *Plan) BreaksAssertions() bool { return slices.ContainsFunc(p.Assertions, Assertion.Fails) }

func (p *Plan) checkAssertions(old, now reach.Network, before, after *reach.Analysis) {
	p.Assertions = []Assertion{}
	all := assertion.All(now.Objects)
	if len(all) == 0 {
		return
	}
	earlier, later := assertion.NewChecker(before, old.Objects), assertion.NewChecker(after, now.Objects)
	for _, a := range all {
		verdict := later.Check(a)
		result := Assertion{Name: a.Name, Outcome: verdict.Outcome, Message: verdict.Message, Example: verdict.Example}
		was, existed := old.Objects.Get(a.Key()).(*objects.Assertion)
		if existed && verdict.Outcome != objects.OutcomeHolds {
			result.Before = earlier.Check(was).Outcome
		}
		p.Assertions = append(p.Assertions, result)
	}
}

// noteStaged says why some of a change's policies do nothing.
func (p *Plan) noteStaged(change Change, now reach.Network) {
	for _, d := range change.Manifests {
		if change.IsDeletion || now.Objects == nil {
			return
		}
		if object := now.Objects.Get(d.Object.Key()); object != nil && objects.IsStaged(object) {
			const format = "%v is staged, and so changes nothing: plan it without the annotation %s to see what it would do"
			p.Notes = append(p.Notes, fmt.Sprintf(format, object.Key(), objects.AnnotationMode))
		}
	}
}

// podsOfAssertion returns the Pods that one speaks of, for which there must be stand-ins offline.
func podsOfAssertion(a *objects.Assertion) (sets []objects.PodSet) {
	for _, p := range slices.Concat(a.Spec.From, a.Spec.To) {
		all := &objects.Selector{}
		set := objects.PodSet{Namespaces: *cmp.Or(p.NamespaceSelector, all), Pods: *cmp.Or(p.PodSelector, all)}
		if p.Namespace != "" {
			set.Namespaces = objects.InNamespace(p.Namespace)
		}
		if p.SelectsPods() {
			sets = append(sets, set)
		}
	}
	return sets
}

// noteLostAssertions lets a reviewer see a promise go with the change that would break it.
func (p *Plan) noteLostAssertions(old, now reach.Network) {
	for _, a := range assertion.All(old.Objects) {
		if now.Objects.Get(a.Key()) == nil {
			p.Notes = append(p.Notes, fmt.Sprintf("%v would be deleted, and so is not checked", a.Key()))
		}
	}
}
