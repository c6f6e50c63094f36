package flows

import (
	"fmt"
	"strconv"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A set of more than smallSet members stays a name in the compiled match. Each member then has one flow for all the
// matches of a table and a priority, so one that comes or goes costs the same under any number of them.
const smallSet = 4

// A setTable has the members of one kind of set, by the name of its Southbound row.
type setTable struct {
	members *derive.Table[string, ovsdb.Datum]
	large   *derive.Table[string, struct{}]
}

func newSetTable(members *derive.Table[string, ovsdb.Datum]) setTable {
	// The compiler refuses what is beyond its limit.
	isLarge := func(set ovsdb.Datum) bool { return set.Len() > smallSet && set.Len() <= lflow.MostFlows }
	return setTable{members: members, large: derive.Where(members, "large set", isLarge)}
}

func (t setTable) list(r *derive.Run, name string) ([]string, bool) {
	set, exists := t.members.Get(r, name)
	r.Visit(set.Len())
	return ovsdb.Set[string]{Datum: set}.Slice(), exists
}

type setTables struct {
	addressSets, portGroups, localPorts setTable
	// localGroups pairs each datapath with the port groups that have a local port on it.
	localGroups *derive.Table[derive.Pair[ovsdb.UUID, string], struct{}]
	// elsewhere finds the ports whose own pipelines run only on other chassis.
	elsewhere *derive.Index[string, ovsdb.UUID, string]
	// siteUsers has the logical flows behind the Origin of a member's flow.
	siteUsers *derive.Index[ovsdb.UUID, siteUser, struct{}]
}

func (n *Rules) tableOf(set lflow.SetPart) setTable {
	switch {
	case set.IsLocal:
		return n.localPorts
	case set.IsPortGroup:
		return n.portGroups
	}
	return n.addressSets
}

func (n *Rules) declareSets() {
	addresses := rows.ReadNamed(n.South, sb.AddressSetTable.Table, sb.AddressSet.Name)
	n.addressSets = newSetTable(derive.Map(addresses, "address set", func(_ *derive.Run, _ string, row sb.AddressSet) (ovsdb.Datum, bool) {
		return row.Addresses().Datum, true
	}))
	groups := rows.ReadNamed(n.South, sb.PortGroupTable.Table, sb.PortGroup.Name)
	n.portGroups = newSetTable(derive.Map(groups, "port group", func(_ *derive.Run, _ string, row sb.PortGroup) (ovsdb.Datum, bool) {
		return row.Ports().Datum, true
	}))

	away := derive.Map(n.Ports, "port elsewhere", func(r *derive.Run, id ovsdb.UUID, p port) (string, bool) {
		return p.Name, p.kind == vifPort && !n.Plugged.Has(r, id)
	})
	n.elsewhere = derive.NewIndex(away, func(_ ovsdb.UUID, name string) (string, bool) { return name, true })
	near := derive.Map(n.Ports, "port here", func(r *derive.Run, id ovsdb.UUID, p port) (string, bool) {
		return p.Name, !away.Has(r, id)
	})
	here := derive.NewIndex(near, func(_ ovsdb.UUID, name string) (string, bool) { return name, true })
	local := derive.NewCollector[string, string](n.Engine, "local part of a port group")
	localGroups := derive.NewSet[derive.Pair[ovsdb.UUID, string]](n.Engine, "port group with a local port")
	members := rows.MembersOf[string](n.Engine, n.portGroups.members, "member of a port group")
	derive.EachPair(derive.ByRight(members), here, "local member", func(r *derive.Run, m derive.Pair[string, string], id ovsdb.UUID) {
		local.Emit(r, m.Left, m.Right)
		_, group, _ := strings.Cut(m.Left, "_")
		localGroups.Add(r, derive.Pair[ovsdb.UUID, string]{Left: n.Ports.OrZero(r, id).datapath, Right: group})
	})
	n.localGroups = derive.Distinct(localGroups)
	n.localPorts = newSetTable(derive.Merge(local, func(_ string, ports []string) (ovsdb.Datum, error) {
		return sb.PortGroupTable.Ports.Is(ports...).Value, nil
	}))
}

// A site is where the members of a set have flows.
type site struct {
	// set has the name of its Southbound row.
	set         lflow.SetPart
	field       lflow.SetField
	datapath    ovsdb.UUID
	datapathKey uint32
	table       of.Table
	priority    uint16
}

func (s site) id() ovsdb.UUID {
	return ovsdb.DeriveUUID(fmt.Appendf(nil, "%v %t %s %v %d %d", s.set, s.set.IsLocal, s.field.Name(), s.datapath, s.table, s.priority))
}

// A siteUser is the id of a site, and a logical flow that has a part in it.
type siteUser = derive.Pair[ovsdb.UUID, ovsdb.UUID]

// siteClaims takes what logical flows want their sets' members to do.
type siteClaims struct {
	actions *derive.Collector[site, FlowPart]
	users   derive.Set[siteUser]
}

func (n *Rules) openSites() siteClaims {
	return siteClaims{
		actions: derive.NewCollector[site, FlowPart](n.Engine, "flows of a set"),
		users:   derive.NewSet[siteUser](n.Engine, "user of a set"),
	}
}

// add has each member of the test's sets take part, at the place of a site.
func (c siteClaims) add(r *derive.Run, at site, test lflow.SetTest, part FlowPart) {
	user := part.Origin
	at.field = test.Field
	if !part.conjunction {
		part.user = cookieOf(user)
	}
	for _, set := range test.Sets {
		at.set = rowOf(set, at.datapathKey)
		part.Origin = at.id()
		c.actions.Emit(r, at, part)
		c.users.Add(r, siteUser{Left: part.Origin, Right: user})
	}
}

// declareMemberFlows joins the sites with their sets. The members of a set that has no site never enter the engine.
func (n *Rules) declareMemberFlows(claims siteClaims) {
	n.siteUsers = derive.ByLeft(derive.Distinct(claims.users))
	sites := derive.Merge(claims.actions, func(_ site, parts []FlowPart) (FlowPart, error) { return combine(parts), conflictOf(parts) })
	sites.Describe(func(s site) string { return s.set.String() })
	inUse := derive.NewSet[lflow.SetPart](n.Engine, "set in use")
	derive.Each(sites, "set in use", func(r *derive.Run, s site, _ FlowPart) { inUse.Add(r, s.set) })
	contents := derive.Map(derive.Distinct(inUse), "set in use", func(r *derive.Run, set lflow.SetPart, _ struct{}) (ovsdb.Datum, bool) {
		return n.tableOf(set).members.Get(r, set.Name)
	})
	members := derive.ByLeft(rows.MembersOf[string](n.Engine, contents, "member of a set"))
	bySet := derive.NewIndex(sites, func(s site, _ FlowPart) (lflow.SetPart, bool) { return s.set, true })
	faults := derive.NewCollector[ovsdb.UUID, string](n.Engine, "faulty member")
	derive.EachPair(bySet, members, "member's flow", func(r *derive.Run, s site, member derive.Pair[lflow.SetPart, string]) {
		part := sites.OrZero(r, s)
		match, err := n.matchOf(r, s, member.Right)
		if err != nil {
			faults.Emit(r, part.Origin, fmt.Sprintf("%v: %v", s.set, err))
		} else if match != nil {
			n.Wanted.Emit(r, of.FlowKey{Table: s.table, Priority: s.priority, Match: match.Key()}, part)
		}
	})
	firstFaults := derive.Merge(faults, func(_ ovsdb.UUID, causes []string) (string, error) { return causes[0], nil })
	derive.Each(firstFaults, "faulty member", func(r *derive.Run, id ovsdb.UUID, cause string) {
		for _, user := range n.siteUsers.Keys(r, id) {
			r.ProblemWith(n.LogicalFlows.Subject(user.Right), onlyTheRest, cause)
		}
	})
}

const onlyTheRest = "only the rest of its match is in force: %v"

// matchOf returns nil for a port that the datapath lacks.
func (n *Rules) matchOf(r *derive.Run, s site, member string) (of.Match, error) {
	if !s.set.IsPortGroup {
		return s.field.Address(onDatapath(s.datapathKey), member)
	}
	key, exists := n.keys.Get(r, derive.Pair[ovsdb.UUID, string]{Left: s.datapath, Right: member})
	if !exists {
		return nil, nil
	}
	return s.field.Port(onDatapath(s.datapathKey), key), nil
}

// rowOf gives a port group the name of its part on a datapath.
func rowOf(set lflow.SetPart, datapath uint32) lflow.SetPart {
	if set.IsPortGroup {
		set.Name = partName(datapath, set.Name)
	}
	return set
}

func partName(datapath uint32, group string) string { return strconv.Itoa(int(datapath)) + "_" + group }
