package lab

import (
	"bytes"
	"errors"
	"fmt"
	"net"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"

	"kiln/agent/node/reserved"
	"kiln/datapath/wireguard"
)

// A Tap sees all that crosses the underlay.
type Tap struct {
	lab *Lab
	fd  int
}

// A Capture counts frames.
type Capture struct {
	// Clear are of Geneve or VXLAN, and Encrypted of WireGuard.
	Clear, Encrypted, Fragments int
	// Readable have an answer of Serve in them.
	Readable int
}

// Tap sees what crosses from now on.
func (l *Lab) Tap() *Tap {
	l.t.Helper()
	const everyProtocol, room = unix.ETH_P_ALL << 8, 1 << 28 // in network order
	t := &Tap{lab: l}
	l.Check(l.fabric.Do(func() error {
		bridge, err := net.InterfaceByName("underlay")
		if err != nil {
			return err
		}
		t.fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		l.t.Cleanup(func() { unix.Close(t.fd) })
		promiscuous := &unix.PacketMreq{Ifindex: int32(bridge.Index), Type: unix.PACKET_MR_PROMISC}
		return errors.Join(
			unix.SetsockoptInt(t.fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, room),
			unix.SetsockoptPacketMreq(t.fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, promiscuous),
			unix.Bind(t.fd, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: bridge.Index}))
	}))
	return t
}

// Take returns what has crossed since the last call. It fails if the tap has missed a frame.
func (t *Tap) Take() (c Capture) {
	t.lab.t.Helper()
	frame := make([]byte, 1<<16)
	for {
		size, err := unix.Read(t.fd, frame)
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		t.lab.Check(err)
		c.add(frame[:size])
	}
	counts, err := unix.GetsockoptTpacketStats(t.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	t.lab.Check(err)
	if counts.Drops > 0 {
		t.lab.Check(fmt.Errorf("the tap has missed %d frames", counts.Drops))
	}
	return c
}

func (c *Capture) add(frame []byte) {
	if bytes.Contains(frame, []byte(" sees ")) {
		c.Readable++
	}
	p := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.DecodeOptions{Lazy: true, NoCopy: true})
	udp, isUDP := p.Layer(layers.LayerTypeUDP).(*layers.UDP)
	switch {
	case !isUDP && p.Layer(gopacket.LayerTypeFragment) != nil:
		c.Fragments++
	case !isUDP:
	case udp.DstPort == reserved.GenevePort || udp.DstPort == reserved.VXLANPort:
		c.Clear++
	case udp.DstPort == wireguard.Port:
		c.Encrypted++
	}
}

// ExpectEncrypted takes a capture that must have WireGuard's packets, and none in clear.
func (t *Tap) ExpectEncrypted() Capture {
	t.lab.t.Helper()
	c := t.Take()
	if c.Clear+c.Readable > 0 || c.Encrypted == 0 {
		t.lab.t.Fatalf("expected only encrypted packets on the underlay, and saw %+v", c)
	}
	return c
}

// ExpectNoneInClear is ExpectEncrypted for a time in which perhaps nothing could be sent.
func (t *Tap) ExpectNoneInClear() {
	t.lab.t.Helper()
	c := t.Take()
	if c.Clear+c.Readable > 0 {
		t.lab.t.Fatalf("expected nothing in clear on the underlay, and saw %+v", c)
	}
}

// ExpectClear takes a capture that must have tunnel packets in clear.
func (t *Tap) ExpectClear() Capture {
	t.lab.t.Helper()
	c := t.Take()
	if c.Clear == 0 {
		t.lab.t.Fatalf("expected packets in clear on the underlay, and saw %+v", c)
	}
	return c
}
