package raft

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	hraft "github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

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
	var covered, loggedTerm uint64
	if len(snapshots) > 0 {
		_, content, err := d.snapshots.Open(snapshots[0].ID)
		if err != nil {
			return fmt.Errorf("snapshot %s cannot be read (%w): %w", snapshots[0].ID, err, errDamaged)
		}
		content.Close()
		covered, loggedTerm = snapshots[0].Index, snapshots[0].Term
		if !strings.HasPrefix(snapshots[0].ID, fmt.Sprintf("%d-%d-", loggedTerm, covered)) {
			return fmt.Errorf("the meta.json of snapshot %s has another term or index: %w", snapshots[0].ID, errDamaged)
		}
	}
	for index := min(max(first, 1), covered+1); index <= last; index++ {
		// A snapshot from the leader may leave a gap, which it covers.
		var entry hraft.Log
		err := d.logs.GetLog(index, &entry)
		loggedTerm = max(loggedTerm, entry.Term)
		switch {
		case !errors.Is(err, hraft.ErrLogNotFound) && err != nil:
			return err
		case err != nil && index > covered:
			return fmt.Errorf("entry %d of the Raft log is missing: %w", index, errDamaged)
		case err != nil:
			index = covered
		}
	}
	return d.stable.verify(loggedTerm)
}

// The library's buckets.
const stableBucket, logBucket = "conf", "logs"

// walkPages reads the whole file where a fault can be caught. Opening a damaged
// one for writing would end the process with a panic.
func walkPages(path string, mayLoseAWrite bool) (err error) {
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
	if !mayLoseAWrite {
		if err := checkHeaders(path); err != nil {
			return err
		}
	}
	return db.View(func(tx *bbolt.Tx) error {
		err := tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			if string(name) != stableBucket && string(name) != logBucket {
				return fmt.Errorf("it has the unknown bucket %.40q", name)
			}
			var previous []byte
			return bucket.ForEach(func(key, _ []byte) error {
				// Seek goes by the branch pages, which a plain walk never compares.
				if found, _ := bucket.Cursor().Seek(key); bytes.Compare(previous, key) >= 0 || !bytes.Equal(found, key) {
					return errors.New("its keys are out of order")
				}
				// A term or a vote whose key is damaged would count as never written.
				if string(name) == stableBucket && stableNames[string(key)] == "" {
					return fmt.Errorf("it has the unknown key %.40q", key)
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
