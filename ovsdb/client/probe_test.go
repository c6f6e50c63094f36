package client

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"kiln/ovsdb/jsonrpc"
)

func TestASilentServerIsGivenUpByTheProbeInterval(t *testing.T) {
	const change = time.Hour
	for interval, want := range map[time.Duration]time.Duration{time.Second: 2 * time.Second, time.Minute: 2 * time.Minute, 0: change} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			s := &session{rpc: jsonrpc.NewConn(near, maxMessage)}
			var hasChanged atomic.Bool
			defer time.AfterFunc(change, func() { hasChanged.Store(true) }).Stop()
			start := time.Now()
			err := s.keepAlive(t.Context(), func() (time.Duration, bool) { return interval, !hasChanged.Load() })
			took := time.Since(start)
			if took < want || took > want*3/2 || errors.Is(err, errOtherProbe) != (interval == 0) {
				t.Errorf("with the interval %v it ends after %v: %v", interval, took, err)
			}
		})
	}
}
