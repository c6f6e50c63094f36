package admit_test

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

func request(name string, created int64, nodePort uint16, externalIPs ...string) admit.Request {
	return admit.Request{Service: &objects.Service{
		Meta: objects.Meta{Namespace: name, Name: name, Created: time.Unix(created, 0)},
		Spec: objects.ServiceSpec{ExternalIPs: externalIPs, Ports: []objects.ServicePort{{Port: 80, NodePort: nodePort}}},
	}}
}

// verdictOn judges a request beside an older Service, which has the cluster address 10.96.0.1 and the node port 30000.
func verdictOn(q admit.Request, grant admit.Grant) admit.Verdict {
	e := derive.New(derivetest.Problems{})
	layouts := derive.NewInput[string, *objects.Layout](e, "layout")
	layouts.Set("pods", &objects.Layout{Vpc: objects.DefaultVpc, Blocks: []objects.Block{{CIDR: netip.MustParsePrefix("10.16.0.0/16")}}})
	networks := admit.NewNetworks(e, layouts.Table, derive.NewInput[string, *objects.Node](e, "Node").Table)
	requests := derive.NewInput[objects.Key, admit.Request](e, "request")
	grants := derive.NewInput[objects.Key, admit.Grant](e, "grant")
	verdicts := admit.Entries(e, requests.Table, grants.Table, networks)
	older := request("older", 1, 30000)
	older.ClusterIPs = []netip.Addr{netip.MustParseAddr("10.96.0.1")}
	requests.Set(older.Service.Key(), older)
	requests.Set(q.Service.Key(), q)
	grants.Set(q.Service.Key(), grant)
	e.Settle(time.Now())
	verdict, _ := verdicts.Peek(q.Service.Key())
	return verdict
}

func TestAServiceGetsNothingThatIsMeantForAnother(t *testing.T) {
	trusted := request("web", 2, 22)
	trusted.IsTrusted = true
	barred := request("web", 2, 0, "203.0.113.1")
	barred.Barred = []netip.Addr{netip.MustParseAddr("203.0.113.1")}
	for i, c := range []struct {
		request             admit.Request
		held, want, refusal string
	}{
		{request: request("web", 2, 30001, "203.0.113.1"), want: "30001/TCP,203.0.113.1:80/TCP"},
		{request: request("web", 2, 30000), refusal: `"older/older" has the node port 30000/TCP`},
		{request: request("web", 2, 30000), held: "30000/TCP", want: "30000/TCP"},
		{request: request("web", 2, 22), refusal: "is for the hosts' own programs"},
		{request: trusted, want: "22/TCP"},
		{request: barred, refusal: "belongs to a LoadBalancerPool"},
		{request: request("web", 2, 30001, "10.96.0.1"), want: "30001/TCP", refusal: `is an address of the Service "older/older"`},
		{request: request("web", 2, 0, "10.16.0.5"), refusal: `Subnet "pods"`},
	} {
		got := verdictOn(c.request, admit.Grant{Held: admit.ParseEntries(c.held)})
		if admit.FormatEntries(got.Entries) != c.want || !strings.Contains(got.Refusal, c.refusal) || c.refusal == "" && got.Refusal != "" {
			t.Errorf("case %d: %+v, want %q and the refusal %q", i, got, c.want, c.refusal)
		}
	}
}

func TestAListOfEntriesIsSortedAndLosesWhatCannotBeRead(t *testing.T) {
	got := admit.FormatEntries(admit.ParseEntries("[fd00::1]:53/UDP,nonsense,70000/TCP,10.0.0.1:80/TCP,30000/TCP"))
	if got != "30000/TCP,10.0.0.1:80/TCP,[fd00::1]:53/UDP" {
		t.Errorf("the list is %s", got)
	}
}

func TestGrantsAndLeasesComeBackFromTheirRecords(t *testing.T) {
	service := objects.Key{Kind: objects.KindService, Namespace: "ns", Name: "web"}
	ip := netip.MustParseAddr("203.0.113.1")
	grant := admit.Grant{
		Held: admit.ParseEntries("30000/TCP"), IsTrusted: true, Barred: []netip.Addr{ip}, HasStrays: true, BGP: objects.ByAll,
		UID: "1", Vpc: "blue",
	}
	leases := []admit.Lease{{IP: ip, Pool: "p", IsRouted: true, Holders: []string{"a"}, Standby: "b", Term: 4}}
	e := derive.New(derivetest.Problems{})
	records := derive.NewInput[objects.Key, *objects.IP](e, "IP")
	grantTable := admit.Grants(e, records.Table)
	leaseTable := admit.Leases(e, records.Table)
	for _, record := range []*objects.IP{grant.Record(service), admit.RecordLeases(service, leases)} {
		records.Set(record.Key(), record)
	}
	e.Settle(time.Now())
	gotGrant, _ := grantTable.Peek(service)
	gotLeases, _ := leaseTable.Peek(service)
	if !reflect.DeepEqual(gotGrant, grant) || !reflect.DeepEqual(gotLeases, leases) {
		t.Errorf("the grant is %+v, and the leases are %+v", gotGrant, gotLeases)
	}
	if (admit.Grant{}).Record(service) != nil {
		t.Error("an empty grant has a record")
	}
}
