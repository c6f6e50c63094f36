package openflow

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"strings"
)

var fieldNames = strings.Fields(`conj_id in_port metadata tun_id tun_src tun_dst tun_ipv6_src tun_ipv6_dst
	pkt_mark ct_state ct_mark ct_label eth_src eth_dst eth_type vlan_tci vlan_vid
	nw_proto ip_dscp nw_ecn nw_ttl nw_frag ip_src ip_dst ipv6_src ipv6_dst ipv6_label arp_op arp_spa arp_tpa arp_sha arp_tha
	tcp_src tcp_dst tcp_flags udp_src udp_dst sctp_src sctp_dst icmp_type icmp_code icmpv6_type icmpv6_code nd_target nd_sll nd_tll
	ct_nw_proto ct_nw_src ct_nw_dst ct_ipv6_src ct_ipv6_dst ct_tp_src ct_tp_dst`)

// String returns the field's name in ovs-fields(7).
func (f Field) String() string {
	switch {
	case f < firstReg:
		return fieldNames[f]
	case f < firstXReg:
		return fmt.Sprint("reg", int(f-firstReg))
	case f < firstXXReg:
		return fmt.Sprint("xreg", int(f-firstXReg))
	case f < firstOption:
		return fmt.Sprint("xxreg", int(f-firstXXReg))
	}
	return fmt.Sprint("tun_metadata", int(f-firstOption))
}

func (s Subfield) String() string {
	if s.Width == s.Field.Bits() {
		return s.Field.String() + "[]"
	}
	return fmt.Sprintf("%v[%d..%d]", s.Field, s.Offset, s.Offset+s.Width-1)
}

func (f Field) format(value []byte) string {
	switch f {
	case IPv4Src, IPv4Dst, IPv6Src, IPv6Dst, ARPSPA, ARPTPA, NDTarget, CTIPv4Src, CTIPv4Dst, CTIPv6Src, CTIPv6Dst,
		TunnelIPv4Src, TunnelIPv4Dst, TunnelIPv6Src, TunnelIPv6Dst:
		addr, _ := netip.AddrFromSlice(value)
		return addr.String()
	case EthSrc, EthDst, ARPSHA, ARPTHA, NDSLL, NDTLL:
		return net.HardwareAddr(value).String()
	case IPFrag:
		return [...]string{"no", "yes", "later", "later"}[value[0]&3]
	}
	v := valueOf(value)
	if v.Hi != 0 {
		return fmt.Sprintf("%#x%016x", v.Hi, v.Lo)
	} else if f == InPort || f == ConjunctionID || f >= IPProto && f < firstReg && f != TCPFlags {
		return fmt.Sprint(v.Lo)
	}
	return fmt.Sprintf("%#x", v.Lo)
}

// A reader takes apart what this package has put together, and so trusts it.
type reader []byte

func (r *reader) take(n int) (b []byte) {
	b, *r = (*r)[:n], (*r)[n:]
	return b
}

func (r *reader) number(size int) int { return int(valueOf(r.take(size)).Lo) }

func (r *reader) field() (f Field, masked bool) {
	header := r.take(4)
	for f = range fieldCount {
		if spec := f.spec(); spec.class == binary.BigEndian.Uint16(header) && spec.number == header[2]>>1 {
			break
		}
	}
	return f, header[2]&1 != 0
}

func (r *reader) subfield(offset, width int) Subfield {
	f, _ := r.field()
	return Subfield{f, offset, width}
}

func (r *reader) term() (Field, string) {
	f, masked := r.field()
	value := r.take(f.size())
	if !masked {
		return f, f.format(value)
	}
	mask := r.take(f.size())
	if f == IPFrag {
		return f, map[[2]byte]string{
			{0, 1}: "no", {1, 1}: "yes", {0, 2}: "not_later", {2, 2}: "later", {0, 3}: "no", {1, 3}: "first", {3, 3}: "later",
		}[[2]byte{value[0], mask[0]}]
	}
	return f, f.format(value) + "/" + f.format(mask)
}

// FormatMatch writes a Match's Key as ovs-ofctl reads it.
func FormatMatch(key string) string {
	var terms []string
	for r := reader(key); len(r) > 0; {
		f, text := r.term()
		terms = append(terms, f.String()+"="+text)
	}
	return strings.Join(terms, ",")
}

