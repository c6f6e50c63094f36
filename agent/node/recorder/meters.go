package recorder

import (
	"net/netip"

	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// An origin is where a packet has entered the bridge, which its sender cannot choose. For a port of this host that is the port's
// conntrack zone. For a tunnel it is the other host's Lane, above the key of the datapath to which that host has sent it.
type origin uint32

// hostOrigin is that of the packets which the host's own rules drop. It is beyond every zone.
const hostOrigin origin = 1 << 16

// A Lane stands for another host. It is from 1 to Lanes.
type Lane uint16

// Lanes bounds the meters of one datapath.
const Lanes = 128

var laneBits = of.Subfield{Field: originField, Offset: 24, Width: 8}

func (o origin) match(c class) of.Match { return ofClass(c).With(originField, of.Number(o)) }

// listener keeps these packets from the queue of those that wait for an answer, such as ARP and DHCP.
const listener = 1

// A metering is the userdata of a copy, and says whose its meter is.
type metering uint8

const (
	// ofWorkload is the meter of an origin with one sender.
	ofWorkload metering = iota
	// shared is that of an origin with many, and apart is one that a loud sender among those has been moved to.
	shared
	apart
)

func (m metering) report(id of.MeterID) of.Actions {
	return of.Actions(nil).Report(listener, []byte{byte(m)}, id)
}

// In packets a second. Each meter takes a burst of twice its rate.
const senderRate, sharedRate = 100, 400

func limit(rate uint32) of.Meter { return of.Limit(true, of.Band{Rate: rate, Burst: 2 * rate}) }

// A meterKind is the highest part of a meter's id, and puts that above those of logical flows.
type meterKind uint32

const (
	portMeter meterKind = iota + 1
	privateMeter
	laneMeter
	apartMeter
	// strayMeter is for packets without an origin, such as those that the agent has made.
	strayMeter
)

const kindOffset, classWidth = 28, 2

// id takes a number of up to 26 bits.
func (k meterKind) id(c class, number uint32) of.MeterID {
	return of.MeterID(uint32(k)<<kindOffset | number<<classWidth | uint32(c))
}

func classOfMeter(id of.MeterID) (_ class, isOurs bool) {
	c := class(id % (1 << classWidth))
	return c, id>>kindOffset != 0 && c < classCount
}

func (p Program) addMetered(priority uint16, match of.Match, m metering, id of.MeterID) {
	rate := uint32(senderRate)
	if m == shared {
		rate = sharedRate
	}
	p.Meter(id, limit(rate))
	p.Flow(lflow.TableRecordMeters, priority, match, m.report(id))
}

func (p Program) addFixedMeters() {
	zone := of.Subfield{Field: originField, Width: lflow.OriginBits.Width}
	p.Flow(lflow.TableRecordOrigin, 0, nil, of.Actions(nil).Set(originField, of.Value{}).Copy(zone, lflow.OriginBits))
	p.Flow(lflow.TableRecordMeters, 200, of.Match{}.WithBit(takenBit, true), nil)
	for c := range classCount {
		p.addMetered(10, ofClass(c), shared, strayMeter.id(c, 0))
		for n := range uint32(mostApart) {
			p.Meter(apartMeter.id(c, n), limit(senderRate))
		}
	}
}

func (p Program) classes(always ...class) []class {
	if p.IsAnyWatched() {
		return append(always, allowed)
	}
	return always
}

// AddWorkload gives a port of this host meters of its own. They go by its conntrack zone, which lasts through a restart.
func (p Program) AddWorkload(zone uint16) {
	for _, c := range p.classes(drops, dials) {
		p.addMetered(100, origin(zone).match(c), ofWorkload, portMeter.id(c, uint32(zone)))
	}
}

// A flood from outside with forged sources is mostly not from these.
var privateNetworks = []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"}

// AddEntrance is AddWorkload for a port by which many send: the host's own, or one to a physical network.
func (p Program) AddEntrance(zone uint16) {
	for _, c := range p.classes(drops, dials) {
		from := origin(zone).match(c)
		p.addMetered(100, from, shared, portMeter.id(c, uint32(zone)))
		private := privateMeter.id(c, uint32(zone))
		p.Meter(private, limit(sharedRate))
		for _, text := range privateNetworks {
			network := netip.MustParsePrefix(text)
			family, source, _ := of.IPOf(network.Addr())
			p.Flow(lflow.TableRecordMeters, 110, both(from, family).WithPrefix(source, network), shared.report(private))
		}
	}
}

// AddPeer gives an origin to the packets of a tunnel. Its id has the datapath's key in so many bits.
func (p Program) AddPeer(tunnel of.Match, keyBits int, lane Lane) {
	to, from := of.Subfield{Field: originField, Width: keyBits}, of.Subfield{Field: of.TunnelID, Width: keyBits}
	p.Flow(lflow.TableRecordOrigin, 100, tunnel, of.Actions(nil).Set(originField, of.Number(lane).Shl(laneBits.Offset)).Copy(to, from))
}

// AddLane adds the meters of what another host sends to a datapath. They go by one of the datapath's conntrack zones.
func (p Program) AddLane(lane Lane, datapath uint32, zone uint16) {
	from := origin(uint32(lane)<<laneBits.Offset | datapath)
	for _, c := range p.classes(drops) {
		p.addMetered(100, from.match(c), shared, laneMeter.id(c, uint32(zone)<<laneBits.Width|uint32(lane)))
	}
}
