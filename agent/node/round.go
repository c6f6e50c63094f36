package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/objects/balance"
	"kiln/datapath/host"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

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
	if n.ovs.Err == nil && n.ovs.Host.OtherConfig[vlanLimitKey] != "0" {
		n.logFailure(ctx, n.OVS.Apply(ctx, noVLANLimit))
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
	if err := n.installOrFallBack(view.Data); err != nil || n.pendingPorts.Len() > 0 {
		return cmp.Or(err, n.bridge.unlessVouched(errors.New("the tunnels and patches are still being made")))
	}
	if !view.Current {
		return n.whileCutOff()
	}
	n.bridge.blank, n.lastGood = false, view.Data
	n.lastView.Keep(view.Data)
	n.refreshLearned(view.Data)
	return errors.Join(n.vouch(ctx), n.sweepConnections(ctx))
}

// vouch claims ports and reports nb_cfg, and after that marks the interfaces.
func (n *node) vouch(ctx context.Context) error {
	n.logFailure(ctx, n.status.Flush(ctx, n.south))
	var incomplete error
	if !n.bridge.vouched {
		incomplete = n.checkComplete()
	}
	if n.status.Clean() {
		global, _ := n.global.Peek(rows.Only{})
		n.reported.NBCfg, n.bridge.vouched = global.NBCfg(), incomplete == nil
	}
	if n.status.Clean() || n.misreported.Len() > 0 {
		err := n.markInterfaces(ctx)
		if err != nil {
			return err
		}
	}
	return n.bridge.unlessVouched(cmp.Or(incomplete, errors.New("the chassis is still registering")))
}

// checkComplete tells a Southbound that is still being filled from one that has little in it.
// A host has no flows for a network until it has a port there, and its own port is the first.
func (n *node) checkComplete() error {
	if !n.IsZone && !n.Duty().HasController {
		return nil
	}
	isJoined := false
	for id := range n.plugged.All() {
		p, _ := n.ports.Peek(id)
		isJoined = isJoined || p.name == n.HostPort
	}
	if !isJoined {
		return fmt.Errorf("the host's own port, %s, is not in place yet; that takes the controller and northd", n.HostPort)
	}
	if !n.IsZone {
		return nil
	}
	for _, row := range n.bindingRows.All() {
		_, isRequested := row.RequestedChassis()
		_, isBound := row.Chassis()
		if portKind(row.Type()) == remotePort && isRequested && !isBound {
			return errors.New("northd has not bound the ports of the other zones yet")
		}
	}
	return nil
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
	if _, onBridge := n.OVS.Interface(link.Name); onBridge || n.tunnels.Len() == 0 || n.ovs.Bridges[s.bridge].DatapathType != vswitch.Userspace {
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
		Name: s.name, Bridge: s.bridge, DatapathType: cmp.Or(n.ovs.Bridges[s.bridge].DatapathType, vswitch.Kernel),
		EncapTypes: s.encapTypes, EncapIPs: []string{s.encapIP.String()},
		Ports: n.plugged.Len(), Tunnels: n.tunnels.Len(), Flows: n.bridge.tables.Len(), NBCfg: n.reported.NBCfg,
		DroppedPackets: n.services.Dropped(), Drained: n.isDrained(), HardwareOffload: ovsdb.IsTrue(n.ovs.Host.OtherConfig[offloadKey]),
	}
	global, exists := n.global.Peek(rows.Only{})
	n.reported.Returns, n.reported.KnowsReturns = global.Options().Get(balance.ReturnsOption) != "", exists
	if n.OnChassis != nil {
		n.OnChassis(n.reported)
	}
}
