package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/node/lastview"
	"kiln/agent/node/packetin"
	"kiln/agent/wait"
	"kiln/datapath/host"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

const (
	retryPause = 100 * time.Millisecond
	// restorePause is how long the Southbound may take at start, before the saved view stands in.
	restorePause  = time.Second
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

	ovs          vswitch.Update
	whereChanged bool
	handover
	usage usage

	lastView *lastview.File
	lastGood *ovsdb.Snapshot

	restoreAt, retryAt, auditAt time.Time
	underlay                    *health.Standing
	reported                    Chassis
	latency                     prometheus.Observer
	// contested means that the row of the chassis's name may be another host's.
	contested atomic.Bool
	// hasRival means that it is known to be, and isRenamed that the other is only this host under an earlier name.
	hasRival, isRenamed atomic.Bool
}

func serve(ctx context.Context, cfg Config, id identity, open ovsdb.Opener, latency prometheus.Observer) {
	defer cfg.Health.ClearAll()
	wake := cfg.Inspector.wake
	n := &node{
		Config: cfg, latency: latency, rules: newRules(id, cfg.Health), watcher: cfg.OVS.Watch(wake), underlay: cfg.Health.NewStanding(),
		lastView: lastview.In(cfg.DataDir, id.name), restoreAt: time.Now().Add(restorePause),
		bridge: bridge{
			socket: filepath.Join(cfg.OVSRunDir, id.bridge+".mgmt"), wake: wake,
			tables: of.NewTables(cfg.Health, lflow.TableHairpinReply, lflow.TableAffinity),
		},
	}
	defer n.watcher.Close()
	n.south = open(ovsdb.Subscription{Database: sb.Name, Tables: n.sb.Tables(), Where: n.where(), Wake: wake})
	defer n.south.Close()

	var workers sync.WaitGroup
	defer workers.Wait()
	lasting := ctx
	ctx, stop := context.WithCancelCause(ctx)
	n.services = packetin.Start(ctx, packetin.Config{Log: cfg.Log, Socket: n.bridge.socket, SB: n.south, Wake: wake})
	defer n.services.Wait()
	defer stop(nil)
	defer n.bridge.close()
	n.needed.Watch(func(derive.Change[need, struct{}]) { n.whereChanged = true })
	n.settings.Watch(func(derive.Change[rows.Only, settings]) { n.whereChanged = true })
	n.followRules()
	workers.Go(func() { n.keepLastView(ctx) })
	n.contested.Store(true)
	workers.Go(func() { stop(n.followDuty(ctx)) })
	workers.Go(func() { chassis.AnswerQuestions(ctx, n.south, id.name, n.contested.Load, cfg.Answer) })
	if cfg.Companion != nil {
		workers.Go(func() { n.accompany(ctx, open) })
	}
	if n.loop(ctx, wake); errors.Is(context.Cause(ctx), errWithdrawn) {
		workers.Wait()
		n.logFailure(lasting, n.withdraw(lasting))
	}
}

func (n *node) loop(ctx context.Context, wake <-chan struct{}) {
	for n.readOVS() {
		n.Health.Work()
		n.retryAt = time.Time{}
		err := n.round(ctx)
		if n.Health.SetErr(FlowsInstalled, err); err != nil {
			n.retryAt = time.Now().Add(retryPause)
		}
		n.receiveVisits()
		n.Health.CountRuns(n.engine.Runs())
		n.Health.Rest()
		due := []time.Time{n.retryAt, n.auditAt, n.engine.NextDeadline(), n.status.NextRetry()}
		if err == nil {
			due = append(due, n.usage.due, n.nextFlush(), n.registration.NextRetry())
		}
		if !wait.For(ctx, wake, due...) {
			return
		}
	}
}

func (n *node) keepLastView(ctx context.Context) {
	standing := n.Health.NewStanding()
	n.lastView.Run(ctx, func(err error) {
		if err == nil {
			standing.Replace()
		} else {
			standing.Replace(health.Problem{Subject: "the last view of the Southbound", Message: "it cannot be saved: " + err.Error()})
		}
	})
}

// readOVS returns false if the chassis has become another.
func (n *node) readOVS() bool {
	before := n.ovs
	n.ovs = n.watcher.Next()
	n.Health.SetErr(OpenVSwitchReady, n.ovs.Err)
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
		if i.Bridge == n.identity.bridge || i.PortExternalIDs[localnetKey] != "" && strings.HasSuffix(i.Name, "-to-"+n.identity.bridge) {
			n.interfaces.Set(i.Name, i)
		} else {
			n.interfaces.Delete(i.Name)
		}
	}
	for name := range before.Bridges {
		n.bridges.Delete(name)
	}
	for name := range n.ovs.Bridges {
		n.bridges.Set(name, struct{}{})
	}
	if ids := n.ovs.Bridges[n.identity.bridge].ExternalIDs; !maps.Equal(ids, before.Bridges[n.identity.bridge].ExternalIDs) {
		n.bridgeIDs.Replace(ids)
	}
	return true
}

