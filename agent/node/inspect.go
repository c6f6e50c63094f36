package node

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/derive/rows"
	"kiln/agent/node/flows"
	"kiln/agent/node/probe"
	of "kiln/datapath/openflow"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

// An Inspector lets other goroutines look at the node between two of its rounds.
type Inspector struct {
	visits chan func(*node)
	wake   chan struct{}
	paused atomic.Bool
}

// NewInspector returns one for Config.
func NewInspector() *Inspector {
	return &Inspector{visits: make(chan func(*node), 8), wake: make(chan struct{}, 1)}
}

// Wake makes the node run a round.
func (i *Inspector) Wake() { ovsdb.Wake(i.wake) }

func inspect[T any](ctx context.Context, i *Inspector, look func(*node) T) (value T, err error) {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result := make(chan T, 1)
	select {
	case i.visits <- func(n *node) { result <- look(n) }:
		ovsdb.Wake(i.wake)
	case <-ctx.Done():
	}
	select {
	case value = <-result:
		return value, nil
	case <-ctx.Done():
		return value, errors.New("the node role is busy, or has not started: see `kiln status`")
	}
}

func (n *node) receiveVisits() {
	for range len(n.Inspector.visits) {
		(<-n.Inspector.visits)(n)
	}
}

// Flow is an OpenFlow flow, in the syntax of ovs-fields(7) and ovs-actions(7), and what it is for.
type Flow struct {
	Table    of.Table `json:"table"`
	Priority uint16   `json:"priority"`
	Cookie   string   `json:"cookie"`
	Match    string   `json:"match"`
	Actions  string   `json:"actions"`
	// Origin names the Southbound row. A logical flow has a Stage, and may have a Hint,
	// which is the start of the UUID of a Northbound row.
	Origin string `json:"origin,omitempty"`
	Stage  string `json:"stage,omitempty"`
	Hint   string `json:"hint,omitempty"`
}

// Flows returns those that the node keeps in the bridge, in order of table and priority.
func (i *Inspector) Flows(ctx context.Context) ([]Flow, error) {
	type held struct {
		key    of.FlowKey
		flow   of.Flow
		origin ovsdb.UUID
	}
	var data *ovsdb.Snapshot
	all, err := inspect(ctx, i, func(n *node) (all []held) {
		data = n.lastGood
		for key, flow := range n.bridge.tables.Flows() {
			all = append(all, held{key, flow, n.OriginAt(key)})
		}
		return all
	})
	flows := make([]Flow, len(all))
	for at, h := range all {
		flows[at] = Flow{
			Table: h.key.Table, Priority: h.key.Priority, Cookie: fmt.Sprintf("%#x", h.flow.Cookie),
			Match: of.FormatMatch(h.key.Match), Actions: of.Actions(h.flow.Actions).Format(),
		}
		flows[at].describe(data, h.origin)
	}
	slices.SortFunc(flows, func(a, b Flow) int {
		return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Match, b.Match))
	})
	return flows, err
}

func (f *Flow) describe(data *ovsdb.Snapshot, origin ovsdb.UUID) {
	if data == nil || origin.IsZero() {
		return
	}
	for _, table := range data.Schema().Tables {
		row := data.Row(table.Name, origin)
		if row == nil {
			continue
		}
		name := cmp.Or(ovsdb.Column[string]("logical_port").Of(row), ovsdb.Column[string]("name").Of(row), hex.EncodeToString(origin[:4]))
		f.Origin = table.Name + " " + name
		if table.Name == sb.LogicalFlowTable.Name {
			ids := sb.LogicalFlow{Row: row}.ExternalIDs()
			f.Stage = ids.Get("stage-name")
			f.Hint = ids.Get("stage-hint")
		}
	}
}

// Differences compares the bridge with the flows that the node wants there.
func (i *Inspector) Differences(ctx context.Context) ([]string, error) {
	type result struct {
		found []string
		err   error
	}
	r, err := inspect(ctx, i, func(n *node) result {
		if n.bridge.conn == nil || !n.bridge.filled {
			return result{err: errors.New("the node has not installed its flows")}
		}
		found, err := n.bridge.tables.Differences(n.bridge.conn)
		return result{found, err}
	})
	return r.found, cmp.Or(err, r.err)
}

// Peers returns a bounded sample of the chassis to which tunnels lead: those whose
// names follow this one's, so that each is in as many samples as any other.
func (i *Inspector) Peers(ctx context.Context) ([]probe.Peer, error) {
	return inspect(ctx, i, func(n *node) (peers []probe.Peer) {
		option, _ := n.TunnelField.Peek(rows.Only{})
		for t := range n.UsualTunnels {
			row, _ := n.ChassisRows.Peek(t.Chassis)
			peer := probe.Peer{Name: t.Name, Endpoint: t.Remote, Tunnel: t.Kind, UDPPort: cmp.Or(t.UDPPort, usualUDPPorts[t.Kind])}
			if n.reported.Encryption >= wireguard.Sending {
				peer.Tunnel, peer.UDPPort = "WireGuard", strconv.Itoa(wireguard.Port)
			}
			if services := n.services; (chassis.RunsKiln(row) || t.Far.IsValid()) && n.bridge.filled {
				peer.Echo = func(ctx context.Context, size int) bool { return services.Echo(ctx, t.SendEcho(option), size) }
			}
			peers = append(peers, peer)
		}
		slices.SortFunc(peers, func(a, b probe.Peer) int { return cmp.Compare(a.Name, b.Name) })
		next, _ := slices.BinarySearchFunc(peers, n.Name, func(p probe.Peer, name string) int { return cmp.Compare(p.Name, name) })
		return slices.Concat(peers[next:], peers[:next])[:min(len(peers), probe.Sample)]
	})
}

var usualUDPPorts = map[string]string{flows.Geneve: "6081", flows.Vxlan: "4789"}

// Accept lets the node follow a Southbound that is a new one, though it lacks the ports of some interfaces.
func (i *Inspector) Accept(ctx context.Context) error {
	err, failure := inspect(ctx, i, func(n *node) error {
		return n.OVS.Apply(ctx, vswitch.SetBridgeIDs(n.Bridge, vswitch.Keys{Remove: []string{acceptedKey}}))
	})
	return cmp.Or(failure, err)
}

// EncapIP returns the first tunnel endpoint.
func (c Chassis) EncapIP() netip.Addr {
	ip, _ := netip.ParseAddr(c.EncapIPs[0])
	return ip
}
