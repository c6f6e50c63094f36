package lab

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// silence is how long a probe waits before it takes its packet for lost.
const silence = 500 * time.Millisecond

// A pinger is an ICMP socket in a workload.
type pinger struct {
	*icmp.PacketConn
	to netip.Addr
	id int
}

func (w *Workload) pinger(to netip.Addr) *pinger {
	w.lab.t.Helper()
	p := &pinger{to: to, id: rand.N(1 << 16)}
	network := "ip6:ipv6-icmp"
	if to.Is4() {
		network = "ip4:icmp"
	}
	w.lab.Check(w.Do(func() (err error) { p.PacketConn, err = icmp.ListenPacket(network, ""); return err }))
	return p
}

func (p *pinger) send(sequence int) error {
	message := icmp.Message{Type: ipv6.ICMPTypeEchoRequest, Body: &icmp.Echo{ID: p.id, Seq: sequence, Data: []byte("kiln")}}
	if p.to.Is4() {
		message.Type = ipv4.ICMPTypeEcho
	}
	packet, err := message.Marshal(nil)
	if err == nil {
		_, err = p.WriteTo(packet, &net.IPAddr{IP: p.to.AsSlice()})
	}
	return err
}

// receive returns the next reply or error message, such as "echo reply from 10.0.0.1".
func (p *pinger) receive() (answer string, sequence int, err error) {
	protocol := 58
	if p.to.Is4() {
		protocol = 1
	}
	for buffer := make([]byte, 2048); ; {
		n, from, err := p.ReadFrom(buffer)
		if err != nil {
			return "", 0, err
		}
		message, err := icmp.ParseMessage(protocol, buffer[:n])
		if err != nil {
			continue
		}
		switch answer := fmt.Sprintf("%v from %v", message.Type, from); body := message.Body.(type) {
		case *icmp.Echo:
			if body.ID == p.id && (message.Type == ipv4.ICMPTypeEchoReply || message.Type == ipv6.ICMPTypeEchoReply) {
				return answer, body.Seq, nil
			}
		case *icmp.TimeExceeded, *icmp.DstUnreach, *icmp.PacketTooBig:
			return answer, -1, nil
		}
	}
}

// Ping sends one echo request with a time to live, and returns what comes back.
func (w *Workload) Ping(to netip.Addr, ttl int, patience time.Duration) (string, error) {
	p := w.pinger(to)
	defer p.Close()
	var err error
	if to.Is4() {
		err = p.IPv4PacketConn().SetTTL(ttl)
	} else {
		err = p.IPv6PacketConn().SetHopLimit(ttl)
	}
	err = errors.Join(err, p.SetDeadline(time.Now().Add(patience)), p.send(0))
	if err != nil {
		return "", notSent(err)
	}
	answer, _, err := p.receive()
	if err != nil {
		err = errors.Join(err, w.checkWayOut(to))
	}
	return answer, err
}

// Gets expects an answer, such as "time exceeded from 10.0.0.1", to a ping.
func (w *Workload) Gets(want, to string, ttl int) {
	w.lab.t.Helper()
	w.lab.Await(func() error {
		if got, err := w.Ping(netip.MustParseAddr(to), ttl, silence); got != want {
			return errors.Join(fmt.Errorf("%s pings %s and gets %q, not %q", w.Name, to, got, want), err)
		}
		return nil
	})
}

// Pings expects each address to answer.
func (w *Workload) Pings(addresses ...string) {
	w.lab.t.Helper()
	for _, to := range addresses {
		w.Gets("echo reply from "+to, to, 64)
	}
}

// CannotPing expects a ping to leave for each address, and none to be answered.
func (w *Workload) CannotPing(addresses ...string) {
	w.lab.t.Helper()
	for _, to := range addresses {
		ip := netip.MustParseAddr(to)
		w.lab.Check(w.checkWayOut(ip))
		got, err := w.Ping(ip, 64, silence)
		if errors.Is(err, ErrNotSent) || err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			w.lab.t.Fatalf("the ping from %s to %s proves nothing: %v", w.Name, to, err)
		}
		if strings.HasPrefix(got, "echo reply") {
			w.lab.t.Fatalf("%s reaches %s, and should not", w.Name, to)
		}
	}
}

// Reaches expects pings and a TCP stream to get through to each address of other.
func (w *Workload) Reaches(other *Workload) {
	w.lab.t.Helper()
	for _, ip := range other.IPs() {
		w.Pings(ip.String())
		w.lab.Await(func() error { return w.stream(other, ip) })
	}
}

// CannotReach expects no address of other to answer pings.
func (w *Workload) CannotReach(other *Workload) {
	w.lab.t.Helper()
	if len(other.IPs()) == 0 {
		w.lab.t.Fatalf("%s has no address to probe", other.Name)
	}
	for _, ip := range other.IPs() {
		w.CannotPing(ip.String())
	}
}

// Dial opens a connection from the workload, from a port that none of its others has. Left to connect(2),
// one port may serve for two addresses of a backend, which then takes both connections for one.
func (w *Workload) Dial(network string, to netip.AddrPort) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: 4 * silence}
	if network == "tcp" {
		dialer.LocalAddr = &net.TCPAddr{}
	}
	err = w.Do(func() error { conn, err = dialer.Dial(network, to.String()); return err })
	return conn, err
}

