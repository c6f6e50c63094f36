package raft

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	hraft "github.com/hashicorp/raft"

	"kiln/ovsdb"
)

const surveyPatience = 1500 * time.Millisecond

// MemberState is what one member says of itself.
type MemberState struct {
	Name     string     `json:"name"`
	Address  string     `json:"address"`
	ServerID ovsdb.UUID `json:"serverID,omitzero"`
	// Role is leader, follower, candidate, waiting or unreachable.
	Role      string     `json:"role"`
	Voter     bool       `json:"voter"`
	Connected bool       `json:"connected"`
	ClusterID ovsdb.UUID `json:"clusterID,omitzero"`
	Term      uint64     `json:"term"`
	// The indexes of the Raft log. Lag is how many the leader has applied beyond this member.
	First     uint64 `json:"firstIndex"`
	Last      uint64 `json:"lastIndex"`
	Committed uint64 `json:"commitIndex"`
	Applied   uint64 `json:"appliedIndex"`
	Lag       uint64 `json:"lag"`
	// LastContact is the milliseconds since it heard from a leader, or -1.
	LastContact int64 `json:"lastContactMs"`
	// Schemas has the version of each database that its program would serve.
	Schemas map[string]string `json:"schemas,omitempty"`
	Problem string            `json:"problem,omitempty"`

	disowns bool
}

// keepsUp reports whether a member of the cluster hears its leader. Unlike
// Connected, that holds from the first moment of a new term.
func (s MemberState) keepsUp(cluster ovsdb.UUID) bool {
	return s.ClusterID == cluster && s.LastContact >= 0 && s.LastContact < ElectionTimeout.Milliseconds()
}

// Survey is the cluster as its members report it.
type Survey struct {
	Status
	Self    string        `json:"self"`
	Members []MemberState `json:"members"`
	// Problems say in plain words what is wrong, and what to do.
	Problems []string `json:"problems"`
}

// State returns what the member says of itself.
func (m *Member) State() MemberState {
	self, status := m.disk.identity(), m.Status()
	s := MemberState{
		Name: self.Name, Address: string(m.network.address), ServerID: self.ServerID, ClusterID: self.ClusterID,
		Role: status.State, Term: status.Term, LastContact: -1, Schemas: m.config.Schemas,
	}
	s.Connected, s.Problem = m.standing.get()
	if r := m.raft.Load(); r != nil {
		s.First, _ = m.disk.logs.FirstIndex()
		s.Last, s.Committed, s.Applied = r.LastIndex(), r.CommitIndex(), r.AppliedIndex()
		if r.State() == hraft.Leader {
			s.LastContact = 0
		} else if contact := r.LastContact(); !contact.IsZero() {
			s.LastContact = time.Since(contact).Milliseconds()
		}
	}
	return s
}

// Survey asks every member how it is.
func (m *Member) Survey(ctx context.Context) Survey {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	own := m.State()
	survey := Survey{Status: m.Status(), Self: own.Name, Problems: []string{}}
	var servers []hraft.Server
	if r := m.raft.Load(); r != nil {
		servers = membersOf(r)
	}
	survey.Members = make([]MemberState, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() {
			s := own
			if string(server.ID) != own.Name {
				s = m.ask(ctx, server, own.ClusterID)
			}
			s.Name, s.Address, s.Voter = string(server.ID), string(server.Address), server.Suffrage == hraft.Voter
			survey.Members[i] = s
		})
	}
	asking.Wait()
	survey.judge(own)
	return survey
}

// Ask returns what the member at an address says of itself. It need not be of this cluster.
func (m *Member) Ask(ctx context.Context, address string) (MemberState, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	state, err := m.send(ctx, address, order{Verb: verbState})
	if err != nil {
		return MemberState{}, err
	}
	return *state, nil
}

func (m *Member) ask(ctx context.Context, server hraft.Server, cluster ovsdb.UUID) MemberState {
	s, err := m.send(ctx, string(server.Address), order{Verb: verbState})
	switch {
	case err != nil:
		return MemberState{
			Role: "unreachable", LastContact: -1, Problem: fmt.Sprintf("it cannot be reached: start it, or `kiln cluster remove %s` (%v)",
				server.ID, err),
		}
	case s.ClusterID.IsZero():
		s.Problem = fmt.Sprintf("it has lost its data: run `kiln cluster join %s` here", server.Address)
	case s.ClusterID != cluster:
		s.Connected = false
		s.Problem = fmt.Sprintf("it belongs to another cluster, %v: move the data-dir of whichever is outdated aside, and join it again",
			s.ClusterID)
	}
	return *s
}

func (s *Survey) judge(own MemberState) {
	if slices.ContainsFunc(s.Members, func(m MemberState) bool { return m.disowns && m.ClusterID == own.ClusterID }) {
		s.Problems = append(s.Problems, own.Name+": "+wasRemoved)
		return
	}
	var newest uint64
	voters, working, isMember := 0, 0, false
	for _, member := range s.Members {
		isMember = isMember || member.Name == own.Name
		if member.Connected {
			newest = max(newest, member.Applied)
		}
	}
	for i, member := range s.Members {
		if member.ClusterID == own.ClusterID {
			s.Members[i].Lag = newest - min(newest, member.Applied)
		}
		if member.Problem != "" {
			s.Problems = append(s.Problems, member.Name+": "+member.Problem)
		} else if !member.Voter {
			s.Problems = append(s.Problems, member.Name+": it is catching up, and has no vote yet")
		}
		if member.Voter {
			voters++
			if member.ClusterID == own.ClusterID {
				working++
			}
		}
	}
	switch {
	case !isMember:
		s.Problems = append(s.Problems, own.Name+": "+own.Problem)
	case working <= voters/2:
		s.Problems = append(s.Problems, fmt.Sprintf("only %d of %d voters are there, so nothing can be written. "+
			"If the others are gone for good, see `kiln cluster recover`", working, voters))
	}
}
