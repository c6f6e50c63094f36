package northd

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/datapath/offer"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A dhcpServer is a DHCP_Options row. Its address is not valid if it cannot serve.
type dhcpServer struct {
	network   netip.Prefix
	mac       ether.MAC
	address   netip.Addr
	stateless bool
	settings  []lflow.Setting
	// hostname is apart, as a port can have its own.
	hostname []lflow.Setting
}

var allDHCPServers = netip.MustParseAddr("ff02::1:2")

func parseDHCP(r *derive.Run, _ ovsdb.UUID, row nb.DHCPOptions) (s dhcpServer, _ bool) {
	var err error
	if s.network, err = ether.ParseIP(row.CIDR()); err != nil {
		r.Problem("cidr: %v", err)
		return s, true
	}
	family := lflow.FamilyOf(s.network.Addr())
	options := row.Options()
	hasLease := false
	for name, text := range options.All() {
		if name == "server_mac" && family == lflow.IPv4 || name == "dhcpv6_stateless" && family == lflow.IPv6 {
			continue
		}
		switch setting, err := family.ParseDHCPSetting(name, text); {
		case name == "offerip" || name == "ia_addr":
			r.Notice("options:%s is left out: a port is offered its own address", name)
		case err != nil:
			r.Problem("options:%s is left out: %v", name, err)
		case name == "hostname":
			s.hostname = []lflow.Setting{setting}
		default:
			s.settings = append(s.settings, setting)
			hasLease = hasLease || name == "lease_time"
		}
	}
	checkForm(r, "options", "dhcpv6_stateless", options.Get("dhcpv6_stateless"))
	s.stateless = ovsdb.IsTrue(options.Get("dhcpv6_stateless"))
	if s.mac, err = ether.ParseMAC(options.Get(lflow.Pick(family, "server_mac", "server_id"))); err != nil {
		return s, true
	}
	if family == lflow.IPv6 {
		s.address = s.mac.LinkLocal()
		return s, true
	}
	if id, _ := netip.ParseAddr(options.Get("server_id")); id.Is4() && hasLease {
		s.address = id
	}
	if options.Get("netmask") == "" {
		s.settings = append(s.settings, lflow.AddressSetting("netmask", netip.AddrFrom4([4]byte(net.CIDRMask(s.network.Bits(), 32)))))
	}
	return s, true
}

func (n *northd) declareDHCP() {
	n.claimColumns("Logical_Switch_Port", "dhcpv4_options dhcpv6_options")
	n.claimOptions("Logical_Switch_Port", "hostname")
	n.claimColumns("DHCP_Options", "cidr options")
	n.declareDHCPOptions()
	servers := derive.Map(rows.Read(n.nb, nb.DHCPOptionsTable.Table), "DHCP server", parseDHCP)
	n.eachSwitchPort("DHCP", func(f flowSet, p switchPort) {
		row := n.switchPortRows.OrZero(f.run, f.origin)
		for _, family := range families {
			id, ok := lflow.Pick(family, row.DHCPv4Options, row.DHCPv6Options)()
			if !ok || !p.enabled || p.kind == routerLink {
				continue
			}
			if s := servers.OrZero(f.run, id); !s.address.IsValid() || lflow.FamilyOf(s.address) != family {
				f.run.Problem("it gets no DHCPv%d: its options need a cidr of that family, and %s", family,
					lflow.Pick(family, "server_id, server_mac and lease_time", "server_id"))
			} else {
				if name := row.Options().Get("hostname"); name != "" && family == lflow.IPv4 {
					s.hostname = []lflow.Setting{lflow.TextSetting("hostname", strings.Trim(name, `"`))}
				}
				n.addDHCP(f, p, s)
			}
		}
	})
}

func (n *northd) addDHCP(f flowSet, p switchPort, s dhcpServer) {
	family := lflow.FamilyOf(s.address)
	at := lflow.Inport.Is(p.name)
	served := map[ether.MAC]bool{}
	if p.kind == externalPort {
		at = lflow.And(n.fromLocalnet(f.run, p.onSwitch), lflow.IsChassisResident(p.name))
	} else {
		f = f.onlyAt(p.name)
	}
	client := lflow.Pick[uint64](family, 68, 546)
	server := lflow.Pick[uint64](family, 67, 547)
	for ip, mac := range p.eachAddress {
		if !s.network.Contains(ip) || served[mac] {
			continue
		}
		served[mac] = true
		request := lflow.And(at, lflow.EthSrc.Is(mac), family.IsIP(), lflow.UDPSrc.Is(client), lflow.UDPDst.Is(server))
		settings := slices.Concat(s.settings, s.hostname)
		toServer := lflow.IP6Dst.Is(allDHCPServers)
		turn := lflow.Actions{lflow.Move(lflow.EthDst, lflow.EthSrc), lflow.Set(lflow.EthSrc, s.mac)}
		if family == lflow.IPv4 {
			toServer = lflow.And(lflow.IP4Src.Is(ip, netip.IPv4Unspecified()), lflow.IP4Dst.Is(s.address, broadcast.Addr()))
		} else {
			turn = append(turn, lflow.Move(lflow.IP6Dst, lflow.IP6Src))
		}
		if !s.stateless {
			settings = slices.Insert(settings, 0, lflow.AddressSetting(lflow.Pick(family, "offerip", "ia_addr"), ip))
		}
		f.limited(lflow.Pick(family, "dhcpv4-opts", "dhcpv6-opts")).add(pipeline.SwitchInServices, 100, lflow.And(request, toServer),
			family.DHCP(pipeline.Answered, settings), lflow.Next)
		f.add(pipeline.SwitchInServiceResponse, 100, lflow.And(request, pipeline.Answered),
			sendBack(then(turn, lflow.Set(family.Src(), s.address), lflow.Set(lflow.UDPSrc, server),
				lflow.Set(lflow.UDPDst, client))...)...)
		f.add(pipeline.SwitchOutACLEval, servicePriority, lflow.And(lflow.Outport.Is(p.name), lflow.EthSrc.Is(s.mac),
			family.Src().Is(s.address), lflow.UDPSrc.Is(server), lflow.UDPDst.Is(client)),
			lflow.Set(pipeline.Verdict, allowed), lflow.Next)
	}
}

// declareDHCPOptions tells ovn-controller the options that flows may name.
func (n *northd) declareDHCPOptions() {
	v4 := rows.Own(n.toSB, sb.DHCPOptionsTable.Table, func(o sb.DHCPOptions) (string, bool) { return o.Name(), true })
	v6 := rows.Own(n.toSB, sb.DHCPv6OptionsTable.Table, func(o sb.DHCPv6Options) (string, bool) { return o.Name(), true })
	derive.Each(n.once, "DHCP options", func(r *derive.Run, _ rows.Only, _ struct{}) {
		table := sb.DHCPOptionsTable // the two have the same columns
		for owned, options := range map[*rows.Owned[string]]map[string]offer.Option{v4: offer.DHCPv4, v6: offer.DHCPv6} {
			for name, o := range options {
				owned.Want(r, name, table.Name.Is(name), table.Code.Is(int64(o.Code)), table.Type.Is(string(o.Kind)))
			}
		}
	})
}
