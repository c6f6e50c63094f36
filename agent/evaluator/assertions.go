package evaluator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"kiln/agent/assertion"
	"kiln/agent/objects"
	"kiln/agent/reach"
)

// exactPause is how long a network that has proved too complex is not analyzed as it is.
const exactPause = 5 * time.Minute

// checkAssertions gives each a finding.
func (e *Evaluator) checkAssertions(ctx context.Context, now time.Time) {
	pending := slices.SortedFunc(maps.Values(e.assertions), func(a, b *objects.Assertion) int { return a.Key().Compare(b.Key()) })
	c := &check{Evaluator: e, pending: pending}
	err := e.compute(ctx, func(ctx context.Context) error { return c.run(ctx, now) })
	e.checked, e.retryAt = e.version, time.Time{}
	if c.isBounded {
		e.retryAt = e.exactAt
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	e.retryAt = now.Add(retryPause)
	for len(c.pending) > 0 {
		c.settle(assertion.NotChecked(c.pending[0], err))
	}
}

// A check is one pass over the assertions.
type check struct {
	*Evaluator
	// pending has those without a verdict.
	pending []*objects.Assertion
	// isBounded means that the network was too complex as it is.
	isBounded bool
}

// settle takes the verdicts on the first of the pending assertions.
func (c *check) settle(verdicts ...objects.AssertionVerdict) {
	for _, verdict := range verdicts {
		a := c.pending[0]
		c.findings[a.Key()] = objects.Finding{UID: a.UID, Verdict: &verdict}
		c.pending = c.pending[1:]
	}
}

// run leaves out ever more of the heavy namespaces' policies, for as long as it is past its budget.
func (c *check) run(ctx context.Context, now time.Time) error {
	for len(c.pending) > 0 {
		err := c.exactly(ctx, now)
		if !isPastBudget(err) {
			return err
		}
		for _, heavy := range loadsOf(c.network.Objects).tiers() {
			err = c.between(ctx, heavy)
			if !isPastBudget(err) {
				return err
			}
		}
		if !errors.Is(err, errPastBudget) {
			return err
		}
		// No tenant is the cause, so it is this assertion's own.
		c.settle(assertion.NotChecked(c.pending[0], err))
	}
	return nil
}

// exactly analyzes the real flows, if the process can read them all.
func (c *check) exactly(ctx context.Context, now time.Time) (err error) {
	if now.Before(c.exactAt) && len(loadsOf(c.network.Objects).tiers()) > 0 {
		c.isBounded = true
		return errNetworkTooComplex
	}
	network := c.network
	if !c.hasDatabases() {
		network, err = c.model.follow(ctx, c.Settings, c.network, bound{})
		if err != nil {
			return err
		}
	}
	verdicts, err := verdictsIn(ctx, network, c.pending)
	c.settle(verdicts...)
	if errors.Is(err, errNetworkTooComplex) {
		c.isBounded, c.exactAt = true, now.Add(exactPause)
	}
	return err
}

// between checks with some namespaces closed, and with them open. Where the two agree, their policies do not matter.
func (c *check) between(ctx context.Context, heavy loads) error {
	closed, closedErr := c.within(ctx, bound{heavy: heavy}, c.pending)
	open, openErr := c.within(ctx, bound{heavy: heavy, isOpen: true}, c.pending[:len(closed)])
	for i := range open {
		a := c.pending[0]
		switch {
		case open[i].Outcome != closed[i].Outcome:
			const format = "it depends on the policies of %s, which are too complex for the controller's budget; kiln plan has a larger one"
			c.settle(assertion.NotChecked(a, fmt.Errorf(format, reach.Shorten(slices.Sorted(maps.Keys(heavy))))))
		case a.Spec.Expect == objects.ExpectBlocked:
			// Only what gets through the closed namespaces is sure to be a real example.
			c.settle(closed[i])
		default:
			c.settle(open[i])
		}
	}
	if openErr != nil {
		return openErr
	}
	return closedErr
}

func (c *check) within(ctx context.Context, b bound, list []*objects.Assertion) ([]objects.AssertionVerdict, error) {
	if len(list) == 0 {
		return nil, nil
	}
	network, err := c.model.follow(ctx, c.Settings, c.network, b)
	if err != nil {
		return nil, err
	}
	return verdictsIn(ctx, network, list)
}

// verdictsIn returns those up to the first assertion that has none.
func verdictsIn(ctx context.Context, network reach.Network, list []*objects.Assertion) (verdicts []objects.AssertionVerdict, _ error) {
	space := workspace{network: network}
	for _, a := range list {
		if ctx.Err() != nil {
			return verdicts, ctx.Err()
		}
		verdict, err := space.check(ctx, a)
		if err != nil {
			return verdicts, err
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts, nil
}
