package lflow

import (
	"encoding/binary"
	"slices"

	of "kiln/datapath/openflow"
)

// Service is what a flow asks of the agent.
type Service uint8

// The services. A bridge keeps its flows across an upgrade, so the numbers stay.
const (
	ServiceARP         Service = 0
	ServicePutARP      Service = 1
	ServiceDHCPv4      Service = 2
	ServiceNA          Service = 3
	ServicePutND       Service = 4
	ServiceDHCPv6      Service = 5
	ServiceDNS         Service = 6
	ServiceLog         Service = 7
	ServiceRA          Service = 8
	ServiceNS          Service = 9
	ServiceICMP        Service = 10
	ServiceTCPReset    Service = 11
	ServiceRouterNA    Service = 12
	ServiceEvent       Service = 15
	ServiceSnoop       Service = 16
	ServiceBindVirtual Service = 17
	ServiceHealthy     Service = 18
	ServiceBFD         Service = 21
	ServiceReject      Service = 22
	ServiceSCTPAbort   Service = 23
	ServicePutFDB      Service = 24
	ServiceActivate    Service = 26
	// ServiceEcho is kiln's own: a probe of a tunnel has come back.
	ServiceEcho Service = 100
)

// Request is what a flow sends to the agent with a packet.
type Request struct {
	Service    Service
	Parameters []byte
	// Actions are for the packet that the agent sends. If that is the answer to a
	// question, and not the question again, IfAnswered comes before them.
	IfAnswered, Actions of.Actions
}

// Userdata is three zeros, the service, the lengths of the first two parts, and the parts.
func (r Request) Userdata() []byte {
	header := binary.BigEndian.AppendUint16([]byte{0, 0, 0, byte(r.Service)}, uint16(len(r.Parameters)))
	return slices.Concat(binary.BigEndian.AppendUint16(header, uint16(len(r.IfAnswered))), r.Parameters, r.IfAnswered, r.Actions)
}

// ParseRequest is the reverse of Userdata.
func ParseRequest(userdata []byte) (_ Request, ok bool) {
	const header = 8
	if len(userdata) < header {
		return Request{}, false
	}
	second := header + int(binary.BigEndian.Uint16(userdata[4:]))
	third := second + int(binary.BigEndian.Uint16(userdata[6:]))
	if third > len(userdata) {
		return Request{}, false
	}
	return Request{
		Service: Service(userdata[3]), Parameters: userdata[header:second], IfAnswered: userdata[second:third], Actions: userdata[third:],
	}, true
}
