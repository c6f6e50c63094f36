package recorder

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A directory finds what has an address. It is brought up to date only when a packet needs a name.
type directory struct {
	engine *derive.Engine
	feed   *rows.Feed
	south  *ovsdb.Snapshot
	store  objects.Store
	view   objects.View
	isZone bool
	// followed are the kinds in which addresses are looked up.
	followed []objects.Kind
	objects  *derive.Input[objects.Key, objects.Object]

	datapaths *derive.Index[uint32, ovsdb.UUID, sb.DatapathBinding]
	ports     *derive.Index[slot, ovsdb.UUID, sb.PortBinding]
	// links has each datapath's ports that lead out of it, and linksByName the same.
	links       *derive.Index[ovsdb.UUID, ovsdb.UUID, sb.PortBinding]
	linksByName *derive.Index[string, ovsdb.UUID, sb.PortBinding]
	interfaces  *derive.Index[string, ovsdb.UUID, sb.PortBinding]
	holders     *derive.Index[netip.Addr, holder, struct{}]
	balancers   *derive.Index[netip.AddrPort, derive.Pair[ovsdb.UUID, string], string]
	// byAddress and byPort have the same entries as balancers.
	byAddress *derive.Index[netip.Addr, derive.Pair[ovsdb.UUID, string], string]
	byPort    *derive.Index[uint16, derive.Pair[ovsdb.UUID, string], string]
	hostnames *derive.Index[netip.Addr, hostname, struct{}]

	// surroundings are by datapath, and go when a link changes.
	surroundings map[ovsdb.UUID]surroundings
	// hostNames is nil when a chassis has changed.
	hostNames map[string]string
}

type slot struct {
	datapath ovsdb.UUID
	key      uint32
}

// A holder has an address, as a port or as an object. An object's address without a Subnet is one of a Node's own.
type holder struct {
	address netip.Addr
	port    ovsdb.UUID
	object  objects.Key
	subnet  string
}

type hostname struct {
	address netip.Addr
	row     ovsdb.UUID
	name    string
}

func newDirectory(store objects.Store, isZone bool) *directory {
	e := derive.New(rows.Quiet{})
	d := &directory{
		engine: e, feed: rows.NewFeed(e), store: store, isZone: isZone, followed: []objects.Kind{objects.KindNode},
		objects: derive.NewInput[objects.Key, objects.Object](e, "object"), surroundings: map[ovsdb.UUID]surroundings{},
	}
	// A zone's Southbound has only its own Pods.
	if isZone {
		d.followed = append(d.followed, objects.KindPod, objects.KindMachine)
	}
	d.objects.CompareBy(func(a, b objects.Object) bool { return a == b })
	datapaths := rows.Read(d.feed, sb.DatapathBindingTable.Table)
	d.datapaths = derive.NewIndex(datapaths, func(_ ovsdb.UUID, row sb.DatapathBinding) (uint32, bool) {
		return uint32(row.TunnelKey()), true
	})
	bindings := rows.Read(d.feed, sb.PortBindingTable.Table)
	d.ports = derive.NewIndex(bindings, func(_ ovsdb.UUID, row sb.PortBinding) (slot, bool) {
		return slot{datapath: row.Datapath(), key: uint32(row.TunnelKey())}, true
	})
	rows.Read(d.feed, sb.ChassisTable.Table).Watch(func(derive.Change[ovsdb.UUID, sb.Chassis]) { d.hostNames = nil })
	d.interfaces = derive.NewIndex(bindings, func(_ ovsdb.UUID, row sb.PortBinding) (string, bool) {
		return row.LogicalPort(), isInterface(row)
	})
	d.declareLinks(bindings)
	d.declareHolders(bindings)
	d.declareNames()
	return d
}

func (d *directory) declareLinks(bindings *derive.Table[ovsdb.UUID, sb.PortBinding]) {
	links := derive.Map(bindings, "link", func(_ *derive.Run, _ ovsdb.UUID, row sb.PortBinding) (sb.PortBinding, bool) {
		return row, row.Options().Get("peer") != "" || row.Type() == localnet
	})
	links.Watch(func(derive.Change[ovsdb.UUID, sb.PortBinding]) { clear(d.surroundings) })
	d.links = derive.NewIndex(links, func(_ ovsdb.UUID, row sb.PortBinding) (ovsdb.UUID, bool) { return row.Datapath(), true })
	d.linksByName = derive.NewIndex(links, func(_ ovsdb.UUID, row sb.PortBinding) (string, bool) { return row.LogicalPort(), true })
}

const localnet = "localnet"

// isInterface tells a workload's port, or a host's, from those of routers and physical networks.
func isInterface(row sb.PortBinding) bool { return row.Row != nil && row.Type() == "" }

// isOfWorkload leaves out a host's port, which also carries the packets of others.
func isOfWorkload(row sb.PortBinding) bool {
	if !isInterface(row) {
		return false
	}
	owner, _ := ownerIn(row.ExternalIDs())
	return owner.Kind != objects.KindNode
}

