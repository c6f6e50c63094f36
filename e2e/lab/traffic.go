package lab

import (
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

// keep takes a step 100 times a second, for at most ten minutes or until it fails.
// It returns what ends that.
func (l *Lab) keep(step func() bool) (stop func()) {
	const interval, most = 10 * time.Millisecond, 60000
	var worker sync.WaitGroup
	done := make(chan struct{})
	worker.Go(func() {
		for i := 0; i < most && step(); i++ {
			select {
			case <-time.After(interval):
			case <-done:
				return
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); worker.Wait() })
	l.t.Cleanup(stop)
	return stop
}

// KeepTalking asks a service again and again on one connection. The function that
// it returns ends that, and expects every answer to have been the one given.
func (w *Workload) KeepTalking(service, answer string) (finish func()) {
	w.lab.t.Helper()
	conn, err := w.Open(service)
	w.lab.Check(err)
	heard := make([]byte, len(answer))
	stop := w.lab.keep(func() bool {
		_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
		if _, err = conn.Write([]byte("?")); err == nil {
			_, err = io.ReadFull(conn, heard)
		}
		return err == nil && string(heard) == answer
	})
	return func() {
		w.lab.t.Helper()
		stop()
		if err != nil || string(heard) != answer {
			w.lab.t.Fatalf("the stream from %s to %s heard %q: %v", w.Name, service, heard, err)
		}
	}
}

// KeepSending sends datagrams to an address of another workload. The function
// that it returns ends that, and says how many arrived. It fails if none was sent.
func (w *Workload) KeepSending(other *Workload, at string) (finish func() (arrived int)) {
	w.lab.t.Helper()
	var far *net.UDPConn
	w.lab.Check(other.Do(func() (err error) {
		far, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(at)))
		return err
	}))
	var receiver sync.WaitGroup
	arrived := 0
	receiver.Go(func() {
		for _, err := far.Read(make([]byte, 1)); err == nil; _, err = far.Read(make([]byte, 1)) {
			arrived++
		}
	})
	w.lab.t.Cleanup(func() { far.Close(); receiver.Wait() })
	near, err := w.Open("udp " + at)
	w.lab.Check(err)
	to := netip.MustParseAddrPort(at).Addr()
	w.lab.Check(w.checkWayOut(to))
	_, err = near.Write([]byte("?"))
	w.lab.Check(notSent(err))
	stop := w.lab.keep(func() bool { _, _ = near.Write([]byte("?")); return true })
	return func() int {
		w.lab.t.Helper()
		stop()
		w.lab.Check(w.checkWayOut(to))
		far.Close()
		receiver.Wait()
		return arrived
	}
}

// Flood calls send some 1,000 times a second, with a count. The function that it returns ends that.
func (l *Lab) Flood(send func(i int)) (finish func() (sent int)) {
	sent := 0
	stop := l.keep(func() bool {
		for range 10 {
			send(sent)
			sent++
		}
		return true
	})
	return func() int { stop(); return sent }
}
