// Package openflow speaks OpenFlow 1.5 with the extensions of Open vSwitch: the
// wire format of matches, actions and messages, a connection to a bridge, and
// [Tables], which keeps a bridge's flows and groups as they are wanted.
package openflow

import "encoding/binary"

// Field is a packet header or a piece of metadata, as ovs-fields(7) lists them.
// The order is that of a match on the wire: prerequisites come first.
type Field uint8

// The fields. Registers and tunnel options come from Reg, XReg, XXReg and TunnelOption.
const (
	ConjunctionID Field = iota
	InPort
	Metadata
	TunnelID
	TunnelIPv4Src
	TunnelIPv4Dst
	TunnelIPv6Src
	TunnelIPv6Dst
	PacketMark
	CTState
	CTMark
	CTLabel
	EthSrc
	EthDst
	EthType
	VLANTCI
	VLANID
	IPProto
	IPDSCP
	IPECN
	IPTTL
	IPFrag
	IPv4Src
	IPv4Dst
	IPv6Src
	IPv6Dst
	IPv6Label
	ARPOp
	ARPSPA
	ARPTPA
	ARPSHA
	ARPTHA
	TCPSrc
	TCPDst
	TCPFlags
	UDPSrc
	UDPDst
	SCTPSrc
	SCTPDst
	ICMPv4Type
	ICMPv4Code
	ICMPv6Type
	ICMPv6Code
	NDTarget
	NDSLL
	NDTLL
	CTProto
	CTIPv4Src
	CTIPv4Dst
	CTIPv6Src
	CTIPv6Dst
	CTSrcPort
	CTDstPort
	firstReg
	firstXReg   = firstReg + 16
	firstXXReg  = firstXReg + 8
	firstOption = firstXXReg + 4
	fieldCount  = firstOption + 64
)

// VLANPresent is the bit of VLANTCI and VLANID that says there is a tag.
const VLANPresent = 0x1000

// Reg returns one of the 16 registers of 32 bits.
func Reg(n int) Field { return firstReg + Field(n) }

// XReg returns a register of 64 bits, which overlays two of 32.
func XReg(n int) Field { return firstXReg + Field(n) }

// XXReg returns a register of 128 bits, which overlays four of 32.
func XXReg(n int) Field { return firstXXReg + Field(n) }

// TunnelOption returns the field of a Geneve option of four bytes.
func TunnelOption(index int) Field { return firstOption + Field(index) }

// The classes of field numbers.
const (
	nicira0   = 0x0000
	nicira1   = 0x0001
	basic     = 0x8000
	registers = 0x8001
)

type fieldSpec struct {
	class  uint16
	number uint8
	bits   uint8
}

var namedFields = [firstReg]fieldSpec{
	ConjunctionID: {nicira1, 37, 32}, InPort: {nicira0, 0, 16}, Metadata: {basic, 2, 64}, TunnelID: {basic, 38, 64},
	TunnelIPv4Src: {nicira1, 31, 32}, TunnelIPv4Dst: {nicira1, 32, 32}, TunnelIPv6Src: {nicira1, 109, 128},
	TunnelIPv6Dst: {nicira1, 110, 128},
	PacketMark:    {nicira1, 33, 32}, CTState: {nicira1, 105, 32}, CTMark: {nicira1, 107, 32}, CTLabel: {nicira1, 108, 128},
	EthSrc: {basic, 4, 48}, EthDst: {basic, 3, 48}, EthType: {basic, 5, 16}, VLANTCI: {nicira0, 4, 16}, VLANID: {basic, 6, 13},
	IPProto: {basic, 10, 8}, IPDSCP: {basic, 8, 6}, IPECN: {basic, 9, 2}, IPTTL: {nicira1, 29, 8}, IPFrag: {nicira1, 26, 2},
	IPv4Src: {basic, 11, 32}, IPv4Dst: {basic, 12, 32}, IPv6Src: {basic, 26, 128}, IPv6Dst: {basic, 27, 128}, IPv6Label: {basic, 28, 20},
	ARPOp: {basic, 21, 16}, ARPSPA: {basic, 22, 32}, ARPTPA: {basic, 23, 32}, ARPSHA: {basic, 24, 48}, ARPTHA: {basic, 25, 48},
	TCPSrc: {basic, 13, 16}, TCPDst: {basic, 14, 16}, TCPFlags: {nicira1, 34, 12},
	UDPSrc: {basic, 15, 16}, UDPDst: {basic, 16, 16}, SCTPSrc: {basic, 17, 16}, SCTPDst: {basic, 18, 16},
	ICMPv4Type: {basic, 19, 8}, ICMPv4Code: {basic, 20, 8}, ICMPv6Type: {basic, 29, 8}, ICMPv6Code: {basic, 30, 8},
	NDTarget: {basic, 31, 128}, NDSLL: {basic, 32, 48}, NDTLL: {basic, 33, 48},
	CTProto: {nicira1, 119, 8}, CTIPv4Src: {nicira1, 120, 32}, CTIPv4Dst: {nicira1, 121, 32},
	CTIPv6Src: {nicira1, 122, 128}, CTIPv6Dst: {nicira1, 123, 128}, CTSrcPort: {nicira1, 124, 16}, CTDstPort: {nicira1, 125, 16},
}

func (f Field) spec() fieldSpec {
	switch {
	case f < firstReg:
		return namedFields[f]
	case f < firstXReg:
		return fieldSpec{nicira1, uint8(f - firstReg), 32}
	case f < firstXXReg:
		return fieldSpec{registers, uint8(f - firstXReg), 64}
	case f < firstOption:
		return fieldSpec{nicira1, 111 + uint8(f-firstXXReg), 128}
	}
	return fieldSpec{nicira1, 40 + uint8(f-firstOption), 32}
}

// Bits returns the width of the field.
func (f Field) Bits() int { return int(f.spec().bits) }

func (f Field) size() int {
	if f == IPv6Label {
		return 4
	}
	return (f.Bits() + 7) / 8
}

func (f Field) appendHeader(b []byte, masked bool) []byte {
	spec, size := f.spec(), byte(f.size())
	b = binary.BigEndian.AppendUint16(b, spec.class)
	if masked {
		return append(b, spec.number<<1|1, 2*size)
	}
	return append(b, spec.number<<1, size)
}

// Subfield is a range of a field's bits, counted from the least significant.
type Subfield struct {
	Field         Field
	Offset, Width int
}

// All returns the whole field.
func (f Field) All() Subfield { return Subfield{f, 0, f.Bits()} }

// Bit returns one bit of the field.
func (f Field) Bit(n int) Subfield { return Subfield{f, n, 1} }
