package northd

import (
	"slices"

	"kiln/agent/northd/pipeline"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
)

// declareSwitching forwards by destination: to the port that has the address,
// to the one behind which it was learned, or to all that take unknown ones.
func (n *northd) declareSwitching() {
	n.claimOptions("Logical_Switch", "vlan-passthru")
	n.claimOptions("Logical_Switch_Port", "localnet_learn_fdb")
	n.onEvery(switchKind, "switching", func(f flowSet) {
		f.add(pipeline.SwitchInL2Lookup, 0, lflow.True, lflow.GetFDB(lflow.Outport, lflow.EthDst), lflow.Next)
		f.add(pipeline.SwitchInL2Unknown, 10, lflow.Outport.Is(noPort), lflow.Drop)
		f.add(pipeline.SwitchInL2Unknown, 0, lflow.True, lflow.Output)
	})
	n.eachSwitchPort("forwarding", func(f flowSet, p switchPort) {
		if !p.enabled {
			f.add(pipeline.SwitchInL2Unknown, 50, lflow.Outport.Is(p.name), lflow.Drop)
		} else if p.unknown {
			n.flowsOn(f.run, p.onSwitch, p.onSwitch).add(pipeline.SwitchInL2Unknown, 50, lflow.Outport.Is(noPort),
				outputTo(unknownPorts.name)...)
		}
		macs := []ether.MAC{p.proxy.MAC}
		for _, station := range p.stations {
			macs = append(macs, station.MAC)
		}
		// An external port is behind the physical network, where unknown addresses go.
		macs = slices.DeleteFunc(macs, ether.MAC.IsZero)
		if p.kind != externalPort {
			for _, mac := range macs {
				n.forward(f, p, 50, lflow.EthDst.Is(mac))
			}
		}
	})
	n.eachSwitchPort("MAC learning", func(f flowSet, p switchPort) {
		if !p.learns {
			return
		}
		from := lflow.Inport.Is(p.name)
		lookup := lflow.Actions{lflow.LookupFDB(pipeline.MACKnown, lflow.Inport, lflow.EthSrc), lflow.Next}
		f = f.onlyAt(p.name)
		if p.kind == localnetPort {
			lookup = append(lflow.Actions{lflow.Set(lflow.FlagsLocalnet, true)}, lookup...)
		}
		f.add(pipeline.SwitchInLookupFDB, 100, from, lookup...)
		f.add(pipeline.SwitchInPutFDB, 100, lflow.And(from, pipeline.MACKnown.Is(false)), lflow.PutFDB(lflow.Inport, lflow.EthSrc),
			lflow.Next)
	})
}

// forward sends packets to a port. Those for a gateway port go to its chassis:
// by a tunnel, or else like unknown ones by the physical network.
func (n *northd) forward(f flowSet, p switchPort, priority int, match lflow.Match) {
	switch _, peer, _ := n.routerPortsByName.First(f.run, p.peer); {
	case !p.enabled:
		f.add(pipeline.SwitchInL2Lookup, priority, match, lflow.Drop)
	case n.isTunnelled(f.run, peer):
		f.add(pipeline.SwitchInL2Lookup, priority, match, outputTo(instanceOf(p.name))...)
	default:
		f.add(pipeline.SwitchInL2Lookup, priority, lflow.And(match, n.facesNetwork(f.run, peer)), outputTo(p.name)...)
	}
}
