package enforcement

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"kiln/agent/objects"
)

const (
	// witnessPort is on the host's address on join, so the datagrams pass the tunnels and need no opening in the underlay.
	witnessPort      = 9108
	question, answer = '?', '!'
	probePause       = time.Second
	silence          = 3 * time.Second
)

// A nodeList keeps the Nodes in order of their names, at a cost that follows the store's changes.
type nodeList struct {
	nodes []*objects.Node
	seen  objects.Snapshot
}

func (l *nodeList) get(view objects.View) []*objects.Node {
	if view.Objects == nil {
		return l.nodes
	}
	for change := range view.Objects.Changes(l.seen, objects.KindNode) {
		byName := func(n *objects.Node, name string) int { return strings.Compare(n.Name, name) }
		at, isListed := slices.BinarySearchFunc(l.nodes, change.Key.Name, byName)
		if isListed {
			l.nodes = slices.Delete(l.nodes, at, at+1)
		}
		if node, exists := change.Object.(*objects.Node); exists {
			l.nodes = slices.Insert(l.nodes, at, node)
		}
	}
	l.seen = view.Objects
	return l.nodes
}

// A witness asks the hosts whose names follow its own whether they hear of changes. It goes on
// past those that are silent, so that one live host is enough to cover a row of dead ones.
type witness struct {
	node   string
	list   nodeList
	conn   *net.UDPConn
	reader sync.WaitGroup
	due    time.Time
	silent []string

	mu sync.Mutex
	// heard holds when each host that is being asked last answered, or was first asked.
	heard       map[netip.Addr]time.Time
	answerUntil time.Time
}

func addressOf(n *objects.Node) netip.Prefix {
	if n == nil || n.Annotations[objects.AnnotationChassis] == "" {
		return netip.Prefix{}
	}
	port, hasPort := n.Port()
	if !hasPort {
		return netip.Prefix{}
	}
	return port.Addresses[0].IP
}

// probe asks again if that is due, and returns the silent. This host answers others only while isCurrent.
func (w *witness) probe(view objects.View, isCurrent bool) []string {
	now := time.Now()
	if now.Before(w.due) {
		return w.silent
	}
	w.due = now.Add(probePause - tick/2)
	w.silent = nil
	w.listen(addressOf(view.Node(w.node)))
	if w.conn == nil {
		return nil
	}
	nodes := w.list.get(view)
	own, _ := slices.BinarySearchFunc(nodes, w.node, func(n *objects.Node, name string) int { return strings.Compare(n.Name, name) })

	w.mu.Lock()
	defer w.mu.Unlock()
	if isCurrent {
		w.answerUntil = now.Add(2 * probePause)
	}
	heard := map[netip.Addr]time.Time{}
	for i := range nodes {
		peer := nodes[(own+i)%len(nodes)]
		ip := addressOf(peer).Addr()
		if peer.Name == w.node || !ip.IsValid() {
			continue
		}
		heard[ip] = w.heard[ip]
		if heard[ip].IsZero() {
			heard[ip] = now
		}
		if now.Sub(heard[ip]) > silence {
			w.silent = append(w.silent, peer.Name)
		}
		say(w.conn, question, netip.AddrPortFrom(ip, witnessPort), now)
		if len(heard) >= min(2+3*len(w.silent), mostSilent) {
			break
		}
	}
	w.heard = heard
	return w.silent
}

// listen moves the socket to an address. If that fails, the host is suspected and answers a roll call instead.
func (w *witness) listen(own netip.Prefix) {
	local := netip.AddrPortFrom(own.Addr(), witnessPort)
	if w.conn != nil && w.conn.LocalAddr().String() != local.String() {
		w.close()
	}
	if w.conn != nil || !own.IsValid() {
		return
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(local))
	if err == nil {
		w.conn = conn
		w.reader.Go(func() { w.serve(conn, own) })
	}
}

func (w *witness) serve(conn *net.UDPConn, join netip.Prefix) {
	for message := make([]byte, 1); ; {
		size, from, err := conn.ReadFromUDPAddrPort(message)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		peer := from.Addr().Unmap()
		if size == 0 || !join.Contains(peer) {
			continue
		}
		w.mu.Lock()
		_, isAsked := w.heard[peer]
		if isAsked && message[0] == answer {
			w.heard[peer] = time.Now()
		}
		mayAnswer := time.Now().Before(w.answerUntil)
		w.mu.Unlock()
		if mayAnswer && message[0] == question {
			say(conn, answer, from, time.Now())
		}
	}
}

// say gives up a tick after now, and a failure is silence. Questions and answers share the socket's deadline, so each sets it.
func say(conn *net.UDPConn, word byte, to netip.AddrPort, now time.Time) {
	_ = conn.SetWriteDeadline(now.Add(tick))
	_, _ = conn.WriteToUDPAddrPort([]byte{word}, to)
}

func (w *witness) close() {
	if w.conn != nil {
		w.conn.Close()
		w.reader.Wait()
		w.conn = nil
	}
}
