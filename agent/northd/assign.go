package northd

import (
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A pool is what a switch has for dynamic addresses.
type pool struct {
	hosts    netipx.IPRange
	excluded []netipx.IPRange
	prefix   netip.Addr
	macOnly  bool
}

func (p pool) assigns() bool { return p.hosts.IsValid() || p.prefix.IsValid() || p.macOnly }

func parsePool(r *derive.Run, _ ovsdb.UUID, row nb.LogicalSwitch) (p pool, _ bool) {
	get := row.OtherConfig().Get
	p.macOnly = ovsdb.IsTrue(get("mac_only"))
	if text := get("subnet"); text != "" {
		if subnet, err := ether.ParseIP(text); err != nil || subnet.IsSingleIP() {
			r.Problem("other_config:subnet %q is not a network", text)
		} else if subnet.Addr().Is4() { // controllers also note their IPv6 networks here
			p.hosts = netipx.IPRangeFrom(subnet.Masked().Addr().Next(), netipx.PrefixLastIP(subnet).Prev())
		}
	}
	for _, text := range ether.SplitList(get("exclude_ips")) {
		first, last, isRange := strings.Cut(text, "..")
		if !isRange {
			last = first
		}
		if excluded, err := netipx.ParseIPRange(first + "-" + last); err != nil {
			r.Problem("other_config:exclude_ips: %q is neither an address nor a range like 10.0.0.1..10.0.0.9", text)
		} else {
			p.excluded = append(p.excluded, excluded)
		}
	}
	if text := get("ipv6_prefix"); text != "" {
		if prefix, _ := ether.ParseIP(text); prefix.Addr().Is6() && (prefix.IsSingleIP() || prefix.Bits() == 64) {
			p.prefix = prefix.Addr()
		} else {
			r.Problem("other_config:ipv6_prefix %q is not an IPv6 prefix of 64 bits", text)
		}
	}
	return p, p.assigns()
}

// An assignee is a port, or a fixed address that no port may be given.
type assignee[ID comparable] struct {
	port, pool ovsdb.UUID
	fixed      ID
}

// allocateAround gives ids to ports that ask, and takes back one that another has as a fixed one.
func allocateAround[ID comparable, S derive.Space[ID]](name string, asking *derive.Collector[assignee[ID], ID],
	spaces *derive.Table[ovsdb.UUID, S],
) *derive.Table[assignee[ID], derive.Grant[ID]] {
	held := derive.Unique(asking)
	return derive.Allocate(derive.Map(held, name+" claim", func(r *derive.Run, a assignee[ID], id ID) (derive.Claim[ovsdb.UUID, ID], bool) {
		claim := derive.Claim[ovsdb.UUID, ID]{Pool: a.pool}
		if a.port.IsZero() {
			claim.Want, claim.Need = a.fixed, derive.Reserve
		} else if !held.Has(r, assignee[ID]{pool: a.pool, fixed: id}) {
			claim.Held = id
		}
		return claim, true
	}), spaces, name)
}

// assign completes ports with their tags and dynamic addresses, which the
// Northbound holds, so that they outlive northd.
func (n *northd) assign(parsed *derive.Table[ovsdb.UUID, switchPort]) *derive.Table[ovsdb.UUID, switchPort] {
	pools := derive.Map(n.switchRows, "address pool", parsePool)
	macs, ips := n.allocateAddresses(parsed, pools)
	tags, table := n.allocateTags(), nb.LogicalSwitchPortTable
	assigned := rows.OwnColumns(n.toNB, table.Table)
	return derive.Map(parsed, "assigned port", func(r *derive.Run, id ovsdb.UUID, p switchPort) (switchPort, bool) {
		row := n.switchPortRows.OrZero(r, id)
		p.tag, _ = row.Tag()
		if request, ok := row.TagRequest(); ok && request != 0 {
			p.tag = request
		} else if grant, ok := tags.Get(r, id); ok {
			p.tag = grant.ID
			if grant.Refusal != derive.Granted {
				r.Problem("it has no tag: %v", grant.Refusal)
			}
		}
		var text string
		if p.dynamic != nil {
			if station, ok := n.complete(r, id, p, pools, macs, ips); ok {
				p.stations = append(slices.Clip(p.stations), station)
				text = station.String()
			}
		}
		if _, had := row.DynamicAddresses(); had || text != "" || p.tag != 0 {
			assigned.Want(r, id, table.DynamicAddresses.IsOrUnset(text), table.Tag.IsOrUnset(p.tag))
		}
		return p, true
	})
}

type (
	macGrants = derive.Table[assignee[int64], derive.Grant[int64]]
	ipGrants  = derive.Table[assignee[netip.Addr], derive.Grant[netip.Addr]]
)

const macSuffix = 1<<24 - 1

func (n *northd) allocateAddresses(parsed *derive.Table[ovsdb.UUID, switchPort], pools *derive.Table[ovsdb.UUID, pool],
) (*macGrants, *ipGrants) {
	macs := derive.NewCollector[assignee[int64], int64](n.engine, "dynamic MAC")
	ips := derive.NewCollector[assignee[netip.Addr], netip.Addr](n.engine, "dynamic address")
	derive.Each(parsed, "dynamic addresses", func(r *derive.Run, id ovsdb.UUID, p switchPort) {
		prefix := n.global(r).macPrefix
		suffixOf := func(mac ether.MAC) int64 {
			if mac.Uint64()&^macSuffix != prefix.Uint64() {
				return 0
			}
			return int64(mac.Uint64() & macSuffix)
		}
		pool := pools.OrZero(r, p.onSwitch)
		fixed := append(slices.Clip(p.stations), p.gateway)
		if p.dynamic != nil && pool.assigns() {
			row := n.switchPortRows.OrZero(r, id)
			text, _ := row.DynamicAddresses()
			held, _ := ether.ParseStation(text)
			if text == "" {
				held = n.lastStation(r, p)
			}
			fixed = append(fixed, *p.dynamic)
			if p.dynamic.MAC.IsZero() {
				macs.Emit(r, assignee[int64]{port: id}, suffixOf(held.MAC))
			}
			if ip := firstOf(held, true); pool.hosts.IsValid() && !firstOf(*p.dynamic, true).IsValid() {
				if slices.ContainsFunc(pool.excluded, func(e netipx.IPRange) bool { return e.Contains(ip) }) {
					ip = netip.Addr{}
				}
				ips.Emit(r, assignee[netip.Addr]{port: id, pool: p.onSwitch}, ip)
			}
		}
		for _, station := range fixed {
			if suffix := suffixOf(station.MAC); suffix != 0 {
				macs.Emit(r, assignee[int64]{fixed: suffix}, 0)
			}
			for _, ip := range station.IPs {
				if pool.hosts.Contains(ip.Addr()) {
					ips.Emit(r, assignee[netip.Addr]{pool: p.onSwitch, fixed: ip.Addr()}, netip.Addr{})
				}
			}
		}
	})
	suffixes := derive.NewInput[ovsdb.UUID, derive.Range[int64]](n.engine, "MAC suffixes")
	suffixes.Set(ovsdb.UUID{}, derive.Range[int64]{First: 1, Last: macSuffix - 1})
	// The first host is left to a router.
	spaces := derive.Map(pools, "addresses", func(_ *derive.Run, _ ovsdb.UUID, p pool) (ipam.Space, bool) {
		if !p.hosts.IsValid() {
			return ipam.Space{}, false
		}
		return ipam.NewSpace(p.hosts, p.hosts.From(), p.excluded), true
	})
	return allocateAround("dynamic MAC", macs, suffixes.Table), allocateAround("dynamic address", ips, spaces)
}

// lastStation returns what a port that has just become dynamic had before, so that its addresses stay.
func (n *northd) lastStation(r *derive.Run, p switchPort) ether.Station {
	_, binding, _ := n.present.First(r, p.name)
	for text := range binding.MAC().All() {
		station, err := ether.ParseStation(text)
		if err == nil && (station.MAC == p.dynamic.MAC || p.dynamic.MAC.IsZero()) {
			return station
		}
	}
	return ether.Station{}
}

func firstOf(s ether.Station, isIPv4 bool) netip.Addr {
	for _, ip := range s.IPs {
		if ip.Addr().Is4() == isIPv4 {
			return ip.Addr()
		}
	}
	return netip.Addr{}
}

func (n *northd) complete(r *derive.Run, id ovsdb.UUID, p switchPort, pools *derive.Table[ovsdb.UUID, pool], macs *macGrants, ips *ipGrants,
) (ether.Station, bool) {
	pool, ok := pools.Get(r, p.onSwitch)
	if !ok {
		r.Problem("its dynamic address needs other_config:subnet, ipv6_prefix or mac_only on its switch")
		return ether.Station{}, false
	}
	station := ether.Station{MAC: p.dynamic.MAC}
	ip4 := firstOf(*p.dynamic, true)
	ip6 := firstOf(*p.dynamic, false)
	if grant, ok := macs.Get(r, assignee[int64]{port: id}); ok {
		station.MAC = ether.FromUint64(n.global(r).macPrefix.Uint64() | uint64(grant.ID))
	}
	if grant, ok := ips.Get(r, assignee[netip.Addr]{port: id, pool: p.onSwitch}); ok {
		ip4 = grant.ID
		if grant.Refusal != derive.Granted {
			r.Problem("it has no dynamic IPv4 address: %v", grant.Refusal)
		}
	}
	if !ip6.IsValid() && pool.prefix.IsValid() {
		network, host := pool.prefix.As16(), station.MAC.LinkLocal().As16()
		ip6 = netip.AddrFrom16([16]byte(append(network[:8], host[8:]...)))
	}
	for _, ip := range []netip.Addr{ip4, ip6} {
		if ip.IsValid() {
			station.IPs = append(station.IPs, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	return station, true
}

func (n *northd) allocateTags() *derive.Table[ovsdb.UUID, derive.Grant[int64]] {
	spaces := derive.NewCollector[string, derive.Range[int64]](n.engine, "tags")
	claims := derive.Map(n.switchPortRows, "tag claim",
		func(r *derive.Run, _ ovsdb.UUID, row nb.LogicalSwitchPort) (derive.Claim[string, int64], bool) {
			parent, _ := row.ParentName()
			request, isRequested := row.TagRequest()
			held, _ := row.Tag()
			if parent == "" || !isRequested {
				return derive.Claim[string, int64]{}, false
			}
			spaces.Emit(r, parent, derive.Range[int64]{First: 1, Last: 4095})
			return derive.Claim[string, int64]{Pool: parent, Held: held, Want: request, Need: derive.Preferably}, true
		})
	return derive.Allocate(claims, derive.Unique(spaces), "tag")
}
