package flows

import (
	"kiln/agent/derive"
	"kiln/ovsdb/vswitch"
)

// switchPortTables are the tunnels and patches that the node keeps in Open vSwitch.
type switchPortTables struct {
	wantedPorts *derive.Collector[string, vswitch.Port]
	// The work that is left: ports to add or change, and ports to remove.
	MissingPorts *derive.Table[string, vswitch.Port]
	StrayPorts   *derive.Table[string, struct{}]
	// PendingPorts are those that ovs-vswitchd has yet to attach.
	PendingPorts *derive.Table[string, struct{}]
}

func (n *Rules) declareSwitchPorts() {
	wanted := derive.Unique(n.wantedPorts)
	wanted.Describe(func(name string) string { return "the Open vSwitch port " + name })
	n.MissingPorts = derive.Map(wanted, "missing port", func(r *derive.Run, name string, port vswitch.Port) (vswitch.Port, bool) {
		have, exists := n.Interfaces.Get(r, name)
		return port, !exists || have.Bridge == port.Bridge && !port.Is(have)
	})
	n.PendingPorts = derive.Map(wanted, "pending port", func(r *derive.Run, name string, port vswitch.Port) (struct{}, bool) {
		have := n.Interfaces.OrZero(r, name)
		if have.Error != "" {
			r.Problem("it cannot be made: %s", have.Error)
		}
		return struct{}{}, have.OFPort == 0 && have.Error == "" || have.Bridge != port.Bridge
	})
	n.StrayPorts = derive.Map(n.Interfaces.Table, "stray port", func(r *derive.Run, name string, i vswitch.Interface) (struct{}, bool) {
		if !IsOwn(i) {
			return struct{}{}, false
		}
		port := wanted.OrZero(r, name)
		return struct{}{}, port.Bridge != i.Bridge
	})
}

// IsOwn reports whether an interface is one that a chassis's agent makes.
func IsOwn(i vswitch.Interface) bool {
	return i.PortExternalIDs[TunnelKey] != "" || i.PortExternalIDs[mirrorKey] != "" || IsPatch(i)
}
