package logical

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"kiln/datapath/ether"
	"kiln/e2e/lab"
)

// A configuration is a random Northbound, as commands of ovn-nbctl.
type configuration struct {
	*rand.Rand
	commands []string
	senders  []sender
	// targets are addresses that mean something in it.
	targets []netip.Addr
	// shared are addresses of a router that NAT may use too. For whatever is sent to one
	// and belongs to no connection, stock's router solicits itself. kiln's drops it.
	shared []netip.Addr
}

// A sender is a port from which packets are traced.
type sender struct {
	onSwitch, port string
	mac, gateway   ether.MAC
	ips            [2]netip.Addr
}

var asPythonWrites = strings.NewReplacer("=true", "=True", "=false", "=False")

func (c *configuration) add(format string, args ...any) {
	command := fmt.Sprintf(format, args...)
	if len(c.commands)%2 == 1 {
		command = asPythonWrites.Replace(command)
	}
	c.commands = append(c.commands, command)
}

func (c *configuration) sometimes(percent int, format string, args ...any) bool {
	chosen := c.IntN(100) < percent
	if chosen {
		c.add(format, args...)
	}
	return chosen
}

func pick[T any](c *configuration, choices ...T) T { return choices[c.IntN(len(choices))] }

// host returns the two addresses of a host on a network, and makes them targets.
func (c *configuration) host(network, number int) [2]netip.Addr {
	ips := [2]netip.Addr{
		netip.MustParseAddr(fmt.Sprintf("10.%d.0.%d", network, number)), netip.MustParseAddr(fmt.Sprintf("fd00:%d::%d", network, number)),
	}
	c.targets = append(c.targets, ips[:]...)
	return ips
}

func (c *configuration) link(router string, network, number int) string {
	port, ips := fmt.Sprintf("%s-s%d", router, network), c.host(network, number)
	c.add("lrp-add %s %s %v %v/24 %v/64", router, port, lab.MACOf(port), ips[0], ips[1])
	c.add("lsp-add s%d to-%s -- set Logical_Switch_Port to-%[2]s type=router addresses=router options:router-port=%[2]s", network, port)
	return port
}

const provider = 9

// newConfiguration has two routers, each with two switches and a way to a provider network.
func newConfiguration(seed uint64) *configuration {
	c := &configuration{Rand: rand.New(rand.NewPCG(seed, 4))}
	c.add(`set NB_Global . 'options:mac_prefix="0a:00:00"' 'options:svc_monitor_mac="0a:00:00:00:00:99"' options:default_acl_drop=%t`,
		c.IntN(8) == 0)
	c.add(`set NB_Global . 'options:svc_monitor_mac_dst="0a:00:00:00:00:99"'`)
	c.add("meter-add slow drop 10 pktps -- --fair meter-add fair drop 20 pktps 5 -- copp-add copp arp slow")
	c.addSwitch(provider, lab.MACOf("r0-s9"))
	c.sometimes(80, "lsp-add s9 uplink -- set Logical_Switch_Port uplink type=localnet addresses=unknown options:network_name=n "+
		"tag_request=%d", c.IntN(2))
	for r := range 2 {
		router := fmt.Sprint("r", r)
		c.add("lr-add %s", router)
		for _, network := range []int{2*r + 1, 2*r + 2} {
			c.addSwitch(network, lab.MACOf(fmt.Sprintf("%s-s%d", router, network)))
			port := c.link(router, network, 254)
			c.sometimes(20, "set Logical_Router_Port %s options:route_table=t", port)
			c.sometimes(30, `set Logical_Router_Port %s ipv6_ra_configs:address_mode=slaac ipv6_ra_configs:send_periodic=%t`, port,
				c.IntN(2) == 0)
			c.sometimes(20, `set Logical_Switch_Port to-%s options:arp_proxy=10.7.0.0/24`, port)
		}
		c.addRoutes(router, r)
		c.addGateway(router, r, c.link(router, provider, 250+r))
	}
	c.addExchange()
	c.addSpellings()
	return c
}

