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
}

// listener keeps these packets from the queue of those that wait for an answer, such as ARP and DHCP.
const listener = 1

// The userdata says whether the sender shares its meter with others.
var ownMeter, sharedMeter = []byte{0}, []byte{1}

// In packets a second. Each meter takes a burst of twice its rate.
const portRate, loudRate = 100, 100

var sharedRates = [classCount]uint32{drops: 400, allowed: 400, dials: 200}

// The meters are above those of logical flows. Each class has a run of shared ones: for private
// addresses by their last bits, for all other addresses, and for loud senders.
const (
	firstSharedMeter, firstPortMeter = 0x10000, 0x20000
	bucketBits                       = 2
	publicBucket                     = 1 << bucketBits
	firstLoudBucket, loudBuckets     = publicBucket + 1, 4
	bucketsOfClass                   = firstLoudBucket + loudBuckets
)

func bucket(c class, n int) of.MeterID {
	return of.MeterID(firstSharedMeter + int(c)*bucketsOfClass + n)
}

func classOfMeter(id of.MeterID) (_ class, isOurs bool) {
	if id >= firstPortMeter {
		return class(id % 2), true
	}
	return class((id - firstSharedMeter) / bucketsOfClass), id >= firstSharedMeter && id < bucket(classCount, 0)
}

func limit(rate uint32) of.Meter { return of.Limit(true, of.Band{Rate: rate, Burst: 2 * rate}) }

// A flood with forged sources comes mostly from outside these, and so leaves the meters of other hosts' workloads alone.
var privateNetworks = []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"}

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
	return of.Actions(nil).Load(classBits, of.Number(c)).Resubmit(lflow.TableRepeats).Resubmit(lflow.TableRecordMeters)
}

// AddFixed adds what every host has.
func (p Program) AddFixed() {
	// A flood would be recorded once for each port that refuses it.
	p.Flow(lflow.TableRecordChoice, 200, of.Match{}.WithBit(egressBit, true).WithBit(of.EthDst.Bit(groupBitOfMAC), true), nil)
	p.Flow(lflow.TableRecordChoice, 100, ofType(typeIPv4).WithBit(dropBit, true), choose(drops))
	p.Flow(lflow.TableRecordChoice, 100, ofType(typeIPv6).WithBit(dropBit, true), choose(drops))
	p.Flow(lflow.TableRecordChoice, 100, both(ofType(typeARP), ofEvent(Insecure)), choose(drops))
	p.Flow(lflow.TableRecordChoice, 50, both(ofEvent(Sent), isNew).WithBit(translateBit, true), choose(dials))
	p.Flow(lflow.TableRecordMeters, 200, of.Match{}.WithBit(takenBit, true), nil)
	p.addChatter()
	for c := range classCount {
		p.addBuckets(c)
	}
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

func (p Program) addBuckets(c class) {
	send := func(n int) of.Actions { return of.Actions(nil).Report(listener, sharedMeter, bucket(c, n)) }
	for n := range firstLoudBucket {
		p.Meter(bucket(c, n), limit(sharedRates[c]))
	}
	for n := range loudBuckets {
		p.Meter(bucket(c, firstLoudBucket+n), limit(loudRate))
	}
	p.Flow(lflow.TableRecordMeters, 10, ofClass(c), send(publicBucket))
	for _, text := range privateNetworks {
		network := netip.MustParsePrefix(text)
		family, source, _ := of.IPOf(network.Addr())
		for n := range publicBucket {
			match := both(family, ofClass(c)).WithPrefix(source, network).WithMasked(source, of.Number(n), of.Ones(bucketBits))
			p.Flow(lflow.TableRecordMeters, 50, match, send(n))
		}
	}
}

// AddPort gives a port of this host meters of its own. They go by its conntrack zone, which lasts through a restart.
func (p Program) AddPort(datapath, key uint32, zone uint16, isAnyWatched bool) {
	from := of.Match{}.With(lflow.DatapathField, of.Number(datapath)).With(lflow.InportField, of.Number(key))
	add := func(c class) {
		id := firstPortMeter + 2*of.MeterID(zone) + of.MeterID(c)
		p.Meter(id, limit(portRate))
		p.Flow(lflow.TableRecordMeters, 100, both(from, ofClass(c)), of.Actions(nil).Report(listener, ownMeter, id))
	}
	add(drops)
	if isAnyWatched {
		add(allowed)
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
