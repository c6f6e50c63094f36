// Package plan computes the network that some objects or rows would make, and compares it with the one that is.
// It works on copies, and changes nothing.
package plan

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"

	"kiln/agent/controller"
	"kiln/agent/northd"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/reach"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// Settings are those of the cluster's controller or manager.
type Settings struct {
	controller.Settings
	// HasRuntime means that the objects are Kubernetes'.
	HasRuntime bool
	// Gaps say which kinds the store cannot follow.
	Gaps []string
}

// A Model is a controller and a northd with databases of their own. It is always in central
// mode, whose verdicts are those of zones too. It is not safe for concurrent use.
type Model struct {
	// Objects is nil for a network that has only rows.
	Objects *embedded.Sketch

	settings          Settings
	controller        controller.Stepper
	northd            northd.Stepper
	north, south      ovsdb.Memory
	ofObjects, ofRows faults
	// hasTemplates means that offline manifests are for Kubernetes.
	hasTemplates bool
	// builtIn is what exists offline unless a manifest declares it, and pods has them by namespace while a change is made.
	builtIn []objects.Object
	pods    map[string][]*objects.Pod
}

// NewModel starts from a network, which may lack its databases or its objects.
func NewModel(settings Settings, from reach.Network) *Model {
	m := &Model{settings: settings, ofObjects: faults{}, ofRows: faults{}}
	settings.Scope = controller.Scope{}
	m.north.Data = cmp.Or(from.North, ovsdb.NewSnapshot(nb.Schema()))
	m.south.Data = cmp.Or(from.South, ovsdb.NewSnapshot(sb.Schema()))
	m.northd = northd.NewStepper(m.ofRows)
	if from.Objects != nil {
		m.Objects = embedded.NewSketch(from.Objects)
		m.controller = controller.NewStepper(m.ofObjects, settings.HasRuntime, settings.Settings)
	}
	return m
}

// Settle returns the network once nothing more changes. After the first time, that costs as much as has changed since.
func (m *Model) Settle(ctx context.Context) (reach.Network, error) {
	const mostRounds = 100
	for range mostRounds {
		var group sync.WaitGroup
		// The two start side by side. What northd writes to the Northbound is only status.
		north, south := m.north.Data, m.south.Data
		if north.Len(nb.LogicalSwitchTable.Table.Name) > 0 {
			group.Go(func() { m.northd.Prepare(north, south) })
		}
		controllerErr := m.settleController(ctx)
		group.Wait()
		wrote, northdErr := m.northd.Step(ctx, m.north.Data, m.south.Data, &m.north, &m.south)
		if err := errors.Join(controllerErr, northdErr); err != nil || !wrote {
			return m.network(), err
		}
	}
	return reach.Network{}, errors.New("northd does not come to rest")
}

func (m *Model) network() reach.Network {
	n := reach.Network{North: m.north.Data, South: m.south.Data, ServiceCIDR: m.settings.ServiceCIDR}
	if m.Objects != nil {
		n.Objects = m.Objects.View().Objects
		n.IsZoned = m.settings.IsManager
	}
	return n
}

func (m *Model) settleController(ctx context.Context) error {
	if m.Objects == nil {
		return nil
	}
	return m.controller.Settle(ctx, &m.north, &m.south, m.Objects)
}

// A fault is a problem that changes what packets do.
type fault struct{ subject, message string }

// faults is a derive.Reporter that counts who raises each.
type faults map[fault]int

func (f faults) Raise(subject, message string) { f[fault{subject, message}]++ }

func (f faults) Clear(subject, message string) {
	key := fault{subject, message}
	f[key]--
	if f[key] == 0 {
		delete(f, key)
	}
}

func (faults) RaiseNotice(string, string) {}

func (faults) ClearNotice(string, string) {}

func (m *Model) faults() faults {
	all := maps.Clone(m.ofObjects)
	maps.Copy(all, m.ofRows)
	return all
}

func (m *Model) view() objects.View { return m.Objects.View() }
