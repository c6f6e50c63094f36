package node

import (
	"context"

	"kiln/ovsdb/vswitch"
)

// setMirrors never holds a round back, and is tried again in the next.
func (n *node) setMirrors(ctx context.Context) {
	if n.hasMirrors {
		return
	}
	var wanted []vswitch.Mirror
	for _, m := range n.Mirrors.All() {
		wanted = append(wanted, m.Mirror)
	}
	err := n.OVS.SetMirrors(ctx, n.Bridge, wanted)
	n.logFailure(ctx, err)
	n.hasMirrors = err == nil
}
