package objects

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Decode returns an object of a kind that kiln has, with as much of its spec as can be decoded, and no
// metadata but its Flaws. A status counts only as a whole. Either text may be empty.
func (k Kind) Decode(spec, status string, strictness Strictness) Object {
	object := k.New()
	meta := object.Metadata()
	value := reflect.ValueOf(object).Elem()
	if field := value.FieldByName("Spec"); field.IsValid() && spec != "" {
		meta.Flaws = Salvage("spec", []byte(spec), field.Addr().Interface(), strictness)
	}
	if strictness == Strict {
		meta.Flaws = append(meta.Flaws, misspelt(object)...)
	}
	if k == KindEndpointSlice || k == KindConfigMap {
		for i := range meta.Flaws {
			meta.Flaws[i].Field = strings.TrimPrefix(meta.Flaws[i].Field, "spec.")
		}
	}
	field := value.FieldByName("Status")
	if !field.IsValid() || status == "" {
		return object
	}
	err := json.Unmarshal([]byte(status), field.Addr().Interface())
	if err != nil {
		field.SetZero()
	}
	// With a spec that is whole, the controller just writes the status again.
	if err != nil && len(meta.Flaws) > 0 {
		meta.Flaws = append(meta.Flaws, FieldError{Field: "status", Err: fmt.Errorf("cannot be decoded: %w", err)})
	}
	return object
}

// Strictness is that with which a store decodes the kind. It is Lenient where
// a newer Kubernetes, or another program, adds fields that are not meant for kiln.
func (k Kind) Strictness() Strictness {
	return Strictness(k.Restricts() || k.Resource().IsCustom() && k.Resource().Declarable)
}

// misspelt tells such fields from those that kiln only lacks, for the kinds whose Validate does not.
func misspelt(object Object) []FieldError {
	checked, ok := object.(interface{ misspelt() []FieldError })
	if !ok {
		return nil
	}
	errs := checked.misspelt()
	return errs[:min(len(errs), mostFlaws)]
}

// Lacks reports whether a flaw lies at a path, within it or above it.
func (m *Meta) Lacks(path string) bool {
	return slices.ContainsFunc(m.Flaws, func(flaw FieldError) bool {
		return flaw.Field == "spec" || isWithin(flaw.Field, path) || isWithin(path, flaw.Field)
	})
}

func isWithin(inner, outer string) bool {
	rest, ok := strings.CutPrefix(inner, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}
