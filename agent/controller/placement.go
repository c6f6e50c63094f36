package controller

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// subnetKey is the key of external_ids under which a client's port names its Subnet.
const subnetKey = "ls"

// A client is a Pod or a Node.
type client interface {
	objects.Object
	PortName() string
	Port() (objects.Port, bool)
}

// A holding is what a client has been given.
type holding struct {
	subnet string
	mac    ether.MAC
	ips    []netip.Addr
	// written means that the Northbound shows it. Otherwise only annotations do.
	written bool
}

// A placement is the Subnet that a client is to be on, and what it asks for there.
type placement struct {
	objects.Request
	uid objects.UID
	refusal
}

// declareHoldings recovers what was given out. The annotations are a second
// copy, from which a Northbound that was lost is built again.
func (c *controller) declareHoldings() {
	ports := derive.NewIndex(rows.Read(c.nb, nb.LogicalSwitchPortTable.Table), func(_ ovsdb.UUID, p nb.LogicalSwitchPort) (objects.UID, bool) {
		uid, ok := p.ExternalIDs().Lookup(uidKey)
		return objects.UID(uid), ok
	})
	c.holdings = derive.Map(c.clients.Table, "holding", func(r *derive.Run, _ objects.Key, object objects.Object) (h holding, ok bool) {
		var written holding
		if _, row, ok := ports.First(r, object.Metadata().UID); ok && row.Addresses().Len() == 1 {
			if station, err := ether.ParseStation(row.Addresses().Slice()[0]); err == nil {
				written = holding{subnet: row.ExternalIDs().Get(subnetKey), mac: station.MAC, written: true}
				for _, ip := range station.IPs {
					written.ips = append(written.ips, ip.Addr())
				}
			}
		}
		// A running Pod has what its annotations say, whoever has edited its port.
		port, isAnnotated := object.(client).Port()
		if !isAnnotated {
			return written, written.written
		}
		h = holding{subnet: port.Subnet, mac: port.MAC}
		for _, a := range port.Addresses {
			h.ips = append(h.ips, a.IP.Addr())
		}
		if written.subnet == h.subnet && written.mac == h.mac && (object.Key().Kind == objects.KindNode || slices.Equal(written.ips, h.ips)) {
			return written, true
		}
		return h, true
	})
}

// declarePlacement chooses each client's Subnet.
func (c *controller) declarePlacement() {
	// A namespace goes where it is bound: to a Subnet, or else to a Vpc's default.
	type choice struct {
		viaVpc bool
		subnet string
	}
	choices := derive.NewCollector[string, choice](c.engine, "Subnet of a namespace")
	defaults := derive.NewCollector[string, string](c.engine, "default Subnet")
	isClosing := derive.Map(c.subnets.Table, "Subnet bindings", func(r *derive.Run, name string, s *objects.Subnet) (bool, bool) {
		for _, namespace := range s.Spec.Namespaces {
			choices.Emit(r, namespace, choice{subnet: name})
		}
		if s.Spec.Default {
			defaults.Emit(r, s.Spec.Vpc, name)
		}
		return s.Terminating(), true
	})
	marked := derive.Merge(defaults, func(_ string, names []string) (string, error) { return names[0], nil })
	c.defaultSubnets = derive.Map(c.vpcs.Table, "Vpc bindings", func(r *derive.Run, name string, v *objects.Vpc) (string, bool) {
		subnet, _ := marked.Get(r, name)
		if name == objects.DefaultVpc {
			subnet = objects.DefaultSubnet
		}
		subnet = cmp.Or(v.Spec.DefaultSubnet, subnet)
		for _, namespace := range v.Spec.Namespaces {
			choices.Emit(r, namespace, choice{true, subnet})
		}
		return subnet, true
	})
	bound := derive.Merge(choices, func(_ string, all []choice) (string, error) { return all[0].subnet, nil })

	c.placements = derive.Map(c.clients.Table, "placement", func(r *derive.Run, key objects.Key, object objects.Object) (placement, bool) {
		p := placement{uid: object.Metadata().UID}
		h, isHolding := c.holdings.Get(r, key)
		if isHolding {
			p.Subnet = h.subnet
		} else if p.Request, p.refusal = requestOf(r, object, bound); p.reason != "" {
			return p, true
		}
		switch closing, exists := isClosing.Get(r, p.Subnet); {
		case !exists:
			p.refusal = refuse(objects.ReasonSubnetNotFound, "there is no Subnet %q", p.Subnet)
		case closing && !isHolding:
			p.refusal = refuse(objects.ReasonSubnetTerminating, "the Subnet %s is being deleted", p.Subnet)
		case !c.layouts.Has(r, p.Subnet):
			v, _ := c.verdicts.Get(r, p.Subnet)
			p.refusal = refuse(objects.ReasonSubnetInvalid, "the Subnet %s is not in force: %s", p.Subnet, v.message)
		}
		return p, true
	})
}

func requestOf(r *derive.Run, object objects.Object, bound *derive.Table[string, string]) (objects.Request, refusal) {
	request, err := objects.ParseRequest(object.Metadata().Annotations)
	switch key := object.Key(); {
	case err != nil:
		return request, refuse(objects.ReasonInvalidRequest, "%v", err)
	case key.Kind == objects.KindNode:
		request.Subnet = objects.JoinSubnet
	case request.Subnet == objects.JoinSubnet:
		return request, refuse(objects.ReasonInvalidRequest, "the Subnet %s is for Nodes, and takes no Pods", objects.JoinSubnet)
	case request.Subnet == "":
		subnet, isBound := bound.Get(r, key.Namespace)
		if request.Subnet = subnet; !isBound {
			request.Subnet = objects.DefaultSubnet
		} else if subnet == "" {
			return request, refuse(objects.ReasonSubnetNotFound, "the Vpc of the namespace %s has no default Subnet", key.Namespace)
		}
	}
	return request, refusal{}
}
