package db

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/store"
)

// chassisRole is the RBAC_Role whose permissions northd writes.
const chassisRole = "ovn-controller"

// A policy judges the transactions of clients without full rights.
type policy struct {
	southbound, objects *ledger
	handovers           *handovers
}

func newPolicy(memory int) policy {
	return policy{southbound: newLedger(southboundQuotas(memory)), objects: newLedger(objectQuotas), handovers: new(handovers)}
}

func (p policy) judge(client store.Client, base *ovsdb.Snapshot) store.Judge {
	return &judge{policy: p, chassis: client.Name, role: cmp.Or(client.Role, chassisRole), base: base, touched: map[rowName]bool{}}
}

type rowName struct {
	table string
	id    ovsdb.UUID
}

// A judge follows one transaction.
type judge struct {
	policy
	chassis, role string
	base          *ovsdb.Snapshot
	touched       map[rowName]bool
}

// Permit implements store.Judge.
func (j *judge) Permit(change ovsdb.RowChange) error {
	row := cmp.Or(change.New, change.Old)
	allowed := false
	name := rowName{table: row.Table().Name, id: row.UUID()}
	switch j.base.Schema().Name {
	case sb.Name:
		allowed = j.roleAllows(name.table, change)
	case kilndb.Name:
		allowed = j.role == chassisRole && name.table == kilndb.ObjectTable.Table.Name && j.objectsAllow(change)
	}
	if !allowed {
		return j.refusal(name, "")
	}
	check := southboundCheck{chassis: j.chassis, before: j.base, after: j.base}
	if name.table == sb.PortBindingTable.Name && j.handovers.isLateRelease(check, change) {
		return ovsdb.ErrMoot
	}
	j.touched[name] = true
	return nil
}

// Accept implements store.Judge. It checks what depends on other rows, as the transaction may write those too.
func (j *judge) Accept(after *ovsdb.Snapshot) error {
	book := j.southbound
	objection := southboundCheck{chassis: j.chassis, before: j.base, after: after}.objection
	if j.base.Schema().Name == kilndb.Name {
		book = j.objects
		objection = objectCheck{chassis: j.chassis, data: after}.objection
	}
	// The quotas come first, as they bound the work of the checks.
	return book.admit(j.chassis, j.base, after, j.touched, func() error {
		for name := range j.touched {
			change := ovsdb.RowChange{Old: j.base.Row(name.table, name.id), New: after.Row(name.table, name.id)}
			if change.Old == change.New || j.role != chassisRole {
				continue
			}
			if why := objection(change); why != "" {
				return j.refusal(name, ": "+why)
			}
			if name.table == sb.PortBindingTable.Name {
				j.handovers.note(southboundCheck{chassis: j.chassis, before: j.base, after: after}, change)
			}
		}
		return nil
	})
}

func (j *judge) refusal(row rowName, why string) error {
	details := fmt.Sprintf("the rules for the chassis %q do not allow this change to %s row %v%.500s", j.chassis, row.table, row.id, why)
	return &ovsdb.TxnError{Op: ovsdb.AtCommit, Name: ovsdb.PermissionError, Details: details}
}

// roleAllows follows the RBAC tables, as ovn-architecture(7) describes them.
func (j *judge) roleAllows(table string, change ovsdb.RowChange) bool {
	var permission sb.RBACPermission
	for role := range sb.RBACRoleTable.All(j.base) {
		if role.Name() == j.role {
			permission.Row = j.base.Row(sb.RBACPermissionTable.Name, role.Permissions().Get(table))
		}
	}
	owns := func(row *ovsdb.Row) bool {
		return slices.ContainsFunc(permission.Authorization().Slice(), func(place string) bool {
			column, key, inMap := strings.Cut(place, ":")
			owner, _ := row.Get(column).Lookup(ovsdb.AtomOf(key))
			if !inMap {
				owner = row.Get(column).First()
			}
			return place == "" || owner == ovsdb.AtomOf(j.chassis)
		})
	}
	switch {
	case change.Old == nil:
		return permission.InsertDelete() && owns(change.New)
	case change.New == nil:
		return permission.InsertDelete() && owns(change.Old)
	}
	return owns(change.Old) && changesOnly(change, permission.Update().Slice()...)
}

// changesOnly takes columns, and keys of maps as column:key.
func changesOnly(change ovsdb.RowChange, allowed ...string) bool {
	for _, c := range change.Old.Table().Columns {
		if slices.Contains(allowed, c.Name) {
			continue
		}
		removed, added := ovsdb.Difference(change.Old.Value(c), change.New.Value(c))
		for _, key := range slices.AppendSeq(slices.Collect(removed.Keys()), added.Keys()) {
			if !c.IsMap() || !slices.Contains(allowed, c.Name+":"+ovsdb.As[string](key)) {
				return false
			}
		}
	}
	return true
}
