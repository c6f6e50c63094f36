package raft

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrUnreadable marks an error of Open that is about the member's files, and not about who has them open.
var ErrUnreadable = errors.New("its data cannot be read")

var errInUse = errors.New("is in use by another kiln")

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

type unreadable struct{ error }

func (u unreadable) Unwrap() []error { return []error{u.error, ErrUnreadable} }
