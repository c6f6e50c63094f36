package ovsdb

import "kiln/ovsdb/quota"

// Limits bound what one transaction may cost. A zero is no limit.
type Limits struct {
	// Values counts the columns, conditions, mutations and rows of waits that are
	// decoded. An element of a large set or map counts twice.
	Values int
	// Written is in bytes, and counts the values of an update or a mutation once for each row.
	Written int
	// Selected is in bytes of the reply.
	Selected int
	// Steps bounds the work of all operations together. It grows by StepsPerItem
	// for each row of the database and each operation.
	Steps, StepsPerItem int
}

func exhausted(format string, args ...any) error { return refuse(ResourcesExhausted, format, args...) }

// spending is how much of its Limits a transaction has used.
type spending struct {
	bytesWritten, selected int
	steps, mostSteps       int
	selectedTables         map[*TableSchema]bool
	scratch                []byte
}

func (x *execution) chargeWrite(op *Op, rows int) error {
	limit := x.env.Limits.Written
	if limit == 0 {
		return nil
	}
	for _, f := range op.fields {
		x.bytesWritten += rows * f.Value.encodedSize()
	}
	for _, m := range op.mutations {
		x.bytesWritten += rows * m.value.encodedSize()
	}
	if x.bytesWritten > limit {
		return exhausted("the transaction is over the limit of %s for the values that it writes to rows", quota.Size(limit))
	}
	return nil
}

// isDump lets a reply that is streamed have each table once, so that a database of any size can be dumped.
func (x *execution) isDump(t *TableSchema) bool { return x.env.Streams && !x.selectedTables[t] }

func (x *execution) chargeSelection(t *TableSchema, r result) error {
	if x.isDump(t) {
		if x.selectedTables == nil {
			x.selectedTables = map[*TableSchema]bool{}
		}
		x.selectedTables[t] = true
		return nil
	}
	limit := x.env.Limits.Selected
	if limit == 0 {
		return nil
	}
	for _, row := range r.rows {
		x.scratch = appendSelected(x.scratch[:0], row, r.columns)
		x.selected += len(x.scratch)
		if x.selected > limit {
			return exhausted("the reply is over the limit of %s for selected rows", quota.Size(limit))
		}
	}
	return nil
}

// elementSize is about what an element of a large value takes in memory, beside its text.
const elementSize = 96

// encodedSize is about the size of the datum in a change record.
func (d Datum) encodedSize() int {
	size := len(d.flat)
	if d.isLarge() {
		for key, value := range d.walk {
			size += len(key.bits) + len(key.text) + len(value.text)
		}
	}
	return size
}

// Size is about how much memory the datum takes.
func (d Datum) Size() int {
	if d.isLarge() {
		return d.encodedSize() + d.Len()*elementSize
	}
	return len(d.flat)
}

// Size is about how much memory the row's values take.
func (r *Row) Size() int {
	size := len(r.flat)
	for _, large := range r.large {
		size += Datum{large: large}.Size()
	}
	return size
}
