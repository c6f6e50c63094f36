package northd

import (
	"maps"
	"strconv"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// datapathKind is the key of external_ids under which a Datapath_Binding names
// its Northbound row.
type datapathKind string

const (
	switchKind datapathKind = "logical-switch"
	routerKind datapathKind = "logical-router"
)

// A datapath is a switch or a router, known by the UUID of its Northbound row.
type datapath struct {
	kind         datapathKind
	name, alias  string
	requestedKey int64
	// forChassis holds the settings that a chassis reads from the binding.
	forChassis map[string]string
	ageLimits  []ageLimit
}

type datapathTables struct {
	datapaths *derive.Table[ovsdb.UUID, datapath]
	// bound holds the datapaths that have a tunnel key.
	bound     *derive.Table[ovsdb.UUID, boundDatapath]
	keyLimits *derive.Table[rows.Only, keyLimits]
}

type boundDatapath struct {
	kind    datapathKind
	binding ovsdb.UUID
	key     int64
}

type keyLimits struct {
	datapaths, ports, groups derive.Range[int64]
	isVXLAN                  bool
}

func (n *northd) declareDatapaths() {
	n.claimColumns("Logical_Switch", "name")
	n.claimOptions("Logical_Switch", "requested-tnl-key fdb_age_threshold interconn-ts ic-vxlan_mode ct-zone-limit")
	n.claimColumns("Logical_Router", "name enabled")
	n.claimOptions("Logical_Router", "requested-tnl-key snat-ct-zone mac_binding_age_threshold ct-zone-limit disable_garp_rarp")
	all := derive.NewCollector[ovsdb.UUID, datapath](n.engine, "datapath")
	derive.Each(n.switchRows, "switch", func(r *derive.Run, id ovsdb.UUID, row nb.LogicalSwitch) {
		all.Emit(r, id, newDatapath(r, switchKind, row.Name(), row.ExternalIDs().Get("neutron:network_name"), row.OtherConfig()))
	})
	derive.Each(n.routerRows, "router", func(r *derive.Run, id ovsdb.UUID, row nb.LogicalRouter) {
		if isEnabled(row.Enabled()) {
			all.Emit(r, id, newDatapath(r, routerKind, row.Name(), row.ExternalIDs().Get("neutron:router_name"), row.Options()))
		}
	})
	n.datapaths = derive.Unique(all)
	n.datapaths.Describe(func(id ovsdb.UUID) string {
		if _, isRouter := n.routerRows.Peek(id); isRouter {
			return n.routerRows.Subject(id)
		}
		return n.switchRows.Subject(id)
	})
	n.declareKeyLimits()
	n.bindDatapaths()
}

func newDatapath(r *derive.Run, kind datapathKind, name, alias string, options ovsdb.Map[string, string]) datapath {
	d := datapath{kind: kind, name: name, alias: alias, requestedKey: requestedKey(r, options), forChassis: map[string]string{}}
	ageing, copied := "fdb_age_threshold", "interconn-ts"
	if kind == routerKind {
		ageing, copied = "mac_binding_age_threshold", "snat-ct-zone"
	}
	if value := options.Get(copied); value != "" {
		d.forChassis[copied] = value
	}
	if value := options.Get("ct-zone-limit"); value != "" {
		d.forChassis["ct-zone-limit"] = value
	}
	if kind == routerKind {
		d.forChassis["disable_garp_rarp"] = strconv.FormatBool(ovsdb.IsTrue(options.Get("disable_garp_rarp")))
	}
	for _, key := range exchangeOptionsOfDatapath {
		if value := options.Get(key); value != "" {
			d.forChassis[key] = value
		}
	}
	if ovsdb.IsFalse(options.Get("always_learn_from_arp_request")) {
		d.forChassis["always_learn_from_arp_request"] = "false"
	}
	// A chassis needs only the shortest, to know how often to renew what is in use.
	var shortest time.Duration
	d.ageLimits = parseAgeLimits(r, options.Get(ageing))
	for _, l := range d.ageLimits {
		if l.limit > 0 && (shortest == 0 || l.limit < shortest) {
			shortest = l.limit
			d.forChassis[ageing] = strconv.Itoa(int(l.limit.Seconds()))
		}
	}
	return d
}

func isEnabled(enabled, isSet bool) bool { return enabled || !isSet }

func requestedKey(r *derive.Run, options ovsdb.Map[string, string]) int64 {
	text := options.Get("requested-tnl-key")
	key, err := strconv.ParseInt(text, 10, 64)
	if text != "" && err != nil {
		r.Problem("requested-tnl-key %q is not a number", text)
		return 0
	}
	return key
}

// declareKeyLimits makes room for VXLAN, which carries both keys in 24 bits.
func (n *northd) declareKeyLimits() {
	encaps := derive.NewIndex(rows.Read(n.sb, sb.EncapTable.Table), func(_ ovsdb.UUID, e sb.Encap) (string, bool) { return e.Type(), true })
	spanning := derive.NewIndex(n.switches, func(_ ovsdb.UUID, s switchOptions) (rows.Only, bool) { return rows.Only{}, s.spansVXLAN })
	n.keyLimits = derive.Map(n.once, "key limits", func(r *derive.Run, _ rows.Only, _ struct{}) (keyLimits, bool) {
		type keys = derive.Range[int64]
		if encaps.Count(r, sb.EncapTypeVXLAN) > 0 && n.global(r).followsVXLAN {
			own := keys{First: 1, Last: 1<<12 - 1}
			if spanning.Count(r, rows.Only{}) > 0 { // ovn-ic has the others
				own.Last, own.Max = 1<<10-1, own.Last
			}
			return keyLimits{
				datapaths: own, ports: keys{First: 1, Last: 1<<11 - 1}, groups: keys{
					First: firstIPGroup, Last: 1<<15 + 1<<11 - 1,
				}, isVXLAN: true,
			}, true
		}
		// The highest keys are for switches that span zones.
		return keyLimits{
			datapaths: keys{First: 1, Last: 1<<24 - 1<<16, Max: 1<<24 - 1}, ports: keys{First: 1, Last: 1<<15 - 1},
			groups: keys{First: firstIPGroup, Last: 1<<16 - 1}, isVXLAN: false,
		}, true
	})
}

// ownerOf returns the Northbound row that a binding is for, or else zero.
func ownerOf(binding sb.DatapathBinding) ovsdb.UUID {
	ids := binding.ExternalIDs()
	id, _ := ovsdb.ParseUUID(ids.Get(string(switchKind)) + ids.Get(string(routerKind)))
	return id
}

func (n *northd) bindDatapaths() {
	table := sb.DatapathBindingTable
	present := derive.NewIndex(rows.Read(n.sb, table.Table), func(_ ovsdb.UUID, b sb.DatapathBinding) (ovsdb.UUID, bool) {
		return ownerOf(b), true
	})
	bindings := rows.Own(n.toSB, table.Table, func(b sb.DatapathBinding) (ovsdb.UUID, bool) { return ownerOf(b), true })
	n.toSB.MayLack(table.Name, string(table.Type), string(table.NBUUID))

	claims := derive.Map(n.datapaths, "datapath key claim",
		func(r *derive.Run, id ovsdb.UUID, d datapath) (derive.Claim[rows.Only, int64], bool) {
			claim := derive.Claim[rows.Only, int64]{Want: d.requestedKey, Need: derive.Preferably}
			if _, binding, ok := present.First(r, id); ok {
				claim.Held = binding.TunnelKey()
			}
			return claim, true
		})
	space := derive.Map(n.keyLimits, "datapath keys", func(_ *derive.Run, _ rows.Only, l keyLimits) (derive.Range[int64], bool) {
		return l.datapaths, true
	})
	keys := derive.Allocate(claims, space, "datapath key")

	n.bound = derive.Map(n.datapaths, "datapath binding", func(r *derive.Run, id ovsdb.UUID, d datapath) (boundDatapath, bool) {
		grant := keys.OrZero(r, id)
		if !isGranted(r, grant, d.requestedKey) {
			return boundDatapath{}, false
		}
		ids := map[string]string{string(d.kind): id.String(), "name": d.name}
		maps.Copy(ids, d.forChassis)
		if d.alias != "" {
			ids["name2"] = d.alias
		}
		bindings.Want(r, id, table.TunnelKey.Is(grant.ID), table.Type.Is(string(d.kind)), table.NBUUID.Is(id), table.ExternalIDs.Is(ids))
		return boundDatapath{d.kind, bindings.Ref(r, id), grant.ID}, true
	})
}

func isGranted(r *derive.Run, grant derive.Grant[int64], requested int64) bool {
	switch {
	case grant.Refusal != derive.Granted:
		r.Problem("it has no tunnel key: %v", grant.Refusal)
	case requested != 0 && grant.ID != requested:
		r.Problem("requested-tnl-key %d is taken or out of range, so another key is used", requested)
	}
	return grant.Refusal == derive.Granted
}

// parentOf returns the switch or router whose set holds a row.
func parentOf(r *derive.Run, members *derive.Index[ovsdb.UUID, derive.Pair[ovsdb.UUID, ovsdb.UUID], struct{}], row ovsdb.UUID,
) (ovsdb.UUID, bool) {
	parents := members.Keys(r, row)
	if len(parents) == 0 {
		return ovsdb.UUID{}, false
	}
	if len(parents) > 1 {
		r.Problem("it is on %d datapaths, and works only on %v", len(parents), parents[0].Left)
	}
	return parents[0].Left, true
}
