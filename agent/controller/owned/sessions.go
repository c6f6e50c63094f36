package owned

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A Session is BFD from a router's port to a next hop.
type Session struct {
	Port string
	Hop  netip.Addr
}

func (s Session) key() string { return s.Port + " " + s.Hop.String() }

// SessionOf returns that of a row, and whether the row is the controller's.
func SessionOf(row nb.BFD) (Session, bool) {
	hop, _ := netip.ParseAddr(row.DstIP())
	return Session{Port: row.LogicalPort(), Hop: hop}, IsOurs(row.Row)
}

// Sessions writes the rows of BFD. Their status is northd's.
type Sessions struct{ rows *rows.Owned[string] }

func newSessions(sink *rows.Sink) *Sessions {
	return &Sessions{rows: rows.Own(sink, nb.BFDTable.Table, func(row nb.BFD) (string, bool) {
		session, isOurs := SessionOf(row)
		return session.key(), isOurs
	})}
}

// Add returns the row, for a route to name. A session runs only while one does.
func (s *Sessions) Add(r *derive.Run, owner objects.Key, session Session) ovsdb.UUID {
	const intervalMillis, misses = 300, 3
	t := nb.BFDTable
	s.rows.Want(r, session.key(), t.LogicalPort.Is(session.Port), t.DstIP.Is(session.Hop.String()), t.MinTx.Is(intervalMillis),
		t.MinRx.Is(intervalMillis), t.DetectMult.Is(misses), ExternalIDs.Is(By(owner)))
	return s.rows.Ref(r, session.key())
}