func (c *configuration) addSwitch(network int, gateway ether.MAC) {
	name := fmt.Sprint("s", network)
	c.add("ls-add %s -- pg-add g%d", name, network)
	var members []string
	for number := 1; number <= 3; number++ {
		s := sender{
			name, fmt.Sprintf("p%d%d", network, number), ether.MAC{2, 0, 0, 0, byte(network), byte(number)}, gateway,
			c.host(network, number),
		}
		c.add("lsp-add %s %s -- lsp-set-addresses %[2]s '%v %v %v' %s", name, s.port, s.mac, s.ips[0], s.ips[1],
			pick(c, "", "", "", "unknown"))
		c.sometimes(5, "lsp-set-enabled %s disabled", s.port)
		c.sometimes(10, "lsp-set-type %s localport", s.port)
		c.sometimes(20, "lsp-set-options %s requested-chassis=%s", s.port, pick(c, "hv1", "hv1,hv2", "gone"))
		c.senders = append(c.senders, s)
		if c.IntN(2) == 0 {
			members = append(members, s.port)
		}
	}
	if len(members) > 0 {
		c.add("pg-set-ports g%d %s", network, strings.Join(members, " "))
	}
	c.sometimes(30, "set Logical_Switch %s other_config:subnet=10.%d.0.0/24 -- lsp-add %[1]s auto%[2]d -- lsp-set-addresses auto%[2]d "+
		"'02:00:00:00:0%[2]d:99 dynamic'", name, network)
	c.sometimes(30, `--id=@d%d create DNS records:Web=10.0.0.1 -- set Logical_Switch %s dns_records=@d%[1]d`, network, name)
	c.sometimes(30, "qos-add %s %s 5 'udp.dst == 80' dscp=%d", name, pick(c, "from-lport", "to-lport"), c.IntN(64))
	c.sometimes(20, "ls-copp-add copp %s", name)
	for priority := range c.IntN(2) * c.IntN(6) {
		direction, port, late := "to-lport", "outport", ""
		if c.IntN(2) == 0 {
			direction, port, late = "from-lport", "inport", pick(c, "", "--apply-after-lb")
		}
		match := pick(c, "tcp.dst == 80", "udp", "icmp", "ip6", fmt.Sprintf("%s == @g%d && ip", port, network),
			fmt.Sprintf("ip4.src == $g%d_ip4", network))
		c.add("--tier=%d %s %s acl-add %s %s %d '%s' %s", c.IntN(2), late, pick(c, "", "--log --meter=fair"), name, direction, priority,
			match,
			pick(c, "allow", "allow-related", "drop", "reject", "pass"))
	}
	if backend := c.host(network, 1+c.IntN(3)); c.IntN(2) == 0 {
		vip := c.host(96, network)
		c.add("lb-add lb%d %v:80 %v:81 %s -- lb-add lb%[1]d [%[5]v]:80 [%v]:81 -- ls-lb-add %s lb%[1]d", network, vip[0], backend[0],
			pick(c, "tcp", "udp"), vip[1], backend[1], name)
	}
}

func (c *configuration) addRoutes(router string, r int) {
	own, other := c.host(2*r+1, 1), c.host(provider, 251-r)
	c.host(50, 1)
	for family, prefix := range []string{"10.50.0.0/16", "fd00:50::/32"} {
		// The routers reach each other, but nothing goes round for ever.
		c.sometimes(80, "lr-route-add %s %s %v", router, []string{"0.0.0.0/0", "::/0"}[family], c.host(provider, pick(c, 1, 78))[family])
		c.sometimes(80, "lr-route-add %s %s %v", router, fmt.Sprintf([]string{"10.%d.0.0/24", "fd00:%d::/64"}[family], 3-2*r),
			other[family])
		if c.sometimes(50, "lr-route-add %s %s %v", router, prefix, own[family]) {
			c.sometimes(50, "--ecmp lr-route-add %s %s %v", router, prefix, c.host(2*r+2, 2)[family])
		} else {
			c.sometimes(30, "lr-route-add %s %s discard", router, prefix)
		}
		c.sometimes(30, "--route-table=t lr-route-add %s %s %v", router, prefix, c.host(2*r+2, 3)[family])
		c.sometimes(20, "--policy=src-ip lr-route-add %s %v %v", router, c.host(2*r+2, 1)[family], own[family])
		c.sometimes(30, "lr-policy-add %s %d '%s' %s", router, 10+family, []string{"ip4 && udp", "ip6 && tcp"}[family],
			pick(c, "drop", "allow", fmt.Sprint("reroute ", own[family]),
				fmt.Sprint("reroute ", own[family], ",", c.host(2*r+2, 2)[family])))
	}
}

