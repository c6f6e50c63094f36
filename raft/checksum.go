package raft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	hraft "github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// errDamaged is the cause of every failure that a new directory mends.
var errDamaged = errors.New("the data is damaged, and was left as it is. If the other members run, move the directory aside, " +
	"start this one empty and run `kiln cluster join`; otherwise restore a backup")

// checkedLog stores each entry with a checksum, as bbolt checks only its own
// headers. It uses the entry's Extensions, which nothing else here does.
type checkedLog struct {
	hraft.LogStore
	// failed is told why the disk cannot be trusted or written.
	failed func(error)
}

func checksumOf(entry *hraft.Log) []byte {
	table := crc32.MakeTable(crc32.Castagnoli)
	header := append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, entry.Index), entry.Term), byte(entry.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(header, table), table, entry.Data))
}

func (l checkedLog) StoreLog(entry *hraft.Log) error { return l.StoreLogs([]*hraft.Log{entry}) }

func (l checkedLog) StoreLogs(entries []*hraft.Log) error {
	summed := make([]*hraft.Log, len(entries))
	for i, entry := range entries {
		summed[i] = new(*entry)
		summed[i].Extensions = checksumOf(entry)
	}
	err := l.LogStore.StoreLogs(summed)
	if err != nil {
		l.failed(fmt.Errorf("cannot write the Raft log; if the disk is full, make room and start again: %w", err))
	}
	return err
}

func (l checkedLog) GetLog(index uint64, entry *hraft.Log) error {
	err := l.LogStore.GetLog(index, entry)
	if errors.Is(err, hraft.ErrLogNotFound) {
		return err
	}
	if err != nil || entry.Index != index || !bytes.Equal(entry.Extensions, checksumOf(entry)) {
		err = fmt.Errorf("entry %d of the Raft log fails its checksum: %w", index, errDamaged)
		l.failed(err)
	}
	entry.Extensions = nil
	return err
}

// verify reads everything that a start depends on, so that damage is found
// before the member votes or serves.
func (d *disk) verify(dir string) error {
	first, firstErr := d.logs.FirstIndex()
	last, lastErr := d.logs.LastIndex()
	snapshots, listErr := d.snapshots.List()
	if err := errors.Join(firstErr, lastErr, listErr); err != nil {
		return err
	}
	// The library passes over a snapshot whose description it cannot read.
	if files, _ := filepath.Glob(filepath.Join(dir, snapshotDir, "*[0-9]")); len(snapshots) < min(len(files), keptSnapshots) {
		return fmt.Errorf("the meta.json of a snapshot cannot be read: %w", errDamaged)
	}
	covered := uint64(0)
	if len(snapshots) > 0 {
		_, content, err := d.snapshots.Open(snapshots[0].ID)
		if err != nil {
			return fmt.Errorf("snapshot %s cannot be read (%w): %w", snapshots[0].ID, err, errDamaged)
		}
		content.Close()
		covered = snapshots[0].Index
	}
	for index := min(max(first, 1), covered+1); index <= last; index++ {
		// A snapshot from the leader may leave a gap, which it covers.
		switch err := d.logs.GetLog(index, new(hraft.Log)); {
		case !errors.Is(err, hraft.ErrLogNotFound) && err != nil:
			return err
		case err != nil && index > covered:
			return fmt.Errorf("entry %d of the Raft log is missing: %w", index, errDamaged)
		case err != nil:
			index = covered
		}
	}
	return nil
}

// walkPages reads the whole file where a fault can be caught. Opening a damaged
// one for writing would end the process with a panic.
func walkPages(path string) (err error) {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return nil
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s cannot be read (%v): %w", logFile, cause, errDamaged)
		}
	}()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, os.ErrPermission) {
		return nil // the caller finds that too
	}
	if err != nil {
		return fmt.Errorf("%s cannot be read (%w): %w", logFile, err, errDamaged)
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		err := tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			var previous []byte
			return bucket.ForEach(func(key, _ []byte) error {
				// Seek goes by the branch pages, which a plain walk never compares.
				if found, _ := bucket.Cursor().Seek(key); bytes.Compare(previous, key) >= 0 || !bytes.Equal(found, key) {
					return errors.New("its keys are out of order")
				}
				previous = key
				return nil
			})
		})
		if err == nil {
			for fault := range tx.Check() {
				err = fault
			}
		}
		if err != nil {
			return fmt.Errorf("%s cannot be read (%w): %w", logFile, err, errDamaged)
		}
		return nil
	})
}
