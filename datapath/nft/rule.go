package nft

import (
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"kiln/datapath/ether"
)

// A Rule ends at its first test that fails.
type Rule []Step

// A Step is a test or an action.
type Step struct {
	kind                              kind
	isNegated, isRandom, ofConnection bool
	name                              string
	set                               Set
	network                           netip.Prefix
	n, m                              uint32
}

type kind int

const (
	address kind = iota + 1
	lookup
	link
	routeLink
	routeType
	sourceMAC
	protocol
	carries
	carriesAddress
	noWayBack
	isNew
	isReply
	isRedirected
	hasMark
	setMark
	random
	remember
	masquerade
	translate
	keepPort
	keepAddress
	reject
	logCopy
	atMost
	sourceExceeds
	count
	verdict
)

// Not inverts a test of an address, a link, a route or a protocol.
func Not(test Step) Step { test.isNegated = true; return test }

// From tests the source.
func From(network netip.Prefix) Step { return Step{kind: address, network: network, n: 1} }

// To tests the destination.
func To(network netip.Prefix) Step { return Step{kind: address, network: network} }

// Lookup tests a set, or takes a map's verdict.
func Lookup(s Set) Step { return Step{kind: lookup, set: s} }

// In tests the link by which the packet came.
func In(name string) Step { return Step{kind: link, name: name, n: uint32(expr.MetaKeyIIFNAME)} }

// Out tests the link by which it leaves.
func Out(name string) Step { return Step{kind: link, name: name, n: uint32(expr.MetaKeyOIFNAME)} }

// RoutedOut is Out before the packet is routed, whatever its mark.
func RoutedOut(name string) Step { return Step{kind: routeLink, name: name} }

// FromMAC tests the neighbour that sent the packet.
func FromMAC(mac ether.MAC) Step { return Step{kind: sourceMAC, name: string(mac[:])} }

// Protocol tests the IP protocol.
func Protocol(number uint8) Step { return Step{kind: protocol, n: uint32(number)} }

// ToPort tests the destination's port. A test of the protocol must come before it.
func ToPort(port uint16) Step { return Carries(2, binary.BigEndian.AppendUint16(nil, port)...) }

// Carries tests the bytes at an offset from the start of the transport header.
func Carries(offset uint32, data ...byte) Step {
	return Step{kind: carries, n: offset, name: string(data)}
}

// CarriesAddress tests an address at such an offset.
func CarriesAddress(offset uint32, network netip.Prefix) Step {
	return Step{kind: carriesAddress, n: offset, network: network}
}

// A Mark is that of the packet or of its connection.
type Mark struct{ isConnection bool }

// The marks.
var PacketMark, ConnectionMark = Mark{}, Mark{true}

// Is tests some bits.
func (m Mark) Is(mask, value uint32) Step { return m.step(hasMark, mask, value) }

// Set changes some bits.
func (m Mark) Set(mask, value uint32) Step { return m.step(setMark, mask, value) }

func (m Mark) step(k kind, mask, value uint32) Step {
	return Step{kind: k, n: mask, m: value, ofConnection: m.isConnection}
}

// OneIn passes at random.
func OneIn(n int) Step { return Step{kind: random, n: uint32(n)} }

// Remember puts the source into a set that packets fill, or renews it there. It fails if the set is full.
func Remember(s Set) Step { return Step{kind: remember, set: s} }

// MasqueradeFrom is Masquerade with only the ports from first on. A test of the protocol must come before it.
func MasqueradeFrom(first uint16) Step { return Step{kind: masquerade, m: uint32(first)} }

// KeepSource settles, in an address's IP family, that no other table changes a connection's source.
func KeepSource(like netip.Addr) Step {
	return Step{kind: keepAddress, network: single(like), n: uint32(expr.NATTypeSourceNAT)}
}

// KeepDestination does the same for its destination.
func KeepDestination(like netip.Addr) Step {
	return Step{kind: keepAddress, network: single(like), n: uint32(expr.NATTypeDestNAT)}
}

// SNAT changes the source, and its port only if it must, or if that is to be random.
func SNAT(to netip.Addr, isRandom bool) Step {
	return Step{kind: translate, network: single(to), n: uint32(expr.NATTypeSourceNAT), isRandom: isRandom}
}

