package raft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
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
	reply.State.disowns = reply.Disowns
	if reply.Error != "" {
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
	// Two removals that each leave a majority may together leave none.
	m.deciding.Lock()
	defer m.deciding.Unlock()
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
			voters++
			if s.keepsUp(m.disk.identity().ClusterID) {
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

// Remove takes a member out of the cluster, unless that would leave no working
// majority. With no name, it is this one.
func (m *Member) Remove(ctx context.Context, name string) error {
	return m.obey(ctx, order{Verb: verbRemove, Name: cmp.Or(name, m.disk.identity().Name)})
}

// Transfer makes a member the leader. With no name, it is any other.
func (m *Member) Transfer(ctx context.Context, name string) error {
	return m.obey(ctx, order{Verb: verbTransfer, Name: name})
}
