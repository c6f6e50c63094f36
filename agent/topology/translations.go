package topology

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// NAT is one rule of a router.
type NAT struct {
	Type       string `json:"type"`
	ExternalIP string `json:"externalIP"`
	LogicalIP  string `json:"logicalIP"`
	Object     string `json:"object,omitempty"`
	// Port is the one whose chassis translates, for a distributed address.
	Port string `json:"port,omitempty"`
}

// Balancer is a load balancer.
type Balancer struct {
	Name     string `json:"name"`
	Object   string `json:"object,omitempty"`
	Protocol string `json:"protocol"`
	VIPs     []VIP  `json:"vips"`
}

// VIP is one address of a load balancer, perhaps with a port.
type VIP struct {
	Address  string   `json:"address"`
	Backends []string `json:"backends"`
}

func natOf(north *ovsdb.Snapshot, router nb.LogicalRouter) (list []NAT) {
	for id := range router.NAT().All() {
		row := nb.NAT{Row: north.Row(nb.NATTable.Name, id)}
		rule := NAT{Type: row.Type(), ExternalIP: row.ExternalIP(), LogicalIP: row.LogicalIP(), Object: objectOf(row.ExternalIDs())}
		if _, isDistributed := row.ExternalMAC(); isDistributed {
			rule.Port, _ = row.LogicalPort()
		}
		list = append(list, rule)
	}
	slices.SortFunc(list, func(a, b NAT) int {
		return cmp.Or(cmp.Compare(a.ExternalIP, b.ExternalIP), cmp.Compare(a.LogicalIP, b.LogicalIP), cmp.Compare(a.Type, b.Type))
	})
	return list
}

// balancers reads each group once, as thousands of switches may share one with thousands of members.
type balancers struct {
	north   *ovsdb.Snapshot
	isShown func(nb.LoadBalancer) bool
	groups  map[ovsdb.UUID][]ovsdb.UUID
}

func newBalancers(north *ovsdb.Snapshot, isShown func(nb.LoadBalancer) bool) balancers {
	b := balancers{north: north, isShown: isShown, groups: map[ovsdb.UUID][]ovsdb.UUID{}}
	for group := range nb.LoadBalancerGroupTable.All(north) {
		b.groups[group.UUID()] = b.shown(group.LoadBalancer())
	}
	return b
}

// isOfNoService leaves out what every switch of a Vpc has, and `kiln get services` lists.
func isOfNoService(row nb.LoadBalancer) bool {
	kind, _, _ := strings.Cut(row.ExternalIDs().Get(objects.OwnerKey), "/")
	return objects.Kind(kind) != objects.KindService && objects.Kind(kind) != objects.KindPod
}

func (b balancers) row(id ovsdb.UUID) nb.LoadBalancer {
	return nb.LoadBalancer{Row: b.north.Row(nb.LoadBalancerTable.Table.Name, id)}
}

func (b balancers) shown(members ovsdb.Set[ovsdb.UUID]) (ids []ovsdb.UUID) {
	for id := range members.All() {
		if b.isShown(b.row(id)) {
			ids = append(ids, id)
		}
	}
	return ids
}

// of returns those that a switch or a router has itself, or by its groups.
func (b balancers) of(own, groups ovsdb.Set[ovsdb.UUID]) (list []Balancer) {
	ids := b.shown(own)
	for group := range groups.All() {
		ids = append(ids, b.groups[group]...)
	}
	seen := map[ovsdb.UUID]bool{}
	for _, id := range ids {
		if !seen[id] {
			seen[id] = true
			list = append(list, balancerOf(b.row(id)))
		}
	}
	slices.SortStableFunc(list, func(a, b Balancer) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

func balancerOf(row nb.LoadBalancer) Balancer {
	protocol, _ := row.Protocol()
	b := Balancer{
		Name: cmp.Or(row.Name(), row.UUID().String()), Object: objectOf(row.ExternalIDs()), Protocol: cmp.Or(protocol, "tcp"),
		VIPs: []VIP{},
	}
	for address, backends := range row.VIPs().All() {
		b.VIPs = append(b.VIPs, VIP{Address: address, Backends: append([]string{}, ether.SplitList(backends)...)})
	}
	slices.SortFunc(b.VIPs, func(a, b VIP) int { return cmp.Compare(a.Address, b.Address) })
	return b
}
