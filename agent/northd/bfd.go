package northd

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

const bfdPort = 3784

// A neighborKey is a router's port and an address behind it.
type neighborKey struct{ port, ip string }

// Spelling implements rows.Speller.
func (k neighborKey) Spelling() string {
	return fmt.Sprintf("derive.Pair[string,string]{Left:%q, Right:%q}", k.port, k.ip)
}

type bfdSessions struct {
	*northd
	wanted  *derive.Table[ovsdb.UUID, nb.BFD]
	running *derive.Index[neighborKey, ovsdb.UUID, sb.BFD]
	used    derive.Set[ovsdb.UUID]
}

func keyOfSession(row sb.BFD) (neighborKey, bool) {
	return neighborKey{port: row.LogicalPort(), ip: row.DstIP()}, true
}

func (n *northd) openBFD() bfdSessions {
	n.claimColumns("BFD", "logical_port dst_ip min_tx min_rx detect_mult status")
	running := derive.NewIndex(rows.Read(n.sb, sb.BFDTable.Table), func(_ ovsdb.UUID, row sb.BFD) (neighborKey, bool) {
		return keyOfSession(row)
	})
	return bfdSessions{
		northd: n, wanted: rows.Read(n.nb, nb.BFDTable.Table), running: running, used: derive.NewSet[ovsdb.UUID](n.engine, "BFD in use"),
	}
}

// allows reports whether a next hop may be used: it has none of the sessions, or that is up.
func (b bfdSessions) allows(r *derive.Run, hop netip.Addr, sessions ...ovsdb.UUID) bool {
	for _, id := range sessions {
		row, ok := b.wanted.Get(r, id)
		if peer, _ := netip.ParseAddr(row.DstIP()); ok && peer == hop {
			b.used.Add(r, id)
			_, session, _ := b.running.First(r, neighborKey{port: row.LogicalPort(), ip: row.DstIP()})
			return session.Status() == sb.BFDStatusUp
		}
	}
	return true
}

// declare comes after the rules that call allows. A session that nothing uses does not run.
func (b bfdSessions) declare() {
	const firstPort, ports = 49152, 1 << 14
	table := sb.BFDTable
	used := derive.Distinct(b.used)
	owned := rows.Own(b.toSB, table.Table, keyOfSession)
	status := rows.OwnColumns(b.toNB, nb.BFDTable.Table)
	derive.Each(b.wanted, "BFD", func(r *derive.Run, id ovsdb.UUID, row nb.BFD) {
		portID, p, hasPort := b.routerPortsByName.First(r, row.LogicalPort())
		if _, err := netip.ParseAddr(row.DstIP()); err != nil || !hasPort {
			r.Problem("it does not run: it needs a router's port, and an IP address as dst_ip")
			return
		}
		if !p.isGateway && p.chassis == "" && used.Has(r, id) {
			r.Problem("it does not run, so its next hop is not used: its port is neither a gateway port nor a gateway router's")
		}
		key := neighborKey{port: p.name, ip: row.DstIP()}
		_, present, _ := b.running.First(r, key)
		hash := int64(crc32.ChecksumIEEE(id[:]))
		minTx, _ := row.MinTx()
		multiplier, _ := row.DetectMult()
		minRx, isSet := row.MinRx()
		if !isSet {
			minRx = 1000
		}
		columns := []ovsdb.Field{
			table.LogicalPort.Is(key.port), table.DstIP.Is(key.ip), table.ChassisName.Is(b.hostOf(r, p.deliveredAs())),
			table.SrcPort.Is(cmp.Or(present.SrcPort(), firstPort+hash%ports)), table.Disc.Is(cmp.Or(present.Disc(), hash, 1)),
			table.MinTx.Is(cmp.Or(minTx, 1000)), table.MinRx.Is(minRx), table.DetectMult.Is(cmp.Or(multiplier, 5)),
		}
		state := present.Status()
		if !used.Has(r, id) {
			state = sb.BFDStatusAdminDown
		} else if state == "" || state == sb.BFDStatusAdminDown {
			state = sb.BFDStatusDown
		}
		if state != present.Status() {
			columns = append(columns, table.Status.Is(state))
		}
		owned.Want(r, key, columns...)
		status.Want(r, id, nb.BFDTable.Status.Is(state))
		addBFD(b.flowsOn(r, p.router, portID), p)
	})
}

// addBFD sends the chassis's own packets straight out, as their time to live must stay 255.
func addBFD(f flowSet, p routerPort) {
	for _, network := range p.IPs {
		family := lflow.FamilyOf(network.Addr())
		isBFD := lflow.And(lflow.Inport.Is(p.name), lflow.UDPDst.Is(bfdPort))
		f.limited("bfd").add(pipeline.RouterInIPInput, 110, lflow.And(isBFD, family.Dst().Is(network.Addr()), lflow.IPTTL.Is(255)),
			lflow.HandleBFD())
		f.add(pipeline.RouterInIPInput, 121, lflow.And(isBFD, family.Src().Is(network.Addr()), lflow.EthSrc.Is(p.MAC)),
			append(hop{port: p.name, source: network.Addr(), mac: p.MAC}.take(f), pipeline.JumpTo(pipeline.RouterInARPResolve))...)
	}
}
