package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/node/packetin"
	"kiln/agent/wait"
	"kiln/datapath/ether"
	"kiln/datapath/host"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

const (
	retryPause    = 100 * time.Millisecond
	auditInterval = 5 * time.Second
	// acceptedKey records on the bridge which Southbound its flows came from.
	acceptedKey = "kiln-sb-global"
)

// A node runs the rules for as long as the chassis keeps its identity.
type node struct {
	Config
	*rules
	south    ovsdb.Conn
	watcher  *vswitch.Watcher
	services *packetin.Service
	bridge   bridge

	ovs vswitch.Update
	// whereChanged and the sets hold what the last rounds changed.
	whereChanged     bool
	changedFlows     map[of.FlowKey]struct{}
	changedNeighbors map[packetin.Neighbor]struct{}
	// changedZones holds the users whose zone may have connections of an earlier one.
	changedZones map[string]struct{}

	retryAt, auditAt time.Time
	underlay         *health.Standing
	reported         Chassis
}

func serve(ctx context.Context, cfg Config, id identity, open ovsdb.Opener) {
	defer cfg.Health.ClearAll()
	wake := make(chan struct{}, 1)
	n := &node{
		Config: cfg, rules: newRules(id, cfg.Health), watcher: cfg.OVS.Watch(wake), underlay: cfg.Health.NewStanding(),
		changedZones: map[string]struct{}{},
		changedFlows: map[of.FlowKey]struct{}{}, changedNeighbors: map[packetin.Neighbor]struct{}{},
		bridge: bridge{socket: filepath.Join(cfg.OVSRunDir, id.bridge+".mgmt"), wake: wake, tables: of.NewTables(cfg.Health)},
	}
	defer n.watcher.Close()
	n.south = open(ovsdb.Subscription{Database: sb.Name, Tables: n.sb.Tables(), Where: n.where(), Wake: wake})
	defer n.south.Close()
	n.services = packetin.New(packetin.Config{Log: cfg.Log, Socket: n.bridge.socket, SB: n.south})
	n.watchRules()

	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer n.bridge.close()
	workers.Go(func() { n.services.Run(ctx) })
	if cfg.Companion != nil {
		workers.Go(func() { cfg.Companion(ctx, open) })
	}
	for n.readOVS() {
		n.retryAt = time.Time{}
		err := n.round(ctx)
		if cfg.Health.SetErr("FlowsInstalled", err); err != nil {
			n.retryAt = time.Now().Add(retryPause)
		}
		if !wait.For(ctx, wake, n.retryAt, n.auditAt, n.registration.NextRetry(), n.status.NextRetry()) {
			return
		}
	}
}

func (n *node) watchRules() {
	n.needed.Watch(func(derive.Change[need, struct{}]) { n.whereChanged = true })
	n.settings.Watch(func(derive.Change[rows.Only, settings]) { n.whereChanged = true })
	n.flows.Watch(func(c derive.Change[of.FlowKey, string]) { n.changedFlows[c.Key] = struct{}{} })
	n.neighbors.Watch(func(c derive.Change[packetin.Neighbor, ether.MAC]) { n.changedNeighbors[c.Key] = struct{}{} })
	n.zones.Watch(func(c derive.Change[string, derive.Grant[uint16]]) { n.changedZones[c.Key] = struct{}{} })
	n.routerPorts.Watch(func(c derive.Change[packetin.Port, packetin.RouterPort]) {
		n.services.SetRouterPort(c.Key, c.New, c.Has)
	})
}

// readOVS returns false if the chassis has become another.
func (n *node) readOVS() bool {
	before := n.ovs
	n.ovs = n.watcher.Next()
	n.Health.SetErr("OpenVSwitchReady", n.ovs.Err)
	// The default tunnel endpoint follows the routes, which send no word.
	if !reflect.DeepEqual(before.Host, n.ovs.Host) || time.Now().After(n.auditAt) {
		s := readSettings(n.Config, n.ovs.Host)
		if s.identity != n.identity {
			return false
		}
		n.settings.Set(rows.Only{}, s)
	}
	for _, name := range n.ovs.Removed {
		n.interfaces.Delete(name)
	}
	for _, i := range n.ovs.Changed {
		if i.Bridge == n.identity.bridge {
			n.interfaces.Set(i.Name, i)
		} else {
			n.interfaces.Delete(i.Name)
		}
	}
	if ids := n.ovs.Bridges[n.identity.bridge].ExternalIDs; !maps.Equal(ids, before.Bridges[n.identity.bridge].ExternalIDs) {
		n.bridgeIDs.Replace(ids)
	}
	return true
}

// round returns why the bridge does not hold what the Southbound says.
func (n *node) round(ctx context.Context) error {
	bridgeErr := n.connectBridge(ctx)
	n.Health.SetErr("BridgeConnected", bridgeErr)
	view := n.compute()
	n.Health.Set("SouthboundConnected", view.Current, view.Reason)
	defer n.report()
	if time.Now().After(n.auditAt) {
		n.auditAt = time.Now().Add(auditInterval)
		n.audit()
	}
	if view.Current && view.Complete {
		n.logFailure(ctx, n.registration.Flush(ctx, n.south))
	}
	held := n.reasonToHold(view)
	if bridgeErr != nil {
		return errors.New("the bridge is out of reach")
	}
	if held != nil || !view.Complete {
		// A bridge that restarts gets the flows back that it had.
		if err := n.bridge.sync(); err != nil || held != nil {
			return errors.Join(held, err)
		}
		return n.bridge.unlessVouched(errors.New("the Southbound rows are still loading"))
	}
	if err := n.changeTunnels(ctx); err != nil {
		return err
	}
	if err := n.install(); err != nil || n.pendingTunnels.Len() > 0 {
		return cmp.Or(err, n.bridge.unlessVouched(errors.New("the tunnels are still being made")))
	}
	return n.vouch(ctx)
}

