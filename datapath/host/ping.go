package host

import (
	"bytes"
	"context"
	"crypto/rand"
	"net"
	"net/netip"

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
	conn, err := net.ListenPacket(network, "")
	if err != nil {
		return false, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	token := []byte(rand.Text())
	packet, _ := (&icmp.Message{Type: request, Body: &icmp.Echo{ID: int(token[0])<<8 | int(token[1]), Data: token}}).Marshal(nil)
	_, err = conn.WriteTo(packet, &net.IPAddr{IP: to.AsSlice()})
	for buffer := make([]byte, 128); err == nil; {
		var size int
		if size, _, err = conn.ReadFrom(buffer); size > 0 && buffer[0] == reply && bytes.HasSuffix(buffer[:size], token) {
			return true, nil
		}
	}
	return false, nil
}
