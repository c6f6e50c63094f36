package controller

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"kiln/agent/controller/hybrid"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/store/storetest"
)

type fixture struct {
	t          *testing.T
	north      *derivetest.Database
	store      *embedded.Store
	problems   derivetest.Problems
	controller *controller
	scope      Scope
}

func newFixture(t *testing.T, declared ...objects.Object) *fixture {
	f := &fixture{t: t, north: derivetest.NewDatabase(nb.Schema()), store: embedded.Open(storetest.New(t, kilndb.Schema()).Open)}
	t.Cleanup(f.store.Close)
	f.restart()
	f.declare(declared...)
	return f
}

func (f *fixture) restart() {
	f.problems = derivetest.Problems{}
	f.controller = newController(f.problems, false, Settings{
		Scope: f.scope, ServiceCIDR: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}, Hybrid: hybrid.Settings{
			Labels: map[string]string{"os": "windows"}, CIDR: netip.MustParsePrefix("10.132.0.0/23"),
		},
	})
}

func (f *fixture) declare(declared ...objects.Object) {
	source := newSource(Config{
		PodCIDR: []netip.Prefix{netip.MustParsePrefix("10.16.0.0/16")}, JoinCIDR: []netip.Prefix{netip.MustParsePrefix("100.64.0.0/16")},
	})
	for _, object := range declared {
		source.Manifests = append(source.Manifests, objects.Declaration{Object: object, File: "file"})
	}
	if err := f.store.Declare(f.t.Context(), source); err != nil {
		f.t.Fatal(err)
	}
}

// round returns whether there was anything to write.
func (f *fixture) round() bool {
	north := f.north.Data
	if f.scope.IsManager {
		north = nil
	}
	f.controller.compute(north, nil, f.store.View().Objects)
	if err := f.controller.write(f.t.Context(), f.north, nil, f.store); err != nil {
		f.t.Fatal(err)
	}
	return north != nil && !f.controller.sink.Clean() || f.controller.patches.Len() > 0
}

func (f *fixture) settle() {
	for rounds := 0; f.round(); rounds++ {
		if rounds > 12 {
			f.t.Fatalf("the controller of %+v does not come to rest: %+v", f.scope, f.controller.duePatches())
		}
	}
}

func subnet(name, cidr string, excluded ...string) *objects.Subnet {
	return &objects.Subnet{
		Meta: objects.Meta{Name: name}, Spec: objects.SubnetSpec{Addressing: objects.Addressing{CIDRBlock: cidr, ExcludeIPs: excluded}},
	}
}

func (f *fixture) create(name, subnet, ip string) {
	notes := map[string]string{objects.AnnotationSubnet: subnet, objects.AnnotationIPAddress: ip}
	_, _ = f.store.Create(f.t.Context(), &objects.Pod{Meta: objects.Meta{Name: name, Namespace: "ns", Annotations: notes}})
}

func (f *fixture) remove(name string) {
	_ = f.store.Delete(f.t.Context(), objects.PodKey("ns", name), "")
}

// expect checks a Pod's addresses, or the reason why it has none.
func (f *fixture) expect(name, want string) {
	f.t.Helper()
	f.settle()
	pod := f.store.View().Pod("ns", name)
	got := pod.Annotations[objects.AnnotationIPAddress]
	if refusal, ok := pod.Status.Refusal(); ok {
		got = string(refusal.Reason)
	}
	if got != want {
		f.t.Errorf("%s has %q, want %q", name, got, want)
	}
}

