package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"kiln/agent/objects"
	"kiln/config"
)

// A parser reads one file.
type parser struct {
	file string
	// content is what was parsed, and spent what that took of the limits.
	content []byte
	spent   allowance
	// room is what the directory's limits leave for the file, and tooLarge the limit that it has passed.
	room     allowance
	tooLarge error
	converter
	// linesBefore is that of the piece in hand.
	linesBefore int

	valid, invalid []objects.Declaration
	faults         []Fault
	faultCount     int
	// broken is the first fault that hides which objects the file means to declare.
	broken      string
	endsInvalid bool

	// proposedIn is the default namespace of a plan, which has it fill the next two.
	proposedIn string
	templates  []Template
	leftOut    []string
}

type allowance struct{ objects, bytes int }

func (a allowance) less(other allowance) allowance {
	return allowance{objects: a.objects - other.objects, bytes: a.bytes - other.bytes}
}

// fault takes a line of the piece in hand, and returns the fault as an object's condition gives it.
func (p *parser) fault(line int, message string) string {
	f := Fault{File: p.file, Line: p.linesBefore + line, Message: message}
	p.faultCount++
	if p.faultCount <= maxFaults {
		p.faults = append(p.faults, f)
	}
	return f.String()
}

func (p *parser) breakFile(line int, message string) {
	p.broken = cmp.Or(p.broken, p.fault(line, message))
}

// mayHaveAnchors tells "&name" from the "&&" of a match.
func mayHaveAnchors(content []byte) bool {
	for i := 1; i+1 < len(content); i++ {
		if content[i] == '&' && content[i-1] != '&' && content[i+1] != '&' {
			return true
		}
	}
	return false
}

func (p *parser) parseFile(content []byte) {
	// An alias may lead into an earlier document or entry, so a file with anchors is cut only if it has to be.
	hasAnchors := mayHaveAnchors(content)
	if !hasAnchors || p.parsePiece(piece{text: content}) != nil {
		p.parseDocuments(content, hasAnchors)
	}
	// This is how a file looks that was cut short, and the objects that came after have not been deleted.
	if p.endsInvalid && !bytes.HasSuffix(content, newline) {
		p.broken = cmp.Or(p.broken, p.invalid[len(p.invalid)-1].Fault)
	}
	if p.faultCount > maxFaults {
		p.faults = append(p.faults, Fault{File: p.file, Message: fmt.Sprintf("it has %d more faults", p.faultCount-maxFaults)})
	}
}

func (p *parser) parseDocuments(content []byte, hasAnchors bool) {
	for document := range documents(content) {
		if hasAnchors && p.parsePiece(document) == nil {
			continue
		}
		for item := range document.items() {
			if p.tooLarge != nil {
				return
			}
			err := p.parsePiece(item)
			if err != nil {
				p.spend(0)
				p.breakFile(config.SplitYAMLError(err, 1))
			}
		}
	}
}

// parsePiece takes nothing of a piece that is no YAML.
func (p *parser) parsePiece(from piece) error {
	p.linesBefore = from.linesBefore
	if countValues(from.text) > maxValues {
		return errValues
	}
	var nodes []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(from.text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if root := document.Content[0]; from.isEntry && root.Kind == yaml.SequenceNode {
			nodes = append(nodes, root.Content...)
		} else if root.Tag != "!!null" {
			nodes = append(nodes, root)
		}
	}
	for _, node := range nodes {
		p.parseNode(node)
	}
	return nil
}

// spend takes room for one more document.
func (p *parser) spend(size int) {
	p.room.objects--
	p.room.bytes -= size
	if p.room.objects < 0 {
		p.tooLarge = errObjects
	} else if p.room.bytes < 0 {
		p.tooLarge = errDirectorySize
	}
}

func (p *parser) parseNode(node *yaml.Node) {
	if p.tooLarge != nil {
		return
	}
	kind, _ := child(node, "kind")
	items, _ := child(node, "items")
	if isList(kind.Value) && (items.Kind == yaml.SequenceNode || items.Tag == "!!null") {
		for _, item := range items.Content {
			p.parseNode(item)
		}
		return
	}
	text, err := p.convert(node)
	p.spend(len(text))
	p.endsInvalid = false
	switch {
	case errors.Is(err, errAliases):
		p.tooLarge = err
	case err != nil:
		p.breakFile(node.Line, err.Error())
	default:
		p.parseDocument(node, readDocument(text))
	}
}

func (p *parser) parseDocument(node *yaml.Node, d document) {
	d.flaws = append(d.flaws, p.repeated...)
	d.Metadata.Namespace = cmp.Or(d.Metadata.Namespace, p.proposedIn)
	twice := slices.IndexFunc(p.repeated, func(e objects.FieldError) bool { return e.Field == "kind" })
	switch {
	case twice >= 0:
		p.breakFile(lineOf(node, "kind"), `kind is given twice: put "---" between two objects`)
	case p.proposedIn != "" && d.Kind == "Kustomization":
	case d.Kind == "" || d.Metadata.Name == "":
		p.breakFile(node.Line, "an object needs a kind and a metadata.name")
	case p.proposedIn != "" && p.propose(node, d):
	case d.Kind.New() == nil:
		p.breakFile(lineOf(node, "kind"), fmt.Sprintf("the kind %.100q is not implemented", d.Kind))
	case !d.Kind.Resource().Declarable && !d.isHybrid():
		p.fault(lineOf(node, "kind"), fmt.Sprintf("%v is left out: objects of its kind are made by their hosts, or by the controller",
			d.key()))
	default:
		p.parseObject(node, d)
	}
}

func (p *parser) parseObject(node *yaml.Node, d document) {
	declaration := objects.Declaration{Object: d.object(), File: p.file, Line: p.linesBefore + node.Line}
	// What Validate says of a salvaged object is mostly an echo of its flaws.
	errs := declaration.Object.Metadata().Flaws
	if len(errs) == 0 {
		errs = declaration.Object.Validate()
	}
	if len(errs) == 0 {
		p.valid = append(p.valid, declaration)
		return
	}
	for _, err := range errs[:min(len(errs), maxFaults)] {
		fault := p.fault(lineOf(node, err.Field), fmt.Sprintf("%v: %v", d.key(), err))
		declaration.Fault = cmp.Or(declaration.Fault, fault)
	}
	// A mistyped name or namespace must not take the object of the right one away.
	declaration.MayBeMisnamed = slices.ContainsFunc(objects.Check(declaration.Object), hidesName)
	if declaration.MayBeMisnamed {
		p.broken = cmp.Or(p.broken, declaration.Fault)
	}
	declaration.Spec = string(d.Spec)
	p.invalid = append(p.invalid, declaration)
	p.endsInvalid = true
}

func hidesName(err objects.FieldError) bool {
	name, isMetadata := strings.CutPrefix(err.Field, "metadata")
	return isMetadata && !strings.HasPrefix(name, ".labels") && !strings.HasPrefix(name, ".annotations") || err.Field == "namespace"
}
