package northd

import (
	"context"
	"sync/atomic"

	"kiln/agent/wait"
	"kiln/ovsdb"
)

// A Control lets an operator pause the role, or have it begin afresh.
type Control struct {
	paused, restarts atomic.Bool
	wake             chan struct{}
}

// NewControl returns one for Config.
func NewControl() *Control { return &Control{wake: make(chan struct{}, 1)} }

// SetPaused has the role give up its lock and compute nothing, or go on.
func (c *Control) SetPaused(paused bool) {
	c.paused.Store(paused)
	ovsdb.Wake(c.wake)
}

// IsPaused reports what SetPaused was last given.
func (c *Control) IsPaused() bool { return c.paused.Load() }

// Restart has the role connect again, and compute everything.
func (c *Control) Restart() {
	c.restarts.Store(true)
	ovsdb.Wake(c.wake)
}

func (c *Control) interrupts() bool { return c.restarts.Swap(false) || c.IsPaused() }

// Run runs the role until ctx ends. A standby computes, but does not write.
func Run(ctx context.Context, cfg Config) error {
	for ctx.Err() == nil {
		if !cfg.Control.IsPaused() {
			serve(ctx, cfg)
			continue
		}
		const why = "it is paused, until `ovn-appctl -t ovn-northd resume`"
		cfg.Health.Set("NorthboundConnected", false, why)
		cfg.Health.Set("SouthboundConnected", false, why)
		wait.For(ctx, cfg.Control.wake)
	}
	return nil
}
