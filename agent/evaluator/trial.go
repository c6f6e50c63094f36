package evaluator

import (
	"context"
	"slices"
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
		b := &batch{Evaluator: e, seen: seen, pending: keys}
		err := e.compute(ctx, b.run)
		if err != nil && ctx.Err() == nil {
			e.giveUp(t, b.pending, err)
			hasNews = false
		}
	}
	e.schedule.finish(t, now, e.worked-before, seen.hosts, hasNews)
}

// giveUp blames the first of the policies that are left. The others come before it next time, so that it cannot hold them up.
func (e *Evaluator) giveUp(t *turn, left []objects.Key, cause error) {
	if len(left) == 0 {
		return
	}
	blamed := e.staged[left[0]]
	trial := e.lastTrial(blamed)
	trial.Caveats = []string{"it cannot be tried: " + cause.Error()}
	e.findings[left[0]] = objects.Finding{UID: blamed.Metadata().UID, Trial: &trial}
	// What is too complex stays so until something changes.
	if !isPastBudget(cause) {
		t.policies[left[0]].basis = basis{}
	}
	for _, key := range left[1:] {
		t.policies[key].basis = basis{}
		t.policies[key].served = 0
	}
}

// A batch is the trials of one turn.
type batch struct {
	*Evaluator
	seen evidence
	// pending has the policies that it has not tried yet.
	pending []objects.Key
}

// run takes other namespaces to allow all where their policies could use up this one's budget: at first only the heaviest,
// and then more. That hides no drop of a namespace's policy, as the connections that were seen got through those.
func (b *batch) run(ctx context.Context) error {
	others := loadsOf(b.network.Objects)
	delete(others, b.seen.namespace)
	first, last := others.above(heavyWeights[0]), others.above(slices.Min(heavyWeights))
	err := b.within(ctx, bound{heavy: first, isOpen: true})
	if isPastBudget(err) && len(last) > len(first) {
		return b.within(ctx, bound{heavy: last, isOpen: true})
	}
	return err
}

func (b *batch) within(ctx context.Context, others bound) error {
	network, err := b.model.follow(ctx, b.Settings, b.network, others)
	if err != nil {
		return err
	}
	seen := b.seen
	switch {
	case len(others.heavy) == 0:
	case seen.namespace == "":
		// A NetworkPolicy's verdict comes before a baseline's, and after a Pass.
		seen.warn("the namespaces with the most complex policies were taken to allow all, so connections of their Pods may be missing")
	default:
		seen.warn("the most complex policies of other namespaces were taken to allow all, so wouldClose and wouldOpen may say too much")
	}
	standIns := seen.standIns(network.Objects)
	network, err = b.model.with(ctx, standIns...)
	if err != nil {
		return err
	}
	trialErr := b.tryAll(ctx, &workspace{network: network}, seen)
	err = b.model.without(ctx, standIns...)
	if err != nil {
		return err
	}
	return trialErr
}

func (b *batch) tryAll(ctx context.Context, space *workspace, seen evidence) error {
	for ; len(b.pending) > 0; b.pending = b.pending[1:] {
		policy := b.staged[b.pending[0]]
		if weightOf(policy) > heaviestTrial {
			return errPastBudget
		}
		err := space.step(ctx, func(before *reach.Analysis) error { return b.try(ctx, before, policy, seen) })
		if err != nil {
			return err
		}
	}
	return nil
}

// try gives a policy its finding. Unless the model fails, that is as it was afterwards.
func (b *batch) try(ctx context.Context, before *reach.Analysis, policy objects.Object, seen evidence) error {
	network, err := b.model.with(ctx, objects.Unstaged(policy))
	if err != nil {
		return err
	}
	err = b.model.without(ctx, policy)
	if err != nil {
		return err
	}
	after, err := before.Then(ctx, network)
	if err != nil {
		return err
	}
	opens, closes, err := reach.Compare(before, after)
	if err != nil {
		return err
	}
	meta := policy.Metadata()
	trial := b.lastTrial(policy)
	trial.WouldOpen, trial.WouldClose = describe(opens, meta.Namespace), describe(closes, meta.Namespace)
	// Looking a connection up makes a few nodes, and would panic if there were no room for them.
	before.Allow(leastNodes)
	listDrops(&trial, seen.connectionsIn(before), closes)
	if slices.ContainsFunc(rulesOf(policy), func(r objects.Rule) bool { return len(r.Domains) > 0 }) {
		seen.warn("its DNS names are not looked up while it is staged, so it was tried as if they had no address")
	}
	if seen.lastStart.After(meta.Created) {
		seen.warn("a host has started since it was staged, and may have forgotten connections")
	}
	trial.Caveats = seen.caveats
	b.findings[policy.Key()] = objects.Finding{UID: meta.UID, Trial: &trial}
	return nil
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
