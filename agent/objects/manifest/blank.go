package manifest

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"kiln/config/textfile"
)

// isBlank reports whether a file looks like what a failed copy or a full disk leaves. A comment is somebody's act.
func isBlank(content []byte) bool {
	for word := range bytes.FieldsSeq(content) {
		if !slices.Contains([]string{"---", "...", "null", "~"}, string(word)) {
			return false
		}
	}
	return true
}

// foldersWithout returns those that have none of the files in or below them, as a volume that is not mounted.
func (d *Directory) foldersWithout(files iter.Seq[string]) []string {
	inUse := map[string]bool{}
	for name := range files {
		for folder := filepath.Dir(name); !inUse[folder]; folder = filepath.Dir(folder) {
			inUse[folder] = true
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(d.folders)), func(folder string) bool { return inUse[folder] })
}

// findDeleted tells the deletion of a directory's last file from the loss of all: it goes alone, and the directory stays.
func (d *Directory) findDeleted(before *Directory) {
	if before == nil {
		return
	}
	var gone []string
	for _, name := range slices.Concat(slices.Collect(maps.Keys(before.files)), slices.Collect(maps.Keys(before.failures))) {
		if d.files[name] == nil && d.failures[name] == "" {
			gone = append(gone, name)
		}
	}
	d.findRenamed(before, gone)
	if len(gone) != 1 || d.renamed[gone[0]] != "" {
		return
	}
	// A folder that is now another one, or none, has lost its volume.
	folder := filepath.Dir(gone[0])
	if os.SameFile(before.folders[folder], d.folders[folder]) {
		d.deleted = gone[0]
	}
}

// findRenamed follows the files whose objects are only kept, as their text does not lead to those.
func (d *Directory) findRenamed(before *Directory, gone []string) {
	keeping := map[string][]string{}
	for _, name := range slices.Sorted(slices.Values(gone)) {
		if p := before.parsed[name]; before.files[name] != nil && (p == nil || p.broken != "") {
			was := string(before.files[name])
			keeping[was] = append(keeping[was], name)
		}
	}
	if len(keeping) == 0 {
		return
	}
	d.renamed = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		if before.files[name] != nil {
			continue
		}
		is := string(d.files[name])
		if earlier := keeping[is]; len(earlier) > 0 {
			d.renamed[earlier[0]], keeping[is] = name, earlier[1:]
		}
	}
}

// Kept returns the fault of a blank file or directory, whose objects stay.
func (d *Directory) Kept(place string, count int) Fault {
	path := filepath.Join(d.path, place)
	const kept = "so what it declared before stays in force (objects: %d). To delete those, "
	if d.files[place] != nil {
		return Fault{File: path, Message: fmt.Sprintf("it is empty, "+kept+"delete the file, or leave only a comment in it", count)}
	}
	remedy := fmt.Sprintf("echo '# none' > %s", filepath.Join(path, "none.yaml"))
	return Fault{File: path, Message: fmt.Sprintf("it has no manifests, "+kept+"give it one: %s", count, remedy)}
}

// EmptyFiles returns the names of those that have nothing but blanks.
func (d *Directory) EmptyFiles() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.files)), func(name string) bool { return !isBlank(textfile.Plain(d.files[name])) })
}
