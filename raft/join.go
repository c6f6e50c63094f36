package raft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"
)

// admit adds a member without a vote, which it gets when it has caught up. One
// that returns without its data first loses the vote that it had.
func (m *Member) admit(ctx context.Context, r *hraft.Raft, o order, isKnown bool) error {
	if m.network.address == portless {
		return errors.New("this member has no raft-addr, so no other can reach it")
	}
	if peer, err := m.network.probe(ctx, o.Address); err != nil || peer.Name != o.Name {
		return errors.Join(fmt.Errorf("the leader cannot reach %s at %s", o.Name, o.Address), err)
	}
	if isKnown {
		if slices.ContainsFunc(m.Survey(ctx).Members, func(s MemberState) bool {
			return s.Name == o.Name && s.keepsUp(m.disk.identity().ClusterID)
		}) {
			return fmt.Errorf("the cluster has a working member %s already", o.Name)
		}
		if err := await(ctx, r.RemoveServer(hraft.ServerID(o.Name), 0, 0)); err != nil {
			return err
		}
	}
	m.log.Info("admitting a member", "member", o.Name, "address", o.Address)
	return await(ctx, r.AddNonvoter(hraft.ServerID(o.Name), hraft.ServerAddress(o.Address), 0, 0))
}

// promote is called for as long as a follower says that it has caught up.
func (m *Member) promote(name string) {
	r := m.raft.Load()
	configuration := r.GetConfiguration().Configuration()
	for _, s := range configuration.Servers {
		if string(s.ID) == name && s.Suffrage == hraft.Nonvoter {
			m.log.Info("a member has caught up, and gets its vote", "member", name)
			r.AddVoter(s.ID, s.Address, 0, time.Second)
		}
	}
}

// joinThrough takes this member, which must be empty, into the cluster of another.
func (m *Member) joinThrough(ctx context.Context, address string) error {
	m.founding.Lock()
	defer m.founding.Unlock()
	self := m.disk.identity()
	peer, err := m.network.probe(ctx, address)
	switch {
	case err != nil:
		return fmt.Errorf("%s does not answer: %w", address, err)
	case !self.ClusterID.IsZero():
		return fmt.Errorf("%s holds the data of cluster %v; to join another, start it with an empty data-dir and without raft-peers",
			self.Name, self.ClusterID)
	case peer.ClusterID.IsZero():
		return fmt.Errorf("neither %s nor %s belongs to a cluster; found one with raft-peers", self.Name, peer.Name)
	}
	if _, err := m.send(ctx, address, order{verbAdmit, self.Name, string(m.network.address)}); err != nil {
		return err
	}
	self.ClusterID, self.Joining = peer.ClusterID, true
	return m.disk.save(self)
}

// Join brings this member and the one at address into one cluster: whichever
// of the two is empty joins the other. It returns that one's name.
func (m *Member) Join(ctx context.Context, address string) (string, error) {
	if self := m.disk.identity(); self.ClusterID.IsZero() {
		return self.Name, m.joinThrough(ctx, address)
	}
	if m.network.address == portless {
		return "", errors.New("this member has no raft-addr, so no other can reach it")
	}
	// It may have joined by raft-join.
	peer, err := m.network.probe(ctx, address)
	if self := m.disk.identity(); err == nil && peer.ClusterID == self.ClusterID && m.Knows(self.Name) && m.Knows(peer.Name) {
		return self.Name, nil
	}
	state, err := m.send(ctx, address, order{Verb: verbJoin, Address: string(m.network.address)})
	if err != nil {
		return "", err
	}
	return state.Name, nil
}
