package manifest

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// A network file system sends no events, so all files are read now and then. For each
// so many files or bytes, one more call of Refresh goes by the events alone.
const filesPerSkip, bytesPerSkip = 100, mib

// Refresh brings the reading of a directory up to date, at a cost that follows the change. It returns false if there is none.
func (e *Events) Refresh(path string) (hasNews bool) {
	e.drain()
	touched := e.touched
	e.touched = map[string]bool{}
	e.skipped++
	if !e.isBlind && e.last.isAt(path) && e.skipped <= e.last.skips() && e.last.patch(touched) {
		e.last.isPatched = true
		return len(touched) > 0
	}
	e.last, e.skipped, e.isBlind = Read(path), 0, false
	e.last.measure()
	return true
}

// Reading returns what Refresh has found, for HoldUnfinished.
func (e *Events) Reading() *Directory {
	d := *e.last
	d.files, d.failures = maps.Clone(d.files), maps.Clone(d.failures)
	d.whole, d.unsure = map[string][]byte{}, map[string]bool{}
	return &d
}

func (d *Directory) measure() {
	for _, content := range d.files {
		d.size += len(content)
	}
}

func (d *Directory) skips() int { return len(d.files)/filesPerSkip + d.size/bytesPerSkip }

// isAt reports whether a path still leads to the directory of a reading, which may be nil.
func (d *Directory) isAt(path string) bool {
	if d == nil || d.path != path || d.err != "" {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, d.folders["."])
}

// patch reads some files again. It returns false if the change is more than that, or near a limit.
func (d *Directory) patch(paths map[string]bool) bool {
	if len(paths) > 0 && (d.hasLinks || len(d.failures) > 0) {
		return false
	}
	for path := range paths {
		name, isBelow := strings.CutPrefix(path, d.root+string(filepath.Separator))
		_, wasFolder := d.folders[name]
		info, err := os.Lstat(path)
		isGone := errors.Is(err, fs.ErrNotExist)
		if !isBelow || wasFolder || !isGone && (err != nil || !info.Mode().IsRegular()) {
			return false
		}
		d.size -= len(d.files[name])
		delete(d.files, name)
		if !isGone && hasExtension(name) && !strings.HasPrefix(filepath.Base(name), ".") {
			d.readFile(name, path, min(info.Size(), maxFileBytes))
			d.size += len(d.files[name])
		}
		if len(d.failures) > 0 || d.size > maxDirectoryBytes || len(d.files) >= maxObjects {
			return false
		}
	}
	return true
}

// IsAtRest reports whether reading the same files later would give the same.
func (d *Directory) IsAtRest() bool { return len(d.unsure) == 0 && len(d.failures) == 0 }
