package manifest

import (
	"bytes"
	"iter"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// A piece is a part of a file that is parsed alone. So a syntax error costs only that piece,
// and the library's tree, which is many times the size of its text, never holds a whole file.
type piece struct {
	text []byte
	// linesBefore is how many the file has above it.
	linesBefore int
	// isEntry marks an entry of a List in YAML, which still has its dash.
	isEntry bool
}

var newline = []byte("\n")

// startsWith reports whether a line has a mark, and then a blank or nothing.
func startsWith(line []byte, mark string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(mark))
	return ok && (len(rest) == 0 || rest[0] <= ' ')
}

func isComment(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#'
}

// documents cuts a file before each "---", which YAML allows nowhere else at the start of a line.
func documents(content []byte) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		start := 0
		startLine := 0
		at := 0
		line := 0
		afterDirective := false
		for text := range bytes.Lines(content) {
			if startsWith(text, "---") && !afterDirective && at > start {
				if !yield(piece{text: content[start:at], linesBefore: startLine}) {
					return
				}
				start, startLine = at, line
			}
			if !isComment(text) {
				afterDirective = text[0] == '%'
			}
			at += len(text)
			line++
		}
		yield(piece{text: content[start:], linesBefore: startLine})
	}
}

// items cuts a List into its objects. Any other document, or a List in an unusual layout, stays whole.
func (d piece) items() iter.Seq[piece] {
	return func(yield func(piece) bool) {
		if !bytes.Contains(d.text, []byte("items")) || !d.cutJSON(yield) && !d.cutYAML(yield) {
			yield(d)
		}
	}
}

func isList(kind string) bool { return strings.HasSuffix(kind, "List") }

func (d piece) cutJSON(yield func(piece) bool) (isCut bool) {
	var list struct {
		Kind  string         `json:"kind"`
		Items jsontext.Value `json:"items"`
	}
	if json.Unmarshal(d.text, &list) != nil || !isList(list.Kind) || list.Items.Kind() != '[' {
		return false
	}
	line := d.linesBefore + bytes.Count(d.text[:bytes.Index(d.text, list.Items)], newline)
	decoder := jsontext.NewDecoder(bytes.NewBuffer(list.Items))
	_, err := decoder.ReadToken()
	for counted := 0; err == nil && decoder.PeekKind() != ']'; {
		var item jsontext.Value
		item, err = decoder.ReadValue()
		start := int(decoder.InputOffset()) - len(item)
		line += bytes.Count(list.Items[counted:start], newline)
		counted = start
		if !yield(piece{text: item, linesBefore: line}) {
			break
		}
	}
	return true
}

// findEntries returns where the block under "items:" begins and ends.
func findEntries(text []byte) (start, end int) {
	for line := range bytes.Lines(text) {
		if start > 0 && !isComment(line) && line[0] != ' ' && !startsWith(line, "-") {
			break
		}
		end += len(line)
		if start == 0 && string(bytes.TrimRight(line, " \r\n")) == "items:" {
			start = end
		}
	}
	return start, end
}

func (d piece) cutYAML(yield func(piece) bool) (isCut bool) {
	start, end := findEntries(d.text)
	const longestHead = 4096
	if start == 0 || len(d.text)-(end-start) > longestHead {
		return false
	}
	var head struct{ Kind string }
	if yaml.Unmarshal(append(bytes.Clone(d.text[:start]), d.text[end:]...), &head) != nil || !isList(head.Kind) {
		return false
	}
	line := d.linesBefore + bytes.Count(d.text[:start], newline)
	at, startLine, dash := start, line, ""
	for text := range bytes.Lines(d.text[start:end]) {
		if dash == "" && !isComment(text) {
			dash = string(text[:len(text)-len(bytes.TrimLeft(text, " "))]) + "-"
		} else if dash != "" && startsWith(text, dash) {
			if !yield(piece{text: d.text[start:at], linesBefore: startLine, isEntry: true}) {
				return true
			}
			start, startLine = at, line
		}
		at += len(text)
		line++
	}
	yield(piece{text: d.text[start:end], linesBefore: startLine, isEntry: true})
	return true
}
