package controller

import (
	"maps"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// Scope says which part of the network a controller makes. The rules are the same in all.
type Scope struct {
	// Zone, if set, names the one Node that it makes the network of. It then takes from
	// the objects' status whatever must be unique in the cluster.
	Zone string
	// IsManager means that it only decides those things, and has no Northbound.
	IsManager bool
}

func (s Scope) isZone() bool { return s.Zone != "" }

func (s Scope) isCentral() bool { return !s.isZone() && !s.IsManager }

// covers reports whether a Node's ports are in this controller's Northbound.
func (s Scope) covers(node string) bool { return !s.isZone() || node == s.Zone }

// mayPatch leaves Pods to their zones, and all else to the manager.
func (s Scope) mayPatch(key objects.Key) bool {
	isPod := key.Kind == objects.KindPod
	return s.isCentral() || s.IsManager && !isPod || s.isZone() && isPod
}

// A farPod is all that a zone keeps of a Pod on another Node.
type farPod struct {
	labelled
	node      string
	named     []objects.NamedPort
	ports     []farPort
	running   []netip.Addr
	isFurther bool
}

type farPort struct {
	subnet string
	ips    []netip.Addr
}

// readClients returns the Pods and Nodes of the store, apart from a zone's far Pods.
func (c *controller) readClients() *derive.Table[objects.Key, client] {
	c.farPods = feed.Select(c.feed, func(object objects.Object) (far farPod, _ bool) {
		pod := object.(*objects.Pod)
		if c.covers(pod.Spec.NodeName) {
			return far, false
		}
		far = farPod{labelled: labelled{pod.Namespace, pod.Labels}, node: pod.Spec.NodeName, named: pod.Spec.Ports, isFurther: pod.Annotations[objects.AnnotationProvider] != ""}
		for _, port := range pod.Ports() {
			far.ports = append(far.ports, farPort{port.Subnet, port.IPs()})
		}
		if far.running = c.runningIPs(pod); len(far.ports) == 0 && len(far.running) > 0 {
			far.ports = []farPort{{}}
		}
		return far, len(far.ports) > 0
	}, objects.KindPod)
	return feed.Select(c.feed, func(object objects.Object) (client, bool) {
		if pod, ok := object.(*objects.Pod); ok {
			return pod, c.covers(pod.Spec.NodeName)
		}
		return object.(client), c.covers(object.Key().Name)
	}, objects.KindPod, objects.KindNode)
}

// runningIPs returns the addresses that the kubelet has seen in a Pod. Unlike its annotations, its tenant cannot write those.
func (c *controller) runningIPs(pod *objects.Pod) []netip.Addr {
	if !c.hasRuntime {
		return nil
	}
	return pod.RunningIPs()
}

// actualPort corrects a Pod's annotated port by the addresses that it runs with, if those are of this zone.
func (z zone) actualPort(annotated farPort, running []netip.Addr) farPort {
	if len(running) == 0 {
		return annotated
	}
	if z.mayHave(annotated.subnet, running) {
		if isMissing := func(ip netip.Addr) bool { return !slices.Contains(annotated.ips, ip) }; slices.ContainsFunc(running, isMissing) {
			annotated.ips = running
		}
		return annotated
	}
	for _, subnet := range slices.Sorted(maps.Keys(z.Blocks)) {
		if z.mayHave(subnet, running) {
			return farPort{subnet, running}
		}
	}
	return annotated
}

// needsPort reports whether a client is this controller's to give an address, or has one that it must know of.
func (c *controller) needsPort(r *derive.Run, object client) bool {
	pod, isPod := object.(*objects.Pod)
	port, hasPort := object.Port()
	isZones := isPod && pod.Router == ""
	if c.IsManager && isZones && hasPort {
		z, _ := c.zones.Get(r, pod.Spec.NodeName)
		return z.mayHave(port.Subnet, port.IPs())
	}
	return c.isCentral() || hasPort || isZones == c.isZone()
}

// membersOf returns a Pod's ports, wherever it runs. A far one counts only with addresses of its own zone.
func (c *controller) membersOf(r *derive.Run, key objects.Key) (list []member) {
	if m, ok := c.members.Get(r, key); ok {
		return []member{m}
	} else if !c.isZone() {
		return nil
	}
	far, _ := c.farPods.Get(r, key)
	z, _ := c.zones.Get(r, far.node)
	for i, port := range far.ports {
		if i == 0 {
			port = z.actualPort(port, far.running)
		}
		l, ok := c.layouts.Get(r, port.subnet)
		if ok && z.mayHave(port.subnet, port.ips) {
			list = append(list, member{vpc: l.Vpc, node: far.node, ips: port.ips, named: far.named, isRouted: l.IsRouted(), isFurther: far.isFurther || i > 0})
		}
	}
	return list
}

func isWithin(ip netip.Addr, networks []netip.Prefix) bool {
	return slices.ContainsFunc(networks, func(p netip.Prefix) bool { return p.Contains(ip) })
}
