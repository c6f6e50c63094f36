package policy

import (
	"cmp"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// logRates are the lines a second that a meter can have. With so few, a tenant can use up neither a host's meters nor its log.
var logRates = []int{1, 2, 5, 10, 20, 50, 100, 200, mostLogRate}

const mostLogRate = 500

func roundedLogRate(asked int) (rate int) {
	for _, step := range logRates {
		if step <= asked {
			rate = step
		}
	}
	return cmp.Or(rate, mostLogRate)
}

// logs decides which of a namespace's ACLs log, and how much.
type logs struct {
	meters      *owned.Meters
	ofNamespace *derive.Table[string, map[objects.Verdict]string]
}

func newLogs(meters *owned.Meters, namespaces *derive.Table[string, *objects.Namespace]) logs {
	parse := func(r *derive.Run, _ string, n *objects.Namespace) (map[objects.Verdict]string, bool) {
		severities, err := n.Logging()
		if err != nil {
			r.Problem("%s: %v", objects.AnnotationACLLogging, err)
		}
		return severities, len(severities) > 0
	}
	return logs{meters: meters, ofNamespace: derive.Map(namespaces, "namespace's logs", parse)}
}

// of returns the severity and the meter for a verdict of a policy.
// What the Namespace asks for goes first, so that a tenant cannot thin out its operator's log.
func (l logs) of(r *derive.Run, owner objects.Key, p objects.Policy, verdict objects.Verdict) (severity, meter string) {
	if owner.Namespace == "" {
		return p.Log[verdict], ""
	}
	rate := mostLogRate
	severity = l.ofNamespace.OrZero(r, owner.Namespace)[verdict]
	if severity == "" {
		severity = p.Log[verdict]
		rate = roundedLogRate(p.Options.LogRate)
	}
	if severity == "" {
		return "", ""
	}
	return severity, l.meters.Add(r, objects.KindNamespace.Named(owner.Namespace), rate)
}