// DNAT changes the destination.
func DNAT(to netip.AddrPort) Step {
	return Step{kind: translate, network: single(to.Addr()), n: uint32(expr.NATTypeDestNAT), m: uint32(to.Port())}
}

// KeepPort settles, in an address's IP family, that a connection to a port is not translated.
func KeepPort(like netip.Addr, port uint16) Step {
	return Step{kind: keepPort, network: single(like), m: uint32(port)}
}

func single(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// Jump runs a chain, and goes on after it.
func Jump(chain string) Step { return decide(expr.VerdictJump, chain) }

// Goto runs a chain in place of the rest of this one.
func Goto(chain string) Step { return decide(expr.VerdictGoto, chain) }

func decide(k expr.VerdictKind, chain string) Step {
	return Step{kind: verdict, n: uint32(k), name: chain}
}

// The steps without arguments.
var (
	FromLocal, ToLocal       = Step{kind: routeType, n: unix.RTN_LOCAL, m: 1}, Step{kind: routeType, n: unix.RTN_LOCAL}
	ToBroadcast, ToMulticast = Step{kind: routeType, n: unix.RTN_BROADCAST}, Step{kind: routeType, n: unix.RTN_MULTICAST}
	IsNew, IsReply           = Step{kind: isNew}, Step{kind: isReply}
	ToAnycast                = Step{kind: routeType, n: unix.RTN_ANYCAST}
	// IsRedirected passes in both directions of a connection whose destination is translated.
	IsRedirected = Step{kind: isRedirected}
	// HasNoWayBack passes if the route to the source is not on the link by which the packet came.
	HasNoWayBack = Step{kind: noWayBack}
	Masquerade   = Step{kind: masquerade}
	// Reject answers that the port is unreachable.
	Reject               = Step{kind: reject}
	Accept, Drop, Return = decide(expr.VerdictAccept, ""), decide(expr.VerdictDrop, ""), decide(expr.VerdictReturn, "")
)

func (s Step) verdict() *expr.Verdict {
	if s.kind != verdict {
		return nil
	}
	return &expr.Verdict{Kind: expr.VerdictKind(int32(s.n)), Chain: s.name}
}

func (r Rule) compile() (all []expr.Any) {
	for _, step := range r {
		all = append(all, step.compile()...)
	}
	return all
}

func word(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

func equals(data ...byte) *expr.Cmp { return &expr.Cmp{Register: 1, Data: data} }

func masked(mask, flip []byte) *expr.Bitwise {
	return &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: uint32(len(mask)), Mask: mask, Xor: flip}
}

func familyOf(is6 bool) byte {
	if is6 {
		return unix.NFPROTO_IPV6
	}
	return unix.NFPROTO_IPV4
}

func inFamily(is6 bool) []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, equals(familyOf(is6))}
}

func loadAddress(is6, isSource bool) *expr.Payload {
	p := &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: 4}
	if is6 {
		p.Offset, p.Len = 8, 16
	}
	if !isSource {
		p.Offset += p.Len
	}
	return p
}

func loadTransport(offset uint32, size int) *expr.Payload {
	return &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: uint32(size)}
}

