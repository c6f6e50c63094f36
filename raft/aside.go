package raft

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"kiln/ovsdb"
)

// ErrUnreadable marks an error of Open that is about the member's files, and not about who has them open.
var ErrUnreadable = errors.New("its data cannot be read")

// ErrInUse means that a member runs in the directory.
var ErrInUse = errors.New("is in use by another kiln")

// SetAside moves a member's files into a directory of dir, in place of those that were set aside before.
func SetAside(dir string) (to string, err error) {
	to = filepath.Join(dir, "damaged")
	err = errors.Join(os.RemoveAll(to), os.MkdirAll(to, 0o700))
	for _, name := range []string{snapshotDir, logFile, journalFile} {
		if failure := os.Rename(filepath.Join(dir, name), filepath.Join(to, name)); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return to, err
}

// ClusterIn returns the cluster of the stopped member in a directory. It is zero if there is none.
func ClusterIn(log *slog.Logger, dir string) (cluster ovsdb.UUID, _ error) {
	if !HasData(dir) {
		return cluster, nil
	}
	d, err := openDisk(Config{Log: log, Dir: dir})
	// A full disk, or one that may not be written, says nothing of the data.
	if errors.Is(err, ErrInUse) || errors.As(err, new(syscall.Errno)) {
		return cluster, err
	}
	if err != nil {
		return cluster, unreadable{err}
	}
	return d.identity().ClusterID, d.close()
}

type unreadable struct{ error }

func (u unreadable) Unwrap() []error { return []error{u.error, ErrUnreadable} }
