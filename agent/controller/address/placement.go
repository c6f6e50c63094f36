package address

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/network"
	"kiln/agent/controller/status"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// A Placement is the Subnet that a client is to be on, and what it asks for there.
type Placement struct {
	objects.Request
	// pool names an IPPool, and family is ipv4 or ipv6. Either may be empty.
	pool, family string
	// uid gives the MAC, and so differs between the interfaces of one Pod.
	uid objects.UID
	// lender is the Vip whose addresses it has in place of its own, if any.
	lender objects.Key
	// startsOver means that an heir gives up what was kept for it. With waits it keeps that, but may not use it.
	startsOver bool
	waits      status.Refusal
	// violation is why a client that runs would be refused if it came now.
	violation status.Refusal
	status.Refusal
}

func (p Placement) takes(b objects.Block) bool {
	return p.family == "" || (p.family == "ipv4") == b.Gateway.Is4()
}

// A source is a Subnet, and perhaps one of its IPPools.
type source struct{ subnet, pool string }

// Assignments is each endpoint's Subnet, MAC and addresses.
type Assignments struct {
	placements *derive.Table[objects.Key, Placement]
	ByEndpoint *derive.Table[objects.Key, Assignment]
	isClosing  *derive.Table[string, bool]
	// Named holds the endpoints whose names could be another's, by those of their ports and IP objects.
	Named *derive.Table[string, objects.Key]
	// namespacesWithMachines holds those in which any Pod's name could be a machine's.
	namespacesWithMachines *derive.Table[string, struct{}]

	engine        *derive.Engine
	subnetObjects *derive.Table[string, *objects.Subnet]
	podsWait      *derive.Table[rows.Only, status.Refusal]
	endpoints     *endpoint.Endpoints
	subnets       *network.Subnets
	blocks        *zone.Blocks
	pools         *Pools
	tenancy       *Tenancy
	vips          *Vips
}

func newAssignments(engine *derive.Engine, subnetObjects *derive.Table[string, *objects.Subnet],
	podsWait *derive.Table[rows.Only, status.Refusal], endpoints *endpoint.Endpoints, subnets *network.Subnets, blocks *zone.Blocks,
	pools *Pools, tenancy *Tenancy, vips *Vips,
) *Assignments {
	as := &Assignments{
		engine: engine, subnetObjects: subnetObjects, podsWait: podsWait, endpoints: endpoints, subnets: subnets, blocks: blocks,
		pools: pools, tenancy: tenancy, vips: vips,
	}
	as.declarePlacement()
	as.declareAddresses()
	return as
}

// declarePlacement chooses each endpoint's Subnet.
func (as *Assignments) declarePlacement() {
	as.isClosing = derive.Map(as.subnetObjects, "Subnet is closing", func(_ *derive.Run, _ string, s *objects.Subnet) (bool, bool) {
		return s.Terminating(), true
	})
	as.declarePortNames()
	as.vips.findHolders(as.endpoints.Vips)
	as.placements = derive.Map(as.endpoints.Wanted, "placement",
		func(r *derive.Run, _ objects.Key, e *endpoint.Endpoint) (Placement, bool) {
			return as.placementOf(r, e), true
		})
	as.vips.chooseBorrowers()
}

func (as *Assignments) placementOf(r *derive.Run, e *endpoint.Endpoint) (p Placement) {
	if refused := as.checkPortName(r, e); refused.IsRefused() {
		return Placement{Refusal: refused}
	}
	h, isHolding := as.endpoints.Allocations.Get(r, e.Key)
	pod, isWorkload := e.Pod()
	switch {
	case !isHolding:
		p = as.place(r, e)
	case isWorkload && !h.IsCertain():
		p.Subnet, p.IPs = h.Subnet, h.IPs
	default:
		p.Subnet = h.Subnet
	}
	if isWorkload && !p.IsRefused() {
		p = as.vips.lend(r, pod, h, isHolding, p)
	}
	p.uid = e.Owner.UID
	if isWorkload {
		p.uid += objects.UID(pod.Provider)
	}
	if h.IsInherited && as.subnets.Layouts.Has(r, h.Subnet) {
		p = as.placeHeir(r, e, h, p)
	}
	if p.IsRefused() {
		return p
	}
	if e.Role != endpoint.Host && e.Key.Namespace != endpoint.DNSNamespace {
		p.Refusal = checkJoin(p.Subnet)
	}
	p.Refusal = cmp.Or(p.Refusal, as.checkSubnet(r, p.Subnet, isHolding), as.blocks.CheckAddresses(r, p.Subnet, p.IPs))
	switch {
	case !isWorkload || p.IsRefused() || p.waits.IsRefused():
	case h.IsCertain():
		p.violation = cmp.Or(as.tenancy.CheckAccess(r, pod.Namespace, p.Subnet), as.checkSecurityGroups(r, pod, p.Subnet))
	default:
		p.Refusal = as.checkNewPod(r, pod, p)
	}
	if p.lender.Name != "" && !p.IsRefused() {
		as.vips.loans.Emit(r, p.lender, network.NameClaim{IsNew: !h.IsCertain() || p.startsOver, Seniority: seniorityOf(e)})
	}
	return p
}

func checkJoin(subnet string) status.Refusal {
	if subnet != objects.JoinSubnet {
		return status.Refusal{}
	}
	return status.Refuse(objects.ReasonInvalidRequest, "the Subnet %s is for Nodes, and takes no Pods", objects.JoinSubnet)
}

