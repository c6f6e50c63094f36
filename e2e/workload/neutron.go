package workload

import (
	"fmt"

	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// Neutron has eight small networks for each node. Each has five ports in a
// security group, DHCP, a floating address, and a router on one provider network.
func Neutron(size Size) *Workload {
	const portsPerNetwork = 5
	w := newWorkload(size)
	networks := 8 * int(size)
	w.insert(switchTable, "provider", switches.Name.Is("provider"),
		switches.OtherConfig.Is(map[string]string{"broadcast-arps-to-all-routers": "false"}))
	w.addLocalnet("provider")
	addPort := func(network, number, node int) string {
		name := podName(network, number)
		group := fmt.Sprint("net", network)
		ip := offset("10.0.0.2", network<<8+number)
		station := macOf(ip) + " " + ip.String()
		w.addSwitchPort(group, name, switchPorts.Addresses.Is(station), switchPorts.PortSecurity.Is(station),
			switchPorts.DHCPv4Options.Is(id("DHCP_Options %s", group)),
			switchPorts.Options.Is(map[string]string{"requested-chassis": NodeName(node)}))
		w.mutate("Port_Group", group, "ports", ovsdb.Datum{}, ref(switchPortTable, name))
		w.hold(name, node)
		return name
	}
	for network := range networks {
		name := fmt.Sprint("net", network)
		router := fmt.Sprint("router", network)
		gateway := offset("10.0.0.1", network<<8)
		subnet := gateway.Prev().String() + "/24"
		w.insert(switchTable, name, switches.Name.Is(name))
		w.insert("DHCP_Options", name, nb.DHCPOptionsTable.CIDR.Is(subnet), nb.DHCPOptionsTable.Options.Is(map[string]string{
			"server_id": gateway.String(), "server_mac": macOf(gateway), "lease_time": "43200", "router": gateway.String(),
		}))
		w.insert("Port_Group", name, nb.PortGroupTable.Name.Is(name))
		w.addACL(name, "to-lport", fmt.Sprintf("outport == @%s && ip4.src == $%[1]s_ip4", name))
		w.addACL(name, "from-lport", fmt.Sprintf("inport == @%s && ip4", name))
		w.insert(routerTable, router, routers.Name.Is(router),
			routers.Options.Is(map[string]string{"dynamic_neigh_routers": "true", "always_learn_from_arp_request": "false"}))
		w.link(router, name, gateway, 24)
		w.pin(w.link(router, "provider", offset("172.24.0.2", network), 14), network%int(size))
		w.addRoute(router, "dst-ip", "0.0.0.0/0", offset("172.24.0.0", 1))
		w.addNAT(router, "snat", offset("172.24.0.2", network), subnet)
		w.addNAT(router, "dnat_and_snat", offset("172.25.0.0", network), gateway.Next().String())
		for number := range portsPerNetwork {
			node := (network + number) % int(size)
			if port := addPort(network, number, node); node == 0 {
				w.LocalPorts = append(w.LocalPorts, port)
			}
		}
		if network%20 == 19 || network == networks-1 {
			w.commit()
		}
	}
	w.Changes = append(w.Changes, Change{AddPod, func(round int) Step {
		port := addPort(0, portsPerNetwork+round, 0)
		return Step{North: w.take(), Plug: port}
	}})
	w.change(DeletePod, func(round int) {
		w.mutate(switchTable, "net0", "ports", ref(switchPortTable, podName(0, portsPerNetwork+round)), ovsdb.Datum{})
	})
	w.change(AddPolicy, func(round int) {
		w.addACL("net0", "to-lport", fmt.Sprint("outport == @net0 && tcp.dst == ", 9000+round))
	})
	w.change(AddFloatingIP, func(round int) {
		w.addNAT("router0", "dnat_and_snat", offset("172.26.0.0", round), offset("10.0.0.100", round).String())
	})
	w.addRoutes("router0", offset("10.0.0.0", 2))
	w.addRegistrations()
	return w
}
