package raft

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	hraft "github.com/hashicorp/raft"

	"kiln/ovsdb"
	"kiln/ovsdb/store"
)

// Recovery is a stopped member that is about to become a cluster of its own.
type Recovery struct {
	Name string
	// LastIndex and LastWrite describe the newest entry that the member has.
	LastIndex uint64
	LastWrite time.Time

	disk *disk
	log  *slog.Logger
}

// OpenRecovery opens a stopped member's directory, and changes nothing.
func OpenRecovery(log *slog.Logger, dir string) (*Recovery, error) {
	if _, err := os.Stat(filepath.Join(dir, logFile)); err != nil {
		return nil, fmt.Errorf("%s holds no member: %w", dir, err)
	}
	d, err := openDisk(Config{Log: log, Dir: dir, isRecovery: true})
	if err != nil {
		return nil, err
	}
	r := &Recovery{Name: d.identity().Name, disk: d, log: log}
	if self := d.identity(); self.ClusterID.IsZero() || self.Joining {
		return nil, errors.Join(fmt.Errorf("the member in %s never caught up with a cluster, so it has nothing to recover", dir), d.close())
	}
	var last hraft.Log
	r.LastIndex, _ = d.logs.LastIndex()
	if d.logs.GetLog(r.LastIndex, &last) == nil {
		r.LastWrite = last.AppendedAt
	}
	return r, nil
}

// Close closes the directory.
func (r *Recovery) Close() error { return r.disk.close() }

// Commit makes the member the only one of a new cluster, with all that its log holds.
func (r *Recovery) Commit() error {
	// The new id comes first: from here on, the old members can never reach this one.
	self := r.disk.identity()
	self.ClusterID, self.Founders = ovsdb.NewUUID(), nil
	if err := r.disk.save(self); err != nil {
		return err
	}
	_, replica := store.New()
	machine := newStateMachine(replica)
	machine.leap = true
	c := hraft.DefaultConfig()
	c.LocalID = hraft.ServerID(self.Name)
	c.Logger = libraryLogger(r.log)
	_, transport := hraft.NewInmemTransport(portless)
	err := hraft.RecoverCluster(c, machine, r.disk.logs, r.disk.stable, r.disk.snapshots, transport,
		configurationOf(map[string]string{self.Name: portless}))
	if err != nil {
		return err
	}
	return r.disk.journal.mend()
}
