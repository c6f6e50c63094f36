package node

import (
	"kiln/agent/node/packetin"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// echoKey is the tunnel key of a probe. A workload's packet has no such key and
// Ethernet type together, and the switch sends it back without the agent.
const echoKey = 1<<24 - 1

func addEchoFlows(f flowSet) {
	const priority = 200
	echo := of.Match{}.With(of.TunnelID, of.Number(echoKey)).With(of.EthType, of.Number(packetin.EchoType))
	request, reply := of.Number(packetin.EchoRequest.Uint64()), of.Number(packetin.EchoReply.Uint64())
	f.add(lflow.TableFromPhysical, priority, echo.With(of.EthDst, request), do().Set(of.EthDst, reply).Output(of.SamePort))
	f.add(lflow.TableFromPhysical, priority, echo.With(of.EthDst, reply), do().Controller(lflow.Request{Service: lflow.ServiceEcho}.Userdata(), false, 0))
}

// sendEcho gives a probe the headers of any other packet, and so their size.
func (t tunnel) sendEcho(option of.Field) of.Actions {
	actions := do().Set(of.TunnelID, of.Number(echoKey))
	if !t.isVXLAN {
		actions = actions.Set(option, of.Value{})
	}
	return actions.Output(t.ofport)
}
