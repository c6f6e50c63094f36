package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"

	"kiln/datapath/ether"
	"kiln/e2e/eventually"
)

// Wire sends and sees the frames of a workload's interface.
type Wire struct {
	w    *Workload
	file *os.File
	link int
}

// Wire sees what arrives from now on.
func (w *Workload) Wire() *Wire {
	w.lab.t.Helper()
	const everyProtocol = unix.ETH_P_ALL << 8 // in network order
	var fd, index int
	w.lab.Check(w.Do(func() error {
		link, err := net.InterfaceByName("eth0")
		if err != nil {
			return err
		}
		index = link.Index
		if fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
		_ = unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1)
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 1<<22)
		_ = unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_AUXDATA, 1)
		return unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: link.Index})
	}))
	wire := &Wire{w: w, file: os.NewFile(uintptr(fd), "wire"), link: index}
	w.lab.t.Cleanup(func() { wire.file.Close() })
	return wire
}

// Send writes a frame of the given layers.
func (x *Wire) Send(all ...gopacket.SerializableLayer) {
	x.w.lab.t.Helper()
	buffer := gopacket.NewSerializeBuffer()
	x.w.lab.Check(gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, all...))
	_, err := x.file.Write(buffer.Bytes())
	x.w.lab.Check(notSent(errors.Join(err, x.checkLink())))
}

func (x *Wire) checkLink() error { return x.w.Do(func() error { return x.w.checkLink(x.link) }) }

// SendIP writes a packet from the workload's MAC.
func (x *Wire) SendIP(to ether.MAC, src, dst string, protocol layers.IPProtocol, content ...gopacket.SerializableLayer) {
	x.w.lab.t.Helper()
	eth := &layers.Ethernet{SrcMAC: x.w.MAC[:], DstMAC: to[:], EthernetType: layers.EthernetTypeIPv6}
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	} = &layers.IPv6{Version: 6, HopLimit: 255, NextHeader: protocol, SrcIP: net.ParseIP(src), DstIP: net.ParseIP(dst)}
	if !strings.Contains(src, ":") {
		eth.EthernetType = layers.EthernetTypeIPv4
		ip = &layers.IPv4{Version: 4, TTL: 64, Protocol: protocol, SrcIP: net.ParseIP(src), DstIP: net.ParseIP(dst)}
	}
	if summed, ok := content[0].(interface {
		SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
	}); ok {
		x.w.lab.Check(summed.SetNetworkLayerForChecksum(ip))
	}
	x.Send(append([]gopacket.SerializableLayer{eth, ip}, content...)...)
}

// SendARP broadcasts a request, or with the operation 3 a RARP.
func (x *Wire) SendARP(operation uint16, sender, target string) {
	x.w.lab.t.Helper()
	kind := layers.EthernetTypeARP
	if operation == 3 {
		kind = 0x8035
	}
	x.Send(&layers.Ethernet{SrcMAC: x.w.MAC[:], DstMAC: ether.Broadcast[:], EthernetType: kind}, &layers.ARP{
		AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: operation, SourceHwAddress: x.w.MAC[:],
		DstHwAddress:      make([]byte, 6),
		SourceProtAddress: netip.MustParseAddr(sender).AsSlice(), DstProtAddress: netip.MustParseAddr(target).AsSlice(),
	})
}

// read puts back the VLAN tag that the kernel takes out of a frame.
func (x *Wire) read(frame []byte) ([]byte, error) {
	raw, err := x.file.SyscallConn()
	if err != nil {
		return nil, err
	}
	var size int
	var failure error
	var about unix.TpacketAuxdata
	control := make([]byte, unix.CmsgSpace(binary.Size(about)))
	err = raw.Read(func(fd uintptr) bool {
		size, _, _, _, failure = unix.Recvmsg(int(fd), frame, control, 0)
		return !errors.Is(failure, unix.EAGAIN)
	})
	if err = errors.Join(err, failure); err != nil {
		return nil, err
	}
	if _, err = binary.Decode(control[unix.CmsgLen(0):], binary.NativeEndian, &about); about.Status&unix.TP_STATUS_VLAN_VALID != 0 {
		return slices.Insert(frame[:size], 12, binary.BigEndian.AppendUint32(nil, uint32(about.Vlan_tpid)<<16|uint32(about.Vlan_tci))...),
			err
	}
	return frame[:size], err
}

// next returns the next frame that, as gopacket prints it, has all of the words.
func (x *Wire) next(patience time.Duration, words []string) gopacket.Packet {
	_ = x.file.SetReadDeadline(time.Now().Add(patience))
frames:
	for {
		buffer, err := x.read(make([]byte, 2048))
		if err != nil {
			return nil
		}
		p := gopacket.NewPacket(buffer, layers.LayerTypeEthernet, gopacket.NoCopy)
		text := p.String()
		for _, word := range words {
			if !strings.Contains(text, word) {
				continue frames
			}
		}
		return p
	}
}

// Sees expects a frame with the words, such as "DstIP=10.0.0.1 ". If send is not
// nil, it is called until the frame comes.
func (x *Wire) Sees(send func(), words ...string) (p gopacket.Packet) {
	x.w.lab.t.Helper()
	x.w.lab.Check(eventually.Poll(x.w.lab.t.Context(), func() error {
		if send != nil {
			send()
		}
		p = x.next(silence, words)
		if p == nil {
			return fmt.Errorf("%s sees no frame with %q", x.w.Name, words)
		}
		return nil
	}))
	return p
}

// All returns the frames with the words that have come, or come before a silence.
func (x *Wire) All(words ...string) (frames []gopacket.Packet) {
	for p := x.next(silence, words); p != nil; p = x.next(silence, words) {
		frames = append(frames, p)
	}
	// A link that is down sees nothing, whatever the network does.
	x.w.lab.Check(x.checkLink())
	return frames
}

// Count returns the number of those.
func (x *Wire) Count(words ...string) int { return len(x.All(words...)) }
