package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"kiln/agent/objects"
	"kiln/config"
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

func (p *parser) parseFile(content []byte) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			p.breakFile(config.SplitYAMLError(err, 1))
			return
		}
		keepDatesAsText(&document)
		documents = append(documents, document.Content...)
	}
	for _, document := range documents {
		if document.Tag != "!!null" {
			p.parseDocument(document)
		}
	}
}

// keepDatesAsText keeps the library from giving a label such as 2026-01-31 a time of day.
func keepDatesAsText(node *yaml.Node) {
	if node.Tag == "!!timestamp" {
		node.Tag = "!!str"
	}
	for _, inner := range node.Content {
		keepDatesAsText(inner)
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
		p.breakFile(config.SplitYAMLError(err, node.Line))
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
