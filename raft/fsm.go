package raft

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	hraft "github.com/hashicorp/raft"

	"kiln/ovsdb"
	"kiln/ovsdb/store"
)

// A store's entry is cut into parts, since a large Raft entry stalls the
// cluster. They carry the same tag, and a gap in their numbers voids the entry:
//
//	part = format:byte last:byte tag:8 number:4 piece
const (
	partFormat = 1
	partHeader = 14
	partSize   = 256 << 10

	snapshotFormat = 1
	// logBudget is how many bytes of log call for a snapshot.
	logBudget = 128 << 20
)

func partsOf(entry []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		header := append(make([]byte, 2, partHeader), newTag()...)
		header[0] = partFormat
		for number := uint32(0); len(entry) > 0; number++ {
			piece := entry[:min(partSize, len(entry))]
			entry = entry[len(piece):]
			if len(entry) == 0 {
				header[1] = 1
			}
			if !yield(slices.Concat(binary.BigEndian.AppendUint32(header, number), piece)) {
				return
			}
		}
	}
}

func newTag() []byte { return binary.BigEndian.AppendUint64(nil, rand.Uint64()) }

type proposal struct{ tag, entry []byte }

// stateMachine feeds the log to the store.
type stateMachine struct {
	replica *store.Replica
	// unfinished is the header of the last part, and then all pieces so far.
	unfinished [][]byte
	// proposed is the last large entry that this member cut up, which it need not join again.
	proposed atomic.Pointer[proposal]
	logged   int
	broken   error
	// leap makes snapshots those of a recovered cluster.
	leap  bool
	timer Timer

	failed    chan error
	overgrown chan struct{}
}

func newStateMachine(replica *store.Replica) *stateMachine {
	return &stateMachine{replica: replica, failed: make(chan error, 1), overgrown: make(chan struct{}, 1)}
}

// Apply returns an error or nil. Once an entry cannot be applied, no later one
// is: the member stops rather than serve data that differs from the others'.
func (f *stateMachine) Apply(entry *hraft.Log) any {
	if f.broken != nil {
		return f.broken
	}
	if f.timer != nil {
		f.timer.Work()
		defer f.timer.Rest()
	}
	f.logged += len(entry.Data)
	if f.logged > logBudget {
		f.logged = 0
		ovsdb.Wake(f.overgrown)
	}
	err := f.applyPart(entry.Data)
	if err != nil && !errors.Is(err, store.ErrSkipped) {
		f.broken = fmt.Errorf("apply entry %d of the Raft log: %w", entry.Index, err)
		f.failed <- f.broken
	}
	return err
}

func (f *stateMachine) applyPart(part []byte) error {
	if len(part) < partHeader || part[0] != partFormat {
		return fmt.Errorf("it is not of format %d, which this kiln reads", partFormat)
	}
	number := func(part []byte) uint32 { return binary.BigEndian.Uint32(part[10:]) }
	switch {
	case number(part) == 0:
		f.unfinished = [][]byte{part[:partHeader], part[partHeader:]}
	case len(f.unfinished) > 0 && slices.Equal(f.unfinished[0][2:10], part[2:10]) && number(f.unfinished[0])+1 == number(part):
		f.unfinished = append(f.unfinished, part[partHeader:])
		f.unfinished[0] = part[:partHeader]
	default:
		f.unfinished = nil
		return store.ErrSkipped
	}
	if part[1] == 0 {
		return nil
	}
	entry := f.unfinished[1]
	if own := f.proposed.Load(); own != nil && slices.Equal(own.tag, part[2:10]) {
		f.proposed.CompareAndSwap(own, nil)
		entry = own.entry
	} else if len(f.unfinished) > 2 {
		entry = slices.Concat(f.unfinished[1:]...)
	}
	f.unfinished = nil
	return f.replica.Apply(entry)
}

// StoreConfiguration exists so that the library counts a change of members as
// applied. Otherwise it would refuse a snapshot until the next write.
func (f *stateMachine) StoreConfiguration(uint64, hraft.Configuration) {}

// Snapshot only takes references; the encoding happens later, off the log's path.
func (f *stateMachine) Snapshot() (hraft.FSMSnapshot, error) {
	f.logged = 0
	image := f.replica.Capture()
	if f.leap {
		image.Leap()
	}
	return &snapshot{unfinished: slices.Concat(f.unfinished...), image: image}, f.broken
}

func (f *stateMachine) Restore(source io.ReadCloser) error {
	in := bufio.NewReader(source)
	if format, err := in.ReadByte(); err != nil || format != snapshotFormat {
		return errors.Join(fmt.Errorf("the snapshot is not of format %d, which this kiln reads", snapshotFormat), err)
	}
	unfinished, err := store.ReadFrame(in)
	if err != nil {
		return err
	}
	f.unfinished = nil
	if len(unfinished) >= partHeader {
		f.unfinished = [][]byte{unfinished[:partHeader], unfinished[partHeader:]}
	}
	return f.replica.Restore(in)
}

// A snapshot is a format byte, a frame with the unfinished parts, and the image.
type snapshot struct {
	unfinished []byte
	image      *store.Image
}

func (s *snapshot) Persist(sink hraft.SnapshotSink) error {
	out := bufio.NewWriter(sink)
	if err := errors.Join(out.WriteByte(snapshotFormat), store.WriteFrame(out, s.unfinished), s.image.Write(out), out.Flush()); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (s *snapshot) Release() {}
