package bench

import (
	"bufio"
	"encoding/binary"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A flowWatch hears from ovs-vswitchd itself whenever a bridge's flows change.
type flowWatch struct {
	last    atomic.Pointer[time.Time]
	changed chan struct{}
}

func (r run) watchFlows(socket string) *flowWatch {
	const (
		version                                     = 6
		hello, failure, echo, request, reply        = 0, 1, 2, 18, 19
		flowMonitor, addedRemovedOrModified, anyone = 16, 2 | 4 | 8, 0xff
	)
	conn, w := r.dial(socket), &flowWatch{changed: make(chan struct{}, 1)}
	w.last.Store(new(time.Time))
	_, err := conn.Write([]byte{
		version, hello, 0, 8, 0, 0, 0, 0,
		version, request, 0, 40, 0, 0, 0, 1, 0, flowMonitor, 0, 0, 0, 0, 0, 0,
		0, 0, 0, 1, anyone, anyone, anyone, anyone, anyone, anyone, anyone, anyone, 0, addedRemovedOrModified, anyone, 0,
		0, 1, 0, 4, 0, 0, 0, 0, // an empty match
	})
	r.lab.Check(err)
	var reader sync.WaitGroup
	r.Cleanup(func() { conn.Close(); reader.Wait() })
	reader.Go(func() {
		in, message := bufio.NewReader(conn), make([]byte, 1<<16)
		for {
			if _, err := io.ReadFull(in, message[:8]); err != nil {
				return
			}
			size := binary.BigEndian.Uint16(message[2:])
			if _, err := io.ReadFull(in, message[8:size]); err != nil {
				return
			}
			switch kind := message[1]; {
			case kind == failure:
				r.Errorf("ovs-vswitchd refuses the flow monitor: % x", message[:size])
			case kind == echo:
				message[1]++
				_, _ = conn.Write(message[:size])
			case kind == reply && size > 16:
				w.last.Store(new(time.Now()))
				select {
				case w.changed <- struct{}{}:
				default:
				}
			}
		}
	})
	return w
}

// awaitQuiet returns once the flows have changed after a time, and then not for a while.
func (w *flowWatch) awaitQuiet(r run, after time.Time) {
	const quiet = 25 * time.Millisecond
	for giveUp := time.After(patience); !w.last.Load().After(after); {
		select {
		case <-w.changed:
		case <-giveUp:
			r.Fatal("no flow changes")
		}
	}
	for time.Since(*w.last.Load()) < quiet {
		time.Sleep(quiet - time.Since(*w.last.Load()))
	}
}
