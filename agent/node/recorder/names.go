package recorder

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A party is an observe.End that compares.
type party struct {
	kind, namespace, name, labels, host string
	address                             netip.Addr
	// isWorkload means that its own host records the connections that reach it.
	isWorkload bool
	isVirtual  bool
}

func (p party) end(port uint16) observe.End {
	return observe.End{
		Kind: p.kind, Namespace: p.namespace, Name: p.name, Labels: observe.ParseLabels(p.labels), Host: p.host,
		Address: p.address, Port: port, IsVirtual: p.isVirtual,
	}
}

// longestName bounds what a tenant of Neutron or Incus chooses.
const longestName = 256

// at names an end by its port, whatever its address. A host's port also carries the packets of others.
func (d *directory) at(datapath ovsdb.UUID, port sb.PortBinding, address netip.Addr) party {
	if isOfWorkload(port) {
		return d.ofPort(port, address)
	}
	return d.having(datapath, address)
}

// having returns the nearest that has an address, as Vpcs and tenants may use the same.
func (d *directory) having(datapath ovsdb.UUID, address netip.Addr) party {
	var nearest holder
	least := math.MaxInt
	for _, h := range d.holders.Peek(address) {
		distance, isInReach := d.distanceTo(h, d.around(datapath))
		if isInReach && distance < least {
			nearest, least = h, distance
		}
	}
	switch {
	case least == math.MaxInt:
		return party{address: address}
	case !nearest.port.IsZero():
		return d.ofPort(d.binding(nearest.port), address)
	}
	return d.ofObject(nearest.object, address)
}

// distanceTo prefers a port to an object, which may be ahead of the flows.
func (d *directory) distanceTo(h holder, around surroundings) (distance int, isInReach bool) {
	const anywhere = 1 << 20
	if !h.port.IsZero() {
		distance, isInReach = around.byID[d.binding(h.port).Datapath()]
		return 2 * distance, isInReach
	}
	subnet := d.view.Subnet(h.subnet)
	if subnet == nil {
		return anywhere, h.object.Kind == objects.KindNode
	}
	distance, isInReach = around.byName[h.subnet]
	if !isInReach {
		distance, isInReach = around.byName[cmp.Or(subnet.Spec.Vpc, objects.DefaultVpc)]
		distance++
	}
	return 2*distance + 1, isInReach
}

func ownerIn(ids ovsdb.Map[string, string]) (objects.Key, bool) {
	kind, path, isOwned := strings.Cut(ids.Get(objects.OwnerKey), "/")
	key := objects.Kind(kind).At(path)
	if key.Kind == objects.KindInterface {
		key.Kind = objects.KindPod
		key.Name, _, _ = strings.Cut(key.Name, "/")
	}
	return key, isOwned
}

func (d *directory) ofObject(key objects.Key, address netip.Addr) party {
	p := party{kind: string(key.Kind), namespace: key.Namespace, name: key.Name, address: address, isWorkload: key.Kind != objects.KindNode}
	object, _ := d.objects.Peek(key)
	if object == nil && d.view.Objects != nil && (key.Kind == objects.KindPod || key.Kind == objects.KindMachine) {
		object = d.view.Objects.Get(key)
	}
	if object != nil && p.isWorkload {
		p.labels = observe.FormatLabels(object.Metadata().Labels)
	}
	if pod, isPod := object.(*objects.Pod); isPod {
		p.host = pod.Spec.NodeName
	} else if key.Kind == objects.KindNode {
		p.host = key.Name
	}
	return p
}

// ofPort names a virtual port by the one that holds it now.
func (d *directory) ofPort(port sb.PortBinding, address netip.Addr) party {
	parent, hasParent := port.VirtualParent()
	if hasParent {
		id, exists := d.interfaces.PeekAny(parent)
		if exists {
			port = d.binding(id)
		}
	}
	ids := port.ExternalIDs()
	key, isOwned := ownerIn(ids)
	p := party{kind: observe.KindPort, address: address}
	if isOwned {
		p = d.ofObject(key, address)
		p.labels = cmp.Or(p.labels, ids.Get(observe.LabelsKey))
	} else {
		p.namespace = health.Clip(ids.Get("neutron:project_id"), longestName)
		p.name = health.Clip(cmp.Or(ids.Get("neutron:port_name"), d.instanceName(port, address), port.LogicalPort()), longestName)
	}
	p.isWorkload = isOfWorkload(port)
	p.isVirtual = p.isWorkload && slices.ContainsFunc(d.holders.Peek(address), func(h holder) bool {
		other := d.binding(h.port)
		return other.Row != nil && other.Type() == "virtual" && other.Datapath() == port.Datapath()
	})
	if id, isBound := port.Chassis(); isBound && !d.isZone {
		p.host = d.hostName(id)
	}
	return p
}

func (d *directory) hostName(chassis ovsdb.UUID) string {
	if d.hostNames == nil {
		d.hostNames = observe.HostNames(d.south)
	}
	return d.hostNames[sb.Chassis{Row: d.row(sb.ChassisTable.Table.Name, chassis)}.Name()]
}

// instanceName is for Incus, which has that only in its DNS records.
func (d *directory) instanceName(port sb.PortBinding, address netip.Addr) string {
	if !strings.HasPrefix(port.LogicalPort(), "incus-net") {
		return ""
	}
	isOwn := func(h holder) bool { return h.port == port.UUID() }
	for _, h := range d.hostnames.Peek(address) {
		isOnSwitch := sb.DNS{Row: d.row(sb.DNSTable.Table.Name, h.row)}.Datapaths().Has(port.Datapath())
		if isOnSwitch && slices.ContainsFunc(d.holders.Peek(address), isOwn) {
			return h.name
		}
	}
	return ""
}

// describe is like "router ovn-cluster".
func (d *directory) describe(datapath ovsdb.UUID) string {
	ids := d.idsOfDatapath(datapath)
	name := health.Clip(cmp.Or(ids.Get("name2"), ids.Get("name")), longestName)
	if ids.Get("logical-router") != "" {
		return "router " + name
	}
	return "switch " + name
}