// compute settles the rules on rows that are all that they ask for, if the
// connection has those already.
func (n *node) compute() ovsdb.View {
	for {
		view := n.south.View()
		n.sb.Pull(view.Data)
		if n.engine.Settle(time.Now()); !n.whereChanged {
			return view
		}
		n.whereChanged = false
		n.south.SetWhere(n.where())
	}
}

// reasonToHold keeps traffic flowing while the Southbound cannot be trusted: one
// that was lost and made anew says at first that nothing exists.
func (n *node) reasonToHold(view ovsdb.View) error {
	global, exists := n.global.Peek(rows.Only{})
	accepted, _ := n.bridgeIDs.Peek(acceptedKey)
	switch {
	case n.ovs.Err != nil:
		return errors.New("the flows are held as they are while Open vSwitch's database is out of reach")
	case !view.Current:
		return errors.New("the flows are held as they are while the Southbound is out of reach")
	case !exists:
		return errors.New("the flows are held as they are until northd has written SB_Global")
	case view.Complete && accepted != "" && accepted != global.UUID().String() && n.orphans.Len() > 0:
		return fmt.Errorf("the flows are held as they are: the Southbound is a new one, and lacks the ports of %d interfaces; to go on without them, remove external_ids:%s from %s",
			n.orphans.Len(), acceptedKey, n.identity.bridge)
	}
	return nil
}

// flushNewZones keeps a port from inheriting connections that another was allowed.
func (n *node) flushNewZones() error {
	var zones []uint16
	for user := range n.changedZones {
		if record, _ := n.misrecorded.Peek(zonePrefix + user); record != "" {
			grant, _ := n.zones.Peek(user)
			zones = append(zones, grant.ID)
		}
	}
	if len(zones) > 0 {
		if err := n.bridge.conn.FlushZones(zones); err != nil {
			return fmt.Errorf("flush conntrack zones: %w", err)
		}
	}
	n.changedZones = map[string]struct{}{}
	return nil
}

func (n *node) install() error {
	if err := n.flushNewZones(); err != nil {
		return err
	}
	for key := range n.changedFlows {
		if actions, ok := n.flows.Peek(key); ok {
			n.bridge.tables.SetFlow(key, actions)
		} else {
			n.bridge.tables.DeleteFlow(key)
		}
	}
	for key := range n.changedNeighbors {
		mac, ok := n.neighbors.Peek(key)
		n.services.SetNeighbor(key, mac, ok)
	}
	n.changedFlows, n.changedNeighbors = map[of.FlowKey]struct{}{}, map[packetin.Neighbor]struct{}{}
	n.bridge.filled = true
	return n.bridge.sync()
}

// vouch claims ports and reports nb_cfg, and after that marks the interfaces.
func (n *node) vouch(ctx context.Context) error {
	if n.logFailure(ctx, n.status.Flush(ctx, n.south)); n.status.Clean() {
		global, _ := n.global.Peek(rows.Only{})
		n.reported.NBCfg, n.bridge.vouched = global.NBCfg(), true
	}
	if !n.status.Clean() && n.misreported.Len() == 0 {
		return n.bridge.unlessVouched(errors.New("the chassis is still registering"))
	}
	return n.markInterfaces(ctx)
}

func (n *node) logFailure(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		n.Log.Info("a write did not go through, and will be made up for", "cause", err)
	}
}

func (n *node) audit() {
	if !n.bridge.audit() {
		n.Log.Warn("something else changed the flows of the bridge, and they are put right", "bridge", n.identity.bridge)
	}
	s, _ := n.settings.Peek(rows.Only{})
	link, _ := host.LinkWith(s.encapIP)
	if _, onBridge := n.OVS.Interface(link.Name); onBridge || n.tunnels.Len() == 0 || n.ovs.Bridges[s.bridge].DatapathType != userspace {
		n.underlay.Replace()
		return
	}
	n.underlay.Replace(health.Problem{
		Subject: "tunnel endpoint " + s.encapIP.String(),
		Message: "on the userspace datapath it must be on an Open vSwitch bridge, or no other host can be reached",
	})
}

func (n *node) report() {
	s, _ := n.settings.Peek(rows.Only{})
	n.reported = Chassis{
		Name: s.name, Bridge: s.bridge, DatapathType: cmp.Or(n.ovs.Bridges[s.bridge].DatapathType, kernel),
		EncapTypes: []string{geneve}, EncapIPs: []string{s.encapIP.String()},
		Ports: n.plugged.Len(), Tunnels: n.tunnels.Len(), Flows: n.bridge.tables.Len(), NBCfg: n.reported.NBCfg,
		DroppedPackets: n.services.Dropped(),
	}
	if n.OnChassis != nil {
		n.OnChassis(n.reported)
	}
}
