package flows

import (
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// noInPort lets a packet leave by the OpenFlow port on which it came.
var noInPort = of.Number(0xffff)

var (
	startEgress   = slices.Clip(clearRegisters(do()).Resubmit(lflow.Egress.Table(0)))
	stayLocal     = slices.Clip(do().Resubmit(lflow.TableLocalOutput))
	leaveAnywhere = slices.Clip(do().Push(of.InPort.All()).Set(of.InPort, noInPort).Resubmit(lflow.TableToPhysical).Pop(of.InPort.All()))
)

func clearRegisters(actions of.Actions) of.Actions {
	return actions.Set(of.XXReg(0), of.Value{}).Set(of.XXReg(1), of.Value{}).Set(of.XReg(4), of.Value{})
}

// declarePhysicalFlows connects the logical pipelines to interfaces, to tunnels
// and to each other, as ovn-architecture(7) lays out.
func (n *Rules) declarePhysicalFlows() {
	derive.Each(rows.Once(n.Engine), "fixed flows", func(r *derive.Run, _ rows.Only, _ struct{}) {
		f := n.flowsOf(r, ovsdb.UUID{})
		f.add(lflow.TableFromPhysical, 0, nil, nil)
		addEchoFlows(f)
		addTunnelMTU(f)
		f.add(lflow.TableRemoteOutput, 0, nil, stayLocal)
		f.add(lflow.TableRemoteOutput, 150, of.Match{}.WithBit(lflow.LocalOnlyBit, true), stayLocal)
		f.add(lflow.TableRemoteOutput, 150, of.Match{}.WithBit(lflow.LocalPortBit, true), stayLocal)
		f.add(lflow.TableLoopback, 0, nil, startEgress)
		f.add(lflow.TableSaveInPort, 0, nil, do().Resubmit(lflow.TableToPhysical))
		f.add(lflow.TableSaveInPort, 100, of.Match{}.WithBit(lflow.LoopbackBit, true), leaveAnywhere)
		f.add(lflow.TableSaveInPort, 100, of.Match{}.WithBit(lflow.NestedBit, true), leaveAnywhere)
	})
	n.declareTunnelInput()
	derive.Each(n.Ports, "port flows", func(r *derive.Run, id ovsdb.UUID, p port) {
		d, isLocal := n.datapaths.Get(r, p.datapath)
		if !isLocal {
			return
		}
		f := n.flowsOf(r, id)
		plug, isPlugged := n.Plugged.Get(r, id)
		if peer, ok := n.peerOf(r, p); ok {
			beyond := n.datapaths.OrZero(r, peer.datapath)
			afresh := clearRegisters(do().CTClear()).Set(lflow.FlagsField, of.Value{}).Set(lflow.OutportField, of.Value{}).
				Set(of.InPort, noInPort)
			n.addDelivery(f, p, d, do().Clone(n.enter(r, afresh, peer, beyond)))
		} else if isPlugged {
			n.addPlug(f, p, d, plug)
		}
		switch p.kind {
		case redirectPort:
			n.addRedirect(f, p, d)
		case gatewayPort, l2Gateway:
			n.addRemote(f, p, d, n.hosted.Has(r, id))
		case vifPort, externalPort, virtualPort, RemotePort:
			n.addRemote(f, p, d, isPlugged)
		}
	})
}

func (n *Rules) addPlug(f flowSet, p port, d datapath, plug plug) {
	from := arriving(plug.ofport)
	priority := uint16(100)
	prepare := n.noteOrigin(f.run, do(), p)
	send := do().Output(plug.ofport)
	if p.kind == localPort {
		prepare = prepare.Load(lflow.LocalPortBit, of.Number(1))
	}
	if plug.endpoint != 0 {
		prepare = prepare.Load(endpointBits, of.Number(plug.endpoint))
	}
	if plug.tag != 0 {
		from = withTag(from, plug.tag)
		priority = 150
		prepare = prepare.PopVLAN().Load(lflow.NestedBit, of.Number(1))
		send = do().Clone(do().Set(of.InPort, noInPort).PushVLAN(customerVLAN, plug.tag).Output(plug.ofport))
	}
	if plug.dormant || plug.awaitsRARP {
		activate := at(prepare, p, d).Controller(lflow.Request{Service: lflow.ServiceActivate}.Userdata(), false, 0)
		for _, packet := range activatorsOf(n.BindingRows.OrZero(f.run, f.origin), plug) {
			match, _ := from.And(packet)
			f.add(lflow.TableFromPhysical, priority, match, slices.Clip(activate).Resubmit(lflow.Ingress.Table(0)))
		}
		return
	}
	f.add(lflow.TableFromPhysical, priority, from, n.enter(f.run, prepare, p, d))
	n.addDelivery(f, p, d, send)
}

// addRemote sends to each other chassis that has a port: two while it migrates.
// Otherwise a switch with a physical network reaches other hosts by that.
func (n *Rules) addRemote(f flowSet, p port, d datapath, isHere bool) {
	holders := n.holders.OrZero(f.run, f.origin)
	if _, uplink, ok := n.uplinks.First(f.run, p.datapath); ok && !isHere && len(holders) < 2 {
		f.add(lflow.TableLocalOutput, 100, leaving(d.key, p.key),
			do().Set(lflow.OutportField, of.Number(uplink.key)).Resubmit(lflow.TableLocalOutput))
		return
	}
	if len(holders) == 0 || p.kind == externalPort {
		return
	}
	for endpoint := range uint16(len(n.endpoints.OrZero(f.run, rows.Only{}))) {
		var actions of.Actions
		for _, holder := range holders {
			if t, exists := n.tunnelFor(f.run, holder, endpoint, p.encap); exists {
				actions = t.send(n.encapsulate(f.run, actions, t.isVXLAN, d.key, p.key))
			}
		}
		priority, match := uint16(100), leaving(d.key, p.key)
		if endpoint > 0 {
			priority, match = 101, match.WithMasked(endpointBits.Field, of.Number(endpoint).Shl(endpointBits.Offset), of.Ones(16).Shl(16))
		}
		if len(actions) > 0 {
			f.add(lflow.TableRemoteOutput, priority, match, append(actions, stayLocal...))
		}
	}
}

// addRedirect leaves the choice among gateways to ovs-vswitchd, so that a
// failover needs no agent on the sending side.
func (n *Rules) addRedirect(f flowSet, p port, d datapath) {
	if _, distributed, ok := n.portsByName.First(f.run, p.peer); ok && n.hosted.Has(f.run, f.origin) {
		f.add(lflow.TableLocalOutput, 100, leaving(d.key, p.key),
			do().Set(lflow.OutportField, of.Number(distributed.key)).Resubmit(lflow.TableLocalOutput))
		return
	}
	if p.isBridged {
		n.addBridgedRedirect(f, p, d)
		return
	}
	n.addTunnelMTUOfGateway(f, p, d)
	candidates := n.candidates.OrZero(f.run, p.group)
	var actions of.Actions
	var ports []of.Port
	tunnels := n.tunnelsTo(f.run, candidates)
	for i, t := range tunnels {
		// One packet cannot be ready for both kinds of tunnel.
		if i == 0 {
			actions = t.aim(n.encapsulate(f.run, actions, t.isVXLAN, d.key, p.key))
		} else if t.isVXLAN != tunnels[0].isVXLAN {
			f.run.Problem("its gateways differ in their type of tunnel, so only those like the first are used")
			continue
		}
		ports = append(ports, t.ofport)
	}
	if len(ports) > 0 {
		f.add(lflow.TableRemoteOutput, 100, leaving(d.key, p.key), actions.OutputFirstLive(ports))
	}
}

func arriving(by of.Port) of.Match { return of.Match{}.With(of.InPort, of.Number(by)) }

func leaving(datapath, outport uint32) of.Match {
	return onDatapath(datapath).With(lflow.OutportField, of.Number(outport))
}

func entering(datapath, inport uint32) of.Match {
	return onDatapath(datapath).With(lflow.InportField, of.Number(inport))
}

func at(actions of.Actions, p port, d datapath) of.Actions {
	return actions.Set(lflow.DatapathField, of.Number(d.key)).Set(lflow.InportField, of.Number(p.key))
}

// enter appends the actions that start the ingress pipeline from a port.
func (n *Rules) enter(r *derive.Run, actions of.Actions, p port, d datapath) of.Actions {
	return at(n.loadZones(r, actions, p, d), p, d).Resubmit(lflow.Ingress.Table(0))
}

// addDelivery runs the egress pipeline for a port, and then the given actions.
func (n *Rules) addDelivery(f flowSet, p port, d datapath, actions of.Actions) {
	to := leaving(d.key, p.key)
	zones := n.loadZones(f.run, do(), p, d)
	if _, isPatch := n.peerOf(f.run, p); isPatch {
		// ovn-northd 25.03 tracks what leaves by a port of type switch, and counts on the sender's zone for that.
		zones = n.loadDatapathZones(f.run, do(), d)
	}
	f.add(lflow.TableLocalOutput, 100, to, zones.Resubmit(lflow.TableLoopback))
	f.add(lflow.TableLoopback, 100, to.With(lflow.InportField, of.Number(p.key)).WithBit(lflow.LoopbackBit, false), nil)
	f.add(lflow.TableToPhysical, 100, to, actions)
}
