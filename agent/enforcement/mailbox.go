package enforcement

import (
	"context"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// Keys in the external_ids of a Chassis_Private row. NB_Global has northd's report there too,
// and its roll call among the options, as any northd answers that by copying them to SB_Global.
const (
	reportKey   = "kiln-report"
	rollCallKey = "kiln-roll-call"
)

const writePatience = 3 * time.Second

// A letter is what a Mailbox holds.
type letter struct{ report, rollCall string }

// A Mailbox is the place of one report.
type Mailbox struct {
	// read returns false while the place is out of reach, or not the reporter's to write.
	read  func() (letter, bool)
	write func(ctx context.Context, report string) error
}

func letterInRow(row *ovsdb.Row) letter {
	ids := externalIDs.Of(row)
	return letter{report: ids.Get(reportKey), rollCall: ids.Get(rollCallKey)}
}

func letterOnNode(n *objects.Node) letter {
	return letter{report: n.Annotations[objects.AnnotationReport], rollCall: n.Annotations[objects.AnnotationRollCall]}
}

func rowMailbox(conn ovsdb.Conn, find func(*ovsdb.Snapshot) *ovsdb.Row) Mailbox {
	var row *ovsdb.Row
	return Mailbox{
		read: func() (letter, bool) {
			view := conn.View()
			if !view.Current {
				return letter{}, false
			}
			row = find(view.Data)
			return letterInRow(row), row != nil
		},
		write: func(ctx context.Context, report string) error {
			return conn.Transact(ctx, chassis.SetID(row, reportKey, report))
		},
	}
}

// ChassisMailbox is that of a host in central mode, while mayWrite holds.
func ChassisMailbox(south ovsdb.Conn, name string, mayWrite func() bool) Mailbox {
	return rowMailbox(south, func(data *ovsdb.Snapshot) *ovsdb.Row {
		for row := range sb.ChassisPrivateTable.All(data) {
			if row.Name() == name && mayWrite() {
				return row.Row
			}
		}
		return nil
	})
}

// NorthdSubscription has what NorthdMailbox reads.
func NorthdSubscription() ovsdb.Subscription {
	routers := nb.LogicalRouterTable
	return ovsdb.Subscription{
		Database: nb.Name,
		Tables:   []string{nb.NBGlobalTable.Table.Name, routers.Table.Name},
		Where:    ovsdb.Where{routers.Table.Name: {routers.Name.Equals(objects.DefaultVpc)}},
	}
}

// NorthdMailbox is that of the active northd, in a Northbound that kiln's controller writes.
func NorthdMailbox(north ovsdb.Conn, isActive func() bool) Mailbox {
	return rowMailbox(north, func(data *ovsdb.Snapshot) *ovsdb.Row {
		for router := range nb.LogicalRouterTable.All(data) {
			if router.ExternalIDs().Get(objects.OwnerKey) != "" && isActive() {
				return onlyRow(data, nb.NBGlobalTable.Table.Name)
			}
		}
		return nil
	})
}

// ZoneMailbox is that of a zone.
func ZoneMailbox(store objects.Store, name string) Mailbox {
	var own *objects.Node
	return Mailbox{
		read: func() (letter, bool) {
			view := store.View()
			own = view.Node(name)
			if !view.Current || own == nil {
				return letter{}, false
			}
			return letterOnNode(own), true
		},
		write: func(ctx context.Context, report string) error {
			return store.Patch(ctx, annotate(own, objects.AnnotationReport, report))
		},
	}
}

func annotate(n *objects.Node, key, value string) objects.Patch {
	return objects.Patch{Key: n.Key(), UID: n.UID, Annotations: map[string]string{key: value}}
}

func onlyRow(data *ovsdb.Snapshot, table string) *ovsdb.Row {
	for row := range data.Rows(table) {
		return row
	}
	return nil
}
