package northd

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A balancer is a Load_Balancer without its VIPs.
type balancer struct {
	protocol           of.Protocol
	hashFields         []string
	rejects, skipsSNAT bool
	affinity           uint32
	// responder is reachable, all or none.
	responder string
	// onlyAt, if set, names the port on whose chassis alone it applies, there ahead of any other.
	onlyAt string
	// onlyAmong is such ports too, and comes second.
	onlyAmong []string
	// isAtHosts means that its ports are those of all addresses of hosts.
	isAtHosts bool
	// tellsIfEmpty means that a client of a VIP without backends causes a Controller_Event.
	tellsIfEmpty bool
	// templateFamily is zero unless its VIPs may have variables.
	templateFamily lflow.Family
	// The groups of the switches and of the routers that have it. Either may be zero.
	switches, routers ovsdb.UUID
}

// A vipKey is a Load_Balancer and a key of its vips.
type vipKey = derive.Pair[ovsdb.UUID, string]

type vip struct {
	balancer
	address netip.AddrPort
	// backends holds the healthy ones.
	backends []netip.AddrPort
	row      ovsdb.UUID
}

type balancerTables struct {
	vips         *derive.Table[vipKey, vip]
	templateVIPs *derive.Table[vipKey, templateVIP]
	// vipsOfRouters finds them by their group of routers, and audiencesOf those groups by a member.
	vipsOfRouters *derive.Index[ovsdb.UUID, vipKey, vip]
	audiencesOf   *derive.Index[ovsdb.UUID, link, struct{}]
	// audiences pairs each of those groups with its datapaths.
	audiences                           *derive.Table[link, struct{}]
	balancingSwitches, balancingRouters *datapathSet
}

func (n *northd) parseBalancers() {
	n.claimColumns("Logical_Switch", "load_balancer load_balancer_group")
	n.claimColumns("Logical_Router", "load_balancer load_balancer_group")
	n.claimColumns("Load_Balancer_Group", "name load_balancer")
	n.claimColumns("Load_Balancer", "name vips protocol selection_fields")
	n.claimOptions("Load_Balancer", "reject hairpin_snat_ip skip_snat neighbor_responder affinity_timeout ct_flush event")
	n.claimOptions("NB_Global", "controller_event")
	n.claimOptions("Load_Balancer", "kiln-resident-port kiln-resident-ports kiln-at-hosts kiln-draining kiln-shared-vips")
	balancerRows := rows.Read(n.nb, nb.LoadBalancerTable.Table)
	switches, routers := n.declareAudiences(balancerRows)
	table := sb.LoadBalancerTable
	copies := rows.OwnByID(n.toSB, table.Table)
	balancers := derive.Map(balancerRows, "load balancer", func(r *derive.Run, id ovsdb.UUID, row nb.LoadBalancer) (balancer, bool) {
		b := parseBalancer(r, row)
		b.tellsIfEmpty = ovsdb.IsTrue(row.Options().Get("event")) || n.global(r).tellsIfEmpty
		b.switches = switches.OrZero(r, id)
		b.routers = routers.OrZero(r, id)
		if b.switches.IsZero() && b.routers.IsZero() {
			return b, false
		}
		options := row.Options().Clone()
		options["hairpin_orig_tuple"] = "true"
		protocol, _ := row.Protocol()
		// A host names the Service in its records.
		ids := map[string]string{}
		if owner := row.ExternalIDs().Get(objects.OwnerKey); owner != "" {
			ids[objects.OwnerKey] = owner
		}
		copies.Want(r, id, table.Name.Is(row.Name()), table.Protocol.IsOrUnset(protocol), table.Options.Is(options),
			table.LSDatapathGroup.IsOrUnset(b.switches), table.LRDatapathGroup.IsOrUnset(b.routers), table.ExternalIDs.Is(ids))
		return b, true
	})
	entries := rows.OwnKeys(n.toSB, table.Table, table.VIPs, everyName[sb.LoadBalancer])
	checks := n.openHealthChecks()
	templates := derive.NewCollector[vipKey, templateVIP](n.engine, "VIP with variables")
	n.vips = derive.Map(n.vipsInForce(), "VIP", func(r *derive.Run, key vipKey, backends string) (vip, bool) {
		b, isApplied := balancers.Get(r, key.Left)
		if !isApplied {
			return vip{}, false
		}
		entries.Set(r, key.Left, key.Right, backends)
		if hasVariables(key.Right, backends) {
			if v, ok := parseTemplateVIP(r, b, key.Right, backends); ok {
				templates.Emit(r, key, v)
			}
			return vip{}, false
		}
		v, ok := parseVIP(r, b, key.Right, backends)
		v.row = key.Left
		v.tellsIfEmpty = v.tellsIfEmpty && len(v.backends) == 0
		v.backends = checks.healthy(r, key.Left, v)
		return v, ok
	})
	n.templateVIPs = derive.Unique(templates)
	n.vipsOfRouters = derive.NewIndex(n.vips, func(_ vipKey, v vip) (ovsdb.UUID, bool) { return v.routers, true })
	n.audiencesOf = derive.ByRight(n.audiences)
	checks.declareMonitors()
}

