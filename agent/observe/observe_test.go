package observe

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func drop(from string, port uint16, at time.Duration) Record {
	return Record{
		First: noon, Last: noon.Add(at), Count: 1, Host: "b", Verdict: Rejected, Cause: ByRule, Protocol: "tcp",
		From: End{Kind: "Pod", Namespace: "other", Name: from, Host: "a", Address: netip.MustParseAddr("10.0.0.1"), Port: port},
		To:   End{Kind: "Pod", Namespace: "shop", Name: "web", Address: netip.MustParseAddr("10.0.1.2"), Port: 80},
		Rule: Rule{Object: "NetworkPolicy shop/web", Words: "ingress[0]"},
	}
}

func TestEachFilterTakesAndLeaves(t *testing.T) {
	record := drop("stranger", 4000, time.Minute)
	for _, twins := range [][2]Filter{
		{{Pod: "shop/web"}, {Pod: "other/web"}},
		{{From: "stranger"}, {From: "web"}},
		{{To: "web"}, {To: "stranger"}},
		{{Namespaces: []string{"x", "other"}}, {Namespaces: []string{"x"}}},
		{{Address: netip.MustParsePrefix("10.0.1.0/24")}, {Address: netip.MustParsePrefix("10.0.2.0/24")}},
		{{Port: 80}, {Port: 4000}},
		{{Protocol: "tcp"}, {Protocol: "udp"}},
		{{Verdict: Dropped}, {Verdict: Allowed}},
		{{Cause: ByRule}, {Cause: NoRoute}},
		{{Rule: "Shop/Web (ingress"}, {Rule: "egress"}},
		{{Since: noon.Add(time.Second)}, {Since: noon.Add(time.Hour)}},
		{{Until: noon}, {Until: noon.Add(-time.Second)}},
		{{}, {Service: "front"}},
	} {
		if !twins[0].Takes(record) || twins[1].Takes(record) {
			t.Errorf("%+v", twins)
		}
	}
}

func TestAReportHasTheNewestRecordsWithTheirServicesAndItsGaps(t *testing.T) {
	records := []Record{drop("old", 1, 0), drop("direct", 2, time.Second), drop("dialling", 3, time.Minute)}
	front := End{Kind: "Service", Namespace: "shop", Name: "front", Address: netip.MustParseAddr("10.96.0.1"), Port: 8080}
	ask := Asker(func(_ context.Context, q Query, hosts []string) ([]Answer, []Silence, error) {
		if len(q.Dials) > 0 && slices.Equal(hosts, []string{"a"}) {
			return []Answer{{Host: Host{Name: "a"}, Ways: map[int][]Way{0: {{Service: front, Packets: 1}}}}}, nil, nil
		}
		return []Answer{{Host: Host{Name: "b", Missed: Losses{Drops: 3}}, Records: records, Omitted: 4}}, []Silence{{Host: "c"}}, nil
	})
	report, _ := ask.Gather(t.Context(), Query{Limit: 2})
	if len(report.Records) != 2 || report.Omitted != 5 || report.Missed.Drops != 3 || len(report.Silent) != 1 ||
		report.Records[0].Connection() != "other/direct → shop/web:80 tcp" ||
		report.Records[1].Connection() != "other/dialling → shop/web:80 tcp via service/shop/front:8080" {
		t.Errorf("got %+v", report)
	}
	tail := NewTail()
	first, again := tail.News(report), tail.News(report)
	report.Records[1].Count++
	if grown := tail.News(report); len(first) != 2 || len(again) != 0 || len(grown) != 1 {
		t.Errorf("the tail gives %d, %d and %d records", len(first), len(again), len(grown))
	}
}

