package manifest

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// HoldUnfinished counts a file as broken while some program has it open for writing, as half
// of a manifest may well be valid. It asks only about those that differ from before, which may be nil.
func (d *Directory) HoldUnfinished(before *Directory) {
	for name, content := range d.files {
		if before != nil && before.files[name] != nil && bytes.Equal(before.files[name], content) {
			continue
		}
		if isBeingWritten(filepath.Join(d.path, name)) {
			d.failures[name] = "it is still open for writing, so what it declared before stays in force"
			delete(d.files, name)
		}
	}
}

// isBeingWritten asks for a read lease, which the kernel refuses while there is a writer.
func isBeingWritten(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var system unix.Statfs_t
	// A network file system refuses in the same way whenever its server has not delegated the file.
	if unix.Fstatfs(int(file.Fd()), &system) != nil || system.Type == unix.NFS_SUPER_MAGIC || uint32(system.Type) == unix.SMB2_SUPER_MAGIC || uint32(system.Type) == unix.CIFS_SUPER_MAGIC {
		return false
	}
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}
