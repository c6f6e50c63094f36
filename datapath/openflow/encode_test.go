package openflow

import (
	"bytes"
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"

	"kiln/e2e/stock"
)

func printed(t *testing.T, m message) string {
	t.Helper()
	return strings.Join(strings.Fields(stock.Run(t, "ovs-ofctl", "ofp-print", hex.EncodeToString(m.seal(1)))), " ")
}

var backend = netip.MustParseAddrPort("10.0.0.1:80")

func TestMatchesAsOfctlReadsThem(t *testing.T) {
	of := func(pairs ...int) (m Match) {
		for i := 0; i < len(pairs); i += 2 {
			m = m.With(Field(pairs[i]), Number(pairs[i+1]))
		}
		return m
	}
	ip4, ip6 := of(int(EthType), 0x800), of(int(EthType), 0x86dd)
	with := func(m Match, fields ...Field) Match {
		for i, f := range fields {
			m = m.With(f, Number(i+1))
		}
		return m
	}
	tracked := func(m Match) Match { return m.With(CTState, Number(0x21)) }
	for want, m := range map[string]Match{
		"pkt_mark=0x5,conj_id=1,tun_id=0x4,metadata=0x3,in_port=2": with(nil, ConjunctionID, InPort, Metadata, TunnelID,
			PacketMark),
		"ct_mark=0x1,ct_label=0x2,dl_src=00:00:00:00:00:03,dl_dst=00:00:00:00:00:04": with(nil, CTMark, CTLabel, EthSrc, EthDst),
		"reg3=0x1,reg7=0x2,reg15=0x3": Match(nil).WithMasked(XXReg(0), Number(1), Ones(32)).
			WithMasked(XReg(3), Number(2), Ones(32)).With(Reg(15), Number(3)),
		"tun_src=0.0.0.1,tun_dst=0.0.0.2":   with(nil, TunnelIPv4Src, TunnelIPv4Dst),
		"tun_ipv6_src=::1,tun_ipv6_dst=::2": with(nil, TunnelIPv6Src, TunnelIPv6Dst),
		"vlan_tci=0x1000/0x1000":            Match(nil).WithBit(VLANTCI.Bit(12), true),
		"ip,nw_src=10.0.0.0/8,nw_dst=0.0.0.4,nw_tos=4,nw_ecn=2,nw_ttl=3,nw_frag=yes": with(ip4, IPDSCP, IPECN, IPTTL, IPv4Dst).
			WithPrefix(IPv4Src, netip.MustParsePrefix("10.1.0.0/8")).WithBit(IPFrag.Bit(0), true),
		"ipv6,ipv6_src=::1,ipv6_dst=::2,ipv6_label=0x00003": with(ip6, IPv6Src, IPv6Dst, IPv6Label),
		"arp_spa=0.0.0.2,arp_tpa=0.0.0.3,arp_op=1,arp_sha=00:00:00:00:00:04,arp_tha=": with(of(int(EthType), 0x806), ARPOp, ARPSPA, ARPTPA,
			ARPSHA, ARPTHA),
		"tcp,tp_src=1,tp_dst=2,tcp_flags=fin|syn": with(ip4.With(IPProto, Number(6)), TCPSrc, TCPDst,
			TCPFlags),
		"udp,tp_src=1,tp_dst=2": with(ip4.With(IPProto, Number(17)), UDPSrc, UDPDst),
		"sctp6,tp_src=1,tp_dst=2": with(ip6.With(IPProto, Number(132)), SCTPSrc,
			SCTPDst),
		"icmp,icmp_type=1,icmp_code=2": with(ip4.With(IPProto, Number(1)), ICMPv4Type,
			ICMPv4Code),
		"icmp_type=135,icmp_code=0,nd_target=::1,nd_sll=00:00:00:00:00:02": with(of(int(EthType), 0x86dd, int(IPProto), 58,
			int(ICMPv6Type), 135, int(ICMPv6Code), 0), NDTarget, NDSLL),
		"icmp_type=136,nd_tll=00:00:00:00:00:01": with(of(int(EthType), 0x86dd, int(IPProto), 58,
			int(ICMPv6Type), 136), NDTLL),
		"ct_nw_src=0.0.0.2,ct_nw_dst=0.0.0.3,ct_nw_proto=1,ct_tp_src=4,ct_tp_dst=5": with(tracked(ip4), CTProto, CTIPv4Src, CTIPv4Dst,
			CTSrcPort, CTDstPort),
		"ct_ipv6_src=::1,ct_ipv6_dst=::2": with(tracked(ip6), CTIPv6Src, CTIPv6Dst),
	} {
		if got := printed(t, addFlow(FlowKey{Match: m.Key()}, Flow{})); !strings.Contains(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestActionsAsOfctlReadsThem(t *testing.T) {
	var none Actions
	zone := Subfield{Reg(13), 0, 16}
	for want, actions := range map[string]Actions{
		"output:7,group:3,dec_ttl,resubmit(,9),ct_clear": none.Output(7).Group(3).DecTTL().Resubmit(9).CTClear(),
		"set_field:0.0.0.1->ip_dst,set_field:0x50/0xf0->reg1": none.Set(IPv4Dst, Number(1)).
			Load(Subfield{Reg(1), 4, 4}, Number(5)),
		"move:NXM_NX_REG14[0..14]->NXM_NX_XXREG1[16..30]": none.Copy(Subfield{XXReg(1), 16, 15},
			Subfield{Reg(14), 0, 15}),
		"push:NXM_OF_ETH_SRC[],pop:NXM_NX_REG0[3]":                               none.Push(EthSrc.All()).Pop(Reg(0).Bit(3)),
		"clone(set_field:ANY->in_port,output:1)":                                 none.Clone(none.Set(InPort, Number(0xffff)).Output(1)),
		"meter:3,set_queue:2,push_vlan:0x88a8,set_field:4103->vlan_vid,pop_vlan": none.Meter(3).Queue(2).PushVLAN(0x88a8, 7).PopVLAN(),
		"bundle(eth_src,0,active_backup,ofport,members:4,5)":                     none.OutputFirstLive([]Port{4, 5}),
		"check_pkt_larger(1318)->NXM_NX_REG9[1]":                                 none.CheckLarger(Reg(9).Bit(1), 1318),
		"nat(dst=10.0.0.1:80-90,random))": none.CT(Conntrack{
			Zone: zone, Commit: true, Nested: none.NAT(Translation{DestinationNAT, backend.Addr(), 80, 90}),
		}),
		"eth_type=0x800,nw_proto=17,ip_dst=10.0.0.1,udp_dst=80,NXM_OF_IP_SRC[],NXM_OF_ETH_SRC[]=NXM_OF_ETH_DST[]," +
			"load:0x1->NXM_NX_REG10[7])": none.Learn(LearnedFlow{
			Match: UDP.Toward(backend), Same: []Field{IPv4Src}, Mirrored: [][2]Field{{EthSrc, EthDst}},
			Loads: []Assignment{{Reg(10).Bit(7), Number(1)}},
		}),
		"limit=16384,NXM_OF_ETH_SRC[])":         none.Learn(LearnedFlow{Same: []Field{EthSrc}}),
		"conjunction(9,1/2),conjunction(8,3/3)": none.Conjunction(9, 0, 2).Conjunction(8, 2, 3),
		"controller(userdata=01.02.03),controller(userdata=04,pause,meter_id=7)": none.Controller([]byte{1, 2, 3}, false, 0).
			Controller([]byte{4}, true, 7),
		"ct(table=5,zone=NXM_NX_REG13[0..15],nat)": none.CT(Conntrack{
			Zone: zone, Continue: 5, Nested: none.NAT(Translation{}),
		}),
		"ct(commit,zone=NXM_NX_REG13[0..15],nat(src),exec(set_field:0x1->ct_mark))": none.CT(Conntrack{
			Zone: zone, Commit: true, Nested: none.NAT(Translation{Mode: SourceNAT}).Set(CTMark, Number(1)),
		}),
	} {
		key := FlowKey{Table: 3, Priority: 50, Match: Match(nil).With(EthType, Number(0x800)).Key()}
		if got := printed(t, addFlow(key, Flow{Actions: string(actions), Cookie: 0xabc})); !strings.HasSuffix(got, want) ||
			!strings.Contains(got, "ADD table:3 priority=50,ip cookie:0xabc actions=") {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestMessagesAsOfctlReadsThem(t *testing.T) {
	for want, m := range map[string]message{
		"DEL table:4 priority=0 cookie:0x12/0xffffffffffffffff": deleteFlows(4, 0x12),
		"group_id=5,type=select,selection_method=dp_hash,bucket=bucket_id:0,weight:100,actions=output:1": whole(
			Select([]Bucket{{100, Actions(nil).Output(1)}})),
		"selection_method=hash,fields(ip_src,tcp_src),bucket": whole(Select([]Bucket{{}},
			IPv4Src, TCPSrc)),
		"ADD meter=4 pktps burst stats bands= type=drop rate=10 burst_size=5": newMeterMod(addMeter, 4,
			Limit(true, Band{10, 5})),
		"DEL group_id=5": deleteGroup(5),
		"bundle_id=0x1 type=COMMIT_REQUEST flags=atomic ordered":                    controlBundle(1, bundleCommit),
		"bundle_id=0x1 flags=atomic ordered OFPT_GROUP_MOD (OF1.5) (xid=0x1): DEL ": inBundle(1, 1, deleteGroup(5)),
	} {
		if got := printed(t, m); !strings.Contains(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	metadata := []byte(Match(nil).With(Reg(3), Number(7)).With(Metadata, Number(1)).Key())
	f.Add(appendProperty(appendProperty(appendProperty(nil, packetProperty, []byte("frame")), metadataProperty, metadata),
		continuationProperty, nil))
	f.Add([]byte(controlBundle(2, bundleOpen).seal(1)))
	f.Fuzz(func(t *testing.T, b []byte) {
		if m, err := readMessage(bytes.NewReader(b)); err == nil {
			_, _ = m.asError(), statistic(m.body(), 3)
			_ = visitRecords(m, 4, func([]byte) {})
		}
		p, err := parsePacketIn(b)
		if err != nil {
			return
		}
		if again, err := parsePacketIn(append(appendProperty(nil, packetProperty, p.Packet), p.rest...)); err != nil ||
			again.Get(XXReg(0)) != p.Get(XXReg(0)) {
			t.Errorf("%x is not the same when it is resumed: %v", b, err)
		}
	})
}

func whole(g Group) message { return putGroup(5, g.buckets, g.method) }
