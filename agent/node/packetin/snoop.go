package packetin

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"net"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/agent/wait"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// Snooping is the settings of a switch that follows IGMP and MLD.
type Snooping struct {
	Idle       time.Duration
	MostGroups int
	// ReportPorts are those that get the reports of others.
	ReportPorts []uint32
	// Flushes changes when the groups are to be forgotten.
	Flushes int64
}

// Membership is a port's interest in a group. Without a valid group, it is that
// of a multicast router in all. Its finding is the protocol of its report, and empty for a time after a leave.
type Membership struct {
	Port
	Group netip.Addr
}

// memberships holds when each finding expires, by datapath, group and port.
type memberships map[uint32]map[netip.Addr]map[uint32]time.Time

// The multicast groups that northd keeps on every switch.
const everyPort, hostPorts = 32768, 32772

func (s *Service) snoop(conn bridge, from Port, frame []byte) error {
	settings, ok := s.Snooping.get(from.Datapath)
	if !ok {
		return errors.New("the switch does not snoop")
	}
	changes, protocol, isQuery := readReport(frame)
	s.followFlushes(from.Datapath, settings)
	if source := decode(frame).src; isQuery && !source.IsUnspecified() {
		changes[netip.Addr{}] = true
	}
	for group, joins := range changes {
		finding := ""
		if joins {
			finding = protocol
		}
		s.noteMember(Membership{from, group}, finding, settings)
	}
	targets := settings.ReportPorts
	if isQuery {
		targets = []uint32{hostPorts}
	} else if len(changes) == 0 {
		return errMalformed
	}
	for _, key := range targets {
		if err := conn.Send(frame, from.as(lflow.InportField).Set(lflow.OutportField, of.Number(key)).
			Resubmit(lflow.TableRemoteOutput)); err != nil {
			return err
		}
	}
	return nil
}

// readReport returns the groups that a packet joins or leaves. Sources are not told apart.
func readReport(frame []byte) (changes map[netip.Addr]bool, protocol string, isQuery bool) {
	const isInclude, toInclude, block = 1, 3, 6
	changes = map[netip.Addr]bool{}
	note := func(ip net.IP, joins bool) {
		if group := addrOf(ip).Unmap(); group.IsMulticast() && !group.IsLinkLocalMulticast() && !group.IsInterfaceLocalMulticast() {
			changes[group] = joins
		}
	}
	record := func(ip net.IP, kind uint8, sources int) {
		if kind != block {
			note(ip, sources > 0 || kind != isInclude && kind != toInclude)
		}
	}
	for _, layer := range gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.NoCopy).Layers() {
		switch l := layer.(type) {
		case *layers.IGMPv1or2:
			protocol = "IGMPv2"
			if l.Type == layers.IGMPMembershipReportV1 {
				protocol = "IGMPv1"
			}
			isQuery = l.Type == layers.IGMPMembershipQuery
			if !isQuery {
				note(l.GroupAddress, l.Type != layers.IGMPLeaveGroup)
			}
		case *layers.IGMP:
			protocol = "IGMPv3"
			isQuery = l.Type == layers.IGMPMembershipQuery
			for _, r := range l.GroupRecords {
				record(r.MulticastAddress, uint8(r.Type), int(r.NumberOfSources))
			}
		case *layers.ICMPv6:
			protocol = "MLDv1"
			isQuery = l.TypeCode.Type() == layers.ICMPv6TypeMLDv1MulticastListenerQueryMessage
		case *layers.MLDv1MulticastListenerReportMessage:
			note(l.MulticastAddress, true)
		case *layers.MLDv1MulticastListenerDoneMessage:
			note(l.MulticastAddress, false)
		case *layers.MLDv2MulticastListenerReportMessage:
			protocol = "MLDv2"
			for _, r := range l.MulticastAddressRecords {
				record(r.MulticastAddress, uint8(r.RecordType), int(r.N))
			}
		}
	}
	return changes, protocol, isQuery
}

