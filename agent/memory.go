package agent

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// Go lets a heap double between collections. kiln's is mostly long-lived, so it
// gets a smaller share, but at least some room, as a small one would be collected all the time.
const (
	garbagePercent = 25
	centralRoom    = 48 << 20
	nodeRoom       = 16 << 20
)

// paceCollector adjusts the collector after each of its cycles until ctx ends,
// unless the operator has set GOGC.
func paceCollector(ctx context.Context, room uint64) {
	if os.Getenv("GOGC") != "" || ctx.Err() != nil {
		return
	}
	const leastHeap = 4 << 20 // the runtime's own, which it scales by the percentage
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	heap := max(live[0].Value.Uint64(), leastHeap)
	garbage := max(room, heap*garbagePercent/100)
	debug.SetGCPercent(int(100 * garbage / heap))
	runtime.AddCleanup(new(atomic.Pointer[int]), func(room uint64) { paceCollector(ctx, room) }, room)
}
