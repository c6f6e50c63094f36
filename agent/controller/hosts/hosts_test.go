package hosts

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// A cluster has three Nodes, of which a and b are gateways.
type cluster struct {
	engine   *derive.Engine
	nodes    *derive.Input[string, *objects.Node]
	hosts    *Hosts
	liveness *Liveness
}

func newCluster() cluster {
	c := cluster{engine: derive.New(derivetest.Problems{})}
	c.nodes = derive.NewInput[string, *objects.Node](c.engine, "Node")
	members := derive.NewInput[objects.Key, endpoint.Member](c.engine, "member")
	for name, hop := range map[string]string{"a": "100.64.0.2", "b": "100.64.0.3", "c": "100.64.0.4"} {
		c.annotate(name, nil)
		members.Set(objects.KindNode.Named(name), endpoint.Member{IPs: []netip.Addr{netip.MustParseAddr(hop)}})
	}
	c.hosts = New(c.engine, site.Central(), c.nodes.Table, nil, members.Table)
	watchlist := NewWatchlist(c.engine)
	derive.Each(rows.Once(c.engine), "gateways", func(r *derive.Run, _ rows.Only, _ struct{}) {
		watchlist.Watch(r, Target{Node: "a"})
		watchlist.Watch(r, Target{Node: "b"})
	})
	c.liveness = NewLiveness(c.engine, site.Central(), c.nodes.Table, c.hosts, watchlist)
	return c
}

func (c cluster) annotate(name string, notes map[string]string) {
	c.nodes.Set(name, &objects.Node{Meta: objects.Meta{Name: name, Annotations: notes}})
}

func TestAnAddressThatSeveralHostsHaveIsNoneOfTheirs(t *testing.T) {
	c := newCluster()
	c.annotate("a", map[string]string{objects.AnnotationNetworks: "192.0.2.1/24,172.17.0.1/16"})
	c.annotate("b", map[string]string{objects.AnnotationNetworks: "192.0.2.2/24,172.17.0.1/16"})
	c.engine.Settle(time.Now())
	got, _ := c.hosts.Addresses.Peek("a")
	if fmt.Sprint(got.Hops, got.Own) != "[100.64.0.2] [192.0.2.1]" {
		t.Errorf("got %v", got)
	}
}

func TestASilentGatewayIsWorseThanADrainedOne(t *testing.T) {
	c := newCluster()
	best := derive.Map(rows.Once(c.engine), "best", func(r *derive.Run, _ rows.Only, _ struct{}) (string, bool) {
		return strings.Join(c.liveness.Healthiest(r, []string{"a", "b"}, false), " "), true
	})
	expect := func(want string) {
		t.Helper()
		c.engine.Settle(time.Now())
		got, _ := best.Peek(rows.Only{})
		if got != want {
			t.Errorf("the healthiest are %q, not %q", got, want)
		}
	}
	expect("a b")
	watched, _ := c.liveness.Watches.Peek("c")
	if watched != "a=100.64.0.2,b=100.64.0.3" {
		t.Errorf("the witness watches %q", watched)
	}
	c.annotate("a", map[string]string{objects.AnnotationDrained: "true"})
	expect("b")
	// A Node that was not asked to watch has no say.
	c.annotate("stranger", map[string]string{objects.AnnotationSilent: "b"})
	expect("b")
	c.annotate("c", map[string]string{objects.AnnotationSilent: "b"})
	expect("a")
}

// Stored rows carry these, so they may never change.
func TestTheHostsAddressSetsKeepTheirNames(t *testing.T) {
	got := []string{NodePortSet, AddressSet}
	if !slices.Equal(got, []string{"kiln_host_ports", "kiln_hosts"}) {
		t.Errorf("got %q", got)
	}
}