func (s *Service) noteMember(m Membership, finding string, settings Snooping) {
	groups := s.memberships[m.Datapath]
	if groups == nil {
		groups = map[netip.Addr]map[uint32]time.Time{}
		s.memberships[m.Datapath] = groups
	}
	if groups[m.Group] == nil {
		if len(groups) >= settings.MostGroups {
			s.dropped.Add(1)
			return
		}
		groups[m.Group] = map[uint32]time.Time{}
	}
	groups[m.Group][m.Key] = time.Now().Add(settings.Idle)
	s.Members.put(m, &finding)
}

// followFlushes has all of a switch's members leave, if an operator has asked for that.
func (s *Service) followFlushes(datapath uint32, settings Snooping) {
	if s.flushes[datapath] != settings.Flushes {
		for group, ports := range s.memberships[datapath] {
			for key := range ports {
				s.Members.put(Membership{Port{datapath, key}, group}, new(""))
			}
		}
	}
	s.flushes[datapath] = settings.Flushes
}

func (s *Service) expireMembers(now time.Time) {
	maps.DeleteFunc(s.flushes, func(datapath uint32, _ int64) bool { return s.memberships[datapath] == nil })
	for datapath, groups := range s.memberships {
		settings, _ := s.Snooping.get(datapath)
		s.followFlushes(datapath, settings)
		for group, ports := range groups {
			for key, expiry := range ports {
				if now.After(expiry) {
					delete(ports, key)
					s.Members.put(Membership{Port{datapath, key}, group}, nil)
				}
			}
			if len(ports) == 0 {
				delete(groups, group)
			}
		}
		if len(groups) == 0 {
			delete(s.memberships, datapath)
		}
	}
}

// Querier asks a switch's ports on this host for their groups, in each IP family
// for which it has an address.
type Querier struct {
	MAC                ether.MAC
	IPv4, IPv6         netip.Addr
	Interval, Patience time.Duration
}

func (s *Service) keepQuerying(ctx context.Context, datapath uint32, q Querier) {
	for again := true; again; again = wait.Pause(ctx, q.Interval) {
		send := s.sender(leaving(Port{datapath, everyPort}))
		if q.IPv4.Is4() {
			send(q.igmp())
		}
		if q.IPv6.Is6() {
			send(q.mld())
		}
	}
}

// igmp is a general query of version 3, which gopacket cannot write.
func (q Querier) igmp() ([]byte, error) {
	const routerAlert = 148
	query := []byte{byte(layers.IGMPMembershipQuery), byte(min(q.Patience/(100*time.Millisecond), 127)), 11: 0}
	binary.BigEndian.PutUint16(query[2:], ^binary.BigEndian.Uint16(query))
	return serialize(&layers.Ethernet{SrcMAC: q.MAC[:], DstMAC: []byte{1, 0, 0x5e, 0, 0, 1}, EthernetType: layers.EthernetTypeIPv4},
		&layers.IPv4{
			Version: 4, TTL: 1, Protocol: layers.IPProtocolIGMP, SrcIP: q.IPv4.AsSlice(), DstIP: net.IPv4allsys,
			Options: []layers.IPv4Option{{OptionType: routerAlert, OptionLength: 4, OptionData: []byte{0, 0}}},
		}, gopacket.Payload(query))
}

func (q Querier) mld() ([]byte, error) {
	c := toAllNodes(q.MAC, q.IPv6)
	ip := &layers.IPv6{Version: 6, HopLimit: 1, NextHeader: layers.IPProtocolIPv6HopByHop, SrcIP: c.src.AsSlice(), DstIP: c.dst.AsSlice()}
	routerAlert := gopacket.Payload{byte(layers.IPProtocolICMPv6), 0, 5, 2, 0, 0, 1, 0}
	header := icmp6(layers.ICMPv6TypeMLDv1MulticastListenerQueryMessage, 0)
	if err := header.SetNetworkLayerForChecksum(ip); err != nil {
		return nil, err
	}
	return serialize(&layers.Ethernet{SrcMAC: c.srcMAC, DstMAC: c.dstMAC, EthernetType: layers.EthernetTypeIPv6}, ip, routerAlert, header,
		&layers.MLDv2MulticastListenerQueryMessage{
			MaximumResponseCode: uint16(min(q.Patience.Milliseconds(), 32767)), MulticastAddress: net.IPv6unspecified,
		})
}
