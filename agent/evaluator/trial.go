package evaluator

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"kiln/agent/objects"
	"kiln/agent/reach"
)

// mostSightings and mostLines bound a trial's lists. In Kubernetes a NetworkPolicy has them in an annotation.
const mostSightings, mostLines = 32, 8

// takeTurn fetches a namespace's records, and tries a few of its policies of which those, or the network, have news.
func (e *Evaluator) takeTurn(ctx context.Context, t *turn, now time.Time) {
	seen := gather(ctx, e.Observe, t.namespace)
	current := basis{version: e.version, evidence: seen.digest()}
	stale := t.stale(current)
	hasNews := slices.ContainsFunc(stale, func(key objects.Key) bool { return t.policies[key].basis.evidence != current.evidence })
	keys := stale[:min(len(stale), trialsInTurn)]
	hasNews = hasNews || len(keys) < len(stale)
	before := e.worked
	for _, key := range keys {
		e.schedule.served++
		t.policies[key].served, t.policies[key].basis = e.schedule.served, current
	}
	if len(keys) > 0 {
		var rest []objects.Key
		err := e.compute(ctx, func(ctx context.Context) error { return e.tryAll(ctx, keys, seen, &rest) })
		if err != nil && ctx.Err() == nil {
			e.giveUp(t, rest, err)
			hasNews = false
		}
	}
	e.schedule.finish(t, now, e.worked-before, seen.hosts, hasNews)
}

// giveUp blames the first of the policies that are left. The others come before it next time, so that it cannot hold them up.
func (e *Evaluator) giveUp(t *turn, left []objects.Key, cause error) {
	for i, key := range left {
		t.policies[key].basis = basis{}
		if i > 0 {
			t.policies[key].served = 0
			continue
		}
		trial := e.lastTrial(e.staged[key])
		trial.Caveats = []string{"it cannot be tried: " + cause.Error()}
		e.findings[key] = objects.Finding{UID: e.staged[key].Metadata().UID, Trial: &trial}
	}
}

// tryAll keeps in rest the policies that it has not tried yet.
func (e *Evaluator) tryAll(ctx context.Context, keys []objects.Key, seen evidence, rest *[]objects.Key) error {
	*rest = keys
	network, err := e.model.follow(ctx, e.Settings, e.network)
	if err != nil {
		return err
	}
	standIns := seen.standIns(network.Objects)
	network, err = e.model.with(ctx, standIns...)
	if err != nil {
		return err
	}
	before, err := reach.NewSpace().Analyze(ctx, network)
	if err != nil {
		return err
	}
	connections := seen.connectionsIn(before)
	for i, key := range keys {
		policy := e.staged[key]
		opens, closes, err := e.try(ctx, before, policy)
		if err != nil {
			return err
		}
		trial := e.lastTrial(policy)
		trial.WouldOpen, trial.WouldClose = describe(opens, key.Namespace), describe(closes, key.Namespace)
		trial.Caveats = slices.Concat(seen.caveats, caveatsOf(policy))
		if seen.lastStart.After(policy.Metadata().Created) {
			trial.Caveats = append(trial.Caveats, "a host has started since it was staged, and may have forgotten connections")
		}
		listDrops(&trial, connections, closes)
		e.findings[key] = objects.Finding{UID: policy.Metadata().UID, Trial: &trial}
		*rest = keys[i+1:]
	}
	return e.model.without(ctx, standIns...)
}

func (e *Evaluator) try(ctx context.Context, before *reach.Analysis, policy objects.Object) (opens, closes []reach.Group, _ error) {
	network, err := e.model.with(ctx, objects.Unstaged(policy))
	if err != nil {
		return nil, nil, err
	}
	after, err := before.Then(ctx, network)
	if err != nil {
		return nil, nil, err
	}
	err = e.model.without(ctx, policy)
	if err != nil {
		return nil, nil, err
	}
	return reach.Compare(before, after)
}

// lastTrial has what is known to be dropped by this spec. The hosts forget their records, and a controller may have restarted.
func (e *Evaluator) lastTrial(policy objects.Object) objects.Trial {
	meta := policy.Metadata()
	last := objects.TrialOf(policy)
	if found := e.findings[policy.Key()]; found.UID == meta.UID {
		last = found.Trial
	}
	trial := objects.Trial{Generation: meta.Generation}
	if last != nil && last.Generation == meta.Generation {
		trial.WouldDrop = slices.Clone(last.WouldDrop[:min(len(last.WouldDrop), mostSightings)])
	}
	return trial
}

