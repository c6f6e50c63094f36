package raft

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"testing"

	hraft "github.com/hashicorp/raft"

	"kiln/ovsdb"
	"kiln/ovsdb/declare"
	"kiln/ovsdb/store"
)

func newMachine() *stateMachine {
	_, replica := store.New()
	return newStateMachine(replica)
}

// someLog returns the parts that a leader logs for a few requests, and the machine that has applied them.
func someLog(f *testing.F) (parts [][]byte, machine *stateMachine) {
	schema := declare.MustSchema("database Test 1.0.0\ntable Item root index(name)\n\tname string")
	s, replica := store.New(schema)
	machine = newStateMachine(replica)
	ctx, cancel := context.WithCancel(f.Context())
	leader, outbox := replica.Lead(), replica.Connect()
	var group sync.WaitGroup
	defer group.Wait()
	defer cancel()
	group.Go(func() { _ = leader.Serve(ctx, "a", outbox) })
	group.Go(func() {
		for entry, err := leader.Next(ctx); err == nil; entry, err = leader.Next(ctx) {
			for part := range partsOf(entry) {
				parts = append(parts, part)
				machine.Apply(&hraft.Log{Data: part})
			}
		}
	})
	<-outbox.Opened()
	conn := s.Open(ovsdb.Subscription{Database: "Test", Lock: "lock"})
	defer conn.Close()
	if err := conn.Transact(ctx, ovsdb.Insert("Item", ovsdb.NewUUID(), ovsdb.Column[string]("name").Is("a"))); err != nil {
		f.Fatal(err)
	}
	if err := s.Replace(ctx, s.Database("Test").Latest().Data); err != nil {
		f.Fatal(err)
	}
	return parts, machine
}

type memorySink struct {
	hraft.DiscardSnapshotSink
	bytes.Buffer
}

func (s *memorySink) Write(p []byte) (int, error) { return s.Buffer.Write(p) }

func persist(t testing.TB, machine *stateMachine) []byte {
	var sink memorySink
	snapshot, err := machine.Snapshot()
	if err == nil {
		err = snapshot.Persist(&sink)
	}
	if err != nil {
		t.Fatal(err)
	}
	return sink.Bytes()
}

// expectRestorable holds a machine to this: whatever it took in, its snapshot opens.
func expectRestorable(t *testing.T, machine *stateMachine) {
	if err := newMachine().Restore(io.NopCloser(bytes.NewReader(persist(t, machine)))); err != nil {
		t.Error(err)
	}
}

func FuzzLog(f *testing.F) {
	parts, _ := someLog(f)
	for i, part := range parts {
		f.Add(bytes.Join(parts[:i], []byte("part")), part)
	}
	f.Fuzz(func(t *testing.T, earlier, last []byte) {
		machine := newMachine()
		for _, part := range append(bytes.Split(earlier, []byte("part")), last) {
			if len(part) > 0 {
				machine.Apply(&hraft.Log{Data: slices.Clone(part)})
			}
		}
		if machine.broken == nil {
			expectRestorable(t, machine)
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	_, machine := someLog(f)
	f.Add(persist(f, machine))
	f.Fuzz(func(t *testing.T, content []byte) {
		if machine := newMachine(); machine.Restore(io.NopCloser(bytes.NewReader(content))) == nil {
			expectRestorable(t, machine)
		}
	})
}
