// Package rows connects the engine to an OVSDB database. A [Feed] turns
// snapshots into input tables, and a [Sink] makes the database hold what the
// rules want.
//
//	feed := rows.NewFeed(engine)
//	sink := rows.NewSink(feed, reporter)
//	// Declare what is read and what is owned, then the rules, and then:
//	sink.Seal()
//	for {
//		view := conn.View()
//		feed.Pull(view.Data)
//		engine.Settle(time.Now())
//		if view.Current && view.Locked {
//			err = sink.Flush(ctx, conn, ovsdb.Assert(lock))
//		}
//		wait.For(ctx, wake, engine.NextDeadline(), sink.NextRetry())
//	}
//
// The sink remembers nothing of what it wrote. It keeps the keys at which
// either the rules or the database have changed, and compares the two there. So
// a restart writes nothing, and what someone else broke is repaired.
//
// It can own whole rows ([Own], [OwnByID]), members of a set ([OwnMembers]),
// keys of a map ([OwnKeys]) and columns of others' rows ([OwnColumns]), and it
// can remove others' rows ([Prune]).
package rows
