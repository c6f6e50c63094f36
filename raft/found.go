package raft

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"

	"kiln/ovsdb"
)

const foundingPause = 100 * time.Millisecond

// found returns once the member belongs to a cluster, or ctx has ended.
func (m *Member) found(ctx context.Context) error {
	for self := m.disk.identity(); self.ClusterID.IsZero() && ctx.Err() == nil; self = m.disk.identity() {
		var err error
		if self.Founders, self.ClusterID, err = m.meetFounders(ctx, self); err == nil {
			m.log.Info("founding a cluster", "id", self.ClusterID, "members", len(self.Founders))
			return m.disk.save(self)
		}
		m.standing.unlinked(err.Error())
		pause(ctx, foundingPause)
	}
	return nil
}

// meetFounders derives the cluster's id from the ids of all founders' data
// directories. So each finds the same one without a vote, and a member whose
// directory was wiped can never take itself for a founder again.
func (m *Member) meetFounders(ctx context.Context, self identity) (founders map[string]string, cluster ovsdb.UUID, err error) {
	if !m.config.Addr.IsValid() {
		return map[string]string{self.Name: portless}, ovsdb.NewUUID(), nil
	}
	if len(m.config.Peers) == 0 {
		return nil, cluster, errors.New("waiting to be joined to a cluster; to found one, set raft-peers")
	}
	founders = map[string]string{}
	hash := sha256.New()
	var peers []greeting
	for _, name := range slices.Sorted(maps.Keys(m.config.Peers)) {
		founders[name] = m.config.Peers[name].String()
		peer, err := m.network.probe(ctx, founders[name])
		if err != nil {
			return nil, cluster, fmt.Errorf("founding the cluster needs every peer, and %s does not answer: %w", name, err)
		}
		if peer.Name != name {
			return nil, cluster, fmt.Errorf("raft-peers has %s at %s, but the member there is %s", name, founders[name], peer.Name)
		}
		fmt.Fprintln(hash, name, founders[name], peer.ServerID)
		peers = append(peers, peer)
	}
	cluster = ovsdb.UUID(hash.Sum(nil))
	for _, peer := range peers {
		if !peer.ClusterID.IsZero() && peer.ClusterID != cluster {
			return nil, cluster, fmt.Errorf("%s already belongs to cluster %v, so this member waits to be joined to it", peer.Name, peer.ClusterID)
		}
	}
	return founders, cluster, nil
}

func configurationOf(members map[string]string) (c hraft.Configuration) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		c.Servers = append(c.Servers, hraft.Server{ID: hraft.ServerID(name), Address: hraft.ServerAddress(members[name])})
	}
	return c
}
