package ovsdb

import (
	"errors"
	"slices"
	"time"
)

// Env is what a transaction can know of its client.
type Env struct {
	// Holds reports whether the client has a lock. If it is nil, it has none.
	Holds func(lock string) bool
	// Waited is how long the transaction has been blocked so far.
	Waited time.Duration
	// NoResults means that nobody will ask for the outcome as JSON.
	NoResults bool
	// ReadOnly refuses every operation that may write.
	ReadOnly bool
	// Permit, if set, must accept each change that an operation makes. What
	// follows by itself, such as garbage collection, needs no permission.
	// Its errors, and those of Accept, are a *TxnError.
	Permit func(RowChange) error
	// Accept, if set, must accept the database that a transaction makes.
	Accept func(*Snapshot) error
	Limits Limits
	// Streams means that the outcome is sent with WriteJSON, and so is never held whole.
	Streams bool
}

// Outcome is what became of a transaction.
type Outcome struct {
	// Data is the database afterwards: the base itself unless a row changed.
	Data *Snapshot
	Err  *TxnError
	// Blocked means that a wait is not satisfied yet. Run the transaction again
	// when the database changes, or when Env.Waited reaches Timeout.
	Blocked bool
	Timeout time.Duration

	results []result
	ops     int
}

// ErrMoot, from Env.Permit, lets an update succeed and leave the row as it is.
var ErrMoot = errors.New("the update has been overtaken")

var errBlocked = errors.New("the transaction is waiting")

// Execute runs a transaction. It changes nothing: the caller publishes the
// outcome's data, or drops it.
func Execute(base *Snapshot, ops []Op, env Env) Outcome {
	out := Outcome{Data: base, ops: len(ops)}
	if len(ops) > 0 {
		out.ops += ops[len(ops)-1].unread
	}
	if !env.NoResults {
		out.results = make([]result, 0, len(ops))
	}
	x := execution{commit: commit{Editor: base.Edit(), base: base}, env: env, written: map[*TableSchema]map[UUID]bool{}}
	x.mostSteps = env.Limits.stepsFor(base, len(ops))
	for i := range ops {
		res, err := x.run(&ops[i])
		if errors.Is(err, errBlocked) {
			return Outcome{Data: base, Blocked: true, Timeout: ops[i].timeout}
		}
		if err != nil {
			out.Err = AsRefusal(err)
			out.Err.Op = i
			return out
		}
		if !env.NoResults {
			out.results = append(out.results, res)
		}
	}
	data, err := x.finish()
	if err == nil && data != base && env.Accept != nil {
		err = env.Accept(data)
	}
	if err != nil {
		out.Err = AsRefusal(err)
	} else {
		out.Data = data
	}
	return out
}

type execution struct {
	commit
	spending
	env Env
	// written holds the rows that the base's indexes may be wrong about, and the deleted ones.
	written map[*TableSchema]map[UUID]bool
	// rekeyed has those of the tables that have been searched by an index.
	rekeyed  map[*TableSchema]*writtenIndex
	searches map[*TableSchema][]*search
}

func (x *execution) permit(change RowChange) error {
	if x.env.Permit == nil {
		return nil
	}
	return x.env.Permit(change)
}

func (x *execution) run(op *Op) (result, error) {
	switch {
	case op.verb == insertOp && x.isTaken(op):
		return result{}, refuse(DuplicateUUID, "table %s has, or just had, a row %v", op.table, op.id)
	case op.invalid != nil:
		return result{}, op.invalid
	case x.env.ReadOnly && op.writes():
		return result{}, refuse(NotAllowed, "database %s is read-only", x.base.schema.Name)
	case op.verb == abortOp:
		return result{}, refuse(Aborted, "the transaction asked to be aborted")
	case op.verb == assertOp && (x.env.Holds == nil || !x.env.Holds(op.lock)):
		return result{}, refuse(NotOwner, "the client does not hold the lock %s", op.lock)
	case op.verb == assertOp, op.verb == commitOp, op.verb == commentOp:
		return result{}, nil
	}
	t, err := x.base.schema.mustHave(op.table)
	if err != nil {
		return result{}, err
	}
	if op.verb == insertOp {
		return result{verb: insertOp, id: op.id}, x.insert(t, op)
	}
	// The schema may have changed since the operation was decoded.
	for _, name := range slices.Concat(op.columns, op.sortBy) {
		if _, err := t.mustHave(name); err != nil {
			return result{}, err
		}
	}
	rows, err := x.find(t, op.where)
	if err == nil {
		err = x.chargeWrite(op, len(rows))
	}
	if err == nil {
		err = x.chargeRows(t, op, rows)
	}
	if err != nil {
		return result{}, err
	}
	switch op.verb {
	case selectOp:
		selected := selection(t, op, rows)
		return selected, x.chargeSelection(t, selected)
	case waitOp:
		return result{}, x.wait(t, op, rows)
	case updateOp:
		err = x.update(t, op, rows)
	case mutateOp:
		err = x.mutate(t, op, rows)
	default:
		for _, row := range rows {
			if err := x.permit(RowChange{Old: row}); err != nil {
				return result{}, err
			}
			x.Delete(t, row.id)
			x.note(row)
		}
	}
	return result{verb: updateOp, count: len(rows)}, err
}

