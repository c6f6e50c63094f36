package controller

import (
	"maps"
	"math/big"
	"net/netip"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"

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
	c.declareSubnetStatus()
	subnetsOf := derive.NewIndex(c.layouts, func(_ string, l *objects.Layout) (string, bool) { return l.Vpc, true })
	derive.Each(c.vpcs.Table, "Vpc status", func(r *derive.Run, name string, v *objects.Vpc) {
		status := objects.VpcStatus{Default: name == objects.DefaultVpc, Router: name, Subnets: subnetsOf.Keys(r, name)}
		status.DefaultLogicalSwitch, _ = c.defaultSubnets.Get(r, name)
		var state refusal
		if v.Terminating() {
			state = refuse(objects.ReasonTerminating, "it is deleted, and stays only until its %d Subnets are", len(status.Subnets))
		}
		status.Conditions = conditionsOf(r, v, state.condition(objects.ConditionReady))
		c.patch(r, v, v.Status, objects.Patch{Status: status, Hold: new(!v.Terminating() || len(status.Subnets) > 0)})
	})
}

// conditionsOf adds the conditions that any object may have, and reports each
// that does not hold.
func conditionsOf(r *derive.Run, object objects.Object, conditions ...objects.Condition) objects.Conditions {
	if found := object.Unsupported(); len(found) > 0 {
		conditions = append(conditions, objects.DescribeUnsupported(found))
	}
	if hosts := object.Metadata().Disagreement; hosts != "" {
		differ := refuse(objects.ReasonSourcesDiffer, "the hosts %s declare it differently, so it stays as it was", hosts)
		conditions = append(conditions, differ.condition(objects.ConditionSourcesAgree))
	}
	for _, condition := range conditions {
		if condition.Status == objects.False {
			r.Problem("%s", condition.Message)
		}
	}
	return conditions
}

// patch emits the part of p that the object lacks.
func (c *controller) patch(r *derive.Run, object objects.Object, status objects.Status, p objects.Patch) {
	meta := object.Metadata()
	have, _ := json.Marshal(status)
	if want, _ := json.Marshal(p.Status); slices.Equal(have, want) {
		p.Status = nil
	}
	if p.Hold != nil && *p.Hold == meta.Held {
		p.Hold = nil
	}
	if maps.DeleteFunc(p.Annotations, func(key, value string) bool { return meta.Annotations[key] == value }); len(p.Annotations) == 0 {
		p.Annotations = nil
	}
	if !reflect.ValueOf(p).IsZero() {
		p.Key, p.UID = object.Key(), meta.UID
		c.wantedPatches.Emit(r, p.Key, p)
	}
}

func (c *controller) declareClientStatus() {
	derive.Each(c.assignments, "client status", func(r *derive.Run, key objects.Key, a assignment) {
		object, _ := c.clients.Get(r, key)
		var p objects.Patch
		var conditions []objects.Condition
		if h, _ := c.holdings.Get(r, key); a.reason != "" {
			conditions = append(conditions, a.condition(objects.ConditionAddressAssigned))
		} else if h.written && slices.EqualFunc(h.ips, a.port.Addresses, func(ip netip.Addr, a objects.Address) bool { return ip == a.IP.Addr() }) {
			p.Annotations = a.port.Annotations()
		}
		p.Status = objects.PortStatus{Conditions: conditionsOf(r, object, conditions...)}
		switch o := object.(type) {
		case *objects.Pod:
			if p.Annotations != nil {
				layout, _ := c.layouts.Get(r, a.port.Subnet)
				p.Annotations[objects.AnnotationVpc], p.Annotations[objects.AnnotationRouted] = layout.Vpc, "true"
			}
			c.patch(r, o, o.Status, p)
		case *objects.Node:
			if p.Annotations != nil {
				p.Annotations[objects.AnnotationPortName] = o.PortName()
			}
			c.patch(r, o, o.Status, p)
		}
	})
}

func (c *controller) declareSubnetStatus() {
	type use struct {
		pool
		// open means that the address is not an excluded one.
		open bool
	}
	used := derive.NewSet[derive.Pair[use, objects.Key]](c.engine, "used address")
	derive.Each(c.holdings, "used address", func(r *derive.Run, key objects.Key, h holding) {
		for _, ip := range h.ips {
			space, _ := c.spaces.Get(r, pool{h.subnet, ip.Is4()})
			used.Add(r, derive.Pair[use, objects.Key]{Left: use{pool{h.subnet, ip.Is4()}, space.IsOpen(ip)}, Right: key})
		}
	})
	uses := derive.ByLeft(derive.Distinct(used))
	users := derive.NewIndex(c.holdings, func(_ objects.Key, h holding) (string, bool) { return h.subnet, true })
	count := func(r *derive.Run, p pool) (using, available *big.Int) {
		space, ok := c.spaces.Get(r, p)
		if !ok {
			return nil, nil
		}
		open, size := int64(uses.Count(r, use{p, true})), space.Size()
		return big.NewInt(open + int64(uses.Count(r, use{p, false}))), size.Sub(size, big.NewInt(open))
	}
	derive.Each(c.subnets.Table, "Subnet status", func(r *derive.Run, name string, s *objects.Subnet) {
		var status objects.SubnetStatus
		v, _ := c.verdicts.Get(r, name)
		state, inUse := v.refusal, users.Count(r, name)
		if v.layout != nil {
			state, status.InForce = refusal{}, new(v.layout.Addressing())
		}
		if s.Terminating() {
			state = refuse(objects.ReasonTerminating, "it is deleted, and stays only until its Pods are")
		}
		status.Conditions = conditionsOf(r, s, v.condition(objects.ConditionValidated), state.condition(objects.ConditionReady))
		status.V4UsingIPs, status.V4AvailableIPs = count(r, pool{name, true})
		status.V6UsingIPs, status.V6AvailableIPs = count(r, pool{name, false})
		c.patch(r, s, s.Status, objects.Patch{Status: status, Hold: new(!s.Terminating() || inUse > 0)})
	})
}
