package controller

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A placement is the Subnet that a client is to be on, and what it asks for there.
type placement struct {
	objects.Request
	// pool names an IPPool, and family is ipv4 or ipv6. Either may be empty.
	pool, family string
	// uid gives the MAC, and so differs between the interfaces of one Pod.
	uid objects.UID
	// trespass is why a client that runs would be refused if it came now.
	trespass refusal
	refusal
}

func (p placement) takes(b objects.Block) bool {
	return p.family == "" || (p.family == "ipv4") == b.Gateway.Is4()
}

// A source is a Subnet, and perhaps one of its IPPools.
type source struct{ subnet, pool string }

func (c *controller) declareDefaultSubnets() {
	marked := derive.NewIndex(c.subnets, func(name string, s *objects.Subnet) (string, bool) {
		return s.Spec.Vpc, s.Spec.Default && name != objects.JoinSubnet
	})
	c.defaultSubnets = derive.Map(c.vpcs, "default Subnet", func(r *derive.Run, name string, v *objects.Vpc) (string, bool) {
		if c.checkDefaultSubnet(r, v).reason != "" {
			return "", true
		}
		if name == objects.DefaultVpc {
			return cmp.Or(v.Spec.DefaultSubnet, objects.DefaultSubnet), true
		}
		subnet, _, _ := marked.First(r, name)
		return cmp.Or(v.Spec.DefaultSubnet, subnet), true
	})
}

// checkDefaultSubnet refuses one of another Vpc, which would put the Vpc's namespaces there.
func (c *controller) checkDefaultSubnet(r *derive.Run, v *objects.Vpc) refusal {
	if v.Spec.DefaultSubnet == "" {
		return refusal{}
	}
	s, exists := c.subnets.Get(r, v.Spec.DefaultSubnet)
	if exists && cmp.Or(s.Spec.Vpc, objects.DefaultVpc) != v.Name {
		return refuse(objects.ReasonInvalid, "spec.defaultSubnet: the Subnet %s is in another Vpc, so new Pods of its namespaces wait", s.Name)
	}
	return refusal{}
}

// declareBindings finds each namespace's Subnets: those that are bound to it, or else its Vpc's default.
func (c *controller) declareBindings() {
	type choice struct {
		viaVpc bool
		subnet string
	}
	choices := derive.NewCollector[string, choice](c.engine, "Subnet of a namespace")
	namespaces, askers := c.newMatcher(), derive.NewSet[derive.Pair[query, string]](c.engine, "Subnet's selector")
	admitted := derive.NewSet[binding](c.engine, "binding")
	bind := func(r *derive.Run, subnet, namespace string) {
		admitted.Add(r, binding{objects.KindSubnet.Named(subnet), namespace})
		if spec, _ := c.specs.Get(r, subnet); subnet != objects.JoinSubnet && objects.IsOwnProvider(spec.Provider) {
			choices.Emit(r, namespace, choice{subnet: subnet})
		}
	}
	derive.Each(c.specs, "Subnet bindings", func(r *derive.Run, name string, spec objects.SubnetSpec) {
		for _, namespace := range slices.Concat(spec.Namespaces, spec.Other.Misspelt("namespaces")) {
			bind(r, name, namespace)
		}
		for _, selector := range spec.NamespaceSelectors {
			askers.Add(r, derive.Pair[query, string]{Left: namespaces.ask(r, "", selector), Right: name})
		}
	})
	eachMatch(askers, resolve(namespaces, c.namespaces), "selected namespace", bind)
	derive.Each(c.vpcs, "Vpc bindings", func(r *derive.Run, name string, v *objects.Vpc) {
		subnet, _ := c.defaultSubnets.Get(r, name)
		for _, namespace := range v.Spec.Other.Misspelt("namespaces") {
			choices.Emit(r, namespace, choice{viaVpc: true})
		}
		for _, namespace := range v.Spec.Namespaces {
			admitted.Add(r, binding{v.Key(), namespace})
			choices.Emit(r, namespace, choice{true, subnet})
		}
	})
	c.bound = derive.Merge(choices, func(_ string, all []choice) (subnets []string, _ error) {
		for i, each := range all {
			if i == 0 || !each.viaVpc {
				subnets = append(subnets, each.subnet)
			}
		}
		return subnets, nil
	})
	pools := derive.NewCollector[string, source](c.engine, "IPPool of a namespace")
	derive.Each(c.reservations, "IPPool bindings", func(r *derive.Run, name string, v reservation) {
		for _, namespace := range v.namespaces {
			pools.Emit(r, namespace, source{v.subnet, name})
		}
	})
	c.boundPools = derive.Merge(pools, func(_ string, all []source) ([]source, error) { return all, nil })
	c.declareTenancy(derive.Distinct(admitted))
}