// Format writes the actions as ovs-ofctl does, except for what a learn action learns and a controller action carries.
func (a Actions) Format() string {
	var list []string
	for r := reader(a); len(r) > 0; {
		kind := r.number(2)
		size := r.number(2)
		body := reader(r.take(size - 4))
		if kind == experimenter {
			body.take(4)
			list = append(list, body.niciraAction(body.number(2)))
		} else {
			list = append(list, body.standardAction(kind))
		}
	}
	if len(list) == 0 {
		return "drop"
	}
	return strings.Join(list, ",")
}

func (r *reader) standardAction(kind int) string {
	switch kind {
	case 0:
		if port := Port(r.number(4)); port != SamePort {
			return fmt.Sprint("output:", port)
		}
		return "IN_PORT"
	case 17:
		return fmt.Sprintf("push_vlan:%#x", r.number(2))
	case 18:
		return "pop_vlan"
	case 21, 22, 29:
		return fmt.Sprint(map[int]string{21: "set_queue:", 22: "group:", 29: "meter:"}[kind], r.number(4))
	case 24:
		return "dec_ttl"
	case 25:
		f, text := r.term()
		return fmt.Sprintf("set_field:%s->%v", text, f)
	case 28:
		width := r.number(2)
		from := r.number(2)
		to := r.number(2)
		_ = r.take(2)
		return fmt.Sprintf("move:%v->%v", r.subfield(from, width), r.subfield(to, width))
	}
	return fmt.Sprintf("action(%d)", kind)
}

func (r *reader) niciraAction(subtype int) string {
	switch subtype {
	case 12:
		r.take(10)
		ports := make([]string, r.number(2))
		r.take(10)
		for i := range ports {
			ports[i] = fmt.Sprint(r.number(2))
		}
		return "bundle(eth_src,0,active_backup,ofport,members:" + strings.Join(ports, ",") + ")"
	case 14:
		return fmt.Sprintf("resubmit(,%d)", r.take(3)[2])
	case 17:
		return "exit"
	case 45:
		return fmt.Sprintf("learn(table=%d)", r.take(17)[16])
	case 27, 28:
		s := r.subfield(r.number(2), 0)
		s.Width = r.number(2)
		return map[int]string{27: "push:", 28: "pop:"}[subtype] + s.String()
	case 34:
		clause := r.number(1)
		clauses := r.number(1)
		return fmt.Sprintf("conjunction(%d,%d/%d)", r.number(4), clause+1, clauses)
	case 35:
		return r.conntrack()
	case 36:
		return r.nat()
	case 37:
		return "controller()"
	case 42:
		return "clone(" + Actions((*r)[6:]).Format() + ")"
	case 43:
		return "ct_clear"
	case 49:
		return fmt.Sprintf("check_pkt_larger(%d)->%v", r.number(2), r.subfield(r.number(2), 1))
	}
	return fmt.Sprintf("action(%#x,%d)", niciraVendor, subtype)
}

func (r *reader) conntrack() string {
	var parts []string
	if r.number(2) != 0 {
		parts = append(parts, "commit")
	}
	zone := r.subfield(0, 0)
	bits := r.number(2)
	zone.Offset, zone.Width = bits>>6, bits&63+1
	if table := Table(r.take(6)[0]); table != allTables {
		parts = append(parts, fmt.Sprint("table=", table))
	}
	parts = append(parts, "zone="+zone.String())
	var writes []string
	for len(*r) > 0 {
		if nested := Actions(r.take(int(binary.BigEndian.Uint16((*r)[2:])))).Format(); strings.HasPrefix(nested, "nat") {
			parts = append(parts, nested)
		} else {
			writes = append(writes, nested)
		}
	}
	if len(writes) > 0 {
		parts = append(parts, "exec("+strings.Join(writes, ",")+")")
	}
	return "ct(" + strings.Join(parts, ",") + ")"
}

func (r *reader) nat() string {
	const hasIPv4, hasIPv6, hasFirstPort, hasLastPort = 1, 4, 16, 32
	r.take(2)
	mode := NATMode(r.number(2) & 3)
	present := r.number(2)
	if mode == ExistingNAT {
		return "nat"
	}
	text := map[NATMode]string{SourceNAT: "src", DestinationNAT: "dst"}[mode]
	if present&hasIPv4 != 0 {
		text += "=" + IPv4Src.format(r.take(4))
	} else if present&hasIPv6 != 0 {
		text += "=[" + IPv6Src.format(r.take(16)) + "]"
	}
	if present&hasFirstPort != 0 {
		text += fmt.Sprint(":", r.number(2))
	}
	if present&hasLastPort != 0 {
		text += fmt.Sprint("-", r.number(2))
	}
	return "nat(" + text + ")"
}
