package node

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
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
	"kiln/agent/node/exchange"
	"kiln/agent/node/flows"
	"kiln/agent/node/lastview"
	"kiln/agent/node/packetin"
	"kiln/agent/wait"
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
	flowsPerAudit = 20_000
	// acceptedKey records on the bridge which Southbound its flows came from.
	acceptedKey = "kiln-sb-global"
)

// A node runs the rules for as long as the chassis keeps its identity.
type node struct {
	Config
	*flows.Rules
	south    ovsdb.Conn
	watcher  *vswitch.Watcher
	services *packetin.Service
	bridge   bridge

	ovs          vswitch.Update
	whereChanged bool
	mustRestart  bool
	// hasMirrors means that Open vSwitch has those that the rules want.
	hasMirrors bool
	podMirror  *derive.Table[string, uint32]
	handover
	keptFlows
	limiter   *zoneLimiter
	exchanger *exchange.Worker
	usage     usage
	queues    queues
	encrypter encrypter
	elsewhere map[string]vswitch.Interface
	// awakenings are not written yet.
	awakenings map[string]vswitch.Edit

	lastView *lastview.File
	lastGood *ovsdb.Snapshot
	// isOnLastGood means that the rules have that, and not the present view.
	isOnLastGood bool

	restoreAt, retryAt, auditAt time.Time
	underlay                    *health.Standing
	reported                    Chassis
	latency                     prometheus.Observer
	// contested means that the row of the chassis's name may be another host's.
	contested atomic.Bool
	// hasRival means that it is known to be, and isRenamed that the other is only this host under an earlier name.
	hasRival, isRenamed atomic.Bool
}

func serve(ctx context.Context, cfg Config, id flows.Identity, open ovsdb.Opener, latency prometheus.Observer) {
	defer cfg.Health.ClearAll()
	wake := cfg.Inspector.wake
	n := &node{
		Config: cfg, latency: latency, Rules: flows.New(id, cfg.Health), watcher: cfg.OVS.Watch(wake), underlay: cfg.Health.NewStanding(),
		lastView: lastview.In(cfg.DataDir, id.Name), restoreAt: time.Now().Add(restorePause), limiter: newZoneLimiter(),
		queues: queues{areDue: true, standing: cfg.Health.NewStanding()}, elsewhere: map[string]vswitch.Interface{},
		exchanger: exchange.NewWorker(wake), awakenings: map[string]vswitch.Edit{},
		bridge: bridge{
			socket: filepath.Join(cfg.OVSRunDir, id.Bridge+".mgmt"), wake: wake,
			tables: of.NewTables(cfg.Health, foreignTables(cfg.Recorder)...),
		},
	}
	n.Engine.OnProgress = cfg.Health.Advance
	defer n.watcher.Close()
	n.south = open(ovsdb.Subscription{Database: sb.Name, Tables: n.South.Tables(), Where: n.Where(), Wake: wake})
	defer n.south.Close()

	var workers sync.WaitGroup
	defer workers.Wait()
	lasting := ctx
	ctx, stop := context.WithCancelCause(ctx)
	n.services = packetin.Start(ctx, packetin.Config{
		Log: cfg.Log, Socket: n.bridge.socket, SB: n.south, Wake: wake,
		ACLLog: filepath.Join(cmp.Or(os.Getenv("OVN_LOGDIR"), "/var/log/ovn"), "ovn-controller.log"),
	})
	defer n.services.Wait()
	defer stop(nil)
	defer n.bridge.close()
	n.Conditions.Watch(func(derive.Change[string, []ovsdb.Condition]) { n.whereChanged = true })
	n.Settings.Watch(func(derive.Change[rows.Only, flows.Settings]) { n.whereChanged = true })
	n.Queues.Watch(func(derive.Change[ovsdb.UUID, flows.PortQueue]) { n.queues.areDue = true })
	n.Mirrors.Watch(func(derive.Change[ovsdb.UUID, flows.Mirror]) { n.hasMirrors = false })
	n.declarePodMirror()
	n.followRules()
	n.followRecording()
	n.loadKept()
	n.startEncryption()
	defer n.encrypter.keeper.Device.Close()
	workers.Go(func() { n.limiter.run(ctx, cfg.OVS, cfg.Health.NewStanding()) })
	workers.Go(func() { n.exchanger.Run(ctx, cfg.Health.NewStanding()) })
	workers.Go(func() { n.keepLastView(ctx) })
	if cfg.Recorder.IsOn() {
		workers.Go(func() { cfg.Recorder.Run(ctx, n.bridge.socket, n.south) })
	}
	n.contested.Store(true)
	workers.Go(func() { stop(n.followDuty(ctx)) })
	workers.Go(func() { chassis.AnswerQuestions(ctx, n.south, id.Name, n.contested.Load, cfg.Answer) })
	if cfg.Report != nil {
		workers.Go(func() { cfg.Report(ctx, n.south, id.Name, n.contested.Load) })
	}
	if cfg.Companion != nil {
		workers.Go(func() { n.accompany(ctx, open) })
	}
	n.loop(ctx, wake)
	if errors.Is(context.Cause(ctx), errWithdrawn) {
		workers.Wait()
		n.logFailure(lasting, n.withdraw(lasting))
	}
}