func parseBalancer(r *derive.Run, row nb.LoadBalancer) balancer {
	get := row.Options().Get
	protocol, _ := row.Protocol()
	b := balancer{
		protocol: cmp.Or(of.ProtocolNamed(protocol), of.TCP), rejects: ovsdb.IsTrue(get("reject")),
		skipsSNAT: ovsdb.IsTrue(get("skip_snat")),
		responder: cmp.Or(get("neighbor_responder"), "reachable"), onlyAt: get(balance.ResidentOption),
		onlyAmong: ether.SplitList(get(balance.ResidentsOption)), isAtHosts: ovsdb.IsTrue(get(balance.AtHostsOption)),
	}
	b.templateFamily = templateFamilyOf(row.Options())
	b.hashFields = hashFields(row.SelectionFields().Slice(), b.protocol)
	if text := get("affinity_timeout"); text != "" {
		seconds, err := strconv.ParseUint(text, 10, 64)
		// ovn-controller takes only 16 bits, and Services do not run on it.
		most := uint64(math.MaxUint16)
		if row.ExternalIDs().Get(objects.OwnerKey) != "" {
			most = uint64(24 * time.Hour / time.Second)
		}
		b.affinity = uint32(min(seconds, most))
		if err != nil {
			r.Problem("options:affinity_timeout %q is not a number of seconds", text)
		}
	}
	if !slices.Contains([]string{"reachable", "all", "none"}, b.responder) {
		r.Problem("options:neighbor_responder %q is none of reachable, all and none", b.responder)
	}
	parseAddresses(r, "options:hairpin_snat_ip", get("hairpin_snat_ip"))
	return b
}

// hashFields gives the fields of ports the names that they have in a protocol.
func hashFields(selection []string, protocol of.Protocol) (names []string) {
	for _, name := range selection {
		if name == "tp_src" || name == "tp_dst" {
			name = protocol.String() + name[2:]
		}
		names = append(names, name)
	}
	return names
}

func parseVIP(r *derive.Run, b balancer, address, backends string) (v vip, ok bool) {
	var err error
	if v.address, err = ether.ParseEndpoint(address); err != nil {
		r.Problem("a VIP is left out: %v", err)
		return v, false
	}
	for _, text := range ether.SplitList(backends) {
		backend, err := parseBackend(v.address, text)
		if err != nil {
			r.Problem("a backend of %s is left out: %v", address, err)
		} else {
			v.backends = append(v.backends, backend)
		}
	}
	v.balancer = b
	return v, true
}

func parseBackend(vip netip.AddrPort, text string) (netip.AddrPort, error) {
	backend, err := ether.ParseEndpoint(text)
	if err == nil && (backend.Addr().Is4() != vip.Addr().Is4() || (backend.Port() == 0) != (vip.Port() == 0)) {
		err = fmt.Errorf("%s must be of the VIP's IP family, and have a port only if that has", text)
	}
	return backend, err
}

