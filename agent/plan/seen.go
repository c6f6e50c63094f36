package plan

import (
	"net/netip"
	"strconv"

	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/agent/reach"
	of "kiln/datapath/openflow"
)

// MarkSeen counts in each group the records that it has: for one that closes those that were allowed, and for one that opens the drops.
func (p *Plan) MarkSeen(records []observe.Record) {
	for _, r := range records {
		groups := p.Opens
		if r.Verdict == observe.Allowed {
			groups = p.Closes
		}
		for i := range groups {
			if Has(&groups[i], r) {
				groups[i].Seen += int(r.Count)
			}
		}
	}
}

var icmpNumbers = map[string]uint8{"icmp": 1, "icmp6": 58}

// Has reports whether a record is of one of a group's connections. ICMP counts as a ping.
func Has(g *reach.Group, r observe.Record) bool {
	const echo4, echo6 = 8, 128
	c := reach.Connection{From: endOf(r.From), To: endOf(r.To), Source: netip.AddrPortFrom(r.From.Address, r.From.Port)}
	dialled := r.To
	if r.Service.Address.IsValid() {
		dialled = r.Service
	}
	number, _ := strconv.ParseUint(r.Protocol, 10, 8)
	c.Protocol = max(uint8(number), uint8(of.ProtocolNamed(r.Protocol)), icmpNumbers[r.Protocol])
	c.Dialled = netip.AddrPortFrom(dialled.Address, dialled.Port)
	switch r.Protocol {
	case "icmp":
		c.Dialled = netip.AddrPortFrom(dialled.Address, echo4)
	case "icmp6":
		c.Dialled = netip.AddrPortFrom(dialled.Address, echo6)
	}
	return g.Has(c, "")
}

func endOf(e observe.End) reach.End {
	if e.Kind == "" {
		return reach.End{Kind: reach.KindOutside}
	}
	return reach.End{Kind: objects.Kind(e.Kind), Namespace: e.Namespace, Name: e.Name}
}
