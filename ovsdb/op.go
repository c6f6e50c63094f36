package ovsdb

import (
	"slices"
	"strconv"
	"time"

	"kiln/ovsdb/jsonrpc"
)

type verb string

const (
	insertOp  verb = "insert"
	selectOp  verb = "select"
	updateOp  verb = "update"
	mutateOp  verb = "mutate"
	deleteOp  verb = "delete"
	waitOp    verb = "wait"
	commitOp  verb = "commit"
	abortOp   verb = "abort"
	commentOp verb = "comment"
	assertOp  verb = "assert"
)

// Forever is the timeout of a wait that has none.
const Forever time.Duration = -1

// Op is one operation of a transaction. It names tables and columns, so it is
// not tied to one version of a schema.
type Op struct {
	verb   verb
	table  string
	id     UUID
	layout *Layout
	packed Packed // instead of fields
	*details
}

// details are kept apart, as a transaction may have a great many inserts that need none.
type details struct {
	where     []Condition
	fields    []Field
	mutations []mutation
	columns   []string // nil for all
	sortBy    []string
	lock      string

	// A wait lasts until the selected rows are, or are not, these.
	rows       [][]Field
	untilEqual bool
	timeout    time.Duration

	// invalid is why a client's operation could not be read. It is reported only
	// if the operations before it succeed.
	invalid error
	// unread counts the operations after an invalid one, which can never run.
	unread int
}

var noDetails details

// Insert adds a row.
func Insert(table string, id UUID, fields ...Field) Op {
	return Op{verb: insertOp, table: table, id: id, details: &details{fields: fields}}
}

// InsertPacked is Insert for the fields of content that are not empty. The layout must not change afterwards.
func InsertPacked(table string, id UUID, layout *Layout, content Packed) Op {
	return Op{verb: insertOp, table: table, id: id, layout: layout, packed: content, details: &noDetails}
}

func (op *Op) allFields(room []Field) []Field {
	if op.packed == "" {
		return op.fields
	}
	return slices.DeleteFunc(op.layout.Unpack(room, op.packed), func(f Field) bool { return f.Value.Len() == 0 })
}

// Update writes columns of a row, if the row exists.
func Update(table string, id UUID, fields ...Field) Op {
	return Op{verb: updateOp, table: table, details: &details{where: []Condition{HasUUID(id)}, fields: fields}}
}

// Mutate removes a set of keys from a column, and then adds elements to it.
func Mutate(table string, id UUID, column string, remove, add Datum) Op {
	op := Op{verb: mutateOp, table: table, details: &details{where: []Condition{HasUUID(id)}}}
	if remove.Len() > 0 {
		op.mutations = append(op.mutations, mutation{column, deleteMutator, remove})
	}
	if add.Len() > 0 {
		op.mutations = append(op.mutations, mutation{column, insertMutator, add})
	}
	return op
}

// Delete removes a row, if it exists.
func Delete(table string, id UUID) Op { return DeleteWhere(table, HasUUID(id)) }

// DeleteWhere removes the rows that meet all conditions.
func DeleteWhere(table string, where ...Condition) Op {
	return Op{verb: deleteOp, table: table, details: &details{where: where}}
}

// If narrows an update, a mutation or a deletion to rows that also meet the conditions.
func (op Op) If(where ...Condition) Op {
	op.details = new(*op.details)
	op.where = slices.Concat(op.where, where)
	return op
}

// Assert fails with NotOwner unless the client holds the lock.
func Assert(lock string) Op { return Op{verb: assertOp, details: &details{lock: lock}} }

// Expect fails with TimedOut unless some row meets all conditions.
func Expect(table string, where ...Condition) Op {
	return Op{verb: waitOp, table: table, details: &details{where: where, columns: []string{"_uuid"}}}
}

// ExpectNone fails with TimedOut if some row meets all conditions.
func ExpectNone(table string, where ...Condition) Op {
	op := Expect(table, where...)
	op.untilEqual = true
	return op
}

// OnlyReads reports whether a transaction can neither write nor wait.
func OnlyReads(ops []Op) bool {
	return !slices.ContainsFunc(ops, func(op Op) bool {
		return op.invalid == nil && op.verb != selectOp && op.verb != commentOp
	})
}

func (op *Op) writes() bool {
	return op.verb == insertOp || op.verb == updateOp || op.verb == mutateOp || op.verb == deleteOp
}

// AppendOps appends the operations that this package's functions made, each
// after a comma, as in the parameters of a transact request.
func AppendOps(b []byte, schema *Schema, ops []Op) []byte {
	for _, op := range ops {
		b = append(op.appendMembers(append(b, ",{"...), schema.Table(op.table)), '}')
	}
	return b
}

func (op *Op) appendMembers(b []byte, t *TableSchema) []byte {
	b = jsonrpc.AppendString(AppendMember(b, "op"), string(op.verb))
	if op.verb == assertOp {
		return jsonrpc.AppendString(AppendMember(b, "lock"), op.lock)
	}
	b = jsonrpc.AppendString(AppendMember(b, "table"), op.table)
	if op.verb == insertOp {
		b = jsonrpc.AppendString(AppendMember(b, "uuid"), op.id.String())
	} else {
		b = AppendWhere(AppendMember(b, "where"), t, op.where)
	}
	switch op.verb {
	case insertOp, updateOp:
		b = append(AppendMember(b, "row"), '{')
		for _, f := range op.allFields(make([]Field, 0, usualColumns)) {
			b = f.Value.appendJSON(AppendMember(b, f.Column), t.holdsMap(f.Column, f.Value))
		}
		b = append(b, '}')
	case mutateOp:
		b = append(AppendMember(b, "mutations"), '[')
		for _, m := range op.mutations {
			b = appendTriple(Separate(b), m.column, string(m.mutator), m.value, m.value.isMap())
		}
		b = append(b, ']')
	case waitOp:
		until := NotEqual
		if op.untilEqual {
			until = Equal
		}
		b = strconv.AppendQuote(append(b, `,"timeout":0,"columns":["_uuid"],"rows":[],"until":`...), string(until))
	}
	return b
}
