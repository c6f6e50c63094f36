package node

import (
	"kiln/agent/derive"
	"kiln/ovsdb/vswitch"
)

// switchPortTables are the tunnels and patches that the node keeps in Open vSwitch.
type switchPortTables struct {
	wantedPorts *derive.Collector[string, vswitch.Port]
	// The work that is left: ports to add or change, and ports to remove.
	missingPorts *derive.Table[string, vswitch.Port]
	strayPorts   *derive.Table[string, struct{}]
	// pendingPorts are those that ovs-vswitchd has yet to attach.
	pendingPorts *derive.Table[string, struct{}]
}

func (n *rules) declareSwitchPorts() {
	wanted := derive.Unique(n.wantedPorts)
	wanted.Describe(func(name string) string { return "the Open vSwitch port " + name })
	n.missingPorts = derive.Map(wanted, "missing port", func(r *derive.Run, name string, port vswitch.Port) (vswitch.Port, bool) {
		have, exists := n.interfaces.Get(r, name)
		return port, !exists || have.Bridge == port.Bridge && !port.Is(have)
	})
	n.pendingPorts = derive.Map(wanted, "pending port", func(r *derive.Run, name string, port vswitch.Port) (struct{}, bool) {
		have, _ := n.interfaces.Get(r, name)
		if have.Error != "" {
			r.Problem("it cannot be made: %s", have.Error)
		}
		return struct{}{}, have.OFPort == 0 && have.Error == "" || have.Bridge != port.Bridge
	})
	n.strayPorts = derive.Map(n.interfaces.Table, "stray port", func(r *derive.Run, name string, i vswitch.Interface) (struct{}, bool) {
		if i.PortExternalIDs[tunnelKey] == "" && i.PortExternalIDs[localnetKey] == "" {
			return struct{}{}, false
		}
		port, _ := wanted.Get(r, name)
		return struct{}{}, port.Bridge != i.Bridge
	})
}
