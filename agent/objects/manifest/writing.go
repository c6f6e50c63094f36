package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	stillOpen = "it is still open for writing, so what it declared before stays in force"
	cutShort  = "it was cut short in the middle of a line, so what it declared before stays. If it is whole, end it with a line break"
)

// HoldUnfinished counts a file as broken while some program has it open for writing, or has left it cut
// short, as half of a manifest may well be valid. before is the reading that is in force, and may be nil.
func (d *Directory) HoldUnfinished(before *Directory) {
	d.findDeleted(before)
	before = cmp.Or(before, &Directory{})
	for name, content := range d.files {
		last := before.files[name]
		if last != nil && bytes.Equal(last, content) {
			continue
		}
		if last == nil {
			last = before.whole[name]
		}
		switch {
		case isBeingWritten(filepath.Join(d.path, name)):
			d.failures[name] = stillOpen
		case isCutShort(content, last):
			d.failures[name] = cutShort
		default:
			continue
		}
		d.whole[name] = last
		delete(d.files, name)
	}
}

// isCutShort reports whether a file is now only its own beginning, and ends in a line that had more, above more lines.
func isCutShort(content, last []byte) bool {
	lost, ok := bytes.CutPrefix(last, content)
	if !ok || isBlank(content) || bytes.HasSuffix(content, newline) {
		return false
	}
	rest, further, _ := bytes.Cut(lost, newline)
	return !isBlank(rest) && !isBlank(further)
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
