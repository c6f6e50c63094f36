// Package store holds the live databases of one process. The OVSDB server and
// the roles read committed snapshots from it, and write and take locks through
// its sessions. It knows nothing of disks or networks: a replicated log, which
// package raft provides, drives it through a [Replica] and a [Leader].
//
//	Session ──▶ Outbox ──link──▶ Leader ──▶ log ──▶ Replica ──▶ Database, Session
//	└──── any member ────┘      └─ one member ─┘    └────── every member ──────┘
//
// Every request, on the leader as on a follower, travels that loop. The Leader
// decides it against the head of its pipeline, and the decision goes into the
// log together with the answer. A caller therefore hears nothing, not even an
// error or the grant of a lock, until everything that the answer rests on is
// committed and has been applied by the caller's own member.
//
// A member reaches the leader over one link at a time, and the log records the
// start of each link. A member that applies that record has seen all that its
// earlier links will ever commit. It sends again whatever is still unanswered,
// and asks again for its sessions' locks, which last only as long as a link.
//
// Only transactions that merely select stay out of the loop. They read the
// local snapshot, which may be behind the leader's.
package store
