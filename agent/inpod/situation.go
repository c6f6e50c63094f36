package inpod

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// settleTime is how long a member must be missing before others go on without it. A Pod that is replaced is back sooner.
const settleTime = 15 * time.Second

// A peer is a central Pod, this one included.
type peer struct {
	node    string
	address netip.Addr
	// answers is false for a Pod that is starting, or whose Node is down.
	answers bool
	// cluster is empty without data.
	cluster   string
	lastIndex uint64
	// isConnected means that it hears a leader, which counts it as a member.
	isConnected bool
}

// A situation is what a central Pod knows in one round.
type situation struct {
	self peer
	// peers has all central Pods that have a Node.
	peers  map[string]peer
	record recordData
	// raftMembers are those in this Pod's own log.
	raftMembers members
	isLeader    bool
	// isPrecious means that others write the Northbound, whose rows the objects cannot bring back.
	isPrecious bool
}

type action int

const (
	stay action = iota
	// join asks the member on the step's node.
	join
	// publish writes this leader's cluster into the record.
	publish
	// remove takes the member on the step's node out.
	remove
	// leave sets this Pod's data aside.
	leave
	// restart lets prepareDisk follow the record.
	restart
	// found claims a new cluster, which starts from this Pod's data if it has any.
	found
)

// A step is what to do next, once it has been the answer for so long.
type step struct {
	action action
	node   string
	after  time.Duration
	// fault says why the Pod stays, if that needs an operator.
	fault string
}

func (s situation) next() step {
	recorded := s.record.members()
	isOfRecord := s.self.cluster != "" && s.self.cluster == s.record.Cluster
	switch {
	case len(recorded) == 0:
		return s.withoutRecord()
	case s.self.cluster != "" && !isOfRecord, s.record.Cluster == "" && recorded[s.self.node] == s.self.address:
		return step{action: restart}
	case s.isLeader:
		return s.asLeader()
	case s.self.isConnected:
		return step{}
	}
	for _, other := range s.sorted() {
		switch {
		case !other.isConnected || other.cluster != s.record.Cluster:
		case !isOfRecord:
			return step{action: join, node: other.node}
		case recorded[s.self.node] != s.self.address:
			return step{action: leave, after: settleTime / 3}
		default:
			return step{}
		}
	}
	// The last leader may not have recorded its last change.
	all := maps.Clone(s.raftMembers)
	maps.Copy(all, recorded)
	return s.withoutLeader(all)
}

// withoutRecord is the first start, or else somebody has deleted the ConfigMap.
func (s situation) withoutRecord() step {
	if s.isLeader {
		return step{action: publish}
	}
	isEveryoneHere := true
	for _, other := range s.peers {
		if other.isConnected || other.cluster != "" && s.best("").node != s.self.node {
			return step{}
		}
		isEveryoneHere = isEveryoneHere && other.answers
	}
	// A Pod that is silent may have the data, and so may this one's fellow members.
	if !isEveryoneHere || s.self.cluster != "" {
		return step{action: found, after: 2 * settleTime}
	}
	return step{action: found}
}

func (s situation) asLeader() step {
	if s.raftMembers.String() != s.record.Members {
		return step{action: publish}
	}
	for _, node := range s.raftMembers.nodes() {
		if _, hasPod := s.peers[node]; !hasPod {
			return step{action: remove, node: node, after: settleTime}
		}
	}
	return step{}
}

// withoutLeader starts anew only if a majority is known to be lost, and no member that is merely silent could have newer data.
func (s situation) withoutLeader(recorded members) step {
	var silent []string
	present := 0
	for _, node := range recorded.nodes() {
		member, hasPod := s.peers[node]
		if hasPod && !member.answers {
			silent = append(silent, node)
		} else if hasPod && member.cluster != "" && member.cluster == s.record.Cluster && member.address == recorded[node] {
			present++
		}
	}
	isMajorityLost := present+len(silent) <= len(recorded)/2
	switch {
	case len(silent) > 0:
		const format = "there is no leader, and the central Pods on %s do not answer. If such a Node is gone for good, delete it"
		return step{after: settleTime, fault: fmt.Sprintf(format, strings.Join(silent, ", "))}
	case !isMajorityLost || s.best(s.record.Cluster).node != s.self.node:
		return step{}
	case s.isPrecious && s.record.Cluster != "" && s.record.AcceptLoss != s.record.Cluster:
		const format = "most members have lost their data or their Pods, so rows that other clients wrote to the Northbound may be lost. " +
			"Bring them back, or go on with what is left: set accept-loss to %s in the ConfigMap " + recordName
		return step{after: settleTime, fault: fmt.Sprintf(format, s.record.Cluster)}
	}
	return step{action: found, after: settleTime}
}

// best returns the Pod with the newest data of a cluster, or with an empty id of any. Without data, it is the first by name.
func (s situation) best(cluster string) peer {
	worth := func(p peer) uint64 {
		if p.cluster == "" || cluster != "" && p.cluster != cluster {
			return 0
		}
		return p.lastIndex + 1
	}
	answering := slices.DeleteFunc(s.sorted(), func(p peer) bool { return !p.answers })
	return slices.MaxFunc(answering, func(a, b peer) int { return cmp.Compare(worth(a), worth(b)) })
}

func (s situation) sorted() (list []peer) {
	for _, p := range s.peers {
		list = append(list, p)
	}
	slices.SortFunc(list, func(a, b peer) int { return cmp.Compare(a.node, b.node) })
	return list
}
