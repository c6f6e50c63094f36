package lab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Serve answers whatever comes to a port, in TCP and UDP, with the workload's
// name and the sender's address, as in "web sees 10.0.0.1". It returns what ends that.
func (w *Workload) Serve(port int) (stop func()) {
	w.lab.t.Helper()
	var listener *net.TCPListener
	var datagrams *net.UDPConn
	w.lab.Check(w.Do(func() (err error) {
		if listener, err = net.ListenTCP("tcp", &net.TCPAddr{Port: port}); err == nil {
			datagrams, err = net.ListenUDP("udp", &net.UDPAddr{Port: port})
		}
		return err
	}))
	greeting := func(to net.Addr) []byte {
		return fmt.Appendf(nil, "%s sees %v", w.Name, netip.MustParseAddrPort(to.String()).Addr().Unmap())
	}
	var servers sync.WaitGroup
	var open []net.Conn
	var acceptor sync.WaitGroup
	acceptor.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			open = append(open, conn)
			servers.Go(func() {
				for buffer := make([]byte, 1); ; {
					if _, err := conn.Read(buffer); err != nil {
						return
					}
					_, _ = conn.Write(greeting(conn.RemoteAddr()))
				}
			})
		}
	})
	servers.Go(func() {
		for buffer := make([]byte, 16); ; {
			_, from, err := datagrams.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = datagrams.WriteTo(greeting(from), from)
		}
	})
	stop = sync.OnceFunc(func() {
		listener.Close()
		datagrams.Close()
		acceptor.Wait()
		for _, conn := range open {
			conn.Close()
		}
		servers.Wait()
	})
	w.lab.t.Cleanup(stop)
	return stop
}

// Hear returns what Serve answers on an open connection, "refused", "silence", or "not sent" and why.
func Hear(conn net.Conn) string {
	buffer := make([]byte, 100)
	_ = conn.SetDeadline(time.Now().Add(2 * silence))
	_, err := io.WriteString(conn, "?")
	if err == nil {
		var n int
		if n, err = conn.Read(buffer); err == nil {
			return string(buffer[:n])
		}
	}
	return failure(err)
}

func failure(err error) string {
	if errors.Is(err, syscall.ECONNREFUSED) {
		return "refused"
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "silence"
	}
	// These come of what the network sends back. Ask tells them from the lack of a route.
	for _, echo := range []error{io.EOF, syscall.ECONNRESET, syscall.EPIPE, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EACCES} {
		if errors.Is(err, echo) {
			return "silence"
		}
	}
	return notSent(err).Error()
}

// Open connects to a service such as "tcp 10.0.0.1:80", until the test ends.
func (w *Workload) Open(service string) (net.Conn, error) {
	network, address, _ := strings.Cut(service, " ")
	conn, err := w.Dial(network, netip.MustParseAddrPort(address))
	if err == nil {
		w.lab.t.Cleanup(func() { conn.Close() })
	}
	return conn, err
}

// Ask is Hear on a new connection.
func (w *Workload) Ask(service string) string {
	_, address, _ := strings.Cut(service, " ")
	to := netip.MustParseAddrPort(address).Addr()
	before := w.checkWayOut(to)
	answer := w.ask(service)
	if answer != "silence" {
		return answer
	}
	err := cmp.Or(before, w.checkWayOut(to))
	if err != nil {
		return err.Error()
	}
	return answer
}

func (w *Workload) ask(service string) string {
	conn, err := w.Open(service)
	if err != nil {
		return failure(err)
	}
	defer conn.Close()
	return Hear(conn)
}

// Hears expects each of the answers to come from a service, sooner or later, and then no other.
func (w *Workload) Hears(service string, answers ...string) {
	w.lab.t.Helper()
	heard := map[string]bool{}
	w.lab.Await(func() error {
		for range 4 * len(answers) {
			got := w.Ask(service)
			heard[got] = true
			if !strings.Contains("\n"+strings.Join(answers, "\n")+"\n", "\n"+got+"\n") {
				clear(heard)
				return fmt.Errorf("%s asks %s and hears %q, not %q", w.Name, service, got, answers)
			} else if got == "silence" {
				break
			}
		}
		if len(heard) < len(answers) {
			return fmt.Errorf("%s asks %s and hears only %v of %q", w.Name, service, heard, answers)
		}
		return nil
	})
}
