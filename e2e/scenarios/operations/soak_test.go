package operations

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

var (
	soakTime = flag.Duration("soak", 0, "how long TestChurnAndFaultsLeaveNothingBehind goes on after its first steps")
	soakSeed = flag.Uint64("seed", 1, "its seed")
)

const (
	soakSteps, soakApps, mostSoakPods = 24, 3, 15
	// All hosts together may keep this much more, as maps and memos keep their size.
	spareGoroutines, spareMegabytes = 10, 10
	// Each member pools three to each other one, and the leader has two more with each.
	mostRaftConnections = 5*4*3 + 4*2
)

// A soak changes a cluster at random, and knows what should be there.
type soak struct {
	*rand.Rand
	t     *testing.T
	lab   *lab.Lab
	hosts []*lab.Host
	pods  []soakPod
	made  int
	// manifest is the last that was published.
	manifest string
}

type soakPod struct {
	*lab.Workload
	host *lab.Host
}

func soakBase() string {
	return fixture.DualStack("natOutgoing: true") + fixture.Object("NetworkPolicy", "safe/vault",
		"podSelector: {matchLabels: {app: vault}}, ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]")
}

func (s *soak) anyHost() *lab.Host { return s.hosts[s.IntN(len(s.hosts))] }

func (s *soak) anyApp() string { return fmt.Sprint("app", s.IntN(soakApps)) }

func (s *soak) addPod() {
	if len(s.pods) == mostSoakPods {
		s.removePod()
	}
	h := s.anyHost()
	s.made++
	pod := soakPod{h.Pod(fmt.Sprint("ns/p", s.made), s.anyApp(), ""), h}
	for _, other := range s.pods {
		if slices.ContainsFunc(other.IPs(), func(ip netip.Addr) bool { return slices.Contains(pod.IPs(), ip) }) {
			s.t.Fatalf("%s has %v, and %s has %v", other.Name, other.IPs(), pod.Name, pod.IPs())
		}
	}
	s.pods = append(s.pods, pod)
}

func (s *soak) removePod() {
	if len(s.pods) > 0 {
		i := s.IntN(len(s.pods))
		s.pods[i].host.Detach(s.pods[i].Workload)
		s.pods[i].Delete()
		s.pods = slices.Delete(s.pods, i, i+1)
	}
}

func (s *soak) changeObjects() {
	manifest := soakBase()
	for i := range s.IntN(4) {
		manifest += fixture.Object("Service", fmt.Sprint("ns/s", i),
			fmt.Sprintf("clusterIP: 10.96.0.%d, selector: {app: %s}, ports: [{port: 80}]", i+1, s.anyApp()))
	}
	for i := range s.IntN(4) {
		manifest += fixture.Object("NetworkPolicy", fmt.Sprint("ns/n", i),
			fmt.Sprintf("podSelector: {matchLabels: {app: %s}}, ingress: [{from: "+
				"[{podSelector: {matchLabels: {app: %s}}}], ports: [{port: %d}]}]", s.anyApp(), s.anyApp(), 80+s.IntN(3)))
	}
	s.manifest = manifest
	fixture.Publish(s.hosts, manifest)
}

// causeFault changes the objects while something is down.
func (s *soak) causeFault() {
	h := s.anyHost()
	kind := []string{"kill kiln", "kill ovs-vswitchd", "cut", "move the leader"}[s.IntN(4)]
	defer func() { s.t.Log(kind, h.Name) }()
	switch kind {
	case "kill kiln":
		h = s.hosts[s.IntN(len(s.hosts)-1)] // the last one runs throughout, so that a leak adds up
		h.Agent.Kill()
		s.changeObjects()
		h.StartKiln()
	case "kill ovs-vswitchd":
		s.changeObjects()
		h.StartVSwitchd()
	case "cut":
		reconnect := h.Isolate()
		h.SetUnderlay(false)
		s.changeObjects()
		if !s.lab.HasZones {
			h.AwaitOutput("status", "not ready")
		}
		h.SetUnderlay(true)
		reconnect()
	default:
		if s.lab.HasZones {
			s.lab.Store.Agent.Kill()
			s.lab.Store.StartKiln()
			s.lab.Store.AwaitReady()
			s.lab.Manager.Kill()
			s.lab.StartManager()
		} else {
			h.Kiln("cluster transfer")
		}
	}
	for _, h := range s.hosts {
		h.AwaitReady()
	}
}