func (c *configuration) addGateway(router string, r int, port string) {
	switch c.IntN(5) {
	case 0:
		return
	case 1, 2:
		c.add("set Logical_Router %s options:chassis=hv1", router)
		if c.sometimes(40, "set Logical_Router %s options:lb_force_snat_ip=router_ip", router) {
			first, second := c.host(2*r+1, 254), c.host(2*r+2, 254)
			c.shared = slices.Concat(c.shared, first[:], second[:])
		}
	default:
		c.add("lrp-set-gateway-chassis %s hv1 1", port)
		c.sometimes(50, "lrp-set-gateway-chassis %s hv2 2", port)
	}
	outside := c.host(provider, 250+r)
	c.shared = append(c.shared, outside[:]...)
	c.sometimes(60, "set Logical_Switch_Port to-%s options:nat-addresses=router", port)
	c.sometimes(30, "set Logical_Router %s options:dynamic_neigh_routers=true options:mac_binding_age_threshold=60", router)
	c.sometimes(30, "static-mac-binding-add %s 10.9.0.77 02:00:00:00:77:77", port)
	c.host(provider, 77)
	network, family := 2*r+1, c.IntN(2)
	c.sometimes(70, "lr-nat-add %s snat %v %s", router, c.host(provider, pick(c, 250, 200)+r)[family],
		fmt.Sprintf([]string{"10.%d.0.0/24", "fd00:%d::/64"}[family], network))
	c.sometimes(50, "lr-nat-add %s dnat %v %v", router, c.host(provider, 100+r)[family], c.host(network, 1)[family])
	c.sometimes(50, "%s lr-nat-add %s dnat_and_snat %v %v", pick(c, "", "--stateless"), router, c.host(provider, 110+r)[family],
		c.host(network, 2)[family])
	c.sometimes(50, "lr-nat-add %s dnat_and_snat %v %v p%d3 02:00:00:00:ff:0%[4]d", router, c.host(provider, 120+r)[family],
		c.host(network, 3)[family], network)
	c.sometimes(50, "lb-add of-%s %v:80 %v:81 -- lr-lb-add %[1]s of-%[1]s -- set Load_Balancer of-%[1]s options:skip_snat=%[4]t", router,
		c.host(provider, 130+r)[0], c.host(network+1, 1)[0], c.IntN(3) == 0)
}

// addExchange is for what only the Southbound shows.
func (c *configuration) addExchange() {
	sources := func() string { return pick(c, "connected,static", "connected-as-host", "nat", "lb", "static,nat,lb") }
	for r := range 2 {
		c.sometimes(50, "set Logical_Router r%d options:dynamic-routing=true options:dynamic-routing-redistribute=%s", r, sources())
		c.sometimes(30, "set Logical_Router r%d options:dynamic-routing-vrf-name=v options:dynamic-routing-no-learning=true", r)
		c.sometimes(50, "set Logical_Router_Port r%d-s9 options:dynamic-routing-redistribute=%s "+
			"options:dynamic-routing-maintain-vrf=true", r,
			sources())
	}
	c.sometimes(30, "mirror-add m %s 7 both 192.0.2.7 -- lsp-attach-mirror p12 m", pick(c, "gre", "erspan"))
	c.sometimes(30, "create Chassis_Template_Var chassis=hv1 variables:a=b")
}

