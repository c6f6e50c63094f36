package endpoint

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/ether"
	"kiln/ovsdb"
)

// A launcher is a Pod in which KubeVirt runs a virtual machine.
type launcher struct {
	status.Seniority
	node, instance string
	// migration is empty unless the Pod was made as the target of one.
	migration objects.UID
}

// Launchers says which Pod of a virtual machine has its ports, and to which those are migrating, if to any.
type Launchers struct {
	Current, Target objects.Key
	targetNode      string
}

// A keptPort is one of a virtual machine, as the Northbound or else its IP object has it.
type keptPort struct {
	Allocation
	machine, holder objects.Key
	version         string
}

func (es *Endpoints) noteLauncher(r *derive.Run, pod *objects.Pod) {
	machine, isLauncher := pod.VirtualMachine()
	if !isLauncher || pod.Spec.HostNetwork {
		return
	}
	if es.site.IsSplit() && es.site.HasNorthbound {
		r.Notice("with zones, a virtual machine's addresses last only as long as this Pod")
	}
	es.launchers.Emit(r, machine, launcher{
		Seniority: status.Seniority{Key: pod.Key(), Created: pod.Created}, node: pod.Spec.NodeName, instance: pod.Version(),
		migration: objects.UID(pod.Labels[objects.MigrationLabel]),
	})
}

func (es *Endpoints) declareLaunchers(ports *derive.Table[ovsdb.UUID, writtenPort]) {
	es.declareKept(ports)
	type migration struct {
		uid   objects.UID
		phase objects.MigrationPhase
	}
	migrations := derive.NewIndex(feed.Select(es.feed, func(object objects.Object) (migration, bool) {
		return migration{object.Metadata().UID, object.(*objects.Migration).Spec.Phase}, true
	}, objects.KindMigration), func(_ objects.Key, m migration) (objects.UID, bool) { return m.uid, true })
	all := derive.Merge(es.launchers, func(_ objects.Key, list []launcher) ([]launcher, error) {
		// Kubernetes gives a Pod's age only to the second.
		return slices.SortedFunc(slices.Values(list), func(a, b launcher) int {
			return cmp.Or(a.Created.Compare(b.Created), derive.Rank(a.migration != "")-derive.Rank(b.migration != ""), a.Key.Compare(b.Key))
		}), nil
	})
	es.Launchers = derive.Map(all, "launchers", func(r *derive.Run, machine objects.Key, list []launcher) (Launchers, bool) {
		return es.chooseLaunchers(list, es.holderOf(r, machine), func(l launcher) objects.MigrationPhase {
			_, m, _ := migrations.First(r, l.migration)
			return m.phase
		}), true
	})
}

// chooseLaunchers takes the latest in which the guest has started or arrived. The list is in order of age.
func (es *Endpoints) chooseLaunchers(list []launcher, holder objects.Key, phaseOf func(launcher) objects.MigrationPhase) Launchers {
	hasFailed := func(l launcher) bool { return l.migration != "" && phaseOf(l) == objects.MigrationFailed }
	current := list[max(0, slices.IndexFunc(list, func(l launcher) bool { return !hasFailed(l) }))]
	for _, l := range list {
		// A migration's object may be gone while the Pod that the guest has left is still there.
		if l.migration == "" || phaseOf(l) == objects.MigrationSucceeded || l.Key == holder && !hasFailed(l) {
			current = l
		}
	}
	chosen := Launchers{Current: current.Key}
	for _, l := range list {
		isOnTheWay := l.migration != "" && !hasFailed(l) && phaseOf(l) != objects.MigrationSucceeded && !l.Created.Before(current.Created)
		isElsewhere := l.node != "" && current.node != "" && l.node != current.node
		if isOnTheWay && isElsewhere && l.instance == current.instance && !es.site.IsSplit() {
			chosen.Target, chosen.targetNode = l.Key, l.node
		}
	}
	return chosen
}

// asLauncher leaves a virtual machine's ports to its current launcher. Any other endpoint stays as it is.
func (es *Endpoints) asLauncher(r *derive.Run, e *Endpoint) (_ *Endpoint, hasPort bool) {
	if e.Owner.Machine == "" {
		return e, true
	}
	pod, _ := e.Pod()
	machine, _ := pod.VirtualMachine()
	chosen := es.Launchers.OrZero(r, machine)
	if chosen.Target.Name == pod.Name {
		// KubeVirt plugs in a new interface by migrating to a Pod that has it.
		isShared := slices.ContainsFunc(es.Interfaces.OrZero(r, chosen.Current), func(view *objects.Pod) bool {
			return view.Provider == pod.Provider
		})
		return e, e.IsFurther() && !isShared
	}
	moving := *e
	moving.NextNode = chosen.targetNode
	return &moving, chosen.Current.Name == pod.Name
}

