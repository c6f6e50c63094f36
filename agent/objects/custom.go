package objects

import (
	"cmp"

	"kiln/datapath/ether"
)

// A CustomSpec is the spec of a Custom kind.
type CustomSpec interface {
	kind() Kind
	check(m *Meta, errs *fieldErrors)
}

// Custom is a kind whose spec counts only as a whole. The network is built from the last
// one that was valid, so a bad edit changes nothing, even across a restart.
type Custom[S CustomSpec, R any] struct {
	Meta   `json:"metadata"`
	Spec   S                  `json:"spec"`
	Status CustomStatus[S, R] `json:"status,omitzero"`
}

// CustomStatus is what the controller reports about a Custom.
type CustomStatus[S CustomSpec, R any] struct {
	Conditions Conditions `json:"conditions,omitempty"`
	InForce    *S         `json:"inForce,omitzero"`
	Staged     *Trial     `json:"staged,omitzero"`
	Result     R          `json:",embed"`
}

func (CustomStatus[S, R]) isStatus() {}

// Key implements Object.
func (c *Custom[S, R]) Key() Key { return Key{c.Spec.kind(), c.Namespace, c.Name} }

// MarshalJSON implements Object.
func (c *Custom[S, R]) MarshalJSON() ([]byte, error) {
	return marshalObject(c.Spec.kind(), (*plainCustom[S, R])(c))
}

type plainCustom[S CustomSpec, R any] Custom[S, R]

// Report returns the conditions.
func (c *Custom[S, R]) Report() Report { return Report{c.Status.Conditions} }

// Extensible is a spec that has room for fields which kiln does not implement.
type Extensible interface {
	// Others returns those that it has, and all that are not misspelt.
	Others() (Fields, map[string]OtherField)
}

// annotated is the spec of a kind that has annotations of its own.
type annotated interface{ annotations() []string }

// Validate implements Object.
func (c *Custom[S, R]) Validate() []FieldError {
	var errs fieldErrors
	errs.add("metadata.name", checkDNSName(c.Name))
	c.Spec.check(&c.Meta, &errs)
	if spec, ok := any(c.Spec).(Extensible); ok {
		fields, known := spec.Others()
		errs = append(errs, fields.Check("spec", known)...)
	}
	return errs
}

// Unsupported implements Object.
func (c *Custom[S, R]) Unsupported() (found []Unsupported) {
	if spec, ok := any(c.Spec).(Extensible); ok {
		fields, known := spec.Others()
		found = fields.unsupported("spec", known)
	}
	implemented := []string{AnnotationBGP}
	if spec, ok := any(c.Spec).(annotated); ok {
		implemented = spec.annotations()
	}
	return append(found, unsupportedAnnotations(c.Annotations, implemented...)...)
}

// Outcome is the result of a kind of OVN-Kubernetes, in its words.
type Outcome struct {
	Status   string   `json:"status,omitempty"`
	Messages []string `json:"messages,omitempty"`
}

// MAC returns the address in an annotation, or the zero one.
func (m *Meta) MAC(annotation string) ether.MAC {
	mac, _ := ether.ParseMAC(m.Annotations[annotation])
	return mac
}

// List returns the items of an annotation that has commas between them.
func (m *Meta) List(annotation string) []string { return splitList(m.Annotations[annotation]) }

// shownSpec returns the spec in force, or else the latest.
func (c *Custom[S, R]) shownSpec() *S { return cmp.Or(c.Status.InForce, &c.Spec) }
