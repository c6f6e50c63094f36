package migrate

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller"
	"kiln/agent/controller/owned"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

func owner(row *ovsdb.Row) objects.Key { return owned.OwnerOf(row) }

func (p *Plan) checkKinds(view objects.View) {
	for _, key := range []objects.Key{
		owned.DefaultVpc, objects.KindSubnet.Named(objects.DefaultSubnet), objects.KindSubnet.Named(objects.JoinSubnet),
	} {
		if view.Objects.Get(key) == nil {
			p.stop(key.String(), "there is none, and kiln knows the default network only by that name")
		}
	}
	for _, kind := range []objects.Kind{objects.KindNATGateway, objects.KindEgressGateway, objects.KindVpcDNS} {
		for _, object := range view.Objects.List(kind) {
			p.stop(object.Key().String(),
				"Kube-OVN runs it in Pods, whose connections kiln cannot take over: delete it, and make it again later")
		}
	}
	for _, pod := range objects.ListOf[*objects.Pod](view, objects.KindPod) {
		if kind := pod.Annotations["ovn.kubernetes.io/pod_nic_type"]; kind != "" && kind != "veth-pair" {
			p.stop(pod.Key().String(), "its interface is of the type %.40q, and kiln takes over only veth-pair", kind)
		}
	}
}

// livePorts returns the owner of each port that a Pod or a Node has been given.
func livePorts(view objects.View) map[string]objects.Key {
	ports := map[string]objects.Key{}
	for _, pod := range objects.ListOf[*objects.Pod](view, objects.KindPod) {
		for own := range pod.AssignedInterfaces() {
			ports[own.PortName()] = pod.Key()
		}
	}
	for _, node := range objects.ListOf[*objects.Node](view, objects.KindNode) {
		ports[node.PortName()] = node.Key()
	}
	return ports
}

// stationOf returns a port's MAC and addresses, in one spelling.
func stationOf(port sb.PortBinding) (station ether.Station) {
	for text := range port.MAC().All() {
		parsed, err := ether.ParseStation(text)
		if err == nil && len(parsed.IPs) >= len(station.IPs) {
			station = parsed
		}
	}
	slices.SortFunc(station.IPs, netip.Prefix.Compare)
	return station
}

// checkPorts demands that each running Pod and each Node keeps its place.
func (p *Plan) checkPorts(old, next Databases, view objects.View) {
	live := livePorts(view)
	for before := range sb.PortBindingTable.All(old.South) {
		key, isLive := live[before.LogicalPort()]
		_, isBound := before.Chassis()
		if !isLive {
			if isBound && before.Type() == "" && next.South.Row(sb.PortBindingTable.Name, before.UUID()) == nil {
				p.stop(describe(before.Row), "a host has it plugged in, and kiln finds no Pod for it. If that is just ending, try again")
			}
			continue
		}
		after := sb.PortBinding{Row: next.South.Row(sb.PortBindingTable.Name, before.UUID())}
		switch {
		case after.Row == nil:
			p.stop(key.String(), "it would lose its port %s", before.LogicalPort())
		case stationOf(before).String() != stationOf(after).String():
			p.stop(key.String(), "it has %v, and would get %v", stationOf(before), stationOf(after))
		case before.Datapath() != after.Datapath() || before.TunnelKey() != after.TunnelKey():
			p.stop(key.String(), "its port would get another switch or tunnel key")
		case isBound && !staysBound(before, after):
			p.stop(key.String(), "its port would be taken from its host: compare the Node's annotation %s with Open vSwitch's system-id",
				objects.AnnotationChassis)
		case before.PortSecurity().Len() == 0 && after.PortSecurity().Len() > 0:
			p.Pods = append(p.Pods, Finding{key.String(), "port security will hold it to its own MAC and addresses"})
		}
	}
}

func staysBound(before, after sb.PortBinding) bool {
	holder, _ := before.Chassis()
	requested, _ := after.RequestedChassis()
	return after.Options().Get("requested-chassis") == "" || requested == holder || after.RequestedAdditionalChassis().Has(holder)
}

// checkRouters demands that they keep their addresses and translations.
func (p *Plan) checkRouters(old, next *ovsdb.Snapshot) {
	for before := range nb.LogicalRouterPortTable.All(old) {
		after := nb.LogicalRouterPort{Row: next.Row(nb.LogicalRouterPortTable.Table.Name, before.UUID())}
		// No neighbour has the MAC of a peering's port in a cache.
		_, isPeered := before.Peer()
		switch {
		case after.Row == nil:
			p.stop(describe(before.Row), "kiln would remove it, with the addresses %v", before.Networks().Slice())
		case !slices.Equal(before.Networks().Slice(), after.Networks().Slice()):
			p.stop(describe(before.Row), "it has %v, and would get %v", before.Networks().Slice(), after.Networks().Slice())
		case !isPeered && !strings.EqualFold(before.MAC(), after.MAC()):
			p.stop(describe(before.Row), "it has the MAC %s, and would get %s", before.MAC(), after.MAC())
		}
	}
	kept := translationsIn(next)
	for t := range translationsIn(old) {
		if !kept[t] {
			p.stop("the router "+t.router, "kiln would not keep its %s between %v and %v", t.kind, t.inner, t.outer)
		}
	}
}

type translation struct {
	router, kind string
	inner, outer netip.Prefix
}

func translationsIn(north *ovsdb.Snapshot) map[translation]bool {
	all := map[translation]bool{}
	for router := range nb.LogicalRouterTable.All(north) {
		for id := range router.NAT().All() {
			row := nb.NAT{Row: north.Row(nb.NATTable.Name, id)}
			inner, _ := ether.ParseIP(row.LogicalIP())
			outer, _ := ether.ParseIP(row.ExternalIP())
			all[translation{router: router.Name(), kind: row.Type(), inner: inner, outer: outer}] = true
		}
	}
	return all
}

// checkObjects lists the reservations, and demands that the objects which hold an address keep it.
func (p *Plan) checkObjects(before objects.View, r controller.Rehearsal) {
	live, inUse := livePorts(before), 0
	for _, ip := range objects.ListOf[*objects.IP](before, objects.KindIP) {
		_, isLive := live[ip.Name]
		if !isLive {
			p.Reservations = append(p.Reservations, ip.Name)
		} else if ip.IsForeign() {
			inUse++
		}
	}
	if inUse > 0 {
		p.differ("IP objects", "those of %d running Pods and Nodes will outlast them and keep their addresses reserved, "+
			"unless you move with --adopt-ip-objects", inUse)
	}
	for _, kind := range []objects.Kind{objects.KindVip, objects.KindOvnEip} {
		for _, object := range before.Objects.List(kind) {
			had, gets := addressesIn(object), addressesIn(r.Objects.Objects.Get(object.Key()))
			if had != "" && had != gets {
				p.stop(object.Key().String(), "it has %s, and would get %q: write the address into its spec", had, gets)
			}
		}
	}
}

func addressesIn(object objects.Object) string {
	switch o := object.(type) {
	case *objects.Vip:
		return strings.TrimSpace(o.Status.Result.V4 + " " + o.Status.Result.V6)
	case *objects.OvnEip:
		return strings.TrimSpace(o.Status.Result.V4 + " " + o.Status.Result.V6)
	}
	return ""
}
