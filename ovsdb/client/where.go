package client

import (
	"context"
	"errors"
	"slices"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

// appendWhere asks for all rows if the server lacks a column of the conditions.
func appendWhere(b []byte, t *ovsdb.TableSchema, where ovsdb.Where) []byte {
	b = ovsdb.AppendMember(b, "where")
	conditions, narrowed := where[t.Name]
	switch {
	case !narrowed || slices.ContainsFunc(conditions, func(c ovsdb.Condition) bool { return t.Column(c.Column) == nil }):
		return append(b, "[true]"...)
	case len(conditions) == 0:
		return append(b, "[false]"...)
	}
	return ovsdb.AppendWhere(b, t, conditions)
}

// narrow tells the server of the latest SetWhere.
func (f *follower) narrow(ctx context.Context) error {
	c, r := f.conn, &f.conn.replica
	c.mu.Lock()
	where, number, served := c.where, c.wanted, c.served
	c.mu.Unlock()
	if number == served {
		return nil
	}
	params, hasEdits := []byte("["+dataMonitor+","+dataMonitor+",{"), false
	for _, t := range r.tablesOf(c.sub.Tables) {
		now, isNarrowed := where[t.Name]
		before, wasNarrowed := r.where[t.Name]
		if isNarrowed == wasNarrowed && slices.Equal(now, before) {
			continue
		}
		params = append(ovsdb.AppendMember(params, t.Name), "[{"...)
		if !f.refusesEdits && isWorthEditing(t, before) && isWorthEditing(t, now) {
			params = ovsdb.AppendWhere(ovsdb.AppendMember(params, "add"), t, without(now, before))
			params = ovsdb.AppendWhere(ovsdb.AppendMember(params, "remove"), t, without(before, now))
			hasEdits = true
		} else {
			params = appendWhere(params, t, where)
		}
		params = append(params, "}]"...)
	}
	r.changing = true
	_, err := f.session.call(ctx, "monitor_cond_change", append(params, "}]"...), nil)
	if _, isRefused := errors.AsType[*jsonrpc.Error](err); isRefused && hasEdits {
		f.refusesEdits = true
		return f.narrow(ctx)
	}
	if err == nil {
		r.where, r.whereNumber, r.changing = where, number, false
		c.change(func() { c.served = number })
	}
	return err
}

// isWorthEditing reports whether conditions are many, and reach the server as they are.
func isWorthEditing(t *ovsdb.TableSchema, conditions []ovsdb.Condition) bool {
	const many = 64
	return len(conditions) >= many && !slices.ContainsFunc(conditions, func(c ovsdb.Condition) bool { return t.Column(c.Column) == nil })
}

func without(conditions, others []ovsdb.Condition) []ovsdb.Condition {
	omitted := make(map[ovsdb.Condition]bool, len(others))
	for _, c := range others {
		omitted[c] = true
	}
	var rest []ovsdb.Condition
	for _, c := range conditions {
		if !omitted[c] {
			rest = append(rest, c)
		}
	}
	return rest
}
