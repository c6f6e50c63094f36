package migrate

import (
	"context"
	"errors"
	"fmt"

	"kiln/agent/migrate/stage"
)

// Back gives the cluster back to Kube-OVN. It can be repeated after an interruption.
func (c *Cluster) Back(ctx context.Context) error { return c.exclusively(ctx, c.back) }

func (c *Cluster) back(ctx context.Context) error {
	r, err := c.readRecord(ctx)
	switch {
	case err != nil:
		return err
	case r.isFinished():
		return errors.New("the move is finished, and there is no way back")
	case r.phase().IsFinal():
		return fmt.Errorf("%w: run the command without --back to finish it", ErrFinal)
	case r.phase() == stage.NotBegun:
		c.say("no move has begun")
		return nil
	}
	err = steps(
		func() error { return c.thaw(ctx, r.phase(), stage.Returning) },
		func() error { return c.restoreAgents(ctx) },
		func() error { return c.restore(ctx, oldSwitch) },
		func() error { return c.restore(ctx, oldPlugin) },
		func() error { return c.removeLabels(ctx) },
		func() error {
			return c.advance(ctx, stage.Returning, stage.NotBegun, members{stage.SouthboundKey: nil})
		})
	if err == nil {
		c.say("Kube-OVN has the cluster again")
	}
	return err
}

// thaw undoes switchDatabases. The phase goes first, as it keeps another command from passing the point of no return.
func (c *Cluster) thaw(ctx context.Context, from, to stage.Phase) error {
	return steps(
		func() error { return c.advance(ctx, from, to, members{}) },
		func() error { return c.restage(ctx, stage.NewSouthbound, stage.OldSouthbound) },
		func() error { return c.restore(ctx, oldController) })
}

func (c *Cluster) restoreAgents(ctx context.Context) error {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		name := n.Metadata.Name
		// One that has joined meanwhile gets Kube-OVN's Pods with all the others.
		if !n.has(oldPlugin) {
			continue
		}
		if n.stage() != stage.Waiting || !n.has(oldSwitch) {
			c.say("%s: bringing %s back", name, oldSwitch.name)
		}
		err := steps(
			func() error { return c.setLabels(ctx, name, members{stage.Label: nil}) },
			func() error { return c.awaitPods(ctx, newAgent, name, c.hasStarted(ctx, string(stage.Waiting))) },
			func() error { return c.setLabels(ctx, name, members{oldSwitch.label(): "true"}) },
			func() error { return c.awaitPods(ctx, oldSwitch, name, checkReady) })
		if err != nil {
			return fmt.Errorf("the Node %s: %w", name, err)
		}
	}
	return nil
}

func (c *Cluster) removeLabels(ctx context.Context) error {
	nodes, err := c.nodes(ctx)
	for _, n := range nodes {
		if err == nil {
			err = c.setLabels(ctx, n.Metadata.Name, members{oldSwitch.label(): nil, oldPlugin.label(): nil})
		}
	}
	return err
}
