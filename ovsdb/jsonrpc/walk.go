package jsonrpc

import (
	"bytes"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// The functions here take apart JSON that is known to be valid, such as the
// parts of a Message. Unlike a decoder they allocate nothing for each value.

// Elements yields the elements of an array, and nothing for any other value.
func Elements(array jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		if array.Kind() != '[' {
			return
		}
		rest := array[bytes.IndexByte(array, '[')+1:]
		for element, rest := cutValue(rest); element != nil && yield(element); {
			element, rest = cutValue(rest)
		}
	}
}

// List returns the elements of an array, and whether the value is one.
func List(array jsontext.Value) ([]jsontext.Value, bool) {
	return slices.Collect(Elements(array)), array.Kind() == '['
}

// Members yields the members of an object, and nothing for any other value.
func Members(object jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		if object.Kind() != '{' {
			return
		}
		rest := object[bytes.IndexByte(object, '{')+1:]
		for {
			var quoted, value jsontext.Value
			quoted, rest = cutValue(rest)
			if quoted == nil {
				return
			}
			value, rest = cutValue(rest)
			if name, _ := String(quoted); !yield(name, value) {
				return
			}
		}
	}
}

// String returns the content of a string, and whether the value is one.
func String(value jsontext.Value) (string, bool) {
	if len(value) < 2 || value[0] != '"' {
		return "", false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1]), true
	}
	text, err := jsontext.AppendUnquote(nil, value)
	return string(text), err == nil
}

// cutValue returns the next value in a list, or nil at the list's end.
func cutValue(text []byte) (value, rest jsontext.Value) {
	for len(text) > 0 && isSeparator(text[0]) {
		text = text[1:]
	}
	depth, i := 0, 0
	for ; i < len(text); i++ {
		c := text[i]
		if depth == 0 && (c == ']' || c == '}' || isSeparator(c)) {
			break
		}
		switch c {
		case '"':
			i = endOfString(text, i)
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
	}
	i = min(i, len(text))
	if i == 0 {
		return nil, nil
	}
	return text[:i:i], text[i:]
}

// endOfString returns where the quote is that closes the one at start, or else the text's last byte.
func endOfString(text []byte, start int) int {
	for i := start; ; {
		next := bytes.IndexByte(text[i+1:], '"')
		if next < 0 {
			return len(text) - 1
		}
		i += 1 + next
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}

func isSeparator(c byte) bool { return c <= ' ' || c == ',' || c == ':' }
