package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"kiln/agent/migrate/stage"
	"kiln/ovsdb"
	"kiln/ovsdb/stockfile"
)

// Options say how far to go, and what to accept.
type Options struct {
	// Nodes, unless it is zero, is how many more Nodes get kiln's agent before the move pauses.
	Nodes int
	// KeepsWayBack pauses it before the point of no return.
	KeepsWayBack  bool
	AllowsClosing bool
	AdoptsIPs     bool
}

// A Refusal is a Plan that cannot be carried out.
type Refusal struct{ *Plan }

func (r Refusal) Error() string {
	if len(r.Blockers) > 0 {
		return "the move stops for the reasons above"
	}
	return "the move would close the traffic above: accept that with --allow-closing"
}

// Move goes on from wherever the cluster is.
func (c *Cluster) Move(ctx context.Context, o Options) error {
	return c.exclusively(ctx, func(ctx context.Context) error { return c.move(ctx, o) })
}

func (c *Cluster) move(ctx context.Context, o Options) error {
	r, err := c.readRecord(ctx)
	if err != nil {
		return err
	}
	if r.phase() == stage.Returning {
		return errors.New("the way back was begun: finish it with --back")
	}
	if !r.phase().IsFinal() {
		isPaused, err := c.prepare(ctx, r, o)
		if err != nil || isPaused {
			return err
		}
	}
	return c.finish(ctx, o)
}

func (c *Cluster) acceptedPlan(ctx context.Context, o Options) (*Plan, error) {
	p, err := c.Plan(ctx)
	if err == nil && p.IsRefused(o) {
		return nil, Refusal{p}
	}
	return p, err
}

// prepare does all that can be undone, and then passes the point of no return unless it pauses.
func (c *Cluster) prepare(ctx context.Context, r record, o Options) (isPaused bool, err error) {
	if r.phase() != stage.NotBegun {
		// A copy of the databases is good only for as long as nothing has changed, so an attempt that broke off starts again.
		err = steps(func() error { return c.thaw(ctx, r.phase(), stage.Moving) }, func() error { return c.enrol(ctx) })
	}
	if err != nil {
		return false, err
	}
	c.say("comparing Kube-OVN's network with what kiln would make of it")
	_, err = c.acceptedPlan(ctx, o)
	if err != nil {
		return false, err
	}
	if r.phase() == stage.NotBegun {
		err = c.begin(ctx, r)
	}
	if err != nil {
		return false, err
	}
	left, err := c.replaceAgents(ctx, o.Nodes)
	if err != nil {
		return false, err
	}
	if left > 0 || o.Nodes > 0 || o.KeepsWayBack {
		c.say("paused, with ovs-ovn on %d Nodes: run the command again to go on, or with --back to return", left)
		return true, nil
	}
	err = c.switchDatabases(ctx, o)
	if err == nil {
		return false, c.advance(ctx, stage.Imported, stage.Committed, members{})
	}
	// An interrupt must not leave the cluster without a controller either.
	return false, errors.Join(err, c.regardless(ctx, c.giveBack))
}

func (c *Cluster) giveBack(ctx context.Context) error {
	c.say("giving the network back to kube-ovn-controller")
	r, err := c.readRecord(ctx)
	if err != nil || r.phase() != stage.Moving && r.phase() != stage.Imported {
		return err
	}
	return c.thaw(ctx, r.phase(), stage.Moving)
}

func (c *Cluster) begin(ctx context.Context, r record) error {
	remotes, err := c.oldSouthbound(ctx, r)
	if err != nil {
		return err
	}
	return steps(
		func() error {
			return c.advance(ctx, stage.NotBegun, stage.Moving, members{stage.SouthboundKey: remotes})
		},
		func() error { return c.enrol(ctx) })
}

