package bench

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"kiln/ovsdb/nb"
)

// writers keeps a client writing to each member.
type writers struct {
	// begun has, for each member, when the last write began that it acknowledged.
	begun []atomic.Pointer[time.Time]
	stop  func()
}

func (r run) keepWriting(members []*server) *writers {
	w := &writers{begun: make([]atomic.Pointer[time.Time], len(members))}
	var done atomic.Bool
	var names atomic.Int64
	var clients sync.WaitGroup
	for i, s := range members {
		w.begun[i].Store(new(time.Time))
		clients.Go(func() {
			for ; !done.Load(); time.Sleep(5 * time.Millisecond) {
				conn := r.dial(s.Path(northSocket))
				c := &rawClient{ReadWriteCloser: conn, buffer: make([]byte, 4096)}
				for err := error(nil); err == nil && !done.Load(); time.Sleep(time.Millisecond) {
					start := time.Now()
					_ = conn.SetDeadline(start.Add(10 * time.Second))
					if _, err = c.insert(fmt.Sprint("during", names.Add(1))); err == nil {
						w.begun[i].Store(&start)
					}
				}
				conn.Close()
			}
		})
	}
	w.stop = func() { done.Store(true); clients.Wait() }
	return w
}

// await returns once every member but one, which may be none, has acknowledged a write that began after now.
func (w *writers) await(r run, but int) time.Duration {
	start := time.Now()
	for i := range w.begun {
		for i != but && !w.begun[i].Load().After(start) {
			if time.Since(start) > time.Minute {
				r.Fatalf("member %d takes no writes", i)
			}
			time.Sleep(time.Millisecond)
		}
	}
	return time.Since(start)
}

func (s *server) signal(signal syscall.Signal) {
	for _, p := range s.processes {
		p.Signal(signal)
	}
}

func (s *server) kill() {
	for _, p := range s.processes {
		p.Kill()
	}
}

func (r run) revive(s *server) {
	if r.stack != kiln {
		r.startStock(s)
		return
	}
	s.StartKiln()
	s.processes[0] = s.Agent
}

// measureOutages stops the leader ten times and kills it twenty. Every other kill comes just after
// one of the other members was restarted, and the third paused.
func measureOutages(r run) {
	const none = -1
	members := r.cluster()
	w := r.keepWriting(members)
	defer w.stop()
	var silent, killed []time.Duration
	for range 10 {
		w.await(r, none)
		at := r.leaderOf(members)
		members[at].signal(syscall.SIGSTOP)
		silent = append(silent, w.await(r, at))
		members[at].signal(syscall.SIGCONT)
	}
	for round := range 20 {
		w.await(r, none)
		if at := r.leaderOf(members); round%2 == 1 {
			restarted, paused := (at+1)%len(members), (at+2)%len(members)
			members[restarted].kill()
			r.revive(members[restarted])
			w.await(r, none)
			members[paused].signal(syscall.SIGSTOP)
			w.await(r, paused)
			members[paused].signal(syscall.SIGCONT)
			w.await(r, none)
		}
		at := r.leaderOf(members)
		start := time.Now()
		members[at].kill()
		w.await(r, at)
		killed = append(killed, time.Since(start))
		r.revive(members[at])
	}
	r.record(silentOutage, milliseconds(slices.Max(silent)))
	r.record(killedOutage, milliseconds(slices.Max(killed)))
}

func termOf(s *server) (term float64) {
	_, rest, _ := strings.Cut(s.Stock("ovs-appctl -t %s cluster/status %s", s.Path("ovnnb_db.ctl"), nb.Name), "Term:")
	_, _ = fmt.Sscan(rest, &term)
	return term
}
