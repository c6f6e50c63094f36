package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"kiln/agent/objects"
)

// A converter writes YAML as JSON. The library's own decoding takes time by the square
// of a map's size, and counts an alias of a long text as one value.
type converter struct {
	text []byte
	path []string
	// repeated has a flaw for each key that a map has twice. The later value is written.
	repeated []objects.FieldError
	// aliasBytes is what the file's aliases have stood for so far.
	aliasBytes int
}

var errRepeated = errors.New("is given twice")

func (c *converter) convert(node *yaml.Node) ([]byte, error) {
	c.text, c.path, c.repeated = nil, nil, nil
	err := c.write(node, 0, false)
	return c.text, err
}

// visit charges a node that is reached by an alias.
func (c *converter) visit(node *yaml.Node, depth int, isAliased bool) error {
	const perValue = 4
	if isAliased {
		c.aliasBytes += perValue + len(node.Value)
	}
	switch {
	case c.aliasBytes > maxAliasBytes:
		return errAliases
	case depth > maxNesting:
		return errNesting
	}
	return nil
}

func (c *converter) write(node *yaml.Node, depth int, isAliased bool) error {
	err := c.visit(node, depth, isAliased)
	if err != nil {
		return err
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.write(node.Alias, depth+1, true)
	case yaml.MappingNode:
		return c.writeMap(node, depth, isAliased)
	case yaml.SequenceNode:
		return c.writeList(node, depth, isAliased)
	}
	c.writeScalar(node)
	return nil
}

// writeScalar keeps as text what JSON has no type for, so that a label such as 2026-01-31 gets no time of day.
func (c *converter) writeScalar(node *yaml.Node) {
	var value any
	if slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float"}, node.ShortTag()) && node.Decode(&value) == nil {
		text, err := json.Marshal(value)
		if err == nil {
			c.text = append(c.text, text...)
			return
		}
	}
	c.text, _ = jsontext.AppendQuote(c.text, node.Value)
}

func (c *converter) writeList(node *yaml.Node, depth int, isAliased bool) error {
	c.text = append(c.text, '[')
	for i, element := range node.Content {
		if i > 0 {
			c.text = append(c.text, ',')
		}
		c.path = append(c.path, fmt.Sprintf("[%d]", i))
		err := c.write(element, depth+1, isAliased)
		if err != nil {
			return err
		}
		c.path = c.path[:len(c.path)-1]
	}
	c.text = append(c.text, ']')
	return nil
}

type member struct {
	value     *yaml.Node
	isAliased bool
}

func (c *converter) writeMap(node *yaml.Node, depth int, isAliased bool) error {
	members := map[string]member{}
	err := c.gather(node, depth, isAliased, members)
	if err != nil {
		return err
	}
	c.text = append(c.text, '{')
	for i, name := range slices.Sorted(maps.Keys(members)) {
		if i > 0 {
			c.text = append(c.text, ',')
		}
		c.text, _ = jsontext.AppendQuote(c.text, name)
		c.text = append(c.text, ':')
		c.path = append(c.path, "."+name)
		err = c.write(members[name].value, depth+1, members[name].isAliased)
		if err != nil {
			return err
		}
		c.path = c.path[:len(c.path)-1]
	}
	c.text = append(c.text, '}')
	return nil
}

// gather adds those members of a map that are not yet there: first its own, and then those that it merges by "<<".
func (c *converter) gather(node *yaml.Node, depth int, isAliased bool, into map[string]member) error {
	var merged []*yaml.Node
	own := map[string]bool{}
	for i := len(node.Content) - 2; i >= 0; i -= 2 {
		key := resolve(node.Content[i])
		value := node.Content[i+1]
		err := c.visit(key, depth, isAliased || key != node.Content[i])
		if err != nil {
			return err
		}
		_, isTaken := into[key.Value]
		switch {
		case own[key.Value]:
			c.noteRepeated(key.Value)
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = value.Content
		case key.ShortTag() == "!!merge":
			merged = []*yaml.Node{value}
		case !isTaken:
			into[key.Value] = member{value: value, isAliased: isAliased}
		}
		own[key.Value] = true
	}
	for _, other := range merged {
		if resolve(other).Kind != yaml.MappingNode {
			return errors.New(`"<<" needs a map, or a list of maps`)
		}
		err := c.visit(other, depth, true)
		if err == nil {
			err = c.gather(resolve(other), depth+1, true, into)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) noteRepeated(name string) {
	if len(c.repeated) < maxFaults {
		field := strings.TrimPrefix(strings.Join(c.path, "")+"."+name, ".")
		c.repeated = append(c.repeated, objects.FieldError{Field: field, Err: errRepeated})
	}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
