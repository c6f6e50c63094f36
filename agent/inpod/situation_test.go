package inpod

import (
	"net/netip"
	"strings"
	"testing"
)

func addressOf(node string) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, node[0]}) }

func membersOn(nodes string) members {
	all := members{}
	for node := range strings.FieldsSeq(nodes) {
		all[node] = addressOf(node)
	}
	return all
}

func silent(node string) peer { return peer{node: node, address: addressOf(node)} }

func blank(node string) peer { return peer{node: node, address: addressOf(node), answers: true} }

func holding(node, cluster string, index uint64) peer {
	return peer{node: node, address: addressOf(node), answers: true, cluster: cluster, lastIndex: index}
}

func connected(node string) peer {
	p := holding(node, "x", 9)
	p.isConnected = true
	return p
}

// among is the situation of the first peer, with a record of the cluster x on some Nodes.
func among(recorded string, peers ...peer) situation {
	s := situation{self: peers[0], peers: map[string]peer{}, raftMembers: members{}}
	if recorded != "" {
		s.record = recordData{Cluster: "x", Members: membersOn(recorded).String()}
	}
	for _, p := range peers {
		s.peers[p.node] = p
	}
	return s
}

func leading(raftMembers string, s situation) situation {
	s.isLeader = true
	s.raftMembers = membersOn(raftMembers)
	return s
}

func precious(accepted string, s situation) situation {
	s.isPrecious = true
	s.record.AcceptLoss = accepted
	return s
}

func TestWhatACentralPodDoesNext(t *testing.T) {
	renumbered := holding("a", "x", 5)
	renumbered.address = addressOf("z")
	for name, c := range map[string]struct {
		situation
		action action
		node   string
		waits  bool
		fault  string
	}{
		"a new cluster":               {situation: among("", blank("a"), blank("b")), action: found},
		"another may have data":       {situation: among("", blank("a"), silent("b")), action: found, waits: true},
		"another has data":            {situation: among("", blank("a"), holding("b", "x", 1))},
		"the record was deleted":      {situation: leading("a b", among("", connected("a"), connected("b"))), action: publish},
		"a newcomer":                  {situation: among("b", blank("a"), connected("b")), action: join, node: "b"},
		"a lost disk":                 {situation: among("a b c", blank("a"), silent("b"), connected("c")), action: join, node: "c"},
		"an outdated disk":            {situation: among("b", holding("a", "w", 99), connected("b")), action: restart},
		"removed while away":          {situation: among("b", holding("a", "x", 5), connected("b")), action: leave, waits: true},
		"another address":             {situation: among("a b c", renumbered, connected("b")), action: leave, waits: true},
		"catching up":                 {situation: among("a b c", holding("a", "x", 5), connected("b"))},
		"an election":                 {situation: among("a b c", holding("a", "x", 5), holding("b", "x", 5))},
		"a new member":                {situation: leading("a b", among("a", connected("a"), silent("b"))), action: publish},
		"a member whose Node is down": {situation: leading("a b c", among("a b c", connected("a"), silent("b"), silent("c")))},
		"a member without a Pod":      {situation: leading("a b", among("a b", connected("a"))), action: remove, node: "b", waits: true},
		"the only disk is lost":       {situation: among("a", blank("a")), action: found, waits: true},
		"the only Pod has moved":      {situation: among("b", blank("a")), action: found, waits: true},
		"the only Pod's Node is down": {situation: among("b", blank("a"), silent("b")), waits: true, fault: "Pods on b do not answer"},
		"the survivor": {
			situation: among("a b c", holding("c", "x", 1), blank("a"), blank("b")), action: found, waits: true,
		},
		"beside the survivor":  {situation: among("a b c", blank("a"), blank("b"), holding("c", "x", 1))},
		"a survivor with less": {situation: among("a b c d e", holding("a", "x", 1), holding("b", "x", 2))},
		"a silent one may have more": {
			situation: among("a b c", holding("a", "x", 1), blank("b"), silent("c")), waits: true, fault: "on c",
		},
		"others' rows":                 {situation: precious("", among("a", blank("a"))), waits: true, fault: "accept-loss to x"},
		"an earlier loss was accepted": {situation: precious("w", among("a", blank("a"))), waits: true, fault: "accept-loss to x"},
		"this loss is accepted":        {situation: precious("x", among("a", blank("a"))), action: found, waits: true},
	} {
		next := c.next()
		hasFault := (next.fault != "") == (c.fault != "") && strings.Contains(next.fault, c.fault)
		if next.action != c.action || next.node != c.node || (next.after > 0) != c.waits || !hasFault {
			t.Errorf("%s: %+v", name, next)
		}
	}
}
