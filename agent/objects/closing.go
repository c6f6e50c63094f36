package objects

import (
	"regexp"
	"slices"
	"strings"
)

// An invalid object that restricts has no last spec to go back to when it is new.
// It then closes its subjects, in each direction that it may have been meant to govern.

// closed isolates the subjects and allows nothing.
func (p *NetworkPolicy) closed(parsed Policy, faults []FieldError) Policy {
	parsed.Subject.Pods = parsed.Subject.Pods.understood()
	isUnsure := anyAt(faults, "spec.policyTypes") ||
		len(p.Spec.PolicyTypes) == 0 && anyOutside(faults, "metadata", "spec.podSelector", "spec.ingress")
	for _, direction := range []Direction{Ingress, Egress} {
		if _, governs := parsed.Rules[direction]; governs || isUnsure {
			parsed.Rules[direction] = nil
		}
	}
	return parsed
}

var wholeRules = regexp.MustCompile(`^spec\.(ingress|egress)(\[\d+\])?$`)

// closed denies all, in each direction in which it does more than allow.
func (p *ClusterPolicy) closed(parsed Policy, faults []FieldError) Policy {
	written := parsed.Rules
	parsed.Rules = map[Direction][]Rule{}
	parsed.Subject = PodSet{parsed.Subject.Namespaces.understood(), parsed.Subject.Pods.understood()}
	// A subject that may have lost all that narrowed it would close every tenant for one's typo.
	if anyAt(faults, "spec.subject") && parsed.Subject.Namespaces.isEmpty() && parsed.Subject.Pods.isEmpty() {
		return parsed
	}
	isUnsure := anyOutside(faults, "metadata", "spec.subject", "spec.priority", "spec.tier", "spec.ingress", "spec.egress")
	for _, direction := range []Direction{Ingress, Egress} {
		restricts := slices.ContainsFunc(written[direction], func(r Rule) bool { return r.Verdict != Allow })
		hasLostRules := slices.ContainsFunc(p.Flaws, func(e FieldError) bool {
			found := wholeRules.FindStringSubmatch(e.Field)
			return found != nil && strings.EqualFold(found[1], string(direction))
		})
		if isUnsure || restricts || hasLostRules {
			parsed.Rules[direction] = []Rule{{Name: "invalid", Verdict: Deny, AnyPeer: true, AnyPort: true}}
		}
	}
	return parsed
}

// ClosedFirewall denies all that a firewall can.
func ClosedFirewall() (spec FirewallSpec) {
	for _, network := range Everywhere {
		rule := firewallRule{Type: "Deny"}
		rule.To.CIDR = network.String()
		spec.Egress = append(spec.Egress, rule)
	}
	return spec
}

// IsClosed reports whether a Vpc that has never been valid may have been meant to drop packets, and so routes none.
func (v *Vpc) IsClosed() bool {
	if v.HasValidSpec() {
		return false
	}
	return len(v.Flaws) > 0 || anyAt(v.Validate(), "spec.policyRoutes")
}

// Misspelt returns the texts in the unknown fields that begin as a name does. A Subnet
// or a Vpc with one is invalid, and its namespaces' Pods must not start elsewhere meanwhile.
func (f Fields) Misspelt(name string) (texts []string) {
	for field, value := range f {
		if strings.HasPrefix(strings.ToLower(field), name[:3]) {
			var list []string
			Salvage("", value, &list, Lenient)
			texts = append(texts, list...)
		}
	}
	return texts
}

// understood leaves out the tests that are not valid, so it selects all that was meant, and perhaps more.
func (s Selector) understood() Selector {
	s.MatchExpressions = slices.DeleteFunc(slices.Clone(s.MatchExpressions), func(r Requirement) bool {
		var errs fieldErrors
		errs.addSelector("", &Selector{MatchExpressions: []Requirement{r}})
		return len(errs) > 0 || r.Key == ""
	})
	return s
}

func (s Selector) isEmpty() bool { return len(s.MatchLabels)+len(s.MatchExpressions) == 0 }

func (e FieldError) isAt(path string) bool { return isWithin(e.Field, path) }

func anyAt(faults []FieldError, path string) bool {
	return slices.ContainsFunc(faults, func(e FieldError) bool { return e.isAt(path) })
}

func anyOutside(faults []FieldError, paths ...string) bool {
	return slices.ContainsFunc(faults, func(e FieldError) bool { return !slices.ContainsFunc(paths, e.isAt) })
}
