package northd

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// An ageLimit is for the addresses of a network, or for all if that is not valid. Zero is none.
type ageLimit struct {
	network netip.Prefix
	limit   time.Duration
}

// parseAgeLimits returns the one for the smallest network first.
func parseAgeLimits(r *derive.Run, setting string) (limits []ageLimit) {
	for _, entry := range strings.FieldsFunc(setting, func(c rune) bool { return c == ';' }) {
		colon := strings.LastIndexByte(entry, ':')
		network, networkErr := ether.ParseIP(entry[:max(colon, 0)])
		seconds, err := strconv.ParseUint(entry[colon+1:], 10, 32)
		if err != nil || colon >= 0 && networkErr != nil {
			r.Problem("nothing ages: the threshold %q is not like 300 or 10.0.0.0/8:300", entry)
			return nil
		}
		limits = append(limits, ageLimit{network, time.Duration(seconds) * time.Second})
	}
	slices.SortStableFunc(limits, func(a, b ageLimit) int { return b.network.Bits() - a.network.Bits() })
	return limits
}

// declareLearnedRows removes what chassis have learned once it is old, wrong or too much.
func (n *northd) declareLearnedRows() {
	hasAged := func(r *derive.Run, datapath ovsdb.UUID, ip netip.Addr, timestamp int64) bool {
		d := n.datapaths.OrZero(r, datapath)
		list := d.ageLimits
		at := slices.IndexFunc(list, func(l ageLimit) bool { return !l.network.IsValid() || l.network.Contains(ip) })
		return at >= 0 && list[at].limit > 0 && r.Passed(time.UnixMilli(timestamp).Add(list[at].limit))
	}

	// A port must not inherit what was learned under its key.
	type keys = derive.Pair[int64, int64]
	ports := derive.NewCollector[keys, ovsdb.UUID](n.engine, "keys in use")
	derive.Each(n.boundPorts, "keys in use", func(r *derive.Run, _ string, p boundPort) {
		datapath := n.bound.OrZero(r, p.datapath)
		ports.Emit(r, keys{Left: datapath.key, Right: p.key}, p.datapath)
	})
	inUse := derive.Unique(ports)
	staleMACs := rows.Prune(n.toSB, sb.FDBTable.Table)
	macs := rows.Read(n.sb, sb.FDBTable.Table)
	bindings := rows.Read(n.sb, sb.MACBindingTable.Table)
	limitLearned(n.engine, macs, staleMACs, func(row sb.FDB) learnedEntry[keys] {
		return learnedEntry[keys]{keys{Left: row.DPKey(), Right: row.PortKey()}, row.MAC(), row.Timestamp()}
	})
	derive.Each(macs, "stale FDB", func(r *derive.Run, id ovsdb.UUID, row sb.FDB) {
		if onSwitch, ok := inUse.Get(r, keys{Left: row.DPKey(), Right: row.PortKey()}); !ok ||
			hasAged(r, onSwitch, netip.Addr{}, row.Timestamp()) {
			staleMACs.Delete(r, id)
		}
	})

	isOutdated := n.declareOwners()
	stale := rows.Prune(n.toSB, sb.MACBindingTable.Table)
	limitLearned(n.engine, bindings, stale, func(row sb.MACBinding) learnedEntry[string] {
		return learnedEntry[string]{row.LogicalPort(), row.MAC(), row.Timestamp()}
	})
	derive.Each(bindings, "stale MAC binding", func(r *derive.Run, id ovsdb.UUID, row sb.MACBinding) {
		port := n.boundPorts.OrZero(r, row.LogicalPort())
		datapath := n.bound.OrZero(r, port.datapath)
		_, l, _ := n.linksByPeer.First(r, row.LogicalPort())
		ip, _ := netip.ParseAddr(row.IP())
		mac, _ := ether.ParseMAC(row.MAC())
		if datapath.binding != row.Datapath() || hasAged(r, port.datapath, ip, row.Timestamp()) ||
			isOutdated(r, place{l.onSwitch, ip}, mac) {
			stale.Delete(r, id)
		}
	})
	n.declareStaticBindings()
}

// A place is an address on a switch.
type place struct {
	onSwitch ovsdb.UUID
	ip       netip.Addr
}

// declareOwners returns a function that tells whether an address has lost the
// owner from which its MAC was learned. It needs no history: the Port_Binding of
// a port that is gone lasts until the same transaction.
func (n *northd) declareOwners() func(*derive.Run, place, ether.MAC) bool {
	type station = derive.Pair[ovsdb.UUID, ether.MAC]
	type claim = derive.Pair[place, ether.MAC]
	owned := derive.NewCollector[place, ether.MAC](n.engine, "address's owner")
	former := derive.NewSet[claim](n.engine, "address's last owner")
	derive.Each(n.switchPorts, "port's addresses", func(r *derive.Run, _ ovsdb.UUID, p switchPort) {
		for ip, mac := range p.eachAddress {
			if p.kind == virtualPort {
				mac = ether.MAC{} // any of its parents'
			}
			owned.Emit(r, place{p.onSwitch, ip}, mac)
		}
	})
	derive.Each(n.routerAddresses, "router's addresses", func(r *derive.Run, a routerAddress, _ struct{}) {
		if _, l, ok := n.linksByPeer.First(r, a.port); ok {
			owned.Emit(r, place{l.onSwitch, a.ip}, l.gateway.MAC)
		}
	})
	derive.Each(n.nats, "NAT's addresses", func(r *derive.Run, m link, t nat) {
		ports := []routerPort{t.gateway}
		if !t.gateway.isGateway {
			for _, p := range n.portsOfRouter.All(r, m.Left) {
				ports = append(ports, p)
			}
		}
		for _, t.gateway = range ports {
			if _, l, ok := n.linksByPeer.First(r, t.gateway.name); ok {
				owned.Emit(r, place{l.onSwitch, t.external}, t.mac())
			}
		}
	})
	datapaths := rows.Read(n.sb, sb.DatapathBindingTable.Table)
	derive.Each(rows.Read(n.sb, sb.PortBindingTable.Table), "last owner", func(r *derive.Run, _ ovsdb.UUID, row sb.PortBinding) {
		datapath := datapaths.OrZero(r, row.Datapath())
		for _, text := range slices.Concat(row.MAC().Slice(), row.NATAddresses().Slice()) {
			s, _ := ether.ParseStation(text)
			for _, ip := range s.IPs {
				former.Add(r, claim{Left: place{ownerOf(datapath), ip.Addr()}, Right: s.MAC})
			}
		}
	})
	owners := derive.Merge(owned, func(_ place, macs []ether.MAC) ([]ether.MAC, error) { return macs, nil })
	wasOwned := derive.Distinct(former)
	routers := derive.NewIndex(n.switchPorts, func(_ ovsdb.UUID, l switchPort) (station, bool) {
		return station{Left: l.onSwitch, Right: l.gateway.MAC}, l.peer != "" && len(l.proxy.IPs) == 0
	})
	return func(r *derive.Run, at place, mac ether.MAC) bool {
		if macs, ok := owners.Get(r, at); ok {
			return !macs[0].IsZero() && !slices.Contains(macs, mac)
		}
		return routers.Count(r, station{Left: at.onSwitch, Right: mac}) > 0 || wasOwned.Has(r, claim{Left: at, Right: mac})
	}
}
