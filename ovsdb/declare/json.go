package declare

// The JSON form of a schema, from section 3.2 of RFC 7047.

type schemaJSON struct {
	Name    string               `json:"name"`
	Version string               `json:"version"`
	Tables  map[string]tableJSON `json:"tables"`
}

type tableJSON struct {
	Columns map[string]columnJSON `json:"columns"`
	IsRoot  bool                  `json:"isRoot,omitempty"`
	MaxRows int                   `json:"maxRows,omitempty"`
	Indexes [][]string            `json:"indexes,omitempty"`
}

type columnJSON struct {
	Type      typeJSON `json:"type"`
	Ephemeral bool     `json:"ephemeral,omitempty"`
	Mutable   bool     `json:"mutable"`
}

type typeJSON struct {
	Key   *baseJSON `json:"key"`
	Value *baseJSON `json:"value,omitempty"`
	Min   int64     `json:"min"`
	Max   any       `json:"max"` // a number or "unlimited"
}

type baseJSON struct {
	Type       string `json:"type"`
	Enum       []any  `json:"enum,omitempty"`
	MinInteger *int64 `json:"minInteger,omitempty"`
	MaxInteger *int64 `json:"maxInteger,omitempty"`
	MinLength  *int64 `json:"minLength,omitempty"`
	MaxLength  *int64 `json:"maxLength,omitempty"`
	RefTable   string `json:"refTable,omitempty"`
	RefType    string `json:"refType,omitempty"`
}

func (db *Database) toJSON() schemaJSON {
	tables := map[string]tableJSON{}
	for _, t := range db.Tables {
		columns := map[string]columnJSON{}
		for _, c := range t.Columns {
			columns[c.Name] = columnJSON{Type: c.typeJSON(), Ephemeral: c.Ephemeral, Mutable: !c.Immutable}
		}
		tables[t.Name] = tableJSON{Columns: columns, IsRoot: t.Root, MaxRows: t.MaxRows, Indexes: t.Indexes}
	}
	return schemaJSON{Name: db.Name, Version: db.Version, Tables: tables}
}

func (c *Column) typeJSON() typeJSON {
	t := typeJSON{Key: c.Key.toJSON(), Max: 1}
	switch c.Shape {
	case Single:
		t.Min = 1
	case Map:
		t.Value = c.Value.toJSON()
		fallthrough
	case Set:
		t.Max = "unlimited"
		if c.Size.Min != nil {
			t.Min = *c.Size.Min
		}
		if c.Size.Max != nil {
			t.Max = *c.Size.Max
		}
	}
	return t
}

func (b Base) toJSON() *baseJSON {
	j := &baseJSON{Type: b.Type, RefTable: b.RefTable}
	if b.Weak {
		j.RefType = "weak"
	}
	if b.Enum != nil {
		j.Enum = []any{"set", b.Enum}
	}
	if b.Type == "string" {
		j.MinLength, j.MaxLength = b.Bounds.Min, b.Bounds.Max
	} else {
		j.MinInteger, j.MaxInteger = b.Bounds.Min, b.Bounds.Max
	}
	return j
}
