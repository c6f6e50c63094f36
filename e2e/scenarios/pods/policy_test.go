package pods

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// The policies below are a model, which is both printed as manifests and evaluated naively.

type member struct {
	*lab.Workload
	namespace, app string
}

// A selection takes any namespace or app where it is empty.
type selection struct{ namespace, app string }

func (s selection) has(m member) bool {
	return (s.namespace == "" || s.namespace == m.namespace) && (s.app == "" || s.app == m.app)
}

func labelSelector(key, value string) string {
	if value == "" {
		return "{}"
	}
	return fmt.Sprintf("{matchLabels: {%s: %s}}", key, value)
}

func (s selection) String() string {
	return "{namespaceSelector: " + labelSelector("kubernetes.io/metadata.name", s.namespace) + ", podSelector: " + labelSelector("app",
		s.app) + "}"
}

type modelRule struct {
	action string
	peer   selection
	port   uint16 // zero for all
}

type modelPolicy struct {
	kind, tier string
	priority   int
	subject    selection
	isEgress   bool
	rules      []modelRule
}

func randomPolicy(r *rand.Rand, priority int) modelPolicy {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	some := func() selection { return selection{pick("", "x", "y"), pick("", "web", "db")} }
	p := modelPolicy{
		kind: pick("NetworkPolicy", "NetworkPolicy", "AdminNetworkPolicy", "ClusterNetworkPolicy"), tier: "Admin", priority: priority,
		subject: some(), isEgress: r.IntN(2) == 0,
	}
	actions := []string{"Allow", "Deny", "Pass"}
	switch p.kind {
	case "NetworkPolicy":
		p.tier, p.subject.namespace, actions = "Namespace", pick("x", "y"), actions[:1]
	case "ClusterNetworkPolicy":
		p.tier, actions[0] = pick("Admin", "Baseline", "Baseline"), "Accept"
	}
	for range r.IntN(4) {
		p.rules = append(p.rules, modelRule{pick(actions...), some(), []uint16{0, 80, 81}[r.IntN(3)]})
	}
	return p
}

func (p modelPolicy) manifest(name string) string {
	direction, side := "Ingress", "from"
	if p.isEgress {
		direction, side = "Egress", "to"
	}
	var rules []string
	for _, rule := range p.rules {
		text := fmt.Sprintf("action: %s, %s: [{pods: %v}]", rule.action, side, rule.peer)
		if p.kind == "NetworkPolicy" {
			text = fmt.Sprintf("%s: [%v]", side, rule.peer)
		}
		if rule.port != 0 {
			text += fmt.Sprintf(map[string]string{
				"NetworkPolicy": ", ports: [{port: %d}]", "AdminNetworkPolicy": ", ports: [{portNumber: {protocol: TCP, port: %d}}]",
				"ClusterNetworkPolicy": ", protocols: [{tcp: {destinationPort: {number: %d}}}]",
			}[p.kind], rule.port)
		}
		rules = append(rules, "{"+text+"}")
	}
	spec := fmt.Sprintf("%s: [%s], ", strings.ToLower(direction), strings.Join(rules, ", "))
	switch p.kind {
	case "NetworkPolicy":
		return fixture.Object(p.kind, p.subject.namespace+"/"+name,
			spec+"policyTypes: ["+direction+"], podSelector: "+labelSelector("app", p.subject.app))
	case "ClusterNetworkPolicy":
		spec += "tier: " + p.tier + ", "
	}
	return fixture.Object(p.kind, name, spec+fmt.Sprintf("priority: %d, subject: {pods: %v}", p.priority, p.subject))
}

// permits takes the policies in order of priority.
func permits(policies []modelPolicy, isEgress bool, subject, peer member, port uint16) bool {
	for _, tier := range []string{"Admin", "Namespace", "Baseline"} {
		var actions []string
		isSelected := false
		for _, p := range policies {
			if p.tier != tier || p.isEgress != isEgress || !p.subject.has(subject) {
				continue
			}
			isSelected = true
			for _, rule := range p.rules {
				if rule.peer.has(peer) && (rule.port == 0 || rule.port == port) {
					actions = append(actions, rule.action)
				}
			}
		}
		if tier == "Namespace" && isSelected {
			return len(actions) > 0
		} else if len(actions) > 0 && actions[0] != "Pass" {
			return actions[0] != "Deny"
		}
	}
	return true
}