func (s Step) compile() []expr.Any {
	ip := s.network.Addr()
	linkName := append([]byte(s.name), make([]byte, max(0, unix.IFNAMSIZ-len(s.name)))...)
	test := func(data []byte, loads ...expr.Any) []expr.Any {
		op := expr.CmpOpEq
		if s.isNegated {
			op = expr.CmpOpNeq
		}
		return append(loads, &expr.Cmp{Register: 1, Data: data, Op: op})
	}
	load := expr.Any(&expr.Meta{Key: expr.MetaKeyMARK, Register: 1})
	store := expr.Any(&expr.Meta{Key: expr.MetaKeyMARK, Register: 1, SourceRegister: true})
	if s.ofConnection {
		load = &expr.Ct{Key: expr.CtKeyMARK, Register: 1}
		store = &expr.Ct{Key: expr.CtKeyMARK, Register: 1, SourceRegister: true}
	}
	switch s.kind {
	case address:
		mask := net.CIDRMask(s.network.Bits(), ip.BitLen())
		return test(s.network.Masked().Addr().AsSlice(),
			append(inFamily(ip.Is6()), loadAddress(ip.Is6(), s.n == 1), masked(mask, make([]byte, len(mask))))...)
	case lookup:
		return s.set.lookup()
	case link:
		return test(linkName, &expr.Meta{Key: expr.MetaKey(s.n), Register: 1})
	case routeLink:
		return test(linkName, &expr.Fib{Register: 1, FlagDADDR: true, ResultOIFNAME: true})
	case routeType:
		return test(word(s.n), &expr.Fib{Register: 1, FlagSADDR: s.m == 1, FlagDADDR: s.m == 0, ResultADDRTYPE: true})
	case sourceMAC:
		return test([]byte(s.name), &expr.Meta{Key: expr.MetaKeyIIFTYPE, Register: 1},
			equals(binary.NativeEndian.AppendUint16(nil, unix.ARPHRD_ETHER)...),
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseLLHeader, Offset: 6, Len: 6})
	case protocol:
		return test([]byte{byte(s.n)}, &expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1})
	case carries:
		return test([]byte(s.name), loadTransport(s.n, len(s.name)))
	case carriesAddress:
		mask := net.CIDRMask(s.network.Bits(), ip.BitLen())
		return test(s.network.Masked().Addr().AsSlice(), loadTransport(s.n, len(mask)), masked(mask, make([]byte, len(mask))))
	case noWayBack:
		return test(word(0), &expr.Fib{Register: 1, FlagSADDR: true, FlagIIF: true, ResultOIF: true})
	case isRedirected:
		const destinationNAT = 1 << 5
		return test(word(destinationNAT), &expr.Ct{Key: expr.CtKeySTATUS, Register: 1}, masked(word(destinationNAT), word(0)))
	case keepPort:
		port := &expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, uint16(s.m))}
		return append(inFamily(ip.Is6()), port, &expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(familyOf(ip.Is6())), RegProtoMin: 1})
	case isNew:
		return test(word(expr.CtStateBitNEW), &expr.Ct{Key: expr.CtKeySTATE, Register: 1}, masked(word(expr.CtStateBitNEW), word(0)))
	case isReply:
		return test([]byte{1}, &expr.Ct{Key: expr.CtKeyDIRECTION, Register: 1})
	case hasMark:
		return test(word(s.m), load, masked(word(s.n), word(0)))
	case setMark:
		return []expr.Any{load, masked(word(^s.n), word(s.m)), store}
	case random:
		return test(word(0), &expr.Numgen{Register: 1, Modulus: s.n, Type: unix.NFT_NG_RANDOM})
	case logCopy:
		return []expr.Any{&expr.Log{Key: 1<<unix.NFTA_LOG_GROUP | 1<<unix.NFTA_LOG_PREFIX, Group: uint16(s.n), Data: []byte(s.name)}}
	case atMost:
		return []expr.Any{limit(s.n, false)}
	case count:
		return []expr.Any{&expr.Counter{}}
	case remember, sourceExceeds:
		update := &expr.Dynset{SrcRegKey: 1, SetName: s.set.name(), Operation: unix.NFT_DYNSET_OP_UPDATE}
		if s.kind == sourceExceeds {
			update.Exprs = []expr.Any{limit(s.n, true)}
		}
		return append(inFamily(s.set.Is6), loadAddress(s.set.Is6, true), update)
	case keepAddress:
		keep := &expr.NAT{Type: expr.NATType(s.n), Family: uint32(familyOf(ip.Is6())), RegAddrMin: 1}
		return append(inFamily(ip.Is6()), loadAddress(ip.Is6(), keep.Type == expr.NATTypeSourceNAT), keep)
	case reject:
		return []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH}}
	case masquerade:
		if s.m == 0 {
			return []expr.Any{&expr.Masq{FullyRandom: true}}
		}
		return []expr.Any{
			&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, uint16(s.m))},
			&expr.Immediate{Register: 2, Data: []byte{0xff, 0xff}},
			&expr.Masq{ToPorts: true, RegProtoMin: 1, RegProtoMax: 2},
		}
	case translate:
		nat := &expr.NAT{Type: expr.NATType(s.n), Family: uint32(familyOf(ip.Is6())), RegAddrMin: 1, FullyRandom: s.isRandom}
		steps := []expr.Any{&expr.Immediate{Register: 1, Data: ip.AsSlice()}}
		if s.m != 0 {
			nat.RegProtoMin = 2
			steps = append(steps, &expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, uint16(s.m))})
		}
		return append(steps, nat)
	}
	return []expr.Any{s.verdict()}
}
