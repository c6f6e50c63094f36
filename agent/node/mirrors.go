package node

import (
	"context"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/ovsdb/vswitch"
)

// declarePodMirror finds the interfaces of the one mirror that all Pods share, and its
// sink. It keeps their port numbers, as one that is made anew has dropped out of the mirror.
func (n *node) declarePodMirror() {
	n.podMirror = derive.Map(n.Interfaces.Table, "mirrored Pod", func(_ *derive.Run, name string, i vswitch.Interface) (uint32, bool) {
		return i.OFPort, i.OFPort != 0 && (name == chassis.MirrorPort || i.ExternalIDs[chassis.MirroredKey] != "")
	})
	n.podMirror.Watch(func(derive.Change[string, uint32]) { n.hasMirrors = false })
}

// setMirrors never holds a round back, and is tried again in the next.
func (n *node) setMirrors(ctx context.Context) {
	if n.hasMirrors {
		return
	}
	var wanted []vswitch.Mirror
	for _, m := range n.Mirrors.All() {
		wanted = append(wanted, m.Mirror)
	}
	var pods []string
	for name := range n.podMirror.All() {
		if name != chassis.MirrorPort {
			pods = append(pods, name)
		}
	}
	if _, hasSink := n.podMirror.Peek(chassis.MirrorPort); hasSink && len(pods) > 0 {
		wanted = append(wanted, vswitch.Mirror{Name: "kiln-" + chassis.MirrorPort, Sink: chassis.MirrorPort, From: pods, To: pods})
	}
	err := n.OVS.SetMirrors(ctx, n.Bridge, wanted)
	n.logFailure(ctx, err)
	n.hasMirrors = err == nil
}
