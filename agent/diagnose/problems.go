package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"kiln/agent/health"
	"kiln/agent/objects"
)

const (
	// mostProblems bounds the faults, and the notices, that one role or the store adds to a report.
	mostProblems = 100
	longestText  = 2000
)

// remedyFor is specific for an Assertion, where it is more likely the network that is wrong than the object.
func remedyFor(p health.Problem) string {
	switch {
	case p.Severity == health.Notice:
		return "none is needed, as it does no harm"
	case !strings.HasPrefix(p.Subject, string(objects.KindAssertion)+" "):
		return "correct it, or the host that it names; kiln follows by itself"
	case strings.HasPrefix(p.Message, objects.BrokenPrefix):
		return "`kiln trace` on that connection shows what decides it; mend that policy or route, and try the change with `kiln plan`. " +
			"Edit the Assertion only if this is meant"
	case strings.HasPrefix(p.Message, objects.NotCheckedPrefix):
		return "remove the cause that it names; until then, nothing says that the Assertion holds"
	}
	return "correct the Assertion's spec, or start the workloads that it is to select"
}

// addProblems says where the rest are, if it cannot list all. The host is empty for those of the store.
func (r *Report) addProblems(problems []health.Problem, host, whose, listing string) {
	var hosts []string
	if host != "" {
		hosts = []string{host}
	}
	for _, severity := range []health.Severity{health.Fault, health.Notice} {
		found := health.OfSeverity(problems, severity)
		isNotice := severity == health.Notice
		for _, p := range health.Sample(found, mostProblems) {
			r.add(Finding{
				Check: Setting, Where: health.Clip(p.Subject, longestText), Cause: health.Clip(p.Message, longestText),
				Remedy: remedyFor(p), Warning: isNotice, Hosts: hosts,
			})
		}
		if len(found) > mostProblems {
			cause := fmt.Sprintf("%d more %ss are not listed here", len(found)-mostProblems, severity)
			r.add(Finding{Check: Setting, Where: whose, Cause: cause, Remedy: "see " + listing, Warning: isNotice})
		}
	}
}

// Objects adds the conditions that fail in a store, and the objects that no controller has taken up.
func (r *Report) Objects(all objects.Snapshot) {
	var problems []health.Problem
	count := 0
	for change := range all.Changes(nil) {
		count++
		for _, p := range problemsOf(change) {
			p.Subject = change.Key.String()
			problems = append(problems, p)
		}
	}
	r.addProblems(problems, "", "the objects", "`kiln get KIND`")
	r.Checked = append(r.Checked, fmt.Sprintf("the status of %d objects", count))
}

func problemsOf(change objects.Change) (problems []health.Problem) {
	if change.Object == nil {
		return []health.Problem{{Message: fmt.Sprint("it cannot be read: ", change.Err)}}
	}
	conditions := objects.ConditionsOf(change.Object)
	kind := change.Key.Kind
	plain := []objects.Kind{objects.KindNamespace, objects.KindEndpointSlice, objects.KindConfigMap}
	hasStatus := kind.Resource().Declarable && !slices.Contains(plain, kind)
	if hasStatus && len(conditions) == 0 && time.Since(change.Object.Metadata().Created) > patience {
		return []health.Problem{{Message: "it has no status: no controller or manager is at work, or it cannot write"}}
	}
	for _, c := range conditions {
		if c.IsNotice() {
			problems = append(problems, health.Problem{Message: c.Message, Severity: health.Notice})
		} else if c.Status == objects.False && !c.IsMeant() {
			problems = append(problems, health.Problem{Message: c.Message})
		}
	}
	return problems
}
