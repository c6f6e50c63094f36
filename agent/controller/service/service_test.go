package service

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/match"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

func TestAnAddressMovesOnlyToANodeThatIsLessInDoubt(t *testing.T) {
	web := objects.KindService.At("bank/web")
	for name, c := range map[string]struct {
		last, want admit.Lease
		penalties  map[string]int
	}{
		// Stored leases carry this choice, which a hash makes, so that may never change.
		"new": {want: admit.Lease{Holders: []string{"a"}, Standby: "c"}},
		"held": {
			last: admit.Lease{Holders: []string{"b"}, Standby: "d"}, want: admit.Lease{Holders: []string{"b"}, Standby: "d"},
		},
		"silent": {
			last: admit.Lease{Holders: []string{"b"}, Standby: "d"}, penalties: map[string]int{"b": 2},
			want: admit.Lease{Holders: []string{"d"}, Standby: "a", Term: admit.TermStep},
		},
		"a drained speaker withdraws its route itself": {
			last: admit.Lease{IsRouted: true, Holders: []string{"a", "b", "c", "d"}}, penalties: map[string]int{"a": hosts.DrainedPenalty},
			want: admit.Lease{IsRouted: true, Holders: []string{"b", "c", "d"}, Standby: "a"},
		},
	} {
		var nodes []announcer
		for _, node := range []string{"a", "b", "c", "d"} {
			nodes = append(nodes, announcer{name: node, penalty: c.penalties[node]})
		}
		got := chooseHolders(web, c.last, slices.Clone(nodes), nodes)
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, not %+v", name, got, c.want)
		}
	}
}

func TestASliceHasThePodsOfTheServicesVpcUnderAFixedName(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	services := derive.NewInput[objects.Key, *objects.Service](e, "Service")
	homes := derive.NewInput[objects.Key, serviceVpc](e, "home")
	pods := derive.NewInput[objects.Key, match.Labelled](e, "Pod")
	members := derive.NewInput[objects.Key, endpoint.Member](e, "member")
	stored := derive.NewInput[objects.Key, *objects.EndpointSlice](e, "EndpointSlice")
	matcher := match.NewMatcher(e)
	queries := derive.Map(services.Table, "query", func(r *derive.Run, key objects.Key, _ *objects.Service) (match.Query, bool) {
		return matcher.Ask(r, key.Namespace, objects.Selector{}), true
	})
	bf := &backendFinder{
		engine: e, services: services.Table, endpointSlices: stored.Table, podMatches: match.Resolve(matcher, pods.Table),
		ports: &address.Ports{Members: members.Table}, statuses: status.NewWriter(e, site.ZoneOf("hv1"), nil, nil, nil),
	}
	made := bf.declareEndpoints(queries, homes.Table)

	web := &objects.Service{Meta: objects.Meta{Namespace: "shop", Name: "web"}}
	web.Spec.Ports = []objects.ServicePort{
		{Name: "http", Port: 80, TargetPort: objects.PortRef{Name: "main"}},
		{Name: "admin", Port: 81, TargetPort: objects.PortRef{Name: "missing"}},
	}
	services.Set(web.Key(), web)
	homes.Set(web.Key(), serviceVpc{vpc: "red"})
	for vpc, ip := range map[string]string{"red": "10.1.0.2", "green": "10.2.0.2"} {
		pods.Set(objects.PodKey("shop", vpc), match.Labelled{Scope: "shop"})
		members.Set(objects.PodKey("shop", vpc), endpoint.Member{
			Vpc: vpc, IPs: []netip.Addr{netip.MustParseAddr(ip)}, Named: []objects.NamedPort{{Name: "main", Number: 8080}},
		})
	}
	e.Settle(time.Now())

	// Stored EndpointSlices carry this name, so it may never change.
	slice, exists := made.Peek(objects.KindEndpointSlice.At("shop/web-beda6d0cbc4187188f2e9391"))
	if !exists || made.Len() != 1 {
		t.Fatalf("got %v", maps.Collect(made.All()))
	}
	if !reflect.DeepEqual(slice.Spec.Endpoints, []objects.Endpoint{{Addresses: []string{"10.1.0.2"}}}) {
		t.Errorf("its endpoints are %+v", slice.Spec.Endpoints)
	}
}

// Stored rows carry these, so they may never change.
func TestThePartsOfALoadBalancersNameStay(t *testing.T) {
	got := []string{owned.OuterGroup, clusterKind, externalKind, nodePortKind}
	if !slices.Equal(got, []string{"ovn-cluster/outer", "", "+external", "+node-ports"}) {
		t.Errorf("got %q", got)
	}
}
