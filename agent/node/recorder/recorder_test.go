package recorder

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unique"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/agent/observe"
	of "kiln/datapath/openflow"
)

func dropFrom(name string, port uint16) finding {
	nobody := unique.Make(party{})
	return finding{sighting: sighting{count: 1, at: time.Now()}, facts: facts{
		from: unique.Make(party{kind: "Pod", name: name}), to: nobody, service: nobody, port: port,
		rule: unique.Make(observe.Rule{}), verdict: observe.Dropped,
	}}
}

func countBySender(s *store) map[string]int {
	counts := map[string]int{}
	for _, e := range s.since(time.Time{}) {
		counts[e.facts.from.Value().name]++
	}
	return counts
}

func TestAFloodEvictsOnlyItsOwnRecords(t *testing.T) {
	const room = 200
	s := newStore(room)
	for port := range uint16(fairShare + 10) {
		s.add(dropFrom("quiet", port))
	}
	for port := range uint16(10_000) {
		s.add(dropFrom("loud", port))
		s.add(dropFrom("repeating", 80))
	}
	counts := countBySender(s)
	if counts["quiet"] != fairShare+10 || counts["repeating"] != 1 || len(s.entries) != room || s.evicted != uint64(10_000-counts["loud"]) {
		t.Errorf("got %v, with %d evicted", counts, s.evicted)
	}
}

func TestAForgerOfManyNamesEvictsOnlyItsOwnOriginsRecords(t *testing.T) {
	s := newStore(200)
	for port := range uint16(fairShare + 10) {
		s.add(dropFrom("quiet", port))
	}
	for i := range 10_000 {
		forged := dropFrom(strconv.Itoa(i), 80)
		forged.origin = 7
		s.add(forged)
	}
	if counts := countBySender(s); counts["quiet"] != fairShare+10 || counts["9999"] != 1 {
		t.Errorf("got %v", counts)
	}
}

func TestALoudSenderLeavesAnOriginOfManyQuietOnesAlone(t *testing.T) {
	const room, quiet = 200, 150
	s := newStore(room)
	for i := range quiet {
		s.add(dropFrom(strconv.Itoa(i), 80))
	}
	for port := range uint16(10_000) {
		flood := dropFrom("loud", port)
		flood.origin = 7
		s.add(flood)
	}
	if counts := countBySender(s); len(counts) != quiet+1 || counts["loud"] != room-quiet {
		t.Errorf("got %v", counts)
	}
}

func TestSendersThatAreGoneMakeRoom(t *testing.T) {
	const room = 100
	s := newStore(room)
	for i := range room {
		s.add(dropFrom(strings.Repeat("x", i+1), 80))
	}
	for port := range uint16(fairShare) {
		s.add(dropFrom("new", port))
	}
	if counts := countBySender(s); counts["new"] != fairShare || counts["x"] != 0 || len(s.senders.lists) != room-fairShare+1 {
		t.Errorf("got %v", counts)
	}
}

// In a fakeBridge, the flows have each taken the same number of packets.
type fakeBridge struct {
	bridge
	flows   map[of.FlowKey]of.Flow
	packets uint64
}

func (c *fakeBridge) Change(added map[of.FlowKey]of.Flow, removed []of.FlowKey) error {
	for _, key := range removed {
		delete(c.flows, key)
	}
	for key, flow := range added {
		c.flows[key] = flow
	}
	return nil
}

func (c *fakeBridge) PacketsByCookie(of.Table) (map[uint32]uint64, error) {
	counts := map[uint32]uint64{}
	for _, flow := range c.flows {
		counts[flow.Cookie] = c.packets
	}
	return counts, nil
}

func TestRepeatsGetBoundedFlowsThatGoWhenIdle(t *testing.T) {
	r, conn, now := newRepeats(), &fakeBridge{flows: map[of.FlowKey]of.Flow{}}, time.Now()
	from := netip.MustParseAddr("10.0.0.1")
	for i := range 2000 {
		p := pattern{Hook: Hook{Event: DroppedByRule}, protocol: of.UDP, from: from, to: netip.AddrPortFrom(from.Next(), uint16(i/2))}
		r.note(sighting{pattern: p, metering: shared, at: now}, source{address: from})
		if i == busy-2 && len(r.unsent) > 0 {
			t.Error("a quiet sender has flows")
		}
	}
	_ = r.send(conn)
	conn.packets = 7
	found, _ := r.collect(conn, now, nil)
	if len(conn.flows) != mostRepeatsOfOrigin+1 || len(found) != mostRepeatsOfOrigin || found[0].count != 6 {
		t.Fatalf("%d flows have counted %d patterns", len(conn.flows), len(found))
	}
	found, _ = r.collect(conn, now.Add(2*idleLife), nil)
	if len(found)+len(conn.flows)+len(r.counted)+len(r.used)+len(r.taken)+len(r.keys) > 0 {
		t.Errorf("something is left: %+v", r)
	}
}