func (c *controller) subnetsOf(r *derive.Run, namespace string) []string {
	if subnets, ok := c.bound.Get(r, namespace); ok {
		return subnets
	}
	return []string{objects.DefaultSubnet}
}

// declarePlacement chooses each client's Subnet.
func (c *controller) declarePlacement() {
	c.declareBindings()
	c.isClosing = derive.Map(c.subnets, "Subnet is closing", func(_ *derive.Run, _ string, s *objects.Subnet) (bool, bool) { return s.Terminating(), true })
	checkName := c.declareClientNames()
	c.placements = derive.Map(c.clients, "placement", func(r *derive.Run, key objects.Key, object client) (p placement, _ bool) {
		if refused := checkName(r, object); refused.reason != "" {
			return placement{refusal: refused}, true
		}
		h, isHolding := c.holdings.Get(r, key)
		pod, isPod := object.(*objects.Pod)
		isWorkload := isPod && pod.Router == ""
		switch {
		case !isHolding:
			p = c.place(r, object)
		case isWorkload && !h.isCertain():
			p.Subnet, p.IPs = h.subnet, h.ips
		default:
			p.Subnet = h.subnet
		}
		p.uid = object.Metadata().UID
		if isWorkload {
			p.uid += objects.UID(pod.Provider)
		}
		if p.reason != "" {
			return p, true
		}
		if isPod && p.Subnet == objects.JoinSubnet {
			p.refusal = refuse(objects.ReasonInvalidRequest, "the Subnet %s is for Nodes, and takes no Pods", objects.JoinSubnet)
		}
		p.refusal = cmp.Or(p.refusal, c.checkSubnet(r, p.Subnet, isHolding), c.checkBlocks(r, p))
		switch {
		case !isWorkload || p.reason != "":
		case h.isCertain():
			p.trespass = c.checkAccess(r, pod.Namespace, p.Subnet)
		default:
			waits, _ := c.podsWait.Get(r, all{})
			p.refusal = cmp.Or(waits, c.checkAccess(r, pod.Namespace, p.Subnet), c.checkRequest(r, pod.Namespace, p))
		}
		return p, true
	})
}

func (c *controller) checkSubnet(r *derive.Run, subnet string, isHolding bool) refusal {
	switch closing, exists := c.isClosing.Get(r, subnet); {
	case subnet == "":
		return refuse(objects.ReasonSubnetNotFound, "the Vpc of its namespace has no default Subnet")
	case !exists:
		return refuse(objects.ReasonSubnetNotFound, "there is no Subnet %q", subnet)
	case closing && !isHolding:
		return refuse(objects.ReasonSubnetTerminating, "the Subnet %s is being deleted", subnet)
	case !c.layouts.Has(r, subnet):
		v, _ := c.verdicts.Get(r, subnet)
		return refuse(objects.ReasonSubnetInvalid, "the Subnet %s is not in force: %s", subnet, v.message)
	}
	return refusal{}
}

