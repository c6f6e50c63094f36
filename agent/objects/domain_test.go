package objects_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
)

func TestOnlyExactNamesCanBeDenied(t *testing.T) {
	for rule, isValid := range map[string]bool{
		"Allow *.a.test": true, "Allow a.test": true, "Deny a.test": true, "Deny A.Test.": true,
		"Deny *.a.test": false, "Deny *.A.test.": false, "Deny *": false, "Deny a.*.test": false, "Allow !a.test": false,
	} {
		verdict, name, _ := strings.Cut(rule, " ")
		firewall := objects.EgressFirewall{Meta: objects.Meta{Namespace: "ns", Name: "default"}}
		err := json.Unmarshal(fmt.Appendf(nil, `{"egress": [{"type": %q, "to": {"dnsName": %q}}]}`, verdict, name), &firewall.Spec)
		if err != nil {
			t.Fatal(err)
		}
		faults := firewall.Validate()
		if (len(faults) == 0) != isValid {
			t.Errorf("%s: %v", rule, faults)
		}
	}
}
