package status

import (
	"fmt"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// IsStaged is for an object that has been through feed.KeepInForce.
func IsStaged(o objects.Object) bool { return o.Key().Kind.AsksForStaging(o.Metadata().Annotations) }

// ModeFault is the fault of a policy whose annotation for staging is misspelt.
func ModeFault(o objects.Object) Refusal {
	err := o.Metadata().CheckMode()
	if err == nil {
		return Refusal{}
	}
	return Refuse(objects.ReasonInvalid, "%v", err)
}

// Staged returns the conditions of a staged policy, and its trial. The stored one stays until the evaluator has spoken.
// hazard, unless it is empty, is why the policy may have an effect all the same.
func (w *Writer) Staged(r *derive.Run, o objects.Object, hazard string) (objects.Conditions, *objects.Trial) {
	meta := o.Metadata()
	trial := objects.TrialOf(o)
	found, isFound := w.Findings.Get(r, o.Key())
	if isFound && found.UID == meta.UID {
		trial = found.Trial
	}
	if trial != nil && trial.Generation != meta.Generation || !meta.HasValidSpec() {
		trial = nil
	}
	message := fmt.Sprintf("it is NOT ENFORCED until the annotation %s is removed", objects.AnnotationMode)
	if hazard != "" {
		message = "kiln does not enforce it, but " + hazard
	}
	state := Refuse(objects.ReasonStaged, "%s%s", message, summaryOf(trial))
	conditions := objects.Conditions{state.Condition(objects.ConditionReady), state.Condition(objects.ConditionEnforced)}
	if meta.Rejection != nil {
		invalid := Refuse(objects.ReasonInvalid, "%s", meta.Rejection.Cause)
		conditions = append(conditions, invalid.Condition(objects.ConditionValidated))
	}
	return w.ConditionsOf(r, o, conditions...), trial
}

func summaryOf(trial *objects.Trial) string {
	switch {
	case trial == nil:
		return ""
	case trial.HasMore:
		return fmt.Sprintf("; it would have dropped more than %d of the connections seen", len(trial.WouldDrop))
	case len(trial.WouldDrop) > 0:
		return fmt.Sprintf("; it would have dropped %d of the connections seen", len(trial.WouldDrop))
	case len(trial.Caveats) > 0:
		return "; no connection is known that it would have dropped, but " + trial.Caveats[0]
	}
	return "; it would have dropped none of the connections seen"
}
