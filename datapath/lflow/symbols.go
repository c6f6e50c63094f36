package lflow

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"

	of "kiln/datapath/openflow"
)

// symbol is a name in the language: a field, a subfield or a predicate.
type symbol struct {
	name  string
	width int // 0 for a string
	traits
	prerequisite Match // implied by any use of the symbol; may be nil

	place     of.Subfield // of a field or a subfield
	expansion Match       // of a predicate
	// compiled returns the products of the expansion, or else of the prerequisite. Most matches are mostly these.
	compiled func() []Product
}

type traits struct {
	nominal  bool // only whole, and only for equality
	hex      bool // printed in hexadecimal
	readOnly bool
}

// symbolTable holds the symbols by name. Each is declared in terms of earlier ones.
type symbolTable map[string]*symbol

func (t symbolTable) field(name string, f of.Field, prerequisite string, is traits) {
	t[name] = &symbol{name: name, width: f.Bits(), traits: is, prerequisite: t.match(prerequisite), place: f.All()}
}

func (t symbolTable) subfield(name, parent string, low, high int, prerequisite string) {
	s := *t[parent]
	s.name = name
	s.width = high - low + 1
	s.prerequisite = t.match(prerequisite)
	s.place.Offset, s.place.Width = s.place.Offset+low, s.width
	t[name] = &s
}

func (t symbolTable) predicate(name, expansion string) {
	m := t.match(expansion)
	t[name] = &symbol{name: name, width: 1, traits: traits{nominal: isNominal(m), readOnly: true}, expansion: m}
}

func (t symbolTable) match(text string) Match {
	if text == "" {
		return nil
	}
	m, err := t.parseMatch(text)
	if err != nil {
		panic(fmt.Sprintf("lflow: %q: %v", text, err))
	}
	return m
}

func isNominal(m Match) bool {
	switch m := m.(type) {
	case *comparison:
		return m.field.symbol.nominal
	case Flag:
		return m.symbol.nominal
	case negation:
		return isNominal(m.operand)
	case *junction:
		for _, operand := range m.operands {
			if isNominal(operand) {
				return true
			}
		}
	}
	return false
}

var symbols = func() symbolTable {
	t := symbolTable{}
	t.declareMetadata()
	t.declareNetwork()
	t.declareTransport()
	t.declareConntrack()
	return t
}()

// The compiler itself refers to some symbols, so this comes after them.
func init() {
	for _, s := range symbols {
		s.compiled = sync.OnceValue(func() []Product {
			c := newCompiler(nil, Permits)
			return slices.Clip(c.expand(cmp.Or(s.expansion, s.prerequisite, Match(True)), false))
		})
	}
}

var (
	plain   = traits{}
	nominal = traits{nominal: true}
)

func (t symbolTable) declareMetadata() {
	for name, f := range map[string]of.Field{"inport": InportField, "outport": OutportField} {
		t[name] = &symbol{name: name, traits: nominal, place: f.All()}
	}
	for n := range 10 {
		t.field("reg"+strconv.Itoa(n), of.Reg(n), "", plain)
	}
	for n := range 5 {
		t.field("xreg"+strconv.Itoa(n), of.XReg(n), "", plain)
	}
	t.field("xxreg0", of.XXReg(0), "", plain)
	t.field("xxreg1", of.XXReg(1), "", plain)
	t.field("pkt.mark", of.PacketMark, "", plain)
	t.field("flags", FlagsField, "", plain)
	for name, bit := range map[string]int{
		"loopback": 0, "force_snat_for_dnat": 2, "force_snat_for_lb": 3, "skip_snat_for_lb": 9, "use_snat_zone": 11,
		"localnet": 15, "tunnel_rx": 16, "icmp_snat": 17, "from_ctrl": 19, "unsnat_new": 20, "unsnat_not_tracked": 21,
		"igmp_loopback": 22, "pkt_sampled": 23,
	} {
		t.subfield("flags."+name, "flags", bit, bit, "")
	}
	t.subfield("flags.network_id", "flags", 28, 31, "")
}

