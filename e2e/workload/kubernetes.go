package workload

import (
	"fmt"
	"net/netip"
	"strings"

	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A cluster is what the two Kubernetes shapes share: pods in namespaces with policies, and services.
type cluster struct {
	*Workload
	// place returns the switch and the address of a node's pod.
	place func(node, number int) (string, netip.Addr)
}

const serviceGroup = "services"

func newCluster(size Size, place func(node, number int) (string, netip.Addr)) cluster {
	c := cluster{newWorkload(size), place}
	c.insert(routerTable, "cluster", routers.Name.Is("cluster"),
		routers.Options.Is(map[string]string{"always_learn_from_arp_request": "false"}))
	c.insert(switchTable, "join", switches.Name.Is("join"))
	c.link("cluster", "join", offset("100.64.0.0", 1), 16)
	c.insert("Load_Balancer_Group", serviceGroup, nb.LoadBalancerGroupTable.Name.Is(serviceGroup))
	for i := range size.namespaces() {
		name := fmt.Sprint("ns", i)
		c.insert("Port_Group", name, nb.PortGroupTable.Name.Is(name))
		c.insert("Address_Set", name, nb.AddressSetTable.Name.Is(name))
		c.addACL(name, "to-lport", fmt.Sprintf("outport == @%s && ip4.src == $%[1]s", name))
		c.addACL(name, "to-lport", fmt.Sprintf("outport == @%s && ip4.src == $ns%d && tcp.dst == 8080", name, (i+1)%size.namespaces()))
		c.addACL(name, "from-lport", fmt.Sprintf("inport == @%s && ip4.dst == $%[1]s", name))
		c.addACL(name, "from-lport", fmt.Sprintf("inport == @%s && udp.dst == 53", name))
	}
	c.commit()
	return c
}

// namespaceOf spreads each namespace's 20 pods over as many nodes, at every size.
func (c cluster) namespaceOf(node, number int) string {
	return fmt.Sprint("ns", (node*podsPerNode+number%podsPerNode)%c.size.namespaces())
}

func podName(node, number int) string { return fmt.Sprintf("p%d-%d", node, number) }

func (c cluster) addPod(node, number int) {
	onSwitch, ip := c.place(node, number)
	name := podName(node, number)
	station := macOf(ip) + " " + ip.String()
	c.addSwitchPort(onSwitch, name, switchPorts.Addresses.Is(station), switchPorts.PortSecurity.Is(station),
		switchPorts.Options.Is(map[string]string{"requested-chassis": NodeName(node)}))
	c.mutate("Port_Group", c.namespaceOf(node, number), "ports", ovsdb.Datum{}, ref(switchPortTable, name))
	c.mutate("Address_Set", c.namespaceOf(node, number), "addresses", ovsdb.Datum{}, ovsdb.SetOf(ovsdb.AtomOf(ip.String())))
}

func (c cluster) addPods(node int) {
	for number := range podsPerNode {
		c.addPod(node, number)
		if node == 0 {
			c.LocalPorts = append(c.LocalPorts, podName(node, number))
		}
		c.hold(podName(node, number), node)
	}
	c.commit()
}

func vipOf(service int) string { return offset("10.96.0.1", service).String() + ":80" }

func (c cluster) backends() string {
	var list []string
	for first := c.random.IntN(int(c.size)); len(list) < 3; first++ {
		_, ip := c.place(first%int(c.size), c.random.IntN(podsPerNode))
		list = append(list, ip.String()+":8080")
	}
	return strings.Join(list, ",")
}

func (c cluster) addBalancer(name string, vips map[string]string) {
	t := nb.LoadBalancerTable
	c.adopt("Load_Balancer_Group", serviceGroup, "load_balancer", t.Table.Name, name, t.Name.Is(name), t.Protocol.Is("tcp"),
		t.VIPs.Is(vips),
		t.Options.Is(map[string]string{"reject": "true", "neighbor_responder": "none", "hairpin_snat_ip": "169.254.169.5"}))
}

func (c cluster) addChanges(balancerOf func(service int) string) {
	c.Changes = append(c.Changes, Change{AddPod, func(round int) Step {
		c.addPod(0, podsPerNode+round)
		return Step{North: c.take(), Plug: podName(0, podsPerNode+round)}
	}})
	c.change(DeletePod, func(round int) {
		onSwitch, ip := c.place(0, podsPerNode+round)
		c.mutate(switchTable, onSwitch, "ports", ref(switchPortTable, podName(0, podsPerNode+round)), ovsdb.Datum{})
		c.mutate("Address_Set", c.namespaceOf(0, round), "addresses", ovsdb.SetOf(ovsdb.AtomOf(ip.String())), ovsdb.Datum{})
	})
	c.change(AddPolicy, func(round int) {
		name := fmt.Sprint("policy", round)
		c.insert("Port_Group", name, nb.PortGroupTable.Name.Is(name))
		for node := range 4 {
			c.mutate("Port_Group", name, "ports", ovsdb.Datum{}, ref(switchPortTable, podName(node, round%podsPerNode)))
		}
		c.addACL(name, "to-lport", fmt.Sprintf("outport == @%s && ip4.src == $%s && tcp.dst == %d", name, c.namespaceOf(0, round+7),
			9000+round))
	})
	c.change(ChangeBackends, func(round int) {
		vip := ovsdb.AtomOf(vipOf(round))
		c.mutate("Load_Balancer", balancerOf(round), "vips", ovsdb.SetOf(vip),
			ovsdb.MapOf(ovsdb.Pair{Key: vip, Value: ovsdb.AtomOf(c.backends())}))
	})
	c.addRoutes("cluster", offset("100.64.0.0", 2))
	c.addRegistrations()
}

// OVNKubernetes has a switch and a gateway router for each node, and a load balancer for each service.
func OVNKubernetes(size Size) *Workload {
	c := newCluster(size, func(node, number int) (string, netip.Addr) {
		return NodeName(node), offset("10.128.0.3", node<<8+number)
	})
	for node := range int(size) {
		c.addNode(node)
		c.addPods(node)
	}
	balancerOf := func(service int) string { return fmt.Sprint("service", service) }
	for service := range size.services() {
		c.addBalancer(balancerOf(service), map[string]string{vipOf(service): c.backends()})
	}
	c.commit()
	c.addChanges(balancerOf)
	c.change(AddNode, func(round int) { c.addNode(int(size) + round) })
	return c.Workload
}

func (c cluster) addNode(node int) {
	name := NodeName(node)
	services := id("Load_Balancer_Group %s", serviceGroup)
	gateway := "GR_" + name
	outside := "ext_" + name
	subnet := offset("10.128.0.0", node<<8).String() + "/24"
	c.insert(switchTable, name, switches.Name.Is(name), switches.LoadBalancerGroup.Is(services))
	c.pin(c.link("cluster", name, offset("10.128.0.1", node<<8), 24), node)
	c.insert(routerTable, gateway, routers.Name.Is(gateway), routers.LoadBalancerGroup.Is(services), routers.Options.Is(map[string]string{
		"chassis": name, "dynamic_neigh_routers": "true", "always_learn_from_arp_request": "false", "lb_force_snat_ip": "router_ip",
	}))
	c.insert(switchTable, outside, switches.Name.Is(outside))
	c.addLocalnet(outside)
	inner := offset("100.64.0.2", node)
	outer := offset("172.18.0.2", node)
	for _, port := range []string{c.link(gateway, "join", inner, 16), c.link(gateway, outside, outer, 16)} {
		c.hold(port, node)
		c.hold("to-"+port, node)
	}
	c.addRoute("cluster", "src-ip", subnet, inner)
	c.addRoute(gateway, "dst-ip", "10.128.0.0/9", offset("100.64.0.0", 1))
	c.addRoute(gateway, "dst-ip", "0.0.0.0/0", offset("172.18.0.0", 1))
	c.addNAT(gateway, "snat", outer, subnet)
}

// KubeOVN has four subnets that span all nodes, and one load balancer with every service.
func KubeOVN(size Size) *Workload {
	const subnets = 4
	c := newCluster(size, func(node, number int) (string, netip.Addr) {
		subnet := number % subnets
		return fmt.Sprint("subnet", subnet), offset("10.16.0.2", subnet<<16+number/subnets*int(Huge)+node)
	})
	for subnet := range subnets {
		name := fmt.Sprint("subnet", subnet)
		c.insert(switchTable, name, switches.Name.Is(name), switches.LoadBalancerGroup.Is(id("Load_Balancer_Group %s", serviceGroup)))
		c.link("cluster", name, offset("10.16.0.1", subnet<<16), 16)
	}
	for node := range int(size) {
		c.addHostPort(node)
		c.addPods(node)
	}
	vips := map[string]string{}
	for service := range size.services() {
		vips[vipOf(service)] = c.backends()
	}
	c.addBalancer("tcp", vips)
	c.commit()
	c.addChanges(func(int) string { return "tcp" })
	c.change(AddNode, func(round int) { c.addHostPort(int(size) + round) })
	return c.Workload
}

func (c cluster) addHostPort(node int) {
	name := "host-" + NodeName(node)
	ip := offset("100.64.0.2", node)
	t := nb.LogicalRouterPolicyTable
	c.addSwitchPort("join", name, switchPorts.Addresses.Is(macOf(ip)+" "+ip.String()))
	c.hold(name, node)
	c.adopt(routerTable, "cluster", "policies", t.Name, name, t.Priority.Is(30000),
		t.Match.Is("ip4.dst == "+offset("198.18.0.0", node).String()), t.Action.Is("reroute"), t.Nexthops.Is(ip.String()))
}
