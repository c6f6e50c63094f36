package endpoint

import (
	"maps"
	"net/netip"
	"slices"

	"kiln/agent/controller/match"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// A FarPod is all that a zone keeps of a Pod on another Node.
type FarPod struct {
	match.Labelled
	Node      string
	Named     []objects.NamedPort
	Ports     []farPort
	Running   []netip.Addr
	IsFurther bool
}

type farPort struct {
	Subnet         string
	IPs            []netip.Addr
	SecurityGroups []string
}

// NamesSecurityGroups reports whether any of its interfaces does.
func (p FarPod) NamesSecurityGroups() bool {
	return slices.ContainsFunc(p.Ports, func(port farPort) bool { return len(port.SecurityGroups) > 0 })
}

// runningIPs returns the addresses that the kubelet has seen in a Pod. Unlike its annotations, its tenant cannot write those.
func (es *Endpoints) runningIPs(pod *objects.Pod) []netip.Addr {
	if !es.hasRuntime {
		return nil
	}
	return pod.RunningIPs()
}

// ActualPort corrects a Pod's annotated port by the addresses that it runs with, if those are of this zone.
func ActualPort(z zone.Zone, annotated farPort, running []netip.Addr) farPort {
	if len(running) == 0 {
		return annotated
	}
	if z.MayHave(annotated.Subnet, running) {
		if isMissing := func(ip netip.Addr) bool { return !slices.Contains(annotated.IPs, ip) }; slices.ContainsFunc(running, isMissing) {
			annotated.IPs = running
		}
		return annotated
	}
	for _, subnet := range slices.Sorted(maps.Keys(z.Blocks)) {
		if z.MayHave(subnet, running) {
			return farPort{subnet, running, annotated.SecurityGroups}
		}
	}
	return annotated
}

// readStored returns the Pods and Nodes of the store that the site covers, and keeps the little that it needs of other Pods.
func (es *Endpoints) readStored() *derive.Table[objects.Key, *Endpoint] {
	es.FarPods = feed.Select(es.feed, func(object objects.Object) (FarPod, bool) {
		pod := object.(*objects.Pod)
		if es.site.Covers(pod.Spec.NodeName) {
			return FarPod{}, false
		}
		far := es.farPodOf(pod)
		return far, len(far.Ports) > 0
	}, objects.KindPod)
	return feed.Select(es.feed, func(object objects.Object) (*Endpoint, bool) {
		if pod, isPod := object.(*objects.Pod); isPod {
			return OfPod(pod), es.site.Covers(pod.Spec.NodeName)
		}
		return ofNode(object.(*objects.Node)), es.site.Covers(object.Key().Name)
	}, objects.KindPod, objects.KindNode)
}

func (es *Endpoints) farPodOf(pod *objects.Pod) FarPod {
	far := FarPod{
		Labelled: match.Labelled{Scope: pod.Namespace, Labels: pod.Labels}, Node: pod.Spec.NodeName, Named: pod.Spec.Ports,
		Running: es.runningIPs(pod), IsFurther: pod.Annotations[objects.AnnotationProvider] != "",
	}
	// The first place is the first interface's, even if the annotations have none.
	if _, hasFirst := pod.Port(); !hasFirst {
		far.Ports = []farPort{{SecurityGroups: pod.List(objects.AnnotationSecurityGroups)}}
	}
	isKnown := len(far.Running) > 0
	for view, port := range pod.AssignedInterfaces() {
		isKnown = true
		far.Ports = append(far.Ports, farPort{port.Subnet, port.IPs(), view.List(objects.AnnotationSecurityGroups)})
	}
	if !isKnown {
		far.Ports = nil
	}
	return far
}

// needsPort reports whether an endpoint is this site's to give an address, or has one that it must know of.
func (es *Endpoints) needsPort(r *derive.Run, e *Endpoint) bool {
	port, hasPort := e.annotatedPort()
	switch {
	case e.Role != Workload:
		return hasPort || es.site.Decides
	case es.site.HasNorthbound:
		return true
	}
	// A Node that has no zone has given no address.
	z := es.zones.OrZero(r, e.Node)
	return hasPort && z.MayHave(port.Subnet, port.IPs())
}
