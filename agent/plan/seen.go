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
		dialled := r.To
		if r.Service.Address.IsValid() {
			dialled = r.Service
		}
		c, isIP := ConnectionOf(r, dialled)
		// No record says what a client outside has dialled, so any way between its ends may be the one in use.
		anyWay := c
		anyWay.Dialled = netip.AddrPort{}
		isUnknown := !r.Service.Address.IsValid() && (c.From.Kind == reach.KindOutside || c.From.Kind == objects.KindNode)
		for i := range groups {
			mayHave := isUnknown && len(groups[i].Via) > 0 && groups[i].Has(anyWay, "")
			if isIP && (mayHave || groups[i].Has(c, "")) {
				groups[i].Seen += int(r.Count)
			}
		}
	}
}

// ConnectionOf returns a record's, as dialled at its Service or at its destination. ICMP counts as a ping.
func ConnectionOf(r observe.Record, dialled observe.End) (_ reach.Connection, isIP bool) {
	const icmp4, echo4, icmp6, echo6 = 1, 8, 58, 128
	protocol, port := uint8(of.ProtocolNamed(r.Protocol)), dialled.Port
	switch {
	case r.Protocol == "icmp":
		protocol, port = icmp4, echo4
	case r.Protocol == "icmp6":
		protocol, port = icmp6, echo6
	case protocol == 0:
		number, err := strconv.ParseUint(r.Protocol, 10, 8)
		if err != nil {
			return reach.Connection{}, false
		}
		protocol, port = uint8(number), 0
	}
	return reach.Connection{
		From: endOf(r.From), To: endOf(r.To), Protocol: protocol,
		Source: netip.AddrPortFrom(r.From.Address, r.From.Port), Dialled: netip.AddrPortFrom(dialled.Address, port),
	}, true
}

func endOf(e observe.End) reach.End {
	if e.Kind == "" {
		return reach.End{Kind: reach.KindOutside}
	}
	return reach.End{Kind: objects.Kind(e.Kind), Namespace: e.Namespace, Name: e.Name}
}