func (n *node) loop(ctx context.Context, wake <-chan struct{}) {
	for n.readOVS() {
		n.Health.Work()
		n.retryAt = time.Time{}
		err := n.round(ctx)
		n.Health.SetErr(FlowsInstalled, err)
		if err != nil {
			n.retryAt = time.Now().Add(retryPause)
		}
		n.receiveVisits()
		n.Health.CountRuns(n.Engine.Runs())
		n.Health.Rest()
		due := []time.Time{n.retryAt, n.auditAt, n.Engine.NextDeadline(), n.Status.NextRetry(), n.encrypter.keeper.Due()}
		if err == nil {
			due = append(due, n.usage.due, n.nextFlush(), n.Registration.NextRetry())
		}
		if n.mustRestart || !wait.For(ctx, wake, due...) {
			return
		}
	}
}

// readOVS returns false if the chassis has become another.
func (n *node) readOVS() bool {
	before := n.ovs
	n.ovs = n.watcher.Next()
	n.Health.SetErr(OpenVSwitchReady, n.ovs.Err)
	// The default tunnel endpoint follows the routes, which send no word.
	datapathType := n.ovs.Bridges[n.Bridge].DatapathType
	if !reflect.DeepEqual(before.Host, n.ovs.Host) || before.Bridges[n.Bridge].DatapathType != datapathType || time.Now().After(n.auditAt) {
		s := readSettings(n.Config, n.ovs.Host)
		s.Announced["datapath-type"] = cmp.Or(s.DatapathType, datapathType)
		n.queues.areDue = true
		if s.Identity != n.Identity {
			return false
		}
		n.Settings.Set(rows.Only{}, s)
	}
	for _, name := range n.ovs.Removed {
		n.Interfaces.Delete(name)
		delete(n.elsewhere, name)
	}
	for _, i := range n.ovs.Changed {
		delete(n.elsewhere, i.Name)
		if i.Bridge == n.Bridge || flows.IsPatch(i) && strings.HasSuffix(i.Name, "-to-"+n.Bridge) {
			n.Interfaces.Set(i.Name, i)
		} else {
			n.Interfaces.Delete(i.Name)
			n.noteElsewhere(i)
			n.queues.areDue = true
		}
	}
	for name := range before.Bridges {
		n.Bridges.Delete(name)
	}
	for name := range n.ovs.Bridges {
		n.Bridges.Set(name, struct{}{})
	}
	if ids := n.ovs.Bridges[n.Identity.Bridge].ExternalIDs; !maps.Equal(ids, before.Bridges[n.Identity.Bridge].ExternalIDs) {
		n.BridgeIDs.Replace(ids)
	}
	return true
}
