package migrate

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"kiln/agent/migrate/stage"
	"kiln/agent/objects/kubernetes"
)

// A record is the ConfigMap that kiln's Pods share.
type record struct {
	Metadata kubernetes.Metadata `json:"metadata"`
	Data     map[string]string   `json:"data"`
}

func (r record) phase() stage.Phase { return stage.Phase(r.Data[stage.PhaseKey]) }

// isFinished also goes by the chart, which takes migrating=false only once kube-ovn-cni has no Node left.
func (r record) isFinished() bool {
	return r.phase() == stage.Taken && (r.Data[stage.FinishedKey] != "" || r.Data[stage.ChartKey] == "")
}

func (c *Cluster) recordPath() string {
	return "/api/v1/namespaces/" + c.home + "/configmaps/kiln-cluster"
}

// readRecord returns an empty one if the chart is not installed.
func (c *Cluster) readRecord(ctx context.Context) (r record, _ error) {
	if c.home == "" {
		err := c.findHome(ctx)
		if err != nil {
			return r, err
		}
		if c.home == "" {
			return r, c.checkNotBegun(ctx)
		}
	}
	err := c.API.Get(ctx, c.recordPath(), &r)
	return r, err
}

// checkNotBegun is for a cluster without kiln's chart.
func (c *Cluster) checkNotBegun(ctx context.Context) error {
	object, _ := c.get(ctx, oldSwitch) // the plan names a cluster without it
	if object.Metadata.Annotations[formerKey] != "" {
		return errors.New("kiln's chart was uninstalled during the move, and the Nodes that it served have no network: " +
			"install it again, with the same values")
	}
	return nil
}

// advance fails if another command has changed the phase meanwhile.
func (c *Cluster) advance(ctx context.Context, from, to stage.Phase, data members) error {
	data[stage.PhaseKey] = to
	var rival error
	err := c.await(ctx, func() error {
		r, err := c.readRecord(ctx)
		if err != nil || r.phase() == to {
			return err
		}
		if r.phase() != from {
			rival = fmt.Errorf("another command has set the phase of the move to %q", r.phase())
			return nil
		}
		return c.API.Patch(ctx, c.recordPath(), members{"metadata": members{"resourceVersion": r.Metadata.Version}, "data": data}, nil)
	})
	if err != nil {
		return err
	}
	return rival
}

// formerKey is an annotation of Kube-OVN's workloads. It has the patch that undoes the move's.
const formerKey = "kiln/before-migration"

// alter changes a workload's spec, and in the same write records how to undo that.
func (c *Cluster) alter(ctx context.Context, w workloadRef, change members, undo func(controllerObject) members) error {
	object, err := c.get(ctx, w)
	if err != nil {
		return err
	}
	patch := members{"spec": change}
	if object.Metadata.Annotations[formerKey] == "" {
		text, err := json.Marshal(undo(object))
		if err != nil {
			return err
		}
		patch["metadata"] = members{"annotations": members{formerKey: string(text)}}
	}
	return c.API.Patch(ctx, c.pathOf(w), patch, nil)
}

func (c *Cluster) restore(ctx context.Context, w workloadRef) error {
	object, err := c.get(ctx, w)
	text := object.Metadata.Annotations[formerKey]
	if err != nil || text == "" {
		return err
	}
	var spec members
	err = json.Unmarshal([]byte(text), &spec)
	if err != nil {
		return fmt.Errorf("the annotation %s of %s: %w", formerKey, w.name, err)
	}
	return c.API.Patch(ctx, c.pathOf(w), members{"metadata": members{"annotations": members{formerKey: nil}}, "spec": spec}, nil)
}

// halt returns once a Deployment has no Pods.
func (c *Cluster) halt(ctx context.Context, w workloadRef) error {
	c.say("stopping %s", w.name)
	err := c.alter(ctx, w, members{"replicas": 0}, func(before controllerObject) members {
		return members{"replicas": before.Spec.Replicas}
	})
	if err != nil {
		return err
	}
	return c.awaitNoPods(ctx, w, "")
}

// confine keeps a DaemonSet to the Nodes with its label. It also stops its updates, as the new template would else restart every Pod.
func (c *Cluster) confine(ctx context.Context, w workloadRef) error {
	selecting := func(value any) members { return members{"spec": members{"nodeSelector": members{w.label(): value}}} }
	change := members{"updateStrategy": members{"type": "OnDelete", "rollingUpdate": nil}, "template": selecting("true")}
	return c.alter(ctx, w, change, func(before controllerObject) members {
		return members{"updateStrategy": before.Spec.Strategy, "template": selecting(nil)}
	})
}

// steps stops at the first that fails.
func steps(list ...func() error) error {
	for _, step := range list {
		err := step()
		if err != nil {
			return err
		}
	}
	return nil
}
