package packetin

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/datapath/lflow"
)

// A stockLog has the lines of ACLs in ovn-controller's form, which Incus and the readers of Neutron's logs parse.
type stockLog struct {
	path  string
	lines uint64
}

// largestLog is where a file makes room for the next, since tenants choose how much is logged.
const largestLog = 64 << 20

// write opens the file each time, so that anyone may rotate it.
func (s *stockLog) write(l lflow.Log, direction string, c cause, frame []byte) error {
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	s.lines++
	_, err = fmt.Fprintf(file, "%s|%05d|acl_log(ovn_pinctrl0)|INFO|name=%q, verdict=%s, severity=%s, direction=%s: %s\n",
		time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), s.lines, cmp.Or(l.Name, "<unnamed>"), cmp.Or(l.Verdict, "<unknown>"),
		l.Severity, direction, describe(c, frame))
	if info, statErr := file.Stat(); statErr == nil && info.Size() > largestLog {
		return os.Rename(s.path, s.path+".1")
	}
	return err
}

// describe spells a packet as Open vSwitch does.
func describe(c cause, frame []byte) string {
	ethType, vlan := binary.BigEndian.Uint16(frame[12:]), "vlan_tci=0x0000"
	packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.DecodeOptions{Lazy: true, NoCopy: true})
	if tag, isTagged := packet.Layer(layers.LayerTypeDot1Q).(*layers.Dot1Q); isTagged {
		ethType, vlan = uint16(tag.Type), fmt.Sprintf("dl_vlan=%d,dl_vlan_pcp=%d", tag.VLANIdentifier, tag.Priority)
	}
	link := fmt.Sprintf("%s,dl_src=%v,dl_dst=%v", vlan, c.srcMAC, c.dstMAC)
	arp, isARP := packet.Layer(layers.LayerTypeARP).(*layers.ARP)
	switch {
	case isARP:
		return fmt.Sprintf("arp,%s,arp_spa=%v,arp_tpa=%v,arp_op=%d,arp_sha=%v,arp_tha=%v", link, net.IP(arp.SourceProtAddress),
			net.IP(arp.DstProtAddress), arp.Operation, net.HardwareAddr(arp.SourceHwAddress), net.HardwareAddr(arp.DstHwAddress))
	case !c.src.IsValid() || ethType != uint16(layers.EthernetTypeIPv4) && ethType != uint16(layers.EthernetTypeIPv6):
		return fmt.Sprintf("%s,dl_type=0x%04x", link, ethType)
	}
	name, addresses, class, ttl := "ip", fmt.Sprintf("nw_src=%v,nw_dst=%v", c.src, c.dst), c.whole[1], c.whole[8]
	fragment := binary.BigEndian.Uint16(c.whole[6:])
	hasMore, isLater := fragment&0x2000 != 0, fragment&0x1fff != 0
	if c.src.Is6() {
		first := binary.BigEndian.Uint32(c.whole)
		name, class, ttl = "ipv6", byte(first>>20), c.whole[7]
		addresses = fmt.Sprintf("ipv6_src=%v,ipv6_dst=%v,ipv6_label=0x%05x", c.src, c.dst, first&0xfffff)
		header, isFragment := packet.Layer(layers.LayerTypeIPv6Fragment).(*layers.IPv6Fragment)
		hasMore, isLater = isFragment, isFragment && header.FragmentOffset != 0
	}
	if known := protocolNames[c.protocol]; known != "" && c.src.Is6() {
		name = known + "6"
	} else if known != "" {
		name = known
	} else {
		addresses += fmt.Sprintf(",nw_proto=%d", c.protocol)
	}
	text := fmt.Sprintf("%s,%s,%s,nw_tos=%d,nw_ecn=%d,nw_ttl=%d,nw_frag=", name, link, addresses, class&^3, class&3, ttl)
	switch {
	case isLater:
		return text + "later"
	case hasMore:
		return text + "first" + describeTransport(c)
	}
	return text + "no" + describeTransport(c)
}

var protocolNames = map[layers.IPProtocol]string{
	layers.IPProtocolTCP: "tcp", layers.IPProtocolUDP: "udp", layers.IPProtocolSCTP: "sctp",
	layers.IPProtocolICMPv4: "icmp", layers.IPProtocolICMPv6: "icmp",
}

func describeTransport(c cause) string {
	const flagsAt = 13
	switch name := protocolNames[c.protocol]; {
	case name == "" || len(c.payload) < 4:
		return ""
	case name == "icmp":
		return fmt.Sprintf(",icmp_type=%d,icmp_code=%d", c.payload[0], c.payload[1])
	}
	ports := fmt.Sprintf(",tp_src=%d,tp_dst=%d", binary.BigEndian.Uint16(c.payload), binary.BigEndian.Uint16(c.payload[2:]))
	if c.protocol != layers.IPProtocolTCP || len(c.payload) <= flagsAt {
		return ports
	}
	var flags []string
	for bit, name := range []string{"fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"} {
		if c.payload[flagsAt]>>bit&1 != 0 {
			flags = append(flags, name)
		}
	}
	return ports + ",tcp_flags=" + cmp.Or(strings.Join(flags, "|"), "0")
}
