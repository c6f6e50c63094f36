package page

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/go-json-experiment/json"

	"kiln/agent/observe"
	"kiln/agent/topology"
	"kiln/agent/ui"
	"kiln/e2e/browser"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// A generated cluster prints what kiln's commands would for 10,000 workloads, which no lab can hold.
type generated struct {
	rows    topology.Topology
	ends    []observe.End
	records []observe.Record
}

const workloads, allowedRecords, droppedRecords = 10_000, 20_000, 40

// newGenerated spreads the workloads over switches. Without objects, each has a router of its own, as with Neutron.
func newGenerated(switches int, hasObjects bool) *generated {
	g := new(generated)
	const podsPerNamespace, vpcs = 20, 4
	routers := switches
	if hasObjects {
		routers = vpcs
	}
	for i := range routers {
		r := topology.Router{Name: fmt.Sprint("router-", i)}
		if hasObjects {
			r.Object = fmt.Sprint("Vpc vpc-", i)
		}
		g.rows.Routers = append(g.rows.Routers, r)
	}
	for i := range switches {
		s := topology.Switch{Name: fmt.Sprint("net-", i)}
		if hasObjects {
			s.Object = "Subnet " + s.Name
		}
		ip := netip.AddrFrom4([4]byte{10, byte(i >> 6), byte(i << 2), 1})
		r := &g.rows.Routers[i%routers]
		r.Links = append(r.Links, topology.Link{Switch: s.Name, Networks: []string{ip.String() + "/22"}})
		for range workloads / switches {
			ip = ip.Next()
			end := observe.End{Kind: observe.KindPort, Name: fmt.Sprint("vm-", len(g.ends)), Address: ip}
			port := topology.Port{Name: end.Name, Addresses: []string{ip.String()}}
			if hasObjects {
				end.Kind = "Pod"
				end.Namespace = fmt.Sprint("team-", len(g.ends)/podsPerNamespace)
				end.Name = fmt.Sprint("app-", len(g.ends))
				port.Object = "Pod " + end.Path()
			}
			s.Ports = append(s.Ports, port)
			g.ends = append(g.ends, end)
		}
		g.rows.Switches = append(g.rows.Switches, s)
	}
	g.addTraffic()
	return g
}

// addTraffic is mostly between neighbours. The drops are the oldest records, and the first is from the last workload to the first.
func (g *generated) addTraffic() {
	random := rand.New(rand.NewPCG(1, 2))
	now := time.Now()
	for i := range droppedRecords + allowedRecords {
		from := random.IntN(workloads)
		to := (from + random.IntN(30)) % workloads
		if i%10 == 0 {
			to = random.IntN(100)
		}
		if i == 0 {
			from, to = workloads-1, 0
		}
		r := observe.Record{
			First: now, Last: now, Count: 1 + random.Uint64N(50), Host: "a", Verdict: observe.Allowed, Protocol: "tcp",
			From: g.ends[from], To: g.ends[to],
		}
		r.To.Port = 8080
		if i < droppedRecords {
			r.Verdict = observe.Dropped
		}
		g.records = append(g.records, r)
	}
}

func (g *generated) run(_ context.Context, line []string, _ io.Reader, stdout, _ io.Writer) error {
	switch line[0] {
	case "topology":
		return json.MarshalWrite(stdout, g.rows)
	case "observe":
		return json.MarshalWrite(stdout, g.observe(line))
	}
	return fmt.Errorf("the generated cluster has no %s", line[0])
}

func (g *generated) observe(line []string) observe.Report {
	flags := map[string]string{}
	for _, word := range line {
		name, value, _ := strings.Cut(word, "=")
		flags[name] = value
	}
	filter := observe.Filter{Pod: flags["--pod"], Namespaces: strings.Fields(flags["--namespace"])}
	filter.Verdict = observe.Verdict(flags["--verdict"])
	filter.Address, _ = netip.ParsePrefix(flags["--address"])
	taken := slices.DeleteFunc(slices.Clone(g.records), func(r observe.Record) bool { return !filter.Takes(r) })
	omitted := max(0, len(taken)-fixture.Must(strconv.Atoi(flags["--limit"])))
	return observe.Report{Records: taken[omitted:], Omitted: omitted}
}

