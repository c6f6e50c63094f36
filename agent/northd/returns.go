package northd

import (
	"net/netip"
	"strconv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// The places of a balance.Entrance, with and without its direction.
var (
	markTag         = lflow.PktMark.Bits(balance.EntranceBits+1, 31)
	markedWay       = lflow.PktMark.Bits(0, balance.EntranceBits)
	markedEntrance  = lflow.PktMark.Bits(0, balance.EntranceBits-1)
	carrierPrefix   = lflow.EthSrc.Bits(balance.EntranceBits+1, 47)
	carriedWay      = lflow.EthSrc.Bits(0, balance.EntranceBits)
	carriedEntrance = lflow.EthSrc.Bits(0, balance.EntranceBits-1)
	keptEntrance    = lflow.CTLabel.Bits(96, 96+balance.EntranceBits-1)
	hasEntrance     = lflow.CTLabel.Bit(96 + balance.EntranceBits)

	isCarried       = carrierPrefix.Is(balance.CarrierPrefix)
	isCarriedInward = lflow.And(isCarried, lflow.EthSrc.Bit(balance.EntranceBits).Is(false))
)

var isRequest = lflow.And(lflow.IsIP, lflow.Or(lflow.CTNew, lflow.CTEstablished), lflow.Not(lflow.CTReply), lflow.Not(lflow.CTRelated))

// declareReturns marks the answers to a client with the host by which it came. A router's policy can then lead them there.
func (n *northd) declareReturns() {
	n.claimOptions("Logical_Switch", "kiln-return-mac")
	n.claimOptions("Logical_Switch_Port", "kiln-entrance")
	routerMACs := derive.Map(n.switchRows, "switch's way back", func(r *derive.Run, _ ovsdb.UUID, row nb.LogicalSwitch) (ether.MAC, bool) {
		text, isSet := row.OtherConfig().Lookup(balance.ReturnKey)
		mac, err := ether.ParseMAC(text)
		if isSet && err != nil {
			r.Problem("other_config:%s: %v", balance.ReturnKey, err)
		}
		return mac, err == nil
	})
	n.onSome(derive.Where(routerMACs, "switch with a way back", func(ether.MAC) bool { return true }), "entrances", func(f flowSet) {
		f.add(pipeline.SwitchInCheckPortSec, 100, isCarried, lflow.Drop)
		f.add(pipeline.SwitchInServiceResponse, 10, markTag.Is(balance.MarkTag),
			lflow.Set(carrierPrefix, balance.CarrierPrefix), lflow.Move(carriedWay, markedWay), lflow.Set(lflow.PktMark, 0), lflow.Next)
		// Every packet commits, as a client may go on by another host.
		keep := lflow.CTCommit(lflow.Set(lflow.CTBlocked, false), lflow.Move(keptEntrance, carriedEntrance), lflow.Set(hasEntrance, true))
		f.add(pipeline.SwitchOutStateful, 105, lflow.And(isCarriedInward, isRequest), keep, lflow.Next)
	})
	derive.Each(routerMACs, "way back", func(r *derive.Run, id ovsdb.UUID, mac ether.MAC) {
		f := n.flowsOn(r, id, id)
		restore := lflow.Set(lflow.EthSrc, mac)
		f.add(pipeline.SwitchInARPResponse, 25, lflow.And(lflow.IsIP, lflow.CTReply, hasEntrance),
			lflow.Set(lflow.PktMark, balance.Entrance(0).Outward()), lflow.Move(markedEntrance, keptEntrance), lflow.Set(lflow.EthDst, mac),
			lflow.Next)
		f.add(pipeline.SwitchOutApplyPortSec, 10, isCarried, restore, lflow.Output)
		// A routed packet reaches another host's port by the physical network, and takes its Entrance along.
		for _, uplink := range n.localnets.All(r, id) {
			f.add(pipeline.SwitchOutApplyPortSec, 20, lflow.And(isCarriedInward, lflow.Outport.Is(uplink.name)), lflow.Output)
			f.add(pipeline.SwitchInCheckPortSec, 101, lflow.And(isCarriedInward, lflow.Inport.Is(uplink.name), lflow.IsIP), lflow.Next)
		}
		for _, link := range n.links.All(r, id) {
			f.add(pipeline.SwitchOutApplyPortSec, 20, lflow.And(isCarried, lflow.Outport.Is(link.name)),
				lflow.Set(markTag, balance.MarkTag), lflow.Move(markedWay, carriedWay), restore, lflow.Output)
		}
	})
	inForce := derive.NewSet[rows.Only](n.engine, "entrance")
	derive.Each(n.switchPorts, "entrance", func(r *derive.Run, id ovsdb.UUID, p switchPort) {
		if p.entrance == "" || !routerMACs.Has(r, p.onSwitch) {
			return
		}
		number, err := strconv.ParseUint(p.entrance, 10, balance.EntranceBits)
		if err != nil {
			r.Problem("options:%s %q is not a number of %d bits", balance.EntryOption, p.entrance, balance.EntranceBits)
			return
		}
		inForce.Add(r, rows.Only{})
		f := n.flowsOn(r, p.onSwitch, id).onlyAt(p.name)
		from := lflow.Inport.Is(p.name)
		own := []lflow.Match{lflow.EthMcast, lflow.IP6Src.In(netip.MustParsePrefix("fe80::/10"))}
		for _, station := range p.stations {
			for _, ip := range station.IPs {
				own = append(own, lflow.FamilyOf(ip.Addr()).Src().Is(ip.Addr()))
			}
		}
		f.add(pipeline.SwitchInARPResponse, 22, lflow.And(from, lflow.Or(own...)), lflow.Set(lflow.PktMark, 0), lflow.Next)
		f.add(pipeline.SwitchInARPResponse, 21, lflow.And(from, lflow.IsIP), lflow.Set(lflow.PktMark, balance.Entrance(number).Inward()),
			lflow.Next)
	})
	n.hasEntrances = derive.Distinct(inForce)
}
