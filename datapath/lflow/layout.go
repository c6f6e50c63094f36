package lflow

import "kiln/datapath/openflow"

// The OpenFlow tables and registers are those of ovn-architecture(7), so that
// operators can read a bridge as they are used to.
const (
	TableFromPhysical openflow.Table = 0
	tableIngress      openflow.Table = 8
	TableRemoteOutput openflow.Table = 42
	TableLocalOutput  openflow.Table = 43
	TableLoopback     openflow.Table = 44
	tableEgress       openflow.Table = 45
	TableSaveInPort   openflow.Table = 64
	TableToPhysical   openflow.Table = 65
	// TableGetNeighbor sets eth.dst for the outport and the address in NeighborField.
	TableGetNeighbor openflow.Table = 66
	// TableCheckNeighbor knows the inport, the address in NeighborField and eth.src.
	TableCheckNeighbor openflow.Table = 67
	// TableHairpin finds packets that were balanced to their sender, and teaches
	// TableHairpinReply their answers. TableHairpinSNAT changes their source.
	TableHairpin      openflow.Table = 68
	TableHairpinReply openflow.Table = 69
	TableHairpinSNAT  openflow.Table = 70
	// TableGetFDB sets the outport for eth.dst, and TableCheckFDB knows inport and eth.src.
	TableGetFDB       openflow.Table = 71
	TableCheckFDB     openflow.Table = 72
	TableInSecurity   openflow.Table = 73
	TableInSecurityND openflow.Table = 74
	TableOutSecurity  openflow.Table = 75
	// TableAffinity is learned: it holds each client's backend.
	TableAffinity openflow.Table = 78
	// TableNeighborInUse only counts the packets from each learned neighbour.
	TableNeighborInUse openflow.Table = 79
	// These push a part of the destination that a connection had before NAT.
	TableOriginalIPv4     openflow.Table = 81
	TableOriginalIPv6     openflow.Table = 82
	TableOriginalPort     openflow.Table = 83
	TableOriginalProtocol openflow.Table = 84
	TableFloodRemote      openflow.Table = 85
	// These two deliver to some of a large group's ports. They are kiln's own.
	TableFloodPart openflow.Table = 100
	TableFloodFork openflow.Table = 101
	// TableCommitted, kiln's own too, drops a packet whose connection conntrack had no room for.
	TableCommitted openflow.Table = 102
	// These two, also kiln's own, find a frame that another chassis has routed, and give it its router's MAC back.
	TableChassisMAC openflow.Table = 103
	TableRouterMAC  openflow.Table = 104
	// These two, also kiln's own, find a packet for a physical network that poses as a tunnel's.
	TableFromEndpoint openflow.Table = 110
	TableToEndpoint   openflow.Table = 111
	// These five, also kiln's own, are for `kiln observe`. Package recorder describes them.
	TableRuleCounts   openflow.Table = 120
	TableRecordChoice openflow.Table = 121
	TableRepeats      openflow.Table = 122
	TableRecordMeters openflow.Table = 123
	TableRecordOrigin openflow.Table = 124
)

// Tables returns how many logical tables the pipeline can have.
func (p Pipeline) Tables() int {
	if p == Egress {
		return int(TableSaveInPort - tableEgress)
	}
	return int(TableRemoteOutput - tableIngress)
}

// Table returns the OpenFlow table that holds logical table n.
func (p Pipeline) Table(n int) openflow.Table {
	if p == Egress {
		return tableEgress + openflow.Table(n)
	}
	return tableIngress + openflow.Table(n)
}

// Where a packet's logical metadata is.
var (
	DatapathField = openflow.Metadata
	FlagsField    = openflow.Reg(10)
	DNATZoneField = openflow.Reg(11)
	SNATZoneField = openflow.Reg(12)
	PortZoneField = openflow.Reg(13)
	InportField   = openflow.Reg(14)
	OutportField  = openflow.Reg(15)
	// OriginBits, kiln's own, has the conntrack zone of the port by which the packet came, in all pipelines that it passes on this host.
	OriginBits = openflow.Subfield{Field: SNATZoneField, Offset: 16, Width: 16}
	// NeighborField holds an address during a lookup, an IPv4 one mapped into IPv6.
	NeighborField = openflow.XXReg(0)

	LoopbackBit = FlagsField.Bit(0)
	// LocalOnlyBit keeps a packet on this chassis, and so does LocalPortBit.
	LocalOnlyBit = FlagsField.Bit(4)
	LocalPortBit = FlagsField.Bit(10)
	// NestedBit marks a packet from a port that shares its parent's interface.
	NestedBit        = FlagsField.Bit(5)
	HairpinBit       = FlagsField.Bit(7)
	affinityBit      = FlagsField.Bit(14)
	LocalnetBit      = FlagsField.Bit(15)
	TunnelRxBit      = FlagsField.Bit(16)
	fromAgentBit     = FlagsField.Bit(19)
	NeighborFoundBit = FlagsField.Bit(6)
	FDBFoundBit      = FlagsField.Bit(8)
	InsecureBit      = FlagsField.Bit(12)
)

// The tags of a Logical_Flow, by which a chassis may skip it.
const (
	// PortTag names a port that must be there.
	PortTag = "in_out_port"
	// SenderTag, kiln's own, asks for any port of the switch that is not a router's.
	SenderTag = "kiln-needs-sender"
	// StockTag, kiln's own too, asks for ovn-controller.
	StockTag = "kiln-needs-stock"
)
