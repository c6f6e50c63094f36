package northd

import "kiln/datapath/lflow"

// declarePortSecurity decides what may enter and leave a switch. The chassis
// does the checking, from Port_Binding.port_security, so it takes no flow a port.
func (n *northd) declarePortSecurity() {
	n.onEvery(switchKind, "port security", func(f flowSet) {
		f.add(switchCheckSource, 100, lflow.EthSrc.Bit(40), lflow.Drop)
		f.add(switchCheckSource, 80, lflow.VLANPresent, lflow.Drop)
		f.add(switchCheckSource, 0, lflow.True, lflow.CheckInPortSec(insecure), lflow.Next)
		f.add(switchAdmit, 50, insecure, lflow.Drop)

		f.add(switchCheckTarget, 100, lflow.EthMcast, lflow.Set(insecure, false), lflow.Next)
		f.add(switchCheckTarget, 0, lflow.True, lflow.CheckOutPortSec(insecure), lflow.Next)
		f.add(switchDeliver, 50, insecure, lflow.Drop)
		f.add(switchDeliver, 0, lflow.True, lflow.Output)
	})
	n.onSome(where(n.switches, "switch that passes tags", func(s switchOptions) bool { return s.passesTags }), "tags", func(f flowSet) {
		f.add(switchCheckSource, 90, lflow.VLANPresent, lflow.CheckInPortSec(insecure), lflow.Next)
	})
	n.eachSwitchPort("disabled port", func(f flowSet, p switchPort) {
		if !p.enabled {
			f.onlyAt(p.name).add(switchCheckSource, 100, lflow.Inport.Is(p.name), lflow.Drop)
		} else if p.kind == routerLink {
			f.add(switchCheckSource, 70, lflow.Inport.Is(p.name), lflow.Set(fromRouter, true), lflow.Next)
		}
	})
}
