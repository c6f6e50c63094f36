package report

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"kiln/agent/controller/address"
	"kiln/agent/controller/egress"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

func TestOnlyIPsThatHostsFollowAreLabelledForThem(t *testing.T) {
	for _, c := range []struct {
		spec objects.IPSpec
		want string
	}{
		{spec: objects.IPSpec{Subnet: "blue"}},
		{spec: objects.IPSpec{V6WayOut: "EgressIP/out"}, want: "true"},
		{spec: objects.IPSpec{BGP: "true"}, want: "true"},
		{spec: objects.IPSpec{Record: map[string]string{owned.UIDKey: "u"}}, want: "true"},
	} {
		got := c.spec.Labels()
		if got[objects.EdgeLabel] != c.want {
			t.Errorf("%+v has the labels %v", c.spec, got)
		}
	}
}

func TestANameThatIsTooLongForALabelIsLeftOut(t *testing.T) {
	longest := strings.Repeat("a", 63)
	got := objects.IPSpec{Subnet: longest, NodeName: longest + "a"}.Labels()
	if !maps.Equal(got, map[string]string{"ovn.kubernetes.io/subnet": longest}) {
		t.Errorf("got %v", got)
	}
}

func TestAnIPRecordsTheAddressAndTheWayOutOfEachFamily(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	exits := derive.NewInput[egress.Sender, egress.Claim](e, "exit")
	assignments := derive.NewInput[objects.Key, address.Assignment](e, "assignment")
	port := &endpoint.Endpoint{
		Key: endpoint.ExternalPortOf("red", "wan").Key(), Role: endpoint.Gateway, Meta: &objects.Meta{}, Owner: endpoint.Owner{UID: "u"},
	}
	winner := egress.Claim{Seniority: status.Seniority{Key: objects.KindEgressIP.Named("out")}}
	exits.Set(egress.Sender{Pod: port.Key, Family: lflow.IPv6}, winner)
	given := endpoint.Allocation{IPs: []netip.Addr{netip.MustParseAddr("10.1.0.2"), netip.MustParseAddr("fd00::2")}}
	ir := &ipRecords{exits: exits.Table, assignments: assignments.Table}
	specs := derive.Map(rows.Once(e), "spec", func(r *derive.Run, _ rows.Only, _ struct{}) (objects.IPSpec, bool) {
		return ir.ipSpecOf(r, port, given), true
	})
	e.Settle(time.Now())
	spec, _ := specs.Peek(rows.Only{})
	got := []string{spec.V4IPAddress, spec.V4WayOut, spec.V6IPAddress, spec.V6WayOut, spec.Record[owned.UIDKey]}
	if !slices.Equal(got, []string{"10.1.0.2", "", "fd00::2", "EgressIP/out", "u"}) {
		t.Errorf("got %+v", spec)
	}

	// A port that is refused has nothing to come back to.
	assignments.Set(port.Key, address.Assignment{Refusal: status.Refuse(objects.ReasonSubnetFull, "it is full")})
	e.Settle(time.Now())
	spec, _ = specs.Peek(rows.Only{})
	if spec.Record != nil {
		t.Errorf("it records %v", spec.Record)
	}
}
