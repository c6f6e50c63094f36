package evaluator

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kiln/agent/controller"
	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
	"kiln/agent/observe"
	"kiln/agent/plan"
	"kiln/agent/reach"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

var networks = plan.Networks{
	Pod: []netip.Prefix{netip.MustParsePrefix("10.16.0.0/16")}, Join: []netip.Prefix{netip.MustParsePrefix("100.64.0.0/16")},
	Service: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")},
}

// A cluster is a controller and a northd in memory. An evaluator may read it from another goroutine.
type cluster struct {
	objects.Store
	t       testing.TB
	model   *plan.Model
	network atomic.Pointer[reach.Network]
	records []observe.Record
	now     time.Time
}

func propose(t testing.TB, documents []string) manifest.Proposal {
	p := manifest.Of("test.yaml", []byte(strings.Join(documents, "\n---\n")+"\n")).Propose("")
	if len(p.Faults) > 0 {
		t.Fatal(p.Faults)
	}
	return p
}

func newCluster(t testing.TB, documents ...string) *cluster {
	model, _, err := plan.Offline(t.Context(), networks, propose(t, documents))
	if err != nil {
		t.Fatal(err)
	}
	c := &cluster{t: t, model: model, now: time.Now()}
	c.apply()
	return c
}

func (c *cluster) apply(documents ...string) {
	err := c.model.Objects.Override(c.t.Context(), &objects.Source{Manifests: propose(c.t, documents).Manifests})
	if err != nil {
		c.t.Fatal(err)
	}
	network, err := c.model.Settle(c.t.Context())
	if err != nil {
		c.t.Fatal(err)
	}
	c.network.Store(&network)
}

func (c *cluster) View() objects.View {
	return objects.View{Objects: c.network.Load().Objects, Current: true}
}

type database struct {
	ovsdb.Memory
	cluster *cluster
	name    string
}

func (d *database) View() ovsdb.View {
	if d.name == nb.Name {
		return ovsdb.View{Data: d.cluster.network.Load().North, Current: true}
	}
	return ovsdb.View{Data: d.cluster.network.Load().South, Current: true}
}

// evaluator returns a controller's in central mode, or else a manager's.
func (c *cluster) evaluator(isCentral bool) *Evaluator {
	cfg := Config{
		Log: slog.Default(), Objects: c, IsActive: func() bool { return true }, Publish: func(map[objects.Key]objects.Finding) {},
		Settings: plan.Settings{Settings: controller.Settings{ServiceCIDR: networks.Service}},
		Observe: func(_ context.Context, q observe.Query) (report observe.Report, _ error) {
			for _, r := range c.records {
				if q.Takes(r) {
					report.Records = append(report.Records, r)
				}
			}
			return report, nil
		},
	}
	if isCentral {
		open := func(s ovsdb.Subscription) ovsdb.Conn { return &database{cluster: c, name: s.Database} }
		cfg.NB, cfg.SB = open, open
	}
	return New(cfg)
}

// step comes so late that a turn is due.
func (c *cluster) step(e *Evaluator) {
	c.now = c.now.Add(time.Hour)
	e.Step(c.t.Context(), c.now)
}

func (c *cluster) see(from, to string, port uint16) {
	endOf := func(path string) observe.End {
		pod := c.View().Objects.Get(objects.KindPod.At(path)).(*objects.Pod)
		own, _ := pod.Port()
		return observe.End{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Address: own.IPs()[0]}
	}
	r := observe.Record{Verdict: observe.Allowed, Protocol: "tcp", Count: 1, From: endOf(from), To: endOf(to)}
	r.To.Port = port
	c.records = append(c.records, r)
}

func pod(path, app, node string) string {
	key := objects.KindPod.At(path)
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, labels: {app: %s}}, spec: {nodeName: %s}}",
		key.Name, key.Namespace, app, node)
}

func policy(path, mode, spec string) string {
	key := objects.KindNetworkPolicy.At(path)
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, "+
		"metadata: {name: %s, namespace: %s, annotations: {kiln/mode: %s}}, spec: %s}", key.Name, key.Namespace, mode, spec)
}

func promise(name, spec string) string {
	return fmt.Sprintf("{apiVersion: kiln.internal/v1, kind: Assertion, metadata: {name: %s}, spec: {%s}}", name, spec)
}

// tangle returns the spec of a policy with so many rules in each direction. Each has a network and a range of ports that
// overlap many others, so that few addresses and few ports are treated alike.
func tangle(app string, rules int) string {
	random := rand.New(rand.NewPCG(1, 1))
	list := func(side string) string {
		var all []string
		for range rules {
			ip := netip.AddrFrom4([4]byte{byte(11 + random.IntN(80)), byte(random.Int()), byte(random.Int()), byte(random.Int())})
			network := netip.PrefixFrom(ip, 14+random.IntN(19)).Masked()
			port := 1 + random.IntN(60_000)
			all = append(all, fmt.Sprintf("{%s: [{ipBlock: {cidr: %v}}], ports: [{port: %d, endPort: %d}]}",
				side, network, port, port+random.IntN(5000)))
		}
		return strings.Join(all, ", ")
	}
	return fmt.Sprintf("{podSelector: {matchLabels: {app: %s}}, ingress: [%s], egress: [%s]}", app, list("from"), list("to"))
}
