package ovsdb

import (
	"bytes"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb/jsonrpc"
)

// AppendJSON appends a value of the column as the protocol writes it.
func (c *ColumnSchema) AppendJSON(b []byte, d Datum) []byte { return d.appendJSON(b, c.IsMap()) }

func (d Datum) appendJSON(b []byte, asMap bool) []byte {
	switch {
	case asMap:
		b = append(b, `["map",[`...)
	case d.Len() == 1: // libovsdb needs the bare atom
		return d.First().appendJSON(b)
	default:
		b = append(b, `["set",[`...)
	}
	for key, value := range d.walk {
		b = Separate(b)
		if asMap {
			b = append(value.appendJSON(append(key.appendJSON(append(b, '[')), ',')), ']')
		} else {
			b = key.appendJSON(b)
		}
	}
	return append(b, "]]"...)
}

// Separate appends a comma, unless b has just opened an array or an object.
func Separate(b []byte) []byte {
	if last := b[len(b)-1]; last == '[' || last == '{' {
		return b
	}
	return append(b, ',')
}

// AppendMember starts the next member of an object. The name must need no escaping.
func AppendMember(b []byte, name string) []byte {
	return append(append(append(Separate(b), '"'), name...), `":`...)
}

// Decode reads a value, or a difference, that a server sent for the column.
func (c *ColumnSchema) Decode(text jsontext.Value) (Datum, error) { return c.decodeElements(text, nil) }

// Diff returns what an update2 notification says of a change: the new value of
// a column that holds at most one, and otherwise the elements that came or went.
func (c *ColumnSchema) Diff(before, after Datum) Datum {
	if c.Max == 1 {
		return after
	}
	removed, added := Difference(before, after)
	return removed.edit(Datum{}, added)
}

// ApplyDiff is the inverse of Diff.
func (c *ColumnSchema) ApplyDiff(before, change Datum) Datum {
	if c.Max == 1 || before.Len() == 0 {
		return change
	}
	return before.edit(change.filter(before.hasPair), change.filter(func(k, v Atom) bool { return !before.hasPair(k, v) }))
}

// symbols holds the UUIDs that a transaction has given names.
type symbols map[string]UUID

func (s symbols) resolve(name string) UUID {
	if _, ok := s[name]; !ok {
		s[name] = NewUUID()
	}
	return s[name]
}

// decoding is what the values of one request share. Those from a server have none.
type decoding struct {
	// names is nil outside a transaction.
	names         symbols
	values, limit int
}

func (d *decoding) charge(values int) error {
	if d == nil || d.limit == 0 {
		return nil
	}
	d.values += values
	if d.values > d.limit {
		return exhausted("the request is over the limit of %d values", d.limit)
	}
	return nil
}

// chargeElements refuses a large value before the work of decoding it.
func (d *decoding) chargeElements(list jsontext.Value) error {
	if d == nil {
		return nil
	}
	count := 0
	for range jsonrpc.Elements(list) {
		count++
	}
	return d.charge(2 * count)
}

// decode reads and checks a value that a client sent.
func (c *ColumnSchema) decode(text jsontext.Value, scope *decoding) (Datum, error) {
	if err := scope.charge(1); err != nil {
		return Datum{}, err
	}
	d, err := c.decodeElements(text, scope)
	if err != nil {
		return d, err
	}
	return d, c.check(d)
}

