package endpoint

import (
	"maps"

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
	claims := derive.NewCollector[string, objects.Key](ports.engine, "Machine's interfaceID")
	views := derive.Map(machines.Specs, "Machine as a Pod",
		func(r *derive.Run, key objects.Key, a status.Accepted[objects.MachineSpec]) (*objects.Pod, bool) {
			view := a.Spec.AsPod(machines.Objects.Must(r, key).Meta)
			if held := machines.LastResult(r, key).InterfaceID; held != "" {
				claims.Emit(r, held, key)
			}
			return view, !ports.site.IsSplit()
		})
	holders := derive.Merge(claims, func(_ string, all []objects.Key) (objects.Key, error) { return all[0], nil })
	derive.Each(views, "Machine's port", func(r *derive.Run, key objects.Key, asked *objects.Pod) {
		view := *asked
		// An edit must neither take another machine's port, nor cost this one its own.
		held := machines.LastResult(r, key).InterfaceID
		if holder, isHeld := holders.Get(r, view.PortName()); isHeld && holder != key && held != "" {
			view.InterfaceID = held
		}
		view.Annotations = maps.Clone(view.Annotations)
		ports.AddMachine(r, &view, machines.Specs.Must(r, key).Spec.NextNode)
	})
	return machines
}
