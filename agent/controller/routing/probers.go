package routing

import (
	"cmp"
	"slices"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/ovsdb/nb"
)

// A Vpc's router is on every host, and a session of BFD needs one place. So a bfdPort is a router of its own on
// each Subnet with a next hop to watch. It has only that port, and so forwards nothing.

const proberSide = "port"

func proberOn(subnet string) string { return "bfd@" + subnet }

func proberPortOn(subnet string) string { return proberOn(subnet) + "-" + proberSide }

func (rs *Routes) addProber(r *derive.Run, vpc objects.Key, subnet string, asked objects.BFDPort) {
	router, ids := proberOn(subnet), owned.ExternalIDs.Is(owned.By(vpc))
	rs.routers.Add(r, router, vpc)
	port := rs.routers.AddPort(r, router, proberSide, owned.MACOf(router), ipam.HostPrefixes(asked.IPs), ids)
	rs.routers.AddGatewayChassis(r, port, vpc, rs.proberNodes(r, subnet, asked))
	t := nb.LogicalSwitchPortTable
	rs.writers.Switches.AddPort(r, subnet, router+"-link", t.Type.Is("router"), t.Addresses.Is("router"),
		t.Options.Is(map[string]string{"router-port": port}), ids)
}

// proberNodes returns a few, in an order that follows from the Subnet, so that probers spread.
func (rs *Routes) proberNodes(r *derive.Run, subnet string, port objects.BFDPort) (nodes []owned.GatewayNode) {
	const mostNodes = 3
	for name, h := range rs.everyHost.All(r, rows.Only{}) {
		if h.Chassis != "" && port.Nodes.Matches(h.Labels) {
			nodes = append(nodes, owned.GatewayNode{Name: name, Chassis: h.Chassis})
		}
	}
	slices.SortFunc(nodes, func(a, b owned.GatewayNode) int {
		return cmp.Compare(owned.MACOf(subnet+a.Name).Uint64(), owned.MACOf(subnet+b.Name).Uint64())
	})
	return nodes[:min(mostNodes, len(nodes))]
}
