package owned

import (
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A group of load balancers has no external_ids, so its name tells whose it is.
const balancerGroupPrefix = "kiln/"

// Balancers writes load balancers, and the groups in which switches have them.
type Balancers struct {
	rows, groups *rows.Owned[string]
	members      *rows.Members[ovsdb.UUID]
	groupsOf     *rows.Members[ovsdb.UUID]
	ofRouters    *rows.Members[ovsdb.UUID]

	switches *Switches
	routers  *Routers
}

func newBalancers(sink *rows.Sink, switches *Switches, routers *Routers) *Balancers {
	b := &Balancers{switches: switches, routers: routers}
	table, groupTable := nb.LoadBalancerTable.Table.Name, nb.LoadBalancerGroupTable
	isOurGroup := func(g nb.LoadBalancerGroup) (string, bool) { return strings.CutPrefix(g.Name(), balancerGroupPrefix) }
	b.groups = rows.Own(sink, groupTable.Table, isOurGroup)
	b.rows = ByName(sink, table)
	b.members = Members(sink, groupTable.Table.Name, groupTable.LoadBalancer, table)
	b.ofRouters = Members(sink, routerTable, nb.LogicalRouterTable.LoadBalancer, table)
	b.groupsOf = rows.OwnMembers(sink, nb.LogicalSwitchTable.Table, nb.LogicalSwitchTable.LoadBalancerGroup,
		func(data *ovsdb.Snapshot, _ nb.LogicalSwitch, id ovsdb.UUID) bool {
			_, ours := isOurGroup(groupTable.View(data.Row(groupTable.Table.Name, id)))
			return ours
		})
	return b
}

// AddGroup makes one. Each Vpc has one of its own name.
func (b *Balancers) AddGroup(r *derive.Run, name string) {
	b.groups.Want(r, name, nb.LoadBalancerGroupTable.Name.Is(balancerGroupPrefix+name))
}

// AddGroupTo gives a group to a Subnet's switch.
func (b *Balancers) AddGroupTo(r *derive.Run, subnet, group string) {
	b.groupsOf.Add(r, b.switches.Ref(r, subnet), b.groups.Ref(r, group))
}

// Add makes a load balancer in a group.
func (b *Balancers) Add(r *derive.Run, owner objects.Key, group, name, protocol string, vips, options map[string]string) {
	t := nb.LoadBalancerTable
	b.rows.Want(r, name, t.Name.Is(name), t.Protocol.Is(protocol), t.VIPs.Is(vips), t.Options.Is(options), ExternalIDs.Is(By(owner)))
	b.members.Add(r, b.groups.Ref(r, group), b.rows.Ref(r, name))
}

// AddToRouter gives a load balancer to a router too.
func (b *Balancers) AddToRouter(r *derive.Run, router, name string) {
	b.ofRouters.Add(r, b.routers.rows.Ref(r, router), b.rows.Ref(r, name))
}
