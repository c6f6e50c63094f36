package lab

import (
	"net"
	"strings"
	"sync/atomic"

	"github.com/miekg/dns"
)

// ServeDNS answers on the namespace's port 53 until the lab ends. It returns what
// replaces its records, which are like "a.example. 1 A 192.0.2.1". At first it has none.
func (n *Namespace) ServeDNS() (publish func(records ...string)) {
	var zone atomic.Pointer[[]dns.RR]
	zone.Store(new([]dns.RR))
	server := &dns.Server{Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		reply := new(dns.Msg).SetReply(question)
		for _, record := range *zone.Load() {
			if q := question.Question[0]; strings.EqualFold(q.Name, record.Header().Name) && q.Qtype == record.Header().Rrtype {
				reply.Answer = append(reply.Answer, record)
			}
		}
		_ = w.WriteMsg(reply)
	})}
	n.lab.Check(n.Do(func() (err error) {
		server.PacketConn, err = net.ListenPacket("udp4", ":53")
		return err
	}))
	done := make(chan error)
	go func() { done <- server.ActivateAndServe() }()
	n.lab.t.Cleanup(func() {
		server.PacketConn.Close()
		<-done
	})
	return func(records ...string) {
		parsed := make([]dns.RR, len(records))
		for i, text := range records {
			var err error
			parsed[i], err = dns.NewRR(text)
			n.lab.Check(err)
		}
		zone.Store(&parsed)
	}
}

// Lookup asks a server for a name, until that answers.
func (w *Workload) Lookup(server, name string) {
	w.lab.t.Helper()
	w.lab.Await(func() error {
		return w.Do(func() error {
			_, err := dns.Exchange(new(dns.Msg).SetQuestion(name, dns.TypeA), net.JoinHostPort(server, "53"))
			return err
		})
	})
}
