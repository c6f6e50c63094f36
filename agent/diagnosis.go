package agent

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/diagnose"
	"kiln/agent/node"
	"kiln/agent/objects"
	"kiln/agent/pinger"
	"kiln/config"
	"kiln/datapath/host"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

// diagnose gathers what only this process can see.
func (a *agent) diagnose(ctx context.Context) diagnose.Report {
	status := a.status()
	h := diagnose.Host{Name: a.Name, Roles: status.Roles, Problems: status.Problems, Stuck: a.stuck(), Chassis: status.Chassis}
	h.IsZone = a.Zone
	if view := a.view(); view.Objects != nil {
		h.HasObjects = view.Objects.Get(objects.KindVpc.Named(objects.DefaultVpc)) != nil
	}
	if a.tls != nil {
		h.Certificates = new(a.tls.Validity())
		h.Renews = a.keeper.Renewal() > 0
	}
	if a.db != nil {
		h.Cluster = new(a.db.Member.Survey(ctx))
	}
	if store := a.store(); store != nil && a.decides() {
		h.Subnets = objects.ListOf[*objects.Subnet](store.View(), objects.KindSubnet)
	}
	if c := status.Chassis; c != nil {
		const tries = 2
		link, _ := host.LinkWith(c.EncapIP())
		h.Link = link
		h.Switch = greetSwitch(ctx, filepath.Join(a.OVSRunDir, c.Bridge+".mgmt"))
		if h.Switch == nil && a.node.health.Report().Holds(node.BridgeConnected) {
			var asking sync.WaitGroup
			asking.Go(func() { h.Pinger = a.guide().Ask(ctx) })
			h.Probes = a.node.prober.Round(ctx, tries)
			asking.Wait()
		}
	}
	report := h.Examine()
	report.HasZones = a.Zone || a.Has(config.RoleManager)
	return report
}

func (a *agent) guide() pinger.Guide {
	targets := func() []config.ProbeTarget { return a.settings().ProbeTargets }
	return pinger.Guide{Pinger: a.Pinger, Node: a.Name, View: a.view, Targets: targets}
}

// answerCentre lets `kiln diagnose` hear a process that is no chassis of that Southbound.
func (a *agent) answerCentre(south ovsdb.Opener) task {
	isChassis := func() bool { return !a.Zone && a.node != nil && a.node.health.Report().Holds(node.ChassisRegistered) }
	return func(ctx context.Context) error {
		chassis.AnswerCentre(ctx, south, isChassis, a.answer)
		return nil
	}
}

// greetSwitch also finds an ovs-vswitchd that hangs, to which connections stay open.
func greetSwitch(ctx context.Context, socket string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	stream, err := jsonrpc.DialUnix(ctx, socket)
	if err != nil {
		return err
	}
	conn, err := of.Open(ctx, stream, nil)
	if err == nil {
		conn.Close()
	}
	return err
}
