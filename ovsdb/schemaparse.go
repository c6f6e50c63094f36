package ovsdb

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb/jsonrpc"
)

type schemaJSON struct {
	Name     string               `json:"name"`
	Version  string               `json:"version"`
	Checksum string               `json:"cksum"`
	Tables   map[string]tableJSON `json:"tables"`
}

type tableJSON struct {
	Columns map[string]columnJSON `json:"columns"`
	MaxRows *int                  `json:"maxRows"`
	IsRoot  bool                  `json:"isRoot"`
	Indexes [][]string            `json:"indexes"`
}

type columnJSON struct {
	Type      jsontext.Value `json:"type"`
	Ephemeral bool           `json:"ephemeral"`
	Mutable   bool           `json:"mutable"`
}

func (c *columnJSON) UnmarshalJSON(text []byte) error {
	type plain columnJSON
	c.Mutable = true
	return decodeStrictly(text, (*plain)(c))
}

type typeJSON struct {
	Key   jsontext.Value `json:"key"`
	Value jsontext.Value `json:"value"`
	Min   int            `json:"min"`
	Max   jsontext.Value `json:"max"`
}

type baseJSON struct {
	Type       string         `json:"type"`
	Enum       jsontext.Value `json:"enum"`
	MinInteger int64          `json:"minInteger"`
	MaxInteger int64          `json:"maxInteger"`
	MinReal    float64        `json:"minReal"`
	MaxReal    float64        `json:"maxReal"`
	MinLength  int64          `json:"minLength"`
	MaxLength  int64          `json:"maxLength"`
	RefTable   string         `json:"refTable"`
	RefType    string         `json:"refType"`
}

var (
	identifier    = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)
	versionNumber = regexp.MustCompile(`^(\d+\.\d+\.\d+)?$`)
)

// IsIdentifier reports whether name may name a database, table, column or lock.
func IsIdentifier(name string) bool { return identifier.MatchString(name) }

func decodeStrictly[T any](text []byte, into *T) error {
	return json.Unmarshal(text, into, json.RejectUnknownMembers(true))
}

// ParseSchema reads a schema in the JSON form of RFC 7047.
func ParseSchema(text []byte) (*Schema, error) {
	var in schemaJSON
	if err := decodeStrictly(text, &in); err != nil {
		return nil, fmt.Errorf("schema: %w", err)
	}
	if !IsIdentifier(in.Name) || !versionNumber.MatchString(in.Version) || in.Tables == nil {
		return nil, errors.New("a schema needs a name, tables and, if it has a version, one like 1.2.3")
	}
	compact := jsontext.Value(slices.Clone(text))
	if err := compact.Compact(); err != nil {
		return nil, fmt.Errorf("schema: %w", err)
	}
	s := &Schema{Name: in.Name, Version: in.Version, byName: map[string]*TableSchema{}, text: compact}
	anyRoot := false
	for i, name := range slices.Sorted(maps.Keys(in.Tables)) {
		s.byName[name] = &TableSchema{Name: name, position: i}
		s.Tables = append(s.Tables, s.byName[name])
		anyRoot = anyRoot || in.Tables[name].IsRoot
	}
	for _, t := range s.Tables {
		// A schema that names no root is older than garbage collection.
		t.Root = in.Tables[t.Name].IsRoot || !anyRoot
		if err := s.parseTable(t, in.Tables[t.Name]); err != nil {
			return nil, fmt.Errorf("schema %s: table %s: %w", s.Name, t.Name, err)
		}
	}
	return s, nil
}