func (c *ColumnSchema) decodeElements(text jsontext.Value, scope *decoding) (Datum, error) {
	if c.Key.Kind == StringKind && !c.IsMap() && text.Kind() == '"' && bytes.IndexByte(text, '\\') < 0 && text[0] == '"' {
		return singleString(text[1 : len(text)-1]), nil
	}
	tag, list := tagged(text)
	if tag != "set" && !c.IsMap() {
		atom, err := decodeAtom(c.Key.Kind, text, scope)
		return single(atom), err
	}
	if list.Kind() != '[' || c.IsMap() && tag != "map" {
		return Datum{}, refuse(SyntaxError, "column %s: %.200s is not a well-formed set or map", c.Name, text)
	}
	pairs, count := make([]Pair, 0, 8), 0
	var large *largeDatum
	var o *owner
	for element := range jsonrpc.Elements(list) {
		pair, err := c.decodePair(element, scope)
		if err != nil {
			return Datum{}, err
		}
		pairs = append(pairs, pair)
		count++
		if count <= largestFlat {
			continue
		}
		// A large value goes straight into its tree, as a list of all would double its cost.
		if large == nil {
			if err := scope.chargeElements(list); err != nil {
				return Datum{}, err
			}
			large = &largeDatum{isMap: c.IsMap()}
			o = new(owner)
		}
		for _, p := range pairs {
			large.put(o, p.Key, p.Value)
		}
		pairs = pairs[:0]
	}
	d := Datum{large: large}
	if large == nil {
		d = fromSorted(sortPairs(pairs))
	}
	switch {
	case d.Len() == count:
		return d, nil
	case count > c.Max:
		return Datum{}, refuse(SyntaxError, "column %s takes at most %d elements, and has %d", c.Name, c.Max, count)
	}
	return Datum{}, refuse(GeneralError, "column %s: a set or map repeats a key", c.Name)
}

func (c *ColumnSchema) decodePair(text jsontext.Value, scope *decoding) (p Pair, err error) {
	if c.IsMap() {
		key, value, ok := couple(text)
		if !ok {
			return p, refuse(SyntaxError, "column %s: %.200s is not a key and a value", c.Name, text)
		}
		if p.Value, err = decodeAtom(c.Value.Kind, value, scope); err != nil {
			return p, err
		}
		text = key
	}
	p.Key, err = decodeAtom(c.Key.Kind, text, scope)
	return p, err
}

// couple takes apart an array of two.
func couple(text jsontext.Value) (first, second jsontext.Value, ok bool) {
	count := 0
	for element := range jsonrpc.Elements(text) {
		first, second = second, element
		count++
	}
	return first, second, count == 2
}

// tagged takes apart an array such as ["set", ...].
func tagged(text jsontext.Value) (tag string, content jsontext.Value) {
	first, second, ok := couple(text)
	if !ok {
		return "", nil
	}
	// The usual ones need no memory of their own.
	for _, known := range []string{`"uuid"`, `"set"`, `"map"`} {
		if string(first) == known {
			return known[1 : len(known)-1], second
		}
	}
	tag, _ = jsonrpc.String(first)
	return tag, second
}

func decodeAtom(kind Kind, text jsontext.Value, scope *decoding) (Atom, error) {
	switch found := text.Kind(); {
	case kind == StringKind && found == '"':
		if s, ok := jsonrpc.String(text); ok {
			return AtomOf(s), nil
		}
	case kind == BooleanKind && (found == 't' || found == 'f'):
		return AtomOf(found == 't'), nil
	case kind == RealKind && found == '0':
		if f, err := strconv.ParseFloat(string(text), 64); err == nil {
			return AtomOf(f), nil
		}
	case kind == IntegerKind:
		if n, ok := decodeInteger(text); ok {
			return AtomOf(n), nil
		}
	case kind == UUIDKind:
		tag, content := tagged(text)
		name, _ := jsonrpc.String(content)
		if tag == "named-uuid" && scope != nil && scope.names != nil && IsIdentifier(name) {
			return AtomOf(scope.names.resolve(name)), nil
		}
		if id, err := ParseUUID(name); tag == "uuid" && err == nil {
			return AtomOf(id), nil
		}
	}
	return Atom{}, refuse(SyntaxError, "expected %v, not %.200s", kind, text)
}

// decodeInteger also takes a whole number written like 2.0 or 1e3.
func decodeInteger(text jsontext.Value) (int64, bool) {
	if !bytes.ContainsAny(text, ".eE") {
		n, err := strconv.ParseInt(string(text), 10, 64)
		return n, err == nil
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return int64(f), err == nil && f == math.Trunc(f) && math.Abs(f) < math.MaxInt64
}