func TestAddressesAreGivenInOrderAndRefusedWithAReason(t *testing.T) {
	f := newFixture(t, subnet("blue", "10.0.0.0/29,fd00::/64", "10.0.0.2..10.0.0.4"))
	for _, pod := range [][4]string{
		{"a", "blue", "", "10.0.0.5,fd00::2"}, {"b", "blue", "", "10.0.0.6,fd00::3"}, {"c", "blue", "", "SubnetFull"},
		{
			"d", "blue", "10.0.0.3,fd00::99", "10.0.0.3,fd00::99",
		}, {"e", "blue", "10.0.0.3", "AddressInUse"}, {"f", "blue", "10.0.0.1", "InvalidRequest"},
		{"g", "green", "", "SubnetNotFound"}, {"h", "", "", "10.16.0.2"}, {"i", "", "fd00::7", "InvalidRequest"},
		{"j", "join", "", "InvalidRequest"},
	} {
		f.create(pod[0], pod[1], pod[2])
		f.expect(pod[0], pod[3])
	}
	f.remove("a")
	f.expect("c", "10.0.0.5,fd00::4")
	if status := f.store.View().Subnet("blue").Status; *status.V4UsingIPs != 3 || *status.V4AvailableIPs != 0 {
		t.Errorf("the Subnet counts %v used and %v available", *status.V4UsingIPs, *status.V4AvailableIPs)
	}
}

func TestASubnetCannotChangeOrVanishUnderItsPods(t *testing.T) {
	f := newFixture(t, subnet("blue", "10.0.0.0/24"))
	f.create("a", "blue", "")
	f.settle()
	for want, declared := range map[string][]objects.Object{
		`Subnet "blue": Pod "ns/a" would lose`:         {subnet("blue", "10.9.0.0/24")},
		`Subnet "aqua": it overlaps the Subnet blue`:   {subnet("blue", "10.0.0.0/24"), subnet("aqua", "10.0.0.128/25")},
		`Subnet "blue": it is deleted, and stays only`: nil,
	} {
		f.declare(declared...)
		f.expect("a", "10.0.0.2")
		if !strings.HasPrefix(f.problems.String(), want) {
			t.Errorf("got the problems %q, want %q", f.problems, want)
		}
	}
	f.declare(subnet("blue", "10.0.0.0/23"))
	f.expect("a", "10.0.0.2")
	if len(f.problems) > 0 {
		t.Errorf("a wider network is refused: %v", f.problems)
	}
	f.declare()
	f.remove("a")
	f.settle()
	if f.store.View().Subnet("blue") != nil || f.north.Data.Len("Logical_Switch") != 2 {
		t.Error("the Subnet outlives its last Pod")
	}
}

func TestNoAddressMovesOrIsGivenTwiceWhenControllersComeAndGo(t *testing.T) {
	for seed := range uint64(6) {
		r, f := rand.New(rand.NewPCG(seed, 1)), newFixture(t)
		given := map[objects.UID]string{}
		for step := range 250 {
			switch name := fmt.Sprint("p", r.IntN(12)); r.IntN(12) {
			case 0:
				f.restart()
			case 1:
				f.declare(subnet("blue", "10.0.0.0/29,fd00::/125"), subnet("red", fmt.Sprintf("10.0.%d.0/28", r.IntN(3))))
			case 2, 3, 4:
				f.remove(name)
			case 5:
				f.north = derivetest.NewDatabase(nb.Schema())
			default:
				f.create(name, []string{"blue", "blue", "red"}[r.IntN(3)], []string{"", "", "", "10.0.0.3"}[r.IntN(4)])
			}
			f.round() // so that the next change may come halfway through
			holders := map[string]string{}
			for _, object := range f.store.View().Objects.List(objects.KindPod) {
				port, ok := object.(*objects.Pod).Port()
				for _, a := range port.Addresses {
					if other, taken := holders[a.IP.Addr().String()]; taken {
						t.Fatalf("seed %d, step %d: %v and %s both have %v", seed, step, object.Key(), other, a.IP)
					}
					holders[a.IP.Addr().String()] = object.Key().String()
				}
				if uid := object.Metadata().UID; given[uid] != "" && given[uid] != fmt.Sprint(port) {
					t.Fatalf("seed %d, step %d: %v went from %s to %v", seed, step, object.Key(), given[uid], port)
				} else if ok {
					given[uid] = fmt.Sprint(port)
				}
			}
			if step%10 == 0 {
				f.settle()
				fresh := *f
				fresh.restart()
				if fresh.round() || strings.Contains(f.problems.String(), "internal") {
					t.Fatalf("seed %d, step %d: a fresh controller has something to write; problems:\n%v", seed, step, f.problems)
				}
			}
		}
		if len(given) < 15 {
			t.Errorf("seed %d: only %d Pods got an address", seed, len(given))
		}
	}
}
