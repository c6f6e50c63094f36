package recorder

import (
	"strings"
	"time"
	"unique"

	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/ovsdb"
)

// A HostReason is why the host's own nftables rules drop a packet for a Service. The kernel keeps rules across an upgrade, so these stay.
type HostReason string

// The reasons.
const (
	OutsideSourceRanges HostReason = ":"
	NoLocalBackend      HostReason = "/"
)

// Label is the text of a rule's copies. The longest names leave room for one byte, so the reason is what parts them.
func (why HostReason) Label(service objects.Key) string {
	return service.Namespace + string(why) + service.Name
}

type hostDrop struct {
	sighting
	service objects.Key
	why     HostReason
}

func parseHostDrop(label string, packet []byte, at time.Time) (d hostDrop, ok bool) {
	split := strings.IndexAny(label, string(OutsideSourceRanges+NoLocalBackend))
	if split < 0 || len(packet) == 0 {
		return d, false
	}
	d.service = objects.Key{Kind: objects.KindService, Namespace: label[:split], Name: label[split+1:]}
	d.why = HostReason(label[split : split+1])
	d.sighting = sighting{pattern: pattern{class: drops, origin: hostOrigin}, count: 1, at: at}
	if version := packet[0] >> 4; version == 4 {
		ok = d.parseIPv4(packet)
	} else {
		ok = d.parseIPv6(packet)
	}
	return d, ok
}

// TakeHostDrop takes a packet from its IP header on. It never waits.
func (r *Recorder) TakeHostDrop(label string, packet []byte) {
	d, ok := parseHostDrop(label, packet, time.Now())
	if !ok {
		return
	}
	select {
	case r.hostDrops <- d:
	default:
		r.MissHostDrops(1)
	}
}

// MissHostDrops counts those of which the kernel has given no copy.
func (r *Recorder) MissHostDrops(packets uint64) { r.missed[drops].Add(packets) }

func (s *session) takeHostDrops(first hostDrop) {
	s.updateDirectory()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keep(s.directory.nameHostDrop(first))
	for range len(s.hostDrops) {
		s.keep(s.directory.nameHostDrop(<-s.hostDrops))
	}
}

// nameHostDrop names only a Node as the sender, as the packet is in no logical network.
func (d *directory) nameHostDrop(drop hostDrop) finding {
	key := drop.service
	to := unique.Make(party{kind: string(key.Kind), namespace: key.Namespace, name: key.Name, address: drop.to.Addr()})
	cause, rule := observe.ByRule, observe.Rule{Object: string(key.Kind) + " " + key.Path(), Words: "loadBalancerSourceRanges"}
	if drop.why == NoLocalBackend {
		cause, rule.Words = observe.NoBackend, "its externalTrafficPolicy is Local, and this host has no backend"
	}
	return finding{sighting: drop.sighting, facts: facts{
		from: unique.Make(d.having(ovsdb.UUID{}, drop.from)), to: to, service: to, port: drop.to.Port(), servicePort: drop.to.Port(),
		protocol: drop.protocolName(), verdict: observe.Dropped, cause: cause, rule: unique.Make(rule),
	}}
}