// stream sends enough to fill packets of the whole MTU.
func (w *Workload) stream(other *Workload, ip netip.Addr) error {
	var listener *net.TCPListener
	err := other.Do(func() (err error) { listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: ip.AsSlice()}); return err })
	if err != nil {
		return err
	}
	defer listener.Close()
	sender, err := w.Dial("tcp", listener.Addr().(*net.TCPAddr).AddrPort())
	if err != nil {
		return err
	}
	defer sender.Close()
	deadline := time.Now().Add(10 * silence)
	sent := bytes.Repeat([]byte("kiln"), 2000)
	_ = listener.SetDeadline(deadline)
	if _, err := sender.Write(sent); err != nil {
		return err
	}
	receiver, err := listener.Accept()
	if err != nil {
		return err
	}
	defer receiver.Close()
	_ = receiver.SetDeadline(deadline)
	_, err = io.ReadFull(receiver, make([]byte, len(sent)))
	return err
}

// Delivers reports whether a datagram from one of the workload's addresses
// arrives at an address of other. It needs no way back.
func (w *Workload) Delivers(from string, other *Workload, to string) bool {
	w.lab.t.Helper()
	return w.delivers(&net.UDPAddr{IP: net.ParseIP(from)}, other, to, 0)
}

// DeliversBetween is Delivers for given ports, and the other's first address.
func (w *Workload) DeliversBetween(fromPort int, other *Workload, toPort int) bool {
	w.lab.t.Helper()
	return w.delivers(&net.UDPAddr{Port: fromPort}, other, other.IPs()[0].String(), toPort)
}

func (w *Workload) delivers(from *net.UDPAddr, other *Workload, to string, port int) bool {
	w.lab.t.Helper()
	var sender, receiver *net.UDPConn
	w.lab.Check(other.Do(func() (err error) { receiver, err = net.ListenUDP("udp", &net.UDPAddr{Port: port}); return err }))
	defer receiver.Close()
	w.lab.Check(w.Do(func() (err error) {
		sender, err = net.ListenUDP("udp", from)
		return err
	}))
	defer sender.Close()
	return w.arrives(receiver, netip.MustParseAddr(to), func() (int, error) {
		return sender.WriteToUDP([]byte("kiln"), &net.UDPAddr{IP: net.ParseIP(to), Port: receiver.LocalAddr().(*net.UDPAddr).Port})
	})
}

// Listen opens a TCP port on all of the workload's addresses, and returns it.
func (w *Workload) Listen() uint16 {
	w.lab.t.Helper()
	var listener *net.TCPListener
	w.lab.Check(w.Do(func() (err error) { listener, err = net.ListenTCP("tcp", nil); return err }))
	w.lab.t.Cleanup(func() { listener.Close() })
	return listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

// Converse returns two functions, each of which reports whether a datagram gets
// through: from the workload to an address of other, and back on the same ports.
func (w *Workload) Converse(other *Workload, at string) (forth, back func() bool) {
	w.lab.t.Helper()
	var near, far *net.UDPConn
	w.lab.Check(other.Do(func() (err error) { far, err = net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(at)}); return err }))
	w.lab.Check(w.Do(func() (err error) { near, err = net.DialUDP("udp", nil, far.LocalAddr().(*net.UDPAddr)); return err }))
	w.lab.t.Cleanup(func() { near.Close(); far.Close() })
	forth = func() bool {
		return w.arrives(far, netip.MustParseAddr(at), func() (int, error) { return near.Write([]byte("kiln")) })
	}
	back = func() bool {
		to := near.LocalAddr().(*net.UDPAddr).AddrPort()
		return other.arrives(near, to.Addr().Unmap(), func() (int, error) { return far.WriteTo([]byte("kiln"), near.LocalAddr()) })
	}
	return forth, back
}

func (w *Workload) arrives(at *net.UDPConn, to netip.Addr, send func() (int, error)) bool {
	w.lab.t.Helper()
	for range 3 {
		_, err := send()
		w.lab.Check(errors.Join(notSent(err), w.checkWayOut(to), at.SetReadDeadline(time.Now().Add(silence))))
		if _, err := at.Read(make([]byte, 16)); !errors.Is(err, os.ErrDeadlineExceeded) {
			w.lab.Check(err)
			return true
		}
	}
	return false
}

// KeepPinging pings an address 100 times a second, for at most ten minutes. The
// function that it returns ends that, and expects every ping to have been answered.
//
// Until then, a test must change no link, address or main route of a host that tunnels the pings or their
// answers, so it attaches no workload there. Userspace Open vSwitch would reload its routes, and might drop one.
func (w *Workload) KeepPinging(to netip.Addr) (finish func() (sent int)) {
	const interval, most = 10 * time.Millisecond, 60000
	w.lab.t.Helper()
	w.lab.AwaitSettledAddresses()
	w.Pings(to.String())
	p := w.pinger(to)
	stop := make(chan struct{})
	var sender, receiver sync.WaitGroup
	var answered sync.Map
	sent := 0
	stopSending := sync.OnceFunc(func() { close(stop); sender.Wait() })
	w.lab.t.Cleanup(func() { stopSending(); p.Close(); receiver.Wait() })
	sender.Go(func() {
		for ; sent < most; sent++ {
			select {
			case <-time.After(interval):
				_ = p.send(sent) // it then counts as lost
			case <-stop:
				return
			}
		}
	})
	receiver.Go(func() {
		for _, sequence, err := p.receive(); err == nil; _, sequence, err = p.receive() {
			answered.Store(sequence, true)
		}
	})
	return func() int {
		w.lab.t.Helper()
		stopSending()
		w.lab.Await(func() error {
			var lost []int
			for sequence := range sent {
				if _, ok := answered.Load(sequence); !ok {
					lost = append(lost, sequence)
				}
			}
			if len(lost) > 0 {
				return fmt.Errorf("of %d pings from %s to %v, these were lost: %v", sent, w.Name, to, lost)
			}
			return nil
		})
		return sent
	}
}
