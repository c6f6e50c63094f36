package endpoint

import (
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// Machines is those that manifests declare.
type Machines = status.Kind[objects.MachineSpec, objects.MachineResult]

// AskForMachines gives each the port that a Pod would get.
func AskForMachines(f *feed.Feed, ports *Requests) Machines {
	machines := status.Read[objects.MachineSpec, objects.MachineResult](f, objects.KindMachine)
	derive.Each(machines.Specs, "Machine's port", func(r *derive.Run, key objects.Key, a status.Accepted[objects.MachineSpec]) {
		if !ports.site.IsSplit() {
			ports.AddMachine(r, a.Spec.AsPod(machines.Objects.Must(r, key).Meta), a.Spec.NextNode)
		}
	})
	return machines
}
