package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"kiln/agent/controller"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A Finding is one line of a Plan.
type Finding struct {
	Subject string `json:"subject"`
	Message string `json:"message"`
}

// A Plan is what the move would do to a cluster as it is now.
type Plan struct {
	// Adopted counts by table the rows that stay in place, and Replaced those that go.
	Adopted  map[string]int `json:"adopted"`
	Replaced map[string]int `json:"replaced"`
	// Reservations are the IP objects that no running Pod or Node has.
	Reservations []string  `json:"reservations"`
	Differences  []Finding `json:"differences"`
	// Closed is traffic that passes now and will not, or will leave by another Node.
	Closed []Finding `json:"closed"`
	// Pods are those that kiln's safer defaults affect.
	Pods     []Finding `json:"pods"`
	Blockers []Finding `json:"blockers"`
	// Traces counts the packets that were compared.
	Traces int `json:"traces"`

	// imported is what kiln is to start from, and patches what the objects need before that.
	imported Databases
	patches  []objects.Patch
}

// IsRefused reports whether the move would stop.
func (p *Plan) IsRefused(o Options) bool {
	return len(p.Blockers) > 0 || len(p.Closed) > 0 && !o.AllowsClosing
}

func (p *Plan) stop(subject, format string, args ...any) {
	p.Blockers = append(p.Blockers, Finding{subject, fmt.Sprintf(format, args...)})
}

func (p *Plan) differ(subject, format string, args ...any) {
	p.Differences = append(p.Differences, Finding{subject, fmt.Sprintf(format, args...)})
}

func (p *Plan) sort() {
	for _, list := range []*[]Finding{&p.Differences, &p.Closed, &p.Pods, &p.Blockers} {
		slices.SortFunc(*list, func(a, b Finding) int {
			return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Message, b.Message))
		})
		*list = append([]Finding{}, slices.Compact(*list)...)
	}
}

// Rehearse runs kiln's controller and northd on a copy of Kube-OVN's databases and objects, and compares the result with what is there.
func Rehearse(ctx context.Context, old Databases, all *embedded.Mirror, mostTraces int) (*Plan, error) {
	p := &Plan{Adopted: map[string]int{}, Replaced: map[string]int{}, Reservations: []string{}}
	defer p.sort()
	before := objects.View{Objects: all.Snapshot()}
	p.checkKinds(before)
	north, northErr := forKiln(old.North, nb.Schema(), "NB_Global")
	south, southErr := forKiln(old.South, sb.Schema(), "SB_Global")
	if err := cmp.Or(northErr, southErr); err != nil {
		p.stop("the databases", "they do not fit kiln's schemas: %v", err)
		return p, nil
	}
	old = Databases{North: north, South: south}
	p.checkFlows(south)
	p.imported = Databases{North: p.adopt(north), South: south}
	p.patches = gatewayMACs(north, before)

	ofController, ofNorthd := problems{}, problems{}
	rehearsal, err := controller.Rehearse(ctx, ofController, controller.Settings{}, p.imported.North, all, p.patches)
	if err != nil {
		p.stop("the Northbound", "kiln's controller cannot replace its rows in one transaction: %v", err)
		return p, ctx.Err()
	}
	// The hosts see each of these in turn.
	states := []Databases{old}
	for _, north := range []*ovsdb.Snapshot{p.imported.North, rehearsal.First, rehearsal.Last} {
		clear(ofNorthd)
		state, err := compile(ctx, Databases{North: north, South: states[len(states)-1].South}, ofNorthd)
		if err != nil {
			return nil, err
		}
		states = append(states, state)
	}
	p.count(north, rehearsal.Last)
	p.sortProblems(ofController)
	p.sortProblems(ofNorthd)
	p.checkPorts(old, states[2], before)
	p.checkPorts(old, states[3], before)
	p.checkRouters(north, rehearsal.First)
	p.checkRouters(north, rehearsal.Last)
	p.checkObjects(before, rehearsal)
	p.checkUntraced(north, rehearsal.First)
	return p, p.compare(ctx, states, before, mostTraces)
}

func (p *Plan) count(before, after *ovsdb.Snapshot) {
	for _, table := range ownedTables {
		for row := range before.Rows(table) {
			if after.Row(table, row.UUID()) == nil {
				p.Replaced[table]++
			} else if owner(after.Row(table, row.UUID())).Kind != "" {
				p.Adopted[table]++
			}
		}
	}
}

// checkFlows is for the time in which kiln's node agent follows Kube-OVN's northd, which is patched.
func (p *Plan) checkFlows(south *ovsdb.Snapshot) {
	for flow := range sb.LogicalFlowTable.All(south) {
		_, matchErr := lflow.ParseMatch(flow.Match())
		_, actionsErr := lflow.ParseActions(flow.Actions())
		if err := cmp.Or(matchErr, actionsErr); err != nil {
			p.stop("the Southbound's stage "+flow.ExternalIDs().Get("stage-name"), "kiln's node agent cannot read a flow: %v", err)
		}
	}
}

// sortProblems lets a fault stop the move if the object that has it carries or forbids traffic.
func (p *Plan) sortProblems(found problems) {
	for each := range found {
		word, _, _ := strings.Cut(each.Subject, " ")
		kind := objects.Kind(word)
		isVital := kind == objects.KindNode || word == "ACL" || kind.New() != nil && kind.Restricts()
		switch {
		case kind == objects.KindPod || kind == objects.KindInterface:
			p.Pods = append(p.Pods, each.Finding)
		case isVital && !each.isNotice:
			p.Blockers = append(p.Blockers, each.Finding)
		default:
			p.Differences = append(p.Differences, each.Finding)
		}
	}
}
