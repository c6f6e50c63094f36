package jsonrpc

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// probeChecks is how many times an interval KeepAlive looks at the connection.
const probeChecks = 4

// KeepAlive sends an echo request whenever the peer has been silent for an
// interval. If the silence lasts for as long as patience says, or the peer
// reads nothing for as long, it closes the connection and returns an error.
// Otherwise it closes the connection when ctx
// ends. The replies have the id "echo", and the reader should ignore them.
func (c *Conn) KeepAlive(ctx context.Context, interval time.Duration, patience func() time.Duration) error {
	// Sending may block on the very peer that is being timed.
	probes := make(chan struct{}, 1)
	var sender sync.WaitGroup
	sender.Go(func() {
		for range probes {
			if c.Request([]byte(`"echo"`), "echo", []byte("[]")) != nil {
				return
			}
		}
	})
	defer sender.Wait()
	defer close(probes)
	defer c.Close()

	// Silence is counted in ticks, not read off the clock, so that a pause of
	// this process is not blamed on the peer.
	tick := interval / probeChecks
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	seen, silentTicks := c.activity.Load(), 0
	writes, stalledTicks := c.writes.Load(), 0
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		stalledTicks++
		if now := c.writes.Load(); now != writes || now%2 == 0 {
			writes, stalledTicks = now, 0
		}
		if stall := time.Duration(stalledTicks) * tick; stall > patience() {
			return fmt.Errorf("the peer has read nothing for %v", stall)
		}
		if now := c.activity.Load(); now != seen || c.handlings.Load()%2 == 1 {
			seen, silentTicks = now, 0
			continue
		}
		silentTicks++
		if silence := time.Duration(silentTicks) * tick; silence >= patience() {
			return fmt.Errorf("no answer to an echo request after %v of silence", silence)
		}
		if silentTicks == probeChecks {
			select {
			case probes <- struct{}{}:
			default:
			}
		}
	}
}

// Handle runs the reader's work on a message. The peer cannot be heard meanwhile, so that time does not count as its silence.
func (c *Conn) Handle(work func() error) error {
	c.handlings.Add(1)
	defer c.handlings.Add(1)
	return work()
}
