package controller

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// The keys of external_ids under which a client's port names its Subnet and its StatefulSet,
// and repeats its addresses, so that an edit of those can be undone.
const (
	subnetKey  = "ls"
	setKey     = "kiln-stateful-set"
	stationKey = "kiln-addresses"
)

// A client is a Pod, a Node, or a further interface.
type client interface {
	objects.Object
	PortName() string
	Port() (objects.Port, bool)
}

// A holding is what a client has been given.
type holding struct {
	subnet string
	mac    ether.MAC
	ips    []netip.Addr
	// written means that the Northbound shows it, and isRecorded that an IP object does.
	written, isRecorded bool
}

// isCertain is false if only annotations show it. A tenant can write those, so they count as a request.
func (h holding) isCertain() bool { return h.written || h.isRecorded }

// A writtenPort is a client's, as the Northbound has it.
type writtenPort struct {
	holding
	owner objects.Key
	uid   objects.UID
	set   string
}

func parsePort(_ *derive.Run, _ ovsdb.UUID, row nb.LogicalSwitchPort) (p writtenPort, ok bool) {
	ids := row.ExternalIDs()
	kind, path, _ := strings.Cut(ids.Get(ownerKey), "/")
	text := ids.Get(stationKey)
	if text == "" && row.Addresses().Len() == 1 {
		text = row.Addresses().Slice()[0]
	}
	if ids.Get(uidKey) == "" || text == "" {
		return p, false
	}
	station, err := ether.ParseStation(text)
	p = writtenPort{holding{subnet: ids.Get(subnetKey), mac: station.MAC, written: true}, objects.Kind(kind).At(path), objects.UID(ids.Get(uidKey)), ids.Get(setKey)}
	for _, ip := range station.IPs {
		p.ips = append(p.ips, ip.Addr())
	}
	return p, err == nil
}

// declareHoldings recovers what was given out. The annotations are a second
// copy, from which a Northbound that was lost is built again.
func (c *controller) declareHoldings(sets *derive.Table[objects.Key, *objects.StatefulSet]) {
	ports := derive.Map(rows.Read(c.nb, nb.LogicalSwitchPortTable.Table), "written port", parsePort)
	c.declareClients(ports, sets)
	byOwner := derive.NewIndex(ports, func(_ ovsdb.UUID, p writtenPort) (objects.Key, bool) { return p.owner, true })
	c.holdings = derive.Map(c.clients, "holding", func(r *derive.Run, key objects.Key, object client) (h holding, ok bool) {
		var written holding
		if _, p, _ := byOwner.First(r, key); p.uid == object.Metadata().UID || p.passesTo(object) {
			written = p.holding
		}
		pod, isPod := object.(*objects.Pod)
		port, isAnnotated := object.Port()
		isWorkload := isPod && pod.Router == ""
		if isGarbled := isWorkload && !isAnnotated && pod.Annotations[objects.AnnotationAllocated] != ""; isGarbled && !written.written && c.isCentral() {
			h = c.checkRecord(r, pod, h)
			return h, h.isRecorded
		}
		if !isAnnotated || isWorkload && written.written || !isPod && port.Subnet != objects.JoinSubnet {
			return written, written.written
		}
		h = holding{subnet: port.Subnet, mac: port.MAC}
		h.ips = port.IPs()
		if isWorkload && c.isZone() {
			z, _ := c.zones.Get(r, c.Zone)
			actual := z.actualPort(farPort{h.subnet, h.ips}, c.runningIPs(pod))
			h.subnet, h.ips = actual.subnet, actual.ips
		}
		// The manager has no Northbound, and a zone has no port for a gateway that is elsewhere.
		if c.IsManager || isPod && pod.Router != "" && !c.covers(pod.Spec.NodeName) {
			h.written = true
		}
		if written.subnet == h.subnet && written.mac == h.mac && (key.Kind == objects.KindNode || slices.Equal(written.ips, h.ips)) {
			return written, true
		}
		if c.isCentral() && isPod {
			return c.checkRecord(r, pod, h), true
		}
		return h, true
	})
}

// checkRecord sets a Pod's IP object against what its annotations say. One that was made for this very Pod wins.
func (c *controller) checkRecord(r *derive.Run, pod *objects.Pod, annotated holding) holding {
	ip, ok := c.ips.Get(r, objects.KindIP.Named(pod.PortName()))
	if !ok {
		return annotated
	}
	mac, err := ether.ParseMAC(ip.Spec.MACAddress)
	recorded := holding{subnet: ip.Spec.Subnet, mac: mac, ips: ip.Addresses(), isRecorded: true}
	agrees := recorded.subnet == annotated.subnet && recorded.mac == annotated.mac && slices.Equal(recorded.ips, annotated.ips)
	isOwn := pod.Router == "" && ip.Spec.NodeName == pod.Spec.NodeName && !ip.Created.Before(pod.Created)
	if agrees || isOwn && err == nil && len(recorded.ips) > 0 {
		return recorded
	}
	return annotated
}

// passesTo reports whether the port is that of an earlier Pod of the same StatefulSet, and suits this one.
func (p writtenPort) passesTo(heir client) bool {
	notes := heir.Metadata().Annotations
	request, err := objects.ParseRequest(notes)
	return p.set != "" && p.set == notes[objects.AnnotationStatefulSet] && err == nil && (request.Subnet == "" || request.Subnet == p.subnet) &&
		(request.MAC.IsZero() || request.MAC == p.mac) && !slices.ContainsFunc(request.IPs, func(ip netip.Addr) bool { return !slices.Contains(p.ips, ip) })
}

// declareClients adds to those that are present a stand-in for each Pod that its StatefulSet will make again.
func (c *controller) declareClients(ports *derive.Table[ovsdb.UUID, writtenPort], sets *derive.Table[objects.Key, *objects.StatefulSet]) {
	wanted := derive.NewCollector[objects.Key, client](c.engine, "client")
	derive.Each(c.present, "client", func(r *derive.Run, key objects.Key, object client) {
		node := key.Name
		if pod, ok := object.(*objects.Pod); ok && pod.Spec.HostNetwork {
			return
		} else if ok {
			node, object = pod.Spec.NodeName, c.onDefaultNetwork(r, pod)
		}
		if !c.isHybrid.Has(r, node) && c.needsPort(r, object) {
			wanted.Emit(r, key, object)
		}
	})
	derive.Each(ports, "stand-in", func(r *derive.Run, _ ovsdb.UUID, p writtenPort) {
		if p.set == "" || c.present.Has(r, p.owner) || c.farPods.Has(r, p.owner) {
			return
		}
		pod := &objects.Pod{Meta: objects.Meta{Name: p.owner.Name, Namespace: p.owner.Namespace, UID: p.uid, Annotations: map[string]string{objects.AnnotationStatefulSet: p.set}}}
		pod.Name, pod.Provider, _ = strings.Cut(pod.Name, "/")
		set, exists := sets.Get(r, objects.Key{Kind: objects.KindStatefulSet, Namespace: pod.Namespace, Name: p.set})
		subnet, isOpen := c.subnets.Get(r, p.subnet)
		_, ordinal := pod.Ordinal()
		willReturn := exists && ordinal >= set.Spec.Ordinals.Start && ordinal < set.Spec.Ordinals.Start+set.Spec.Replicas
		if isOpen && !subnet.Terminating() && (willReturn || c.doubts.Has(r, objects.KindStatefulSet)) {
			wanted.Emit(r, p.owner, pod)
		}
	})
	c.clients = derive.Unique(wanted)
	c.clients.Describe(objects.Key.String)
}