func TestAForgerTakesOnlyItsOriginsFlowsAndMeters(t *testing.T) {
	r, now := newRepeats(), time.Now()
	shout := func(o origin, from netip.Addr) {
		p := pattern{origin: o, protocol: of.UDP, from: from, to: netip.AddrPortFrom(from, 9)}
		for range loud {
			r.note(sighting{pattern: p, metering: shared, at: now}, source{origin: o, address: from})
		}
	}
	from := netip.MustParseAddr("10.0.0.1")
	for range mostRepeats {
		from = from.Next()
		shout(1, from)
	}
	shout(2, from)
	if len(r.taken) != mostApartOfOrigin+1 || len(r.counted) != mostRepeatsOfOrigin+1 {
		t.Errorf("%d senders have a meter apart, and %d patterns are counted", len(r.taken), len(r.counted))
	}
}

func TestAnExcuseEndsWithItsWorkload(t *testing.T) {
	r, conn, now := newRepeats(), &fakeBridge{flows: map[of.FlowKey]of.Flow{}}, time.Now()
	r.excuse(dialAt(now, 1, 1), source{class: allowed})
	_ = r.send(conn)
	for _, isWorkload := range []bool{true, false} {
		found, _ := r.collect(conn, now, func(pattern) bool { return isWorkload })
		if len(found) > 0 || (len(conn.flows) == 1) != isWorkload {
			t.Errorf("got %+v, and %d flows", found, len(conn.flows))
		}
	}
}

func TestABurstIsNotCountedAgainByItsFlow(t *testing.T) {
	r, conn, now := newRepeats(), &fakeBridge{flows: map[of.FlowKey]of.Flow{}}, time.Now()
	const single, all = busy + 1, 150
	for range single {
		r.note(dialAt(now, 1, 1), source{})
	}
	_ = r.send(conn)
	conn.packets = all - 1
	found, _ := r.collect(conn, now, nil)
	if len(found) != 1 || single+found[0].count != all {
		t.Errorf("got %+v", found)
	}
}

func TestARulesCountOutlastsItsFlow(t *testing.T) {
	r, conn := newRules(), &fakeBridge{flows: map[of.FlowKey]of.Flow{}}
	rule := Rule{Rule: observe.Rule{Object: "NetworkPolicy a/b"}, Action: observe.Allow}
	r.put(1, rule, true)
	_ = r.install(conn)
	conn.packets = 5
	r.put(1, Rule{}, false)
	r.counters[1].leftAt = time.Now().Add(-time.Minute)
	_ = r.install(conn)
	counts := r.counts(observe.Filter{})
	if len(conn.flows) > 0 || len(counts) != 1 || counts[0].Packets != 5 || !counts[0].IsFormer {
		t.Errorf("got %+v, and %d flows", counts, len(conn.flows))
	}
}

