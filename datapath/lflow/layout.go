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
	// TableGetFDB sets the outport for eth.dst, and TableCheckFDB knows inport and eth.src.
	TableGetFDB        openflow.Table = 71
	TableCheckFDB      openflow.Table = 72
	TableInSecurity    openflow.Table = 73
	TableInSecurityND  openflow.Table = 74
	TableOutSecurity   openflow.Table = 75
	tableNeighborInUse openflow.Table = 79
)

// Tables returns how many logical tables the pipeline can have.
func (p Pipeline) Tables() int {
	if p == Egress {
		return int(TableSaveInPort - tableEgress)
	}
	return 30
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
	// NeighborField holds an address during a lookup, an IPv4 one mapped into IPv6.
	NeighborField = openflow.XXReg(0)

	LoopbackBit      = FlagsField.Bit(0)
	NeighborFoundBit = FlagsField.Bit(6)
	FDBFoundBit      = FlagsField.Bit(8)
	InsecureBit      = FlagsField.Bit(12)
)

// Service is what a flow asks of the agent. It is the first four bytes of a
// packet-in's userdata; after four more come the actions for the answer.
type Service uint32

// The services.
const (
	ServiceARP        Service = 0
	ServicePutARP     Service = 1
	ServiceNA         Service = 3
	ServicePutND      Service = 4
	ServiceNS         Service = 9
	ServiceICMP       Service = 10
	ServiceTCPReset   Service = 11
	ServiceRouterNA   Service = 12
	ServiceHealthy    Service = 18
	ServiceReject     Service = 22
	ServiceSCTPAbort  Service = 23
	ServicePutFDB     Service = 24
	serviceHeaderSize         = 8
)

func (s Service) userdata(nested openflow.Actions) []byte {
	return append([]byte{0, 0, 0, byte(s), 0, 0, 0, 0}, nested...)
}

// ParseUserdata takes apart what a compiled flow sent with a packet.
func ParseUserdata(userdata []byte) (_ Service, nested openflow.Actions, ok bool) {
	if len(userdata) < serviceHeaderSize {
		return 0, nil, false
	}
	return Service(userdata[3]), userdata[serviceHeaderSize:], true
}
