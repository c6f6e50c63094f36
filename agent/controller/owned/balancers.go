package owned

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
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
	checks       ByContent

	switches *Switches
	routers  *Routers
}

func newBalancers(sink *rows.Sink, switches *Switches, routers *Routers) *Balancers {
	b := &Balancers{switches: switches, routers: routers}
	table, groupTable := nb.LoadBalancerTable.Table.Name, nb.LoadBalancerGroupTable
	isOurGroup := func(g nb.LoadBalancerGroup) (string, bool) { return strings.CutPrefix(g.Name(), balancerGroupPrefix) }
	b.groups = rows.Own(sink, groupTable.Table, isOurGroup)
	b.rows = ByName(sink, table)
	b.checks = OwnByContent(sink, nb.LoadBalancerHealthCheckTable.Name)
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
	b.AddProbing(r, Balancer{Owner: owner, Name: name, Protocol: protocol, VIPs: vips, Options: options})
	b.AddToGroup(r, group, name)
}

// A Balancer is a load balancer that may probe its backends.
type Balancer struct {
	Owner          objects.Key
	Name, Protocol string
	VIPs, Options  map[string]string
	// Probes has those of all backends, or none.
	Probes map[netip.Addr]Probe
	// AwaitsProbe gives a new backend nothing before it has answered.
	AwaitsProbe bool
}

// A Probe is a backend's logical port, and the address to probe it from.
type Probe struct {
	Port   string
	Source netip.Addr
}

// probeOptions find a dead backend within about 4 s.
func (lb Balancer) probeOptions() map[string]string {
	options := map[string]string{"interval": "1", "timeout": "1", "success_count": "1", "failure_count": "3"}
	if lb.AwaitsProbe {
		options[balance.AwaitProbeOption] = "true"
	}
	return options
}

func bracketed(ip netip.Addr) string {
	if ip.Is6() {
		return "[" + ip.String() + "]"
	}
	return ip.String()
}

// AddProbing makes one that is in no group yet.
func (b *Balancers) AddProbing(r *derive.Run, lb Balancer) {
	t, check := nb.LoadBalancerTable, nb.LoadBalancerHealthCheckTable
	var checks []ovsdb.UUID
	var mappings map[string]string
	if len(lb.Probes) > 0 {
		options := check.Options.Is(lb.probeOptions())
		for _, vip := range slices.Sorted(maps.Keys(lb.VIPs)) {
			checks = append(checks, b.checks.wantFor(r, lb.Owner, lb.Name, check.VIP.Is(vip), options))
		}
		mappings = map[string]string{}
		for ip, probe := range lb.Probes {
			mappings[bracketed(ip)] = probe.Port + ":" + bracketed(probe.Source)
		}
	}
	b.rows.Want(r, lb.Name, t.Name.Is(lb.Name), t.Protocol.Is(lb.Protocol), t.VIPs.Is(lb.VIPs), t.Options.Is(lb.Options),
		t.HealthCheck.Is(checks...), t.IPPortMappings.Is(mappings), ExternalIDs.Is(By(lb.Owner)))
}

// AddToGroup puts a load balancer in one.
func (b *Balancers) AddToGroup(r *derive.Run, group, name string) {
	b.members.Add(r, b.groups.Ref(r, group), b.rows.Ref(r, name))
}

// AddToRouter gives a load balancer to a router too.
func (b *Balancers) AddToRouter(r *derive.Run, router, name string) {
	b.ofRouters.Add(r, b.routers.rows.Ref(r, router), b.rows.Ref(r, name))
}