func (s *Schema) parseTable(t *TableSchema, in tableJSON) error {
	t.MaxRows = unlimited
	if in.MaxRows != nil {
		t.MaxRows = *in.MaxRows
	}
	if !IsIdentifier(t.Name) || t.Name[0] == '_' || len(in.Columns) == 0 || t.MaxRows < 1 {
		return errors.New("a table needs a name that starts with a letter, a column, and room for a row")
	}
	t.byName = map[string]*ColumnSchema{
		"_uuid":    {Name: "_uuid", Key: BaseType{Kind: UUIDKind}, Min: 1, Max: 1, position: uuidPosition},
		"_version": {Name: "_version", Key: BaseType{Kind: UUIDKind}, Min: 1, Max: 1, position: versionPosition},
	}
	for i, name := range slices.Sorted(maps.Keys(in.Columns)) {
		c := &ColumnSchema{Name: name, Mutable: in.Columns[name].Mutable, position: i}
		if err := s.parseColumn(c, in.Columns[name].Type); err != nil {
			return fmt.Errorf("column %s: %w", name, err)
		}
		t.byName[name] = c
		t.Columns = append(t.Columns, c)
		if c.Key.Refers != nil || c.Value.Refers != nil {
			t.referring = append(t.referring, c)
		}
	}
	for _, names := range in.Indexes {
		var index []*ColumnSchema
		for _, name := range names {
			index = append(index, t.byName[name])
		}
		if len(index) == 0 || slices.Contains(index, nil) {
			return fmt.Errorf("index %q is empty or names an unknown column", names)
		}
		t.Indexes = append(t.Indexes, index)
	}
	return nil
}

func (s *Schema) parseColumn(c *ColumnSchema, text jsontext.Value) (err error) {
	if !IsIdentifier(c.Name) || c.Name[0] == '_' {
		return errors.New("the name must start with a letter")
	}
	in := typeJSON{Min: 1, Max: jsontext.Value("1")}
	if text.Kind() != '{' {
		in.Key = text
	} else if err := decodeStrictly(text, &in); err != nil {
		return err
	}
	c.Min, c.Max = in.Min, unlimited
	if string(in.Max) != `"unlimited"` {
		c.Max, err = strconv.Atoi(string(in.Max))
	}
	if err != nil || c.Min < 0 || c.Min > 1 || c.Max < 1 {
		return errors.New(`min must be 0 or 1, and max positive or "unlimited"`)
	}
	if c.Key, err = s.parseBase(in.Key); err != nil {
		return err
	}
	if in.Value != nil {
		if c.Value, err = s.parseBase(in.Value); err != nil {
			return err
		}
	}
	// The server itself must be able to remove a weak reference.
	c.Mutable = c.Mutable || c.Key.Weak || c.Value.Weak
	if c.Min > 0 {
		c.initial = fromSorted([]Pair{{Atom{kind: c.Key.Kind}, Atom{kind: c.Value.Kind}}})
	}
	return nil
}

func (s *Schema) parseBase(text jsontext.Value) (b BaseType, err error) {
	in := baseJSON{
		MinInteger: math.MinInt64, MaxInteger: math.MaxInt64, MinReal: -math.MaxFloat64, MaxReal: math.MaxFloat64, MaxLength: math.MaxInt64,
	}
	if name, ok := jsonrpc.String(text); ok {
		in.Type = name
	} else if err := decodeStrictly(text, &in); err != nil {
		return b, fmt.Errorf("type: %w", err)
	}
	b = BaseType{
		Kind:   Kind(max(slices.Index(kindNames, in.Type), 0)),
		Refers: s.byName[in.RefTable], Weak: in.RefType == "weak",
		minInteger: in.MinInteger, maxInteger: in.MaxInteger, minReal: in.MinReal, maxReal: in.MaxReal,
	}
	if b.Kind == StringKind {
		b.minInteger, b.maxInteger = in.MinLength, in.MaxLength
	}
	switch {
	case b.Kind == NoKind:
		return b, fmt.Errorf("%q is not an atomic type", in.Type)
	case b.minInteger > b.maxInteger || b.minReal > b.maxReal:
		return b, errors.New("the minimum is above the maximum")
	case in.RefTable != "" && (b.Refers == nil || b.Kind != UUIDKind):
		return b, fmt.Errorf("refTable %s is no table, or the type is not uuid", in.RefTable)
	case !b.Weak && cmp.Or(in.RefType, "strong") != "strong":
		return b, fmt.Errorf("refType %q is neither strong nor weak", in.RefType)
	case in.Enum != nil:
		b.enum, err = (&ColumnSchema{Name: "enum", Key: b, Min: 1, Max: unlimited}).decode(in.Enum, nil)
	}
	return b, err
}
