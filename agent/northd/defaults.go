package northd

import (
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
)

var families = []lflow.Family{lflow.IPv4, lflow.IPv6}

// noPort is the name that the outport has while it is not set.
const noPort = "none"

// declareDefaults lets a packet through each stage that has nothing for it.
func (n *northd) declareDefaults() {
	for kind, stages := range map[datapathKind][]pipeline.Stage{
		switchKind: {
			pipeline.SwitchInApplyPortSec, pipeline.SwitchInLookupFDB, pipeline.SwitchInPutFDB, pipeline.SwitchInACLEval,
			pipeline.SwitchInACLAction, pipeline.SwitchInQoS, pipeline.SwitchInLBAffinityCheck, pipeline.SwitchInLB,
			pipeline.SwitchInLBAffinityLearn,
			pipeline.SwitchInPreHairpin, pipeline.SwitchInNATHairpin, pipeline.SwitchInHairpin, pipeline.SwitchInACLAfterLBEval,
			pipeline.SwitchInACLAfterLBAction, pipeline.SwitchInStateful, pipeline.SwitchInARPResponse, pipeline.SwitchInServices,
			pipeline.SwitchInServiceResponse,
			pipeline.SwitchOutACLEval, pipeline.SwitchOutACLAction, pipeline.SwitchOutQoS, pipeline.SwitchOutStateful,
		},
		routerKind: {
			pipeline.RouterInIPInput, pipeline.RouterInUnSNAT, pipeline.RouterInPostUnSNAT, pipeline.RouterInDefrag,
			pipeline.RouterInLBAffinityCheck, pipeline.RouterInDNAT, pipeline.RouterInLBAffinityLearn, pipeline.RouterInECMPStateful,
			pipeline.RouterInCheckPacketLen, pipeline.RouterInLargerPackets,
			pipeline.RouterInGatewayRedirect, pipeline.RouterOutUnDNAT, pipeline.RouterOutPostUnDNAT, pipeline.RouterOutSNAT,
			pipeline.RouterOutPostSNAT, pipeline.RouterOutEgressLoop,
		},
	} {
		n.onEvery(kind, "defaults", func(f flowSet) {
			for _, s := range stages {
				f.add(s, 0, lflow.True, lflow.Next)
			}
		})
	}
}
