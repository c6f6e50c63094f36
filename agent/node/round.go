package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/node/flows"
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
		// Counting its flows holds ovs-vswitchd up, so a large bridge is counted less often.
		n.auditAt = time.Now().Add(auditInterval * time.Duration(1+n.bridge.tables.Len()/flowsPerAudit))
		n.audit()
	}
	if n.ovs.Err == nil && n.ovs.Host.OtherConfig[vlanLimitKey] != "0" {
		n.logFailure(ctx, n.OVS.Apply(ctx, noVLANLimit))
	}
	n.logFailure(ctx, n.wakeInterfaces(ctx))
	held := n.reasonToHold(view)
	isWhole := held == nil && view.Complete
	n.encrypt(isWhole, isWhole && view.Current)
	if view.Current && view.Complete {
		n.register(ctx)
	}
	if held != nil && view.Current {
		// Rows that load again after this do not end the hold.
		n.bridge.vouched = false
	}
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
	if err := errors.Join(n.leaveOldBridges(ctx), n.changePorts(ctx)); err != nil {
		return err
	}
	if err := n.installOrFallBack(view.Data); err != nil || n.PendingPorts.Len() > 0 {
		return cmp.Or(err, n.bridge.unlessVouched(errors.New("the tunnels and patches are still being made")))
	}
	if !view.Current {
		return n.whileCutOff()
	}
	n.bridge.blank, n.lastGood = false, view.Data
	n.lastView.Keep(view.Data)
	n.refreshLearned(view.Data)
	n.setQueues(ctx)
	n.setMirrors(ctx)
	return errors.Join(n.vouch(ctx), n.sweepConnections(ctx))
}

// vouch claims ports and reports nb_cfg, and after that marks the interfaces.
func (n *node) vouch(ctx context.Context) error {
	n.logFailure(ctx, n.Status.Flush(ctx, n.south))
	var incomplete error
	if !n.bridge.vouched {
		incomplete = n.checkComplete()
	}
	if n.Status.Clean() {
		global, _ := n.Global.Peek(rows.Only{})
		n.reported.NBCfg, n.bridge.vouched = global.NBCfg(), incomplete == nil
	}
	if n.Status.Clean() || n.Misreported.Len() > 0 {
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
	for id := range n.Plugged.All() {
		p, _ := n.Ports.Peek(id)
		isJoined = isJoined || p.Name == n.HostPort
	}
	if !isJoined {
		return fmt.Errorf("the host's own port, %s, is not in place yet; that takes the controller and northd", n.HostPort)
	}
	if !n.IsZone {
		return nil
	}
	for _, row := range n.BindingRows.All() {
		_, isRequested := row.RequestedChassis()
		_, isBound := row.Chassis()
		if flows.PortKind(row.Type()) == flows.RemotePort && isRequested && !isBound {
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
		n.Log.Warn("something else changed the flows of the bridge, and they are put right", "bridge", n.Bridge)
	}
	s, _ := n.Settings.Peek(rows.Only{})
	link, _ := host.LinkWith(s.EncapIP)
	if _, onBridge := n.OVS.Interface(link.Name); onBridge || n.TunnelCount() == 0 ||
		n.ovs.Bridges[s.Bridge].DatapathType != vswitch.Userspace {
		n.underlay.Replace()
		return
	}
	n.underlay.Replace(health.Problem{
		Subject: "tunnel endpoint " + s.EncapIP.String(),
		Message: "on the userspace datapath it must be on an Open vSwitch bridge, or no other host can be reached",
	})
}

func (n *node) report() {
	s, _ := n.Settings.Peek(rows.Only{})
	var endpoints []string
	for _, ip := range s.Endpoints() {
		endpoints = append(endpoints, ip.String())
	}
	n.reported = Chassis{
		Name: s.Name, Bridge: s.Bridge, DatapathType: cmp.Or(n.ovs.Bridges[s.Bridge].DatapathType, vswitch.Kernel),
		EncapTypes: s.EncapTypes, EncapIPs: endpoints,
		Ports: n.Plugged.Len(), Tunnels: n.TunnelCount(), Flows: n.bridge.tables.Len(), NBCfg: n.reported.NBCfg,
		DroppedPackets: n.services.Dropped(), Drained: n.isDrained(), HardwareOffload: ovsdb.IsTrue(n.ovs.Host.OtherConfig[offloadKey]),
	}
	n.reported.Encryption = n.encrypter.keeper.Announcement().Stage
	global, exists := n.Global.Peek(rows.Only{})
	n.reported.Returns = global.Options().Get(balance.ReturnsOption) != ""
	n.reported.KnowsReturns = exists
	if n.OnChassis != nil {
		n.OnChassis(n.reported)
	}
}
