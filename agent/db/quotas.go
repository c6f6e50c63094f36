package db

import (
	"fmt"
	"sync"

	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/quota"
	"kiln/ovsdb/sb"
)

// A class is rows of which each chassis may have only so many.
type class struct {
	name string
	most usage
}

type usage struct{ rows, bytes int }

// A tableQuota is the limits of one table.
type tableQuota struct {
	class *class
	// ownerOf is nil where a row does not say whose it is. It then counts for the chassis that inserted it.
	ownerOf func(*ovsdb.Row) string
	// largestRow is in bytes. mostRows, unless zero, is for the whole table.
	largestRow, mostRows int
}

// quotas holds those of a database by table, and under "" those of all other tables.
type quotas map[string]tableQuota

const largestRow = 256 << 10

var objectQuotas = quotas{kilndb.ObjectTable.Table.Name: {
	class: &class{name: "objects", most: usage{rows: 4096, bytes: 16 << 20}}, ownerOf: hostOf, largestRow: largestRow,
}}

func southboundQuotas(memory int) quotas {
	byName, byChassisName := ovsdb.Column[string]("name").Of, ovsdb.Column[string]("chassis_name").Of
	// Chassis_Private carries the answers to `kiln flows` and the like.
	own := &class{name: "Chassis, Chassis_Private and Encap rows", most: usage{rows: 64, bytes: 16 << 20}}
	rows := min(max(memory>>14, 1<<14), 1<<18)
	learned := &class{name: "learned rows and events", most: usage{rows: rows, bytes: rows * 256}}
	// Who inserted a row is forgotten with a leader, so these tables have a bound of their own.
	address := tableQuota{class: learned, largestRow: 512, mostRows: 4 * rows}
	return quotas{
		sb.ChassisTable.Table.Name:        {class: own, ownerOf: byName, largestRow: largestRow},
		sb.ChassisPrivateTable.Table.Name: {class: own, ownerOf: byName, largestRow: own.most.bytes},
		sb.EncapTable.Name:                {class: own, ownerOf: byChassisName, largestRow: 4 << 10},
		sb.IGMPGroupTable.Name:            {class: learned, ownerOf: byChassisName, largestRow: 4 * largestRow},
		sb.MACBindingTable.Name:           address,
		sb.FDBTable.Name:                  address,
		sb.ControllerEventTable.Name:      {class: learned, largestRow: 4 << 10, mostRows: rows / 8},
		"":                                {class: learned, largestRow: 4 * largestRow},
	}
}

func (q quotas) of(table string) tableQuota {
	if limits, ok := q[table]; ok {
		return limits
	}
	return q[""]
}

type holding struct {
	chassis string
	class   *class
}

// A ledger counts what each chassis holds in one database. It catches up by difference whenever it is asked.
type ledger struct {
	quotas quotas

	mu   sync.Mutex
	seen *ovsdb.Snapshot
	used map[holding]usage
	// inserters has, by table, the chassis of the rows that do not name one.
	inserters map[string]map[ovsdb.UUID]string
}

func newLedger(q quotas) *ledger {
	return &ledger{quotas: q, used: map[holding]usage{}, inserters: map[string]map[ovsdb.UUID]string{}}
}

// admit books a chassis's transaction, unless it goes beyond a quota or check refuses it.
// A chassis that is over its quota may still do whatever takes no more.
func (l *ledger) admit(chassis string, base, after *ovsdb.Snapshot, touched map[rowName]bool, check func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.book(base, l.difference(base, ""))
	for name := range touched {
		if err := l.checkRow(name, base, after); err != nil {
			return err
		}
		if l.quotas.of(name.table).ownerOf == nil && l.inserters[name.table] == nil && base.Row(name.table, name.id) == nil {
			l.inserters[name.table] = map[ovsdb.UUID]string{}
		}
	}
	d := l.difference(after, chassis)
	for h, growth := range d.growth {
		used, most := l.used[h], h.class.most
		switch {
		case h.chassis != chassis:
		case growth.rows > 0 && used.rows+growth.rows > most.rows:
			return overQuota("the chassis %q is over the limit of %d %s", chassis, most.rows, h.class.name)
		case growth.bytes > 0 && used.bytes+growth.bytes > most.bytes:
			return overQuota("the chassis %q is over the limit of %s for its %s", chassis, quota.Size(most.bytes), h.class.name)
		}
	}
	if err := check(); err != nil {
		return err
	}
	l.book(after, d)
	return nil
}

func (l *ledger) checkRow(name rowName, base, after *ovsdb.Snapshot) error {
	limits := l.quotas.of(name.table)
	was := base.Row(name.table, name.id)
	is := after.Row(name.table, name.id)
	rows := after.Len(name.table)
	switch {
	case is == nil:
	case is.Size() > limits.largestRow && (was == nil || is.Size() > was.Size()):
		return overQuota("%s row %v is over the limit of %d bytes for a row that a chassis writes", name.table, name.id, limits.largestRow)
	case limits.mostRows > 0 && rows > limits.mostRows && rows > base.Len(name.table):
		return overQuota("%s is over the limit of %d rows that chassis write", name.table, limits.mostRows)
	}
	return nil
}

func overQuota(format string, args ...any) error {
	return &ovsdb.TxnError{Op: ovsdb.AtCommit, Name: ovsdb.ResourcesExhausted, Details: fmt.Sprintf(format, args...)}
}

// A difference is what a ledger must book to reach a snapshot.
type difference struct {
	growth map[holding]usage
	// inserters has nothing for a row that is gone.
	inserters map[rowName]string
}

// difference counts new rows that name no chassis for the writer, if there is one.
func (l *ledger) difference(to *ovsdb.Snapshot, writer string) difference {
	d := difference{growth: map[holding]usage{}, inserters: map[rowName]string{}}
	for _, t := range to.Schema().Tables {
		limits := l.quotas.of(t.Name)
		inserters := l.inserters[t.Name]
		if limits.ownerOf == nil && inserters == nil {
			continue
		}
		for change := range ovsdb.Changes(l.seen, to, t.Name) {
			inserter := inserters[change.UUID()]
			name := rowName{table: t.Name, id: change.UUID()}
			switch {
			case limits.ownerOf != nil:
			case change.Old == nil && writer != "":
				inserter, d.inserters[name] = writer, writer
			case change.New == nil && inserter != "":
				d.inserters[name] = ""
			}
			d.count(limits, inserter, change.Old, -1)
			d.count(limits, inserter, change.New, +1)
		}
	}
	return d
}

func (d difference) count(limits tableQuota, owner string, row *ovsdb.Row, sign int) {
	if row != nil && limits.ownerOf != nil {
		owner = limits.ownerOf(row)
	}
	if row == nil || owner == "" {
		return
	}
	h := holding{chassis: owner, class: limits.class}
	d.growth[h] = d.growth[h].plus(usage{rows: sign, bytes: sign * row.Size()})
}

func (u usage) plus(other usage) usage {
	return usage{rows: u.rows + other.rows, bytes: u.bytes + other.bytes}
}

func (l *ledger) book(to *ovsdb.Snapshot, d difference) {
	for h, growth := range d.growth {
		l.used[h] = l.used[h].plus(growth)
		if l.used[h].rows == 0 {
			delete(l.used, h)
		}
	}
	for name, chassis := range d.inserters {
		if chassis == "" {
			delete(l.inserters[name.table], name.id)
		} else {
			l.inserters[name.table][name.id] = chassis
		}
	}
	l.seen = to
}