func (es *Endpoints) declareKept(ports *derive.Table[ovsdb.UUID, writtenPort]) {
	all := derive.NewCollector[string, keptPort](es.engine, "virtual machine's port")
	if !es.site.IsSplit() {
		derive.Each(ports, "virtual machine's port", func(r *derive.Run, _ ovsdb.UUID, p writtenPort) {
			if p.machine != "" {
				all.Emit(r, p.name, keptPort{p.Allocation, machineOf(p.owner.Namespace, p.machine), p.owner, p.version})
			}
		})
		recorded := feed.Select(es.feed, func(object objects.Object) (keptPort, bool) {
			ip := object.(*objects.IP)
			if ip.Spec.PodType != string(objects.KindVirtualMachine) {
				return keptPort{}, false
			}
			mac, err := ether.ParseMAC(ip.Spec.MACAddress)
			h := Allocation{Subnet: ip.Spec.Subnet, MAC: mac, IPs: ip.Addresses(), isRecorded: true}
			return keptPort{Allocation: h, machine: machineOf(ip.Spec.Namespace, ip.Spec.PodName)}, err == nil && len(h.IPs) > 0
		}, objects.KindIP)
		derive.Each(recorded, "virtual machine's IP", func(r *derive.Run, key objects.Key, p keptPort) { all.Emit(r, key.Name, p) })
	}
	es.kept = derive.Merge(all, func(_ string, list []keptPort) (keptPort, error) {
		return list[max(0, slices.IndexFunc(list, func(p keptPort) bool { return p.IsWritten }))], nil
	})
	es.keptByMachine = derive.NewIndex(es.kept, func(_ string, p keptPort) (objects.Key, bool) { return p.machine, p.IsWritten })
}

func machineOf(namespace, name string) objects.Key {
	return objects.Key{Kind: objects.KindVirtualMachine, Namespace: namespace, Name: name}
}

// inheritance returns what a launcher's virtual machine has.
func (es *Endpoints) inheritance(r *derive.Run, e *Endpoint) (Allocation, bool) {
	if e.Owner.Machine == "" {
		return Allocation{}, false
	}
	p, exists := es.kept.Get(r, e.PortName)
	if !exists || p.machine != machineOf(e.Key.Namespace, e.Owner.Machine) {
		return Allocation{}, false
	}
	isSameInstance := p.version == e.Version()
	if !p.IsWritten {
		port, isAnnotated := e.annotatedPort()
		isSameInstance = isAnnotated && slices.Equal(port.IPs(), p.IPs)
	}
	p.IsInherited = !isSameInstance && e.Version() != Stopped
	return p.Allocation, true
}

// Stopped is a version that no interface has, so that none can bind.
const Stopped = "stopped"

// declareStopped keeps the ports of a virtual machine that has no launcher.
func (es *Endpoints) declareStopped(wanted *derive.Collector[objects.Key, *Endpoint]) {
	machines := feed.Select(es.feed, func(objects.Object) (struct{}, bool) { return struct{}{}, true }, objects.KindVirtualMachine)
	derive.Each(es.kept, "stopped virtual machine", func(r *derive.Run, port string, p keptPort) {
		exists := machines.Has(r, p.machine) || es.kindsInDoubt.Has(r, objects.KindVirtualMachine)
		if !exists || es.Launchers.Has(r, p.machine) || !es.subnetObjects.Has(r, p.Subnet) {
			return
		}
		notes := map[string]string{objects.AnnotationMachine: p.machine.Name, objects.AnnotationInstance: Stopped}
		pod := &objects.Pod{
			Meta: objects.Meta{Namespace: p.machine.Namespace, Name: p.machine.Name, Annotations: notes}, StandsFor: p.machine.Kind,
		}
		if provider, isFurther := strings.CutPrefix(port, pod.PortName()+"."); isFurther {
			pod.Provider = provider
		}
		wanted.Emit(r, pod.Key(), OfPod(pod))
	})
}
