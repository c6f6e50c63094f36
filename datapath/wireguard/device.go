package wireguard

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kiln/datapath/nft"
)

// repairInterval bounds how long a part stays away that someone else has removed.
const repairInterval = 2 * time.Second

// Config is what is wanted of the host, apart from the peers.
type Config struct {
	// Stage is not Off: for that, there is Remove.
	Stage      Stage
	PrivateKey Key
	// Ports are the UDP ports of the tunnels, and IsOverIPv6 says which endpoints those have.
	Ports      []uint16
	IsOverIPv6 bool
}

func (c Config) equal(other Config) bool {
	return c.Stage == other.Stage && c.PrivateKey == other.PrivateKey && c.IsOverIPv6 == other.IsOverIPv6 &&
		slices.Equal(c.Ports, other.Ports)
}

// A Device keeps the kernel as it is wanted. It is for one goroutine.
type Device struct {
	peers
	table    *nft.Table
	applied  Config
	repairAt time.Time
	failure  error
}

// NewDevice changes nothing yet.
func NewDevice() *Device { return &Device{peers: newPeers(), table: nft.NewTable(Table)} }

// Close leaves the kernel as it is.
func (d *Device) Close() { d.table.Close() }

// Due returns when Sync next has work, unless something changes.
func (d *Device) Due() time.Time {
	if !d.checkAt.IsZero() && d.checkAt.Before(d.repairAt) {
		return d.checkAt
	}
	return d.repairAt
}

// Sync writes what has changed, and now and then repairs what others have. It does all that it can, so
// a host without a device still drops what would go in clear. It removes peers only if hasAllPeers is set.
func (d *Device) Sync(c Config, hasAllPeers bool) error {
	if !c.equal(d.applied) || !time.Now().Before(d.repairAt) {
		d.failure = d.repair(c, hasAllPeers)
		d.applied = c
		d.repairAt = time.Now().Add(repairInterval)
	} else if d.failure == nil {
		d.failure = d.syncPeers(c.PrivateKey, hasAllPeers)
	}
	if d.failure != nil {
		d.checkAt = time.Time{}
	}
	return d.failure
}

// repair opens each way before it closes the other.
func (d *Device) repair(c Config, hasAllPeers bool) error {
	link, err := repairLink()
	if link != 0 {
		err = errors.Join(err, d.repairPeers(c.PrivateKey, hasAllPeers))
	}
	family := familyOf(c.IsOverIPv6)
	err = errors.Join(err, fillTable(family, link))
	if c.Stage < Sending {
		return errors.Join(err, d.guard(c), steer(netlink.FAMILY_V4, nil), steer(netlink.FAMILY_V6, nil))
	}
	return errors.Join(err, steer(family, c.Ports), d.guard(c), steer(familyOf(!c.IsOverIPv6), nil))
}

// dropQuotes is for the host's ICMP errors about a tunnel packet, which carry its beginning as it is once decrypted.
func dropQuotes(port uint16) (rules []nft.Rule) {
	// The offsets count from the ICMP header, after which comes the quoted packet.
	for _, icmp := range []struct {
		protocol uint8
		errors   []byte
		atUDP    uint32
	}{
		{protocol: unix.IPPROTO_ICMP, errors: []byte{3, 11, 12}, atUDP: 8 + 20},
		{protocol: unix.IPPROTO_ICMPV6, errors: []byte{1, 2, 3, 4}, atUDP: 8 + 40},
		// A first fragment has a further header.
		{protocol: unix.IPPROTO_ICMPV6, errors: []byte{3}, atUDP: 8 + 40 + 8},
	} {
		for _, kind := range icmp.errors {
			rules = append(rules, nft.Rule{
				nft.Protocol(icmp.protocol), nft.Carries(0, kind), nft.Not(nft.Out("lo")),
				nft.Carries(icmp.atUDP+2, binary.BigEndian.AppendUint16(nil, port)...), nft.Drop,
			})
		}
	}
	return rules
}

// guard drops tunnel packets in clear, in both IP families. No other table's accept can overrule that.
func (d *Device) guard(c Config) error {
	if c.Stage == d.applied.Stage && slices.Equal(c.Ports, d.applied.Ports) {
		return d.table.Sync()
	}
	isUDP := nft.Protocol(unix.IPPROTO_UDP)
	in := nft.Content{Hook: nft.Hook{At: nft.Input}}
	out := nft.Content{Hook: nft.Hook{At: nft.Output}}
	for _, port := range c.Ports {
		out.Rules = append(out.Rules, dropQuotes(port)...)
		if c.Stage >= Sending {
			out.Rules = append(out.Rules, nft.Rule{isUDP, nft.ToPort(port), nft.Not(nft.Out(Link)), nft.Drop})
		}
		if c.Stage == On {
			in.Rules = append(in.Rules, nft.Rule{isUDP, nft.ToPort(port), nft.Not(nft.In(Link)), nft.Drop})
		}
	}
	d.table.Put(nft.Item{Chain: "input"}, in, true)
	d.table.Put(nft.Item{Chain: "output"}, out, true)
	return d.table.Sync()
}