func (t symbolTable) declareNetwork() {
	t.field("eth.src", of.EthSrc, "", plain)
	t.field("eth.dst", of.EthDst, "", plain)
	t.field("eth.type", of.EthType, "", traits{nominal: true, hex: true, readOnly: true})
	t.predicate("eth.bcast", "eth.dst == ff:ff:ff:ff:ff:ff")
	t.subfield("eth.mcast", "eth.dst", 40, 40, "")
	t.predicate("eth.mcastv6", "eth.dst[32..47] == 0x3333")
	t.field("vlan.tci", of.VLANTCI, "", plain)
	t.predicate("vlan.present", "vlan.tci[12]")
	t.subfield("vlan.pcp", "vlan.tci", 13, 15, "vlan.present")
	t.subfield("vlan.vid", "vlan.tci", 0, 11, "vlan.present")

	t.predicate("ip4", "eth.type == 0x800")
	t.predicate("ip6", "eth.type == 0x86dd")
	t.predicate("ip", "ip4 || ip6")
	t.field("ip.proto", of.IPProto, "ip", traits{nominal: true, readOnly: true})
	t.field("ip.dscp", of.IPDSCP, "ip", nominal)
	t.field("ip.ecn", of.IPECN, "ip", nominal)
	t.field("ip.ttl", of.IPTTL, "ip", nominal)
	t.field("ip.frag", of.IPFrag, "ip", traits{readOnly: true})
	t.predicate("ip.is_frag", "ip.frag[0]")
	t.predicate("ip.later_frag", "ip.frag[1]")
	t.predicate("ip.first_frag", "ip.is_frag && !ip.later_frag")
	t.field("ip4.src", of.IPv4Src, "ip4", plain)
	t.field("ip4.dst", of.IPv4Dst, "ip4", plain)
	t.predicate("ip4.src_mcast", "ip4.src[28..31] == 0xe")
	t.predicate("ip4.mcast", "ip4.dst[28..31] == 0xe")
	t.field("ip6.src", of.IPv6Src, "ip6", plain)
	t.field("ip6.dst", of.IPv6Dst, "ip6", plain)
	t.field("ip6.label", of.IPv6Label, "ip6", plain)
	t.predicate("ip6.mcast", "eth.mcastv6 && ip6.dst[120..127] == 0xff")
	t.predicate("ip6.mcast_rsvd", "ip6.dst[116..127] == 0xff0 && ip6.dst[0..111] == 0")
	t.predicate("ip6.mcast_all_nodes", "ip6.dst == {ff01::1, ff02::1}")
	t.predicate("ip6.mcast_all_rtrs", "ip6.dst == {ff01::2, ff02::2, ff05::2}")
	t.predicate("ip6.mcast_sol_node", "ip6.dst == ff02::1:ff00:0/104")
	t.predicate("ip6.mcast_flood", "eth.mcastv6 && (ip6.mcast_rsvd || ip6.mcast_all_nodes || ip6.mcast_all_rtrs || ip6.mcast_sol_node)")

	for name, ethType := range map[string]string{"arp": "0x806", "rarp": "0x8035"} {
		t.predicate(name, "eth.type == "+ethType)
		t.field(name+".op", of.ARPOp, name, nominal)
		t.field(name+".spa", of.ARPSPA, name, plain)
		t.field(name+".tpa", of.ARPTPA, name, plain)
		t.field(name+".sha", of.ARPSHA, name, plain)
		t.field(name+".tha", of.ARPTHA, name, plain)
	}
}

func (t symbolTable) declareTransport() {
	t.predicate("icmp4", "ip4 && ip.proto == 1")
	t.predicate("icmp6", "ip6 && ip.proto == 58")
	t.predicate("icmp", "icmp4 || icmp6")
	t.predicate("igmp", "ip4 && ip.proto == 2")
	t.field("icmp4.type", of.ICMPv4Type, "icmp4", nominal)
	t.field("icmp4.code", of.ICMPv4Code, "icmp4", nominal)
	t.field("icmp6.type", of.ICMPv6Type, "icmp6", nominal)
	t.field("icmp6.code", of.ICMPv6Code, "icmp6", nominal)
	for name, icmpType := range map[string]string{"nd": "{135, 136}", "nd_rs": "133", "nd_ra": "134", "nd_ns": "135", "nd_na": "136"} {
		t.predicate(name, "icmp6.type == "+icmpType+" && icmp6.code == 0 && ip.ttl == 255")
	}
	t.predicate("nd_ns_mcast", "ip6.mcast && nd_ns")
	t.field("nd.target", of.NDTarget, "nd", plain)
	t.field("nd.sll", of.NDSLL, "nd_ns", plain)
	t.field("nd.tll", of.NDTLL, "nd_na", plain)
	t.predicate("mldv1", "ip6.src == fe80::/10 && icmp6.type == {130, 131, 132}")
	t.predicate("mldv2", "ip6.dst == ff02::16 && icmp6.type == 143")

	for _, p := range []struct {
		name, number string
		src, dst     of.Field
	}{
		{name: "tcp", number: "6", src: of.TCPSrc, dst: of.TCPDst}, {name: "udp", number: "17", src: of.UDPSrc, dst: of.UDPDst},
		{name: "sctp", number: "132", src: of.SCTPSrc, dst: of.SCTPDst},
	} {
		t.predicate(p.name, "ip.proto == "+p.number)
		t.field(p.name+".src", p.src, p.name, plain)
		t.field(p.name+".dst", p.dst, p.name, plain)
	}
	t.field("tcp.flags", of.TCPFlags, "tcp", traits{hex: true, readOnly: true})
}

func (t symbolTable) declareConntrack() {
	t.field("ct_state", of.CTState, "", traits{hex: true, readOnly: true})
	t.subfield("ct.trk", "ct_state", 5, 5, "")
	for name, bit := range map[string]int{"new": 0, "est": 1, "rel": 2, "rpl": 3, "inv": 4, "snat": 6, "dnat": 7} {
		t.subfield("ct."+name, "ct_state", bit, bit, "ct.trk")
	}
	t.field("ct_mark", of.CTMark, "", plain)
	for name, bits := range map[string][2]int{
		"blocked": {0, 0}, "natted": {1, 1}, "skip_snat": {2, 2}, "force_snat": {3, 3}, "obs_stage": {4, 5},
		"allow_established": {6, 6}, "ecmp_reply_port": {16, 31}, "obs_collector_id": {16, 23},
	} {
		t.subfield("ct_mark."+name, "ct_mark", bits[0], bits[1], "")
	}
	t.field("ct_label", of.CTLabel, "", plain)
	for name, bits := range map[string][2]int{
		"blocked": {0, 0}, "natted": {1, 1}, "ecmp_reply_eth": {32, 79}, "ecmp_reply_port": {80, 95}, "acl_id": {80, 95},
		"label": {96, 127}, "obs_point_id": {96, 127}, "obs_unused": {0, 95},
		"nf": {7, 7}, "tun_if": {8, 8}, "nf_id": {17, 24}, "tun_if_id": {80, 95},
	} {
		t.subfield("ct_label."+name, "ct_label", bits[0], bits[1], "")
	}
}
