package packetin

import (
	"net/netip"
	"time"

	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

const (
	maxUnresolved   = 1000
	heldPackets     = 4 // for each next hop
	resolvePatience = 10 * time.Second
	// solicitPause keeps a stream of packets from becoming a stream of floods.
	solicitPause = 200 * time.Millisecond
)

// waiters are the packets for one next hop.
type waiters struct {
	packets   []of.PacketIn
	solicited time.Time
}

func (s *Service) nextHopOf(service lflow.Service, p *of.PacketIn) Neighbor {
	wide := p.Get(of.XXReg(0)).Bytes()
	hop := Neighbor{portOf(p, lflow.OutportField), netip.AddrFrom16(wide)}
	if b, _ := s.Bindings.get(hop.Port); b.StandsFor != 0 {
		hop.Key = b.StandsFor
	}
	if service == lflow.ServiceARP {
		hop.IP = netip.AddrFrom4([4]byte(wide[:4]))
	}
	return hop
}

// hold keeps a packet until its next hop is known, and says whether to ask for it.
func (s *Service) hold(conn bridge, hop Neighbor, p of.PacketIn) (ask bool) {
	if mac, ok := s.Neighbors.get(hop); ok { // the packet only just missed the flow
		resume(conn, p, mac)
		return false
	}
	w := s.waiting[hop]
	if w == nil {
		w = new(waiters)
		if len(s.waiting) >= maxUnresolved {
			return true
		}
		s.waiting[hop] = w
	}
	w.packets = append(w.packets, p)
	if len(w.packets) > heldPackets {
		w.packets = w.packets[1:]
		s.dropped.Add(1)
	}
	ask = time.Since(w.solicited) >= solicitPause
	if ask {
		w.solicited = time.Now()
	}
	return ask
}

func (s *Service) release(conn bridge) {
	for hop, w := range s.waiting {
		if mac, ok := s.Neighbors.get(hop); ok {
			for _, p := range w.packets {
				resume(conn, p, mac)
			}
		} else if time.Since(w.solicited) < resolvePatience {
			continue
		}
		delete(s.waiting, hop)
	}
}

func resume(conn bridge, p of.PacketIn, to ether.MAC) {
	copy(p.Packet, to[:])
	_ = conn.Resume(p) // a failed connection ends the service's loop
}
