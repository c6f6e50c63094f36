package reach

import (
	"errors"
	"fmt"
	"net/netip"

	"kiln/agent/reach/bdd"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// A set is some first packets of one IP family, each as it was sent.
type set = bdd.Set

// The bits of a packet. The sender comes last, as many destinations share one set of senders.
var (
	dstLow = bdd.Variable{Width: lowBits}
	// targetVariable is the port that gets the packet. Only the sets of an answer test it.
	targetVariable   = dstLow.Next(21)
	dstPlain         = targetVariable.Next(128)
	protocolVariable = dstPlain.Next(8)
	// portVariable has the type and then the code of ICMP.
	portVariable       = protocolVariable.Next(16)
	sourcePortVariable = portVariable.Next(16)
	// choiceVariables say which way a packet takes wherever it has several, as at a load balancer.
	choiceVariables = sourcePortVariable.Next(choiceBits * mostTables)
	srcLow          = choiceVariables.Next(lowBits)
	srcPlain        = srcLow.Next(128)
	// entryVariable is where the packet comes from. With the source address, it tells the sender.
	entryVariable = srcPlain.Next(21)
)

const lowBits = 16

// An address has its low bits first, so that those of one network share the nodes for the rest. That takes
// a fifth of the nodes. Only a set that is to be listed has them in plain order, at the end of plain.
type address struct{ low, plain bdd.Variable }

func newAddress(low, plain bdd.Variable, bits int) address {
	return address{low: low, plain: bdd.Variable{First: plain.First + bdd.Level(plain.Width-bits), Width: bits}}
}

func (a address) high() bdd.Variable {
	return bdd.Variable{First: a.plain.First, Width: a.plain.Width - lowBits}
}

func (a address) word() *word {
	return variable(a.low).or(variable(a.high()).masked(of.Ones(128), lowBits))
}

// listed puts the bits of an address in plain order. No earlier bit may matter to the set.
func (s *Space) listed(addresses set, a address) set {
	rests, lows := s.Parts(addresses, a.low)
	sets := make([]set, len(rests))
	for i, rest := range rests {
		var moved []set
		for span := range s.Spans(lows[rest], a.low) {
			moved = append(moved, s.Between(a.high().Next(lowBits), span.First, span.Last))
		}
		sets[i] = s.And(rest, s.Union(moved...))
	}
	return s.Union(sets...)
}

const (
	choiceBits = 20
	// mostTables bounds the tables that one walk runs, and mostNodes a Space to about 1 GB, or twice that while it grows.
	mostTables = 20_000
	mostNodes  = 1 << 25
	// mostNodesForNames is what one answer may spend on naming rules.
	mostNodesForNames = 1 << 22
)

// A Space holds the sets of the analyses that are to be compared. It only grows, and is not safe for concurrent use.
type Space struct {
	*bdd.Store
	// ports numbers logical ports, and entries the places that packets come from.
	ports, entries numbering
	// choices numbers the places at which packets have several ways.
	choices  numbering
	programs programs
	// namesUntil is the size up to which an answer tells rules apart that do the same.
	namesUntil int
	// nodesForNames is how much an answer may spend on that.
	nodesForNames int
}

// NewSpace returns an empty one.
func NewSpace() *Space {
	s := &Space{Store: bdd.New(mostNodes), programs: newPrograms(), nodesForNames: mostNodesForNames}
	// No port's name begins with NUL.
	s.ports.of("\x00outside")
	s.ports.of("\x00outside, from a private address")
	return s
}

// Allow lets a Space grow by so many nodes from now on. What needs more fails with ErrTooComplex.
func (s *Space) Allow(nodes int) {
	s.SetLimit(min(s.Size()+nodes, mostNodes))
	s.nodesForNames = min(nodes/8, mostNodesForNames)
}

// The targets that are no ports. What goes out from an address that only this network has is the second's, as it needs a route back.
const outsideTarget, untranslatedTarget = 1, 2

// A numbering gives names the numbers from 1 on. No name is 0.
type numbering struct {
	numbers map[string]uint64
	names   []string
}

func (n *numbering) of(name string) uint64 {
	number, isKnown := n.numbers[name]
	if !isKnown && name != "" {
		if n.numbers == nil {
			n.numbers = map[string]uint64{}
		}
		n.names = append(n.names, name)
		number = uint64(len(n.names))
		n.numbers[name] = number
	}
	return number
}

// ErrTooComplex means that an exact answer would need more than about 2 GB.
var ErrTooComplex = errors.New("the rules are too complex for an exact answer within 2 GB: ask about less, or plan a smaller step")

// beginAnswer bounds what naming rules may cost. Each that selects senders has its own copy of all destinations.
func (s *Space) beginAnswer() {
	s.namesUntil = s.Size() + s.nodesForNames
}

// A stop is the panic by which a long computation gives up.
type stop struct{ error }

// catch must be deferred by all that computes with sets.
func catch(err *error) {
	switch failure := recover().(type) {
	case nil:
	case stop:
		*err = failure.error
	case error:
		if !errors.Is(failure, bdd.ErrFull) {
			panic(failure)
		}
		*err = ErrTooComplex
	default:
		panic(failure)
	}
}

// A family is the variables and fields of IPv4 or IPv6.
type family struct {
	name             string
	bits             int
	dst, src         address
	dstField         of.Field
	srcField         of.Field
	icmp             uint8
	icmpType         of.Field
	icmpCode         of.Field
	ethType          uint16
	neverDialled     []string
	neverConnections []PortRange
}

var families = [2]family{
	{
		name: "IPv4", bits: 32, dst: newAddress(dstLow, dstPlain, 32), src: newAddress(srcLow, srcPlain, 32),
		dstField: of.IPv4Dst, srcField: of.IPv4Src, icmp: 1, icmpType: of.ICMPv4Type, icmpCode: of.ICMPv4Code, ethType: 0x800,
		neverDialled: []string{"0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32"},
		// These are IGMP, and ICMP of the other family.
		neverConnections: []PortRange{{Protocol: 2}, {Protocol: 58, Last: 255}},
	},
	{
		name: "IPv6", bits: 128, dst: newAddress(dstLow, dstPlain, 128), src: newAddress(srcLow, srcPlain, 128),
		dstField: of.IPv6Dst, srcField: of.IPv6Src, icmp: 58, icmpType: of.ICMPv6Type, icmpCode: of.ICMPv6Code, ethType: 0x86dd,
		neverDialled: []string{"::/127", "fe80::/10", "ff00::/8"},
		// These are the same, MLD and neighbour discovery.
		neverConnections: []PortRange{{Protocol: 2}, {Protocol: 1, Last: 255}, {58, 130, 137}, {58, 143, 143}},
	},
}

func (f *family) has(ip netip.Addr) bool { return ip.BitLen() == f.bits }

func (f *family) address(value of.Value) netip.Addr {
	wide := value.Bytes()
	ip, _ := netip.AddrFromSlice(wide[16-f.bits/8:])
	return ip
}

func (f *family) endField(end lflow.Zone) (address, port of.Field) {
	if end == lflow.SNATZone {
		return f.srcField, of.TCPSrc
	}
	return f.dstField, of.TCPDst
}

func single(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// within leaves out the networks of the other family.
func (s *Space) within(a address, networks ...netip.Prefix) set {
	var sets []set
	for _, network := range networks {
		if bits := a.plain.Width; network.Addr().BitLen() == bits {
			value, mask := of.Address(network.Addr()), of.PrefixMask(network.Bits(), bits)
			sets = append(sets, s.MaskedAbove(s.Masked(a.high(), value.Shr(lowBits), mask.Shr(lowBits)), a.low, value, mask))
		}
	}
	return s.Union(sets...)
}

func (s *Space) unicast(f *family, a address) set {
	all := bdd.All
	for _, text := range f.neverDialled {
		all = s.Minus(all, s.within(a, netip.MustParsePrefix(text)))
	}
	return all
}

func hasPorts(protocol uint8) bool { return of.Protocol(protocol).String() != "" }

func isICMP(protocol uint8) bool { return protocol == families[0].icmp || protocol == families[1].icmp }

func (s *Space) dialling(ranges ...PortRange) set {
	var sets []set
	for _, r := range ranges {
		ports := bdd.All
		if hasPorts(r.Protocol) {
			ports = s.Between(portVariable, of.Number(r.First), of.Number(r.Last))
		} else if isICMP(r.Protocol) {
			ports = s.Between(portVariable, of.Number(r.First<<8), of.Number(r.Last<<8|0xff))
		}
		sets = append(sets, s.And(s.Is(protocolVariable, of.Number(r.Protocol)), ports))
	}
	return s.Union(sets...)
}

// allPorts returns the protocols and ports that a connection can have.
func (s *Space) allPorts(f *family) set {
	zeros := []PortRange{{Protocol: uint8(of.TCP)}, {Protocol: uint8(of.UDP)}, {Protocol: uint8(of.SCTP)}}
	return s.Minus(bdd.All, s.dialling(append(zeros, f.neverConnections...)...))
}

func (s *Space) allSourcePorts() set {
	return s.Minus(bdd.All, s.Is(sourcePortVariable, of.Value{}))
}

func giveUp(format string, args ...any) { panic(stop{fmt.Errorf(format, args...)}) }
