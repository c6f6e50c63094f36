package report

import (
	"kiln/agent/controller/address"
	"kiln/agent/controller/egress"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// ipRecords makes the IP objects of endpoints.
type ipRecords struct {
	site        site.Site
	endpoints   *endpoint.Endpoints
	tenancy     *address.Tenancy
	assignments *derive.Table[objects.Key, address.Assignment]
	statuses    *status.Writer
	exits       *derive.Table[egress.Sender, egress.Claim]
}

// declareIPRecords records each endpoint's addresses in an IP object, which no tenant can write.
func declareIPRecords(site site.Site, endpoints *endpoint.Endpoints, tenancy *address.Tenancy,
	assignments *derive.Table[objects.Key, address.Assignment], statuses *status.Writer, exits *derive.Table[egress.Sender, egress.Claim],
) {
	ir := &ipRecords{site: site, endpoints: endpoints, tenancy: tenancy, assignments: assignments, statuses: statuses, exits: exits}
	if !ir.site.Decides {
		return
	}
	given := ir.endpoints.Allocations
	if !ir.site.HasNorthbound {
		// For a gateway's port, the IP is then the only record.
		given = derive.Map(ir.assignments, "assigned",
			func(_ *derive.Run, _ objects.Key, a address.Assignment) (endpoint.Allocation, bool) {
				return endpoint.Allocation{Subnet: a.Port.Subnet, MAC: a.Port.MAC, IPs: a.IPs(), IsWritten: true}, !a.IsRefused()
			})
	}
	derive.Each(given, "IP", func(r *derive.Run, key objects.Key, h endpoint.Allocation) {
		e := ir.endpoints.Wanted.Must(r, key)
		spec := ir.ipSpecOf(r, e, h)
		if h.IsCertain() {
			ir.statuses.WantIP(r, &objects.IP{Meta: objects.Meta{Name: e.IPName(), Labels: spec.Labels()}, Spec: spec})
		}
	})
}

func (ir *ipRecords) ipSpecOf(r *derive.Run, e *endpoint.Endpoint, h endpoint.Allocation) objects.IPSpec {
	spec := objects.IPSpec{
		PodName: e.Meta.Name, Namespace: e.Key.Namespace, Subnet: h.Subnet, NodeName: e.Node,
		IPAddress: objects.JoinAddrs(h.IPs), MACAddress: h.MAC.String(),
		V4IPAddress: objects.JoinAddrs(ipam.InFamily(h.IPs, lflow.IPv4)), V6IPAddress: objects.JoinAddrs(ipam.InFamily(h.IPs, lflow.IPv6)),
		V4WayOut: ir.wayOutOf(r, e.Key, lflow.IPv4), V6WayOut: ir.wayOutOf(r, e.Key, lflow.IPv6),
	}
	if e.Owner.StatefulSet != "" {
		spec.PodType = string(objects.KindStatefulSet)
	}
	if e.Owner.Machine != "" {
		spec.PodName, spec.PodType = e.Owner.Machine, string(objects.KindVirtualMachine)
	}
	if e.Role == endpoint.Workload {
		spec.BGP = ir.tenancy.AnnouncementOf(r, e.Meta, h.Subnet)
	}
	if e.Role == endpoint.Gateway || e.Role == endpoint.Reserved || e.IsDeclared() {
		spec.Record = ir.recordOf(r, e)
	}
	return spec
}

// wayOutOf returns the path of the object that leads a Pod out in an IP family, or nothing.
func (ir *ipRecords) wayOutOf(r *derive.Run, pod objects.Key, family lflow.Family) string {
	won, isClaimed := ir.exits.Get(r, egress.Sender{Pod: pod, Family: family})
	if !isClaimed {
		return ""
	}
	return owned.PathOf(won.Key)
}

// recordOf returns what a port without a Pod needs in order to have its addresses again.
func (ir *ipRecords) recordOf(r *derive.Run, e *endpoint.Endpoint) map[string]string {
	a := ir.assignments.OrZero(r, e.Key)
	if a.IsRefused() {
		return nil
	}
	record := a.Port.Annotations()
	record[owned.UIDKey] = string(e.Owner.UID)
	return record
}