var neighborFlow = regexp.MustCompile(`table=6[67],.*((?:\w\w:){5}\w\w)`)

// remains is all that a Pod, a Service or a policy could leave behind on the hosts.
func (s *soak) remains() (lines []string) {
	for _, h := range s.hosts {
		links := regexp.MustCompile(`(?m)^[^ @]+`).FindAllString(s.lab.Run("ip", "-n", h.Namespace.Name, "-brief", "link"), -1)
		text := fixture.State(h) + h.Stock("ovs-vsctl list-ports br-int") + "\n" + strings.Join(links,
			"\n") + "\n" + h.IP("route show table all dev ovn0") + "\n" + h.Kiln("get ips")
		north := fixture.NorthboundOf(h)
		for line := range strings.Lines(text) {
			// A router may learn at any time of a neighbour that exists.
			if learned := neighborFlow.FindStringSubmatch(line); learned != nil && strings.Contains(north, learned[1]) {
				continue
			}
			lines = append(lines, h.Name+": "+strings.TrimSpace(line))
		}
	}
	slices.Sort(lines)
	return lines
}

func (s *soak) figure(h *lab.Host, route, name string) float64 {
	value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (.*)`).FindStringSubmatch(fixture.Scrape(s.lab, h, route))[1],
		64)
	s.lab.Check(err)
	return value
}

// usage is a sum over the hosts, as Raft's leader has more of each. It leaves out the connections that the
// Raft library pools between a member and each that it has led, and has their number instead.
type usage struct{ goroutines, megabytes, raftConnections float64 }

func (s *soak) usage() (u usage) {
	const bufferMegabytes = 0.262 // at each end of a connection
	for _, h := range s.hosts {
		ends := func(side string) float64 {
			return float64(strings.Count(s.lab.Run("ip", "netns", "exec", h.Namespace.Name, "ss", "-Htn", "state", "established", "state",
				"close-wait", side+" = :6643"), ":6643"))
		}
		accepted, dialled := ends("sport"), ends("dport")
		fixture.Request(s.lab, h, http.MethodDelete, "/debug/history")
		u.raftConnections += accepted
		u.goroutines += s.figure(h, "/metrics", "go_goroutines") - accepted
		u.megabytes += s.figure(h, "/debug/pprof/heap?gc=1&debug=1", "# HeapAlloc =")/1e6 - bufferMegabytes*(accepted+dialled)
	}
	return u
}

// settled returns what look finds twice in a row.
func (s *soak) settled(look func() []string) (lines []string) {
	s.lab.Await(func() error {
		last := lines
		lines = look()
		if !slices.Equal(last, lines) {
			return fmt.Errorf("the hosts do not settle:\n%s", cmp.Diff(last, lines))
		}
		return nil
	})
	return lines
}

// What hosts learn and report is not computed, and a zone's start raises nb_cfg to learn when its flows are in.
var (
	observedTables = regexp.MustCompile(`(?s)(MAC_Binding|Chassis_Private) table\n.*?\n\n`)
	globalTables   = regexp.MustCompile(`(?s)[NS]B_Global table\n.*?\n\n`)
	counters       = regexp.MustCompile(`( +\d+)+ `)
)

func (s *soak) tiers() []string {
	lines := s.remains()
	for _, h := range s.hosts {
		south := h.Stock("ovsdb-client dump unix:%s OVN_Southbound", h.Path("ovnsb_db.sock"))
		text := observedTables.ReplaceAllString(fixture.NorthboundOf(h)+south, "")
		text = globalTables.ReplaceAllStringFunc(text, func(table string) string { return counters.ReplaceAllString(table, " ") })
		for line := range strings.Lines(text) {
			lines = append(lines, h.Name+": "+strings.Join(strings.Fields(line), " "))
		}
	}
	return lines
}

// expectFresh has every tier computed anew, by restarting all, and expects that to change nothing.
func (s *soak) expectFresh() {
	// Once this Service answers, all earlier changes to the manifest are through.
	last := s.hosts[0].Pod("last/last", "last", "")
	last.Serve(80)
	fixture.Publish(s.hosts, s.manifest+fixture.Object("Service", "last/last",
		"clusterIP: 10.96.1.1, selector: {app: last}, ports: [{port: 80}]"))
	last.Hears("tcp 10.96.1.1:80", "last sees 10.96.1.1")
	before := s.settled(s.tiers)
	for _, h := range s.hosts {
		h.Agent.Kill()
	}
	for _, h := range s.hosts {
		h.StartKiln()
	}
	for _, h := range s.hosts {
		h.AwaitReady()
	}
	if diff := cmp.Diff(before, s.settled(s.tiers)); diff != "" {
		s.t.Errorf("a fresh computation differs:\n%s", diff)
	}
}

func TestChurnAndFaultsLeaveNothingBehind(t *testing.T) { fixture.InBothModes(t, checkSoak) }

func checkSoak(t *testing.T, l *lab.Lab) {
	s := &soak{Rand: rand.New(rand.NewPCG(*soakSeed, 0)), t: t, lab: l, hosts: l.Cluster(soakBase(), "a", "b", "c", "d", "e")}
	vault, friend, stranger := s.hosts[0].Pod("safe/vault", "vault", ""), s.hosts[1].Pod("safe/friend", "friend", ""),
		s.hosts[1].Pod("safe/stranger", "stranger", "")
	friend.Reaches(vault)
	stranger.CannotReach(vault)
	before, usedBefore := s.settled(s.remains), s.usage()
	// A port that was just closed may still be held by a child of this process, between its fork and its exec.
	port := uint16(1000)
	newPort := func() string { port++; return netip.AddrPortFrom(vault.IPs()[0], port).String() }
	churn := func(steps int) {
		forbidden, allowed := stranger.KeepSending(vault, newPort()), friend.KeepSending(vault, newPort())
		for range steps {
			[]func(){s.addPod, s.addPod, s.removePod, s.changeObjects, s.causeFault}[s.IntN(5)]()
		}
		friend.Reaches(vault)
		if leaked, passed := forbidden(), allowed(); leaked > 0 || passed == 0 {
			t.Fatalf("%d forbidden packets and %d allowed ones came through", leaked, passed)
		}
	}
	end := time.Now().Add(*soakTime)
	for churn(soakSteps); time.Now().Before(end); {
		churn(soakSteps)
	}

	fixture.Publish(s.hosts, soakBase())
	for len(s.pods) > 0 {
		s.pods[0].Reaches(friend)
		s.removePod()
	}
	l.Await(func() error {
		if diff := cmp.Diff(before, s.remains()); diff != "" {
			return fmt.Errorf("the hosts differ from the start:\n%s", diff)
		} else if used := s.usage(); used.goroutines > usedBefore.goroutines+spareGoroutines ||
			used.megabytes > usedBefore.megabytes+spareMegabytes || used.raftConnections > mostRaftConnections {
			return fmt.Errorf("the hosts used %+v, and use %+v", usedBefore, used)
		}
		return nil
	})
	t.Logf("after %d Pods, the hosts use %+v, and used %+v", s.made, s.usage(), usedBefore)

	s.changeObjects()
	churn(soakSteps / 2)
	s.expectFresh()
}
