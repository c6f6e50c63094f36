package recorder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/sys/unix"

	"kiln/agent/health"
	"kiln/agent/wait"
)

const (
	// largestFile is the size at which it takes the place of the one with the suffix .1.
	largestFile = 32 << 20
	mostLines   = 16384
)

// A file gets a line a second for each record that has grown, with what it has grown by.
type file struct {
	path, host string
	largest    int64
	unwritten  atomic.Uint64

	mu      sync.Mutex
	pending map[facts]*entry
}

func newFile(path, host string) *file {
	return &file{path: path, host: host, largest: largestFile, pending: map[facts]*entry{}}
}

func (f *file) add(found finding) {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.pending[found.facts]
	if e == nil && len(f.pending) >= mostLines {
		f.unwritten.Add(1)
		return
	}
	if e == nil {
		e = &entry{facts: found.facts, first: found.at}
		f.pending[found.facts] = e
	}
	e.last, e.sourcePort = found.at, found.sourcePort
	e.count += found.count
}

// WriteFile runs until ctx ends, apart from the recording, which a slow disk must not hold up.
func (r *Recorder) WriteFile(ctx context.Context) {
	if r.file == nil {
		<-ctx.Done()
		return
	}
	standing := r.Health.NewStanding()
	for more := true; more; {
		more = wait.Pause(ctx, time.Second)
		err := r.file.flush()
		if err == nil {
			standing.Replace()
		} else {
			standing.Replace(health.Problem{Subject: "observe-file", Message: "records are lost: " + err.Error(), Severity: health.Notice})
		}
	}
}

// flush opens the file each time, so that another program may move or empty it.
func (f *file) flush() error {
	f.mu.Lock()
	pending := f.pending
	f.pending = map[facts]*entry{}
	f.mu.Unlock()
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, e := range slices.SortedFunc(maps.Values(pending), func(a, b *entry) int { return a.last.Compare(b.last) }) {
		_ = encoder.Encode(e.record(f.host)) // a Record always has a form in JSON
	}
	err := f.append(lines.Bytes())
	if err != nil {
		f.unwritten.Add(uint64(len(pending)))
	}
	return err
}

// CheckFile returns why the caller could not write records to a path. It changes nothing.
func CheckFile(path string) error {
	dir := filepath.Dir(path)
	// The dot makes it fail for what is no directory.
	err := unix.Access(dir+"/.", unix.W_OK|unix.X_OK)
	if err != nil {
		return fmt.Errorf("the directory %s cannot be written: %w", dir, err)
	}
	size, err := sizeOf(path)
	if err != nil || size < 0 {
		return err
	}
	err = unix.Access(path, unix.W_OK)
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", path, err)
	}
	return nil
}

// sizeOf is negative if there is no such file.
func sizeOf(path string) (int64, error) {
	info, err := os.Lstat(path)
	switch {
	case os.IsNotExist(err):
		return -1, nil
	case err != nil:
		return 0, err
	case !info.Mode().IsRegular():
		return 0, errors.New(path + " is not a plain file")
	}
	return info.Size(), nil
}

func (f *file) append(lines []byte) error {
	size, err := sizeOf(f.path)
	if size > 0 && len(lines) > 0 && size+int64(len(lines)) > f.largest {
		err = os.Rename(f.path, f.path+".1")
	}
	if err != nil && !os.IsNotExist(err) {
		return err
	}
	out, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|unix.O_NOFOLLOW, 0o640)
	if err != nil {
		return err
	}
	_, err = out.Write(lines)
	return errors.Join(err, out.Close())
}
