package lookup

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"testing"

	"github.com/miekg/dns"

	"kiln/e2e/eventually"
)

// serve starts a DNS server that has one address for web.test, fails for broken.test, and knows no other name.
func serve(t *testing.T) netip.AddrPort {
	t.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	started := make(chan struct{})
	server := &dns.Server{PacketConn: conn, NotifyStartedFunc: func() { close(started) }}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		question := query.Question[0]
		switch {
		case question.Name == "broken.test.":
			reply.Rcode = dns.RcodeServerFailure
		case question.Name != "web.test.":
			reply.Rcode = dns.RcodeNameError
		case question.Qtype == dns.TypeA:
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 600}
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(192, 0, 2, 7)}}
		}
		_ = w.WriteMsg(reply)
	})
	go func() { _ = server.ActivateAndServe() }()
	<-started
	t.Cleanup(func() { _ = server.Shutdown() })
	return netip.MustParseAddrPort(conn.LocalAddr().String())
}

func TestANameWithoutAddressesIsKnownAndOneThatFailsIsNot(t *testing.T) {
	server := serve(t)
	r := New([]netip.AddrPort{server}, func() {})
	defer r.Close()
	want := map[Name]Answer{
		{Text: "web.test"}: {
			Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.7")}, KnowsIPv4: true, KnowsIPv6: true,
		},
		{Text: "missing.test"}:                 {KnowsIPv4: true, KnowsIPv6: true},
		{Text: "broken.test", IsFromPod: true}: {Fault: server.String() + " answers SERVFAIL"},
	}
	for name := range want {
		r.Follow(t.Context(), name, true)
	}
	r.Follow(t.Context(), Name{Text: "dropped.test"}, true)
	r.Follow(t.Context(), Name{Text: "dropped.test"}, false)
	got := map[Name]Answer{}
	eventually.Succeeds(t, func() error {
		maps.Copy(got, r.News())
		if !reflect.DeepEqual(got, want) {
			return fmt.Errorf("got %+v, not %+v", got, want)
		}
		return nil
	})
}
