package trace

import (
	"fmt"

	"kiln/ovsdb/sb"
)

// actualPort returns the parent that has claimed a virtual port's address, and any other port as it is.
func (n *Network) actualPort(port sb.PortBinding) sb.PortBinding {
	name, _ := port.VirtualParent()
	if parent, exists := n.ports[name]; exists && port.Type() == "virtual" {
		return parent
	}
	return port
}

// endUnbound ends the path at a port that is on no chassis.
func (w *walker) endUnbound(port sb.PortBinding) {
	summary := fmt.Sprintf("dropped: no chassis has the port %s", port.LogicalPort())
	if port.Type() == "virtual" {
		summary = fmt.Sprintf("dropped: no parent has claimed the address of the virtual port %s", port.LogicalPort())
	}
	w.end(Dropped, Origin{}, summary)
}
