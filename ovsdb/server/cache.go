package server

import (
	"crypto/sha256"
	"sync"
	"time"

	"kiln/ovsdb"
)

// updateCache lets clients share the encoding of an update. They ask for it at
// about the same time, so it is kept only briefly.
type updateCache struct {
	mu      sync.Mutex
	updates map[updateKey]func() [][]byte
}

type updateKey struct {
	signature [sha256.Size]byte
	from, to  ovsdb.TableVersion
}

const (
	cacheLifetime = time.Second
	cacheEntries  = 4096
)

func (c *updateCache) encode(t *tableMonitor, from, to *ovsdb.Snapshot) [][]byte {
	before := from.VersionOf(t.table)
	after := to.VersionOf(t.table)
	if before == after {
		return nil
	}
	key := updateKey{t.signature, before, after}
	c.mu.Lock()
	if c.updates == nil {
		c.updates = map[updateKey]func() [][]byte{}
		time.AfterFunc(cacheLifetime, c.empty)
	} else if len(c.updates) >= cacheEntries {
		clear(c.updates)
	}
	update := c.updates[key]
	if update == nil {
		frozen := *t // another client may run it, but only while this one waits
		update = sync.OnceValue(func() [][]byte { return frozen.encode(from, to) })
		c.updates[key] = update
	}
	c.mu.Unlock()
	return update()
}

func (c *updateCache) empty() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.updates = nil
}
