package flows

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"kiln/agent/derive"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// MACMappingsKey gives a host a MAC of its own on each physical network. What it routes leaves with
// that, since a physical switch would see a distributed router's MAC move from port to port.
const MACMappingsKey = "ovn-chassis-mac-mappings"

func parseMACMappings(text string) (macs map[string]ether.MAC, faults []string) {
	macs = map[string]ether.MAC{}
	for _, entry := range ether.SplitList(text) {
		network, address, _ := strings.Cut(entry, ":")
		mac, err := ether.ParseMAC(address)
		if err != nil || network == "" || mac.IsZero() || mac.IsMulticast() {
			faults = append(faults, fmt.Sprintf("%s: %q is not a network and a MAC, like physnet:02:00:00:00:00:01", MACMappingsKey, entry))
			continue
		}
		macs[network] = mac
	}
	return macs, faults
}

func (s *Settings) ReadMACMappings(text string) {
	var faults []string
	s.macs, faults = parseMACMappings(text)
	s.Faults = append(s.Faults, faults...)
}

// A routerLink is a distributed router's port on a switch with a physical network.
type routerLink struct {
	onSwitch ovsdb.UUID
	mac      ether.MAC
	// isGateway means that this host alone speaks for the port.
	isGateway bool
}

func (n *Rules) declareChassisMACs() {
	derive.Each(n.ChassisRows, "other chassis's MACs", func(r *derive.Run, id ovsdb.UUID, c sb.Chassis) {
		macs, _ := parseMACMappings(c.OtherConfig().Get(MACMappingsKey)) // its own host reports the faults
		for _, mac := range macs {
			if c.Name() != n.Name {
				n.flowsOf(r, id).add(lflow.TableChassisMAC, 100, fromMAC(nil, mac), do().Resubmit(lflow.TableRouterMAC))
			}
		}
	})
	links := derive.Map(n.Ports, "router on a physical network", func(r *derive.Run, _ ovsdb.UUID, p port) (routerLink, bool) {
		if p.kind != patchPort || n.uplinks.Count(r, p.datapath) == 0 {
			return routerLink{}, false
		}
		id, peer, _ := n.portsByName.First(r, p.peer)
		stations := stationsOf(n.BindingRows.OrZero(r, id))
		if len(stations) == 0 || !n.datapaths.OrZero(r, peer.datapath).isRouter {
			return routerLink{}, false
		}
		return routerLink{onSwitch: p.datapath, mac: stations[0].MAC, isGateway: n.isResident(r, peer.redirect)}, true
	})
	bySwitch := derive.NewIndex(links, func(_ ovsdb.UUID, l routerLink) (ovsdb.UUID, bool) { return l.onSwitch, true })
	// A frame does not say which of a switch's routers it has come from.
	derive.Each(n.localnets, "router's MAC", func(r *derive.Run, id ovsdb.UUID, l localnet) {
		if _, link, exists := bySwitch.First(r, l.datapath); exists && l.kind == localnetPort {
			n.flowsOf(r, id).add(lflow.TableRouterMAC, 100, onDatapath(n.datapaths.OrZero(r, l.datapath).key),
				do().Set(of.EthSrc, of.Number(link.mac.Uint64())))
		}
	})
	derive.EachPair(bySwitch, n.uplinks, "chassis's MAC", func(r *derive.Run, linkID, id ovsdb.UUID) {
		link, l := links.OrZero(r, linkID), n.localnets.OrZero(r, id)
		send, isAttached := n.sendBy(r, id, l)
		if l.mac.IsZero() || link.isGateway || !isAttached {
			return
		}
		match := fromMAC(leaving(n.datapaths.OrZero(r, l.datapath).key, l.key), link.mac)
		n.flowsOf(r, linkID).add(lflow.TableToPhysical, 150, match,
			do().Clone(append(do().Set(of.EthSrc, of.Number(l.mac.Uint64())), send...)))
	})
}

func fromMAC(m of.Match, mac ether.MAC) of.Match { return m.With(of.EthSrc, of.Number(mac.Uint64())) }

// addBridgedRedirect sends to a gateway by the physical network, to its port's MAC.
func (n *Rules) addBridgedRedirect(f flowSet, p port, d datapath) {
	id, distributed, _ := n.portsByName.First(f.run, p.peer)
	_, link, _ := n.portsByName.First(f.run, distributed.peer)
	uplinkID, uplink, hasUplink := n.uplinks.First(f.run, link.datapath)
	stations := stationsOf(n.BindingRows.OrZero(f.run, id))
	if !hasUplink || len(stations) == 0 {
		f.run.Problem("its redirect-type is bridged, and this host has no bridge to its physical network: see ovn-bridge-mappings")
		return
	}
	send, _ := n.sendBy(f.run, uplinkID, uplink)
	// A physical switch drops a frame from and to the same MAC.
	own := uplink.mac
	if own.IsZero() {
		sum := sha256.Sum256([]byte(n.Name))
		own = ether.MAC{sum[0]&^1 | 2, sum[1], sum[2], sum[3], sum[4], sum[5]}
	}
	addressed := do().Set(of.EthSrc, of.Number(own.Uint64())).Set(of.EthDst, of.Number(stations[0].MAC.Uint64())).Set(of.InPort, noInPort)
	f.add(lflow.TableRemoteOutput, 100, leaving(d.key, p.key), do().Clone(append(addressed, send...)))
}
