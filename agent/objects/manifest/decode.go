package manifest

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
)

// serverFields are the metadata that `kubectl get -o yaml` adds.
var serverFields = strings.Fields("namespace generateName uid resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds finalizers managedFields ownerReferences selfLink")

func decode(members map[string]any, key objects.Key) (objects.Object, []objects.FieldError) {
	kind := key.Kind
	if version, _ := members["apiVersion"].(string); !slices.Contains(kind.APIVersions(), version) {
		return nil, []objects.FieldError{{Field: "apiVersion", Err: fmt.Errorf("expected %s", strings.Join(kind.APIVersions(), " or "))}}
	}
	maps.DeleteFunc(members, func(name string, _ any) bool {
		return name == "apiVersion" || name == "kind" || name == "status" || name == "spec" && (kind == objects.KindNamespace || kind == objects.KindNode)
	})
	if meta, ok := members["metadata"].(map[string]any); ok {
		maps.DeleteFunc(meta, func(name string, _ any) bool { return slices.Contains(serverFields, name) })
	}
	if meta := members["metadata"]; kind == objects.KindEndpointSlice {
		delete(members, "metadata")
		members = map[string]any{"metadata": meta, "spec": members}
	}
	object := kind.New()
	text, err := json.Marshal(members, json.Deterministic(true))
	if err == nil {
		err = json.Unmarshal(text, object, json.RejectUnknownMembers(true))
	}
	if err != nil {
		return nil, []objects.FieldError{explain(err)}
	}
	object.Metadata().Namespace = key.Namespace
	if errs := checkOtherFields(object); len(errs) > 0 {
		return nil, errs
	}
	return object, object.Validate()
}

func explain(err error) objects.FieldError {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return objects.FieldError{Field: "spec", Err: err}
	}
	field := strings.Join(slices.Collect(semantic.JSONPointer.Tokens()), ".")
	if errors.Is(err, json.ErrUnknownName) || semantic.GoType == nil {
		return objects.FieldError{Field: field, Err: objects.ErrUnknownField}
	}
	expected, ok := map[reflect.Kind]objects.FieldType{
		reflect.String: objects.StringField, reflect.Bool: objects.BoolField, reflect.Slice: objects.ListField,
		reflect.Int: objects.IntField, reflect.Int64: objects.IntField, reflect.Uint16: objects.IntField,
	}[semantic.GoType.Kind()]
	if !ok {
		expected = objects.MapField
	}
	return objects.FieldError{Field: field, Err: expected.Expected()}
}

// checkOtherFields tells a misspelt field from one that kiln only lacks.
func checkOtherFields(object objects.Object) (errs []objects.FieldError) {
	check := func(path string, fields objects.Fields, known map[string]objects.OtherField) {
		errs = append(errs, fields.Check(path, known)...)
	}
	switch o := object.(type) {
	case *objects.Subnet:
		check("spec", o.Spec.Other, o.Spec.OtherFields())
	case *objects.IPPool:
		check("spec", o.Spec.Other, o.Spec.OtherFields())
	case *objects.Service:
		check("spec", o.Spec.Other, o.Spec.OtherFields())
	case *objects.Vpc:
		check("spec", o.Spec.Other, o.Spec.OtherFields())
		for i, route := range o.Spec.StaticRoutes {
			check(fmt.Sprintf("spec.staticRoutes[%d]", i), route.Other, route.OtherFields())
		}
	}
	return errs
}
