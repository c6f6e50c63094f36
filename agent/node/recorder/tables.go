package recorder

import (
	"net/netip"

	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// A Program takes flows and meters for the node to install.
type Program struct {
	Flow  func(table of.Table, priority uint16, match of.Match, actions of.Actions)
	Meter func(of.MeterID, of.Meter)
	// IsAnyWatched reports whether any allowed connections are recorded.
	IsAnyWatched func() bool
}

const (
	typeIPv4, typeIPv6, typeARP = 0x0800, 0x86dd, 0x0806
	groupBitOfMAC               = 40
)

var (
	isNew        = of.Match{}.WithBit(of.CTState.Bit(0), true)
	translateBit = of.CTState.Bit(7)
)

func ofType(ethType int) of.Match { return of.Match{}.With(of.EthType, of.Number(ethType)) }

func choose(c class) of.Actions {
	return of.Actions(nil).Load(classBits, of.Number(c)).
		Resubmit(lflow.TableRecordOrigin).Resubmit(lflow.TableRepeats).Resubmit(lflow.TableRecordMeters)
}

// AddFixed adds what every host has.
func (p Program) AddFixed() {
	// A flood would be recorded once for each port that refuses it.
	p.Flow(lflow.TableRecordChoice, 200, of.Match{}.WithBit(egressBit, true).WithBit(of.EthDst.Bit(groupBitOfMAC), true), nil)
	p.Flow(lflow.TableRecordChoice, 100, ofType(typeIPv4).WithBit(dropBit, true), choose(drops))
	p.Flow(lflow.TableRecordChoice, 100, ofType(typeIPv6).WithBit(dropBit, true), choose(drops))
	p.Flow(lflow.TableRecordChoice, 100, both(ofType(typeARP), ofEvent(Insecure)), choose(drops))
	p.Flow(lflow.TableRecordChoice, 50, both(ofEvent(Sent), isNew).WithBit(translateBit, true), choose(dials))
	p.addChatter()
	p.addFixedMeters()
}

// addChatter leaves out what every interface says of its link-local address, even in a network without IPv6. A forged router is recorded.
func (p Program) addChatter() {
	const icmp6, routerAdvertisement = 58, 134
	onLink := ofType(typeIPv6).With(of.IPProto, of.Number(icmp6)).WithPrefix(of.IPv6Dst, netip.MustParsePrefix("ff02::/16"))
	p.Flow(lflow.TableRecordChoice, 160, onLink.With(of.ICMPv6Type, of.Number(routerAdvertisement)).WithBit(dropBit, true), choose(drops))
	for _, source := range []string{"::/128", "fe80::/10"} {
		p.Flow(lflow.TableRecordChoice, 150, onLink.WithPrefix(of.IPv6Src, netip.MustParsePrefix(source)), nil)
	}
}

// AddClusterAddress shows the connections to it that no load balancer takes. The host will reject those, outside the bridge.
func (p Program) AddClusterAddress(address netip.Addr) {
	family, _, destination := of.IPOf(address)
	opens := both(family, both(ofEvent(Sent), isNew)).WithBit(translateBit, false)
	p.Flow(lflow.TableRecordChoice, 50, opens.With(destination, of.Address(address)), choose(dials))
}

// AddWatched has the connections from and to a network recorded.
func (p Program) AddWatched(network netip.Prefix) {
	family, source, destination := of.IPOf(network.Addr())
	opens := both(family, isNew)
	p.Flow(lflow.TableRecordChoice, 90, opens.WithPrefix(source, network), choose(allowed))
	p.Flow(lflow.TableRecordChoice, 90, both(opens, ofEvent(Received)).WithPrefix(destination, network), choose(allowed))
}