// declareAudiences returns the groups of switches and of routers of each load
// balancer. Those that are applied in the same ways share a group, so the work
// grows with their number plus that of the datapaths.
func (n *northd) declareAudiences(balancers *derive.Table[ovsdb.UUID, nb.LoadBalancer],
) (switches, routers *derive.Table[ovsdb.UUID, ovsdb.UUID]) {
	inGroups := derive.ByRight(rows.ReadMembers(n.nb, nb.LoadBalancerGroupTable.Table, nb.LoadBalancerGroupTable.LoadBalancer))
	all := derive.NewSet[link](n.engine, "audience")
	declare := func(kind datapathKind, applications ...*derive.Table[link, struct{}],
	) (*derive.Table[ovsdb.UUID, ovsdb.UUID], *datapathSet) {
		// A source is a load balancer, or a group of them, that is on a datapath.
		sources := derive.NewSet[link](n.engine, "applied source")
		inUse := derive.NewSet[ovsdb.UUID](n.engine, "source")
		for _, table := range applications {
			derive.Each(table, "applied source", func(r *derive.Run, m link, _ struct{}) {
				if n.bound.Has(r, m.Left) {
					sources.Add(r, link{Left: m.Right, Right: m.Left})
					inUse.Add(r, m.Right)
				}
			})
		}
		isSource := derive.Distinct(inUse)
		parts := derive.NewSet[link](n.engine, "part of an audience")
		active := derive.NewSet[ovsdb.UUID](n.engine, "audience with VIPs")
		audienceOf := derive.Map(balancers, "audience", func(r *derive.Run, id ovsdb.UUID, row nb.LoadBalancer) (ovsdb.UUID, bool) {
			list := []ovsdb.UUID{id}
			for _, m := range inGroups.Keys(r, id) {
				list = append(list, m.Left)
			}
			list = slices.DeleteFunc(list, func(source ovsdb.UUID) bool { return !isSource.Has(r, source) })
			audience := ovsdb.DeriveUUID(fmt.Append(nil, kind, list))
			for _, source := range list {
				parts.Add(r, link{Left: source, Right: audience})
			}
			if row.VIPs().Len() > 0 {
				active.Add(r, audience)
			}
			return audience, len(list) > 0
		})
		hasVIPs := derive.Distinct(active)
		balancing := derive.NewSet[ovsdb.UUID](n.engine, "datapath with VIPs")
		audiencesOf := derive.ByLeft(derive.Distinct(parts))
		datapathsOf := derive.ByLeft(derive.Distinct(sources))
		derive.EachPair(audiencesOf, datapathsOf, "audience member", func(r *derive.Run, part, use link) {
			audience, datapath := part.Right, use.Right
			n.join(r, audience, datapath)
			all.Add(r, link{Left: audience, Right: datapath})
			if hasVIPs.Has(r, audience) {
				balancing.Add(r, datapath)
			}
		})
		return audienceOf, derive.Distinct(balancing)
	}
	ls, lr := nb.LogicalSwitchTable, nb.LogicalRouterTable
	switches, n.balancingSwitches = declare(switchKind, rows.ReadMembers(n.nb, ls.Table, ls.LoadBalancer),
		rows.ReadMembers(n.nb, ls.Table, ls.LoadBalancerGroup))
	routers, n.balancingRouters = declare(routerKind, rows.ReadMembers(n.nb, lr.Table, lr.LoadBalancer),
		rows.ReadMembers(n.nb, lr.Table, lr.LoadBalancerGroup))
	n.audiences = derive.Distinct(all)
	return switches, routers
}

func (v vip) family() lflow.Family { return lflow.FamilyOf(v.address.Addr()) }

// dialled matches the packets that are for the VIP.
func (v vip) dialled() lflow.Match {
	if !v.isAtHosts {
		return v.toward(v.address)
	}
	_, _, port := lflow.Transport(v.protocol)
	return lflow.And(pipeline.ToHost, v.family().IsIP(), port.Is(uint64(v.address.Port())))
}

// toward matches the packets to the VIP, or to one of its backends.
func (v vip) toward(to netip.AddrPort) lflow.Match {
	_, _, port := lflow.Transport(v.protocol)
	if to.Port() == 0 {
		return v.family().Dst().Is(to.Addr())
	}
	return lflow.And(v.family().Dst().Is(to.Addr()), port.Is(uint64(to.Port())))
}
