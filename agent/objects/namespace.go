package objects

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
)

const KindNamespace Kind = "Namespace"

var _ = define(Descriptor[*Namespace]{
	Kind: KindNamespace, Versions: v1, Plural: "namespaces",
	Declarable: true, IsEssential: true,
	New: func() *Namespace { return new(Namespace) },
	Columns: []Column[*Namespace]{
		nameColumn[*Namespace](),
		sourceColumn[*Namespace](),
	},
})

// Namespace groups Pods. A Pod's namespace need not exist as an object.
type Namespace struct {
	Meta `json:"metadata"`
}

// Key implements Object.
func (n *Namespace) Key() Key { return KindNamespace.Named(n.Name) }

// MarshalJSON implements Object.
func (n *Namespace) MarshalJSON() ([]byte, error) {
	type plain Namespace
	return marshalObject(KindNamespace, (*plain)(n))
}

// Validate implements Object.
func (n *Namespace) Validate() []FieldError {
	var errs fieldErrors
	errs.add("metadata.name", checkDNSName(n.Name))
	return errs
}

// Unsupported implements Object.
func (n *Namespace) Unsupported() []Unsupported {
	return unsupportedAnnotations(n.Annotations, AnnotationMulticast, AnnotationACLLogging)
}

// AnnotationObserve, if "all" on a Namespace, has the allowed connections of its Pods recorded, beside the drops.
const AnnotationObserve = "kiln/observe"

// IsObserved reads AnnotationObserve.
func (n *Namespace) IsObserved() (bool, error) {
	value := n.Annotations[AnnotationObserve]
	if !slices.Contains([]string{"", "drops", "all"}, value) {
		return false, fmt.Errorf("expected drops or all, not %.40q; only drops are recorded", value)
	}
	return value == "all", nil
}

// Logging returns the severity for each verdict that its NetworkPolicies and its EgressFirewall log, as far as that can be read.
func (n *Namespace) Logging() (map[Verdict]string, error) {
	text := n.Annotations[AnnotationACLLogging]
	if text == "" {
		return nil, nil
	}
	var written map[Verdict]string
	isWhole := json.Unmarshal([]byte(text), &written) == nil
	severities := map[Verdict]string{}
	for verdict, severity := range written {
		isVerdict := verdict == Allow || verdict == Deny
		if isVerdict && slices.Contains([]string{"alert", "warning", "notice", "info", "debug"}, severity) {
			severities[verdict] = severity
		} else if !isVerdict || severity != "" {
			isWhole = false
		}
	}
	if !isWhole {
		return severities, errors.New(`expected text like {"allow": "info", "deny": "alert"}; what cannot be read is not logged`)
	}
	return severities, nil
}
