package enforcement

import (
	"net"
	"net/netip"
	"testing"
	"time"
)

func TestAWitnessAnswersLongAfterItsOwnQuestion(t *testing.T) {
	listen := func() *net.UDPConn {
		conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		return conn
	}
	own, peer := listen(), listen()
	defer peer.Close()
	w := &witness{conn: own, answerUntil: time.Now().Add(time.Hour)}
	w.reader.Go(func() { w.serve(own, netip.MustParsePrefix("127.0.0.0/8")) })
	defer w.close()
	say(own, question, peer.LocalAddr().(*net.UDPAddr).AddrPort(), time.Now().Add(-time.Hour))

	say(peer, question, own.LocalAddr().(*net.UDPAddr).AddrPort(), time.Now())
	_ = peer.SetReadDeadline(time.Now().Add(30 * time.Second))
	heard := make([]byte, 1)
	_, err := peer.Read(heard)
	if err != nil || heard[0] != answer {
		t.Fatalf("heard %q: %v", heard, err)
	}
}
