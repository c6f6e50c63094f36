package agent

import (
	"context"
	"time"

	"kiln/agent/health"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// zoneCaughtUp is a condition of a zone's controller. Each of a zone's roles is ready with what
// the one before it has written so far, so only a mark that follows the objects shows that they are through.
const zoneCaughtUp = "ZoneCaughtUp"

// awaitZone increments nb_cfg behind the controller's first writes, and waits until the switch has its flows.
func (a *agent) awaitZone(role *health.Role) task {
	const poll = 20 * time.Millisecond
	role.SetLast(zoneCaughtUp, "the objects have not become flows yet")
	return func(ctx context.Context) error {
		north := a.nb(ovsdb.Subscription{Database: nb.Name, Tables: []string{nb.NBGlobalTable.Table.Name}})
		defer north.Close()
		var mark int64
		for pause := poll; wait.Pause(ctx, pause); pause = min(pause+time.Millisecond, 10*poll) {
			if mark == 0 && role.Report().Holds(health.ChangesWritten) {
				mark = incrementCfg(ctx, north)
			}
			chassis := a.chassis.Load()
			if mark > 0 && chassis != nil && chassis.NBCfg >= mark {
				role.Set(zoneCaughtUp, true, "")
				break
			}
		}
		<-ctx.Done()
		return nil
	}
}

// incrementCfg returns the new nb_cfg, or zero if it has to be tried again.
func incrementCfg(ctx context.Context, north ovsdb.Conn) int64 {
	view, table := north.View(), nb.NBGlobalTable
	if !view.Current {
		return 0
	}
	for global := range table.All(view.Data) {
		next := global.NBCfg() + 1
		err := north.Transact(ctx, ovsdb.Update(table.Table.Name, global.UUID(), table.NBCfg.Is(next)))
		if err == nil {
			return next
		}
	}
	return 0
}