func TestTheFileIsBoundedAndMayBeMoved(t *testing.T) {
	f := newFile(filepath.Join(t.TempDir(), "records"), "a")
	f.largest = 1000
	for port := range uint16(50) {
		f.add(dropFrom("web", port))
		f.add(dropFrom("web", port))
		if port == 20 {
			_ = os.Remove(f.path)
		}
		err := f.flush()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{f.path, f.path + ".1"} {
		text, _ := os.ReadFile(path)
		if len(text) > 1000 || !strings.Contains(string(text), `"count":2,"host":"a"`) {
			t.Errorf("%s has %s", path, text)
		}
	}
	f.path = t.TempDir()
	f.add(dropFrom("web", 1))
	if f.flush() == nil || f.unwritten.Load() != 1 {
		t.Error("a line was lost in silence")
	}
}

func dialAt(at time.Time, sourcePort uint16, count uint64) sighting {
	from := netip.MustParseAddr("10.0.0.1")
	p := pattern{protocol: of.TCP, from: from, to: netip.AddrPortFrom(from.Next(), 80)}
	return sighting{pattern: p, sourcePort: sourcePort, count: count, at: at}
}

func TestEachWayToABackendIsCountedInItsTime(t *testing.T) {
	m, now := newDialMemory(), time.Now()
	m.note(dialAt(now.Add(-time.Hour), 1, 1), service{port: 8000})
	for i := range uint16(90) {
		for range 2 {
			m.note(dialAt(now, 100+i, 1), service{port: 8000 + i%3})
		}
	}
	ways := m.ways(dialAt(now, 0, 0).dial(), observe.SpanOf(now, now))
	for _, w := range ways {
		if w.Connections != 30 || w.Packets != 60 {
			t.Errorf("got %+v", w)
		}
	}
	if len(ways) != 3 {
		t.Errorf("got %+v", ways)
	}
}

func TestAHostsOwnRecordsClaimOnlyWhatWasDialled(t *testing.T) {
	m, now := newDialMemory(), time.Now()
	front, other := service{port: 8000}, service{port: 9000}
	expect := func(s sighting, want ...portion) {
		t.Helper()
		got := m.claim(s)
		if !slices.Equal(got, want) {
			t.Errorf("got %+v, not %+v", got, want)
		}
	}
	m.note(dialAt(now, 1, 1), front)
	m.note(dialAt(now, 2, 1), other)
	expect(dialAt(now, 3, 1), portion{count: 1})
	expect(dialAt(now, 1, 1), portion{front, 1})
	m.note(dialAt(now, 0, 50), front)
	expect(dialAt(now, 0, 60), portion{front, 50}, portion{other, 1}, portion{count: 9})
	m.note(dialAt(now, 0, 50), front)
	expect(dialAt(now.Add(time.Minute), 0, 60), portion{count: 60})
}

func TestOnlyAFirstFragmentIsAConnection(t *testing.T) {
	const macs, udp = "\x02\x00\x00\x00\x00\x01\x02\x00\x00\x00\x00\x02", "\x00\x07\x00\x35\x00\x08\x00\x00"
	v4 := func(offset string) string {
		return macs + "\x08\x00\x45\x00\x00\x1c\x00\x00\x20" + offset + "\x40\x11\x00\x00\x0a\x00\x00\x01\x0a\x00\x00\x02" + udp
	}
	v6 := func(offset string) string {
		return macs + "\x86\xdd\x60\x00\x00\x00\x00\x10\x2c\x40" + strings.Repeat("\xfd", 32) + "\x11\x00" + offset + "\x01abcd" + udp
	}
	for frame, isLater := range map[string]bool{v4("\x00"): false, v4("\x01"): true, v6("\x00"): false, v6("\x01"): true} {
		s, ok := parseSighting(of.PacketIn{Packet: []byte(frame)}, time.Time{})
		if !ok || !s.isFragment || s.isLaterFragment != isLater {
			t.Errorf("got %+v for %q", s, frame)
		}
	}
}

func TestARulesDropOfAFragmentSaysSo(t *testing.T) {
	d, rule := newDirectory(nil, false), observe.Rule{Object: "NetworkPolicy a/b", Words: "ingress[0]"}
	d.update(nil)
	for _, c := range []struct {
		event      Event
		isFragment bool
		want       string
	}{
		{DroppedByRule, true, "ingress[0]; the packet is a fragment"}, {DroppedByRule, false, "ingress[0]"}, {Received, true, "ingress[0]"},
	} {
		seen := dialAt(time.Now(), 1, 1)
		seen.Event, seen.isFragment = c.event, c.isFragment
		got := d.name(seen, rule, service{}).facts.rule.Value().Words
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestASecurityGroupsDropNamesItsPodAndDirection(t *testing.T) {
	from, to := party{kind: "Pod", namespace: "t", name: "c"}, party{kind: "Pod", namespace: "u", name: "sg"}
	got := ofGroups(observe.Rule{}, true, from, to).String() + ", " + ofGroups(observe.Rule{}, false, from, to).String()
	if got != "the SecurityGroups of u/sg (no ingress rule allows it), the SecurityGroups of t/c (no egress rule allows it)" {
		t.Error(got)
	}
}

// FuzzFrame compares with gopacket, where that finds a whole datagram.
func FuzzFrame(f *testing.F) {
	const macs, udp = "\x02\x00\x00\x00\x00\x01\x02\x00\x00\x00\x00\x02", "\x00\x07\x00\x35\x00\x08\x00\x00"
	f.Add([]byte(macs + "\x08\x00\x45\x00\x00\x1c\x00\x00\x00\x00\x40\x11\x00\x00\x0a\x00\x00\x01\x0a\x00\x00\x02" + udp))
	f.Add([]byte(macs + "\x81\x00\x00\x05\x86\xdd\x60\x00\x00\x00\x00\x10\x3c\x40" + strings.Repeat("\xfd", 32) +
		"\x11\x00\x01\x04\x00\x00\x00\x00" + udp))
	f.Add([]byte(macs + "\x08\x06" + strings.Repeat("\x01", 28)))
	f.Fuzz(func(t *testing.T, frame []byte) {
		parseHostDrop(string(frame), frame, time.Time{})
		s, ok := parseSighting(of.PacketIn{Packet: frame}, time.Time{})
		if !ok {
			return
		}
		s.match()
		packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
		datagram, isDatagram := packet.TransportLayer().(*layers.UDP)
		if !isDatagram || s.protocol != of.UDP || packet.ErrorLayer() != nil {
			return
		}
		to, _ := netip.AddrFromSlice(packet.NetworkLayer().NetworkFlow().Dst().Raw())
		if s.to != netip.AddrPortFrom(to, uint16(datagram.DstPort)) || s.sourcePort != uint16(datagram.SrcPort) {
			t.Errorf("got %+v for %v", s, packet)
		}
	})
}
