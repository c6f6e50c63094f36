package packetin

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/agent/wait"
	"kiln/datapath/ether"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// HealthCheck probes a backend behind a port of this host.
type HealthCheck struct {
	Port
	Protocol            of.Protocol
	Backend             netip.AddrPort
	Source              netip.Addr
	MAC, SourceMAC      ether.MAC
	Interval, Timeout   time.Duration
	Successes, Failures int
}

type probeKey struct {
	Port
	protocol layers.IPProtocol
	backend  netip.AddrPort
}

func (s *Service) checkHealth(ctx context.Context, row ovsdb.UUID, h HealthCheck) {
	key := probeKey{h.Port, layers.IPProtocol(h.Protocol), h.Backend}
	answers := make(chan cause, 4)
	s.probes.Put(key, answers, true)
	defer s.probes.Put(key, nil, false)
	defer s.HealthStatus.put(row, nil)
	for successes, failures := 0, 0; ; {
		next := time.Now().Add(h.Interval)
		switch healthy := s.probe(ctx, h, answers); {
		case ctx.Err() != nil:
			return
		case s.conn.Load() == nil: // nothing was sent
		case healthy:
			successes, failures = successes+1, 0
			if successes == h.Successes {
				s.HealthStatus.put(row, new(sb.ServiceMonitorStatusOnline))
			}
		default:
			successes, failures = 0, failures+1
			if failures == h.Failures {
				s.HealthStatus.put(row, new(sb.ServiceMonitorStatusOffline))
			}
		}
		wait.Pause(ctx, time.Until(next))
	}
}

// probe takes silence for health in UDP, where only a closed port must answer.
func (s *Service) probe(ctx context.Context, h HealthCheck, answers <-chan cause) (healthy bool) {
	for range len(answers) {
		<-answers
	}
	c := between(h.SourceMAC, h.Source, h.MAC, h.Backend.Addr())
	send := s.sender(leaving(h.Port))
	syn := &layers.TCP{
		SrcPort: layers.TCPPort(49152 + rand.N(1<<14)), DstPort: layers.TCPPort(h.Backend.Port()), SYN: true, Seq: rand.Uint32(),
		Window: 65535,
	}
	if h.Protocol == of.UDP {
		send(c.refill(layers.UDP{SrcPort: layers.UDPPort(syn.SrcPort), DstPort: layers.UDPPort(syn.DstPort)}, nil))
	} else {
		send(c.build(layers.IPProtocolTCP, syn))
	}
	for timeout := time.After(h.Timeout); ; {
		select {
		case answer := <-answers:
			var tcp layers.TCP
			if h.Protocol == of.UDP {
				return false
			} else if tcp.DecodeFromBytes(answer.payload, gopacket.NilDecodeFeedback) == nil && tcp.DstPort == syn.SrcPort {
				send(c.build(layers.IPProtocolTCP, &layers.TCP{SrcPort: syn.SrcPort, DstPort: syn.DstPort, RST: true, Seq: syn.Seq + 1}))
				return tcp.SYN && tcp.ACK
			}
		case <-timeout:
			return h.Protocol == of.UDP
		case <-ctx.Done():
			return false
		}
	}
}

func (s *Service) passToProbe(from Port, c cause) error {
	const icmpHeader = 8
	key := probeKey{Port: from, protocol: layers.IPProtocolTCP}
	switch {
	case c.protocol == layers.IPProtocolTCP && len(c.payload) >= 2:
		key.backend = netip.AddrPortFrom(c.src, binary.BigEndian.Uint16(c.payload))
	case len(c.payload) > icmpHeader:
		quoted := decode(append(make([]byte, ethernetHeader), c.payload[icmpHeader:]...))
		if len(quoted.payload) < 4 {
			return errMalformed
		}
		key.protocol = quoted.protocol
		key.backend = netip.AddrPortFrom(quoted.dst, binary.BigEndian.Uint16(quoted.payload[2:]))
	}
	if answers, ok := s.probes.get(key); !ok || !offerTo(answers, c) {
		return errMalformed
	}
	return nil
}
