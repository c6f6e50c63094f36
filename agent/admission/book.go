package admission

import (
	"cmp"
	"crypto/x509"
	"slices"
	"time"

	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/trust"
)

var (
	admissions  = kilndb.AdmissionTable
	authorities = kilndb.AuthorityTable
	centrals    = kilndb.CentralTable
	holders     = kilndb.HolderTable
	removals    = kilndb.RemovalTable
	tokens      = kilndb.TokenTable
)

// The names of the tables.
const (
	admissionTable = "Admission"
	authorityTable = "Authority"
	centralTable   = "Central"
	holderTable    = "Holder"
	removalTable   = "Removal"
	tokenTable     = "Token"
)

// State is what an authority may do.
type State string

// The states, in the order in which an authority has them.
const (
	Pending  State = "pending"
	Signing  State = "signing"
	Retiring State = "retiring"
	Retired  State = "retired"
	// Outside is trusted, but the cluster has no key of it, and leaves its certificates alone.
	Outside State = "outside"
)

// A book is the tables at one moment. A row that is missing has a nil Row, and reads as empty.
type book struct{ data *ovsdb.Snapshot }

func rowID(table, name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(table + "/" + name)) }

func (b book) row(table, name string) *ovsdb.Row { return b.data.Row(table, rowID(table, name)) }

func (b book) admission() kilndb.Admission { return kilndb.Admission{Row: b.row(admissionTable, "")} }

func (b book) holder(name string) kilndb.Holder { return kilndb.Holder{Row: b.row(holderTable, name)} }

func (b book) removal(name string) kilndb.Removal {
	return kilndb.Removal{Row: b.row(removalTable, name)}
}

func (b book) token(id string) kilndb.Token { return kilndb.Token{Row: b.row(tokenTable, id)} }

func (b book) lifetime() time.Duration {
	return time.Duration(b.admission().Lifetime()) * time.Millisecond
}

func (b book) stateOf(authority trust.Fingerprint) State {
	return State(kilndb.Authority{Row: b.row(authorityTable, string(authority))}.State())
}

// in returns the authorities that have one of the states.
func (b book) in(states ...State) (list []kilndb.Authority) {
	for row := range authorities.All(b.data) {
		if slices.Contains(states, State(row.State())) {
			list = append(list, row)
		}
	}
	return list
}

func (b book) hasAuthority() bool { return len(b.in(Signing)) > 0 }

func (b book) trusted() (certs []*x509.Certificate) {
	for _, row := range b.in(Pending, Signing, Retiring, Outside) {
		certs = append(certs, trust.Certificates([]byte(row.Certificate()))...)
	}
	return certs
}

func (b book) remotes() (list []string) {
	for row := range centrals.All(b.data) {
		if row.Remote() != "" {
			list = append(list, row.Remote())
		}
	}
	slices.Sort(list)
	return list
}

// isRemoved reports whether a key's certificates for a name are void.
func (b book) isRemoved(name string, key trust.Fingerprint) bool {
	row := b.removal(name)
	return row.Row != nil && row.Successor() != string(key)
}

// put returns what gives a row these values. Its first field is the name.
func (b book) put(table, name string, fields ...ovsdb.Field) []ovsdb.Op {
	row := b.row(table, name)
	switch {
	case row == nil:
		return []ovsdb.Op{ovsdb.Insert(table, rowID(table, name), fields...)}
	case row.With(fields...).SameValues(row):
		return nil
	}
	return []ovsdb.Op{ovsdb.Update(table, row.UUID(), fields[1:]...)}
}

// guarded makes a transaction fail if another decision has come between.
func (b book) guarded(ops []ovsdb.Op) []ovsdb.Op {
	id := rowID(admissionTable, "")
	row := b.admission()
	if row.Row == nil {
		return slices.Concat([]ovsdb.Op{ovsdb.ExpectNone(admissionTable), ovsdb.Insert(admissionTable, id)}, ops)
	}
	return slices.Concat([]ovsdb.Op{
		ovsdb.Expect(admissionTable, admissions.Revision.Equals(row.Revision())),
		ovsdb.Update(admissionTable, id, admissions.Revision.Is(row.Revision()+1)),
	}, ops)
}

func timeOf(milliseconds int64) time.Time { return time.UnixMilli(milliseconds).UTC() }

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func sortedBy[T any](list []T, name func(T) string) []T {
	slices.SortFunc(list, func(a, b T) int { return cmp.Compare(name(a), name(b)) })
	return list
}
