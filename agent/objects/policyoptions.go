package objects

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Annotations of a NetworkPolicy.
const (
	AnnotationPolicyFor   = annotationPrefix + "network_policy_for"
	AnnotationEnforcement = annotationPrefix + "network_policy_enforcement"
	AnnotationLogRate     = annotationPrefix + "acl_log_meter_rate"
	AnnotationStateless   = "k8s.ovn.org/acl-stateless"
)

// DefaultProvider is that of a Pod's first interface, and of a Subnet that names none.
const DefaultProvider = "ovn"

// PolicyOptions is what a NetworkPolicy's annotations ask for. The zero value is Kubernetes' own meaning.
type PolicyOptions struct {
	// Providers limits it to the interfaces of some networks. HasLostProvider means that a further one cannot be read.
	Providers       []string
	HasLostProvider bool
	// IsLax isolates only in TCP, UDP and SCTP.
	IsLax       bool
	IsStateless bool
	// Logged has the verdicts to log.
	Logged []Verdict
	// LogRate is in lines a second, or zero.
	LogRate int
	// Fault names the values that cannot be read. They leave the policy valid, as the API server does not check them.
	Fault string
}

func parsePolicyOptions(annotations map[string]string) (o PolicyOptions) {
	var errs fieldErrors
	isChosen := func(key, word, usual string) bool {
		if value := annotations[key]; value != "" && value != word && value != usual {
			errs.add(key, fmt.Errorf("%.40q is neither %s nor %s, and counts as %[3]s", value, word, usual))
		}
		return annotations[key] == word
	}
	o.IsLax = isChosen(AnnotationEnforcement, "lax", "standard")
	o.IsStateless = isChosen(AnnotationStateless, "true", "false")
	logged, err := parseLogActions(annotations[AnnotationLogActions])
	errs.add(AnnotationLogActions, err)
	if annotations[AnnotationEnableLog] == "true" {
		o.Logged = logged
	}
	if text := strings.TrimSpace(annotations[AnnotationLogRate]); text != "" {
		rate, err := strconv.Atoi(text)
		if err != nil || rate < 1 {
			errs.add(AnnotationLogRate, fmt.Errorf("%.40q is not a number from 1 up, and is without effect", text))
		} else {
			o.LogRate = rate
		}
	}
	if text := strings.TrimSpace(annotations[AnnotationPolicyFor]); text != "" {
		o.Providers, err = parseProviders(text)
		o.HasLostProvider = err != nil
		errs.add(AnnotationPolicyFor, err)
	}
	if len(errs) > 0 {
		o.Fault = Summarize(errs)
	}
	return o
}

func parseLogActions(text string) (verdicts []Verdict, err error) {
	for _, word := range splitList(text) {
		switch word {
		case "allow":
			verdicts = append(verdicts, Allow)
		case "drop":
			verdicts = append(verdicts, Deny)
		default:
			err = fmt.Errorf("%.40q is neither allow nor drop, and is without effect", word)
		}
	}
	if len(verdicts) == 0 {
		verdicts = []Verdict{Deny}
	}
	return verdicts, err
}

// parseProviders returns, in order, those of a list's networks that can be read.
func parseProviders(text string) (providers []string, err error) {
	const mostNetworks = 64
	items := splitList(text)
	if len(items) == 0 || len(items) > mostNetworks {
		return nil, fmt.Errorf("expected 1 to %d networks, so the policy covers all interfaces", mostNetworks)
	}
	for _, item := range items {
		namespace, name, _ := strings.Cut(item, "/")
		switch {
		case strings.EqualFold(item, DefaultProvider):
			providers = append(providers, DefaultProvider)
		case checkDNSName(namespace) == nil && checkDNSName(name) == nil:
			providers = append(providers, Attachment{Name: name, Namespace: namespace}.Network()+".ovn")
		default:
			err = fmt.Errorf("%.40q is neither ovn nor NAMESPACE/NAME, so the policy covers all interfaces", item)
		}
	}
	slices.Sort(providers)
	return slices.Compact(providers), err
}
