// Package stage is what `kiln migrate kube-ovn` and the chart's Pods tell each other.
package stage

// A Phase is how far the cluster has come. It is under PhaseKey in the ConfigMap that the Pods share.
type Phase string

// The phases. Only the last has a controller, and only those from Imported on have a northd.
const (
	NotBegun  Phase = ""
	Returning Phase = "returning"
	// In Moving, Nodes change their agent. Kube-OVN still makes the network.
	Moving Phase = "moving"
	// In Imported, kiln has a copy of the databases, and neither has a controller.
	Imported Phase = "imported"
	// From Committed on, there is no way back.
	Committed Phase = "committed"
	Taken     Phase = "taken"
)

// HasNorthd is false while the databases may be half imported: northd would give out other tunnel keys.
func (p Phase) HasNorthd() bool { return p == Imported || p.IsFinal() }

// IsFinal reports whether the way back is closed.
func (p Phase) IsFinal() bool { return p == Committed || p == Taken }

// A Stage is how far a Node has come. It is the value of its Label.
type Stage string

// The stages.
const (
	// In Waiting, ovn-controller runs.
	Waiting Stage = ""
	// In OldSouthbound and NewSouthbound, kiln does only the work of ovn-controller. kube-ovn-cni does the rest.
	OldSouthbound Stage = "old-southbound"
	NewSouthbound Stage = "new-southbound"
	Done          Stage = "done"
)

const (
	// Label is on Nodes.
	Label = "kiln/migration"
	// PhaseKey and SouthboundKey are in the ConfigMap. The second has the remotes of Kube-OVN's Southbound.
	PhaseKey, SouthboundKey = "kube-ovn-phase", "kube-ovn-southbound"
	// FinishedKey is set there once the last Node is done, and ChartKey while the chart has the value migrating.
	FinishedKey, ChartKey = "kube-ovn-finished", "migrating"
	// Variable is set in the Pods of a chart that takes part.
	Variable = "MIGRATING"
	// File, in a Pod's run-dir, has the Stage in which its process has started, or else WithNorthd or WithoutNorthd.
	File                      = "migration"
	WithNorthd, WithoutNorthd = "with-northd", "without-northd"
)
