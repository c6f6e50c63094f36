package endpoint

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// The keys of external_ids under which a client's port names its Subnet and its StatefulSet or VirtualMachine,
// and repeats its addresses, so that an edit of those can be undone.
const (
	SubnetKey  = "ls"
	SetKey     = "kiln-stateful-set"
	MachineKey = "kiln-machine"
	StationKey = "kiln-addresses"
)

// An Allocation is what a client has been given.
type Allocation struct {
	Subnet string
	MAC    ether.MAC
	IPs    []netip.Addr
	// IsWritten means that the Northbound shows it, and isRecorded that an IP object does.
	IsWritten, isRecorded bool
	// IsInherited means that it was kept for a Pod that is new, and has not been given it yet.
	IsInherited bool
}

// IsCertain is false if only annotations show it. A tenant can write those, so they count as a request.
func (h Allocation) IsCertain() bool { return h.IsWritten || h.isRecorded }

// A writtenPort is a client's, as the Northbound has it.
type writtenPort struct {
	Allocation
	owner objects.Key
	uid   objects.UID
	set   string
	// These are set only for the port of a virtual machine.
	machine, name, version string
}

type portsByOwner = *derive.Index[objects.Key, ovsdb.UUID, writtenPort]

func parsePort(_ *derive.Run, _ ovsdb.UUID, row nb.LogicalSwitchPort) (p writtenPort, ok bool) {
	ids := row.ExternalIDs()
	text := ids.Get(StationKey)
	if text == "" && row.Addresses().Len() == 1 {
		text = row.Addresses().Slice()[0]
	}
	if ids.Get(owned.UIDKey) == "" || text == "" {
		return p, false
	}
	station, err := ether.ParseStation(text)
	p = writtenPort{
		Allocation: Allocation{Subnet: ids.Get(SubnetKey), MAC: station.MAC, IsWritten: true},
		owner:      owned.OwnerOf(row.Row), uid: objects.UID(ids.Get(owned.UIDKey)), set: ids.Get(SetKey),
	}
	if p.machine = ids.Get(MachineKey); p.machine != "" {
		p.name, p.version = row.Name(), row.Options().Get("iface-id-ver")
	}
	for _, ip := range station.IPs {
		p.IPs = append(p.IPs, ip.Addr())
	}
	return p, err == nil
}

// passesTo reports whether the port is that of an earlier Pod of the same StatefulSet, and suits this one.
func (p writtenPort) passesTo(heir *Endpoint) bool {
	return p.set != "" && p.set == heir.Owner.StatefulSet && p.suits(heir)
}

// suits reports whether it has all that an endpoint asks for.
func (h Allocation) suits(e *Endpoint) bool {
	request, err := objects.ParseRequest(e.Meta.Annotations)
	return err == nil && request.IsMetBy(h.Subnet, h.MAC, h.IPs)
}

// declareAllocations recovers what was given out. The annotations are a second
// copy, from which a Northbound that was lost is built again.
func (es *Endpoints) declareAllocations() {
	ports := derive.Map(rows.Read(es.north, nb.LogicalSwitchPortTable.Table), "written port", parsePort)
	es.declareLaunchers(ports)
	byOwner := derive.NewIndex(ports, func(_ ovsdb.UUID, p writtenPort) (objects.Key, bool) { return p.owner, true })
	es.declareWanted(ports, byOwner)
	withMachines := derive.NewSet[string](es.engine, "Subnet with a machine")
	proxied := derive.NewSet[derive.Pair[string, netip.Addr]](es.engine, "proxied address")
	vips := derive.NewCollector[objects.Key, Allocation](es.engine, "Vip's addresses")
	es.Allocations = derive.Map(es.Wanted, "lease", func(r *derive.Run, key objects.Key, e *Endpoint) (Allocation, bool) {
		h, isHeld := es.inheritance(r, e)
		if !isHeld {
			if _, p, exists := byOwner.First(r, key); exists && (p.uid == e.Owner.UID || p.passesTo(e)) {
				h = p.Allocation
				h.IsInherited = p.uid != e.Owner.UID
			}
			h, isHeld = es.allocationOf(r, e, h)
		}
		if isHeld && e.IsMachine() {
			withMachines.Add(r, h.Subnet)
		}
		if isHeld && key.Kind == objects.KindVip {
			vips.Emit(r, key, h)
		}
		for _, ip := range h.IPs {
			if e.IsProxied {
				proxied.Add(r, derive.Pair[string, netip.Addr]{Left: h.Subnet, Right: ip})
			}
		}
		return h, isHeld
	})
	es.WithMachines = derive.Distinct(withMachines)
	es.Proxied = derive.ByLeft(derive.Distinct(proxied))
	es.Vips = derive.Unique(vips)
}

