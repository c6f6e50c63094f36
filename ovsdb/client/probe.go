package client

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errOtherProbe = errors.New("the probe interval has changed")

// keepAlive closes the connection, when ctx ends or the server is silent. A change of the interval does too, and the next one has that.
func (s *session) keepAlive(ctx context.Context, probe func() (time.Duration, bool)) error {
	if probe == nil {
		return s.rpc.KeepAlive(ctx, probeInterval, s.patience)
	}
	interval, isSet := probe()
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	watcher.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
			if now, isSetNow := probe(); now != interval || isSetNow != isSet {
				end(errOtherProbe)
			}
		}
	})
	var err error
	switch {
	case !isSet:
		err = s.rpc.KeepAlive(ctx, probeInterval, s.patience)
	case interval > 0:
		err = s.rpc.KeepAlive(ctx, interval, func() time.Duration { return s.patienceAfter(interval) })
	default:
		<-ctx.Done()
		s.rpc.Close()
	}
	if err != nil {
		return err
	}
	return context.Cause(ctx)
}

// patienceAfter waits for the answer as long again as for the probe.
func (s *session) patienceAfter(interval time.Duration) time.Duration {
	if s.loading.Load() {
		return max(2*interval, loadPatience)
	}
	return 2 * interval
}
