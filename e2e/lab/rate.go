package lab

import (
	"net"
	"net/netip"
	"time"
)

// Burst sends datagrams of 1,000 bytes to an address that leads to another workload, and returns how many arrived, and how long it took.
// It goes slowly enough for no queue to overflow.
func (w *Workload) Burst(other *Workload, to netip.Addr, count int) (arrived int, took time.Duration) {
	w.lab.t.Helper()
	const size, pace, quiet = 1000, 2 * time.Millisecond, 500 * time.Millisecond
	var far *net.UDPConn
	w.lab.Check(other.Do(func() (err error) {
		far, err = net.ListenUDP("udp", nil)
		return err
	}))
	defer far.Close()
	near, err := w.Open("udp " + netip.AddrPortFrom(to, far.LocalAddr().(*net.UDPAddr).AddrPort().Port()).String())
	w.lab.Check(err)
	done := make(chan struct{})
	began := time.Now()
	go func() {
		defer close(done)
		buffer := make([]byte, size)
		for _, err := far.Read(buffer); err == nil; _, err = far.Read(buffer) {
			arrived++
		}
	}()
	for range count {
		_, _ = near.Write(make([]byte, size))
		time.Sleep(pace)
	}
	_ = far.SetReadDeadline(time.Now().Add(quiet))
	<-done
	return arrived, time.Since(began)
}