// enrol makes it a matter of labels where Kube-OVN's DaemonSets run.
func (c *Cluster) enrol(ctx context.Context) error {
	nodes, err := c.nodes(ctx)
	for _, n := range nodes {
		if err == nil && !n.has(oldPlugin) {
			err = c.setLabels(ctx, n.Metadata.Name, members{oldSwitch.label(): "true", oldPlugin.label(): "true"})
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(c.confine(ctx, oldSwitch), c.confine(ctx, oldPlugin))
}

// replaceAgents returns how many Nodes are left.
func (c *Cluster) replaceAgents(ctx context.Context, most int) (left int, _ error) {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return 0, err
	}
	moved := 0
	for _, n := range nodes {
		name := n.Metadata.Name
		switch {
		case !n.has(oldSwitch):
			err = c.awaitStage(ctx, name, stage.OldSouthbound)
		case most > 0 && moved == most:
			left++
		default:
			moved++
			err = c.replaceAgent(ctx, name)
		}
		if err != nil {
			return 0, fmt.Errorf("the Node %s: %w", name, err)
		}
	}
	return left, nil
}

// replaceAgent has kiln's Pods running first. Each starts its work the moment that Kube-OVN's process for it has ended.
func (c *Cluster) replaceAgent(ctx context.Context, node string) error {
	c.say("%s: replacing %s", node, oldSwitch.name)
	followsCue := func(p pod) error {
		_, err := c.exec(ctx, p, nil, "sh", "-c", ": ${"+stage.Variable+":?it has started without that, so delete it}")
		return err
	}
	return steps(
		func() error { return c.awaitPods(ctx, newSwitch, node, followsCue) },
		func() error { return c.setLabels(ctx, node, members{stage.Label: stage.OldSouthbound}) },
		func() error { return c.awaitPods(ctx, newAgent, node, c.hasStarted(ctx, string(stage.OldSouthbound))) },
		func() error { return c.setLabels(ctx, node, members{oldSwitch.label(): nil}) },
		func() error { return c.awaitStage(ctx, node, stage.OldSouthbound) })
}

func (c *Cluster) awaitStage(ctx context.Context, node string, s stage.Stage) error {
	return steps(
		func() error { return c.awaitNoPods(ctx, oldSwitch, node) },
		func() error { return c.awaitStarted(ctx, newAgent, node, string(s)) })
}

// hasStarted returns the check that a Pod's process has started anew as it was told.
func (c *Cluster) hasStarted(ctx context.Context, mode string) func(pod) error {
	return func(p pod) error {
		text, err := c.exec(ctx, p, nil, "cat", "/run/kiln/"+stage.File)
		if err == nil && string(text) != mode {
			return fmt.Errorf("the Pod %s has not started in the stage %q", p.Metadata.Name, mode)
		}
		return err
	}
}

// awaitStarted waits for that, and until the processes are ready.
func (c *Cluster) awaitStarted(ctx context.Context, w workloadRef, node, mode string) error {
	return c.awaitPods(ctx, w, node, func(p pod) error {
		err := c.hasStarted(ctx, mode)(p)
		if err != nil {
			return err
		}
		text, err := c.exec(ctx, p, nil, "kiln", "status", "--wait", "--timeout=2s")
		if err != nil {
			return fmt.Errorf("%w\n%s", err, strings.TrimSpace(string(text)))
		}
		return nil
	})
}

// restage takes the Nodes that are in one stage to another. The first goes alone, in case it fails.
func (c *Cluster) restage(ctx context.Context, from, to stage.Stage) error {
	const atOnce = 20
	nodes, err := c.nodes(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	isFirst := true
	for _, n := range nodes {
		if n.stage() != from {
			continue
		}
		step := func() error {
			return steps(
				func() error { return c.setLabels(ctx, n.Metadata.Name, members{stage.Label: to}) },
				func() error { return c.awaitStage(ctx, n.Metadata.Name, to) })
		}
		if !isFirst {
			group.Go(step)
			continue
		}
		isFirst = false
		err := step()
		if err != nil {
			return err
		}
	}
	return group.Wait()
}

// switchDatabases is the time in which the cluster has no controller.
func (c *Cluster) switchDatabases(ctx context.Context, o Options) error {
	err := steps(
		func() error { return c.awaitStarted(ctx, newCentral, "", stage.WithoutNorthd) },
		func() error { return c.halt(ctx, oldController) })
	if err != nil {
		return err
	}
	p, err := c.acceptedPlan(ctx, o)
	if err != nil {
		return err
	}
	c.say("copying the databases")
	return steps(
		func() error { return c.importDatabase(ctx, p.imported.North) },
		func() error { return c.importDatabase(ctx, p.imported.South) },
		func() error { return c.advance(ctx, stage.Moving, stage.Imported, members{}) },
		func() error { return c.awaitStarted(ctx, newCentral, "", stage.WithNorthd) },
		func() error { c.say("leading the Nodes to kiln's Southbound"); return nil },
		func() error { return c.restage(ctx, stage.OldSouthbound, stage.NewSouthbound) })
}

func (c *Cluster) importDatabase(ctx context.Context, data *ovsdb.Snapshot) error {
	var file bytes.Buffer
	err := stockfile.Write(&file, data)
	if err != nil {
		return err
	}
	return c.await(ctx, func() error {
		central, err := c.readyPod(ctx, newCentral, "")
		if err == nil {
			_, err = c.exec(ctx, central, file.Bytes(), "kiln", "db", "import", "/dev/stdin")
		}
		return err
	})
}
