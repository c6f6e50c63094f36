package vpcprobe

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"kiln/agent/objects"
)

// A redirectedListener takes connections that were meant for Pods, with or without TLS.
type redirectedListener struct {
	*net.TCPListener
	tls *tls.Config
}

// dialled is the local address of such a connection: what its client meant. The scheme is known after the first read.
type dialled struct {
	at     netip.AddrPort
	scheme objects.ProbeScheme
}

func (*dialled) Network() string  { return "tcp" }
func (d *dialled) String() string { return d.at.String() }

func (l redirectedListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	c := &redirectedConn{Conn: conn, meant: &dialled{at: originalDestination(conn), scheme: objects.HTTPProbe}}
	c.stream = sync.OnceValue(func() net.Conn {
		const handshake = 22
		plain := bufferedConn{conn, bufio.NewReader(conn)}
		if first, _ := plain.reader.Peek(1); len(first) == 0 || first[0] != handshake {
			return plain
		}
		c.meant.scheme = objects.HTTPSProbe
		return tls.Server(plain, l.tls)
	})
	return c, nil
}

type redirectedConn struct {
	net.Conn
	meant  *dialled
	stream func() net.Conn
}

func (c *redirectedConn) LocalAddr() net.Addr         { return c.meant }
func (c *redirectedConn) Read(p []byte) (int, error)  { return c.stream().Read(p) }
func (c *redirectedConn) Write(p []byte) (int, error) { return c.stream().Write(p) }

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// originalDestination returns the zero value if conntrack does not know it.
func originalDestination(conn *net.TCPConn) (at netip.AddrPort) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return at
	}
	is4 := conn.LocalAddr().(*net.TCPAddr).IP.To4() != nil
	// These two getters are only for their size: each has room for the socket address of its IP family.
	_ = raw.Control(func(fd uintptr) {
		if is4 {
			if got, err := unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
				at = netip.AddrPortFrom(netip.AddrFrom4([4]byte(got.Multiaddr[4:8])), binary.BigEndian.Uint16(got.Multiaddr[2:]))
			}
		} else if got, err := unix.GetsockoptIPv6MTUInfo(int(fd), unix.SOL_IPV6, unix.SO_ORIGINAL_DST); err == nil {
			port := binary.NativeEndian.AppendUint16(nil, got.Addr.Port)
			at = netip.AddrPortFrom(netip.AddrFrom16(got.Addr.Addr), binary.BigEndian.Uint16(port))
		}
	})
	return at
}

// throwawayTLS has a certificate that no client but the kubelet would take.
func throwawayTLS() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	template := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}, nil
}
