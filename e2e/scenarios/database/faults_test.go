package database

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"kiln/e2e/eventually"
	"kiln/e2e/lab"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
	"kiln/ovsdb/declare"
)

var faultRounds = flag.Int("rounds", 6, "how many faults TestHistoriesAreLinearizableUnderFaults causes")

const registersDeclaration = `
database Registers 1.0.0
table Register root
	value integer
table Receipt root
	value integer`

var registerValue = ovsdb.Column[int64]("value")

func schemaFile(t testing.TB, declaration string) string {
	path := t.TempDir() + "/schema"
	if err := os.WriteFile(path, declare.MustSchema(declaration).JSON(), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func connect(t testing.TB, database, remotes string) ovsdb.Conn {
	t.Helper()
	open, err := client.Opener(slog.New(slog.DiscardHandler), nil, remotes)
	if err != nil {
		t.Fatal(err)
	}
	conn := open(ovsdb.Subscription{Database: database})
	t.Cleanup(conn.Close)
	eventually.True(t, "a client reaches "+remotes, func() bool { return conn.View().Current })
	return conn
}

// A swap sets a register to a value that no other swap has, if it holds old.
// Its receipt, a row in the same transaction, tells in the end whether it did.
type swap struct {
	register, receipt ovsdb.UUID
	old, value        int64
}

type outcome int

const (
	unknown outcome = iota
	swapped
	refused
)

type history struct {
	t        *testing.T
	register atomic.Pointer[ovsdb.UUID]
	values   atomic.Int64
	// progress counts each client's swaps.
	progress [4]atomic.Int64

	mu         sync.Mutex
	operations []porcupine.Operation
}

func (h *history) work(ctx context.Context, number int, conn ovsdb.Conn) {
	for pace := time.Tick(4 * time.Millisecond); ctx.Err() == nil; <-pace {
		s := swap{register: *h.register.Load(), receipt: ovsdb.NewUUID(), value: h.values.Add(1)}
		s.old = registerValue.Of(conn.View().Data.Row("Register", s.register))
		op := porcupine.Operation{ClientId: number, Input: s, Output: unknown, Call: time.Now().UnixNano()}
		err := conn.Transact(ctx,
			ovsdb.Insert("Receipt", s.receipt), // a second run would fail here
			ovsdb.Expect("Register", ovsdb.HasUUID(s.register), registerValue.Equals(s.old)),
			ovsdb.Update("Register", s.register, registerValue.Is(s.value)))
		op.Return = time.Now().UnixNano()
		switch refusal, isRefusal := errors.AsType[*ovsdb.TxnError](err); {
		case errors.Is(err, client.ErrNotConnected):
			continue
		case err == nil:
			op.Output = swapped
			h.progress[number].Add(1)
		case isRefusal && refusal.Name == ovsdb.TimedOut:
			op.Output = refused
		case isRefusal:
			h.t.Errorf("a swap got %v", err)
		}
		h.mu.Lock()
		h.operations = append(h.operations, op)
		h.mu.Unlock()
	}
}

// awaitProgress waits until each of the clients has got some more swaps through.
func (h *history) awaitProgress(clients ...int) {
	h.t.Helper()
	for _, number := range clients {
		goal := h.progress[number].Load() + 2
		eventually.True(h.t, fmt.Sprintf("client %d can write", number), func() bool { return h.progress[number].Load() >= goal })
	}
}

func (h *history) check(final *ovsdb.Snapshot) {
	byRegister := map[ovsdb.UUID][]porcupine.Operation{}
	for _, op := range h.operations {
		s := op.Input.(swap)
		switch happened := final.Row("Receipt", s.receipt) != nil; {
		case op.Output == unknown && !happened:
			continue
		case op.Output == unknown:
			op.Output, op.Return = swapped, math.MaxInt64
		case happened != (op.Output == swapped):
			h.t.Errorf("swap %d was answered with outcome %d, but its receipt is there: %t", s.value, op.Output, happened)
		}
		byRegister[s.register] = append(byRegister[s.register], op)
	}
	model := porcupine.Model{Init: func() any { return int64(0) }, Step: func(state, input, output any) (bool, any) {
		if s := input.(swap); state == s.old {
			return output == swapped, s.value
		}
		return output == refused, state
	}}
	for register, operations := range byRegister {
		if result := porcupine.CheckOperationsTimeout(model, operations, time.Minute); result != porcupine.Ok {
			h.t.Errorf("the %d operations on register %v: %s", len(operations), register, result)
		}
	}
	h.t.Logf("checked %d operations on %d registers", len(h.operations), len(byRegister))
}

// A fault returns its cure.
var faults = []struct {
	name  string
	cause func(victim *lab.Host, others []*lab.Host) (cure func())
}{
	{"kill", func(victim *lab.Host, _ []*lab.Host) func() {
		victim.Agent.Kill()
		return func() { victim.StartKiln() }
	}},
	{"pause", func(victim *lab.Host, _ []*lab.Host) func() {
		victim.Agent.Signal(syscall.SIGSTOP)
		return func() { victim.Agent.Signal(syscall.SIGCONT) }
	}},
	{"isolate", func(victim *lab.Host, _ []*lab.Host) func() { return victim.Isolate() }},
	{"mute", func(victim *lab.Host, others []*lab.Host) func() {
		first, second := victim.Block(others[0]), victim.Block(others[1])
		return func() { first(); second() }
	}},
	{"deafen", func(victim *lab.Host, others []*lab.Host) func() {
		first, second := others[0].Block(victim), others[1].Block(victim)
		return func() { first(); second() }
	}},
	{"kill all", func(victim *lab.Host, others []*lab.Host) func() {
		for _, h := range append(others, victim) {
			h.Agent.Kill()
		}
		others[0].StartKiln()
		others[1].StartKiln()
		return func() { victim.StartKiln() }
	}},
}

func TestHistoriesAreLinearizableUnderFaults(t *testing.T) {
	t.Parallel()
	l, r, h := lab.New(t), rand.New(rand.NewPCG(1, 1)), &history{t: t}
	hosts := l.Members([]string{"a", "b", "c"}, "--schema", schemaFile(t, registersDeclaration))
	var conns []ovsdb.Conn
	for _, remotes := range [][]*lab.Host{hosts[:1], hosts[1:2], hosts[2:], hosts} {
		conns = append(conns, connect(t, "Registers", lab.Sockets("db.sock", remotes...)))
	}
	newRegister := func() {
		id := ovsdb.NewUUID()
		l.Await(func() error {
			id = ovsdb.NewUUID()
			return conns[0].Transact(t.Context(), ovsdb.Insert("Register", id))
		})
		h.register.Store(&id)
	}
	newRegister()
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for number, conn := range conns {
		clients.Go(func() { h.work(ctx, number, conn) })
	}
	for round := range *faultRounds {
		victim, _ := lab.Leader(hosts...)
		if round >= len(faults) && r.IntN(2) == 0 {
			victim = hosts[r.IntN(len(hosts))]
		}
		var others []*lab.Host
		var unaffected []int
		for i, host := range hosts {
			if host != victim {
				others, unaffected = append(others, host), append(unaffected, i)
			}
		}
		fault := faults[round%len(faults)]
		t.Logf("round %d: %s %s", round, fault.name, victim.Name)
		cure := fault.cause(victim, others)
		h.awaitProgress(unaffected...)
		cure()
		h.awaitProgress(0, 1, 2, 3)
		newRegister()
	}
	stop()
	clients.Wait()

	// A write through each connection follows all that was sent on it before.
	for _, conn := range conns {
		l.Await(func() error { return conn.Transact(t.Context(), ovsdb.Insert("Receipt", ovsdb.NewUUID())) })
	}
	leader, _ := lab.Leader(hosts...)
	fresh := connect(t, "Registers", lab.Sockets("db.sock", leader))
	l.Check(fresh.Transact(t.Context(), ovsdb.Insert("Receipt", ovsdb.NewUUID())))
	h.check(fresh.View().Data)
	for _, conn := range conns {
		l.Await(func() error { return sameRows(fresh.View().Data, conn.View().Data) })
	}
}

func sameRows(a, b *ovsdb.Snapshot) error {
	for _, table := range a.Schema().Tables {
		for change := range ovsdb.Changes(a, b, table.Name) {
			if change.Old == nil || change.New == nil || !change.Old.SameValues(change.New) {
				return fmt.Errorf("a replica differs from the database in %s row %v", table.Name, change.UUID())
			}
		}
	}
	return nil
}
