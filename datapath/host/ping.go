package host

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// Ping reports whether an address answers before ctx ends. The error means that the host cannot ask.
func Ping(ctx context.Context, to netip.Addr) (bool, error) {
	network, request, reply := "ip6:ipv6-icmp", icmp.Type(ipv6.ICMPTypeEchoRequest), byte(ipv6.ICMPTypeEchoReply)
	if to.Is4() {
		network, request, reply = "ip4:icmp", ipv4.ICMPTypeEcho, byte(ipv4.ICMPTypeEchoReply)
	}
	conn, destination, err := pingSocket(network, to)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	token := []byte(rand.Text())
	packet, _ := (&icmp.Message{Type: request, Body: &icmp.Echo{ID: int(token[0])<<8 | int(token[1]), Data: token}}).Marshal(nil)
	_, err = conn.WriteTo(packet, destination)
	for buffer := make([]byte, 128); err == nil; {
		var size int
		if size, _, err = conn.ReadFrom(buffer); size > 0 && buffer[0] == reply && bytes.HasSuffix(buffer[:size], token) {
			return true, nil
		}
	}
	return false, nil
}

// pingSocket falls back on the kind of socket that net.ipv4.ping_group_range grants without privileges.
func pingSocket(network string, to netip.Addr) (net.PacketConn, net.Addr, error) {
	raw, err := net.ListenPacket(network, "")
	if !errors.Is(err, os.ErrPermission) {
		return raw, &net.IPAddr{IP: to.AsSlice()}, err
	}
	network = "udp6"
	if to.Is4() {
		network = "udp4"
	}
	conn, err := icmp.ListenPacket(network, "")
	return conn, &net.UDPAddr{IP: to.AsSlice()}, err
}