// place follows Kube-OVN's order of choice.
func (c *controller) place(r *derive.Run, object client) (p placement) {
	notes := object.Metadata().Annotations
	pools, choices, poolErr := objects.ParsePool(notes[objects.AnnotationIPPool])
	request, err := objects.ParseRequest(notes)
	p.Request, p.family = request, strings.ToLower(notes[objects.AnnotationIPFamily])
	pod, isPod := object.(*objects.Pod)
	switch err = cmp.Or(err, poolErr); {
	case err != nil:
		return placement{refusal: refuse(objects.ReasonInvalidRequest, "%v", err)}
	case !slices.Contains([]string{"", "ipv4", "ipv6"}, p.family):
		return placement{refusal: refuse(objects.ReasonInvalidRequest, "%s is neither ipv4 nor ipv6", objects.AnnotationIPFamily)}
	case !isPod:
		p.Subnet = objects.JoinSubnet
		return p
	}
	sources, refused := c.sourcesOf(r, pod.Namespace, p.Subnet, pools)
	if p.refusal = refused; refused.reason != "" {
		return p
	}
	if len(p.IPs) == 0 && len(choices) > 0 {
		if p.IPs, p.refusal = c.chooseListed(r, pod, sources, choices); p.reason != "" {
			return p
		}
	}
	from := sources[max(0, slices.IndexFunc(sources, func(s source) bool { return c.suits(r, s, p) }))]
	p.Subnet, p.pool = from.subnet, from.pool
	return p
}

// sourcesOf returns at least one source, or a refusal. Where there are IPPools, nothing else will do.
func (c *controller) sourcesOf(r *derive.Run, namespace, subnet string, pools []string) (sources []source, _ refusal) {
	for _, name := range pools {
		v, exists := c.reservations.Get(r, name)
		if !exists || subnet != "" && subnet != v.subnet {
			return nil, refuse(objects.ReasonInvalidRequest, "its Subnet has no IPPool %q", name)
		}
		sources = append(sources, source{v.subnet, name})
	}
	if len(sources) == 0 {
		bound, _ := c.boundPools.Get(r, namespace)
		sources = slices.DeleteFunc(slices.Clone(bound), func(s source) bool { return subnet != "" && s.subnet != subnet })
	}
	for _, s := range sources {
		if v, _ := c.reservations.Get(r, s.pool); v.reason != "" {
			return nil, refuse(objects.ReasonInvalidRequest, "the IPPool %s is not in force: %s", s.pool, v.message)
		}
	}
	switch {
	case len(sources) > 0:
	case subnet != "":
		sources = []source{{subnet: subnet}}
	default:
		for _, subnet := range c.subnetsOf(r, namespace) {
			sources = append(sources, source{subnet: subnet})
		}
	}
	return sources, refusal{}
}

// suits reports whether a source has the addresses that are asked for, or else room.
func (c *controller) suits(r *derive.Run, from source, p placement) bool {
	blocks, _ := c.segments.Get(r, from.subnet)
	return c.checkSubnet(r, from.subnet, false).reason == "" && !slices.ContainsFunc(blocks, func(b objects.Block) bool {
		if ip := ofFamily(p.IPs, b.Gateway.Is4()); ip.IsValid() {
			return !b.CIDR.Contains(ip)
		}
		hasRoom, _ := c.hasRoom.Get(r, c.drawnFrom(r, from, b.Gateway.Is4()))
		return p.takes(b) && !hasRoom
	})
}

// chooseListed takes the entry at a StatefulSet Pod's ordinal, and for others the first that is free.
func (c *controller) chooseListed(r *derive.Run, pod *objects.Pod, sources []source, choices [][]netip.Addr) ([]netip.Addr, refusal) {
	if set, ordinal := pod.Ordinal(); set != "" && ordinal < len(choices) {
		return choices[ordinal], refusal{}
	} else if set == "" {
		for _, ips := range choices {
			if !slices.ContainsFunc(sources, func(s source) bool {
				return c.holders.Has(r, derive.Pair[string, netip.Addr]{Left: s.subnet, Right: ips[0]})
			}) {
				return ips, refusal{}
			}
		}
	}
	return nil, refuse(objects.ReasonSubnetFull, "%s has no address left for it", objects.AnnotationIPPool)
}
