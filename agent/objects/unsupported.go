package objects

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Unsupported is a setting that kiln does not implement.
type Unsupported struct {
	// Field is a path such as "spec.vlan", or the name of an annotation.
	Field string
}

// DescribeUnsupported returns the condition ConditionSupported for an object that has findings.
func DescribeUnsupported(found []Unsupported) Condition {
	var fields []string
	for _, u := range found {
		fields = append(fields, u.Field)
	}
	return Condition{
		Type: ConditionSupported, Status: False, Reason: ReasonNotImplemented,
		Message: "not implemented, and without effect: " + strings.Join(fields, ", "),
	}
}

// Fields holds the members of a JSON object that its Go type has no field for.
type Fields map[string]jsontext.Value

// FieldType is the JSON type of a field.
type FieldType int

// The types of field.
const (
	StringField FieldType = iota
	BoolField
	IntField
	ListField
	MapField
)

var fieldTypes = map[FieldType]struct {
	name  string
	kinds []jsontext.Kind
}{
	StringField: {"a string", []jsontext.Kind{'"'}},
	BoolField:   {"true or false", []jsontext.Kind{'t', 'f'}},
	IntField:    {"a number", []jsontext.Kind{'0'}},
	ListField:   {"a list", []jsontext.Kind{'['}},
	MapField:    {"a map", []jsontext.Kind{'{'}},
}

// Expected returns the fault of a value of another type.
func (t FieldType) Expected() error { return errors.New("expected " + fieldTypes[t].name) }

// Check tells a misspelt field from one that kiln only lacks.
func (f Fields) Check(path string, known map[string]OtherField) []FieldError {
	var errs fieldErrors
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if field, ok := known[name]; !ok {
			errs.add(below(path, name), ErrUnknownField)
		} else if kind := f[name].Kind(); kind != 'n' && !slices.Contains(fieldTypes[field.Type].kinds, kind) {
			errs.add(path+"."+name, field.Type.Expected())
		}
	}
	return errs
}

// OtherField describes a field that Kube-OVN has and kiln does not implement.
type OtherField struct {
	Type FieldType
	// Default is the JSON value, besides the empty one, that Kube-OVN fills in by itself.
	Default string
	// IsOthers marks one that is meant for another program.
	IsOthers bool
	// IsImplemented marks one that kiln reads apart from the spec, so that a fault in it leaves the rest valid.
	IsImplemented bool
}

// isSet reports whether the field has a value other than the empty one of its type.
func (f Fields) isSet(name string) bool {
	return !slices.Contains([]string{"", "null", "false", "0", `""`, "[]", "{}"}, string(f[name]))
}

func (f Fields) unsupported(path string, known map[string]OtherField) []Unsupported {
	var found []Unsupported
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if field := known[name]; f.isSet(name) && !field.IsOthers && !field.IsImplemented && string(f[name]) != field.Default {
			found = append(found, Unsupported{Field: path + "." + name})
		}
	}
	return found
}

// annotationValues has all that some annotations can say, by the last part of their key.
var annotationValues = map[string][]string{
	"port_security": {"true", "false"}, "enable_log": {"true", "false"}, "multicast-enabled": {"true", "false"},
	"bgp": {"true", "false", string(ByAll), string(ByItsHost)},
}

// unsupportedAnnotations finds the annotations of Kube-OVN and OVN-Kubernetes that kiln does not implement, or not with their value.
func unsupportedAnnotations(annotations map[string]string, implemented ...string) []Unsupported {
	var found []Unsupported
	for key, value := range annotations {
		domain, name, _ := strings.Cut(key, "/")
		addressed := domain == "ovn.kubernetes.io" || strings.HasSuffix(domain, ".ovn.kubernetes.io") || domain == OVNKubernetesGroup
		switch values := annotationValues[name]; {
		case value == "":
		case key == AnnotationMode && !slices.Contains(implemented, key):
			found = append(found, Unsupported{Field: key + " (this kind cannot be staged, so the object is IN FORCE)"})
		case !slices.Contains(implemented, key):
			if addressed {
				found = append(found, Unsupported{Field: key})
			}
		case values != nil && !slices.Contains(values, value):
			found = append(found, Unsupported{
				Field: fmt.Sprintf("%s: %.40q (expected %s)", key, value, strings.Join(values, " or ")),
			})
		}
	}
	slices.SortFunc(found, func(a, b Unsupported) int { return strings.Compare(a.Field, b.Field) })
	return found
}
