package hostnet

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/host"
)

const (
	probeInterval = 250 * time.Millisecond
	// A gateway is silent after so many probes in a row. Its kernel answers, whether or not its kiln runs.
	probesMissed = 4
)

// A watcher pings the gateways that the controller has named, through the logical network.
type watcher struct {
	node   string
	missed map[string]int
}

func (w *watcher) run(ctx context.Context, store objects.Store) {
	for next := time.Now(); wait.For(ctx, nil, next); {
		next = time.Now().Add(probeInterval)
		own := store.View().Node(w.node)
		if own == nil {
			continue
		}
		silent := w.probe(own.Annotations[objects.AnnotationWatch], next)
		if !slices.Equal(silent, own.Silent()) {
			patching, cancel := context.WithTimeout(ctx, auditInterval)
			// If it fails, the next round tries again.
			_ = store.Patch(patching, objects.Patch{Key: own.Key(), UID: own.UID, Annotations: map[string]string{objects.AnnotationSilent: strings.Join(silent, ",")}})
			cancel()
		}
	}
}

// probe takes a list of name=address, and returns the names of those that cannot lead out.
func (w *watcher) probe(list string, until time.Time) (silent []string) {
	var targets []netip.Addr
	names, missed := map[netip.Addr]string{}, map[string]int{}
	for entry := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(entry, "=")
		if ip, err := netip.ParseAddr(text); name == w.node && !host.HasUplink() {
			silent = append(silent, name)
		} else if name != w.node && err == nil {
			targets, names[ip], missed[name] = append(targets, ip), name, w.missed[name]+1
		}
	}
	for _, ip := range ping(targets, until) {
		delete(missed, names[ip])
	}
	for name, count := range missed {
		if count >= probesMissed {
			silent = append(silent, name)
		}
	}
	w.missed = missed
	slices.Sort(silent)
	return silent
}

// ping returns those that answer in time. They are all of one IP family.
func ping(targets []netip.Addr, until time.Time) (heard []netip.Addr) {
	if len(targets) == 0 {
		return nil
	}
	network, request, reply := "ip6:ipv6-icmp", icmp.Type(ipv6.ICMPTypeEchoRequest), byte(ipv6.ICMPTypeEchoReply)
	if targets[0].Is4() {
		network, request, reply = "ip4:icmp", ipv4.ICMPTypeEcho, byte(ipv4.ICMPTypeEchoReply)
	}
	conn, err := net.ListenPacket(network, "")
	if err != nil {
		return targets // a host that cannot ask accuses nobody
	}
	defer conn.Close()
	packet, _ := (&icmp.Message{Type: request, Body: &icmp.Echo{ID: os.Getpid()}}).Marshal(nil)
	_ = conn.SetDeadline(until)
	for _, ip := range targets {
		_, _ = conn.WriteTo(packet, &net.IPAddr{IP: ip.AsSlice()})
	}
	for buffer := make([]byte, 128); len(heard) < len(targets); {
		size, from, err := conn.ReadFrom(buffer)
		if err != nil {
			break
		}
		if ip, _ := netip.ParseAddr(from.String()); size > 0 && buffer[0] == reply && slices.Contains(targets, ip) && !slices.Contains(heard, ip) {
			heard = append(heard, ip)
		}
	}
	return heard
}
