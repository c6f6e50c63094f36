package report

import (
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// DeclareAssertions writes what the evaluator has found. The stored verdict stays until that has spoken, as after a restart.
func DeclareAssertions(f *feed.Feed, at site.Site, statuses *status.Writer) {
	if !at.Decides {
		return
	}
	assertions := feed.Read[*objects.Assertion](f, objects.KindAssertion)
	derive.Each(assertions, "assertion's status", func(r *derive.Run, key objects.Key, a *objects.Assertion) {
		verdict := a.Status.Result
		found := statuses.Findings.OrZero(r, key)
		if found.UID == a.UID && found.Verdict != nil {
			verdict = *found.Verdict
		}
		// No earlier spec stands in for an invalid one: it would vouch for what its author no longer says.
		if faults := objects.Check(a); len(faults) > 0 {
			verdict = objects.AssertionVerdict{Generation: a.Generation, Outcome: objects.ReasonInvalid, Message: objects.Summarize(faults)}
		}
		state := status.Refusal{Reason: verdict.Outcome, Message: verdict.Message}
		switch {
		case verdict.Outcome == "" || verdict.Generation != a.Generation:
			verdict = objects.AssertionVerdict{}
			state = status.Refuse(objects.ReasonPending, "this spec has not been checked yet")
		case verdict.Outcome == objects.OutcomeHolds:
			state = status.Refusal{}
		}
		next := objects.CustomStatus[objects.AssertionSpec, objects.AssertionVerdict]{Result: verdict}
		next.Conditions = statuses.ConditionsOf(r, a, state.Condition(objects.ConditionReady))
		statuses.Patch(r, a, a.Status, objects.Patch{Status: next})
	})
}