func TestARecordIsSplitByWhatWasDialled(t *testing.T) {
	way := func(port uint16, count uint64) Way {
		return Way{Service: End{Address: netip.MustParseAddr("10.96.0.1"), Port: port}, Connections: count, Packets: 2 * count}
	}
	for _, c := range []struct {
		verdict Verdict
		ways    []Way
		want    map[uint16]uint64
	}{
		{Allowed, nil, map[uint16]uint64{0: 13}},
		{Allowed, []Way{way(8000, 4), way(9000, 5), way(30080, 1)}, map[uint16]uint64{0: 3, 8000: 4, 9000: 5, 30080: 1}},
		{Dropped, []Way{way(8000, 4)}, map[uint16]uint64{0: 5, 8000: 8}},
		{Allowed, []Way{way(8000, 20)}, map[uint16]uint64{8000: 13}},
		{Allowed, []Way{way(8000, 20), way(9000, 6), way(1, 0)}, map[uint16]uint64{8000: 10, 9000: 3}},
	} {
		got := map[uint16]uint64{}
		for _, part := range (Record{Verdict: c.verdict, Count: 13}).split(c.ways) {
			got[part.Service.Port] += part.Count
		}
		if !maps.Equal(got, c.want) {
			t.Errorf("got %v, not %v", got, c.want)
		}
	}
}

func TestAnAddressFindsWhatDialledItFromAnotherHost(t *testing.T) {
	record := drop("dialling", 3, 0)
	record.Count = 3
	front := End{Address: netip.MustParseAddr("10.96.0.1"), Port: 8080}
	ask := Asker(func(_ context.Context, q Query, _ []string) ([]Answer, []Silence, error) {
		client := Answer{Host: Host{Name: "a"}, HasDialled: q.Address.Contains(front.Address)}
		client.Ways = map[int][]Way{0: {{Service: front, Packets: 2}}}
		backend := Answer{Host: Host{Name: "b"}}
		if q.Takes(record) {
			backend.Records = []Record{record}
		}
		return []Answer{client, backend}, nil, nil
	})
	report, _ := ask.Gather(t.Context(), Query{Filter: Filter{Address: netip.PrefixFrom(front.Address, 32)}})
	if len(report.Records) != 1 || report.Records[0].Count != 2 {
		t.Errorf("got %+v", report.Records)
	}
}

// policies is a store that has only NetworkPolicies.
type policies struct {
	objects.Snapshot
	list []objects.Object
}

func (p policies) List(kind objects.Kind) []objects.Object {
	if kind != objects.KindNetworkPolicy {
		return nil
	}
	return p.list
}

func TestAStagedPolicysRulesAreNotCalledUnused(t *testing.T) {
	var store policies
	for name, notes := range map[string]string{"enforced": "{}", "staged": `{"` + objects.AnnotationMode + `": "staged"}`} {
		policy := new(objects.NetworkPolicy)
		text := `{"metadata": {"namespace": "a", "name": "` + name + `", "annotations": ` + notes + `}, "spec": {"ingress": [{}]}}`
		err := json.Unmarshal([]byte(text), policy)
		if err != nil {
			t.Fatal(err)
		}
		store.list = append(store.list, policy)
	}
	var report Report
	report.Complete(Query{Rules: true}, nil, objects.View{Objects: store})
	if len(report.Rules) != 1 || report.Rules[0].String() != "NetworkPolicy a/enforced (ingress[0])" {
		t.Errorf("got %+v", report.Rules)
	}
}

func TestIncusRulesGoByTheirOwnNames(t *testing.T) {
	table := nb.ACLTable
	row := ovsdb.NewRow(nb.Schema().Table(table.Table.Name), ovsdb.UUID{1}, table.Name.Is("incus_acl3-ingress-0"),
		table.Action.Is("reject"), table.ExternalIDs.Is(map[string]string{"incus_port_group": "incus_acl3"}))
	if rule, decides := RuleOf(row); !decides || rule.String() != "ACL incus_acl3 (incus_acl3-ingress-0)" {
		t.Errorf("got %v", rule)
	}
}

func FuzzLabels(f *testing.F) {
	f.Add("app=web,tier=")
	f.Add(strings.Repeat("x", longestLabels) + "=,a==b")
	f.Fuzz(func(t *testing.T, text string) {
		kept := ParseLabels(FormatLabels(ParseLabels(text)))
		again := FormatLabels(kept)
		if len(again) > longestLabels || !maps.Equal(kept, ParseLabels(again)) {
			t.Errorf("%q becomes %q", text, again)
		}
	})
}
