// Package manifest reads objects from a directory of YAML files. A fault is
// reported with its file and line, and costs only that object or that file.
package manifest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/config/textfile"
)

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

func (f Fault) String() string { return f.Place() + ": " + f.Message }

// Directory is the content of a manifest directory at one moment.
type Directory struct {
	// root is path without its links, and hasLinks means that there are some below it.
	path, root string
	hasLinks   bool
	// size is that of all files, once measure has added it up.
	size int
	// isPatched means that only the files with events were read again.
	isPatched bool
	// proposedIn is the default namespace, if it is read for a plan.
	proposedIn string
	// parsed has what Parse has made of each file, in this reading or in the one before.
	parsed map[string]*parser
	// files and failures are by relative name. err is the directory's own.
	files    map[string][]byte
	failures map[string]string
	err      string
	// folders are this directory, as ".", those below it, and the links that lead nowhere.
	folders map[string]fs.FileInfo

	// whole has the last content of each file that was cut short, and deleted a file that was seen to go alone.
	whole   map[string][]byte
	deleted string
	// renamed has the new name of each file that was seen to move, and declares nothing for sure.
	renamed map[string]string
	// unsure holds the files that a program may have been writing since before they were watched.
	unsure map[string]bool
}

func newDirectory(path string) *Directory {
	return &Directory{
		path: path, files: map[string][]byte{}, failures: map[string]string{}, folders: map[string]fs.FileInfo{},
		whole:  map[string][]byte{},
		unsure: map[string]bool{},
	}
}

// Read reads the YAML and JSON files in and below path, except hidden ones.
func Read(path string) *Directory {
	d := newDirectory(path)
	sizes := map[string]int64{}
	// Resolved once, so that a link which is swapped gives all old or all new.
	root, err := filepath.EvalSymlinks(path)
	if err == nil {
		d.root = root
		d.folders["."], err = os.Stat(root)
	}
	if err == nil {
		err = d.walk(root, ".", 0, sizes)
	}
	if err != nil {
		d.failures, d.folders, d.err = nil, nil, err.Error()
		return d
	}
	// The smallest come first, so that it is the largest that pass the directory's limit.
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int {
		return cmp.Or(cmp.Compare(sizes[a], sizes[b]), cmp.Compare(a, b))
	})
	room := int64(maxDirectoryBytes)
	for _, name := range names {
		switch {
		case sizes[name] > maxFileBytes:
			d.failures[name] = errFileSize.Error()
		case sizes[name] > room:
			d.failures[name] = errDirectorySize.Error()
		default:
			room -= sizes[name]
			d.readFile(name, filepath.Join(root, name), sizes[name])
		}
	}
	return d
}

// ReadAny is Read for a path that may also be one file, of any name.
func ReadAny(path string) *Directory {
	info, err := os.Stat(path)
	if err != nil || info.IsDir() {
		return Read(path)
	}
	d := newDirectory("")
	d.readFile(path, path, 0)
	return d
}

// Of returns a directory with one file.
func Of(name string, content []byte) *Directory { return From(name, bytes.NewReader(content)) }

// From returns a directory whose one file is what a stream has.
func From(name string, stream io.Reader) *Directory {
	d := newDirectory("")
	d.take(name, stream, 0)
	return d
}

func (d *Directory) readFile(name, path string, size int64) {
	file, err := os.Open(path)
	if err != nil {
		d.failures[name] = err.Error()
		return
	}
	defer file.Close()
	d.take(name, file, size)
}

func (d *Directory) take(name string, stream io.Reader, size int64) {
	content := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err := content.ReadFrom(io.LimitReader(stream, maxFileBytes+1))
	switch {
	case err != nil:
		d.failures[name] = err.Error()
	case content.Len() > maxFileBytes:
		d.failures[name] = errFileSize.Error()
	default:
		d.files[name] = content.Bytes()
	}
}

// walk finds the manifests, and their sizes.
func (d *Directory) walk(root, below string, depth int, sizes map[string]int64) error {
	if depth > maxDepth {
		return fmt.Errorf("%s is more than %d directories deep", below, maxDepth)
	}
	entries, err := os.ReadDir(filepath.Join(root, below))
	for _, entry := range entries {
		name := filepath.Join(below, entry.Name())
		info, statErr := os.Stat(filepath.Join(root, name))
		isManifest := hasExtension(name)
		d.hasLinks = d.hasLinks || entry.Type() == fs.ModeSymlink
		switch {
		case err != nil:
			return err
		case strings.HasPrefix(entry.Name(), "."):
		case statErr != nil && isManifest:
			d.failures[name] = statErr.Error()
		case statErr != nil:
			d.folders[name] = nil
		case info.IsDir():
			d.folders[name] = info
			err = d.walk(root, name, depth+1, sizes)
		case !isManifest:
		case !info.Mode().IsRegular():
			d.failures[name] = "it is not a regular file"
		case len(sizes) == maxObjects:
			return fmt.Errorf("it passes the limit of %d files for a directory", maxObjects)
		default:
			sizes[name] = info.Size()
		}
	}
	return err
}

func hasExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// Equal reports whether two readings are the same. other may be nil.
func (d *Directory) Equal(other *Directory) bool {
	either := func(_, _ fs.FileInfo) bool { return true }
	return other != nil && d.err == other.err && maps.EqualFunc(d.folders, other.folders, either) &&
		maps.EqualFunc(d.files, other.files, bytes.Equal) && maps.Equal(d.failures, other.failures) && maps.Equal(d.unsure, other.unsure)
}

// Parse fills in what the directory declares, and returns its faults.
func (d *Directory) Parse(source *objects.Source) (faults []Fault) {
	source.Unreadable = d.err != ""
	if source.Unreadable {
		return []Fault{{File: d.path, Message: d.err + "; what it declared before stays in force"}}
	}
	source.BrokenFiles = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(d.failures)) {
		fault := Fault{File: name, Message: d.failures[name]}
		faults = append(faults, fault)
		source.BrokenFiles[name] = fault.String()
		if fault.Message == stillOpen {
			source.BrokenFiles[name] = ""
		}
	}
	// What such a file has counts, and what it lacks stays.
	source.IsSettling = len(d.unsure) > 0
	for name := range d.unsure {
		source.BrokenFiles[name] = ""
	}
	faults = append(faults, d.parseFiles(source)...)
	faults = append(faults, findRepeated(source.Manifests)...)
	for i := range faults {
		faults[i].File = filepath.Join(d.path, faults[i].File)
	}
	return faults
}

func (d *Directory) parseFiles(source *objects.Source) (faults []Fault) {
	parsed, blank := d.parseEach()
	d.parsed = parsed
	for _, name := range slices.Sorted(maps.Keys(parsed)) {
		p := parsed[name]
		faults = append(faults, p.faults...)
		source.Manifests = append(source.Manifests, p.valid...)
		source.Invalid = append(source.Invalid, p.invalid...)
		if p.broken != "" {
			source.BrokenFiles[name] = p.broken
		}
	}
	source.Blank = append(blank, d.foldersWithout(maps.Keys(parsed))...)
	source.Deleted, source.Renamed = d.deleted, d.renamed
	source.Has = func(name string) bool { return d.files[name] != nil || d.failures[name] != "" }
	return faults
}

// parseEach parses only the files that have changed, as long as all fit into the directory's limits.
func (d *Directory) parseEach() (parsed map[string]*parser, blank []string) {
	// JSON has more quotes than the YAML that it is made from.
	room := allowance{objects: maxObjects, bytes: 2 * maxDirectoryBytes}
	parsed = make(map[string]*parser, len(d.files))
	var fresh []string
	for name, content := range d.files {
		if p := d.parsed[name]; p != nil && p.tooLarge == nil && bytes.Equal(p.content, content) {
			parsed[name], room = p, room.less(p.spent)
		} else {
			fresh = append(fresh, name)
		}
	}
	// The smallest come first, so that it is the largest that pass a limit.
	slices.SortFunc(fresh, func(a, b string) int { return cmp.Or(cmp.Compare(len(d.files[a]), len(d.files[b])), cmp.Compare(a, b)) })
	for _, name := range fresh {
		content := textfile.Plain(d.files[name])
		if isBlank(content) {
			blank = append(blank, name)
			continue
		}
		p := &parser{file: name, room: room, proposedIn: d.proposedIn}
		p.parseFile(content)
		if p.tooLarge != nil && d.parsed != nil {
			d.parsed = nil
			return d.parseEach()
		}
		if p.tooLarge != nil {
			p = &parser{file: name, room: room, tooLarge: p.tooLarge}
			p.breakFile(0, p.tooLarge.Error())
		}
		p.content, p.spent, p.converter = d.files[name], room.less(p.room), converter{}
		parsed[name], room = p, p.room
	}
	return parsed, blank
}

func findRepeated(all []objects.Declaration) (faults []Fault) {
	seen := make(map[objects.Key]Fault, len(all))
	for _, d := range all {
		key := d.Object.Key()
		here := Fault{File: d.File, Line: d.Line}
		first, isRepeated := seen[key]
		if !isRepeated {
			seen[key] = here
		} else if len(faults) < maxFaults {
			here.Message = fmt.Sprintf("%v is declared at %s too: the one that was in force stays so, and otherwise the first counts",
				key, first.Place())
			faults = append(faults, here)
		}
	}
	return faults
}
