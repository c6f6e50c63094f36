package bench

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"kiln/e2e/lab"
	"kiln/ovsdb"
)

// A burden is a NetworkPolicy that takes most of its namespace's budget.
type burden struct {
	name  string
	rules int
	rule  func(i int) string
}

var burdens = []burden{
	{"3,500 rules, each with a port", 3500, func(i int) string {
		return fmt.Sprintf("{from: [{podSelector: {}}], ports: [{port: %d}]}", 1+i)
	}},
	{"3,000 rules, each with a selector", 3000, func(i int) string {
		return fmt.Sprintf("{from: [{podSelector: {matchExpressions: [{key: k%d, operator: DoesNotExist}]}}], ports: [{port: %d}]}", i, 1+i)
	}},
	{"100 rules, each with 900 networks", 100, func(i int) string {
		blocks := make([]string, 900)
		for j := range blocks {
			n := 2 * (i*len(blocks) + j)
			blocks[j] = fmt.Sprintf("{ipBlock: {cidr: %v/32}}", netip.AddrFrom4([4]byte{100, byte(96 + n>>16), byte(n >> 8), byte(n)}))
		}
		return fmt.Sprintf("{from: [%s], ports: [{port: %d}]}", strings.Join(blocks, ", "), 1+i)
	}},
}

func (b burden) whileLoaded() string { return b.name + ": while it comes and goes, ms" }
func (b burden) whileUsed() string   { return b.name + ": while its tenant adds Pods, ms" }

func (b burden) manifest() string {
	var text strings.Builder
	text.WriteString("apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: heavy, namespace: heavy}\n" +
		"spec:\n  podSelector: {}\n  ingress:\n")
	for i := range b.rules {
		fmt.Fprintf(&text, "  - %s\n", b.rule(i))
	}
	return text.String()
}

// measureFairness times another tenant's CNI ADD on the host that has all 25 Pods of a tenant with a burden.
func measureFairness(r run) {
	s := r.newSite(map[string]string{"heavy.yaml": "# none\n"}, 1, nil, 0)
	for i := range 25 {
		s.node.Pod(fmt.Sprint("heavy/p", i), "heavy", "")
	}
	acls := r.connect(s.central.Path(northSocket), "OVN_Northbound", "ACL")
	awaitACLs := func(areMany bool) {
		acls.await("the ACLs", func(data *ovsdb.Snapshot) bool { return data.Len("ACL") >= 100 == areMany })
		s.rest()
	}
	bystander := r.lab.Workload("bystander")
	for i, b := range burdens {
		loading := s.worstAdd(bystander, func() {
			s.central.Write("manifests/heavy.yaml", b.manifest())
			awaitACLs(true)
		})
		r.record(b.whileUsed(), milliseconds(s.worstAdd(bystander, func() {
			for j := range 2 {
				s.node.Pod(fmt.Sprintf("heavy/more%d-%d", i, j), "heavy", "")
			}
			s.rest()
		})))
		r.record(b.whileLoaded(), milliseconds(max(loading, s.worstAdd(bystander, func() {
			s.central.Write("manifests/heavy.yaml", "# none\n")
			awaitACLs(false)
		}))))
	}
}

// worstAdd attaches and detaches a workload for as long as something lasts.
func (s site) worstAdd(w *lab.Workload, during func()) (worst time.Duration) {
	var done atomic.Bool
	var adder sync.WaitGroup
	defer adder.Wait()
	defer done.Store(true)
	adder.Go(func() {
		for isFirst := true; isFirst || !done.Load(); isFirst = false {
			call := lab.Call{Command: "ADD", Container: w.Name, Netns: w.Path()}
			start := time.Now()
			_, err := s.node.CNI(call)
			worst = max(worst, time.Since(start))
			call.Command = "DEL"
			if err == nil {
				_, err = s.node.CNI(call)
			}
			if err != nil {
				s.Error(err)
				return
			}
		}
	})
	during()
	return worst
}
