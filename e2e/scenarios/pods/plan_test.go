package pods

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"kiln/agent/plan"
	"kiln/agent/reach"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// names reports whether a group, as the command prints it, has a connection between two Pods' own addresses.
func names(g reach.Group, from, to member, port uint16) bool {
	has := func(e reach.Ends, m member) bool {
		return slices.Contains(e.Namespaces, m.namespace) || slices.Contains(e.Names, m.namespace+"/"+m.namespace+m.app)
	}
	isListed := slices.ContainsFunc(g.Ports, func(text string) bool {
		first, last, isRange := strings.Cut(strings.TrimPrefix(text, "tcp/"), "-")
		low, _ := strconv.Atoi(first)
		high, _ := strconv.Atoi(last)
		return text == "tcp" || low == int(port) || isRange && low <= int(port) && int(port) <= high
	})
	return len(g.Via) == 0 && has(g.From, from) && has(g.To, to) && isListed != g.Except
}

func TestRandomPlansHoldForRealPackets(t *testing.T) {
	fixture.InBothModes(t, func(t *testing.T, l *lab.Lab) {
		hosts := l.Cluster(fixture.DualStack(""), "a", "b")
		var members []member
		for i, place := range []selection{{"x", "web"}, {"x", "db"}, {"y", "web"}, {"y", "db"}} {
			w := hosts[i%2].Pod(place.namespace+"/"+place.namespace+place.app, place.app, "")
			w.Serve(80)
			w.Serve(81)
			members = append(members, member{w, place.namespace, place.app})
		}
		var before []modelPolicy
		changed := 0
		for seed := range uint64(3) {
			r, manifest := rand.New(rand.NewPCG(seed, 23)), fixture.DualStack("")
			var after []modelPolicy
			for i, priority := range []int{0, 1, 99, 500} {
				after = append(after, randomPolicy(r, priority))
				manifest += after[i].manifest(fmt.Sprint("p", i))
			}
			var p plan.Plan
			l.Check(json.Unmarshal([]byte(hosts[0].Kiln("plan --prune --seen 0 -o json -f "+hosts[0].Write("next.yaml", manifest))), &p))
			changed += checkPlan(t, p, members, before, after)
			fixture.Publish(hosts, manifest)
			l.Await(func() error {
				_, err := probeAll(members, after)
				return err
			})
			before = after
		}
		if changed < 10 {
			t.Errorf("only %d connections have opened or closed, which shows too little", changed)
		}
		checkSeenAndExitCodes(t, hosts, members)
	})
}

func checkPlan(t *testing.T, p plan.Plan, members []member, before, after []modelPolicy) (changed int) {
	for n := range len(members) * len(members) * 2 {
		from, to, port := members[n/2/len(members)], members[n/2%len(members)], uint16(80+n%2)
		passes := func(policies []modelPolicy) bool {
			return permits(policies, true, from, to, port) && permits(policies, false, to, from, port)
		}
		has := func(g reach.Group) bool { return names(g, from, to, port) }
		opens, closes := slices.ContainsFunc(p.Opens, has), slices.ContainsFunc(p.Closes, has)
		if from == to {
			continue
		}
		if opens != (passes(after) && !passes(before)) || closes != (passes(before) && !passes(after)) {
			t.Errorf("%s to %s:%d passed: %v, and passes: %v; but the plan opens it: %v, and closes it: %v",
				from.Name, to.Name, port, passes(before), passes(after), opens, closes)
		}
		if opens || closes {
			changed++
		}
	}
	return changed
}

func checkSeenAndExitCodes(t *testing.T, hosts []*lab.Host, members []member) {
	h, client, server := hosts[0], members[0], members[1]
	fixture.Publish(hosts, fixture.DualStack("")+fixture.Object("NetworkPolicy", "x/shut", "podSelector: {matchLabels: {app: db}}"))
	h.AwaitOutput("reach --from x/xweb --to x/xdb --blocked", "dropped by NetworkPolicy x/shut")
	client.Hears(fixture.At(server.IPs()[0], 80), "silence")
	open := h.Write("open.yaml", fixture.Object("NetworkPolicy", "x/shut",
		"podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {}}], ports: [{port: 80}]}]"))
	h.AwaitOutput("plan -f "+open, "+ x/xweb → x/xdb  tcp/80  [SEEN")
	client.Hears(fixture.At(server.IPs()[0], 80), "silence")
	wrong := h.Write("wrong.yaml", fixture.Object("NetworkPolicy", "x/shut", "podSelecter: {}"))
	for command, want := range map[string]string{
		"plan --seen 0 --fail-on close -f " + open: "<nil>",
		"plan --seen 0 --fail-on open -f " + open:  "exit status 2",
		"plan --seen 0 -f " + wrong:                "exit status 1",
	} {
		if out, err := h.TryKiln(command); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: expected %s, got %v\n%s", command, want, err, out)
		}
	}
}
