// Package backup takes backups of the databases on a schedule.
//
// A backup is a directory that `kiln db restore` takes, with a label. It gets its name only once it has been
// synced and read back, so one that has a name is whole. The labels are the schedule's only memory.
// Their order is that of a serial number, so no clock decides which is the oldest.
package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"kiln/ovsdb"
)

const (
	labelFile   = "backup.json"
	labelFormat = 1
)

// Origin is the data of which a backup was taken. A cluster that is founded again from the
// same peers has the same id, but a member gets a new one with each empty data directory.
type Origin struct {
	ClusterID ovsdb.UUID `json:"clusterID,omitzero"`
	ServerID  ovsdb.UUID `json:"serverID,omitzero"`
}

// A Label describes a backup.
type Label struct {
	Format int    `json:"format"`
	Host   string `json:"host"`
	// Serial counts up among the backups of one host.
	Serial int       `json:"serial"`
	Time   time.Time `json:"time"`
	Origin
	Files []File `json:"files"`
}

// A File holds one database.
type File struct {
	Name  string `json:"name"`
	Rows  int    `json:"rows"`
	Bytes int64  `json:"bytes"`
}

func (l Label) dirName() string {
	return fmt.Sprintf("%s-%06d-%s", url.PathEscape(l.Host), l.Serial, l.Time.UTC().Format("20060102T150405Z"))
}

// Size returns the rows and the bytes of all files.
func (l Label) Size() (rows int, bytes int64) {
	for _, f := range l.Files {
		rows += f.Rows
		bytes += f.Bytes
	}
	return rows, bytes
}

// A Backup is one that a schedule has made.
type Backup struct {
	Path string `json:"path"`
	Label
	// Damage says which file is missing or has lost its size since.
	Damage string `json:"damage,omitempty"`
}

// List returns those in a directory, by host and oldest first. One that has been renamed is the operator's, and is left out.
func List(dir string) ([]Backup, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found := []Backup{}
	for _, entry := range entries {
		b := Backup{Path: filepath.Join(dir, entry.Name())}
		text, err := os.ReadFile(filepath.Join(b.Path, labelFile))
		if err == nil {
			err = json.Unmarshal(text, &b.Label)
		}
		if err == nil && entry.IsDir() && b.Format == labelFormat && b.dirName() == entry.Name() {
			b.Damage = b.damage()
			found = append(found, b)
		}
	}
	slices.SortFunc(found, func(a, b Backup) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Serial, b.Serial)) })
	return found, nil
}

func (b Backup) damage() string {
	for _, f := range b.Files {
		info, err := os.Stat(filepath.Join(b.Path, f.Name))
		if err != nil || info.Size() != f.Bytes {
			return f.Name + " is missing or has changed"
		}
	}
	return ""
}

// surplus returns which of a host's backups, oldest first, may go. Those of an earlier origin may be all that is left of
// a cluster that was wiped. So they all stay until the present origin has its full number, and the last of each for ever.
func surplus(own []Backup, present Origin, keep int) (old []Backup) {
	kept := map[Origin]int{}
	sound := 0
	for _, b := range own {
		if b.Origin == present && b.Damage == "" {
			sound++
		}
	}
	for _, b := range slices.Backward(own) {
		room := keep
		if b.Origin != present && sound >= keep {
			room = 1
		}
		switch {
		case kept[b.Origin] >= room:
			old = append(old, b)
		case b.Damage == "":
			kept[b.Origin]++
		}
	}
	return old
}
