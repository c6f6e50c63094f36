package bfd

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// oneHop is the time to live by which a packet proves to come from a neighbour.
const oneHop = 255

// Host runs sessions on the host's own addresses. It holds the port only while it has
// any. Its methods are for one goroutine, and its zero value is ready.
type Host struct {
	listener *net.UDPConn
	workers  sync.WaitGroup
	stops    map[netip.Addr]context.CancelFunc

	mu      sync.Mutex
	inboxes map[netip.Addr]chan Packet
}

// Start starts a session with a neighbour, unless there is one.
func (h *Host) Start(ctx context.Context, peer netip.Addr, report func(isUp bool)) error {
	if h.stops[peer] != nil {
		return nil
	}
	sender, err := openSender(peer)
	if err != nil {
		return fmt.Errorf("BFD: %w", err)
	}
	if h.listener == nil {
		if err := h.listen(); err != nil {
			return errors.Join(fmt.Errorf("BFD: %w", err), sender.Close())
		}
	}
	const interval = 300 * time.Millisecond
	// The same discriminator after a restart lets the peer keep its session.
	settings := Settings{Discriminator: crc32.ChecksumIEEE(peer.AsSlice()) | 1, MinTx: interval, MinRx: interval, Multiplier: 3}
	inbox := make(chan Packet, 4)
	h.mu.Lock()
	h.inboxes[peer] = inbox
	h.mu.Unlock()
	ctx, h.stops[peer] = context.WithCancel(ctx)
	h.workers.Go(func() {
		defer sender.Close()
		settings.Run(ctx, inbox, func(p *Packet) {
			if buffer := gopacket.NewSerializeBuffer(); p.SerializeTo(buffer, gopacket.SerializeOptions{}) == nil {
				_, _ = sender.WriteToUDPAddrPort(buffer.Bytes(), netip.AddrPortFrom(peer, Port)) // the peer notices
			}
		}, func(state layers.BFDState) { report(state == layers.BFDStateUp) })
	})
	return nil
}

// Keep ends the sessions that are not wanted.
func (h *Host) Keep(isWanted func(netip.Addr) bool) {
	for peer, stop := range h.stops {
		if !isWanted(peer) {
			stop()
			delete(h.stops, peer)
			h.mu.Lock()
			delete(h.inboxes, peer)
			h.mu.Unlock()
		}
	}
	if len(h.stops) == 0 && h.listener != nil {
		h.listener.Close()
		h.workers.Wait()
		h.listener = nil
	}
}

func openSender(peer netip.Addr) (conn *net.UDPConn, err error) {
	const firstPort, ports, attempts = 49152, 1 << 14, 20
	network := "udp6"
	if peer.Is4() {
		network = "udp4"
	}
	for range attempts {
		if conn, err = net.ListenUDP(network, &net.UDPAddr{Port: firstPort + rand.N(ports)}); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if err != nil {
		return nil, err
	} else if peer.Is4() {
		return conn, ipv4.NewConn(conn).SetTTL(oneHop)
	}
	return conn, ipv6.NewConn(conn).SetHopLimit(oneHop)
}

func (h *Host) listen() error {
	listener, err := net.ListenUDP("udp", &net.UDPAddr{Port: Port})
	if err != nil {
		return err
	}
	// A host may lack either IP family.
	_ = ipv4.NewPacketConn(listener).SetControlMessage(ipv4.FlagTTL, true)
	_ = ipv6.NewPacketConn(listener).SetControlMessage(ipv6.FlagHopLimit, true)
	h.listener, h.stops, h.inboxes = listener, map[netip.Addr]context.CancelFunc{}, map[netip.Addr]chan Packet{}
	h.workers.Go(func() {
		for payload, control := make([]byte, 128), make([]byte, 128); ; {
			size, controlSize, _, from, err := listener.ReadMsgUDPAddrPort(payload, control)
			if err != nil {
				return
			}
			var v4 ipv4.ControlMessage
			var v6 ipv6.ControlMessage
			_ = v4.Parse(control[:controlSize])
			_ = v6.Parse(control[:controlSize])
			h.mu.Lock()
			inbox := h.inboxes[from.Addr().Unmap()]
			h.mu.Unlock()
			if p, ok := Parse(payload[:size]); ok && max(v4.TTL, v6.HopLimit) == oneHop {
				select {
				case inbox <- p:
				default:
				}
			}
		}
	})
	return nil
}
