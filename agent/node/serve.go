package node

import (
	"context"
	"errors"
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
	keeping
	limiter *zoneLimiter
	usage   usage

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
		lastView: lastview.In(cfg.DataDir, id.name), restoreAt: time.Now().Add(restorePause), limiter: newZoneLimiter(),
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
	n.loadKept()
	workers.Go(func() { n.limiter.run(ctx, cfg.OVS, cfg.Health.NewStanding()) })
	workers.Go(func() { n.keepLastView(ctx) })
	n.contested.Store(true)
	workers.Go(func() { stop(n.followDuty(ctx)) })
	workers.Go(func() { chassis.AnswerQuestions(ctx, n.south, id.name, n.contested.Load, cfg.Answer) })
	if cfg.Report != nil {
		workers.Go(func() { cfg.Report(ctx, n.south, id.name, n.contested.Load) })
	}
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
