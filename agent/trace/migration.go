package trace

import (
	"slices"

	"kiln/agent/node/packetin"
	"kiln/datapath/ether"
	"kiln/ovsdb/sb"
)

// A newHome is a chassis to which a port is migrating.
type newHome struct {
	chassis string
	// isActivated means that the workload has announced itself there. A dormant port passes nothing until then.
	isActivated, isDormant bool
}

func (n *Network) newHomesOf(port sb.PortBinding) (homes []newHome) {
	activated := ether.SplitList(port.Options().Get(packetin.ActivatedOption))
	for id := range port.AdditionalChassis().All() {
		home := newHome{chassis: n.chassisName(id)}
		home.isActivated = slices.Contains(activated, home.chassis)
		home.isDormant = !home.isActivated && port.Options().Get("activation-strategy") != ""
		homes = append(homes, home)
	}
	return homes
}

// senderOf returns the chassis from which a port sends, or nothing.
func (n *Network) senderOf(port sb.PortBinding) string {
	holder := n.holder(port)
	for _, home := range n.newHomesOf(port) {
		if home.isActivated || holder == "" && !home.isDormant {
			return home.chassis
		}
	}
	return holder
}

// receiversOf returns the chassis that deliver to a port. While it migrates, each gets a copy.
func (w *walker) receiversOf(port sb.PortBinding) (list []string) {
	if holder := w.holder(port); holder != "" {
		list = append(list, holder)
	}
	for _, home := range w.newHomesOf(port) {
		if home.isDormant {
			w.say("%s is migrating to %s, which drops its copy until the port is activated there", port.LogicalPort(), home.chassis)
			continue
		}
		w.say("%s is migrating to %s, which gets a copy", port.LogicalPort(), home.chassis)
		list = append(list, home.chassis)
	}
	return list
}
