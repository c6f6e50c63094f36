package nft

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"go4.org/netipx"
)

// Key is the part of a packet by which a set is searched.
type Key int

// The keys. Port is the protocol and the destination's port, and Endpoint has the destination before those.
const (
	Source Key = iota
	Destination
	Port
	Endpoint
	// Ends is the source and the destination.
	Ends
)

// Set is a set, or a map to verdicts, for one IP family.
type Set struct {
	Name       string
	By         Key
	IsMap, Is6 bool
	// OfNetworks makes the elements of a set by Source or Destination networks, which must not overlap.
	OfNetworks bool
	// Seconds, if not zero, makes it a set that packets fill, and in which an element lasts so long. It is an Item of its own.
	Seconds int
}

// mostRemembered bounds such a set, as senders choose their addresses.
const mostRemembered = 16384

// Both returns the set for each IP family.
func (s Set) Both() []Set {
	return []Set{s.For(netip.IPv4Unspecified()), s.For(netip.IPv6Unspecified())}
}

// For returns the set for the IP family of an address.
func (s Set) For(ip netip.Addr) Set { s.Is6 = ip.Is6(); return s }

func (s Set) name() string {
	if s.Is6 {
		return s.Name + "_ip6"
	}
	return s.Name + "_ip"
}

// Address returns an element of a set by Source or Destination.
func (s Set) Address(ip netip.Addr) Item { return Item{Set: s.For(ip), key: string(ip.AsSlice())} }

// Network returns an element of a set of networks.
func (s Set) Network(network netip.Prefix) Item {
	item := s.Address(network.Masked().Addr())
	item.end = string(netipx.PrefixLastIP(network).Next().AsSlice())
	return item
}

// elements returns what the kernel has for an element. A network that ends with the last address needs no end.
func (item Item) elements(verdict *expr.Verdict) []nftables.SetElement {
	elements := []nftables.SetElement{{Key: []byte(item.key), VerdictData: verdict}}
	if item.end != "" {
		elements = append(elements, nftables.SetElement{Key: []byte(item.end), IntervalEnd: true})
	}
	return elements
}

// Ends returns an element of a set by Ends.
func (s Set) Ends(from, to netip.Addr) Item {
	return Item{Set: s.For(from), key: string(append(from.AsSlice(), to.AsSlice()...))}
}

// Endpoint returns an element of a set by Endpoint, or by Port, for which the address gives only the IP family.
func (s Set) Endpoint(protocol uint8, at netip.AddrPort) Item {
	// Each part of a key fills whole registers.
	key := append(binary.BigEndian.AppendUint16([]byte{protocol, 0, 0, 0}, at.Port()), 0, 0)
	if s.By == Endpoint {
		key = append(at.Addr().AsSlice(), key...)
	}
	return Item{Set: s.For(at.Addr()), key: string(key)}
}

func (s Set) keyType() nftables.SetDatatype {
	address := nftables.TypeIPAddr
	if s.Is6 {
		address = nftables.TypeIP6Addr
	}
	switch s.By {
	case Port:
		return nftables.MustConcatSetType(nftables.TypeInetProto, nftables.TypeInetService)
	case Endpoint:
		return nftables.MustConcatSetType(address, nftables.TypeInetProto, nftables.TypeInetService)
	case Ends:
		return nftables.MustConcatSetType(address, address)
	}
	return address
}

func (s Set) lookup() []expr.Any {
	// The small registers start at 8, and lie over the large ones.
	steps := inFamily(s.Is6)
	next := uint32(8)
	if s.By != Port {
		address := loadAddress(s.Is6, s.By == Source || s.By == Ends)
		steps = append(steps, address)
		next = next + address.Len/4
	}
	if s.By == Ends {
		destination := loadAddress(s.Is6, false)
		destination.DestRegister = next
		steps = append(steps, destination)
	}
	if s.By == Port || s.By == Endpoint {
		steps = append(steps, &expr.Meta{Key: expr.MetaKeyL4PROTO, Register: next},
			&expr.Payload{DestRegister: next + 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2})
	}
	return append(steps, &expr.Lookup{SourceRegister: 1, SetName: s.name(), IsDestRegSet: s.IsMap})
}
