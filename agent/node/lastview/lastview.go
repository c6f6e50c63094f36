// Package lastview keeps a node's last good view of the Southbound on disk, so
// that it can fill a restarted ovs-vswitchd while the databases are out of reach.
//
// The file is a bbolt database with one bucket. Its records, each behind a
// CRC-32, are in order: the version and the chassis's name, the schema, and
// changes that build the rows from nothing. It is only a copy, so one that is
// damaged or of another version is replaced.
package lastview

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"kiln/ovsdb"
)

const (
	version    = 1
	recordSize = 128 << 10
	savePause  = time.Second
)

var bucket = []byte("view")

// File is the view of one chassis.
type File struct {
	path, header string
	next         atomic.Pointer[ovsdb.Snapshot]
	wake         chan struct{}

	// Of Run: what the file holds, and how many more bytes of changes it takes before it is written anew.
	saved *ovsdb.Snapshot
	room  int
}

// In returns the file in a data directory, which need not exist.
func In(dir, chassis string) *File {
	return &File{path: filepath.Join(dir, "node.db"), header: fmt.Sprint(version, " ", chassis), wake: make(chan struct{}, 1)}
}

// use turns the faults of a damaged file into an error.
func use(path string, readOnly bool, work func(*bbolt.DB) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is damaged: %v", path, cause)
		}
	}()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: readOnly, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer db.Close()
	return work(db)
}

// Load returns the view, or nil if there is none.
func (f *File) Load() (data *ovsdb.Snapshot, err error) {
	err = use(f.path, true, func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			position := 0
			return tx.Bucket(bucket).ForEach(func(_, value []byte) (err error) {
				position++
				data, err = f.apply(data, position, append([]byte(nil), value...))
				return err
			})
		})
	})
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return data, nil
}

func (f *File) apply(data *ovsdb.Snapshot, position int, value []byte) (*ovsdb.Snapshot, error) {
	if len(value) < 4 || binary.BigEndian.Uint32(value) != crc32.ChecksumIEEE(value[4:]) {
		return nil, fmt.Errorf("%s is damaged: record %d fails its checksum", f.path, position)
	}
	switch record := value[4:]; position {
	case 1:
		if string(record) != f.header {
			return nil, fmt.Errorf("%s is of another version or chassis: %q", f.path, record)
		}
		return nil, nil
	case 2:
		schema, err := ovsdb.ParseSchema(record)
		if err != nil {
			return nil, err
		}
		return ovsdb.NewSnapshot(schema), nil
	default:
		return ovsdb.ApplyChange(data, record)
	}
}

// Keep has Run save a view, within a second.
func (f *File) Keep(data *ovsdb.Snapshot) {
	if f.next.Swap(data) != data {
		ovsdb.Wake(f.wake)
	}
}

// Run saves views until ctx ends, and tells report how each went.
func (f *File) Run(ctx context.Context, report func(error)) {
	for ctx.Err() == nil {
		select {
		case <-f.wake:
		case <-ctx.Done():
		}
		report(f.save(f.next.Load()))
		select {
		case <-time.After(savePause):
		case <-ctx.Done():
			report(f.save(f.next.Load()))
		}
	}
}

func (f *File) save(data *ovsdb.Snapshot) error {
	before := f.saved
	if data == before || data == nil {
		return nil
	}
	var err error
	f.saved = data
	if before == nil || before.Schema() != data.Schema() || f.room < 0 {
		err = f.rewrite(data)
	} else if change := ovsdb.AppendChange(nil, before, data); len(change) > 0 {
		err = f.write(f.path, func(add func([]byte)) { add(change); f.room -= len(change) })
	}
	if err != nil {
		// An outdated view could let through what has been forbidden since.
		f.saved = nil
		_ = os.Remove(f.path)
	}
	return err
}

func (f *File) rewrite(data *ovsdb.Snapshot) error {
	fresh := f.path + ".new"
	if err := errors.Join(os.MkdirAll(filepath.Dir(fresh), 0o700), os.RemoveAll(fresh)); err != nil {
		return err
	}
	f.room = 8 * recordSize
	if err := f.write(fresh, func(add func([]byte)) {
		add([]byte(f.header))
		add(data.Schema().JSON())
		for record := range data.Records(recordSize) {
			add(record)
			f.room += len(record)
		}
	}); err != nil {
		return err
	}
	return os.Rename(fresh, f.path)
}

// write commits each record by itself, since bbolt holds a transaction in memory several times over.
func (f *File) write(path string, records func(add func([]byte))) error {
	return use(path, false, func(db *bbolt.DB) (err error) {
		db.NoSync = path != f.path // a new file counts only once it is renamed
		records(func(record []byte) {
			err = errors.Join(err, db.Update(func(tx *bbolt.Tx) error {
				b, err := tx.CreateBucketIfNotExists(bucket)
				if err != nil {
					return err
				}
				position, _ := b.NextSequence()
				return b.Put(binary.BigEndian.AppendUint64(nil, position),
					append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(record)), record...))
			}))
		})
		return errors.Join(err, db.Sync())
	})
}