// addSpellings writes rows as clients do, since ovn-nbctl's own commands put their arguments right.
func (c *configuration) addSpellings() {
	number := func(n int) string { return fmt.Sprintf(pick(c, "%d", "%03d"), n) }
	ip4 := func(network, host int) string {
		c.host(network, host)
		return fmt.Sprintf("10.%s.0.%s", number(network), number(host))
	}
	ip6 := func(network, host int) string {
		return fmt.Sprintf(pick(c, "fd00:%d::%d", "FD00:%d:0:0:0:0:0:%d", "fd00:%04d::%04d"), network, host)
	}
	mask4 := func() string { return pick(c, "/24", "/024", "/255.255.255.0") }
	mask6 := func() string { return pick(c, "/64", "/ffff:ffff:ffff:ffff::") }
	row := func(table, column, owner, columns string, args ...any) {
		id := len(c.commands)
		c.sometimes(70, "--id=@x%d create %s %s -- add %s %s @x%[1]d", id, table, fmt.Sprintf(columns, args...), owner, column)
	}
	const route = "Logical_Router_Static_Route"
	row(route, "static_routes", "Logical_Router r0", `'ip_prefix="%s%s"' 'nexthop="%s%s"' 'route_table=""'`,
		ip4(60, 1), mask4(), ip4(1, 2), pick(c, "", "/32"))
	row(route, "static_routes", "Logical_Router r1", `'ip_prefix="%s%s"' 'nexthop="%s"' 'options:origin=""'`, ip6(60, 1), mask6(),
		ip6(3, 2))
	c.sometimes(70, `lsp-add s2 odd -- set Logical_Switch_Port odd 'addresses="%s  %s%s %s%s"' 'options:requested-tnl-key="%s"'`,
		pick(c, "2:0:0:0:A:b", "02:00:00:00:0A:0B"), ip4(2, 40), pick(c, "", mask4()), ip6(2, 40), pick(c, "", mask6()), pick(c, "", "077"))
	c.sometimes(70, `--id=@odd create Load_Balancer name=odd 'vips={"10.61.0.1:%s"="10.2.0.1:%s%s"}' 'options:affinity_timeout=""' `+
		`'options:hairpin_snat_ip=""' -- add Logical_Switch s1 load_balancer @odd`, number(80), number(81), pick(c, "", ","))
	c.host(61, 1)
	c.sometimes(70, `create Address_Set name=odd 'addresses="10.1.0.0%s","10.3.0.2/32"'`+` -- acl-add s2 to-lport 50 '%s' drop`,
		pick(c, "/24", "/255.255.255.0"), pick(c, "ip4.src==$odd", "(ip4.src == {$odd,}) && tcp.dst == 0x50",
			"$odd == ip4.src && 79 < tcp.dst < 81"))
	c.sometimes(30, `set Logical_Router_Port r0-s1 'options:gateway_mtu=""' 'options:redirect-type=""'`)
}

// A packet is its fields, by the names of logical flows, and the match of its protocol.
type packet struct {
	onSwitch, protocol string
	fields             map[string]string
}

func (c *configuration) packet() packet {
	from, to := pick(c, c.senders...), pick(c, c.targets...)
	p := packet{
		onSwitch: from.onSwitch, fields: map[string]string{
			"inport": `"` + from.port + `"`, "eth.src": from.mac.String(), "eth.dst": from.gateway.String(),
		},
	}
	if to.Is4() && c.IntN(6) == 0 {
		p.protocol = "arp"
		for field, value := range map[string]any{
			"eth.dst": ether.Broadcast, "arp.op": 1, "arp.sha": from.mac, "arp.spa": from.ips[0], "arp.tpa": to,
		} {
			p.fields[field] = fmt.Sprint(value)
		}
		return p
	}
	if c.IntN(5) == 0 {
		p.fields["eth.dst"] = pick(c, pick(c, c.senders...).mac, lab.MACOf("r1-s9"), ether.MAC{2, 0, 0, 0, 0xff, 1}).String()
	}
	ip, source, ping, code := "ip6", from.ips[1], "icmp6.type == 128", "icmp6.code"
	if to.Is4() {
		ip, source, ping, code = "ip4", from.ips[0], "icmp4.type == 8", "icmp4.code"
	}
	p.fields[ip+".src"], p.fields[ip+".dst"], p.fields["ip.ttl"] = source.String(), to.String(), pick(c, "5", "5", "5", "5", "5", "1")
	p.protocol = pick(c, "tcp.dst == 80", "tcp.dst == 80", "udp.dst == 80", "tcp.dst == 22", ping)
	if p.protocol == ping || slices.Contains(c.shared, to) {
		p.protocol, p.fields[code] = ping, "0"
	}
	return p
}
