package node

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// The Geneve option that carries the logical input and output port.
const (
	optionClass = 0x0102
	optionType  = 0x80
)

// noInPort lets a packet leave by the OpenFlow port on which it came.
var noInPort = of.Number(0xffff)

func bitsOf(f of.Field, offset, width int) of.Subfield {
	return of.Subfield{Field: f, Offset: offset, Width: width}
}

func clearRegisters(actions of.Actions) of.Actions {
	return actions.Set(of.XXReg(0), of.Value{}).Set(of.XXReg(1), of.Value{}).Set(of.XReg(4), of.Value{})
}

// declarePhysicalFlows connects the logical pipelines to interfaces, to tunnels
// and to each other, as ovn-architecture(7) lays out.
func (n *rules) declarePhysicalFlows() {
	derive.Each(rows.Once(n.engine), "fixed flows", func(r *derive.Run, _ rows.Only, _ struct{}) {
		n.addFlow(r, lflow.TableFromPhysical, 0, nil, nil)
		n.addFlow(r, lflow.TableRemoteOutput, 0, nil, do().Resubmit(lflow.TableLocalOutput))
		n.addFlow(r, lflow.TableLoopback, 0, nil, clearRegisters(do()).Resubmit(lflow.Egress.Table(0)))
		n.addFlow(r, lflow.TableSaveInPort, 0, nil, do().Resubmit(lflow.TableToPhysical))
		n.addFlow(r, lflow.TableSaveInPort, 100, of.Match{}.WithBit(lflow.LoopbackBit, true),
			do().Push(of.InPort.All()).Set(of.InPort, noInPort).Resubmit(lflow.TableToPhysical).Pop(of.InPort.All()))
	})
	derive.Each(n.tunnels, "tunnel input", func(r *derive.Run, _ ovsdb.UUID, tunnel of.Port) {
		option, _ := n.tunnelField.Get(r, rows.Only{})
		n.addFlow(r, lflow.TableFromPhysical, 100, of.Match{}.With(of.InPort, of.Number(tunnel)), do().
			Copy(bitsOf(lflow.DatapathField, 0, 24), bitsOf(of.TunnelID, 0, 24)).
			Copy(bitsOf(lflow.InportField, 0, 15), bitsOf(option, 16, 15)).
			Copy(bitsOf(lflow.OutportField, 0, 16), bitsOf(option, 0, 16)).
			Resubmit(lflow.TableLocalOutput))
	})
	derive.Each(n.ports, "port flows", func(r *derive.Run, id ovsdb.UUID, p port) {
		d, isLocal := n.datapaths.Get(r, p.datapath)
		if !isLocal {
			return
		}
		if plug, ok := n.plugged.Get(r, id); ok {
			n.addFlow(r, lflow.TableFromPhysical, 100, of.Match{}.With(of.InPort, of.Number(plug.ofport)), n.enter(r, do(), p, d))
			n.addDelivery(r, p, d, do().Output(plug.ofport))
		} else if peer, ok := n.peerOf(r, p); ok {
			beyond, _ := n.datapaths.Get(r, peer.datapath)
			afresh := clearRegisters(do().CTClear()).Set(lflow.FlagsField, of.Value{}).Set(lflow.OutportField, of.Value{}).Set(of.InPort, noInPort)
			n.addDelivery(r, p, d, do().Clone(n.enter(r, afresh, peer, beyond)))
		} else if tunnel, ok := n.tunnelTo(r, id); ok {
			n.addFlow(r, lflow.TableRemoteOutput, 100, leaving(d.key, p.key), n.encapsulate(r, do(), d.key, p.key).Output(tunnel))
		}
	})
}

func (n *rules) tunnelTo(r *derive.Run, binding ovsdb.UUID) (of.Port, bool) {
	chassis, ok := n.holders.Get(r, binding)
	if !ok {
		return 0, false
	}
	return n.tunnels.Get(r, chassis)
}

func leaving(datapath, outport uint32) of.Match {
	return onDatapath(datapath).With(lflow.OutportField, of.Number(outport))
}

func entering(datapath, inport uint32) of.Match {
	return onDatapath(datapath).With(lflow.InportField, of.Number(inport))
}

// enter appends the actions that start the ingress pipeline from a port.
func (n *rules) enter(r *derive.Run, actions of.Actions, p port, d datapath) of.Actions {
	return n.loadZones(r, actions, p, d).Set(lflow.DatapathField, of.Number(d.key)).Set(lflow.InportField, of.Number(p.key)).Resubmit(lflow.Ingress.Table(0))
}

// addDelivery runs the egress pipeline for a port, and then the given actions.
func (n *rules) addDelivery(r *derive.Run, p port, d datapath, actions of.Actions) {
	to := leaving(d.key, p.key)
	n.addFlow(r, lflow.TableLocalOutput, 100, to, n.loadZones(r, do(), p, d).Resubmit(lflow.TableLoopback))
	n.addFlow(r, lflow.TableLoopback, 100, to.With(lflow.InportField, of.Number(p.key)).WithBit(lflow.LoopbackBit, false), nil)
	n.addFlow(r, lflow.TableToPhysical, 100, to, actions)
}

func (n *rules) encapsulate(r *derive.Run, actions of.Actions, datapath, outport uint32) of.Actions {
	option, _ := n.tunnelField.Get(r, rows.Only{})
	return actions.Set(of.TunnelID, of.Number(datapath)).Set(option, of.Number(outport)).Copy(bitsOf(option, 16, 15), bitsOf(lflow.InportField, 0, 15))
}
