// Package declare reads the language in which kiln declares its database
// schemas. The schema that is served and the typed views that the code uses
// both come from one declaration, so they cannot drift apart.
//
// A declaration names the database, then lists tables. The indented lines
// under a table are its columns, and # starts a comment:
//
//	database Zoo 1.0.0
//
//	table Pen root max(100) index(name) index(row,place)
//		name    string(1..63) immutable
//		row     integer(0..)
//		place   integer
//		kind    optional enum(cage|pool)
//		animals set(1..) ref(Animal)
//		keepers map string weak(Keeper) ephemeral
//
// A table may be a root, have a greatest number of rows, and have unique
// indexes. A column holds one value unless it is "optional", a "set" or a
// "map"; the last two take a range of sizes. The types are boolean, real, uuid,
// integer with a range of values, string with a range of lengths, enum, and
// strong (ref) and weak references. Either end of a range may be left open.
package declare

import (
	"fmt"
	json "github.com/go-json-experiment/json/v1"

	"kiln/ovsdb"
)

// Database is a parsed declaration. Tables and columns keep their order.
type Database struct {
	Name    string
	Version string
	Tables  []*Table
}

// Table is one declared table.
type Table struct {
	Name    string
	Root    bool
	MaxRows int // 0 for no limit
	Indexes [][]string
	Columns []*Column
}

// Shape says how many values a column holds.
type Shape int

// The shapes of a column.
const (
	Single Shape = iota
	Optional
	Set
	Map
)

// Column is one declared column.
type Column struct {
	Name      string
	Shape     Shape
	Size      Range // of a Set or Map
	Key       Base
	Value     Base // of a Map
	Ephemeral bool
	Immutable bool
}

// Base is the type of a column's keys or values.
type Base struct {
	Type     string // an atomic type of RFC 7047
	Bounds   Range  // an integer's value or a string's length
	Enum     []string
	RefTable string
	Weak     bool
}

// Range is an inclusive range. A nil end is open.
type Range struct{ Min, Max *int64 }

// Schema turns a declaration into the schema that it declares.
func Schema(text string) (*ovsdb.Schema, error) {
	db, err := Parse(text)
	if err != nil {
		return nil, err
	}
	// Going through JSON leaves the rules of a valid schema in one place.
	data, err := json.Marshal(db.toJSON())
	if err != nil {
		return nil, fmt.Errorf("encode schema %s: %w", db.Name, err)
	}
	return ovsdb.ParseSchema(data)
}

// MustSchema is Schema for a declaration that is compiled into the program.
func MustSchema(text string) *ovsdb.Schema {
	schema, err := Schema(text)
	if err != nil {
		panic(fmt.Sprintf("built-in schema: %v", err))
	}
	return schema
}
