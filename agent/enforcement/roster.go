package enforcement

import (
	"context"

	"kiln/agent/chassis"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// An entry is one host's letter, or northd's.
type entry struct {
	host string
	letter
	// heard is the last roll call that northd has answered. A host says that in its report.
	heard string
	// call puts a roll call to it.
	call func(ctx context.Context, rollCall string) error
}

// A roster returns an entry for each host that there is, or false while they are out of reach.
type roster func(nodes []*objects.Node) ([]entry, bool)

func zonesIn(store objects.Store) roster {
	return func(nodes []*objects.Node) (entries []entry, _ bool) {
		for _, n := range nodes {
			if n.Annotations[objects.AnnotationChassis] == "" {
				continue
			}
			entries = append(entries, entry{host: n.Name, letter: letterOnNode(n), call: func(ctx context.Context, rollCall string) error {
				return store.Patch(ctx, annotate(n, objects.AnnotationRollCall, rollCall))
			}})
		}
		return entries, true
	}
}

func chassisIn(north, south ovsdb.Conn) roster {
	return func(nodes []*objects.Node) (entries []entry, _ bool) {
		above, below := north.View(), south.View()
		if !above.Current || !below.Current {
			return nil, false
		}
		global := nb.NBGlobal{Row: onlyRow(above.Data, nb.NBGlobalTable.Table.Name)}
		if global.Row != nil {
			entries = append(entries, northdEntry(north, global, sb.SBGlobal{Row: onlyRow(below.Data, sb.SBGlobalTable.Name)}))
		}
		byName := map[string]*ovsdb.Row{}
		for row := range sb.ChassisPrivateTable.All(below.Data) {
			byName[row.Name()] = row.Row
		}
		for _, n := range nodes {
			row := byName[n.Annotations[objects.AnnotationChassis]]
			if row == nil {
				continue
			}
			entries = append(entries, entry{host: n.Name, letter: letterInRow(row), call: func(ctx context.Context, rollCall string) error {
				return south.Transact(ctx, chassis.SetID(row, rollCallKey, rollCall))
			}})
		}
		return entries, true
	}
}

func northdEntry(north ovsdb.Conn, above nb.NBGlobal, below sb.SBGlobal) entry {
	return entry{
		host:   Northd,
		letter: letter{report: above.ExternalIDs().Get(reportKey), rollCall: above.Options().Get(rollCallKey)},
		heard:  below.Options().Get(rollCallKey),
		call: func(ctx context.Context, rollCall string) error {
			table := nb.NBGlobalTable
			key := ovsdb.SetOf(ovsdb.AtomOf(rollCallKey))
			option := table.Options.Is(map[string]string{rollCallKey: rollCall})
			return north.Transact(ctx, ovsdb.Mutate(table.Table.Name, above.UUID(), option.Column, key, option.Value))
		},
	}
}
