package raft

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	hraft "github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// A crashable is a journal whose process can end at any time, and a plain list of what it must hold.
type crashable struct {
	*journal
	t    *testing.T
	bolt *raftboltdb.BoltStore
	want []*hraft.Log
}

func newCrashable(t *testing.T) *crashable {
	dir := t.TempDir()
	bolt, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dir, logFile), NoSync: true})
	must(t, err)
	c := &crashable{t: t, bolt: bolt, journal: &journal{dir: dir}}
	must(t, c.restart())
	t.Cleanup(func() { c.file.Close(); bolt.Close() })
	return c
}

func (c *crashable) restart() error {
	j, err := readJournal(c.dir, c.bolt, checkedStable{c.bolt}, false)
	if err != nil {
		return err
	}
	c.file.Close()
	c.journal = j
	return j.open()
}

func (c *crashable) add(sizes ...int) {
	next, _ := c.LastIndex()
	var batch []*hraft.Log
	for _, size := range sizes {
		next++
		batch = append(batch, &hraft.Log{
			Index: next, Term: rand.Uint64(), Data: bytes.Repeat([]byte{byte(next)}, size), Extensions: []byte("sum"),
			AppendedAt: time.Now(),
		})
	}
	must(c.t, c.StoreLogs(batch))
	c.want = append(c.want, batch...)
}

func (c *crashable) check() {
	c.t.Helper()
	first, _ := c.FirstIndex()
	last, _ := c.LastIndex()
	if first != c.want[0].Index || last != c.want[len(c.want)-1].Index {
		c.t.Fatalf("the log goes from %d to %d, want %d entries from %d", first, last, len(c.want), c.want[0].Index)
	}
	for _, want := range c.want {
		var got hraft.Log
		must(c.t, c.GetLog(want.Index, &got))
		if got.Term != want.Term || !bytes.Equal(got.Data, want.Data) || !bytes.Equal(got.Extensions, want.Extensions) {
			c.t.Fatalf("entry %d is not as it was stored", want.Index)
		}
	}
}

func (c *crashable) content() []byte {
	content, err := os.ReadFile(filepath.Join(c.dir, journalFile))
	must(c.t, err)
	return content
}

func (c *crashable) restartWith(content []byte) error {
	must(c.t, os.WriteFile(filepath.Join(c.dir, journalFile), content, 0o600))
	return c.restart()
}

func TestTheJournalKeepsTheLogThroughCrashes(t *testing.T) {
	r, c := rand.New(rand.NewPCG(1, 2)), newCrashable(t)
	for range 400 {
		c.add(r.IntN(600), r.IntN(3)*r.IntN(20_000))
		switch cut := r.IntN(len(c.want)-1) + 1; r.IntN(150) {
		case 0, 1:
			must(t, c.DeleteRange(c.want[0].Index, c.want[cut-1].Index))
			c.want = c.want[cut:]
		case 2, 3:
			must(t, c.DeleteRange(c.want[cut].Index, c.want[len(c.want)-1].Index))
			c.want = c.want[:cut]
			must(t, c.restart())
		case 4:
			c.add(largeBatch)
		case 5, 6:
			must(t, c.restart())
		default:
			continue
		}
		c.check()
	}
	must(t, c.restart())
	c.check()
}

func TestATornBatchIsDroppedWholeAndNeverReturns(t *testing.T) {
	const sectors = 3
	for written := range 1<<sectors - 1 {
		c := newCrashable(t)
		c.add(10)
		torn := c.content()
		c.add(pieceSize, pieceSize)
		whole := c.content()
		for i := range sectors {
			if written&(1<<i) != 0 {
				copy(torn[(1+i)*sectorSize:][:sectorSize], whole[(1+i)*sectorSize:])
			}
		}
		c.want = c.want[:1]
		must(t, c.restartWith(torn))
		c.check()
		c.add(20)
		must(t, c.restart())
		c.check()
	}
}

func TestDamageToTheJournalIsNotTakenForATornWrite(t *testing.T) {
	c := newCrashable(t)
	blank := c.content()
	c.add(10)
	c.add(10)
	good := c.content()
	damaged := [][]byte{
		good[:len(good)-sectorSize],
		slices.Concat(blank[:sectorSize], good[sectorSize:]),
		slices.Concat(good[:sectorSize], make([]byte, sectorSize), good[2*sectorSize:]),
		slices.Concat(good[:sectorSize], good[:sectorSize], good[2*sectorSize:]),
	}
	for _, at := range []int{0, generationAt, startAt - 1, sizeAt, pieceAt, sectorSize - 1} {
		flipped := slices.Clone(good)
		flipped[sectorSize+at] ^= 1
		damaged = append(damaged, flipped)
	}
	for i, content := range damaged {
		if err := c.restartWith(content); !errors.Is(err, errDamaged) {
			t.Errorf("damage %d gives %v", i, err)
		}
	}
	must(t, c.restartWith(good))
	c.check()
	must(t, os.Remove(filepath.Join(c.dir, journalFile)))
	if err := c.restart(); !errors.Is(err, errDamaged) {
		t.Errorf("without the file: %v", err)
	}
}

func TestAJournalWithoutItsBoltFileIsRefused(t *testing.T) {
	c, fresh := newCrashable(t), newCrashable(t)
	bolt, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(t.TempDir(), logFile), NoSync: true})
	must(t, err)
	defer bolt.Close()
	c.add(10)
	if _, err := readJournal(c.dir, bolt, checkedStable{bolt}, false); !errors.Is(err, errDamaged) {
		t.Errorf("a journal with entries gives %v", err)
	}
	_, err = readJournal(fresh.dir, bolt, checkedStable{bolt}, false)
	must(t, err)
}

func TestARecoveryDoesWithoutTheEndOfTheJournal(t *testing.T) {
	for damaged, kept := range map[int]int{0: 0, 1: 1, journalSectors - 1: 2} {
		c := newCrashable(t)
		c.add(10)
		c.add(10)
		content := c.content()
		content[damaged*sectorSize+pieceAt] ^= 1
		if err := c.restartWith(content); !errors.Is(err, errDamaged) {
			t.Fatalf("sector %d: a start gives %v", damaged, err)
		}
		j, err := readJournal(c.dir, c.bolt, checkedStable{c.bolt}, true)
		if kept == 0 {
			if !errors.Is(err, errDamaged) {
				t.Errorf("a write before the last is lost, and a recovery gives %v", err)
			}
			continue
		}
		must(t, err)
		must(t, j.mend())
		must(t, c.restart())
		c.want = c.want[:kept]
		c.check()
	}
}

func FuzzJournalBatch(f *testing.F) {
	f.Add(encodeBatch([]*hraft.Log{{Index: 1, Data: []byte("data"), Extensions: []byte("sum")}}))
	f.Fuzz(func(t *testing.T, batch []byte) {
		entries, err := decodeBatch(nil, batch)
		if err == nil && len(encodeBatch(entries)) != len(batch) {
			t.Errorf("%d entries do not make up the batch", len(entries))
		}
	})
}
