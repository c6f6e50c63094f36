package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"kiln/agent/chassis"
	"kiln/agent/health"
	"kiln/agent/node"
	"kiln/agent/node/attach"
	"kiln/agent/node/encryption"
	"kiln/agent/node/hostnet"
	"kiln/agent/node/probe"
	"kiln/agent/node/recorder"
	"kiln/agent/node/reserved"
	"kiln/agent/node/speaker"
	"kiln/agent/node/vpcprobe"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/observe"
	"kiln/config"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
	"kiln/ovsdb/vswitch"
)

// nodeRole is the parts of the role node.
type nodeRole struct {
	log       *slog.Logger
	health    *health.Role
	ovs       *vswitch.DB
	attacher  *attach.Service
	inspector *node.Inspector
	prober    *probe.Prober
	reserved  *reserved.Monitor
	bulletin  *encryption.Bulletin
	recorder  *recorder.Recorder
}

func (a *agent) prepareNode() []task {
	log, role := a.newRole(config.RoleNode)
	n := &nodeRole{log: log, health: role, ovs: vswitch.New(a.OVSRunDir), inspector: node.NewInspector()}
	a.node, n.reserved = n, a.newReservations()
	n.bulletin = encryption.NewBulletin(n.inspector.Wake)
	socket, _ := filepath.Abs(filepath.Join(a.RunDir, Socket))
	n.attacher = attach.New(attach.Config{
		Log: log, Health: role, OVS: n.ovs, Node: a.Name, Labels: func() map[string]string {
			return a.settings().NodeLabels
		}, Host: a.host, Sysfs: a.SysfsDir,
		Reserved:     n.reserved.Address,
		Installation: a.installation(socket),
	})
	n.prober = probe.New(probe.Config{Peers: n.inspector.Peers, MTU: n.attacher.LargestMTU, Targets: func() []config.ProbeTarget {
		return a.settings().ProbeTargets
	}}, role.Metrics)
	n.recorder = recorder.New(recorder.Config{
		Log: log, Health: role, Host: a.Name, IsZone: a.Zone, Scope: observe.Scope(a.Observe), Objects: a.store, File: a.ObserveFile,
	})
	cfg := node.Config{
		Log: log, Health: role, OVS: n.ovs, OVSRunDir: a.OVSRunDir, DataDir: a.DataDir, SB: a.sb,
		Name: a.Name, Remote: strings.Join(a.SB, ","), EncapIP: a.EncapIP, HardwareOffload: a.HardwareOffload, IsZone: a.Zone,
		Duty: a.duty, HostPort: (&objects.Node{Meta: objects.Meta{Name: a.Name}}).PortName(), Inspector: n.inspector, Answer: a.answer,
		Dial:      func(remotes string) (ovsdb.Opener, error) { return client.Opener(log, a.tls, remotes) },
		Companion: a.serveObjectsOnHost, OnEndpoints: n.reserved.SetTunnels,
		Report: a.reportHost, Bulletin: n.bulletin, Chassis: a.Companion.Chassis, DefaultEncapIP: a.Companion.EncapIP,
		OnChassis: func(c node.Chassis) { a.chassis.Store(&c) }, Recorder: n.recorder,
	}
	assignment := a.followAssignment(&cfg)
	node.AwaitConditions(role)
	if a.Companion.IsOnlyChassis {
		cfg.Companion = nil
	} else if a.Kubeconfig != "" {
		role.Set(attach.Installed, false, "starting")
	}
	return []task{
		func(ctx context.Context) error { n.ovs.Run(ctx); return nil },
		func(ctx context.Context) error { n.recorder.WriteFile(ctx); return nil },
		func(ctx context.Context) error { return node.Run(ctx, cfg) },
		func(ctx context.Context) error { n.prober.Run(ctx); return nil },
		func(ctx context.Context) error { a.guide().Run(ctx); return nil },
		func(ctx context.Context) error { n.reserved.Run(ctx); return nil },
		assignment,
		a.controlNode(role, n.inspector),
		a.answerProbes,
	}
}

// answerProbes needs no Southbound, as a Pod that fails its probes is killed.
func (a *agent) answerProbes(ctx context.Context) error {
	if a.Kubeconfig == "" || a.Companion.IsOnlyChassis {
		<-ctx.Done()
		return nil
	}
	vpcprobe.Run(ctx, vpcprobe.Config{
		Health: a.node.health, OVS: a.node.ovs, Node: a.Name, Reserved: a.node.reserved, Memory: filepath.Join(a.DataDir, node.ProbesFile),
	}, a.store())
	return nil
}

