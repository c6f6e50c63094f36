package controller

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/ovsdb/nb"
)

func TestTheCostliestPoliciesOfANamespaceAreClosedWhileItsPodsAreMany(t *testing.T) {
	f := newFixture(t)
	policy := func(name string, rules int) string {
		return fmt.Sprintf("networking.k8s.io/v1 NetworkPolicy %s {podSelector: {}, ingress: [%s]}", name,
			strings.Repeat("{from: [{podSelector: {}}]},", rules))
	}
	f.load(policy("small", 1), policy("medium", 1000), policy("large", 1100))
	expect := func(pods int, want string) {
		t.Helper()
		for i := range 64 {
			if i < pods {
				f.create(fmt.Sprint("p", i), "", "")
			} else {
				f.remove(fmt.Sprint("p", i))
			}
		}
		f.settle()
		acls := map[string]int{}
		for acl := range nb.ACLTable.All(f.north.Data) {
			acls[strings.TrimPrefix(acl.ExternalIDs().Get(objects.OwnerKey), "NetworkPolicy/ns/")]++
		}
		if got := fmt.Sprint(acls["small"], acls["medium"], acls["large"]); got != want ||
			strings.Contains(f.problems.String(), "allows nothing") != (acls["large"] == 1) {
			t.Errorf("with %d Pods the policies have %s ACLs, not %s; problems: %v", pods, got, want, f.problems)
		}
	}
	expect(63, "2 1001 1101")
	expect(64, "2 1001 1")
	expect(1, "2 1001 1101")
}

func TestNoPodsAreLookedForOnBehalfOfTooManySelectors(t *testing.T) {
	f := newFixture(t)
	f.create("p", "", "")
	policy := func(name string, first, selectors int) string {
		var peers []string
		for i := range selectors {
			peers = append(peers,
				fmt.Sprintf("{namespaceSelector: {}, podSelector: {matchExpressions: [{key: k%d, operator: DoesNotExist}]}}", first+i))
		}
		return fmt.Sprintf("networking.k8s.io/v1 NetworkPolicy %s {podSelector: {}, ingress: [{from: [%s]}]}", name,
			strings.Join(peers, ","))
	}
	f.load(policy("one", 0, 150), policy("same", 0, 150), policy("others", 150, 160))
	f.settle()
	const subjects = 1
	if groups := f.north.Data.Len("Port_Group"); groups != subjects+150 || len(f.problems) != 1 ||
		!strings.Contains(f.problems.String(), "ns/others") {
		t.Errorf("there are %d groups; problems: %v", groups, f.problems)
	}
}
