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
	p.noteStaged(change, now)
	p.Notes = append(p.Notes, changedCaveats(before.Caveats(), after.Caveats())...)
	p.Notes = append(p.Notes, m.settings.Notes()...)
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
		if err := m.north.Transact(ctx, change.Transaction...); err != nil {
			return fmt.Errorf("the Northbound would refuse the transaction: %w", err)
		}
		return nil
	}
	if m.Objects == nil {
		return errors.New("this network has no objects, only rows: plan a change of those with --transaction")
	}
	return m.applyObjects(ctx, change, p)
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

// Notes say what no answer covers.
func (s Settings) Notes() []string {
	list := append([]string{}, s.Gaps...)
	if s.Left.Services {
		list = append(list, "Services are left to another proxy, so connections to their addresses are not covered")
	}
	if s.Left.Policies || s.Left.DefaultNetwork {
		list = append(list, "policies on the default network are left to another plugin, and are not covered")
	}
	return list
}
