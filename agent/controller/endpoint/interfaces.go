package endpoint

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/beside"
	"kiln/agent/controller/site"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// Endpoints is all that has an address or needs one.
type Endpoints struct {
	// Present holds the Pods, the Nodes and further interfaces.
	// Wanted has those that need a port, and the Pods whose address is kept for them.
	Present *derive.Table[objects.Key, *Endpoint]
	Wanted  *derive.Table[objects.Key, *Endpoint]
	FarPods *derive.Table[objects.Key, FarPod]
	// Interfaces holds the further ones of the Pods that have any.
	Interfaces *derive.Table[objects.Key, []*objects.Pod]
	// serving finds the Subnets of a provider.
	serving     *derive.Index[string, string, string]
	Allocations *derive.Table[objects.Key, Allocation]
	// Launchers holds those of each virtual machine that has any, and kept the ports of all virtual machines.
	Launchers *derive.Table[objects.Key, Launchers]
	kept      *derive.Table[string, keptPort]
	// WithMachines holds the Subnets that have any, and Proxied finds the addresses for which a Subnet's router answers.
	WithMachines *derive.Table[string, struct{}]
	Proxied      *derive.Index[string, derive.Pair[string, netip.Addr], struct{}]
	// Vips holds each one's addresses.
	Vips *derive.Table[objects.Key, Allocation]
	// Unserved holds the Pods whose first interface is left to another plugin, and Foreign those that run with another's address.
	Unserved *derive.Table[objects.Key, struct{}]
	Foreign  *derive.Table[objects.Key, ForeignPod]
	Shares   *beside.Shares

	engine        *derive.Engine
	feed          *feed.Feed
	north         *rows.Feed
	site          site.Site
	hasRuntime    bool
	subnetObjects *derive.Table[string, *objects.Subnet]
	ipObjects     *derive.Table[objects.Key, *objects.IP]
	isHybrid      *derive.Table[string, struct{}]
	zones         *derive.Table[string, zone.Zone]
	kindsInDoubt  *derive.Input[objects.Kind, bool]
	portRequests  *Requests
	launchers     *derive.Collector[objects.Key, launcher]
	foreign       *derive.Collector[objects.Key, ForeignPod]
	keptByMachine *derive.Index[objects.Key, string, keptPort]
}

// New finds them among the Pods, the Nodes and the requests, with what each has been given.
func New(engine *derive.Engine, feed *feed.Feed, north *rows.Feed, site site.Site, hasRuntime bool,
	subnetObjects *derive.Table[string, *objects.Subnet], ipObjects *derive.Table[objects.Key, *objects.IP],
	isHybrid *derive.Table[string, struct{}], zones *derive.Table[string, zone.Zone], kindsInDoubt *derive.Input[objects.Kind, bool],
	portRequests *Requests, shares *beside.Shares,
) *Endpoints {
	es := &Endpoints{
		engine: engine, feed: feed, north: north, site: site, hasRuntime: hasRuntime, subnetObjects: subnetObjects, ipObjects: ipObjects,
		isHybrid: isHybrid, zones: zones, kindsInDoubt: kindsInDoubt, portRequests: portRequests, Shares: shares,
	}
	es.declareInterfaces()
	es.declareAllocations()
	return es
}

// declareInterfaces makes an endpoint of each attachment that a Subnet serves. The others are other plugins'.
func (es *Endpoints) declareInterfaces() {
	providers := derive.Map(es.subnetObjects, "provider", func(_ *derive.Run, _ string, s *objects.Subnet) (string, bool) {
		// An edit that is refused must not take the interfaces away.
		provider := cmp.Or(s.Status.InForce, &s.Spec).Provider
		return provider, provider != ""
	})
	es.serving = derive.NewIndex(providers, func(_, provider string) (string, bool) { return provider, true })
	es.launchers = derive.NewCollector[objects.Key, launcher](es.engine, "launcher")
	es.foreign = derive.NewCollector[objects.Key, ForeignPod](es.engine, "Pod of another plugin")
	es.Interfaces = derive.Map(es.readStored(), "interfaces", func(r *derive.Run, key objects.Key, e *Endpoint) ([]*objects.Pod, bool) {
		es.portRequests.asked.Emit(r, key, e)
		pod, isWorkload := e.Pod()
		if !isWorkload {
			return nil, false
		}
		es.noteLauncher(r, pod)
		es.noteForeign(r, pod)
		views := es.servedInterfaces(r, pod)
		for _, view := range views {
			es.portRequests.asked.Emit(r, view.Key(), OfPod(view))
		}
		return views, len(views) > 0
	})
	es.Foreign = derive.Unique(es.foreign)
	es.Present = derive.Unique(es.portRequests.asked)
	es.Present.Describe(objects.Key.String)
}

func (es *Endpoints) servedInterfaces(r *derive.Run, pod *objects.Pod) (views []*objects.Pod) {
	attachments, _ := pod.Attachments() // its status has the fault
	for _, a := range attachments {
		for _, provider := range []string{a.Network() + ".ovn", a.Network()} {
			view := pod.Interface(a, provider)
			served, _, _ := es.serving.First(r, provider)
			subnet := cmp.Or(view.Annotations[objects.AnnotationSubnet], served)
			isListed := slices.ContainsFunc(views, func(earlier *objects.Pod) bool { return earlier.Provider == view.Provider })
			if subnet != "" && !isListed {
				view.Annotations[objects.AnnotationSubnet] = subnet
				views = append(views, view)
				break
			}
		}
	}
	return views
}

// onDefaultNetwork puts a Pod's first interface on the attachment that Multus uses for it, if a Subnet serves that.
func (es *Endpoints) onDefaultNetwork(r *derive.Run, pod *objects.Pod) *objects.Pod {
	a, _ := pod.DefaultNetwork()
	if a == nil {
		return pod
	}
	for _, provider := range []string{a.Network() + ".ovn", a.Network()} {
		served, _, _ := es.serving.First(r, provider)
		view, isServed := pod.OnDefaultNetwork(provider, served)
		if isServed {
			return view
		}
	}
	return pod
}
