package inpod

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"kiln/ovsdb"
	"kiln/raft"
)

// memberPrefix is in no Node's name. So no chassis is named as a member, which would give it full rights.
const memberPrefix = "central_"

// formerPrefix begins the name of a directory with databases that were set aside.
const formerPrefix = "former-"

func memberName(node string) string { return memberPrefix + node }

// prepareDisk makes the directory fit the record before the member opens it. Old data would else be served as current.
func (p *pod) prepareDisk(ctx context.Context) error {
	seen := p.record.Load()
	own, err := raft.ClusterIn(p.Log, p.dataDir)
	if errors.Is(err, raft.ErrUnreadable) {
		return errors.Join(p.setAside("it is damaged: "+err.Error()), errors.New("the databases were damaged"))
	}
	if err != nil {
		return err
	}
	recorded := seen.Data.members()
	switch {
	case seen.Data.Cluster == "" && recorded[p.node] == p.address:
		return p.found(ctx, seen, own)
	case own.IsZero() || len(recorded) == 0:
		return nil
	case own.String() != seen.Data.Cluster:
		return p.setAside("the cluster has gone on without this disk")
	}
	return nil
}

// found does what this Pod has claimed in the record. It can be repeated after a crash.
func (p *pod) found(ctx context.Context, claim *record, own ovsdb.UUID) (err error) {
	if own.IsZero() {
		err = raft.Found(raft.Config{Log: p.Log, Name: memberName(p.node), Dir: p.dataDir, Addr: netip.AddrPortFrom(p.address, raftPort)})
	} else if own.String() == claim.Data.Former {
		err = p.recoverAlone()
	}
	if err != nil {
		return err
	}
	own, err = raft.ClusterIn(p.Log, p.dataDir)
	if err != nil {
		return err
	}
	data := claim.Data
	data.Cluster = own.String()
	data.Former = ""
	data.AcceptLoss = ""
	return p.changeRecord(ctx, claim, data)
}

func (p *pod) recoverAlone() error {
	recovery, err := raft.OpenRecovery(p.Log, p.dataDir)
	if err != nil {
		// The next attempt founds an empty cluster.
		return errors.Join(err, p.setAside("it cannot be recovered"))
	}
	p.Log.Warn("going on from this Pod's data alone", "index", recovery.LastIndex, "written", recovery.LastWrite)
	return errors.Join(recovery.Commit(), recovery.Close())
}

// setAside keeps the newest few, so that a Pod which moves to and fro does not fill the disk.
func (p *pod) setAside(cause string) error {
	const kept = 3
	from, err := raft.SetAside(p.dataDir)
	if err != nil {
		return err
	}
	to := filepath.Join(p.dataDir, formerPrefix+time.Now().UTC().Format("20060102T150405.000Z"))
	if err := os.Rename(from, to); err != nil {
		return fmt.Errorf("set the databases aside: %w", err)
	}
	p.Log.Warn("the databases are set aside", "cause", cause, "to", to)
	all, _ := filepath.Glob(filepath.Join(p.dataDir, formerPrefix+"*"))
	slices.Sort(all)
	for _, old := range all[:max(0, len(all)-kept)] {
		err = errors.Join(err, os.RemoveAll(old))
	}
	return err
}
