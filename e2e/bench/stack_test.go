package bench

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kiln/e2e/lab"
	"kiln/e2e/stock"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
)

// A stack is whose programs run: kiln, Debian 13's OVN, or the newest that Debian has.
type stack string

const (
	kiln   stack = "kiln"
	stable stack = "stable"
	newest stack = "newest"
)

// release is that of stock's programs, and for kiln that of the tools.
func (s stack) release() string {
	if s == stable {
		return stock.Oldest
	}
	return stock.Newest
}

// onEachStack runs them one after the other.
func onEachStack(b *testing.B, name string, measure func(run), stacks ...stack) {
	if len(stacks) == 0 {
		stacks = []stack{kiln, stable, newest}
	}
	b.Run(name, func(b *testing.B) {
		for _, s := range stacks {
			b.Run(string(s), func(b *testing.B) {
				b.Setenv(stock.ReleaseVariable, s.release())
				measure(run{b, lab.New(b), s, name})
			})
		}
	})
}

// A run is one stack in a lab of its own.
type run struct {
	*testing.B
	lab   *lab.Lab
	stack stack
	group string
}

const (
	northSocket, southSocket = "ovnnb_db.sock", "ovnsb_db.sock"
	// patience is for the slowest step of the slowest stack.
	patience = 15 * time.Minute
	// steadyTimer keeps stock's leader in office under load, as its operators do.
	steadyTimer = 60 * time.Second
)

// A server is one member of both databases, perhaps with northd.
type server struct {
	*lab.Host
	processes []*lab.Process
}

// createStock makes the host a founder of a cluster, or a member of the first's.
func (r run) createStock(h, first *lab.Host, timer time.Duration) {
	for i, db := range [][2]string{{"nb", "OVN_Northbound"}, {"sb", "OVN_Southbound"}} {
		address := func(h *lab.Host) string { return fmt.Sprintf("tcp:%s:%d", h.Address, 6643+i) }
		if file := h.Path(db[0] + ".db"); h == first {
			h.Stock("ovsdb-tool --election-timer=%d create-cluster %s %s %s", timer.Milliseconds(), file,
				stock.Path("share/ovn/ovn-"+db[0]+".ovsschema"), address(h))
		} else {
			h.Stock("ovsdb-tool join-cluster %s %s %s %s", file, db[1], address(h), address(first))
		}
	}
}

func (r run) startStock(s *server) {
	s.processes = nil
	for _, db := range []string{"nb", "sb"} {
		socket := s.Path("ovn" + db + "_db")
		s.processes = append(s.processes,
			s.StartStock(db, "ovsdb-server", s.Path(db+".db"), "--remote=punix:"+socket+".sock", "--unixctl="+socket+".ctl"))
	}
}

// start starts a lone server, and northd if that is wanted.
func (r run) start(s *server, withNorthd bool) {
	if r.stack == kiln {
		s.StartKiln("--role=db" + map[bool]string{true: ",northd"}[withNorthd])
		s.processes = []*lab.Process{s.Agent}
		return
	}
	if _, err := os.Stat(s.Path("nb.db")); err != nil {
		r.createStock(s.Host, s.Host, steadyTimer)
	}
	r.startStock(s)
	if withNorthd {
		// Or northd would wait a second before it tries again.
		r.dial(s.Path(northSocket)).Close()
		r.dial(s.Path(southSocket)).Close()
		s.processes = append(s.processes, s.StartStock("ovn-northd", "ovn-northd", "--n-threads=2"))
	}
}

func (s *server) stop() {
	for _, p := range s.processes {
		p.Stop()
	}
}

// peakMemory returns the megabytes that the processes have had resident at most.
func peakMemory(processes ...*lab.Process) (megabytes float64) {
	for _, p := range processes {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
		_, rest, _ := strings.Cut(string(text), "VmHWM:")
		var kilobytes float64
		_, _ = fmt.Sscan(rest, &kilobytes)
		megabytes += kilobytes / 1024
	}
	return megabytes
}

// cpuTime returns what all threads of a process have used.
func cpuTime(p *lab.Process) time.Duration {
	// As clock_getcpuclockid(3) makes it.
	const schedulerClock = 2
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^p.PID()<<3|schedulerClock), &used) // a process that has gone fails the run elsewhere
	return time.Duration(used.Nano())
}

// A session follows some tables of a database.
type session struct {
	ovsdb.Conn
	run  run
	wake chan struct{}
}

func (r run) connect(socket, database string, tables ...string) session {
	r.dial(socket).Close()
	open, err := client.Opener(slog.New(slog.DiscardHandler), nil, "unix:"+socket)
	r.lab.Check(err)
	s := session{run: r, wake: make(chan struct{}, 1)}
	s.Conn = open(ovsdb.Subscription{Database: database, Tables: tables, Wake: s.wake})
	r.Cleanup(s.Close)
	s.await("a connection to "+database, func(*ovsdb.Snapshot) bool { return true })
	return s
}

func (s session) await(what string, holds func(*ovsdb.Snapshot) bool) {
	for giveUp := time.After(patience); ; {
		if view := s.View(); view.Current && holds(view.Data) {
			return
		}
		select {
		case <-s.wake:
		case <-giveUp:
			s.run.Fatalf("waited in vain for %s", what)
		}
	}
}

func (s session) must(ops ...ovsdb.Op) { s.run.lab.Check(s.Transact(s.run.Context(), ops...)) }
