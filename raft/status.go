package raft

import (
	"strings"
	"sync"
	"time"

	"kiln/ovsdb"
	"kiln/ovsdb/store"
)

// Status is how a member sees its cluster.
type Status struct {
	// State is leader, follower or candidate, or waiting outside any cluster.
	State     string     `json:"state"`
	Leader    string     `json:"leader"`
	Term      uint64     `json:"term"`
	ClusterID ovsdb.UUID `json:"clusterID,omitzero"`
	// Members maps names to addresses.
	Members map[string]string `json:"members"`
}

// Status returns the member's present view.
func (m *Member) Status() Status {
	status := Status{State: "waiting", ClusterID: m.disk.identity().ClusterID, Members: map[string]string{}}
	if r := m.raft.Load(); r != nil {
		status.State = strings.ToLower(r.State().String())
		status.Leader = string(reignOf(r).leader)
		status.Term = r.CurrentTerm()
		for _, server := range membersOf(r) {
			status.Members[string(server.ID)] = string(server.Address)
		}
	}
	return status
}

// standing tells the store whether the member is fit to serve. Leadership is
// withdrawn at once, but clients are not sent away for a short election.
type standing struct {
	replica  *store.Replica
	identity func() identity

	mu                sync.Mutex
	connected, leader bool
	reason            string
	grace             *time.Timer
}

func (s *standing) linked(leader bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopGrace()
	s.connected, s.leader = true, leader
	s.publish()
}

func (s *standing) unlinked(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leader, s.reason = false, reason
	if s.connected && s.grace == nil {
		var grace *time.Timer
		grace = time.AfterFunc(connectedGrace, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.grace == grace {
				s.connected, s.grace = false, nil
				s.publish()
			}
		})
		s.grace = grace
	}
	s.publish()
}

func (s *standing) get() (connected bool, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connected && s.grace == nil {
		return true, ""
	}
	return false, s.reason
}

func (s *standing) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopGrace()
	s.connected, s.leader, s.reason = false, false, "the member is stopping"
	s.publish()
}

func (s *standing) stopGrace() {
	if s.grace != nil {
		s.grace.Stop()
		s.grace = nil
	}
}

func (s *standing) publish() {
	self := s.identity()
	cluster := store.Cluster{Connected: s.connected, Leader: s.leader, ClusterID: self.ClusterID, ServerID: self.ServerID}
	if !s.connected {
		cluster.Reason = s.reason
	}
	s.replica.SetCluster(cluster)
}
