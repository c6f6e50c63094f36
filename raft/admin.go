package raft

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"
)

const adminPatience = 30 * time.Second

type verb string

const (
	// verbState and verbJoin are for the member that is asked, the rest for the leader.
	verbState    verb = "state"
	verbJoin     verb = "join"
	verbAdmit    verb = "admit"
	verbRemove   verb = "remove"
	verbTransfer verb = "transfer"
)

// An order is one request on a connection of the purpose forAdmin.
type order struct {
	Verb    verb   `json:"verb"`
	Name    string `json:"name,omitempty"`
	Address string `json:"address,omitempty"`
}

type receipt struct {
	Error string       `json:"error,omitempty"`
	State *MemberState `json:"state,omitempty"`
	// Disowns means that a leader does not count the asker as a member.
	Disowns bool `json:"disowns,omitempty"`
}

func (m *Member) acceptOrder(ctx context.Context, conn net.Conn, peer greeting) {
	const maxOrder = 4096
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	var o order
	if errors.Join(conn.SetDeadline(time.Now().Add(adminPatience)), json.NewDecoder(io.LimitReader(conn, maxOrder)).Decode(&o)) != nil {
		return
	}
	var err error
	switch self := m.disk.identity(); {
	case o.Verb == verbState:
	case o.Verb == verbJoin:
		err = m.joinThrough(ctx, o.Address)
	case peer.ClusterID != self.ClusterID && (o.Verb != verbAdmit || !peer.ClusterID.IsZero()):
		err = fmt.Errorf("%s belongs to another cluster", self.Name)
	default:
		err = m.obey(ctx, o)
	}
	reply := receipt{State: new(m.State())}
	reply.Disowns = m.leadership.Load() != nil && !m.Knows(peer.Name)
	if err != nil {
		reply.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(reply)
}

func (m *Member) send(ctx context.Context, to string, o order) (*MemberState, error) {
	conn, _, err := m.network.dial(ctx, to, greeting{Purpose: forAdmin})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var reply receipt
	if err := errors.Join(json.NewEncoder(conn).Encode(o), json.NewDecoder(conn).Decode(&reply)); err != nil || reply.State == nil {
		return nil, fmt.Errorf("%s does not answer: %w", to, cmp.Or(context.Cause(ctx), err))
	}
	if reply.State.disowns = reply.Disowns; reply.Error != "" {
		return reply.State, errors.New(reply.Error)
	}
	return reply.State, nil
}

// obey carries an order out if this member leads, and otherwise passes it on.
func (m *Member) obey(ctx context.Context, o order) error {
	r := m.raft.Load()
	if r == nil {
		return errors.New("this member belongs to no cluster")
	}
	for ctx.Err() == nil {
		switch now := reignOf(r); {
		case m.leadership.Load() != nil && o.Verb == verbRemove && o.Name == m.disk.identity().Name && len(membersOf(r)) > 1:
			if err := m.transfer(ctx, r, ""); err != nil {
				return err
			}
		case m.leadership.Load() != nil:
			return m.decide(ctx, r, o)
		case now.leader != "" && string(now.leader) != m.disk.identity().Name:
			if state, err := m.send(ctx, string(now.address), o); state != nil && state.ClusterID == m.disk.identity().ClusterID {
				return err
			}
		}
		pause(ctx, retryPause)
	}
	return errors.New("no leader can be reached; a majority of the members must be running")
}

func (m *Member) decide(ctx context.Context, r *hraft.Raft, o order) error {
	members := membersOf(r)
	at := slices.IndexFunc(members, func(s hraft.Server) bool { return string(s.ID) == o.Name })
	switch {
	case o.Verb == verbAdmit:
		return m.admit(ctx, r, o, at >= 0)
	case at < 0 && (o.Name != "" || o.Verb != verbTransfer):
		return fmt.Errorf("the cluster has no member %q", o.Name)
	case o.Verb == verbTransfer:
		return m.transfer(ctx, r, o.Name)
	case o.Verb != verbRemove:
		return fmt.Errorf("this kiln does not know the order %q", o.Verb)
	}
	voters, running := 0, 0
	for _, s := range m.Survey(ctx).Members {
		if s.Voter && s.Name != o.Name {
			if voters++; s.keepsUp(m.disk.identity().ClusterID) {
				running++
			}
		}
	}
	if running <= voters/2 {
		return fmt.Errorf("without %s, only %d of %d voters would be working, which is no majority", o.Name, running, voters)
	}
	m.log.Info("removing a member", "member", o.Name)
	return await(ctx, r.RemoveServer(hraft.ServerID(o.Name), 0, 0))
}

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
		if slices.ContainsFunc(m.Survey(ctx).Members, func(s MemberState) bool { return s.Name == o.Name && s.keepsUp(m.disk.identity().ClusterID) }) {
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

func (m *Member) transfer(ctx context.Context, r *hraft.Raft, to string) error {
	self := m.disk.identity().Name
	if to == self {
		return nil
	}
	for _, s := range m.Survey(ctx).Members {
		if s.Voter && s.keepsUp(m.disk.identity().ClusterID) && s.Name != self && (to == "" || s.Name == to) {
			return await(ctx, r.LeadershipTransferToServer(hraft.ServerID(s.Name), hraft.ServerAddress(s.Address)))
		}
	}
	return errors.New("no such other member is working and has a vote")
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
		return fmt.Errorf("%s holds the data of cluster %v; to join another, start it with an empty data-dir and without raft-peers", self.Name, self.ClusterID)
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
	state, err := m.send(ctx, address, order{Verb: verbJoin, Address: string(m.network.address)})
	if err != nil {
		return "", err
	}
	return state.Name, nil
}

// Remove takes a member out of the cluster, unless that would leave no working
// majority. With no name, it is this one.
func (m *Member) Remove(ctx context.Context, name string) error {
	return m.obey(ctx, order{Verb: verbRemove, Name: cmp.Or(name, m.disk.identity().Name)})
}

// Transfer makes a member the leader. With no name, it is any other.
func (m *Member) Transfer(ctx context.Context, name string) error {
	return m.obey(ctx, order{Verb: verbTransfer, Name: name})
}

// Compact takes a snapshot now, and drops the log before it.
func (m *Member) Compact(ctx context.Context) error {
	r := m.raft.Load()
	if r == nil {
		return errors.New("this member belongs to no cluster")
	}
	// The usual tail of the log may be most of what is to be freed.
	const shortTail = 64
	m.compacting.Lock()
	defer m.compacting.Unlock()
	usual := r.ReloadableConfig()
	short := usual
	short.TrailingLogs = min(usual.TrailingLogs, shortTail)
	if err := r.ReloadConfig(short); err != nil {
		return err
	}
	defer func() { _ = r.ReloadConfig(usual) }() // it was valid before
	if err := await(ctx, r.Snapshot()); !errors.Is(err, hraft.ErrNothingNewToSnapshot) {
		return err
	}
	return nil
}
