package northd

import (
	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
)

// declarePortSecurity decides what may enter and leave a switch. The chassis
// does the checking, from Port_Binding.port_security, so it takes no flow a port.
func (n *northd) declarePortSecurity() {
	n.claimColumns("Logical_Switch_Port", "port_security")
	n.claimOptions("Logical_Switch_Port", "kiln-ra-guard")
	n.onEvery(switchKind, "port security", func(f flowSet) {
		f.add(pipeline.SwitchInCheckPortSec, 100, lflow.EthSrc.Bit(40), lflow.Drop)
		f.add(pipeline.SwitchInCheckPortSec, 80, lflow.VLANPresent, lflow.Drop)
		f.add(pipeline.SwitchInCheckPortSec, 0, lflow.True, lflow.CheckInPortSec(pipeline.Insecure), lflow.Next)
		f.add(pipeline.SwitchInApplyPortSec, 50, pipeline.Insecure, lflow.Drop)

		f.add(pipeline.SwitchOutCheckPortSec, 100, lflow.EthMcast, lflow.Set(pipeline.Insecure, false), lflow.Next)
		f.add(pipeline.SwitchOutCheckPortSec, 0, lflow.True, lflow.CheckOutPortSec(pipeline.Insecure), lflow.Next)
		f.add(pipeline.SwitchOutApplyPortSec, 50, pipeline.Insecure, lflow.Drop)
		f.add(pipeline.SwitchOutApplyPortSec, 0, lflow.True, lflow.Output)
	})
	n.onSome(derive.Where(n.switches, "switch that passes tags", func(s switchOptions) bool { return s.passesTags }), "tags",
		func(f flowSet) {
			f.add(pipeline.SwitchInCheckPortSec, 90, lflow.VLANPresent, lflow.CheckInPortSec(pipeline.Insecure), lflow.Next)
		})
	n.eachSwitchPort("disabled port", func(f flowSet, p switchPort) {
		if !p.enabled {
			f.onlyAt(p.name).add(pipeline.SwitchInCheckPortSec, 100, lflow.Inport.Is(p.name), lflow.Drop)
		} else if p.kind == routerLink {
			f.add(pipeline.SwitchInCheckPortSec, 70, lflow.Inport.Is(p.name), lflow.Set(pipeline.FromRouter, true), lflow.Next)
		}
	})
}
