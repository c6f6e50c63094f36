package manifest

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// child returns the member or element of a node that a path's step names, and the line on which it starts.
func child(node *yaml.Node, step string) (*yaml.Node, int) {
	index, err := strconv.Atoi(step)
	if node.Kind == yaml.SequenceNode && err == nil && index >= 0 && index < len(node.Content) {
		return node.Content[index], node.Content[index].Line
	}
	for i := len(node.Content) - 2; i >= 0 && node.Kind == yaml.MappingNode; i -= 2 {
		if node.Content[i].Value == step {
			return node.Content[i+1], node.Content[i].Line
		}
	}
	return &yaml.Node{}, 0
}

// lineOf returns the line of a field, or of the nearest thing above it.
func lineOf(node *yaml.Node, path string) int {
	line := node.Line
	for _, step := range strings.FieldsFunc(path, func(c rune) bool { return c == '.' || c == '[' || c == ']' }) {
		next, at := child(node, step)
		node, line = next, max(line, at)
	}
	return line
}
