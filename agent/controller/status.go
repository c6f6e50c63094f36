package controller

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

func (f refusal) condition(kind string) objects.Condition {
	if f.reason == "" {
		return objects.Condition{Type: kind, Status: objects.True}
	}
	return objects.Condition{Type: kind, Status: objects.False, Reason: f.reason, Message: f.message}
}

// declareStatus writes results back to the objects, and lets go of deleted ones
// once nothing uses them.
func (c *controller) declareStatus() {
	c.declareClientStatus()
	if c.isZone() {
		return
	}
	c.declareSubnetStatus()
	c.declarePoolStatus()
	c.declareIPs()
	hopOwners, deadPolicies := c.declareHopOwners(), c.findDeadPolicies()
	derive.Each(c.vpcs, "Vpc status", func(r *derive.Run, name string, v *objects.Vpc) {
		status := objects.VpcStatus{Default: name == objects.DefaultVpc, Router: name, Standby: true, Subnets: c.subnetsIn.Keys(r, name)}
		status.DefaultLogicalSwitch, _ = c.defaultSubnets.Get(r, name)
		peers, _ := c.peerings.Get(r, name)
		for _, l := range peers.links {
			status.Peerings = append(status.Peerings, l.remote)
		}
		status.NextHops, _ = hopOwners.Get(r, name)
		var state refusal
		fault := rejectionOf(v, "that is left out")
		if v.HasValidSpec() {
			status.InForce = &v.Spec
		} else if v.IsClosed() {
			fault = rejectionOf(v, "until that is mended, it routes nothing")
		}
		fault = cmp.Or(fault, c.checkDefaultSubnet(r, v))
		routes, _ := c.routings.Get(r, name)
		unused, _ := deadPolicies.Get(r, name)
		fault = cmp.Or(fault, peers.refusal, routes.refusal, unused)
		x, _ := c.externals.Get(r, name)
		if status.ExternalIPs, fault = x.addresses, cmp.Or(fault, x.refusal); v.Terminating() {
			state = refuse(objects.ReasonTerminating, "it is deleted, and stays only until its %d Subnets are", len(status.Subnets))
		}
		if c.IsManager {
			status.TransitKey, status.TableKeys = c.transitKeysOf(r, v)
		}
		conditions := []objects.Condition{fault.condition(objects.ConditionValidated), cmp.Or(state, fault).condition(objects.ConditionReady)}
		var joined refusal
		for _, j := range slices.SortedFunc(maps.Values(maps.Collect(c.joints.All(r, name))), func(a, b joint) int { return a.Link - b.Link }) {
			status.Interconnections, joined = append(status.Interconnections, j.Interconnection), cmp.Or(joined, j.refusal)
		}
		if len(status.Interconnections) > 0 {
			conditions = append(conditions, joined.condition(objects.ConditionInterconnected))
		}
		status.Conditions = c.conditionsOf(r, v, conditions...)
		c.patch(r, v, v.Status, objects.Patch{Status: status, Hold: new(!v.Terminating() || len(status.Subnets) > 0)})
	})
}

// conditionsOf adds the conditions that any object may have, and reports each
// that does not hold.
func (c *controller) conditionsOf(r *derive.Run, object objects.Object, conditions ...objects.Condition) objects.Conditions {
	if found := object.Unsupported(); len(found) > 0 && object.Metadata().HasValidSpec() {
		conditions = append(conditions, objects.DescribeUnsupported(found))
	}
	if hosts := object.Metadata().Disagreement; hosts != "" {
		differ := refuse(objects.ReasonSourcesDiffer, "the hosts %s declare it differently, so it stays as it was", hosts)
		conditions = append(conditions, differ.condition(objects.ConditionSourcesAgree))
	}
	for _, condition := range conditions {
		if condition.IsNotice() {
			r.Notice("%s", condition.Message)
		} else if condition.Status == objects.False {
			r.Problem("%s", condition.Message)
		}
	}
	return c.withHosts(r, object, withRefusedEdit(object, c.withPanic(r, object, conditions)))
}

// patch emits the part of p that the object lacks.
func (c *controller) patch(r *derive.Run, object objects.Object, status objects.Status, p objects.Patch) {
	meta := object.Metadata()
	if p.Status != nil && textOf(status) == textOf(p.Status) {
		p.Status = nil
	}
	if p.Hold != nil && *p.Hold == meta.Held {
		p.Hold = nil
	}
	if maps.DeleteFunc(p.Annotations, func(key, value string) bool { return meta.Annotations[key] == value }); len(p.Annotations) == 0 {
		p.Annotations = nil
	}
	if !reflect.ValueOf(p).IsZero() && c.mayPatch(object.Key()) {
		p.Key, p.UID = object.Key(), meta.UID
		c.wantedPatches.Emit(r, p.Key, p)
	}
}

