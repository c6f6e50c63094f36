package lab

import (
	"net"

	"github.com/miekg/dns"
)

// ServeDNS answers each question on the namespace's port 53, with no record, until the lab ends.
func (n *Namespace) ServeDNS() {
	server := &dns.Server{Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) { _ = w.WriteMsg(new(dns.Msg).SetReply(question)) })}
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
}
