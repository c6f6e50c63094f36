package raft

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	hraft "github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"kiln/ovsdb"
)

const (
	// identityFormat stands for the whole directory. Format 1 has no journal, and gets one when it is opened.
	identityFormat = 2
	identityKey    = "kiln.member"
	logFile        = "raft.db"
	snapshotDir    = "snapshots"
	keptSnapshots  = 2
	cachedEntries  = 32 // few, as each may be a whole part
)

// Files are all that a member keeps in its directory, but for what it has set aside as damaged.
var Files = []string{snapshotDir, journalFile, logFile}

// HasData reports whether a member has used a directory.
func HasData(dir string) bool {
	return slices.ContainsFunc(Files, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

// identity is who a member is. It is stored beside the log.
type identity struct {
	Format   int        `json:"format"`
	Name     string     `json:"name"`
	ServerID ovsdb.UUID `json:"serverID"`
	// ClusterID is zero until the member founds or joins a cluster.
	ClusterID ovsdb.UUID `json:"clusterID"`
	// Joining keeps a member that came with no data from voting until it has caught up.
	Joining bool `json:"joining,omitempty"`
	// Founders maps the first members to their addresses, if this was one.
	Founders map[string]string `json:"founders,omitempty"`
	// Checksum is that of the stored text without it.
	Checksum string `json:"checksum,omitempty"`
}

type disk struct {
	bolt      *raftboltdb.BoltStore
	journal   *journal
	logs      hraft.LogStore
	stable    checkedStable
	snapshots hraft.SnapshotStore
	self      atomic.Pointer[identity]
	// failed gets the first reason why the member must stop.
	failed chan error
}

func openDisk(config Config) (*disk, error) {
	// The library would open its snapshots to other users.
	if err := os.MkdirAll(filepath.Join(config.Dir, snapshotDir), 0o700); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	path := filepath.Join(config.Dir, logFile)
	if err := walkPages(path, config.isRecovery); err != nil {
		return nil, fmt.Errorf("open %s: %w", config.Dir, err)
	}
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path:        path,
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s %w", config.Dir, ErrInUse)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	d := &disk{bolt: bolt, stable: checkedStable{bolt}, failed: make(chan error, 1)}
	if err := cmp.Or(SyncDirectories(config.Dir, filepath.Dir(filepath.Clean(config.Dir))), d.load(config)); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", config.Dir, err), bolt.Close())
	}
	return d, nil
}

// SyncDirectories makes new names durable. bbolt syncs only its file's content, and a member
// that lost the file in a power cut would have forgotten its vote.
func SyncDirectories(paths ...string) error {
	for _, path := range paths {
		// One that may not be read was not made here.
		if dir, err := os.Open(path); err == nil {
			if err := errors.Join(dir.Sync(), dir.Close()); err != nil && !errors.Is(err, syscall.EINVAL) {
				return err
			}
		}
	}
	return nil
}

func (d *disk) load(config Config) (err error) {
	if d.journal, err = readJournal(config.Dir, d.bolt, d.stable, config.isRecovery); err != nil {
		return err
	}
	if d.logs, err = hraft.NewLogCache(cachedEntries, checkedLog{d.journal, d.fail}); err != nil {
		return err
	}
	if d.snapshots, err = hraft.NewFileSnapshotStoreWithLogger(config.Dir, keptSnapshots, libraryLogger(config.Log)); err != nil {
		return err
	}
	if err := d.verify(config.Dir); err != nil {
		return err
	}
	// The library never takes up or removes a snapshot that a crash interrupted.
	unfinished, _ := fs.Glob(os.DirFS(config.Dir), snapshotDir+"/*.tmp")
	for _, name := range unfinished {
		if err := os.RemoveAll(filepath.Join(config.Dir, name)); err != nil {
			return err
		}
	}
	text, err := d.bolt.Get([]byte(identityKey))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		if snapshots, err := d.snapshots.List(); err != nil || len(snapshots) > 0 {
			return errors.Join(fmt.Errorf("there are snapshots, but %s has lost its content: %w", logFile, errDamaged), err)
		}
		return d.prepare(identity{Name: config.Name, ServerID: ovsdb.NewUUID()})
	}
	if err != nil {
		return err
	}
	stored, err := decodeIdentity(text)
	if err != nil {
		return err
	}
	if stored.ClusterID.IsZero() {
		stored.Name = config.Name
	} else if config.Name != "" && stored.Name != config.Name {
		config.Log.Warn("the stored name of this member wins over the configured one", "stored", stored.Name, "configured", config.Name)
	}
	d.self.Store(&stored)
	if config.isRecovery {
		return nil
	}
	return d.prepare(stored)
}

// prepare brings the directory to the present format. The identity goes first, so
// that an older kiln refuses the directory before the journal has anything for it to miss.
func (d *disk) prepare(self identity) error {
	if self.Format != identityFormat {
		self.Format = identityFormat
		if err := d.save(self); err != nil {
			return err
		}
	}
	if err := d.stable.seal(); err != nil {
		return err
	}
	return d.journal.open()
}

func (d *disk) fail(err error) {
	select {
	case d.failed <- err:
	default:
	}
}

func (d *disk) identity() identity { return *d.self.Load() }

func (d *disk) save(id identity) error {
	err := d.bolt.Set([]byte(identityKey), id.encode())
	if err == nil {
		d.self.Store(&id)
	}
	return err
}

// bootstrap writes a founder's first membership, unless it has done so before.
func (d *disk) bootstrap(c *hraft.Config, t hraft.Transport) error {
	founders := d.identity().Founders
	started, err := hraft.HasExistingState(d.logs, d.stable, d.snapshots)
	if err != nil || started || len(founders) == 0 {
		return err
	}
	return hraft.BootstrapCluster(c, d.logs, d.stable, d.snapshots, t, configurationOf(founders))
}

func (d *disk) close() error { return errors.Join(d.journal.close(), d.bolt.Close()) }