func (as *Assignments) checkSubnet(r *derive.Run, subnet string, isHolding bool) status.Refusal {
	switch closing, exists := as.isClosing.Get(r, subnet); {
	case subnet == "":
		return status.Refuse(objects.ReasonSubnetNotFound, "the Vpc of its namespace has no default Subnet")
	case !exists:
		return status.Refuse(objects.ReasonSubnetNotFound, "there is no Subnet %q", subnet)
	case closing && !isHolding:
		return status.Refuse(objects.ReasonSubnetTerminating, "the Subnet %s is being deleted", subnet)
	case !as.subnets.Layouts.Has(r, subnet):
		v := as.subnets.Verdicts.OrZero(r, subnet)
		return status.Refuse(objects.ReasonSubnetInvalid, "the Subnet %s is not in force: %s", subnet, v.Message)
	}
	return status.Refusal{}
}

// place follows Kube-OVN's order of choice.
func (as *Assignments) place(r *derive.Run, e *endpoint.Endpoint) (p Placement) {
	notes := e.Meta.Annotations
	pools, choices, poolErr := objects.ParsePool(notes[objects.AnnotationIPPool])
	request, err := objects.ParseRequest(notes)
	p.Request = request
	p.family = strings.ToLower(notes[objects.AnnotationIPFamily])
	switch err = cmp.Or(err, poolErr); {
	case err != nil:
		return Placement{Refusal: status.Refuse(objects.ReasonInvalidRequest, "%v", err)}
	case !slices.Contains([]string{"", "ipv4", "ipv6"}, p.family):
		return Placement{Refusal: status.Refuse(objects.ReasonInvalidRequest, "%s is neither ipv4 nor ipv6", objects.AnnotationIPFamily)}
	case e.Role == endpoint.Host:
		p.Subnet = objects.JoinSubnet
		return p
	}
	sources, refused := as.sourcesOf(r, e.Key.Namespace, p.Subnet, pools)
	p.Refusal = refused
	if refused.IsRefused() {
		return p
	}
	if len(p.IPs) == 0 && len(choices) > 0 {
		p.IPs, p.Refusal = as.chooseListed(r, e, sources, choices)
		if p.IsRefused() {
			return p
		}
	}
	p = as.withKept(r, e, p, sources)
	from := sources[max(0, slices.IndexFunc(sources, func(s source) bool { return as.suits(r, s, p) }))]
	p.Subnet, p.pool = from.subnet, from.pool
	return p
}

// sourcesOf returns at least one source, or a refusal. Where there are IPPools, nothing else will do.
func (as *Assignments) sourcesOf(r *derive.Run, namespace, subnet string, pools []string) (sources []source, _ status.Refusal) {
	for _, name := range pools {
		v, exists := as.pools.Reservations.Get(r, name)
		if !exists || subnet != "" && subnet != v.Subnet {
			return nil, status.Refuse(objects.ReasonInvalidRequest, "its Subnet has no IPPool %q", name)
		}
		sources = append(sources, source{v.Subnet, name})
	}
	if len(sources) == 0 {
		bound := as.tenancy.boundPools.OrZero(r, namespace)
		sources = slices.DeleteFunc(slices.Clone(bound), func(s source) bool { return subnet != "" && s.subnet != subnet })
	}
	for _, s := range sources {
		if v := as.pools.Reservations.OrZero(r, s.pool); v.IsRefused() {
			return nil, status.Refuse(objects.ReasonInvalidRequest, "the IPPool %s is not in force: %s", s.pool, v.Message)
		}
	}
	switch {
	case len(sources) > 0:
	case subnet != "":
		sources = []source{{subnet: subnet}}
	default:
		for _, subnet := range as.tenancy.SubnetsOf(r, namespace) {
			sources = append(sources, source{subnet: subnet})
		}
	}
	return sources, status.Refusal{}
}

// suits reports whether a source has the addresses that are asked for, or else room.
func (as *Assignments) suits(r *derive.Run, from source, p Placement) bool {
	blocks := as.subnets.Blocks.OrZero(r, from.subnet)
	return !as.checkSubnet(r, from.subnet, false).IsRefused() && !slices.ContainsFunc(blocks, func(b objects.Block) bool {
		if ip := ipam.OfFamily(p.IPs, b.Gateway.Is4()); ip.IsValid() {
			return !b.CIDR.Contains(ip)
		}
		hasRoom := as.pools.hasRoom.OrZero(r, as.pools.drawnFrom(r, from, b.Gateway.Is4()))
		return p.takes(b) && !hasRoom
	})
}

// chooseListed takes the entry at a StatefulSet Pod's ordinal, and for others the first that is free.
func (as *Assignments) chooseListed(r *derive.Run, e *endpoint.Endpoint, sources []source, choices [][]netip.Addr,
) ([]netip.Addr, status.Refusal) {
	exhausted := status.Refuse(objects.ReasonSubnetFull, "%s has no address left for it", objects.AnnotationIPPool)
	if pod, isWorkload := e.Pod(); isWorkload {
		switch set, ordinal := pod.Ordinal(); {
		case set == "":
		case ordinal < len(choices):
			return choices[ordinal], status.Refusal{}
		default:
			return nil, exhausted
		}
	}
	for _, ips := range choices {
		isHeld := func(s source) bool {
			isKept := as.pools.foreign.check(r, e.IPName(), s.subnet, ips).IsRefused()
			return isKept || as.pools.holders.Has(r, subnetAddress{subnet: s.subnet, ip: ips[0]})
		}
		if !slices.ContainsFunc(sources, isHeld) {
			return ips, status.Refusal{}
		}
	}
	return nil, exhausted
}

// ViolationOf returns why an endpoint that runs would be refused if it came now, if so.
func (as *Assignments) ViolationOf(r *derive.Run, key objects.Key) status.Refusal {
	p := as.placements.OrZero(r, key)
	if !p.violation.IsRefused() {
		return status.Refusal{}
	}
	return status.Refuse(p.violation.Reason, "%s; it keeps its port only until it is deleted", p.violation.Message)
}
