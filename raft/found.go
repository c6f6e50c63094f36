package raft

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	hraft "github.com/hashicorp/raft"

	"kiln/ovsdb"
)

const (
	foundingPause = 100 * time.Millisecond
	// listenFirst is long enough for any running member of an older cluster to call.
	listenFirst = 2*ElectionTimeout + 2*foundingPause
)

// Found makes a directory that of a cluster of one. With raft-peers, a member that had lost its data would found another.
func Found(config Config) error {
	d, err := openDisk(config)
	if err != nil {
		return err
	}
	self := d.identity()
	if !self.ClusterID.IsZero() {
		return errors.Join(fmt.Errorf("%s belongs to a cluster already", config.Dir), d.close())
	}
	self.Founders = map[string]string{self.Name: config.Addr.String()}
	self.ClusterID = ovsdb.NewUUID()
	return errors.Join(d.save(self), d.close())
}

// found returns once the member belongs to a cluster, or ctx has ended.
func (m *Member) found(ctx context.Context) error {
	for ctx.Err() == nil {
		if len(m.config.Join) > 0 && m.disk.identity().ClusterID.IsZero() {
			m.tryJoining(ctx)
			continue
		}
		if belongs, err := m.tryFounding(ctx); belongs {
			return err
		}
		pause(ctx, foundingPause)
	}
	return nil
}

func (m *Member) tryJoining(ctx context.Context) {
	const joinPause = time.Second
	var failures []string
	for _, address := range m.config.Join {
		joining, cancel := context.WithTimeout(ctx, adminPatience)
		err := m.joinThrough(joining, address.String())
		cancel()
		if err == nil {
			m.log.Info("joined a cluster", "through", address)
			return
		}
		failures = append(failures, strings.ReplaceAll(err.Error(), "\n", ": "))
	}
	m.standing.unlinked("it has no data, and cannot join by raft-join: " + strings.Join(failures, "; "))
	pause(ctx, joinPause)
}

func (m *Member) tryFounding(ctx context.Context) (belongs bool, err error) {
	m.founding.Lock()
	defer m.founding.Unlock()
	self := m.disk.identity()
	if !self.ClusterID.IsZero() {
		return true, nil
	}
	if self.Founders, self.ClusterID, err = m.meetFounders(ctx, self); err != nil {
		m.standing.unlinked(err.Error())
		return false, nil
	}
	m.log.Info("founding a cluster", "id", self.ClusterID, "members", len(self.Founders))
	return true, m.disk.save(self)
}

// meetFounders derives the cluster's id from the ids of all founders' data
// directories. So each finds the same one without a vote, and a member whose
// directory was wiped can never take itself for a founder again.
func (m *Member) meetFounders(ctx context.Context, self identity) (founders map[string]string, cluster ovsdb.UUID, err error) {
	if !m.config.Addr.IsValid() {
		return map[string]string{self.Name: portless}, ovsdb.NewUUID(), nil
	}
	if len(m.config.Peers) == 0 {
		return nil, cluster, errors.New("it has no data: run `kiln cluster join IP:PORT` with a member's address, " +
			"or set raft-peers to found a cluster")
	}
	founders = map[string]string{}
	hash := sha256.New()
	var peers []greeting
	for _, name := range slices.Sorted(maps.Keys(m.config.Peers)) {
		founders[name] = m.config.Peers[name].String()
		peer, err := m.network.probe(ctx, founders[name])
		if err != nil {
			return nil, cluster, fmt.Errorf("founding the cluster needs every peer, and %s does not answer (%w); "+
				"if the cluster exists already, run `kiln cluster join` with a member's address", name, err)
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
			return nil, cluster, fmt.Errorf("%s already belongs to cluster %v, and this member has no data: run `kiln cluster join %s`",
				peer.Name, peer.ClusterID, founders[peer.Name])
		}
	}
	// raft-peers may be from before the cluster grew, and name no member that has data.
	if other := m.network.claimant.Load(); other != nil && other.ClusterID != cluster {
		return nil, cluster, fmt.Errorf("%s counts this member in cluster %v, but it has no data: "+
			"run `kiln cluster join` with a member's address", other.Name, other.ClusterID)
	}
	if time.Since(m.opened) < listenFirst && !slices.ContainsFunc(peers, func(g greeting) bool { return g.ClusterID == cluster }) {
		return nil, cluster, errors.New("making sure that no older cluster counts on this member, before founding one")
	}
	return founders, cluster, nil
}

func configurationOf(members map[string]string) (c hraft.Configuration) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		c.Servers = append(c.Servers, hraft.Server{ID: hraft.ServerID(name), Address: hraft.ServerAddress(members[name])})
	}
	return c
}
