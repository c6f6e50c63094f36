package suggest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/observe"
)

// A workload is the Pods of a namespace that have the same stable labels. No selector that lasts can tell them apart.
type workload struct {
	namespace string
	labels    map[string]string
	// present has the names of those that exist now.
	present  []string
	selector *Selector
}

// workloads has them by namespace, by namespace and labels, and by the Pods that exist.
type workloads struct {
	in       map[string][]*workload
	byLabels map[string]*workload
	ofPod    map[objects.Key]*workload
}

func isWorkload(e observe.End) bool {
	return e.Namespace != "" && e.Kind != string(objects.KindService)
}

// newWorkloads knows those that were seen too, so that no selector takes in one that has no Pod just now.
func newWorkloads(in Input) *workloads {
	all := &workloads{in: map[string][]*workload{}, byLabels: map[string]*workload{}, ofPod: map[objects.Key]*workload{}}
	for _, key := range slices.SortedFunc(maps.Keys(in.Pods), objects.Key.Compare) {
		w := all.with(key.Namespace, in.Pods[key])
		w.present = append(w.present, key.Name)
		all.ofPod[key] = w
	}
	for _, r := range in.Records {
		for _, end := range []observe.End{r.From, r.To} {
			if r.Verdict == observe.Allowed && isWorkload(end) {
				all.of(end)
			}
		}
	}
	return all
}

func (all *workloads) with(namespace string, labels map[string]string) *workload {
	stable := StableLabels(labels)
	id := namespace + objects.TextOf(stable)
	if all.byLabels[id] == nil {
		all.byLabels[id] = &workload{namespace: namespace, labels: stable}
		all.in[namespace] = append(all.in[namespace], all.byLabels[id])
	}
	return all.byLabels[id]
}

// of goes by a Pod's labels of today if it still exists, as those are what a policy will meet.
func (all *workloads) of(e observe.End) *workload {
	w := all.ofPod[objects.Key{Kind: objects.Kind(e.Kind), Namespace: e.Namespace, Name: e.Name}]
	if w == nil {
		return all.with(e.Namespace, e.Labels)
	}
	return w
}

// naming are the labels that most often say what a Pod is, the best first.
var naming = []string{"app.kubernetes.io/name", "app", "k8s-app", "name", "app.kubernetes.io/component", "component", "role", "tier"}

func byMeaning(a, b string) int {
	rank := func(key string) int {
		if at := slices.Index(naming, key); at >= 0 {
			return at
		}
		return len(naming)
	}
	return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b))
}

// selectorOf returns a short one that selects no other workload. It keeps one label even if it has no rivals, for those to come.
func (all *workloads) selectorOf(w *workload) Selector {
	if w.selector != nil {
		return *w.selector
	}
	rivals := slices.DeleteFunc(slices.Clone(all.in[w.namespace]), func(other *workload) bool { return other == w })
	known := map[string]bool{}
	for _, other := range all.in[w.namespace] {
		for key := range other.labels {
			known[key] = true
		}
	}
	// A key is a test: that a Pod has this workload's value, or lacks the key as this one does.
	own := slices.SortedFunc(maps.Keys(w.labels), byMeaning)
	lacking := slices.DeleteFunc(slices.SortedFunc(maps.Keys(known), byMeaning), w.has)
	tests, left := w.exclude(nil, own, rivals)
	if len(tests) == 0 && len(own) > 0 {
		tests = own[:1]
	}
	tests, _ = w.exclude(slices.Clone(tests), lacking, left)
	// A later test may have made an earlier one needless.
	for i := len(tests) - 1; i > 0; i-- {
		fewer := slices.Delete(slices.Clone(tests), i, i+1)
		if len(w.passing(fewer, rivals)) == 0 {
			tests = fewer
		}
	}
	w.selector = &Selector{}
	for _, key := range tests {
		w.selector.require(key, w.labels)
	}
	return *w.selector
}

func (w *workload) has(key string) bool {
	_, exists := w.labels[key]
	return exists
}

// exclude adds, one at a time, the test that the most rivals fail. It returns those that pass them all.
func (w *workload) exclude(tests, candidates []string, rivals []*workload) ([]string, []*workload) {
	for {
		best, fewest := "", rivals
		for _, key := range candidates {
			left := w.passing([]string{key}, rivals)
			if len(left) < len(fewest) {
				best, fewest = key, left
			}
		}
		if len(fewest) == len(rivals) {
			return tests, rivals
		}
		tests, rivals = append(tests, best), fewest
	}
}

func (w *workload) passing(tests []string, rivals []*workload) []*workload {
	return slices.DeleteFunc(slices.Clone(rivals), func(other *workload) bool {
		differs := func(key string) bool { return other.has(key) != w.has(key) || other.labels[key] != w.labels[key] }
		return slices.ContainsFunc(tests, differs)
	})
}

func (all *workloads) describe(w *workload) string {
	var words []string
	selector := all.selectorOf(w)
	for _, key := range slices.SortedFunc(maps.Keys(selector.MatchLabels), byMeaning) {
		words = append(words, key+"="+selector.MatchLabels[key])
	}
	for _, r := range selector.MatchExpressions {
		words = append(words, "!"+r.Key)
	}
	return w.namespace + "/{" + strings.Join(words, ",") + "}"
}