// resultOf returns the annotations that record a client's port, once the Northbound shows that, and what is wrong with the client.
func (c *controller) resultOf(r *derive.Run, object client) (notes map[string]string, conditions []objects.Condition) {
	if fault := cmp.Or(c.trespassOf(r, object.Key()), checkOptions(object)); fault.reason != "" {
		conditions = append(conditions, fault.condition(objects.ConditionValidated))
	}
	a, _ := c.assignments.Get(r, object.Key())
	if a.reason != "" {
		notes = map[string]string{}
		// What it came with, or has lost, stays as a request. Nobody must take that for an allocation.
		if _, isPod := object.(*objects.Pod); isPod && a.isDenial() {
			notes[objects.AnnotationAllocated] = ""
		}
		return notes, append(conditions, a.condition(objects.ConditionAddressAssigned))
	} else if h, _ := c.holdings.Get(r, object.Key()); !c.IsManager && (!h.written || !slices.Equal(h.ips, a.ips())) {
		return map[string]string{}, conditions
	}
	notes = a.port.Annotations()
	if object.Key().Kind == objects.KindNode {
		notes[objects.AnnotationPortName] = object.PortName()
		if object.Metadata().Annotations[objects.AnnotationServes] == "true" {
			notes[objects.AnnotationNetworkUnavailable] = ""
		}
		notes[objects.AnnotationWatch], _ = c.watches.Get(r, object.Key().Name)
		notes[objects.AnnotationWildcards], _ = c.wildcards.Get(r, all{})
		if notes[objects.AnnotationHybridMAC], notes[objects.AnnotationHybridIP] = "", ""; c.everyHybrid.Count(r, all{}) > 0 {
			notes[objects.AnnotationHybridMAC], notes[objects.AnnotationHybridIP] = a.port.MAC.String(), a.ips()[0].String()
		}
	} else {
		layout, _ := c.layouts.Get(r, a.port.Subnet)
		notes[objects.AnnotationVpc], notes[objects.AnnotationRouted] = layout.Vpc, "true"
	}
	return notes, conditions
}

// isDenial tells a refusal of what a client asks for from a Subnet that is only not there yet.
func (f refusal) isDenial() bool {
	waits := []objects.Reason{objects.ReasonSubnetNotFound, objects.ReasonSubnetInvalid, objects.ReasonKindUnknown}
	return !slices.Contains(waits, f.reason)
}

func (c *controller) trespassOf(r *derive.Run, key objects.Key) refusal {
	p, _ := c.placements.Get(r, key)
	if p.trespass.reason == "" {
		return refusal{}
	}
	return refuse(p.trespass.reason, "%s; it keeps its port only until it is deleted", p.trespass.message)
}

func (c *controller) declareClientStatus() {
	derive.Each(c.assignments, "client status", func(r *derive.Run, key objects.Key, _ assignment) {
		object, isPresent := c.present.Get(r, key)
		if !isPresent || key.Kind == objects.KindInterface || !c.mayPatch(key) {
			return
		}
		notes, conditions := c.resultOf(r, object)
		further, _ := c.interfaces.Get(r, key)
		for _, view := range further {
			own, troubles := c.resultOf(r, view)
			for key, value := range own {
				notes[view.AnnotationKey(key)] = value
			}
			for _, condition := range troubles {
				condition.Type = view.ConditionType(condition.Type)
				conditions = append(conditions, condition)
			}
		}
		p := objects.Patch{Annotations: notes, Status: objects.Report{Conditions: c.conditionsOf(r, object, conditions...)}}
		switch o := object.(type) {
		case *objects.Pod:
			c.patch(r, o, o.Status, p)
		case *objects.Node:
			if c.IsManager {
				z, _ := c.grantedZones.Get(r, key.Name)
				p.Status = objects.NodeStatus{Report: p.Status.(objects.Report), Zone: z}
			}
			c.patch(r, o, o.Status, p)
		}
	})
}

func (c *controller) declareSubnetStatus() {
	derive.Each(c.subnets, "Subnet status", func(r *derive.Run, name string, s *objects.Subnet) {
		var status objects.SubnetStatus
		v, _ := c.verdicts.Get(r, name)
		spec, _ := c.specs.Get(r, name)
		v.refusal = cmp.Or(rejectionOf(s, ""), v.refusal)
		state, inUse := v.refusal, c.users.Count(r, name)
		if v.layout != nil {
			status.InForce = spec.Record(*v.layout)
			status.FormerNetworks, _ = c.formerNetworks.Get(r, name)
			state = cmp.Or(state, c.checkRouteTable(r, v.layout.Vpc, spec.RouteTable))
			if wire, _ := c.wireOf(r, v.layout); v.layout.Vlan != "" {
				status.Network, status.U2OIP = wire.Network, status.InForce.U2OIP
			}
		}
		if s.Terminating() {
			state = refuse(objects.ReasonTerminating, "it is deleted, and stays only until its Pods are")
		}
		gateways, isCentralized := c.activeGateways.Get(r, name)
		if status.ActivateGateway = strings.Join(gateways, ","); isCentralized && len(gateways) == 0 {
			state = cmp.Or(state, refuse(objects.ReasonNoGateway, "none of its gateway Nodes exists, so it has no way out"))
		}
		if l := v.layout; l != nil && l.Vpc != objects.DefaultVpc && spec.NATOutgoing && !c.externals.Has(r, l.Vpc) {
			v.refusal = cmp.Or(v.refusal, refuse(objects.ReasonNoGateway, "natOutgoing is without effect, as its Vpc lacks enableExternal"))
		}
		pools := append(c.reserved.Keys(r, name), "")
		status.Conditions = c.conditionsOf(r, s, v.condition(objects.ConditionValidated), state.condition(objects.ConditionReady))
		status.V4UsingIPs, status.V4AvailableIPs = c.count(r, name, true, pools...)
		status.V6UsingIPs, status.V6AvailableIPs = c.count(r, name, false, pools...)
		c.patch(r, s, s.Status, objects.Patch{Status: status, Hold: new(!s.Terminating() || inUse > 0)})
	})
}
