package manifest

import (
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// restTime is how long a file must have been left alone, if no event has told of its last write.
const restTime = 5 * time.Second

type fileState int

const (
	closed fileState = iota
	beingWritten
	// unsure is a file that was changed a moment ago, while its directory was not watched.
	unsure
)

// Events tells from inotify which files are being written: from a write until they are closed, or another is renamed into place.
// It reads the events itself, as fsnotify leaves out the closing of a file.
type Events struct {
	fd int
	// dirs holds each watched directory, without links in its path.
	dirs map[int32]string
	// states holds the last event of each file, and when that was read.
	states map[string]lastEvent
	// touched holds the paths that have had an event since the last Refresh. isBlind means that some event may be missing.
	touched map[string]bool
	isBlind bool
	// last is the last reading as it came from the disk, and skipped counts the calls of Refresh since a whole one.
	last    *Directory
	skipped int
}

type lastEvent struct {
	state fileState
	at    time.Time
}

// NewEvents returns one that watches nothing yet. If the kernel refuses, it goes by the files' times alone.
func NewEvents() *Events {
	fd, _ := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	return &Events{fd: fd, dirs: map[int32]string{}, states: map[string]lastEvent{}, touched: map[string]bool{}}
}

// Close ends the watching.
func (e *Events) Close() { _ = unix.Close(e.fd) }

// update watches where a directory's files are, and takes the events up to its reading.
func (e *Events) update(d *Directory) {
	const mask = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_MOVED_TO | unix.IN_MOVED_FROM | unix.IN_DELETE | unix.IN_CREATE |
		unix.IN_ATTRIB
	e.drain()
	if d.isPatched {
		return
	}
	wanted, files := map[string]bool{}, map[string]bool{}
	for name := range d.folders {
		wanted[withoutLinks(filepath.Join(d.path, name))] = true
	}
	for name := range d.files {
		path := d.pathOf(name)
		files[path] = true
		wanted[filepath.Dir(path)] = true
	}
	for watch, dir := range e.dirs {
		if !wanted[dir] {
			_, _ = unix.InotifyRmWatch(e.fd, uint32(watch)) // it may have gone with its directory
			delete(e.dirs, watch)
		}
	}
	for dir := range wanted {
		watch, err := unix.InotifyAddWatch(e.fd, dir, mask)
		e.isBlind = e.isBlind || err != nil || e.dirs[int32(watch)] != dir
		if err == nil {
			e.dirs[int32(watch)] = dir
		}
	}
	maps.DeleteFunc(e.states, func(path string, last lastEvent) bool {
		return !files[path] && (last.state == closed || !wanted[filepath.Dir(path)])
	})
}

func withoutLinks(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return path
	}
	return resolved
}

func (e *Events) drain() {
	buffer := make([]byte, 16<<10)
	for {
		size, err := unix.Read(e.fd, buffer)
		if err != nil {
			return
		}
		for rest := buffer[:size]; len(rest) > 0; {
			var event unix.InotifyEvent
			header, _ := binary.Decode(rest, binary.NativeEndian, &event) // the kernel gives only whole events
			end := header + int(event.Len)
			e.take(event, unix.ByteSliceToString(rest[header:end]))
			rest = rest[end:]
		}
	}
}

func (e *Events) take(event unix.InotifyEvent, name string) {
	path := filepath.Join(e.dirs[event.Wd], name)
	e.touched[path] = true
	switch {
	case event.Mask&(unix.IN_CREATE|unix.IN_ATTRIB) != 0:
	case event.Mask&unix.IN_Q_OVERFLOW != 0:
		clear(e.states)
		e.isBlind = true
	case event.Mask&unix.IN_IGNORED != 0:
		delete(e.dirs, event.Wd)
	case event.Mask&unix.IN_MODIFY != 0:
		e.states[path] = lastEvent{state: beingWritten, at: time.Now()}
	case event.Mask&(unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO) != 0:
		e.states[path] = lastEvent{state: closed, at: time.Now()}
	default:
		delete(e.states, path)
	}
}

// pathOf returns that of a file, without links.
func (d *Directory) pathOf(name string) string {
	path := filepath.Join(d.root, name)
	if d.hasLinks {
		return withoutLinks(path)
	}
	return path
}

func (e *Events) stateOf(path string) fileState {
	last, isKnown := e.states[path]
	if last.state == beingWritten {
		return beingWritten
	}
	info, err := os.Stat(path)
	// Another machine's writes to a network file system bring no events.
	if err != nil || isKnown && !info.ModTime().After(last.at) || time.Since(info.ModTime()).Abs() > restTime {
		return closed
	}
	return unsure
}
