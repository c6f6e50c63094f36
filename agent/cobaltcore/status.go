package cobaltcore

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/health"
)

// verdicts has the first cause that is found against each condition.
type verdicts struct{ central, nodes, ovs, controller, maintenance, fabric refusal }

func (c chassisObject) storedStatus() (status chassisStatus) {
	_ = json.Unmarshal(c.Status, &status) // what cannot be read is written again
	return status
}

// statusOf takes the Nodes on which a Pod of kiln's is ready.
func (w world) statusOf(c *class, p plan, running map[string]bool, now time.Time) chassisStatus {
	stored := c.storedStatus()
	status := chassisStatus{ObservedGeneration: c.Metadata.Generation}
	var v verdicts
	var at central
	at, v.central = w.centralNamed(c.spec.CentralRef.Name)
	status.ClientSecretName = at.Secret
	v.nodes = w.checkSelection(c, p)
	if c.spec.has(fabricField) {
		v.fabric = refuse("Unsupported", "spec.%s is not supported, so no uplink is set up for it", fabricField)
	}
	for _, name := range p.nodesOf(c.Metadata.Name) {
		found := w.checkNode(name, p[name], running[name])
		v.ovs = cmp.Or(v.ovs, found.ovs)
		v.controller = cmp.Or(v.controller, found.controller)
		v.maintenance = cmp.Or(v.maintenance, found.maintenance)
		status.Desired++
		if !cmp.Or(found.ovs, found.controller).isRefused() && !p[name].Leaving {
			status.Ready++
		}
		status.ClientSecretName = cmp.Or(status.ClientSecretName, p[name].Central.Secret)
		status.Nodes = append(status.Nodes, describeNode(name, p[name], w.assignments[name].Status, stored.Nodes))
	}
	if status.Desired == 0 {
		v.nodes = cmp.Or(v.nodes, refuse("Waiting", "its Nodes are not assigned yet"))
		v.ovs, v.controller = v.nodes, v.nodes
	}
	status.Conditions = dated(v.conditions(c.spec), stored.Conditions, c.Metadata.Generation, now)
	return status
}

func (w world) checkSelection(c *class, p plan) refusal {
	switch {
	case c.isDeleted():
		return refuse("Terminating", "it is deleted, and stays until its Nodes have left")
	case c.fault.isRefused():
		return c.fault
	}
	found := refuse("NoNodes", "no Node has the labels of spec.nodeSelector")
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		if !c.selects(w.nodes[name]) {
			continue
		}
		given, isAssigned := p[name]
		switch {
		case !isAssigned:
			return refuse("Waiting", "the Node %s is not assigned yet", name)
		case given.Class != c.Metadata.Name && given.Leaving:
			return refuse("Waiting", "the Node %s has not yet left the OVNChassis %s", name, given.Class)
		case given.Class != c.Metadata.Name:
			return refuse("Conflict", "the Node %s stays with the OVNChassis %s, which selects it too", name, given.Class)
		}
		found = refusal{}
	}
	return found
}

func (w world) checkNode(name string, wanted orders, isRunning bool) (v verdicts) {
	a := w.assignments[name]
	said := cmp.Or(a.Status, &report{})
	on := func(reason, cause string) refusal { return refuse(reason, "on the Node %s: %s", name, cause) }
	switch {
	case a.Status == nil && wanted.Central.Secret != "":
		v.controller = on("Starting", "its Pod has not started, which needs the Secret "+wanted.Central.Secret+" and the image")
		v.ovs = v.controller
	case a.Status == nil:
		v.controller = on("Starting", "no Pod of the DaemonSet kiln-node has answered")
		v.ovs = v.controller
	case !a.hasAnswered() || !a.Spec.equal(wanted):
		v.controller = on("Progressing", "kiln has not taken the last change yet")
	case said.OVSObstacle != "":
		v.ovs = on("NotReady", said.OVSObstacle)
		v.controller = v.ovs
	case said.ChassisObstacle != "" && !said.HasLeft:
		v.controller = on("NotReady", said.ChassisObstacle)
	case !isRunning:
		v.controller = on("NotReady", "kiln's Pod is not ready")
	case wanted.Gateway && !said.Gateway:
		v.controller = on("Progressing", "it is no gateway yet")
	}
	if wanted.Leaving || said.Gateway && !wanted.Gateway {
		v.maintenance = cmp.Or(v.controller, on("Draining", "its ports are moving to other chassis"))
		if said.DrainObstacle != "" && isRunning {
			v.maintenance = on("Blocked", said.DrainObstacle)
		}
	}
	return v
}

func describeNode(name string, wanted orders, said *report, stored []nodeStatus) nodeStatus {
	n := nodeStatus{Name: name, Leaving: wanted.Leaving}
	if said == nil {
		return n
	}
	n.SystemID, n.Gateway = said.SystemID, said.Gateway
	wasGateway := slices.ContainsFunc(stored, func(s nodeStatus) bool { return s.Name == name && (s.Gateway || s.GatewayEvacuated) })
	n.GatewayEvacuated = wasGateway && !n.Gateway && !wanted.Gateway
	return n
}

func (r refusal) condition(kind string) condition {
	if !r.isRefused() {
		return condition{Type: kind, Status: "True", Reason: kind}
	}
	return condition{Type: kind, Status: "False", Reason: r.reason, Message: health.Clip(r.message, longestMessage)}
}

func (v verdicts) conditions(spec chassisSpec) []condition {
	var ignored refusal
	fields := slices.DeleteFunc(slices.Clone(podFields), func(field string) bool { return !spec.has(field) })
	if len(fields) > 0 {
		ignored = refuse("NotImplemented", "kiln's Pods follow the chart's values, and not %s", strings.Join(fields, ", "))
	}
	first := cmp.Or(v.central, v.nodes, v.maintenance, v.ovs, v.controller, v.fabric)
	if v.nodes.reason == "Invalid" {
		first = v.nodes
	}
	return []condition{
		first.condition("Ready"), v.central.condition("CentralReady"), v.nodes.condition("NodesReady"), v.ovs.condition("OVSReady"),
		v.controller.condition("ControllerReady"), v.maintenance.condition("MaintenanceReady"), v.fabric.condition("FabricReady"),
		refusal{}.condition("VPAReady"), ignored.condition("Supported"),
	}
}

// dated keeps the time of each condition whose status is as it was.
func dated(conditions, stored []condition, generation int64, now time.Time) []condition {
	for i, c := range conditions {
		c.ObservedGeneration = generation
		c.Since = now.UTC().Format(time.RFC3339)
		at := slices.IndexFunc(stored, func(old condition) bool { return old.Type == c.Type && old.Status == c.Status })
		if at >= 0 {
			c.Since = cmp.Or(stored[at].Since, c.Since)
		}
		conditions[i] = c
	}
	return conditions
}

func (s chassisStatus) equal(other chassisStatus) bool {
	return s.ObservedGeneration == other.ObservedGeneration && s.Desired == other.Desired && s.Ready == other.Ready &&
		s.ClientSecretName == other.ClientSecretName && slices.Equal(s.Nodes, other.Nodes) && slices.Equal(s.Conditions, other.Conditions)
}
