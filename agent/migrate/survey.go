package migrate

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kiln/agent/migrate/stage"
	"kiln/agent/objects"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// ErrFinal means that kiln's controller has the network, or is about to.
var ErrFinal = errors.New("the move is past the point of no return")

// Plan changes nothing.
func (c *Cluster) Plan(ctx context.Context) (*Plan, error) {
	r, err := c.readRecord(ctx)
	if err != nil {
		return nil, err
	}
	if r.isFinished() {
		return nil, errors.New("the move is finished, so there is nothing to plan")
	}
	if r.phase().IsFinal() {
		return nil, fmt.Errorf("%w, so there is nothing to plan: run the command without --dry-run to finish it", ErrFinal)
	}
	all := map[workloadRef]controllerObject{}
	for _, w := range []workloadRef{oldCentral, oldController, oldSwitch, oldPlugin} {
		all[w], err = c.get(ctx, w)
		if err != nil {
			return nil, fmt.Errorf("find Kube-OVN in the namespace %s: %w", c.Namespace, err)
		}
	}
	p, err := c.rehearse(ctx)
	if err != nil {
		return nil, err
	}
	defer p.sort()
	p.checkFlags(all[oldController].Spec.Template.Spec)
	return p, errors.Join(c.checkNodes(ctx, p, r), c.checkCompanions(ctx, p), c.checkChart(ctx, p, all[oldSwitch].Spec.Template.Spec))
}

func (c *Cluster) rehearse(ctx context.Context) (_ *Plan, err error) {
	var old Databases
	old.North, err = c.readDatabase(ctx, "nb", nb.Name)
	if err != nil {
		return nil, err
	}
	old.South, err = c.readDatabase(ctx, "sb", sb.Name)
	if err != nil {
		return nil, err
	}
	mirror, err := c.API.ReadAll(ctx)
	if err != nil {
		return nil, err
	}
	return Rehearse(ctx, old, mirror, c.MostTraces)
}

func (s podSpec) words() (words []string) {
	for _, c := range s.Containers {
		words = slices.Concat(words, c.Command, c.Args)
	}
	return words
}

// hostPathAt returns the directory of the host that a container has at a path.
func (s podSpec) hostPathAt(paths ...string) string {
	for _, mount := range s.Containers[0].Mounts {
		for _, volume := range s.Volumes {
			if volume.Name == mount.Name && slices.Contains(paths, path.Clean(mount.Path)) {
				return strings.Replace(path.Clean(volume.HostPath.Path), "/var/run/", "/run/", 1)
			}
		}
	}
	return ""
}

func (s podSpec) takesPart() bool {
	for _, variable := range s.Containers[0].Env {
		if variable.Name == stage.Variable {
			return true
		}
	}
	return false
}

func (p *Plan) checkFlags(controller podSpec) {
	for _, word := range controller.words() {
		switch flag := strings.TrimSuffix(word, "=true"); flag {
		case "--non-primary-cni-mode", "--enable-lb-svc", "--enable-ovn-ipsec":
			p.stop(oldController.name, "the move cannot keep what its flag %s does", flag)
		}
	}
}

func (c *Cluster) checkNodes(ctx context.Context, p *Plan, r record) error {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		subject := objects.KindNode.Named(n.Metadata.Name).String()
		if !n.Status.Conditions.isReady() {
			p.stop(subject, "it is not ready: mend it, or delete it")
		}
		if n.Metadata.Annotations[objects.AnnotationChassis] == "" {
			p.stop(subject, "it has no annotation %s, so Kube-OVN does not run there", objects.AnnotationChassis)
		}
	}
	remotes, err := c.oldSouthbound(ctx, r)
	if err == nil && !strings.HasPrefix(remotes, "tcp:") {
		p.stop(oldSwitch.name, "its ovn-remote is %.80q, and the move can follow Kube-OVN's Southbound only over tcp", remotes)
	}
	return err
}

// oldSouthbound returns the remotes that ovn-controller uses.
func (c *Cluster) oldSouthbound(ctx context.Context, r record) (string, error) {
	if recorded := r.Data[stage.SouthboundKey]; recorded != "" {
		return recorded, nil
	}
	p, err := c.readyPod(ctx, oldSwitch, "")
	if err != nil {
		return "", err
	}
	text, err := c.exec(ctx, p, nil, "ovs-vsctl", "--timeout=30", "get", "Open_vSwitch", ".", "external_ids:ovn-remote")
	return strings.Trim(string(text), "\"\n"), err
}

// checkCompanions finds the optional parts of Kube-OVN that would stop working.
func (c *Cluster) checkCompanions(ctx context.Context, p *Plan) error {
	for w, job := range map[workloadRef]string{
		{plural: "deployments", name: "ovn-ic-controller"}: "joins this cluster to others",
		{plural: "daemonsets", name: "ovs-ovn-dpdk"}:       "runs Open vSwitch with DPDK",
		{plural: "daemonsets", name: "kube-ovn-speaker"}:   "",
	} {
		_, err := c.get(ctx, w)
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return err
		case job == "":
			p.differ(w.name, "it goes on running: give kiln its BGP settings after the move, and then delete it")
		default:
			p.stop(w.name, "it %s, which the move cannot take over", job)
		}
	}
	return nil
}

const chartSubject = "kiln's chart"

func (c *Cluster) checkChart(ctx context.Context, p *Plan, old podSpec) error {
	const advice = "install it with the values of config/chart/kube-ovn.yaml"
	if c.home == "" {
		p.stop(chartSubject, "it is not installed: "+advice)
		return nil
	}
	specs := map[workloadRef]podSpec{}
	for _, w := range []workloadRef{newCentral, newSwitch, newAgent} {
		object, err := c.get(ctx, w)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err != nil || !object.Spec.Template.Spec.takesPart() {
			p.stop(chartSubject, "it has no %s that takes part in a move: "+advice, w.name)
			return nil
		}
		specs[w] = object.Spec.Template.Spec
	}
	for value, paths := range map[string][2]string{
		"paths.ovsData": {old.hostPathAt("/etc/openvswitch"), specs[newSwitch].hostPathAt("/var/lib/openvswitch")},
		"paths.ovsRun":  {old.hostPathAt("/var/run/openvswitch", "/run/openvswitch"), specs[newSwitch].hostPathAt("/run/openvswitch")},
	} {
		if paths[0] != paths[1] {
			p.stop(chartSubject, "its value %s must be %q, as in %s, and is %q", value, paths[0], oldSwitch.name, paths[1])
		}
	}
	running, err := c.pods(ctx, newSwitch, "")
	for _, each := range running {
		if each.Spec.hostPathAt("/var/lib/openvswitch") != specs[newSwitch].hostPathAt("/var/lib/openvswitch") {
			p.stop(chartSubject, "the Pod %s has an earlier paths.ovsData: delete it", each.Metadata.Name)
		}
	}
	if err != nil {
		return err
	}
	// The plan is that of a controller without these.
	for _, word := range specs[newCentral].words() {
		flag, _, _ := strings.Cut(word, "=")
		if slices.Contains([]string{"--left-to-others", "--hybrid-selector", "--interconnect"}, flag) {
			p.stop(chartSubject, "give it the setting %s only after the move", flag[2:])
		}
	}
	return nil
}
