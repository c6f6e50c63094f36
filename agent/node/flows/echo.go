package flows

import (
	"kiln/agent/node/packetin"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// echoKey is the tunnel key of a probe. A workload's packet has no such key and
// Ethernet type together, and the switch sends it back without the agent.
const echoKey = 1<<24 - 1

const echoPriority = 200

var echoRequest, echoReply = of.Number(packetin.EchoRequest.Uint64()), of.Number(packetin.EchoReply.Uint64())

func echoTo(from of.Match, mac of.Value) of.Match {
	return from.With(of.TunnelID, of.Number(echoKey)).With(of.EthType, of.Number(packetin.EchoType)).With(of.EthDst, mac)
}

// addOwnEcho is for the shared port, which does not know the way back.
func (t tunnel) addOwnEcho(f flowSet) {
	if t.Far.IsValid() {
		f.add(lflow.TableFromPhysical, echoPriority+1, echoTo(t.arriving(), echoRequest),
			t.aim(do()).Set(of.EthDst, echoReply).Output(of.SamePort))
	}
}

func addEchoFlows(f flowSet) {
	f.add(lflow.TableFromPhysical, echoPriority, echoTo(nil, echoRequest), do().Set(of.EthDst, echoReply).Output(of.SamePort))
	f.add(lflow.TableFromPhysical, echoPriority, echoTo(nil, echoReply),
		do().Controller(lflow.Request{Service: lflow.ServiceEcho}.Userdata(), false, 0))
}

// SendEcho gives a probe the headers of any other packet, and so their size.
func (t tunnel) SendEcho(option of.Field) of.Actions {
	actions := do().Set(of.TunnelID, of.Number(echoKey))
	if !t.isVXLAN {
		actions = actions.Set(option, of.Value{})
	}
	return t.send(actions)
}
