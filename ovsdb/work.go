package ovsdb

import (
	"math/bits"
	"slices"
)

// A step is about the time of one plain comparison. All other writes wait while
// a transaction runs, so what it can repeat is charged before it is done.
const (
	// rowSteps is for making a row, or the key of one.
	rowSteps = 32
	// elementSteps is for finding an element in a set or map, or putting it there.
	elementSteps = 4
	// These many bytes take a step.
	bytesCopied, bytesCompared = 16, 256
)

// stepsFor returns the limit for a transaction of some operations, or zero.
func (l Limits) stepsFor(base *Snapshot, ops int) int {
	if l.Steps == 0 {
		return 0
	}
	items := ops
	for _, t := range base.tables {
		items += t.rows.size
	}
	return l.Steps + items*l.StepsPerItem
}

func (x *execution) spend(steps int) error {
	x.steps += steps
	if x.mostSteps > 0 && x.steps > x.mostSteps {
		return exhausted("the transaction is over the limit of %d steps of work: name rows by _uuid or an index, or split it", x.mostSteps)
	}
	return nil
}

// spendOnEach stops at the limit, as to weigh a row is work too.
func (x *execution) spendOnEach(rows []*Row, weigh func(*Row) int) error {
	if x.mostSteps == 0 {
		return nil
	}
	for _, row := range rows {
		err := x.spend(weigh(row))
		if err != nil {
			return err
		}
	}
	return nil
}

func (x *execution) chargeSearch(where []Condition, rows int) error {
	if x.mostSteps == 0 {
		return nil
	}
	each := 0
	for _, c := range where {
		steps := max(1, c.Value.Len())
		if c.Function == Includes || c.Function == Excludes {
			steps *= elementSteps
		}
		each += steps + c.Value.encodedSize()/bytesCompared
	}
	return x.spend(rows * max(1, each))
}

// chargeRows is for what an operation does with the rows that it has found.
func (x *execution) chargeRows(t *TableSchema, op *Op, rows []*Row) error {
	switch {
	case op.verb == waitOp:
		err := x.spend(len(op.rows) * rowSteps)
		if err != nil {
			return err
		}
		return x.chargeKeys(rows, t.project(op.columns), 1)
	case op.verb != selectOp:
		return x.spendOnEach(rows, func(row *Row) int { return x.stepsToChange(op, row) })
	case x.isDump(t):
		return nil
	}
	if len(op.sortBy) > 0 {
		err := x.chargeKeys(rows, t.project(op.sortBy), bits.Len(uint(len(rows))))
		if err != nil {
			return err
		}
	}
	columns := t.project(op.columns)
	// Such rows are distinct as they are, and the limit of the reply bounds them.
	if slices.Contains(columns, t.byName["_uuid"]) {
		return nil
	}
	return x.chargeKeys(rows, columns, 1)
}

// chargeKeys is for comparing rows with each other in some columns.
func (x *execution) chargeKeys(rows []*Row, columns []*ColumnSchema, times int) error {
	return x.spendOnEach(rows, func(row *Row) int {
		steps := rowSteps
		for _, c := range columns {
			steps += row.Value(c).stepsToCopy()
		}
		return steps * times
	})
}

func (d Datum) stepsToCopy() int { return 1 + d.Len() + d.encodedSize()/bytesCopied }

func (x *execution) stepsToChange(op *Op, row *Row) int {
	// A new version shares the large values, but Permit may read them.
	size := len(row.flat)
	if x.env.Permit != nil {
		size = row.Size()
	}
	steps := rowSteps + size/bytesCopied
	for _, f := range op.fields {
		steps += (row.Get(f.Column).Len() + f.Value.Len()) * elementSteps
	}
	return steps
}

// steps is the work of applying the mutation to a value.
func (m mutation) steps(d Datum) int {
	elements := 1 + m.value.Len()
	isEdit := m.mutator == insertMutator || m.mutator == deleteMutator
	// Only a large value is edited without being made anew.
	if !isEdit || !d.isLarge() {
		elements += d.Len()
	}
	return rowSteps + elements*elementSteps + len(d.flat)/bytesCopied
}
