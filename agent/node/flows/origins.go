package flows

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/recorder"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// noteOrigin appends what lets the recorder tell a packet's port in every pipeline that follows.
func (n *Rules) noteOrigin(r *derive.Run, actions of.Actions, p port) of.Actions {
	if !n.isRecording() {
		return actions
	}
	return actions.Load(lflow.OriginBits, of.Number(n.Zones.OrZero(r, p.Name).ID))
}

// declareOrigins has meters for each way into the bridge, so that a flood by one uses up no other's.
func (n *Rules) declareOrigins() {
	receiving := derive.NewSet[ovsdb.UUID](n.Engine, "datapath that tunnels lead to")
	derive.Each(n.Ports, "port's meters for records", func(r *derive.Run, id ovsdb.UUID, p port) {
		if !n.isRecording() {
			return
		}
		isPlugged := n.Plugged.Has(r, id)
		// A remote port is one of a transit switch.
		if isPlugged || n.hosted.Has(r, id) || p.kind == RemotePort {
			receiving.Add(r, p.datapath)
		}
		if !isPlugged && !n.localnets.Has(r, id) {
			return
		}
		zone := n.Zones.OrZero(r, p.Name)
		switch {
		case zone.Refusal != derive.Granted:
		case isPlugged && p.Name != n.Settings.OrZero(r, rows.Only{}).HostPort:
			n.programOf(r, id).AddWorkload(zone.ID)
		default:
			n.programOf(r, id).AddEntrance(zone.ID)
		}
	})
	lanes := derive.NewIndex(n.declareLanes(), func(recorder.Lane, struct{}) (rows.Only, bool) { return rows.Only{}, true })
	derive.Each(derive.Distinct(receiving), "datapath's meters for records", func(r *derive.Run, id ovsdb.UUID, _ struct{}) {
		d, isLocal := n.datapaths.Get(r, id)
		zone := n.Zones.OrZero(r, d.name+"_dnat")
		if !isLocal || zone.Refusal != derive.Granted {
			return
		}
		program := n.programOf(r, id)
		for lane := range lanes.All(r, rows.Only{}) {
			program.AddLane(lane, d.key, zone.ID)
		}
	})
}

// declareLanes gives each far end of a tunnel one, and returns those in use. Ends share a lane only when all are taken.
func (n *Rules) declareLanes() *derive.Table[recorder.Lane, struct{}] {
	kinds := derive.NewCollector[netip.Addr, string](n.Engine, "far end")
	derive.Each(n.Peers, "far end", func(r *derive.Run, _ path, p peer) {
		if n.isRecording() {
			kinds.Emit(r, p.Remote, p.Kind)
		}
	})
	ends := derive.Merge(kinds, func(_ netip.Addr, same []string) (string, error) { return same[0], nil })
	pools := derive.Map(rows.Once(n.Engine), "lanes", func(*derive.Run, rows.Only, struct{}) (derive.Range[recorder.Lane], bool) {
		return derive.Range[recorder.Lane]{First: 1, Last: recorder.Lanes}, true
	})
	claims := derive.Map(ends, "lane claim", func(_ *derive.Run, far netip.Addr, _ string) (derive.Claim[rows.Only, recorder.Lane], bool) {
		return derive.Claim[rows.Only, recorder.Lane]{Want: usualLane(far), Need: derive.Preferably}, true
	})
	grants := derive.Allocate(claims, pools, "lane")
	used := derive.NewSet[recorder.Lane](n.Engine, "lane in use")
	derive.Each(ends, "far end's flow for records", func(r *derive.Run, far netip.Addr, kind string) {
		lane := usualLane(far)
		if grant := grants.OrZero(r, far); grant.Refusal == derive.Granted {
			lane = grant.ID
		}
		used.Add(r, lane)
		keyBits := geneveBits
		if kind == Vxlan {
			keyBits = vxlanBits
		}
		source, _ := tunnel{Far: far}.farFields()
		n.programOf(r, ovsdb.UUID{}).AddPeer(of.Match{}.With(source, of.Address(far)), keyBits, lane)
	})
	return derive.Distinct(used)
}

// usualLane follows from the address, so that a restart seldom changes one. Neighbours in any byte get different ones.
func usualLane(far netip.Addr) recorder.Lane {
	const odd = 37
	sum := 0
	for _, b := range far.AsSlice() {
		sum = (sum*odd + int(b)) % recorder.Lanes
	}
	return recorder.Lane(1 + sum)
}
