package flows

import (
	"net/netip"
	"slices"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/packetin"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

type neighborTables struct {
	macBindings *derive.Table[ovsdb.UUID, sb.MACBinding]
	Neighbors   *derive.Table[packetin.Neighbor, ether.MAC]
	// Ageing holds the flows whose packets show that a learned row is still in use.
	Ageing *derive.Table[of.FlowKey, learnedRow]
	// Needed holds those whose packets go to such a neighbour, which may never send any itself.
	Needed *derive.Table[of.FlowKey, neededRow]
}

type learnedRow struct {
	Table string
	ID    ovsdb.UUID
	Limit time.Duration
}

type neededRow struct {
	learnedRow
	Question packetin.Question
}

// A claim on a neighbour's MAC. The one of the least rank wins.
type neighborClaim struct {
	rank int
	mac  ether.MAC
}

const overriding, learned, fallback = 0, 1, 2

// declareNeighbors turns what routers and switches have learned into flows.
func (n *Rules) declareNeighbors() {
	claims := derive.NewCollector[packetin.Neighbor, neighborClaim](n.Engine, "neighbour")
	ageing := derive.NewCollector[of.FlowKey, learnedRow](n.Engine, "ageing")
	needed := derive.NewCollector[of.FlowKey, neededRow](n.Engine, "needed neighbour")
	claim := func(r *derive.Run, datapath ovsdb.UUID, port, ipText, macText string, rank int,
	) (k packetin.Neighbor, mac ether.MAC, ok bool) {
		d := n.datapaths.OrZero(r, datapath)
		key, isLocal := n.keys.Get(r, derive.Pair[ovsdb.UUID, string]{Left: datapath, Right: port})
		isLocal = isLocal && d.isRouter
		ip, ipErr := netip.ParseAddr(ipText)
		mac, macErr := ether.ParseMAC(macText)
		k = (packetin.Neighbor{Port: packetin.Port{Datapath: d.key, Key: key}, IP: ip})
		ok = isLocal && ipErr == nil && macErr == nil
		if ok {
			claims.Emit(r, k, neighborClaim{rank, mac})
		} else if isLocal {
			r.Problem("%q and %q are not an IP and an Ethernet address", ipText, macText)
		}
		return k, mac, ok
	}
	n.macBindings = rows.Read(n.South, sb.MACBindingTable.Table)
	derive.Each(n.macBindings, "MAC binding", func(r *derive.Run, id ovsdb.UUID, row sb.MACBinding) {
		k, mac, ok := claim(r, row.Datapath(), row.LogicalPort(), row.IP(), row.MAC(), learned)
		if d := n.datapaths.OrZero(r, row.Datapath()); ok && d.ageLimit > 0 {
			family, src, _ := of.IPOf(k.IP)
			match, _ := family.With(src, of.Address(k.IP)).And(entering(k.Datapath, k.Key).With(of.EthSrc, of.Number(mac.Uint64())))
			learned := learnedRow{sb.MACBindingTable.Name, id, d.ageLimit}
			ageing.Emit(r, n.flowsOf(r, id).add(lflow.TableNeighborInUse, 100, match, nil), learned)
			ageing.Emit(r, of.FlowKey{Table: lflow.TableCheckNeighbor, Priority: 100, Match: fromNeighbor(k, mac).Key()}, learned)
			if question, mayAsk := n.questionFor(r, row.LogicalPort(), k, mac); mayAsk {
				key := of.FlowKey{Table: lflow.TableGetNeighbor, Priority: 100, Match: toNeighbor(k).Key()}
				needed.Emit(r, key, neededRow{learned, question})
			}
		}
	})
	derive.Each(rows.Read(n.South, sb.StaticMACBindingTable.Table), "static MAC binding",
		func(r *derive.Run, _ ovsdb.UUID, row sb.StaticMACBinding) {
			rank := fallback
			if row.OverrideDynamicMAC() {
				rank = overriding
			}
			claim(r, row.Datapath(), row.LogicalPort(), row.IP(), row.MAC(), rank)
		})
	n.Neighbors = derive.Merge(claims, func(_ packetin.Neighbor, list []neighborClaim) (ether.MAC, error) { return list[0].mac, nil })
	derive.Each(n.Neighbors, "neighbour flows", func(r *derive.Run, k packetin.Neighbor, mac ether.MAC) {
		f := n.flowsOf(r, ovsdb.UUID{})
		found := slices.Clip(do().Load(lflow.NeighborFoundBit, of.Number(1)))
		f.add(lflow.TableCheckNeighbor, 100, fromNeighbor(k, mac), found)
		f.add(lflow.TableGetNeighbor, 100, toNeighbor(k), found.Set(of.EthDst, of.Number(mac.Uint64())))
	})
	n.declareFDB(ageing)
	n.Needed = derive.Merge(needed, func(_ of.FlowKey, list []neededRow) (neededRow, error) { return list[0], nil })
	n.Ageing = derive.Merge(ageing, func(_ of.FlowKey, list []learnedRow) (learnedRow, error) { return list[0], nil })
}

func mapped(ip netip.Addr) of.Value { return of.Address(netip.AddrFrom16(ip.As16())) }

func fromNeighbor(k packetin.Neighbor, mac ether.MAC) of.Match {
	return fromMAC(entering(k.Datapath, k.Key).With(lflow.NeighborField, mapped(k.IP)), mac)
}

func toNeighbor(k packetin.Neighbor) of.Match {
	return leaving(k.Datapath, k.Key).With(lflow.NeighborField, mapped(k.IP))
}

// questionFor returns how a router's port asks a neighbour whether it is still there. A gateway port asks only from its gateway.
func (n *Rules) questionFor(r *derive.Run, port string, k packetin.Neighbor, mac ether.MAC) (q packetin.Question, mayAsk bool) {
	id, p, _ := n.portsByName.First(r, port)
	stations := stationsOf(n.BindingRows.OrZero(r, id))
	if len(stations) == 0 || p.redirect != "" && !n.isResident(r, p.redirect) {
		return q, false
	}
	q = packetin.Question{Neighbor: k, MAC: mac, FromMAC: stations[0].MAC, From: stations[0].MAC.LinkLocal()}
	for _, own := range stations[0].IPs {
		if k.IP.Is4() && own.Addr().Is4() && (own.Contains(k.IP) || q.From.Is6()) {
			q.From = own.Addr()
		}
	}
	return q, q.From.Is4() == k.IP.Is4()
}