// open serves the real page for the generated cluster.
func (g *generated) open(t testing.TB) *browser.Tab {
	l := lab.New(t)
	desk := l.Namespace("desk")
	var server *ui.Server
	l.Check(desk.Do(func() (err error) {
		server, err = ui.Listen(0, g.run)
		return err
	}))
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(t.Context()) })
	t.Cleanup(serving.Wait)
	tab := browser.Start(t, desk)
	tab.Open(server.NewLink())
	tab.Sees(".tiles", "Workloads 10,000")
	return tab
}

// expectReadable checks the bounds of a scene, and that its names are large enough and lie over no other.
func expectReadable(tab *browser.Tab) {
	tab.Await(graph + `.nodes(".leaf").length <= 42 && ` + graph + `.edges().length <= 60`)
	tab.Await(graph + `.nodes(".leaf").every((n) => n.numericStyle("font-size") * n.cy().zoom() >= 8)`)
	tab.Await(graph + `.nodes(".leaf").map((n) => n.boundingBox()).every((a, i, all) =>
		all.slice(0, i).every((b) => a.x2 < b.x1 || b.x2 < a.x1 || a.y2 < b.y1 || b.y2 < a.y1))`)
}

func TestTheMapStaysReadableAtTenThousandPods(t *testing.T) {
	t.Parallel()
	tab := newGenerated(20, true).open(t)
	tab.Go("map")
	tab.Await(line("subnet:net-19", "subnet:net-0", "dropped"))
	expectReadable(tab)
	tab.Photograph("cluster")

	clickOn(tab, leaf("subnet:net-0"))
	tab.Await(leaf("namespace:net-0/team-0"))
	tab.Await(graph + `.edges(".dropped").length`)
	expectReadable(tab)
	tab.Photograph("subnet")

	clickOn(tab, leaf("namespace:net-0/team-0"))
	tab.Await(leaf("pod:team-0/app-19"))
	expectReadable(tab)
	tab.Photograph("namespace")

	tab.TabTo("[type=search]", "")
	tab.Type("app-9999" + kb.Enter)
	tab.Await(line("pod:team-499/app-9999", "pod:team-0/app-0", "dropped"))
	tab.Sees(".crumbs", "vpc-3", "net-19", "team-499", "app-9999")
	expectReadable(tab)
	tab.Photograph("pod")
}

func TestTheMapStaysReadableAtTwoThousandNetworksWithoutObjects(t *testing.T) {
	t.Parallel()
	tab := newGenerated(2000, false).open(t)
	tab.Go("map")
	tab.Await(graph + `?.edges(".dropped").length`)
	tab.Sees(".panel", "And 1,950 more")
	expectReadable(tab)
	tab.Photograph("cluster")
	tab.Go("map?at=port:vm-0")
	tab.Await(leaf("port:vm-0") + `?.incomers("edge.dropped").length`)
	expectReadable(tab)
	tab.Photograph("port")
}

// BenchmarkOpeningASubnet times a step into the map and out again, each from the click to the picture.
func BenchmarkOpeningASubnet(b *testing.B) {
	tab := newGenerated(20, true).open(b)
	tab.Go("map")
	tab.Await(graph + `?.edges().length`)
	places := []string{"#/map?at=subnet:net-0", "#/map"}
	for i := 0; b.Loop(); i++ {
		browser.Value[bool](tab, fmt.Sprintf(`new Promise((drawn) => {
			addEventListener("hashchange", () => %s.one("render", () => drawn(true)), {once: true});
			location.hash = %q;
		})`, graph, places[i%2]))
	}
}
