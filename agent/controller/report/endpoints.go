package report

import (
	"cmp"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hybrid"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// endpointReports writes to Pods and Nodes.
type endpointReports struct {
	site        site.Site
	endpoints   *endpoint.Endpoints
	layouts     *derive.Table[string, *objects.Layout]
	blocks      *zone.Blocks
	assignments *address.Assignments
	statuses    *status.Writer
	hybridNodes *derive.Index[rows.Only, string, hybrid.Node]
	wildcards   *derive.Table[rows.Only, string]
	watches     *derive.Table[string, string]
	closed      *derive.Table[objects.Key, status.Refusal]
}

func declareEndpointReports(site site.Site, endpoints *endpoint.Endpoints, layouts *derive.Table[string, *objects.Layout],
	blocks *zone.Blocks, assignments *address.Assignments, statuses *status.Writer,
	hybridNodes *derive.Index[rows.Only, string, hybrid.Node], wildcards *derive.Table[rows.Only, string],
	watches *derive.Table[string, string], closed *derive.Table[objects.Key, status.Refusal], machines endpoint.Machines,
	nodes *derive.Table[string, *objects.Node],
) {
	er := &endpointReports{
		site: site, endpoints: endpoints, layouts: layouts, blocks: blocks, assignments: assignments, statuses: statuses,
		hybridNodes: hybridNodes, wildcards: wildcards, watches: watches, closed: closed,
	}
	derive.Each(er.assignments.ByEndpoint, "endpoint's status", func(r *derive.Run, key objects.Key, _ address.Assignment) {
		e, isPresent := er.endpoints.Present.Get(r, key)
		// A further interface is reported with the first.
		if isPresent && !e.IsFurther() && e.Role != endpoint.Reserved && !e.IsDeclared() && er.site.MayPatch(key) {
			er.write(r, e, e.Object)
		}
	})
	derive.Each(er.endpoints.Launchers, "migration's target", func(r *derive.Run, _ objects.Key, l endpoint.Launchers) {
		if l.Target.Name == "" || !er.site.MayPatch(l.Target) {
			return
		}
		if er.assignments.ByEndpoint.Has(r, l.Current) || er.endpoints.Unserved.Has(r, l.Current) {
			er.write(r, er.endpoints.Present.Must(r, l.Current), er.endpoints.Present.Must(r, l.Target).Object)
		}
	})
	er.declareUnserved()
	er.declareMachines(machines, nodes)
}

// write records the ports of an endpoint on its own object, or on one that shares them.
func (er *endpointReports) write(r *derive.Run, e *endpoint.Endpoint, object objects.Object) {
	notes, conditions := er.resultOf(r, e)
	views := er.endpoints.Interfaces.OrZero(r, e.Key)
	if object.Key() != e.Key && e.Role == endpoint.Workload {
		views = append(slices.Clip(views), er.interfacesWithPorts(r, object.Key())...)
	}
	for _, view := range views {
		own, faults := er.resultOf(r, endpoint.OfPod(view))
		for key, value := range own {
			notes[view.AnnotationKey(key)] = value
		}
		for _, condition := range faults {
			condition.Type = view.ConditionType(condition.Type)
			conditions = append(conditions, condition)
		}
	}
	result := objects.Report{Conditions: er.statuses.ConditionsOf(r, object, conditions...)}
	switch o := object.(type) {
	case *objects.Pod:
		er.statuses.Patch(r, o, o.Status, objects.Patch{Annotations: notes, Status: result})
	case *objects.Node:
		er.statuses.Patch(r, o, o.Status, objects.Patch{Annotations: notes, Status: er.blocks.NodeStatus(r, o.Name, result)})
	}
}

func (er *endpointReports) interfacesWithPorts(r *derive.Run, pod objects.Key) []*objects.Pod {
	return slices.DeleteFunc(slices.Clone(er.endpoints.Interfaces.OrZero(r, pod)), func(view *objects.Pod) bool {
		return !er.assignments.ByEndpoint.Has(r, view.Key())
	})
}

// resultOf returns the annotations that record an endpoint's port, once the Northbound shows that, and what is wrong with the endpoint.
func (er *endpointReports) resultOf(r *derive.Run, e *endpoint.Endpoint) (notes map[string]string, conditions []objects.Condition) {
	if pod, isWorkload := e.Pod(); isWorkload && er.endpoints.Unserved.Has(r, e.Key) {
		return map[string]string{}, checkUnserved(pod)
	}
	if fault := cmp.Or(er.assignments.ViolationOf(r, e.Key), er.closed.OrZero(r, e.Key), checkOptions(e)); fault.IsRefused() {
		conditions = append(conditions, fault.Condition(objects.ConditionValidated))
	}
	a := er.assignments.ByEndpoint.OrZero(r, e.Key)
	a.Refusal = cmp.Or(a.Refusal, a.Waits)
	if a.IsRefused() {
		notes = map[string]string{}
		// What it came with, or has lost, stays as a request. Nobody must take that for an allocation.
		if e.Role == endpoint.Workload && isDenial(a.Refusal) {
			notes[objects.AnnotationAllocated] = ""
		}
		return notes, append(conditions, a.Condition(objects.ConditionAddressAssigned))
	}
	h := er.endpoints.Allocations.OrZero(r, e.Key)
	if er.site.HasNorthbound && (!h.IsWritten || h.IsInherited || !slices.Equal(h.IPs, a.IPs())) {
		return map[string]string{}, conditions
	}
	notes = a.Port.Annotations()
	if e.Role == endpoint.Host {
		er.addHostNotes(r, notes, e, a)
	} else {
		notes[objects.AnnotationVpc] = er.layouts.Must(r, a.Port.Subnet).Vpc
		notes[objects.AnnotationRouted] = "true"
	}
	if e.Owner.Machine != "" {
		notes[objects.AnnotationMachinesPort] = e.Owner.Machine
	}
	return notes, conditions
}

// addHostNotes tells a host what it is to do beside its port. An empty value removes an annotation.
func (er *endpointReports) addHostNotes(r *derive.Run, notes map[string]string, e *endpoint.Endpoint, a address.Assignment) {
	notes[objects.AnnotationPortName] = e.PortName
	if e.Meta.Annotations[objects.AnnotationServes] == "true" && !er.endpoints.Shares.InForce(r).DefaultNetwork {
		notes[objects.AnnotationNetworkUnavailable] = ""
	}
	notes[objects.AnnotationWatch] = er.watches.OrZero(r, e.Node)
	notes[objects.AnnotationWildcards] = er.wildcards.OrZero(r, rows.Only{})
	notes[objects.AnnotationHybridMAC] = ""
	notes[objects.AnnotationHybridIP] = ""
	if er.hybridNodes.Count(r, rows.Only{}) > 0 {
		notes[objects.AnnotationHybridMAC] = a.Port.MAC.String()
		notes[objects.AnnotationHybridIP] = a.IPs()[0].String()
	}
}

// isDenial tells a refusal of what a client asks for from a Subnet that is only not there yet.
func isDenial(f status.Refusal) bool {
	waits := []objects.Reason{objects.ReasonSubnetNotFound, objects.ReasonSubnetInvalid, objects.ReasonKindUnknown}
	return !slices.Contains(waits, f.Reason)
}

// checkOptions finds an annotation that is without effect, as it cannot be read.
func checkOptions(e *endpoint.Endpoint) status.Refusal {
	_, inErr := e.Meta.Bandwidth(objects.Ingress)
	_, outErr := e.Meta.Bandwidth(objects.Egress)
	err := cmp.Or(inErr, outErr)
	if pod, isWorkload := e.Pod(); isWorkload {
		_, routesErr := pod.Routes()
		_, listErr := pod.Attachments()
		_, portsErr := pod.HostPorts()
		_, defaultErr := pod.DefaultNetwork()
		err = cmp.Or(err, routesErr, listErr, portsErr, defaultErr, pod.CheckLink())
	}
	if err != nil {
		return status.Refuse(objects.ReasonInvalid, "%v", err)
	}
	return status.Refusal{}
}