func (x *execution) write(row *Row) error {
	if x.env.Permit != nil {
		err := x.permit(RowChange{Old: x.Row(row.table, row.id), New: row})
		if errors.Is(err, ErrMoot) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	x.Put(row)
	for _, s := range x.searches[row.table] {
		s.add(row)
	}
	if len(row.table.Indexes) > 0 {
		x.note(row)
	}
	return nil
}

func (x *execution) note(row *Row) {
	if x.written[row.table] == nil {
		x.written[row.table] = map[UUID]bool{}
	}
	x.written[row.table][row.id] = true
	x.rekeyed[row.table].add(row)
}

func (x *execution) isTaken(insert *Op) bool {
	return x.data.Row(insert.table, insert.id) != nil || x.written[x.base.schema.Table(insert.table)][insert.id]
}

func (x *execution) insert(t *TableSchema, op *Op) error {
	row := &Row{table: t, id: op.id}
	var fields []Field
	if flat, isRow := op.layout.rowText(op.packed, t); isRow {
		row.flat = flat
	} else {
		fields = op.allFields(make([]Field, 0, usualColumns))
	}
	values := row.Values(make([]Datum, 0, usualColumns))
	for _, f := range fields {
		c, err := t.mustHave(f.Column)
		if err != nil {
			return err
		}
		if c.position < 0 {
			return refuse(ConstraintViolation, "column %s cannot be written", c.Name)
		}
		values[c.position] = f.Value
	}
	for i, c := range t.Columns {
		if err := c.check(values[i]); err != nil {
			return err
		}
	}
	if row.flat == "" {
		return x.write(row.withValues(values))
	}
	return x.write(row)
}

func (x *execution) update(t *TableSchema, op *Op, rows []*Row) error {
	for _, f := range op.fields {
		c, err := t.mustHave(f.Column)
		if err != nil {
			return err
		}
		if !c.Mutable {
			return refuse(ConstraintViolation, "column %s cannot be changed", c.Name)
		}
		if err := c.check(f.Value); err != nil {
			return err
		}
	}
	for _, row := range rows {
		values := row.Values(make([]Datum, 0, usualColumns))
		for _, f := range op.fields {
			// Keep a large value related to its last version, for cheap differences.
			if at := t.byName[f.Column].position; values[at].isLarge() {
				values[at] = values[at].edit(Difference(values[at], f.Value))
			} else {
				values[at] = f.Value
			}
		}
		if err := x.write(row.withValues(values)); err != nil {
			return err
		}
	}
	return nil
}

func (x *execution) mutate(t *TableSchema, op *Op, rows []*Row) error {
	for _, row := range rows {
		values := row.Values(make([]Datum, 0, usualColumns))
		for _, m := range op.mutations {
			c, err := t.mustHave(m.column)
			if err != nil {
				return err
			}
			operand, err := m.operand(c, m.value.isMap())
			if err != nil {
				return err
			}
			if err := operand.check(m.value); err != nil {
				return err
			}
			if err := x.spend(m.steps(values[c.position])); err != nil {
				return err
			}
			if values[c.position], err = m.apply(c, values[c.position]); err != nil {
				return err
			}
		}
		if err := x.write(row.withValues(values)); err != nil {
			return err
		}
	}
	return nil
}
