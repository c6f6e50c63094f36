package chassis

import (
	"context"
	"log/slog"
	"time"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// Reap deletes each chassis whose Node has been deleted, while isActive holds and until ctx ends.
func Reap(ctx context.Context, log *slog.Logger, open ovsdb.Opener, store objects.Store, isActive func() bool) {
	// The grace lets a running host make its Node again, after the objects were restored from a backup.
	const poll, grace = time.Second, 4 * time.Second
	south := open(ovsdb.Subscription{Database: sb.Name, Tables: []string{sb.ChassisTable.Table.Name}})
	defer south.Close()
	for missing := map[string]time.Time{}; wait.Pause(ctx, poll); {
		view, nodes, before := south.View(), store.View(), missing
		missing = map[string]time.Time{}
		if !view.Current || !nodes.Current || !isActive() {
			continue
		}
		for c := range sb.ChassisTable.All(view.Data) {
			node := c.ExternalIDs().Get(NodeKey)
			if node == "" || nodes.Node(node) != nil {
				continue
			}
			since, isKnown := before[c.Name()]
			if !isKnown {
				since = time.Now()
			}
			missing[c.Name()] = since
			if time.Since(since) > grace && store.Sync(ctx) == nil && store.View().
				Node(node) == nil && south.Transact(ctx, Removal(c.Name())...) == nil {
				log.Info("deleted a chassis, as its Node is gone", "chassis", c.Name(), "node", node)
			}
		}
	}
}
