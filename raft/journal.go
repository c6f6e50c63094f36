package raft

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	hraft "github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

const (
	// generationKey holds the journal's generation. It goes up once the entries of the last are in the bbolt file.
	generationKey = "kiln.journal"
	// largeBatch is a size from which a second sync costs less than writing twice.
	largeBatch = 64 << 10
)

// A journal is the newest entries of the log, in front of the bbolt file that has the rest. An append
// takes one write and one sync there, where bbolt takes several of the first and two of the second.
type journal struct {
	older  hraft.LogStore
	stable hraft.StableStore
	dir    string

	// writing guards the next four.
	writing    sync.Mutex
	file       *os.File
	generation uint64
	// used counts the sectors that this generation has taken.
	used       int
	hasWritten bool
	// lost holds the sectors that a recovery does without.
	lost []int

	// tail changes only under both locks. Its indexes have no gap.
	reading sync.RWMutex
	tail    []*hraft.Log
}

// readJournal writes nothing. With mayLoseAWrite, the file may be a generation ahead, or have lost a page at its end.
func readJournal(dir string, older hraft.LogStore, stable hraft.StableStore, mayLoseAWrite bool) (*journal, error) {
	j := &journal{older: older, stable: stable, dir: dir}
	var err error
	j.generation, err = stable.GetUint64([]byte(generationKey))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		// A file that cannot be read is one whose making was interrupted.
		sectors, _, _ := readSectors(dir)
		if slices.ContainsFunc(sectors, func(s sector) bool { return s.generation() > 0 }) && !mayLoseAWrite {
			return nil, fmt.Errorf("%s has entries, but %s is missing or has lost its content: %w", journalFile, logFile, errDamaged)
		}
		return j, nil
	}
	if err != nil {
		return nil, err
	}
	sectors, lost, err := readSectors(dir)
	if err != nil {
		return nil, err
	}
	if len(lost) > 0 && !mayLoseAWrite || len(lost) > sectorsInAPage {
		return nil, fmt.Errorf("sector %d of %s fails its checksum: %w", lost[0], journalFile, errDamaged)
	}
	j.lost = lost
	for _, s := range sectors {
		if s.generation() > j.generation && !mayLoseAWrite {
			return nil, fmt.Errorf("%s is newer than %s: %w", journalFile, logFile, errDamaged)
		}
		// What a torn batch has left must not pass for a part of the next.
		if s.generation() >= j.generation {
			j.generation, j.used = s.generation(), journalSectors
		}
	}
	j.tail, err = entriesOf(sectors, j.generation)
	return j, err
}

// open makes the journal ready for appends, and first the file if the member has had none.
func (j *journal) open() (err error) {
	if j.generation == 0 {
		if err := createJournal(j.dir); err != nil {
			return err
		}
		if err := j.advance(); err != nil {
			return err
		}
	}
	j.file, err = os.OpenFile(filepath.Join(j.dir, journalFile), os.O_WRONLY, 0)
	return err
}

// mend makes the lost sectors blank.
func (j *journal) mend() error {
	if len(j.lost) == 0 {
		return nil
	}
	file, err := os.OpenFile(filepath.Join(j.dir, journalFile), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for _, number := range j.lost {
		_, failure := file.WriteAt(blankSector(number), int64(number)*sectorSize)
		err = errors.Join(err, failure)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

func (j *journal) advance() error {
	err := j.stable.SetUint64([]byte(generationKey), j.generation+1)
	if err == nil {
		j.generation++
		j.used = 0
	}
	return err
}

// empty moves the tail to the bbolt file. If a crash interrupts it, it only happens again.
func (j *journal) empty() error {
	if j.used == 0 {
		return nil
	}
	if err := j.older.StoreLogs(j.tail); err != nil {
		return err
	}
	if err := j.advance(); err != nil {
		return err
	}
	j.setTail(nil)
	return nil
}

func (j *journal) setTail(entries []*hraft.Log) {
	j.reading.Lock()
	defer j.reading.Unlock()
	j.tail = entries
}

func (j *journal) currentTail() []*hraft.Log {
	j.reading.RLock()
	defer j.reading.RUnlock()
	return j.tail
}

func (j *journal) StoreLog(entry *hraft.Log) error { return j.StoreLogs([]*hraft.Log{entry}) }

// StoreLogs keeps the entries, whose indexes follow each other.
func (j *journal) StoreLogs(entries []*hraft.Log) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	size := 0
	for _, entry := range entries {
		size += len(entry.Data)
	}
	if size >= largeBatch || j.file == nil || len(entries) == 0 {
		if err := j.empty(); err != nil {
			return err
		}
		return j.older.StoreLogs(entries)
	}
	batch := encodeBatch(entries)
	leavesGap := len(j.tail) > 0 && j.tail[len(j.tail)-1].Index+1 != entries[0].Index
	if leavesGap || j.used+sectorsFor(len(batch)) > journalSectors {
		if err := j.empty(); err != nil {
			return err
		}
	}
	start := j.used
	// After a failure, the sectors are in doubt until the next generation.
	j.used = journalSectors
	if _, err := j.file.WriteAt(frame(j.generation, start, batch), int64(start)*sectorSize); err != nil {
		return err
	}
	if err := syscall.Fdatasync(int(j.file.Fd())); err != nil {
		return fmt.Errorf("sync %s: %w", journalFile, err)
	}
	j.used, j.hasWritten = start+sectorsFor(len(batch)), true
	j.setTail(append(j.tail, entries...))
	return nil
}

func (j *journal) GetLog(index uint64, entry *hraft.Log) error {
	tail := j.currentTail()
	if len(tail) == 0 || index < tail[0].Index {
		return j.older.GetLog(index, entry)
	}
	at := index - tail[0].Index
	if at >= uint64(len(tail)) {
		return hraft.ErrLogNotFound
	}
	*entry = *tail[at]
	return nil
}

func (j *journal) FirstIndex() (uint64, error) {
	tail := j.currentTail()
	first, err := j.older.FirstIndex()
	if first == 0 && len(tail) > 0 {
		first = tail[0].Index
	}
	return first, err
}

func (j *journal) LastIndex() (uint64, error) {
	if tail := j.currentTail(); len(tail) > 0 {
		return tail[len(tail)-1].Index, nil
	}
	return j.older.LastIndex()
}

// DeleteRange lets appends go on while it drops old entries.
func (j *journal) DeleteRange(first, last uint64) (err error) {
	j.writing.Lock()
	if slices.ContainsFunc(j.tail, func(entry *hraft.Log) bool { return entry.Index <= last }) {
		err = j.empty()
	}
	j.writing.Unlock()
	if err != nil {
		return err
	}
	return j.older.DeleteRange(first, last)
}

// close leaves the whole log in the bbolt file, unless this process has only read.
func (j *journal) close() (err error) {
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.hasWritten {
		err = j.empty()
	}
	if j.file != nil {
		err = errors.Join(err, j.file.Close())
	}
	return err
}
