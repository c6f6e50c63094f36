package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"

	"kiln/agent/objects"
)

type parser struct {
	source *objects.Source
	file   string
	seen   map[objects.Key]Fault
	faults []Fault
}

func (p *parser) fault(line int, format string, args ...any) {
	p.faults = append(p.faults, Fault{p.file, line, fmt.Sprintf(format, args...)})
}

// breakFile is for a fault that hides which objects the file means to declare.
func (p *parser) breakFile(line int, message string) {
	p.fault(line, "%s", message)
	p.source.BrokenFiles = append(p.source.BrokenFiles, p.file)
}

var yamlPlace = regexp.MustCompile(`(?s)^yaml: (?:unmarshal errors:\s*)?(?:line (\d+): )?(.*)`)

func (p *parser) breakOnYAML(line int, err error) {
	message := err.Error()
	if parts := yamlPlace.FindStringSubmatch(message); parts != nil {
		if message = parts[2]; parts[1] != "" {
			line, _ = strconv.Atoi(parts[1])
		}
	}
	p.breakFile(line, message)
}

func (p *parser) parseFile(content []byte) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			p.breakOnYAML(1, err)
			return
		}
		documents = append(documents, document.Content...)
	}
	for _, document := range documents {
		if document.Tag != "!!null" {
			p.parseDocument(document)
		}
	}
}

// child returns the member or element of a node that a path's step names, and
// the line on which it starts.
func child(node *yaml.Node, step string) (*yaml.Node, int) {
	for i, content := range node.Content {
		if node.Kind == yaml.SequenceNode && strconv.Itoa(i) == step {
			return content, content.Line
		}
		if node.Kind == yaml.MappingNode && i%2 == 0 && content.Value == step {
			return node.Content[i+1], content.Line
		}
	}
	return &yaml.Node{}, 0
}

func stepsOf(path string) []string {
	return strings.FieldsFunc(path, func(c rune) bool { return c == '.' || c == '[' || c == ']' })
}

// lineOf returns the line of a field, or of the nearest thing above it.
func lineOf(node *yaml.Node, path string) int {
	line := node.Line
	for _, step := range stepsOf(path) {
		next, at := child(node, step)
		node, line = next, max(line, at)
	}
	return line
}

func textAt(node *yaml.Node, path string) string {
	for _, step := range stepsOf(path) {
		node, _ = child(node, step)
	}
	return node.Value
}

// keyOf follows aliases and merges. In a document too faulty for that, it goes by what is written.
func keyOf(node *yaml.Node) objects.Key {
	var head struct {
		Kind     string
		Metadata struct{ Name, Namespace string }
	}
	if node.Decode(&head) != nil {
		head.Kind, head.Metadata.Name, head.Metadata.Namespace = textAt(node, "kind"), textAt(node, "metadata.name"), textAt(node, "metadata.namespace")
	}
	key := objects.Kind(head.Kind).Named(head.Metadata.Name)
	if key.Kind.Namespaced() {
		key.Namespace = cmp.Or(head.Metadata.Namespace, objects.DefaultNamespace)
	}
	return key
}

func (p *parser) parseDocument(node *yaml.Node) {
	key := keyOf(node)
	kind := key.Kind
	switch items, line := child(node, "items"); {
	case line > 0 && strings.HasSuffix(string(kind), "List"):
		for _, item := range items.Content {
			p.parseDocument(item)
		}
	case kind == "" || key.Name == "":
		p.breakFile(node.Line, "an object needs a kind and a metadata.name")
	case kind.New() == nil:
		p.breakFile(lineOf(node, "kind"), fmt.Sprintf("the kind %q is not implemented", kind))
	case !kind.Resource().Declarable && !isHybrid(kind, node):
		p.fault(lineOf(node, "kind"), "%v is left out: objects of its kind are made by their hosts, or by the controller", key)
	default:
		p.parseObject(node, key)
	}
}

// isHybrid reports whether a document is the Node of a host that runs no kiln, and so cannot make its own.
func isHybrid(kind objects.Kind, node *yaml.Node) bool {
	for _, step := range []string{"metadata", "annotations", objects.AnnotationHybridMAC} {
		node, _ = child(node, step)
	}
	return kind == objects.KindNode && node.Value != ""
}

// takeAddresses keeps of a Node's status what a tunnel needs.
func takeAddresses(node *yaml.Node, into *objects.Meta) {
	var list []string
	for i := 0; textAt(node, fmt.Sprintf("status.addresses[%d].type", i)) != ""; i++ {
		if textAt(node, fmt.Sprintf("status.addresses[%d].type", i)) == "InternalIP" {
			list = append(list, textAt(node, fmt.Sprintf("status.addresses[%d].address", i)))
		}
	}
	into.Annotations[objects.AnnotationAddresses] = cmp.Or(strings.Join(list, ","), into.Annotations[objects.AnnotationAddresses])
}

func (p *parser) parseObject(node *yaml.Node, key objects.Key) {
	var members map[string]any
	if err := node.Decode(&members); err != nil {
		p.breakOnYAML(node.Line, err)
		return
	}
	object, errs := decode(members, key)
	for _, err := range errs {
		p.fault(lineOf(node, err.Field), "%v: %v", key, err)
	}
	if len(errs) > 0 {
		// A mistyped name must not take the object of the right name away.
		p.source.BrokenObjects = append(p.source.BrokenObjects, key)
		if slices.ContainsFunc(errs, func(e objects.FieldError) bool { return e.Field == "metadata.name" }) {
			p.source.BrokenFiles = append(p.source.BrokenFiles, p.file)
		}
		return
	}
	if key.Kind == objects.KindNode {
		takeAddresses(node, object.Metadata())
	}
	if first, repeated := p.seen[key]; repeated {
		p.fault(node.Line, "%v is declared at %s too, and only one counts", key, first.Place())
	} else {
		p.seen[key] = Fault{File: p.file, Line: node.Line}
	}
	p.source.Manifests = append(p.source.Manifests, objects.Declaration{Object: object, File: p.file, Line: node.Line})
}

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