// probeAll compares each connection with the model, and counts those that it permits.
func probeAll(members []member, policies []modelPolicy) (permitted int, _ error) {
	var probes sync.WaitGroup
	faults := make([]error, len(members)*len(members)*2)
	for n := range faults {
		from, to, port := members[n/2/len(members)], members[n/2%len(members)], uint16(80+n%2)
		if from == to {
			continue
		}
		want := permits(policies, true, from, to, port) && permits(policies, false, to, from, port)
		if want {
			permitted++
		}
		probes.Go(func() {
			for _, ip := range to.IPs() {
				got := from.Ask(fixture.At(ip, port))
				if want && !strings.HasPrefix(got, to.Name+" sees") || !want && got != "silence" {
					faults[n] = fmt.Errorf("%s asks %s at %s and hears %q", from.Name, to.Name, fixture.At(ip, port), got)
				}
			}
		})
	}
	probes.Wait()
	return permitted, errors.Join(faults...)
}

func TestRandomPoliciesAgreeWithANaiveEvaluator(t *testing.T) {
	fixture.InBothModes(t, checkRandomPoliciesAgreeWithANaiveEvaluator)
}

func checkRandomPoliciesAgreeWithANaiveEvaluator(t *testing.T, l *lab.Lab) {
	const all = "observe: all"
	hosts := l.ClusterWith(map[string]string{"a": all, "b": all, "c": all}, fixture.DualStack(""), "a", "b", "c")
	var members []member
	for i, place := range []selection{{"x", "web"}, {"x", "db"}, {"y", "web"}, {"y", "db"}, {"x", "other"}} {
		w := hosts[i%2].Pod(place.namespace+"/"+place.namespace+place.app, place.app, "")
		w.Serve(80)
		w.Serve(81)
		members = append(members, member{w, place.namespace, place.app})
	}
	var counts []int
	for seed := range uint64(8) {
		r, manifest := rand.New(rand.NewPCG(seed, 6)), fixture.DualStack("")
		var policies []modelPolicy
		for i, priority := range []int{0, 1, 99, 500, 999, 1000} {
			policies = append(policies, randomPolicy(r, priority))
			manifest += policies[i].manifest(fmt.Sprint("p", 9-i))
		}
		fixture.Publish(hosts, manifest)
		l.Await(func() error {
			began := time.Now()
			permitted, err := probeAll(members, policies)
			// Each look takes a second or two.
			if err == nil && seed%3 == 0 {
				err = checkRecords(l, hosts[0], began, members, policies)
			}
			if err != nil {
				return fmt.Errorf("seed %d: %w\n%s", seed, err, manifest)
			}
			counts = append(counts, permitted)
			return nil
		})
	}
	if slices.Min(counts) > 25 || slices.Max(counts) < 20 {
		t.Errorf("of 40 connections, the seeds permit %v: too alike to show anything", counts)
	}
}

func TestAPodsFirstPacketObeysItsPolicies(t *testing.T) {
	fixture.InBothModes(t, checkAPodsFirstPacketObeysItsPolicies)
}

func checkAPodsFirstPacketObeysItsPolicies(t *testing.T, l *lab.Lab) {
	h := l.Cluster(fixture.Object("NetworkPolicy", "shut/all", "podSelector: {}, policyTypes: [Egress]"), "solo")[0]
	h.AwaitOutput("get networkpolicy", "Ready")
	target := h.Pod("open/target", "", "")
	wire := target.Wire()
	send := func(name string) {
		w := h.Pod(name, "", "")
		conn, err := w.Open("udp " + target.IPs()[0].String() + ":9")
		l.Check(err)
		_, err = conn.Write([]byte("leak"))
		l.Check(err)
	}
	for i := range 100 {
		send(fmt.Sprint("shut/p", i))
	}
	if leaked := wire.Count("DstPort=9("); leaked > 0 {
		t.Errorf("%d packets leaked", leaked)
	}
	send("open/free")
	wire.Sees(nil, "DstPort=9(")
}
