package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"kiln/agent/controller"
	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
	"kiln/agent/reach"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A Change is what a plan is about.
type Change struct {
	manifest.Proposal
	// IsDeletion removes the objects. Prunes also removes those that manifests declare now, and that the proposal lacks.
	IsDeletion, Prunes bool
	// Transaction is for the Northbound.
	Transaction []ovsdb.Op
}

// A Plan is what a change would do.
type Plan struct {
	Opens  []reach.Group `json:"opens"`
	Closes []reach.Group `json:"closes"`
	// Refused has what would not be in force as it is written.
	Refused []Refusal `json:"refused"`
	// Assertions has all that there would be.
	Assertions []Assertion `json:"assertions"`
	// Notes say what the plan has assumed, or cannot know.
	Notes []string `json:"notes"`
}

// A Refusal is a fault that the change would bring.
type Refusal struct {
	// Object is an object, a row, or a place in a file.
	Object  string `json:"object"`
	Message string `json:"message"`
}

// Fails reports whether the change should not be made as it is.
func (p *Plan) Fails() bool { return len(p.Refused) > 0 || p.BreaksAssertions() }

// Plan makes a change in the model, which then has it.
func (m *Model) Plan(ctx context.Context, change Change) (Plan, error) {
	p := Plan{Opens: []reach.Group{}, Closes: []reach.Group{}, Refused: []Refusal{}, Notes: []string{}}
	before, err := m.analyze(ctx)
	if err != nil {
		return p, err
	}
	old, standing := before.Network(), m.faults()
	change.Proposal = m.withNodePorts(change.Proposal)
	err = m.apply(ctx, change, &p)
	if err != nil {
		return p, err
	}
	now, err := m.Settle(ctx)
	if err != nil {
		return p, err
	}
	p.listFaults(change, standing, m.faults(), now)
	after, err := before.Then(ctx, now)
	if err != nil {
		return p, err
	}
	opens, closes, err := reach.Compare(before, after)
	p.Opens = append(p.Opens, opens...)
	p.Closes = append(p.Closes, closes...)
	p.checkAssertions(old, now, before, after)
	p.noteLostAssertions(old, now)
	p.noteStaged(change, now)
	p.noteIdle(change, now.Objects)
	p.Notes = append(p.Notes, changedCaveats(before.Caveats(), after.Caveats())...)
	p.Notes = append(p.Notes, m.Notes()...)
	return p, err
}

// analyze settles the model. A running cluster has mostly come to rest, so its databases are analyzed meanwhile.
func (m *Model) analyze(ctx context.Context) (*reach.Analysis, error) {
	var early *reach.Analysis
	var group sync.WaitGroup
	if first := m.network(); first.South.Len(sb.LogicalFlowTable.Name) > 0 {
		group.Go(func() { early, _ = reach.NewSpace().Analyze(ctx, first) })
	}
	settled, err := m.Settle(ctx)
	group.Wait()
	switch {
	case err != nil:
		return nil, err
	case early != nil:
		return early.Then(ctx, settled)
	}
	return reach.NewSpace().Analyze(ctx, settled)
}

func (m *Model) apply(ctx context.Context, change Change, p *Plan) error {
	if len(change.Transaction) > 0 {
		return m.transact(ctx, change.Transaction, p)
	}
	if m.Objects == nil {
		return errors.New("this network has no objects, only rows: plan a change of those with --transaction")
	}
	return m.applyObjects(ctx, change, p)
}

func (m *Model) transact(ctx context.Context, ops []ovsdb.Op, p *Plan) error {
	before := m.north.Data
	if err := m.north.Transact(ctx, ops...); err != nil {
		return fmt.Errorf("the Northbound would refuse the transaction: %w", err)
	}
	owners := map[string]bool{}
	for _, table := range before.Schema().Tables {
		for c := range ovsdb.Changes(before, m.north.Data, table.Name) {
			if c.Old != nil {
				owners[ovsdb.MapColumn[string, string]("external_ids").Of(c.Old).Get(objects.OwnerKey)] = true
			}
		}
	}
	delete(owners, "")
	if len(owners) > 0 && m.Objects != nil {
		const format = "it changes rows of %s. The controller would undo what it decides of those, and packets may be lost until then"
		p.Notes = append(p.Notes, fmt.Sprintf(format, reach.Shorten(slices.Sorted(maps.Keys(owners)))))
	}
	return nil
}

func (p *Plan) listFaults(change Change, standing, now faults, network reach.Network) {
	for _, f := range change.Faults {
		p.Refused = append(p.Refused, Refusal{Object: f.Place(), Message: f.Message})
	}
	isInvalid, isProposed := map[string]bool{}, map[string]bool{}
	for _, d := range change.Invalid {
		isInvalid[d.Object.Key().String()] = true
	}
	for _, d := range change.Manifests {
		isProposed[d.Object.Key().String()] = true
	}
	maps.DeleteFunc(now, func(f fault, _ int) bool { return isInvalid[f.subject] || standing[f] > 0 && !isProposed[f.subject] })
	var waiting map[string]bool
	if len(now) > 0 && network.Objects != nil {
		waiting = controller.WaitingForHosts(network.Objects)
	}
	byText := func(a, b fault) int {
		return cmp.Or(cmp.Compare(a.subject, b.subject), cmp.Compare(a.message, b.message))
	}
	for _, f := range slices.SortedFunc(maps.Keys(now), byText) {
		if waiting[f.message] {
			p.Notes = append(p.Notes, fmt.Sprintf("%s would wait, and so has no part in this plan: %s", f.subject, f.message))
		} else {
			p.Refused = append(p.Refused, Refusal{Object: f.subject, Message: f.message})
		}
	}
}

// noteIdle says why some of a change does nothing.
func (p *Plan) noteIdle(change Change, all objects.Snapshot) {
	var pods []objects.Object
	for _, d := range change.Manifests {
		key := d.Object.Key()
		if change.IsDeletion && all.Get(key) != nil {
			p.Notes = append(p.Notes, fmt.Sprintf("%v would stay for as long as it is in use", key))
		}
		policy, isPolicy := d.Object.(*objects.NetworkPolicy)
		if !isPolicy || change.IsDeletion || change.Prunes {
			continue
		}
		if pods == nil {
			pods = slices.Concat(all.List(objects.KindPod), all.List(objects.KindMachine))
		}
		subject := policy.Policy().Subject.Pods
		isSelected := func(pod objects.Object) bool {
			return pod.Key().Namespace == key.Namespace && subject.Matches(pod.Metadata().Labels)
		}
		if !slices.ContainsFunc(pods, isSelected) {
			p.Notes = append(p.Notes, fmt.Sprintf("%v selects no Pod", key))
		}
	}
}

// changedCaveats leaves out the rules that the change does not touch.
func changedCaveats(before, after []string) (list []string) {
	for _, text := range slices.Concat(before, after) {
		_, isOld := slices.BinarySearch(before, text)
		_, isNew := slices.BinarySearch(after, text)
		if isOld != isNew {
			list = append(list, text)
		}
	}
	return list
}
