package vswitch

import (
	"context"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// A UDPFlow is a tracked one. Reached differs from Dialled if the destination is translated.
type UDPFlow struct {
	Dialled, Reached netip.AddrPort
	Mark             uint32
}

var udpEntry = regexp.MustCompile(`^udp,orig=\(src=[^,]+,dst=([^,]+),sport=\d+,dport=(\d+)\),` +
	`reply=\(src=([^,]+),dst=[^,]+,sport=(\d+),dport=\d+\)(?:.*,mark=(\d+))?`)

// UDPFlows returns those of all zones.
func (c Conntrack) UDPFlows(ctx context.Context) (flows []UDPFlow, _ error) {
	endpoint := func(address, port string) netip.AddrPort {
		ip, _ := netip.ParseAddr(address)
		number, _ := strconv.ParseUint(port, 10, 16)
		return netip.AddrPortFrom(ip, uint16(number))
	}
	answer, err := c.command(ctx, "dpctl/dump-conntrack")
	for line := range strings.Lines(answer) {
		if parts := udpEntry.FindStringSubmatch(line); parts != nil {
			mark, _ := strconv.ParseUint(parts[5], 10, 32)
			flows = append(flows, UDPFlow{Dialled: endpoint(parts[1], parts[2]), Reached: endpoint(parts[3], parts[4]), Mark: uint32(mark)})
		}
	}
	return flows, err
}
