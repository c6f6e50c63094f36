package migrate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"kiln/agent/migrate/stage"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/stockfile"
)

// A Cluster is one that has Kube-OVN.
type Cluster struct {
	API *kubernetes.Client
	// Namespace is Kube-OVN's.
	Namespace string
	// Progress gets a line for each step.
	Progress io.Writer
	// Patience is for each thing that a step waits for.
	Patience   time.Duration
	MostTraces int

	// home is kiln's namespace, once that is known.
	home string
	// locked ends when the lock is lost, and not at an interrupt.
	locked context.Context
}

// A workloadRef names an object that makes Pods.
type workloadRef struct {
	plural, name string
	isKilns      bool
}

var (
	oldCentral    = workloadRef{plural: "deployments", name: "ovn-central"}
	oldController = workloadRef{plural: "deployments", name: "kube-ovn-controller"}
	oldSwitch     = workloadRef{plural: "daemonsets", name: "ovs-ovn"}
	oldPlugin     = workloadRef{plural: "daemonsets", name: "kube-ovn-cni"}
	newCentral    = workloadRef{plural: "statefulsets", name: "kiln-central", isKilns: true}
	newSwitch     = workloadRef{plural: "daemonsets", name: "kiln-ovs", isKilns: true}
	newAgent      = workloadRef{plural: "daemonsets", name: "kiln-node", isKilns: true}
)

// label returns the one that a Node needs during the move, in order to have a DaemonSet's Pod.
func (w workloadRef) label() string { return "kiln/runs-" + w.name }

type podSpec struct {
	NodeName   string `json:"nodeName"`
	Containers []struct {
		Name    string   `json:"name"`
		Command []string `json:"command"`
		Args    []string `json:"args"`
		Env     []struct {
			Name string `json:"name"`
		} `json:"env"`
		Mounts []struct {
			Name string `json:"name"`
			Path string `json:"mountPath"`
		} `json:"volumeMounts"`
	} `json:"containers"`
	Volumes []struct {
		Name     string `json:"name"`
		HostPath struct {
			Path string `json:"path"`
		} `json:"hostPath"`
	} `json:"volumes"`
}