// round returns why the bridge does not hold what the Southbound says.
func (n *node) round(ctx context.Context) error {
	bridgeErr := n.connectBridge(ctx)
	n.Health.SetErr(BridgeConnected, bridgeErr)
	view := n.compute()
	n.Health.Set(SouthboundConnected, view.Current, view.Reason)
	defer n.report()
	if time.Now().After(n.auditAt) {
		n.auditAt = time.Now().Add(auditInterval)
		n.audit()
	}
	if view.Current && view.Complete {
		n.register(ctx)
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
		return n.bridge.unlessVouched(errLoading)
	}
	if err := n.changePorts(ctx); err != nil {
		return err
	}
	if err := n.install(); err != nil || n.pendingPorts.Len() > 0 {
		return cmp.Or(err, n.bridge.unlessVouched(errors.New("the tunnels and patches are still being made")))
	}
	if !view.Current {
		return n.whileCutOff()
	}
	n.bridge.blank, n.lastGood = false, view.Data
	n.lastView.Keep(view.Data)
	n.refreshLearned(view.Data)
	return n.vouch(ctx)
}

var (
	errLoading     = errors.New("the Southbound rows are still loading")
	errUnreachable = errors.New("the flows are held as they are while the Southbound is out of reach")
)

func (n *node) whileCutOff() error {
	if n.bridge.blank {
		return errors.New("the flows are restored from the last view of the Southbound, without gateways and floating addresses, until it is back")
	}
	return errUnreachable
}

// compute settles the rules on rows that are all that they ask for, if the
// connection has those already.
func (n *node) compute() ovsdb.View {
	n.takeFindings()
	for {
		view := n.chooseView()
		n.sb.Pull(view.Data)
		if n.engine.Settle(time.Now()); !n.whereChanged {
			return view
		}
		n.whereChanged = false
		n.south.SetWhere(n.where())
	}
}

// chooseView falls back on the view that was last installed, which still serves
// when BFD finds a gateway dead. Only a blank bridge gets the one from the disk.
func (n *node) chooseView() ovsdb.View {
	view := n.south.View()
	if n.stale.Delete(rows.Only{}); view.Current {
		return view
	}
	if n.bridge.blank {
		n.stale.Set(rows.Only{}, struct{}{})
	}
	if n.bridge.blank && n.lastGood == nil && !n.restoreAt.IsZero() && time.Now().After(n.restoreAt) {
		var err error
		if n.lastGood, err = n.lastView.Load(); err != nil {
			n.Log.Warn("the last view of the Southbound is of no use", "cause", err)
		}
		n.restoreAt = time.Time{}
	}
	view.Data, view.Complete = n.lastGood, n.lastGood != nil
	return view
}

// reasonToHold keeps traffic flowing while the Southbound cannot be trusted: one
// that was lost and made anew says at first that nothing exists.
func (n *node) reasonToHold(view ovsdb.View) error {
	global, exists := n.global.Peek(rows.Only{})
	accepted, _ := n.bridgeIDs.Peek(acceptedKey)
	switch {
	case n.ovs.Err != nil:
		return errors.New("the flows are held as they are while Open vSwitch's database is out of reach")
	case !view.Current && !view.Complete:
		return errUnreachable
	case n.rival.Len() > 0:
		return errors.New("the flows are held as they are until the chassis is registered")
	case !exists:
		return errors.New("the flows are held as they are until northd has written SB_Global")
	case view.Complete && accepted != "" && accepted != global.UUID().String() && n.orphans.Len() > 0:
		return fmt.Errorf("the flows are held as they are: the Southbound is a new one, and lacks the ports of %d interfaces; to go on without them, run `kiln chassis accept` here", n.orphans.Len())
	}
	return nil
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
		EncapTypes: s.encapTypes, EncapIPs: []string{s.encapIP.String()},
		Ports: n.plugged.Len(), Tunnels: n.tunnels.Len(), Flows: n.bridge.tables.Len(), NBCfg: n.reported.NBCfg,
		DroppedPackets: n.services.Dropped(), Drained: n.isDrained(), HardwareOffload: n.ovs.Host.OtherConfig[offloadKey] == "true",
	}
	if n.OnChassis != nil {
		n.OnChassis(n.reported)
	}
}
