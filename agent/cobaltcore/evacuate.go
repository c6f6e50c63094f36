package cobaltcore

import (
	"context"
	"fmt"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// evacuate takes a chassis out of the Northbound's lists of gateways, as stock's northd knows of no draining.
func evacuate(ctx context.Context, h Host, remotes string, south *ovsdb.Snapshot, name string) error {
	// The Southbound follows within this time, or else the next attempt should not come sooner.
	defer wait.Pause(ctx, time.Second)
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	open, err := h.Dial(remotes)
	if err != nil {
		return err
	}
	wake := make(chan struct{}, 1)
	tables := []string{"Logical_Router_Port", "Gateway_Chassis", "HA_Chassis_Group", "HA_Chassis"}
	north := open(ovsdb.Subscription{Database: nb.Name, Tables: tables, Wake: wake})
	defer north.Close()
	for !north.View().Current {
		if !wait.For(ctx, wake) {
			return fmt.Errorf("its gateway ports cannot be moved, as the Northbound is out of reach: %s", north.View().Reason)
		}
	}
	heirs := map[string]bool{}
	for c := range sb.ChassisTable.All(south) {
		heirs[c.Name()] = c.Name() != name && chassis.DrainOf(c) == chassis.NotDrained
	}
	ops := evacuation(north.View().Data, name, heirs)
	if len(ops) == 0 {
		return nil
	}
	if err := north.Transact(ctx, ops...); err != nil {
		return fmt.Errorf("its gateway ports cannot be moved: %w", err)
	}
	return nil
}

// evacuation leaves the chassis in each list that has no heir. It fails if an heir has left meanwhile, so no list is ever emptied.
func evacuation(north *ovsdb.Snapshot, name string, heirs map[string]bool) (ops []ovsdb.Op) {
	leave := func(list *ovsdb.Row, column, table string, entries []ovsdb.UUID, chassisOf func(*ovsdb.Row) string) {
		var own []ovsdb.Atom
		var guards []ovsdb.Op
		for _, id := range entries {
			switch member := chassisOf(north.Row(table, id)); {
			case member == name:
				own = append(own, ovsdb.AtomOf(id))
			case heirs[member]:
				guards = append(guards, ovsdb.Expect(table, ovsdb.HasUUID(id)))
			}
		}
		if len(own) > 0 && len(guards) > 0 {
			ops = append(ops, guards[0], ovsdb.Mutate(list.Table().Name, list.UUID(), column, ovsdb.SetOf(own...), ovsdb.Datum{}))
		}
	}
	ofGateway := func(row *ovsdb.Row) string { return nb.GatewayChassis{Row: row}.ChassisName() }
	ofMember := func(row *ovsdb.Row) string { return nb.HAChassis{Row: row}.ChassisName() }
	for port := range nb.LogicalRouterPortTable.All(north) {
		leave(port.Row, "gateway_chassis", "Gateway_Chassis", port.GatewayChassis().Slice(), ofGateway)
	}
	for group := range nb.HAChassisGroupTable.All(north) {
		leave(group.Row, "ha_chassis", "HA_Chassis", group.HAChassis().Slice(), ofMember)
	}
	return ops
}
