package controller

import (
	"sync/atomic"

	"kiln/agent/objects"
	"kiln/ovsdb"
)

// Findings carries what the evaluator has made of assertions and staged policies to the controller, which writes their status.
type Findings struct {
	latest atomic.Pointer[map[objects.Key]objects.Finding]
	wake   atomic.Pointer[chan struct{}]
}

// Publish replaces them all, and never waits. The map must not be changed afterwards.
func (f *Findings) Publish(all map[objects.Key]objects.Finding) {
	f.latest.Store(&all)
	if wake := f.wake.Load(); wake != nil {
		ovsdb.Wake(*wake)
	}
}

// takeFindings gives the engine those that are new.
func (c *runner) takeFindings() {
	if c.cfg.Findings == nil {
		return
	}
	c.cfg.Findings.wake.Store(&c.wake)
	if all := c.cfg.Findings.latest.Swap(nil); all != nil {
		c.findings.Replace(*all)
	}
}

// SetFindings replaces what the evaluator has found.
func (s Stepper) SetFindings(all map[objects.Key]objects.Finding) { s.controller.findings.Replace(all) }
