package objects_test

import (
	"strings"
	"testing"

	"kiln/agent/objects"
)

func TestEachLostPartIsNamedAndTheRestStays(t *testing.T) {
	for _, c := range []struct {
		kind                objects.Kind
		spec, status        string
		wantFlaws, wantKept string
	}{
		{objects.KindSubnet, `{"cidrBlock":"10.0.0.0/24","privat":true}`, "", "spec.privat", `"cidrBlock":"10.0.0.0/24"`},
		{
			objects.KindSubnet, `{"cidrBlock":"10.0.0.0/24","private":"yes","mtu":1.5}`, "", "spec.mtu spec.private",
			`"cidrBlock":"10.0.0.0/24"`,
		},
		{objects.KindSubnet, `{"acls":[{"match":"ip","acton":"drop"}],"vips":[]}`, "", "spec.acls[0].acton", `"match":"ip"`},
		{objects.KindSubnet, `{"cidr`, `{"inForce":{"cidrBlock":"10.1.0.0/24"}}`, "spec", `10.1.0.0/24`},
		{objects.KindSubnet, `{"mtu":"x","cidrBlock":`, "", "spec", ``},
		{objects.KindSubnet, `[]`, `{"conditions":7}`, "spec status", ``},
		{objects.KindSubnet, `{"private":true}`, `nonsense`, "", `"private":true`},
		{
			objects.KindSubnet, `{"namespaceSelectors":[{"matchLabel":{"a":"b"}}]}`, "", "spec.namespaceSelectors[0].matchLabel",
			`DoesNotExist`,
		},
		{objects.KindVpc, `{"staticRoutes":[{"cidr":"::/0","nextHop":"fd00::1"}]}`, "", "spec.staticRoutes[0].nextHop", `::/0`},
		{
			objects.KindNetworkPolicy, `{"podSelector":{"matchLabels":{"v":1}},"ingress":[7,{"ports":[{"port":80800},{"port":80}]}]}`, "",
			"spec.ingress[0] spec.ingress[1].ports[0].port spec.podSelector.matchLabels.v",
			`{"v":"1"}},"ingress":[{},{"ports":[{},{"port":80}]}]`,
		},
		{
			objects.KindNetworkPolicy, `{"ingress":[{"from":[{"podSelector":{"app":"a"}}]}]}`, "",
			"spec.ingress[0].from[0].podSelector.app", ``,
		},
		{
			objects.KindAdminPolicy, `{"subject":{"namespaces":{"matchlabels":{}}}}`, "", "spec.subject.namespaces.matchlabels",
			`DoesNotExist`,
		},
		{objects.KindAdminPolicy, `{"subject":{"namespaces":{}},"priority":"1"}`, "", "spec.priority", `"namespaces":{}`},
		{objects.KindEgressFirewall, `{"egress":[{"type":"Allow","port":[{"port":1}]}]}`, "", "spec.egress[0].port", `"Allow"`},
		{objects.KindEndpointSlice, `{"ports":[{"port":80800},{"port":80}],"newer":1}`, "", "ports[0].port", `{"port":80}`},
		{objects.KindService, `{"newer":1,"ports":[{"port":80,"newer":1}]}`, "", "", `"port":80`},
		{objects.KindPod, `{"nodeName":"a","newer":1}`, `{"newer":1}`, "", `"nodeName":"a"`},
	} {
		object := c.kind.Decode(c.spec, c.status, c.kind.Strictness())
		var fields []string
		for _, flaw := range object.Metadata().Flaws {
			fields = append(fields, flaw.Field)
		}
		text, err := object.MarshalJSON()
		if err != nil || strings.Join(fields, " ") != c.wantFlaws || !strings.Contains(string(text), c.wantKept) {
			t.Errorf("%s %s: got the flaws %v and %s, %v", c.kind, c.spec, object.Metadata().Flaws, text, err)
		}
	}
}

func TestNoKindTakesAMisspeltFieldOfAnOperator(t *testing.T) {
	for _, kind := range objects.Kinds() {
		if kind.Strictness() == objects.Lenient {
			continue
		}
		faults := objects.Summarize(objects.Check(kind.Decode(`{"privat":true}`, "", objects.Strict)))
		if !strings.Contains(faults, "spec.privat: there is no such field") {
			t.Errorf("%s: got %q", kind, faults)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"subject":{"pods":{"namespaceSelector":7}},"egress":[{"ports":[{"port":-1}],"to":[null]}]}`, `{"conditions":[]}`)
	f.Fuzz(func(t *testing.T, spec, status string) {
		for _, kind := range objects.Kinds() {
			object := kind.Decode(spec, status, objects.Strict)
			objects.Check(object)
			if _, err := object.MarshalJSON(); err != nil {
				t.Errorf("%s: %v", kind, err)
			}
		}
	})
}

func TestATableShowsFlawsThatNoConditionDoes(t *testing.T) {
	cells := objects.Cells(objects.KindEndpointSlice.Decode(`{"ports":[{"port":80800}]}`, "", objects.Lenient))
	if !strings.Contains(cells[len(cells)-1], "Invalid: ports[0].port") {
		t.Errorf("got %q", cells)
	}
}
