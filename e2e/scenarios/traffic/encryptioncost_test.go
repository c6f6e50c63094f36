package traffic

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"kiln/datapath/wireguard"
	"kiln/e2e/eventually"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// TestEncryptionsCost logs the manual's figures. It fails only if a stream does, or is fragmented.
func TestEncryptionsCost(t *testing.T) {
	needWireGuard(t)
	l := lab.New(t)
	// Zones have no Raft peers, which would lose their leader while a stream takes both cores.
	l.HasZones = true
	hosts := l.Cluster("", "a", "b")
	client, server := hosts[0].Attach("client", ""), hosts[1].Attach("server", "")
	server.Serve(80)
	measure := func(state string) {
		client.Reaches(server)
		var rates []float64
		for range 5 {
			rates = append(rates, megabitsASecond(l, client, server))
		}
		slices.Sort(rates)
		t.Logf("%s: %.0f Mbit/s (%.0f to %.0f), and %v for a round trip", state, rates[2], rates[0], rates[4], roundTrip(l, client, server))
	}
	measure("in clear")
	hosts[0].Kiln("encryption on")
	awaitEncryption(l, hosts[0], true, "2/2")
	for _, w := range []*lab.Workload{client, server} {
		fixture.AwaitText(l, func() string { return w.IP("route") }, "mtu 1382")
	}
	measure("encrypted")
	tap := l.Tap()
	megabitsASecond(l, client, server)
	if c := tap.ExpectEncrypted(); c.Fragments > 0 {
		t.Errorf("a stream was fragmented on the wire: %+v", c)
	}
	for generation := 1; generation <= 5; generation++ {
		finish := measureSilence(l, client, server)
		hosts[0].Kiln("encryption rotate-key")
		hosts[0].AwaitOutput("encryption status", fmt.Sprint("key generation ", generation))
		awaitEncryption(l, hosts[0], true, "2/2")
		client.Reaches(server)
		t.Logf("new keys: no packet for %v", finish())
	}
}

// megabitsASecond reads for a fixed time, so that a busy machine gives a low figure and not a failure.
func megabitsASecond(l *lab.Lab, from, to *lab.Workload) float64 {
	const most, least, period = 64 << 20, 128 << 10, 2 * time.Second
	var listener *net.TCPListener
	l.Check(to.Do(func() (err error) { listener, err = net.ListenTCP("tcp", nil); return err }))
	defer listener.Close()
	near, err := from.Open(fixture.At(to.IPs()[0], listener.Addr().(*net.TCPAddr).AddrPort().Port()))
	l.Check(err)
	far, err := listener.Accept()
	l.Check(err)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer near.Close()
	defer far.Close()
	began := time.Now()
	sender.Go(func() { _, _ = near.Write(make([]byte, most)) }) // the reader misses what is not written
	var size int64
	for size < least || size < most && time.Since(began) < period {
		l.Check(far.SetDeadline(time.Now().Add(eventually.Patience)))
		_, err = io.CopyN(io.Discard, far, least)
		l.Check(err)
		size += least
	}
	return 8 * float64(size) / 1e6 / time.Since(began).Seconds()
}

// roundTrip returns the median on one connection.
func roundTrip(l *lab.Lab, from, to *lab.Workload) time.Duration {
	conn, err := from.Open(fixture.At(to.IPs()[0], 80))
	l.Check(err)
	times, answer := make([]time.Duration, 301), make([]byte, 100)
	for i := range times {
		l.Check(conn.SetDeadline(time.Now().Add(eventually.Patience)))
		began := time.Now()
		_, err = conn.Write([]byte("?"))
		l.Check(err)
		_, err = conn.Read(answer)
		l.Check(err)
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[len(times)/2].Round(10 * time.Microsecond)
}

// measureSilence sends datagrams. The function that it returns ends that, and gives the longest time in which none arrived.
func measureSilence(l *lab.Lab, from, to *lab.Workload) (finish func() time.Duration) {
	var far *net.UDPConn
	l.Check(to.Do(func() (err error) { far, err = net.ListenUDP("udp", nil); return err }))
	near, err := from.Open(fmt.Sprintf("udp %v:%d", to.IPs()[0], far.LocalAddr().(*net.UDPAddr).Port))
	l.Check(err)
	stop := l.Flood(func(i int) {
		if i%10 == 0 {
			_, _ = near.Write([]byte("?")) // what is not sent counts as silence
		}
	})
	var receiver sync.WaitGroup
	var longest time.Duration
	receiver.Go(func() {
		for failure := error(nil); failure == nil; {
			began := time.Now()
			_, failure = far.Read(make([]byte, 1))
			longest = max(longest, time.Since(began))
		}
	})
	return func() time.Duration {
		far.Close()
		receiver.Wait()
		stop()
		return longest.Round(10 * time.Millisecond)
	}
}

// The peers fill several netlink messages. They are in a network to which the host has no route.
func TestEncryptionTakesManyPeers(t *testing.T) {
	needWireGuard(t)
	const count = 300
	l := lab.New(t)
	h := l.Host("solo")
	config := wireguard.Config{Stage: wireguard.On, PrivateKey: wireguard.Key{1, 1}, Ports: []uint16{6081}}
	for _, peers := range []int{count, count, count / 2} {
		l.Check(h.Do(func() error {
			device := wireguard.NewDevice()
			defer device.Close()
			for i := range peers {
				high, low := byte(i>>8), byte(i)
				address := netip.AddrFrom4([4]byte{10, 99, high, low})
				device.Put(wireguard.Key{9, high, low}, wireguard.Peer{Addresses: []netip.Addr{address}}, true)
			}
			began := time.Now()
			err := device.Sync(config, true)
			t.Logf("%d peers: %v", peers, time.Since(began).Round(time.Millisecond))
			return err
		}))
		if got := len(wireGuardPeers(l, h)); got != peers {
			t.Fatalf("the device has %d peers, and not %d", got, peers)
		}
	}
}
