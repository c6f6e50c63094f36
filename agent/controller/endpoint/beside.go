package endpoint

import (
	"net/netip"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A ForeignPod runs with an address of another plugin.
type ForeignPod struct {
	Labels map[string]string
	IP     netip.Addr
	// IsOnDefaultNetwork is false if the Pod has chosen a network of its own for its first interface.
	IsOnDefaultNetwork bool
}

// noteForeign leaves out the Nodes without kiln, whose Pods nobody expects it to guard.
func (es *Endpoints) noteForeign(r *derive.Run, pod *objects.Pod) {
	ip, isForeign := pod.ForeignAddress()
	if isForeign && !es.isHybrid.Has(r, pod.Spec.NodeName) {
		isOnDefault := pod.Annotations[objects.AnnotationDefaultNetwork] == ""
		es.foreign.Emit(r, pod.Key(), ForeignPod{Labels: pod.Labels, IP: ip, IsOnDefaultNetwork: isOnDefault})
	}
}

// leavesToOthers reports whether a first interface on the default network is another plugin's. One that kiln
// has made already stays until its Pod ends.
func (es *Endpoints) leavesToOthers(r *derive.Run, e *Endpoint, ports portsByOwner) bool {
	if e.Key.Kind != objects.KindPod || !es.Shares.InForce(r).DefaultNetwork {
		return false
	}
	_, hasPort := e.annotatedPort()
	if hasPort {
		return false
	}
	_, written, exists := ports.First(r, e.Key)
	return !exists || written.uid != e.Owner.UID || written.machine != "" && written.version != e.Version()
}

// holderOf returns the launcher that has a virtual machine's ports. Beside another plugin, those are only further ones.
func (es *Endpoints) holderOf(r *derive.Run, machine objects.Key) objects.Key {
	first, exists := es.kept.Get(r, machine.Name+"."+machine.Namespace)
	if exists {
		return first.holder
	}
	_, further, _ := es.keptByMachine.First(r, machine)
	name, _, _ := strings.Cut(further.holder.Name, "/")
	return objects.PodKey(machine.Namespace, name)
}