type controllerObject struct {
	Metadata kubernetes.Metadata `json:"metadata"`
	Spec     struct {
		Replicas int     `json:"replicas"`
		Strategy members `json:"updateStrategy"`
		Selector struct {
			Labels map[string]string `json:"matchLabels"`
		} `json:"selector"`
		Template struct {
			Spec podSpec `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

type conditions []struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

func (list conditions) isReady() bool {
	for _, c := range list {
		if c.Type == "Ready" {
			return c.Status == "True"
		}
	}
	return false
}

type pod struct {
	Metadata kubernetes.Metadata `json:"metadata"`
	Spec     podSpec             `json:"spec"`
	Status   struct {
		Phase      string     `json:"phase"`
		Conditions conditions `json:"conditions"`
	} `json:"status"`
}

func (p pod) runs() bool    { return p.Status.Phase == "Running" && p.Metadata.Deleted.IsZero() }
func (p pod) isReady() bool { return p.runs() && p.Status.Conditions.isReady() }

type node struct {
	Metadata kubernetes.Metadata `json:"metadata"`
	Status   struct {
		Conditions conditions `json:"conditions"`
	} `json:"status"`
}

func (n node) stage() stage.Stage     { return stage.Stage(n.Metadata.Labels[stage.Label]) }
func (n node) has(w workloadRef) bool { return n.Metadata.Labels[w.label()] != "" }

// members is part of an object in a merge patch. Nil removes one.
type members = map[string]any

func (c *Cluster) say(format string, args ...any) { fmt.Fprintf(c.Progress, format+"\n", args...) }

func (c *Cluster) namespaceOf(w workloadRef) string {
	if w.isKilns {
		return c.home
	}
	return c.Namespace
}

func (c *Cluster) pathOf(w workloadRef) string {
	return "/apis/apps/v1/namespaces/" + c.namespaceOf(w) + "/" + w.plural + "/" + w.name
}

func (c *Cluster) get(ctx context.Context, w workloadRef) (object controllerObject, err error) {
	return object, c.API.Get(ctx, c.pathOf(w), &object)
}

// findHome leaves it empty if the chart is not installed.
func (c *Cluster) findHome(ctx context.Context) error {
	var found kubernetes.List[controllerObject]
	err := c.API.Get(ctx, "/apis/apps/v1/daemonsets?fieldSelector=metadata.name%3D"+newAgent.name, &found)
	for _, each := range found.Items {
		c.home = each.Metadata.Namespace
	}
	return err
}

// pods returns a workload's that have not ended, on one Node unless that is empty.
func (c *Cluster) pods(ctx context.Context, w workloadRef, node string) ([]pod, error) {
	object, err := c.get(ctx, w)
	if err != nil {
		return nil, err
	}
	var labels []string
	for key, value := range object.Spec.Selector.Labels {
		labels = append(labels, key+"="+value)
	}
	if len(labels) == 0 {
		return nil, fmt.Errorf("the selector of %s has no matchLabels", w.name)
	}
	fields := "status.phase!=Succeeded,status.phase!=Failed"
	if node != "" {
		fields += ",spec.nodeName=" + node
	}
	query := url.Values{"labelSelector": {strings.Join(labels, ",")}, "fieldSelector": {fields}}
	var found kubernetes.List[pod]
	err = c.API.Get(ctx, "/api/v1/namespaces/"+c.namespaceOf(w)+"/pods?"+query.Encode(), &found)
	return found.Items, err
}

// nodes returns those that run Linux, in order of name.
func (c *Cluster) nodes(ctx context.Context) ([]node, error) {
	var found kubernetes.List[node]
	err := c.API.Get(ctx, "/api/v1/nodes?labelSelector=kubernetes.io/os%3Dlinux", &found)
	slices.SortFunc(found.Items, func(a, b node) int { return cmp.Compare(a.Metadata.Name, b.Metadata.Name) })
	return found.Items, err
}

func (c *Cluster) setLabels(ctx context.Context, node string, labels members) error {
	return c.API.Patch(ctx, "/api/v1/nodes/"+node, members{"metadata": members{"labels": labels}}, nil)
}

func (c *Cluster) exec(ctx context.Context, p pod, input []byte, command ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Patience)
	defer cancel()
	return c.API.Exec(ctx, kubernetes.Exec{
		Namespace: p.Metadata.Namespace, Pod: p.Metadata.Name, Container: p.Spec.Containers[0].Name, Command: command, Input: input,
	})
}

// await gives up with the last cause.
func (c *Cluster) await(ctx context.Context, check func() error) error {
	const pause = 250 * time.Millisecond
	for giveUp := time.Now().Add(c.Patience); ; {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(giveUp) {
			return fmt.Errorf("after %v: %w", c.Patience, err)
		}
		if !wait.Pause(ctx, pause) {
			return ctx.Err()
		}
	}
}

// awaitPods waits until a workload has Pods, and each passes a check.
func (c *Cluster) awaitPods(ctx context.Context, w workloadRef, node string, check func(pod) error) error {
	return c.await(ctx, func() error {
		found, err := c.pods(ctx, w, node)
		if err == nil && len(found) == 0 {
			err = fmt.Errorf("%s has no Pod yet on %s", w.name, cmp.Or(node, "any Node"))
		}
		for _, p := range found {
			if err == nil && !p.runs() {
				err = fmt.Errorf("the Pod %s does not run", p.Metadata.Name)
			}
			if err == nil {
				err = check(p)
			}
		}
		return err
	})
}

func checkReady(p pod) error {
	if !p.isReady() {
		return fmt.Errorf("the Pod %s is not ready", p.Metadata.Name)
	}
	return nil
}

func (c *Cluster) awaitNoPods(ctx context.Context, w workloadRef, node string) error {
	return c.await(ctx, func() error {
		found, err := c.pods(ctx, w, node)
		if len(found) > 0 {
			return fmt.Errorf("the Pod %s has not ended", found[0].Metadata.Name)
		}
		return unlessGone(err)
	})
}

// readyPod prefers one that has the label with the value true.
func (c *Cluster) readyPod(ctx context.Context, w workloadRef, label string) (pod, error) {
	found, err := c.pods(ctx, w, "")
	found = slices.DeleteFunc(found, func(p pod) bool { return !p.isReady() })
	if len(found) == 0 {
		return pod{}, cmp.Or(err, errors.New(w.name+" has no Pod that is ready"))
	}
	return found[max(0, slices.IndexFunc(found, func(p pod) bool { return p.Metadata.Labels[label] == "true" }))], nil
}

// readDatabase takes nb or sb, and the database's name.
func (c *Cluster) readDatabase(ctx context.Context, short, name string) (*ovsdb.Snapshot, error) {
	leader, err := c.readyPod(ctx, oldCentral, "ovn-"+short+"-leader")
	if err != nil {
		return nil, err
	}
	text, err := c.exec(ctx, leader, nil, "ovsdb-client", "--no-leader-only", "backup", "unix:/var/run/ovn/ovn"+short+"_db.sock", name)
	if err != nil {
		return nil, err
	}
	file, err := stockfile.Read(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("the copy of %s: %w", name, err)
	}
	return file.Data, nil
}
