package northd

import (
	"math/rand/v2"
	"strings"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/agent/northd/pipeline"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

const (
	someIP    = "10.0.#.#, 10.0.0.#, fd00::#, nonsense"
	someMatch = `ip4.src == $n#, outport == @n#, tcp, ip6 && udp.dst == 5#, 1) || (1, inport == "p#"`
)

var northboundWords = map[string]string{
	"name": "n#", "priority": "#, 10#", "match": someMatch, "direction": "from-lport, to-lport", "chassis_name": "hv#",
	"mac":               "02:00:00:00:01:0#, 02:00:00:00:01:0#, x",
	"NB_Global.options": "default_acl_drop=true, use_ct_inv_match=false, ignore_lsp_down=false, mac_prefix=0a:00:0#",
	"Logical_Switch.other_config": "subnet=10.0.#.0/24, exclude_ips=10.0.0.2..10.0.0.#, ipv6_prefix=fd00::, mcast_snoop=true, " +
		"mcast_querier=true, vlan-passthru=true, fdb_age_threshold=#0",
	"Logical_Switch_Port.name":      "p#",
	"Logical_Switch_Port.type":      ", , router, router, router, localnet, localport, virtual, external, remote",
	"Logical_Switch_Port.addresses": "router, unknown, dynamic, 02:00:00:00:00:0# dynamic, 02:00:00:00:00:0# 10.0.#.# fd00::#, junk",
	"Logical_Switch_Port.options": "router-port=r#, router-port=r#, nat-addresses=router, arp_proxy=10.9.#.0/24, network_name=n#, " +
		"localnet_learn_fdb=true, " +
		"requested-chassis=hv#,hv#, virtual-ip=10.0.0.#, virtual-parents=p#,p#, mcast_flood=true",
	"port_security": "02:00:00:00:00:0# 10.0.0.#", "parent_name": "p#", "tag_request": "#",
	"Logical_Router.options": "chassis=hv#, lb_force_snat_ip=router_ip, lb_force_snat_ip=10.0.0.#, dnat_force_snat_ip=x, " +
		"mcast_relay=true, dynamic_neigh_routers=true, " +
		"always_learn_from_arp_request=false, mac_binding_age_threshold=10.0.0.0/8:#;5",
	"Logical_Router_Port.name": "r#", "networks": "10.0.#.1/24, fd00::1/64, 10.0.0.1",
	"Logical_Router_Port.options": "gateway_mtu=1#00, gateway_mtu_bypass=tcp, route_table=t#, reside-on-redirect-chassis=true, " +
		"mcast_flood=true",
	"ipv6_ra_configs": "address_mode=slaac, address_mode=x, send_periodic=true, mtu=#, rdnss=fd00::#",
	"ip_prefix":       "0.0.0.0/0, 10.#.0.0/16, ::/0, x", "nexthop": someIP + ", discard", "nexthops": someIP,
	"policy": "src-ip, dst-ip", "route_table": ", , t#",
	"Logical_Router_Static_Route.options": "ecmp_symmetric_reply=true", "Logical_Router_Policy.action": "allow, drop, reroute, jump",
	"chain": "c#", "jump_chain": "c#",
	"Logical_Router_Policy.options": "pkt_mark=#, pkt_mark=x",
	"NAT.type":                      "snat, dnat, dnat_and_snat", "external_ip": someIP, "logical_ip": someIP + ", 10.0.#.0/24",
	"NAT.logical_port": "p#",
	"external_mac":     "02:00:00:00:02:0#", "external_port_range": ", , 100-2#0, 9-1", "NAT.options": "stateless=true",
	"NAT.match": ", , tcp",
	"vips": "10.0.0.9#:80=10.0.0.#:8#,10.0.1.#:80, 10.9.0.#=10.0.0.#, [fd00::9]:80=[fd00::#]:80, 10.0.0.9:8#=, " +
		"10.0.0.9:80=[fd00::1]:80, x=y",
	"protocol": "tcp, udp, sctp", "vip": "10.0.0.9#:80", "ip_port_mappings": "10.0.0.#=p#:10.0.0.99", "selection_fields": "ip_src, tp_dst",
	"Load_Balancer.options": "reject=true, skip_snat=true, affinity_timeout=#0, neighbor_responder=all, hairpin_snat_ip=10.0.0.#",
	"ACL.action":            "allow, allow-related, allow-stateless, drop, reject, pass", "tier": "#", "meter": "n#",
	"ACL.options":           "apply-after-lb=true",
	"Address_Set.addresses": someIP, "QoS.action": "dscp=#, mark=#", "bandwidth": "rate=1#, burst=1#", "unit": "pktps, kbps",
	"Meter_Band.action": "drop", "rate": "1#",
	"meters": "arp=n#, reject=n#, dhcpv4-opts=n#, icmp4-error=n#", "records": "web=10.0.0.#", "cidr": "10.0.#.0/24, fd00::/64, x",
	"DHCP_Options.options": "server_id=10.0.0.1, server_mac=02:00:00:00:00:09, lease_time=#, server_id=02:00:00:00:00:09, mtu=x",
	"logical_port":         "r#", "dst_ip": someIP, "ip": someIP,
}

func TestNonsenseOfEveryKindSettlesAsItWouldAfresh(t *testing.T) {
	tables := strings.Fields(`NB_Global Logical_Switch Logical_Switch_Port Logical_Switch_Port Logical_Switch_Port Logical_Router ` +
		`Logical_Router_Port Logical_Router_Port
		Logical_Router_Static_Route Logical_Router_Policy NAT NAT Load_Balancer Load_Balancer Load_Balancer_Group ` +
		`Load_Balancer_Health_Check ACL Port_Group Address_Set QoS
		Copp DNS DHCP_Options BFD Static_MAC_Binding Gateway_Chassis HA_Chassis HA_Chassis_Group`)
	stages := map[string]bool{}
	for seed := range uint64(*seeds) {
		f := newFixture(t)
		s := derivetest.Scrambler{Rand: rand.New(rand.NewPCG(seed, 1)), Schema: nb.Schema(), Tables: tables, Words: northboundWords}
		for _, name := range []string{"hv0", "hv1"} {
			_ = f.south.Transact(t.Context(),
				ovsdb.Insert("Encap", id(name+"encap"), sb.EncapTable.Type.Is("geneve"), sb.EncapTable.IP.Is(name)),
				ovsdb.Insert("Chassis", id(name), sb.ChassisTable.Name.Is(name), sb.ChassisTable.Encaps.Is(id(name+"encap"))))
		}
		for step := range 40 {
			for range 1 + s.IntN(30) {
				_ = f.north.Transact(t.Context(), s.Change(f.north.Data)...)
			}
			f.expectSameAsFresh(seed, step)
			for flow := range sb.LogicalFlowTable.All(f.south.Data) {
				if flow.ExternalIDs().Get("stage-hint") != "" {
					stages[flow.ExternalIDs().Get("stage-name")] = true
				}
			}
		}
	}
	for _, stage := range []pipeline.Stage{
		pipeline.SwitchInLB, pipeline.SwitchInQoS, pipeline.RouterInDNAT, pipeline.RouterOutSNAT, pipeline.RouterInPolicy,
		pipeline.RouterInGatewayRedirect,
	} {
		if !stages[stage.Name] {
			t.Errorf("no row ever had a flow in %s", stage.Name)
		}
	}
}