func (d *directory) declareHolders(bindings *derive.Table[ovsdb.UUID, sb.PortBinding]) {
	holders := derive.NewSet[holder](d.engine, "holder")
	derive.Each(bindings, "port's addresses", func(r *derive.Run, id ovsdb.UUID, row sb.PortBinding) {
		if !isInterface(row) && row.Type() != "virtual" && row.Type() != "external" {
			return
		}
		for _, text := range append(row.MAC().Slice(), row.ExternalIDs().Get(observe.DrawnKey)) {
			station, _ := ether.ParseStation(text) // northd reports it
			for _, ip := range station.IPs {
				holders.Add(r, holder{address: ip.Addr(), port: id})
			}
		}
	})
	derive.Each(d.objects.Table, "object's addresses", func(r *derive.Run, key objects.Key, object objects.Object) {
		notes := object.Metadata().Annotations
		for name, list := range notes {
			// A further interface has the same annotations, under its provider's name.
			provider, isAddress := strings.CutSuffix(name, "ip_address")
			if !isAddress || !objects.IsAllocation(name) || notes[provider+"allocated"] == "" {
				continue
			}
			for _, text := range ether.SplitList(list) {
				address, _ := netip.ParseAddr(text) // no packet has the zero address
				holders.Add(r, holder{address: address, object: key, subnet: notes[provider+"logical_switch"]})
			}
		}
		if node, isNode := object.(*objects.Node); isNode {
			for _, address := range node.AllAddresses() {
				holders.Add(r, holder{address: address, object: key})
			}
		}
	})
	d.holders = derive.NewIndex(derive.Distinct(holders), func(h holder, _ struct{}) (netip.Addr, bool) { return h.address, true })
}

func (d *directory) declareNames() {
	type entry = derive.Pair[ovsdb.UUID, string]
	vips := rows.ReadEntries(d.feed, sb.LoadBalancerTable.Table, sb.LoadBalancerTable.VIPs)
	d.balancers = derive.NewIndex(vips, func(key entry, _ string) (netip.AddrPort, bool) {
		vip, err := ether.ParseEndpoint(key.Right)
		return vip, err == nil
	})
	d.byAddress = derive.NewIndex(vips, func(key entry, _ string) (netip.Addr, bool) {
		vip, err := ether.ParseEndpoint(key.Right)
		return vip.Addr(), err == nil
	})
	d.byPort = derive.NewIndex(vips, func(key entry, _ string) (uint16, bool) {
		vip, err := ether.ParseEndpoint(key.Right)
		return vip.Port(), err == nil
	})
	names := derive.NewSet[hostname](d.engine, "hostname")
	derive.Each(rows.ReadEntries(d.feed, sb.DNSTable.Table, sb.DNSTable.Records), "hostname", func(r *derive.Run, key entry, list string) {
		for _, text := range strings.Fields(list) {
			address, err := netip.ParseAddr(text)
			if err == nil {
				names.Add(r, hostname{address: address, row: key.Left, name: key.Right})
			}
		}
	})
	d.hostnames = derive.NewIndex(derive.Distinct(names), func(h hostname, _ struct{}) (netip.Addr, bool) { return h.address, true })
}

// update costs as much as has changed.
func (d *directory) update(south *ovsdb.Snapshot) {
	if south != nil {
		d.south = south
		d.feed.Pull(south)
	}
	if d.store != nil {
		d.follow(d.store.View())
	}
	d.engine.Settle(time.Now())
}

func (d *directory) follow(view objects.View) {
	if view.Objects == nil {
		return
	}
	for change := range view.Objects.Changes(d.view.Objects, d.followed...) {
		if change.Object == nil {
			d.objects.Delete(change.Key)
		} else if slices.Contains(d.followed, change.Key.Kind) {
			d.objects.Set(change.Key, change.Object)
		}
	}
	d.view = view
}

func (d *directory) row(table string, id ovsdb.UUID) *ovsdb.Row {
	if d.south == nil {
		return nil
	}
	return d.south.Row(table, id)
}

func (d *directory) binding(id ovsdb.UUID) sb.PortBinding {
	return sb.PortBinding{Row: d.row(sb.PortBindingTable.Name, id)}
}

// portAt returns a view of no row if there is no such port.
func (d *directory) portAt(datapath ovsdb.UUID, key uint32) sb.PortBinding {
	id, _ := d.ports.PeekAny(slot{datapath: datapath, key: key})
	return d.binding(id)
}

func (d *directory) idsOfDatapath(id ovsdb.UUID) ovsdb.Map[string, string] {
	return sb.DatapathBinding{Row: d.row(sb.DatapathBindingTable.Table.Name, id)}.ExternalIDs()
}

// surroundings has the number of links to each datapath that a packet could reach, also by their names.
type surroundings struct {
	byID   map[ovsdb.UUID]int
	byName map[string]int
}

// around does not go through a physical network, as other tenants' routers are behind that.
func (d *directory) around(start ovsdb.UUID) surroundings {
	const mostKept = 256
	s, isKept := d.surroundings[start]
	if isKept {
		return s
	}
	s = surroundings{byID: map[ovsdb.UUID]int{start: 0}, byName: map[string]int{}}
	for queue := []ovsdb.UUID{start}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		s.byName[d.idsOfDatapath(at).Get("name")] = s.byID[at]
		links := d.links.Peek(at)
		if at != start && slices.ContainsFunc(links, func(id ovsdb.UUID) bool { return d.binding(id).Type() == localnet }) {
			continue
		}
		for _, id := range links {
			peer, hasPeer := d.linksByName.PeekAny(d.binding(id).Options().Get("peer"))
			beyond := d.binding(peer).Datapath()
			if _, isSeen := s.byID[beyond]; hasPeer && !isSeen {
				s.byID[beyond] = s.byID[at] + 1
				queue = append(queue, beyond)
			}
		}
	}
	if len(d.surroundings) == mostKept {
		clear(d.surroundings)
	}
	d.surroundings[start] = s
	return s
}
