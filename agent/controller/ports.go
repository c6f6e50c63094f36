package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// A member is a client that is present and has a port.
type member struct {
	port, vpc, node string
	ips             []netip.Addr
	named           []objects.NamedPort
	// isRouted means that it is on its Vpc's router, and isFurther that it is not its Pod's first interface.
	isRouted, isFurther bool
}

func (a assignment) ips() []netip.Addr { return a.port.IPs() }

func (c *controller) declarePorts() {
	c.declareChassisNames()
	places := derive.NewSet[derive.Pair[string, string]](c.engine, "namespace's Subnet")
	c.qos, c.qosOf = c.ownByContent(nb.QoSTable.Name), c.ownMembers(switchTable, nb.LogicalSwitchTable.QoSRules, nb.QoSTable.Name)
	c.members = derive.Map(c.assignments, "client port", func(r *derive.Run, key objects.Key, a assignment) (member, bool) {
		if a.reason != "" {
			return member{}, false
		}
		object, _ := c.clients.Get(r, key)
		layout, _ := c.layouts.Get(r, a.port.Subnet)
		m := member{port: object.PortName(), vpc: layout.Vpc, node: key.Name, ips: a.ips(), isRouted: layout.IsRouted()}
		if pod, ok := object.(*objects.Pod); ok {
			m.node, m.named, m.isFurther = pod.Spec.NodeName, pod.Spec.Ports, pod.Provider != "" || pod.Annotations[objects.AnnotationProvider] != ""
			places.Add(r, derive.Pair[string, string]{Left: key.Namespace, Right: a.port.Subnet})
		}
		if e, ok := object.(*objects.Pod); ok && e.Router != "" && !c.covers(m.node) {
			return m, false // a gateway that is elsewhere
		}
		// Hosts and gateways forward the packets of others.
		var security []string
		if pod, ok := object.(*objects.Pod); ok && pod.Router == "" {
			security = c.secure(r, pod, a, layout.Vpc)
		}
		c.addClientPort(r, object, a, security)
		for direction, on := range map[objects.Direction]lflow.PortField{objects.Ingress: lflow.Outport, objects.Egress: lflow.Inport} {
			if b, _ := object.Metadata().Bandwidth(direction); b.Rate > 0 {
				t := nb.QoSTable
				c.qosOf.Add(r, c.switches.Ref(r, a.port.Subnet), c.qos.want(r, key, t.Direction.Is(aclDirections[direction]), t.Priority.Is(1000),
					t.Match.Is(on.Is(m.port).String()), t.Bandwidth.Is(map[string]int64{"rate": b.Rate, "burst": b.Burst})))
			}
		}
		return m, c.present.Has(r, key)
	})
	c.subnetsWith = derive.ByLeft(derive.Distinct(places))
}

func (a assignment) station() ether.Station {
	station := ether.Station{MAC: a.port.MAC}
	for _, ip := range a.ips() {
		station.IPs = append(station.IPs, netip.PrefixFrom(ip, ip.BitLen()))
	}
	return station
}

func (c *controller) addClientPort(r *derive.Run, object client, a assignment, security []string) {
	table, meta, ids := nb.LogicalSwitchPortTable, object.Metadata(), ownedBy(object.Key())
	ids[stationKey] = a.station().String()
	if ids[uidKey], ids[subnetKey] = string(meta.UID), a.port.Subnet; meta.Annotations[objects.AnnotationStatefulSet] != "" {
		ids[setKey] = meta.Annotations[objects.AnnotationStatefulSet]
	}
	leases := c.leases.of(r, object, a.port.Subnet)
	// The version keeps the interface of an earlier Pod of this name from binding.
	kind, options := "", map[string]string{"iface-id-ver": string(meta.UID)}
	if chassis := c.chassisOf(r, object); chassis != "" {
		options["requested-chassis"] = chassis
	}
	if ips := a.ips(); object.Key().Kind == objects.KindNode && len(ips) > 0 {
		options[balance.EntryOption] = fmt.Sprint(balance.EntranceOf(ips[0]))
	}
	// No ACL sees router advertisements.
	if slices.Contains(security, ids[stationKey]) && ofFamily(a.ips(), false).IsValid() {
		options[objects.RouterGuardOption] = "true"
	}
	if e, ok := object.(*objects.Pod); ok && e.Router != "" {
		var networks []netip.Prefix
		for _, address := range a.port.Addresses {
			networks = append(networks, address.IP)
		}
		port := c.addInterface(r, e.Router, e.Provider, a.port.MAC, networks, externalIDs.Is(ownedBy(e.Key())))
		kind, options = "router", map[string]string{"router-port": port, "nat-addresses": "router"}
	}
	c.addSwitchPort(r, a.port.Subnet, object.PortName(), table.Type.Is(kind), table.Addresses.Is(ids[stationKey]), table.PortSecurity.Is(security...),
		table.DHCPv4Options.IsOrUnset(leases[0]), table.DHCPv6Options.IsOrUnset(leases[1]),
		table.Options.Is(options), externalIDs.Is(ids))
}

// checkOptions finds an annotation that is without effect, as it cannot be read.
func checkOptions(object client) (fault refusal) {
	_, inErr := object.Metadata().Bandwidth(objects.Ingress)
	_, err := object.Metadata().Bandwidth(objects.Egress)
	if pod, ok := object.(*objects.Pod); ok && err == nil {
		_, listErr := pod.Attachments()
		_, portsErr := pod.HostPorts()
		_, defaultErr := pod.DefaultNetwork()
		_, err = pod.Routes()
		err = cmp.Or(err, listErr, portsErr, defaultErr)
	}
	if err = cmp.Or(inErr, err); err != nil {
		fault = refuse(objects.ReasonInvalid, "%v", err)
	}
	return fault
}
