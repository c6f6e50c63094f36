package flows

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// VXLAN has twelve bits for the datapath and twelve for the output port, of
// which the highest marks a multicast group. It has none for the input port.
const vxlanBits, vxlanGroup, firstGroup = 12, 0x800, 0x8000

// geneveBits is the width of the datapath's key in Geneve.
const geneveBits = 24

func bitsOf(f of.Field, offset, width int) of.Subfield {
	return of.Subfield{Field: f, Offset: offset, Width: width}
}

func (n *Rules) declareTunnelInput() {
	derive.Each(n.paths, "tunnel input", func(r *derive.Run, by path, t tunnel) {
		f := n.flowsOf(r, by.chassis)
		from := t.arriving()
		t.addOwnEcho(f)
		if t.isVXLAN {
			unpack := func(actions of.Actions) of.Actions {
				return actions.Copy(bitsOf(lflow.DatapathField, 0, vxlanBits), bitsOf(of.TunnelID, 0, vxlanBits)).
					Copy(bitsOf(lflow.OutportField, 0, vxlanBits-1), bitsOf(of.TunnelID, vxlanBits, vxlanBits-1)).
					Load(lflow.TunnelRxBit, of.Number(1)).Resubmit(lflow.TableLocalOutput)
			}
			f.add(lflow.TableFromPhysical, 105, from.WithBit(of.TunnelID.Bit(2*vxlanBits-1), true),
				unpack(do().Set(lflow.OutportField, of.Number(firstGroup))))
			f.add(lflow.TableFromPhysical, 100, from, unpack(do()))
			return
		}
		option := n.TunnelField.OrZero(r, rows.Only{})
		f.add(lflow.TableFromPhysical, 100, from, do().
			Copy(bitsOf(lflow.DatapathField, 0, geneveBits), bitsOf(of.TunnelID, 0, geneveBits)).
			Copy(bitsOf(lflow.InportField, 0, 15), bitsOf(option, 16, 15)).
			Copy(bitsOf(lflow.OutportField, 0, 16), bitsOf(option, 0, 16)).
			Load(lflow.TunnelRxBit, of.Number(1)).Resubmit(lflow.TableLocalOutput))
	})
}

func (n *Rules) tunnelsTo(r *derive.Run, chassis []ovsdb.UUID) (tunnels []tunnel) {
	for _, id := range chassis {
		if t, ok := n.paths.Get(r, path{chassis: id}); ok {
			tunnels = append(tunnels, t)
		}
	}
	return tunnels
}

func (n *Rules) encapsulate(r *derive.Run, actions of.Actions, isVXLAN bool, datapath, outport uint32) of.Actions {
	if !isVXLAN {
		option := n.TunnelField.OrZero(r, rows.Only{})
		return actions.Set(of.TunnelID, of.Number(datapath)).Set(option, of.Number(outport)).
			Copy(bitsOf(option, 16, 15), bitsOf(lflow.InportField, 0, 15))
	}
	if datapath >= 1<<vxlanBits || outport&^firstGroup >= vxlanGroup {
		// Cut short, the keys would be another port's. No datapath has the key 0.
		r.Problem("its tunnel key, or its datapath's, is too large for VXLAN")
		return actions.Set(of.TunnelID, of.Value{})
	}
	if outport >= firstGroup {
		outport = outport - firstGroup + vxlanGroup
	}
	return actions.Set(of.TunnelID, of.Number(outport<<vxlanBits|datapath))
}