// listDrops adds the connections that are among those closed, and takes out the listed ones that no longer are.
func listDrops(trial *objects.Trial, connections []connection, closes []reach.Group) {
	isDropped := map[sightingKey]bool{}
	var dropped []objects.Sighting
	for _, c := range connections {
		key := keyOf(c.sighting)
		if isDropped[key] {
			continue
		}
		isDropped[key] = slices.ContainsFunc(closes, func(g reach.Group) bool { return g.Has(c.Connection, "") })
		if isDropped[key] {
			dropped = append(dropped, c.sighting)
		}
	}
	isListed := map[sightingKey]bool{}
	trial.WouldDrop = slices.DeleteFunc(trial.WouldDrop, func(s objects.Sighting) bool {
		still, isJudged := isDropped[keyOf(s)]
		isListed[keyOf(s)] = true
		return isJudged && !still
	})
	for _, s := range dropped {
		switch {
		case isListed[keyOf(s)]:
		case len(trial.WouldDrop) == mostSightings:
			trial.HasMore = true
		default:
			trial.WouldDrop = append(trial.WouldDrop, s)
		}
	}
}

type sightingKey struct {
	from, to, protocol string
	port               uint16
}

func keyOf(s objects.Sighting) sightingKey {
	return sightingKey{from: s.From, to: s.To, protocol: s.Protocol, port: s.Port}
}

// caveatsOf is for a policy with DNS names. Nothing looks those up until it is enforced.
func caveatsOf(policy objects.Object) []string {
	var rules []objects.Rule
	switch p := policy.(type) {
	case objects.PolicyObject:
		rules = p.Policy().Rules[objects.Egress]
	case *objects.EgressFirewall:
		rules = p.Spec.Rules()
	}
	if slices.ContainsFunc(rules, func(r objects.Rule) bool { return len(r.Domains) > 0 }) {
		return []string{"its DNS names are not looked up while it is staged, so it was tried as if they had no address"}
	}
	return nil
}

// describe gives a line for each group. A tenant reads those of its namespace's policies, so they name nothing of the others.
func describe(groups []reach.Group, namespace string) (lines []string) {
	// A Service's ends are in the other groups too, unless only it leads there.
	if slices.ContainsFunc(groups, func(g reach.Group) bool { return len(g.Via) == 0 }) {
		groups = slices.DeleteFunc(slices.Clone(groups), func(g reach.Group) bool { return len(g.Via) > 0 })
	}
	groups = slices.Clone(groups)
	for i := range groups {
		if namespace != "" {
			groups[i].From.Text, groups[i].To.Text = conceal(groups[i].From, namespace), conceal(groups[i].To, namespace)
		}
	}
	for _, g := range groups {
		g.Via = nil
		line := strings.Join(strings.Fields(g.String()), " ")
		if !slices.Contains(lines, line) && !slices.ContainsFunc(groups, func(other reach.Group) bool { return covers(other, g) }) {
			lines = append(lines, line)
		}
	}
	if len(lines) > mostLines {
		return append(lines[:mostLines-1], "and more: see kiln plan")
	}
	return lines
}

// covers reports whether the line of one group says all that the other's does, and more.
func covers(wide, g reach.Group) bool {
	isWhole := func(g reach.Group) bool { return g.Except && len(g.Ports)+len(g.SourcePorts) == 0 }
	has := func(wide, narrow reach.Ends) bool {
		parts := strings.Split(wide.Text, ", ")
		return !slices.ContainsFunc(strings.Split(narrow.Text, ", "), func(part string) bool { return !slices.Contains(parts, part) })
	}
	isSame := isWhole(g) && has(g.From, wide.From) && has(g.To, wide.To)
	return isWhole(wide) && has(wide.From, g.From) && has(wide.To, g.To) && !isSame
}

func conceal(ends reach.Ends, namespace string) string {
	var own, others []string
	for _, name := range slices.Concat(ends.Namespaces, ends.Names) {
		switch {
		case slices.Contains(ends.Namespaces, name) && name == namespace:
			own = append(own, namespace+"/*")
		case strings.HasPrefix(name, "node/"):
			others = append(others, "Nodes")
		case strings.HasPrefix(name, namespace+"/"):
			own = append(own, name)
		default:
			others = append(others, "other namespaces")
		}
	}
	if len(ends.Networks) > 0 {
		// The text ends with those, which are nobody's secret.
		others = append(others, strings.TrimSpace(ends.Text[strings.LastIndex(ends.Text, ";")+1:]))
	}
	slices.Sort(others)
	parts := slices.Compact(others)
	if len(own) > 0 {
		parts = slices.Insert(parts, 0, reach.Shorten(own))
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}
