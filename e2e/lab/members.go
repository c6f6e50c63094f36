package lab

import (
	"fmt"
	"strings"
)

// RaftAddr returns the address of the host's Raft port.
func (h *Host) RaftAddr() string { return h.Address + ":6643" }

// Members founds a cluster of hosts with only the role db, and the flags.
func (l *Lab) Members(names []string, flags ...string) (hosts []*Host) {
	l.t.Helper()
	var peers []string
	for _, name := range names {
		h := l.Host(name)
		hosts = append(hosts, h)
		peers = append(peers, name+"="+h.RaftAddr())
	}
	for _, h := range hosts {
		h.StartMember(append([]string{"--raft-peers", strings.Join(peers, ",")}, flags...)...)
	}
	for _, h := range hosts {
		h.AwaitReady()
	}
	return hosts
}

// StartMember runs the role db with a Raft port, and the flags.
func (h *Host) StartMember(flags ...string) {
	h.lab.t.Helper()
	h.StartKiln(append([]string{"--role=db", "--insecure", "--raft-addr", h.RaftAddr()}, flags...)...)
}

// Sockets returns the remotes of one socket, such as ovnnb_db.sock, on each host.
func Sockets(name string, hosts ...*Host) string {
	var remotes []string
	for _, h := range hosts {
		remotes = append(remotes, "unix:"+h.Path(name))
	}
	return strings.Join(remotes, ",")
}

// Block drops all that the host sends on its own connections to another's Raft
// port. The other can still connect to it.
func (h *Host) Block(other *Host) (unblock func()) {
	h.lab.t.Helper()
	rule := fmt.Sprintf("to %s ipproto tcp dport 6643 blackhole", other.Address)
	h.IP("rule add " + rule)
	return func() { h.IP("rule del " + rule) }
}

// Isolate takes the host off the management network, without its noticing.
func (h *Host) Isolate() (reconnect func()) {
	h.lab.t.Helper()
	h.lab.fabric.IP(fmt.Sprintf("link set m%d nomaster", h.number))
	return func() { h.lab.fabric.IP(fmt.Sprintf("link set m%d master management", h.number)) }
}

// Throttle slows what the host receives on the management network to 4 Mbit/s.
func (h *Host) Throttle() (restore func()) {
	h.lab.t.Helper()
	tc := func(verb, rest string) {
		h.lab.Run("tc", strings.Fields(fmt.Sprintf("-n %s qdisc %s dev m%d root %s", h.lab.fabric.Name, verb, h.number, rest))...)
	}
	tc("add", "tbf rate 4mbit burst 128kb latency 100ms")
	return func() { tc("del", "") }
}
