package reach

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"

	"kiln/agent/reach/bdd"
	of "kiln/datapath/openflow"
)

// nameNetworks makes no holes for the network's own addresses. isWhole means all that are outside.
func (w *walk) nameNetworks(addresses set, a address) (text string, networks []string, isWhole bool) {
	v, outside := a.plain, w.listedOutside(a)
	wanted, unwanted := w.And(addresses, outside), w.Minus(outside, addresses)
	everything := netip.PrefixFrom(w.address(of.Value{}), 0)
	if wanted == bdd.Empty {
		networks = w.cover(addresses, w.Minus(bdd.All, addresses), v, everything)
		return Shorten(networks), networks, false
	}
	if unwanted == bdd.Empty {
		return "outside", []string{everything.String()}, true
	}
	networks = w.cover(wanted, unwanted, v, everything)
	if others := w.cover(unwanted, wanted, v, everything); len(others) < len(networks) {
		return "outside but " + Shorten(others), networks, false
	}
	return Shorten(networks), networks, false
}

func (w *walk) listedOutside(a address) set {
	addresses, isKnown := w.listedOutsides[a]
	if !isKnown {
		addresses = w.listed(w.outside(a), a)
		w.listedOutsides[a] = addresses
	}
	return addresses
}

func (w *walk) plainly(v bdd.Variable, network netip.Prefix) set {
	return w.Masked(v, of.Address(network.Addr()), of.PrefixMask(network.Bits(), v.Width))
}

// cover returns few and narrow networks within one, which have all wanted addresses and no unwanted one.
func (w *walk) cover(wanted, unwanted set, v bdd.Variable, network netip.Prefix) []string {
	within := w.plainly(v, network)
	if !w.Meet(wanted, within) {
		return nil
	} else if network.IsSingleIP() {
		return []string{network.Addr().String()}
	}
	low := netip.PrefixFrom(network.Addr(), network.Bits()+1)
	high := netip.PrefixFrom(w.address(of.Address(network.Addr()).Or(of.Ones(1).Shl(w.bits-low.Bits()))), low.Bits())
	if !w.Meet(unwanted, within) && w.Meet(wanted, w.plainly(v, low)) && w.Meet(wanted, w.plainly(v, high)) {
		return []string{network.String()}
	}
	return append(w.cover(wanted, unwanted, v, low), w.cover(wanted, unwanted, v, high)...)
}

// namePorts lists the others if that is shorter. So all ports are all but none.
func (w *walk) namePorts(ports set) (list []string, except bool) {
	list = w.listPorts(ports)
	if others := w.listPorts(w.Minus(w.allPorts(w.family), ports)); len(others) < len(list) {
		return others, true
	}
	return list, false
}

func (w *walk) listPorts(ports set) []string {
	list := []string{}
	all := w.allPorts(w.family)
	for protocols := range w.Spans(ports, protocolVariable) {
		for n := protocols.First.Lo; n <= protocols.Last.Lo; n++ {
			name := of.Protocol(n).String()
			if isICMP(uint8(n)) {
				name = "icmp"
			}
			if protocols.Rest == w.At(all, protocolVariable, of.Number(n)) {
				list = append(list, cmp.Or(name, fmt.Sprint("protocol ", n)))
				continue
			}
			for span := range w.Spans(protocols.Rest, portVariable) {
				list = append(list, name+"/"+namePortRange(uint8(n), span.First.Lo, span.Last.Lo))
			}
		}
	}
	return list
}

// namePortRange writes ICMP as its type, or as TYPE:CODE.
func namePortRange(protocol uint8, first, last uint64) string {
	switch {
	case !isICMP(protocol):
		return nameRange(first, last)
	case first&0xff == 0 && last&0xff == 0xff:
		return nameRange(first>>8, last>>8)
	case first == last:
		return fmt.Sprintf("%d:%d", first>>8, first&0xff)
	}
	return fmt.Sprintf("%d:%d-%d:%d", first>>8, first&0xff, last>>8, last&0xff)
}

func nameRange(first, last uint64) string {
	if first == last {
		return strconv.FormatUint(first, 10)
	}
	return fmt.Sprintf("%d-%d", first, last)
}
