package inpod

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"kiln/agent"
	"kiln/agent/objects"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/wait"
	"kiln/raft"
)

// memberLabel draws a central Pod back to its disk. A kubelet cannot give its own Node a label with this prefix.
const memberLabel = "node-restriction.kubernetes.io/kiln-central"

// errLeave is an ErrRestart before which the data is set aside.
var errLeave = fmt.Errorf("%w: this member was removed while it was away", ErrRestart)

type podObject struct {
	Spec struct {
		NodeName string `json:"nodeName"`
	} `json:"spec"`
	Status struct {
		Phase  string     `json:"phase"`
		HostIP netip.Addr `json:"hostIP"`
	} `json:"status"`
}

// A membership keeps a central Pod in the Raft cluster, and as its leader keeps that cluster to the Pods.
type membership struct {
	*pod
	agent.Parts
	// places has the central Pods' addresses. It is nil while they cannot be listed.
	places atomic.Pointer[members]
	last   step
	since  time.Time
	// labelled is the record's members when the labels were last put right.
	labelled string
}

// keepMembership returns when ctx ends, or with an ErrRestart.
func (p *pod) keepMembership(ctx context.Context, parts agent.Parts) (ending error) {
	m := &membership{pod: p, Parts: parts}
	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	follower.Go(func() { m.followPods(ctx) })
	p.repeat(ctx, "the database's members", func() error {
		err := m.round(ctx)
		if errors.Is(err, ErrRestart) {
			ending = err
			stop()
		}
		return err
	})
	if ending == nil {
		m.leaveIfScaledDown(context.WithoutCancel(ctx))
	}
	return ending
}

// leaveIfScaledDown gives up the vote of a Pod that ends for good. Two of three that just stopped would take the majority along.
func (m *membership) leaveIfScaledDown(ctx context.Context) {
	const askPatience, leavePatience = 2 * time.Second, 20 * time.Second
	var set struct {
		Spec struct {
			Replicas int `json:"replicas"`
		} `json:"spec"`
	}
	asking, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	err := m.client.Get(asking, "/apis/apps/v1/namespaces/"+m.namespace+"/statefulsets/kiln-central", &set)
	index, _ := strconv.Atoi(strings.TrimPrefix(os.Getenv("POD_NAME"), "kiln-central-"))
	if err != nil || set.Spec.Replicas == 0 || index < set.Spec.Replicas {
		return
	}
	leaving, cancel := context.WithTimeout(ctx, leavePatience)
	defer cancel()
	// Another's leaving may change the leader meanwhile.
	for m.Member.Knows(memberName(m.node)) {
		err := m.Member.Remove(leaving, "")
		if err == nil {
			m.Log.Info("left the cluster, as the StatefulSet has been scaled down")
			return
		}
		if !wait.Pause(leaving, retryPause/4) || !m.Member.State().Connected {
			m.Log.Warn("stopping without having left the cluster", "cause", err)
			return
		}
	}
}

func (m *membership) followPods(ctx context.Context) {
	only := url.Values{"labelSelector": {"app.kubernetes.io/name=kiln,app.kubernetes.io/component=central"}}
	kubernetes.Follow(ctx, m.client, m.path("pods", ""), only, func(found map[string]podObject, err error) {
		m.report("the central Pods", err)
		if err != nil {
			m.places.Store(nil)
			return
		}
		places := members{}
		for _, pod := range found {
			hasEnded := pod.Status.Phase == "Failed" || pod.Status.Phase == "Succeeded"
			if pod.Spec.NodeName != "" && !hasEnded && !places[pod.Spec.NodeName].IsValid() {
				places[pod.Spec.NodeName] = pod.Status.HostIP
			}
		}
		m.places.Store(&places)
	})
}

func (m *membership) round(ctx context.Context) error {
	places := m.places.Load()
	if places == nil {
		m.last = step{}
		return nil
	}
	seen := m.record.Load()
	s := m.observe(ctx, *places, seen.Data)
	next := s.next()
	if next != m.last {
		m.last = next
		m.since = time.Now()
	}
	if time.Since(m.since) < next.after {
		return nil
	}
	if next.fault != "" {
		return errors.New(next.fault)
	}
	return unlessConflict(m.take(ctx, next, s, seen))
}

func (m *membership) observe(ctx context.Context, places members, data recordData) situation {
	s := situation{record: data, peers: map[string]peer{}, isPrecious: len(m.Chart.NBListen) > 0}
	s.self = peerOf(m.node, m.address, m.Member.State())
	status := m.Member.Status()
	s.isLeader = status.State == "leader" && s.self.isConnected
	s.raftMembers = members{}
	for name, address := range status.Members {
		at, _ := netip.ParseAddrPort(address)
		s.raftMembers[strings.TrimPrefix(name, memberPrefix)] = at.Addr()
	}
	if s.isLeader {
		// A cluster of one may have an address from before.
		s.raftMembers[m.node] = m.address
	}
	for node, address := range places {
		s.peers[node] = peer{node: node, address: address}
		// While all is well, nobody is asked.
		if node == m.node || !address.IsValid() || s.self.isConnected && data.Members != "" {
			continue
		}
		state, err := m.Member.Ask(ctx, netip.AddrPortFrom(address, raftPort).String())
		if err == nil {
			s.peers[node] = peerOf(node, address, state)
		}
	}
	s.peers[m.node] = s.self
	return s
}

func peerOf(node string, address netip.Addr, state raft.MemberState) peer {
	p := peer{node: node, address: address, answers: true, lastIndex: state.Last, isConnected: state.Connected}
	if !state.ClusterID.IsZero() {
		p.cluster = state.ClusterID.String()
	}
	return p
}

func (m *membership) take(ctx context.Context, next step, s situation, seen *record) error {
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	data := seen.Data
	switch next.action {
	case stay:
		if s.isLeader {
			return m.labelNodes(ctx, s.raftMembers)
		}
	case join:
		_, err := m.Member.Join(ctx, netip.AddrPortFrom(s.peers[next.node].address, raftPort).String())
		return err
	case publish:
		data.Cluster = s.self.cluster
		data.Members = s.raftMembers.String()
		return m.changeRecord(ctx, seen, data)
	case remove:
		return m.Member.Remove(ctx, memberName(next.node))
	case leave:
		return errLeave
	case restart:
		return fmt.Errorf("%w: the record names another cluster", ErrRestart)
	case found:
		data.Cluster = ""
		data.Former = s.self.cluster
		data.Members = members{m.node: m.address}.String()
		if err := m.changeRecord(ctx, seen, data); err != nil {
			return err
		}
		return fmt.Errorf("%w: this Pod founds the cluster", ErrRestart)
	}
	return nil
}

// labelNodes visits all Nodes, but only when the members have changed.
func (m *membership) labelNodes(ctx context.Context, all members) (failures error) {
	view := m.Objects.View()
	if !view.Current || m.labelled == all.String() {
		return nil
	}
	for _, node := range objects.ListOf[*objects.Node](view, objects.KindNode) {
		_, isMember := all[node.Name]
		if isMember == (node.Labels[memberLabel] != "") {
			continue
		}
		var patch struct {
			Metadata struct {
				Labels map[string]*string `json:"labels"`
			} `json:"metadata"`
		}
		patch.Metadata.Labels = map[string]*string{memberLabel: nil}
		if isMember {
			patch.Metadata.Labels[memberLabel] = new("true")
		}
		failures = errors.Join(failures, m.client.Patch(ctx, "/api/v1/nodes/"+node.Name, patch, nil))
	}
	if failures == nil {
		m.labelled = all.String()
	}
	return failures
}
