// Package manifest reads objects from a directory of YAML files. A fault is
// reported with its file and line, and costs only that object or that file.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kiln/agent/objects"
)

// maxDepth ends a loop of symbolic links.
const maxDepth = 8

// Fault is something wrong in a manifest. Line is 0 if it has no place.
type Fault struct {
	File    string
	Line    int
	Message string
}

// Place returns "file:line".
func (f Fault) Place() string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

// Directory is the content of a manifest directory at one moment.
type Directory struct {
	path string
	// files and failures are by relative name. err is the directory's own.
	files    map[string][]byte
	failures map[string]string
	err      string
}

// Read reads the YAML and JSON files in and below path, except hidden ones.
func Read(path string) *Directory {
	d := &Directory{path: path, files: map[string][]byte{}, failures: map[string]string{}}
	// Resolved once, so that a link which is swapped gives all old or all new.
	root, err := filepath.EvalSymlinks(path)
	if err == nil {
		err = d.walk(root, "", 0)
	}
	if err != nil {
		d.files, d.failures, d.err = nil, nil, err.Error()
	}
	return d
}

// ReadAny is Read for a path that may also be one file, of any name.
func ReadAny(path string) *Directory {
	if content, err := os.ReadFile(path); err == nil {
		return Of(path, content)
	}
	return Read(path)
}

// Of returns a directory with one file.
func Of(name string, content []byte) *Directory {
	return &Directory{files: map[string][]byte{name: content}}
}

func (d *Directory) walk(root, below string, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("%s is more than %d directories deep", below, maxDepth)
	}
	entries, err := os.ReadDir(filepath.Join(root, below))
	for _, entry := range entries {
		name := filepath.Join(below, entry.Name())
		switch info, statErr := os.Stat(filepath.Join(root, name)); {
		case strings.HasPrefix(entry.Name(), "."):
		case statErr == nil && info.IsDir():
			err = errors.Join(err, d.walk(root, name, depth+1))
		case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
		case statErr == nil && !info.Mode().IsRegular():
			d.failures[name] = "it is not a regular file"
		default:
			if content, err := os.ReadFile(filepath.Join(root, name)); err != nil {
				d.failures[name] = err.Error()
			} else {
				d.files[name] = content
			}
		}
	}
	return err
}

// Equal reports whether two readings are the same. other may be nil.
func (d *Directory) Equal(other *Directory) bool {
	return other != nil && d.err == other.err && maps.EqualFunc(d.files, other.files, bytes.Equal) && maps.Equal(d.failures, other.failures)
}

// Parse fills in what the directory declares, and returns its faults.
func (d *Directory) Parse(source *objects.Source) (faults []Fault) {
	if source.Unreadable = d.err != ""; source.Unreadable {
		return []Fault{{File: d.path, Message: d.err}}
	}
	p := parser{source: source, seen: map[objects.Key]Fault{}}
	for _, name := range slices.Sorted(maps.Keys(d.failures)) {
		p.file = name
		p.breakFile(0, d.failures[name])
	}
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		p.file = name
		p.parseFile(d.files[name])
	}
	for i := range p.faults {
		p.faults[i].File = filepath.Join(d.path, p.faults[i].File)
	}
	return p.faults
}
