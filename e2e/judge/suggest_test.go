package judge_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/suggest"
	"kiln/e2e/judge"
)

// A talk is a connection between two Pods, or to an address.
type talk struct {
	from, to string
	port     uint16
}

// labelsAtRandom draws from so few that workloads have some in common, or all of another's, or none.
func labelsAtRandom(random *rand.Rand) string {
	var labels []string
	for _, key := range []string{"app", "tier", "team"} {
		if value := []string{"", "'yes'", "'1'"}[random.IntN(3)]; value != "" {
			labels = append(labels, key+": "+value+", ")
		}
	}
	return strings.Join(labels, "")
}

// A twin may pass only if the same was seen between Pods with the same labels, those of one release apart.
func TestASuggestionAllowsWhatWasSeenAndBlocksItsTwins(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkSuggestion(t, seed) })
	}
}

func checkSuggestion(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	c := judge.New(t, []judge.Mode{judge.Central, judge.Zones}[seed%2])
	in := suggest.Input{Namespace: "shop", Pods: map[objects.Key]map[string]string{}}
	workloadOf := map[string]string{"203.0.113.8": "8", "203.0.113.9": "9", "203.0.113.10": "10"}
	var pods, manifests []string
	for i := range 9 {
		namespace, labels := []string{"shop", "shop", "other"}[i%3], labelsAtRandom(random)
		path := fmt.Sprint(namespace, "/p", i)
		pods = append(pods, path)
		workloadOf[path] = namespace + labels
		const format = "{kind: Pod, metadata: {name: p%d, namespace: %s, labels: {%spod-template-hash: h%[1]d}}, spec: {nodeName: %[4]c}}"
		manifests = append(manifests, fmt.Sprintf(format, i, namespace, labels, 'a'+i%2))
	}
	c.Apply(manifests...)
	for _, path := range pods {
		in.Pods[objects.KindPod.At(path)] = endOf(c, path).Labels
	}
	var all []talk
	for _, from := range pods {
		for _, to := range append(slices.Clone(pods), "203.0.113.8", "203.0.113.9", "203.0.113.10") {
			for port := uint16(80); port < 84 && from != to && strings.Contains(from+to, "shop/"); port++ {
				all = append(all, talk{from: from, to: to, port: port})
			}
		}
	}
	ofWorkloads := func(each talk) talk {
		return talk{from: workloadOf[each.from], to: workloadOf[each.to], port: each.port}
	}
	isSeen := map[talk]bool{}
	for _, each := range all {
		if random.IntN(5) == 0 {
			isSeen[ofWorkloads(each)] = true
			in.Records = append(in.Records, recordOf(c, each.from, each.to, each.port))
		}
	}
	var text strings.Builder
	if err := suggest.Suggest(in).WriteYAML(&text); err != nil || strings.Contains(text.String(), "hash") {
		t.Fatalf("got %v, and:\n%s", err, &text)
	}
	c.Apply(strings.Split(text.String(), "---\n")...)
	for _, each := range all {
		c.Expect(judge.Packet{From: each.from, To: each.to, Port: each.port}, isSeen[ofWorkloads(each)])
	}
	if t.Failed() || c.Problems() != "" {
		t.Errorf("%s\n%s", c.Problems(), &text)
	}
}