// allocationOf chooses between an endpoint's port in the Northbound, its annotations and its IP object.
func (es *Endpoints) allocationOf(r *derive.Run, e *Endpoint, written Allocation) (Allocation, bool) {
	pod, isWorkload := e.Pod()
	port, isAnnotated := e.annotatedPort()
	isGarbled := isWorkload && !isAnnotated && pod.Annotations[objects.AnnotationAllocated] != ""
	if isGarbled && !written.IsWritten && !es.site.IsSplit() {
		h := es.checkRecord(r, e, Allocation{})
		return h, h.isRecorded
	}
	if !isAnnotated || isWorkload && written.IsWritten || e.Role == Host && port.Subnet != objects.JoinSubnet {
		return written, written.IsWritten
	}
	h := Allocation{Subnet: port.Subnet, MAC: port.MAC, IPs: port.IPs()}
	if own, hasZone := es.zones.Get(r, es.site.Node); isWorkload && hasZone {
		actual := ActualPort(own, farPort{Subnet: h.Subnet, IPs: h.IPs}, es.runningIPs(pod))
		h.Subnet, h.IPs = actual.Subnet, actual.IPs
	}
	// Where the site would have no port for it anyway, the annotations are all that there is.
	h.IsWritten = !es.site.HasNorthbound || e.Role == Gateway && !es.site.Covers(e.Node)
	if written.Subnet == h.Subnet && written.MAC == h.MAC && (e.Role == Host || slices.Equal(written.IPs, h.IPs)) {
		return written, true
	}
	if !es.site.IsSplit() && e.Role != Host {
		return es.checkRecord(r, e, h), true
	}
	return h, true
}

// checkRecord sets an endpoint's IP object against what its annotations say. One that was made for this very workload wins.
func (es *Endpoints) checkRecord(r *derive.Run, e *Endpoint, annotated Allocation) Allocation {
	ip, ok := es.ipObjects.Get(r, objects.KindIP.Named(e.IPName()))
	if !ok {
		return annotated
	}
	mac, err := ether.ParseMAC(ip.Spec.MACAddress)
	recorded := Allocation{Subnet: ip.Spec.Subnet, MAC: mac, IPs: ip.Addresses(), isRecorded: true}
	agrees := recorded.Subnet == annotated.Subnet && recorded.MAC == annotated.MAC && slices.Equal(recorded.IPs, annotated.IPs)
	isOwn := e.Role == Workload && ip.Spec.NodeName == e.Node && !ip.Created.Before(e.Meta.Created)
	if agrees || isOwn && err == nil && len(recorded.IPs) > 0 {
		return recorded
	}
	return annotated
}

// declareWanted adds to those that are present a stand-in for each Pod that its StatefulSet or its VirtualMachine will make again.
func (es *Endpoints) declareWanted(ports *derive.Table[ovsdb.UUID, writtenPort], byOwner portsByOwner) {
	unserved := derive.NewSet[objects.Key](es.engine, "Pod on another plugin")
	sets := feed.Read[*objects.StatefulSet](es.feed, objects.KindStatefulSet)
	wanted := derive.NewCollector[objects.Key, *Endpoint](es.engine, "endpoint")
	derive.Each(es.Present, "endpoint", func(r *derive.Run, key objects.Key, e *Endpoint) {
		isLeft := false
		if pod, isWorkload := e.Pod(); isWorkload {
			if pod.Spec.HostNetwork {
				return
			}
			if view := es.onDefaultNetwork(r, pod); view != pod {
				e = OfPod(view)
			} else {
				isLeft = es.leavesToOthers(r, e, byOwner)
			}
		}
		e, hasPort := es.asLauncher(r, e)
		switch {
		case !hasPort || es.isHybrid.Has(r, e.Node):
		case isLeft:
			unserved.Add(r, key)
		case es.needsPort(r, e):
			wanted.Emit(r, key, e)
		}
	})
	es.Unserved = derive.Distinct(unserved)
	derive.Each(ports, "stand-in", func(r *derive.Run, _ ovsdb.UUID, p writtenPort) {
		if p.set == "" || es.Present.Has(r, p.owner) || es.FarPods.Has(r, p.owner) {
			return
		}
		notes := map[string]string{objects.AnnotationStatefulSet: p.set}
		pod := &objects.Pod{Meta: objects.Meta{Namespace: p.owner.Namespace, UID: p.uid, Annotations: notes}}
		pod.Name, pod.Provider, _ = strings.Cut(p.owner.Name, "/")
		set, exists := sets.Get(r, objects.Key{Kind: objects.KindStatefulSet, Namespace: pod.Namespace, Name: p.set})
		subnet, isOpen := es.subnetObjects.Get(r, p.Subnet)
		_, ordinal := pod.Ordinal()
		willReturn := exists && ordinal >= set.Spec.Ordinals.Start && ordinal < set.Spec.Ordinals.Start+set.Spec.Replicas
		if isOpen && !subnet.Terminating() && (willReturn || es.kindsInDoubt.Has(r, objects.KindStatefulSet)) {
			wanted.Emit(r, p.owner, OfPod(pod))
		}
	})
	es.declareStopped(wanted)
	es.Wanted = derive.Unique(wanted)
	es.Wanted.Describe(objects.Key.String)
}