// serveObjectsOnHost finds the objects beside the Southbound, unless their place is fixed.
func (a *agent) serveObjectsOnHost(ctx context.Context, south ovsdb.Opener) {
	if a.store() == nil {
		store := embedded.Open(south)
		defer store.Close()
		a.setStore(store)
		defer a.setStore(nil)
	}
	sessions := speaker.NewSessions(a.BGP.Neighbors)
	silence := speaker.NewSilence()
	own := hostnet.Config{
		Log: a.node.log, Health: a.node.health, OVS: a.node.ovs, Node: a.Name, Reserved: a.node.reserved,
		HealthAddr: a.HealthAddr, Connections: a.Connections(runtime.NumCPU()), Recorder: a.node.recorder,
		IsForwarding: func() bool { return a.node.health.Report().Holds(node.BridgeConnected) },
		Speaks:       sessions.Families,
		OnDead:       silence.Note,
		NamespaceAt:  a.node.attacher.NamespaceAt,
		Datapath:     a.datapathType,
		Bridge:       func() (string, int) { h, _ := a.host(); return h.Bridge, h.MTU() },
		Returns: func() (does, isKnown bool) {
			c := cmp.Or(a.chassis.Load(), &node.Chassis{})
			return c.Returns, c.KnowsReturns
		},
		Drained: func() (is, isKnown bool) {
			c := a.chassis.Load()
			return c != nil && c.Drained, c != nil && a.node.health.Report().Holds(node.ChassisRegistered)
		},
	}
	var network sync.WaitGroup
	defer network.Wait()
	network.Go(func() { hostnet.Run(ctx, own, a.store()) })
	network.Go(func() { a.node.bulletin.Run(ctx, a.store(), a.Name) })
	speaking := speaker.Config{
		BGP: a.BGP, Log: a.node.log, Health: a.node.health, Node: a.Name, Reserved: a.node.reserved, Sessions: sessions, Silence: silence,
	}
	network.Go(func() { speaker.RunForGateways(ctx, speaking, a.store()) })
	if len(a.BGP.Neighbors) > 0 {
		network.Go(func() { speaker.Run(ctx, speaking, a.store()) })
	}
	a.node.attacher.Run(ctx, a.store())
}

// datapathType returns that of the integration bridge, or nothing while there is no such bridge.
func (a *agent) datapathType() string {
	bridge, exists := a.node.ovs.Bridges()[cmp.Or(a.chassis.Load(), &node.Chassis{}).Bridge]
	if !exists {
		return ""
	}
	return cmp.Or(bridge.DatapathType, vswitch.Kernel)
}

// host returns the chassis, and why it cannot take a workload now, if so.
func (a *agent) host() (h attach.Host, err error) {
	if c := a.chassis.Load(); c != nil {
		h = attach.Host{Chassis: c.Name, Bridge: c.Bridge, Userspace: c.DatapathType == vswitch.Userspace, TunnelIP: c.EncapIP()}
		h.IsEncrypted = c.Encryption != wireguard.Off
	}
	for _, c := range a.node.health.Report().Conditions {
		if !c.OK && c.Name != attach.Installed {
			return h, errors.New(c.Name + ": " + c.Message)
		}
	}
	if h.Chassis == "" {
		return h, errors.New("it is starting")
	}
	return h, nil
}

// duty takes the labels from Kubernetes. Without that, they are the host's own setting.
func (a *agent) duty() (d node.Duty) {
	settings, view := a.settings(), objects.View{}
	if store := a.store(); store != nil {
		view = store.View()
	}
	d.HasController = view.Subnet(objects.JoinSubnet) != nil
	labels := settings.NodeLabels
	own := view.Node(a.Name)
	if own != nil {
		d.Node = a.Name
		a.hadNode.Store(true)
	}
	if a.Kubeconfig != "" {
		d.Unknown = !view.Current
		if own != nil {
			labels = own.Labels
		} else if a.hadNode.Load() {
			d.Excluded = errors.New("its Node has been deleted")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(settings.ChassisSelector)) {
		if value, has := labels[key]; d.Excluded == nil && (!has || value != settings.ChassisSelector[key]) {
			d.Excluded = fmt.Errorf("its Node lacks the label %s=%s of chassis-selector", key, settings.ChassisSelector[key])
		}
	}
	d.Gateway = settings.Gateway || labels[settings.GatewayLabel] == "true"
	return d
}

// answer serves the same to others, through the Southbound, as to the command line on this host.
func (a *agent) answer(ctx context.Context, topic chassis.Topic) (any, error) {
	query, isQuery := strings.CutPrefix(string(topic), observeTopic)
	switch {
	case isQuery:
		return a.answerQuery(ctx, query, largestChassisAnswer)
	case topic == chassis.TopicStatus:
		return a.status(), nil
	case topic == chassis.TopicSummary:
		return a.status().Summary(), nil
	case topic == chassis.TopicDiagnosis:
		return a.diagnose(ctx), nil
	case topic != chassis.TopicFlows:
		return nil, fmt.Errorf("this kiln cannot be asked for %q", topic)
	case a.node == nil:
		return nil, errNoNode
	}
	return a.node.inspector.Flows(ctx)
}

var errNoNode = errors.New("this kiln does not have the role node")
