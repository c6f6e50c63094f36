package flows

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/node/recorder"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// A FlowSource is all that compiling a logical flow needs, apart from ports.
type FlowSource struct {
	Priority uint16 `json:"priority"`
	Match    string `json:"match"`
	Actions  string `json:"actions"`
	// AddressSets takes the place of the Southbound's, in a version that is kept.
	AddressSets map[string][]string `json:"addressSets,omitempty"`
}

// A standIn is what stands in the bridge for a logical flow. Each is for when those before it fail.
type standIn uint8

const (
	itself standIn = iota
	lastGoodVersion
	// withoutValues is a drop whose variables have never had a value here.
	withoutValues
	// closure drops what a flow that restricts may have been for, and earlyClosure
	// does so in the pipeline's first table, for when its own is full.
	closure
	earlyClosure
	leftOut
)

// A Refusal is why Open vSwitch did not take a row's flows, and what to try instead.
type Refusal struct {
	Cause string
	Next  standIn
}

// A GuardedPort is one that a failing flow would guard. The key 0 stands for all of the datapath's.
type GuardedPort struct {
	Datapath ovsdb.UUID
	Key      uint32
}

type fallbackTables struct {
	// Kept holds the last good version of each logical flow that fails. It has no match if there is none.
	Kept *derive.Input[ovsdb.UUID, FlowSource]
	// Refused is by Southbound row.
	Refused *derive.Input[ovsdb.UUID, Refusal]
	// Failing holds the logical flows that are not in force themselves, with the best of their fallbacks that is.
	Failing   *derive.Table[ovsdb.UUID, standIn]
	Unguarded *derive.Table[GuardedPort, struct{}]
}

// A compiledFlow is a logical flow on one datapath.
type compiledFlow struct {
	table    of.Table
	priority uint16
	products []lflow.Product
	actions  of.Actions
	tie      tieRank
	hook     recorder.Hook
}

func (f LogicalFlow) Source() FlowSource {
	return FlowSource{Priority: uint16(f.Priority()), Match: f.Match(), Actions: f.Actions()}
}

// compileOrFallBack keeps, or closes.
func (e *names) compileOrFallBack(flow LogicalFlow) (compiledFlow, standIn) {
	refused, isRefused := e.Refused.Get(e.run, e.flow)
	var compiled compiledFlow
	var cause error
	if isRefused {
		cause = errors.New(refused.Cause)
	} else {
		compiled, cause = e.compile(flow, flow.Source())
		if cause == nil {
			return compiled, itself
		}
	}
	if kept := e.Kept.OrZero(e.run, e.flow); kept.Match != "" && refused.Next <= lastGoodVersion {
		earlier, err := e.compile(flow, kept)
		if err == nil {
			e.run.Problem("its last good flows stay: %v", cause)
			return earlier, lastGoodVersion
		}
	}
	if errors.Is(cause, errNoValue) {
		return compiled, withoutValues
	}
	place := flow.place()
	match, _ := e.variablesIn(e.run).Expand(flow.Match())
	switch {
	case !flow.restricts():
	case refused.Next <= closure && place.Table < place.Pipeline.Tables():
		e.run.Problem("all that it may apply to is dropped: %v", cause)
		products := lflow.Closure(onDatapath(e.datapathKey), match, e)
		return compiledFlow{table: place.Pipeline.Table(place.Table), priority: uint16(flow.Priority()), products: products}, closure
	case refused.Next <= earlyClosure && flow.Hint() != "":
		e.run.Problem("all that it may apply to is dropped, ahead of any other rule: %v", cause)
		products := lflow.StatelessClosure(onDatapath(e.datapathKey), match, e)
		return compiledFlow{table: place.Pipeline.Table(0), priority: 1<<16 - 1, products: products}, earlyClosure
	}
	e.run.Problem("it is left out: %v", cause)
	return compiledFlow{}, leftOut
}

func (f LogicalFlow) restricts() bool { return lflow.EffectOf(f.Actions()) == lflow.Restricts }

func (f LogicalFlow) tieRank() tieRank {
	stage := f.ExternalIDs().Get("stage-name")
	switch {
	case !strings.Contains(stage, "_acl_") || !strings.HasSuffix(stage, "_eval"):
		return noACL
	case f.restricts():
		return restrictingACL
	}
	return permittingACL
}

func (f LogicalFlow) Hint() string { return f.ExternalIDs().Get("stage-hint") }

// guardedBy returns the keys of the ports whose own pipeline a flow would restrict, or 0 for all.
func (e *names) guardedBy(flow LogicalFlow) []uint32 {
	field := lflow.InportField
	if flow.place().Pipeline == lflow.Egress {
		field = lflow.OutportField
	}
	keyIn := func(m of.Match) uint32 { return uint32(m.Term(field).Value.Lo) }
	keys := map[uint32]bool{}
	for _, p := range lflow.Closure(nil, flow.Match(), e) {
		at := slices.IndexFunc(p.Clauses, func(clause []of.Match) bool {
			return !slices.ContainsFunc(clause, func(m of.Match) bool { return keyIn(m) == 0 })
		})
		if at < 0 {
			keys[keyIn(p.Base)] = true
			continue
		}
		for _, m := range p.Clauses[at] {
			keys[keyIn(m)] = true
		}
	}
	return slices.Sorted(maps.Keys(keys))
}

// isHeld reports whether a port that is not marked as installed must stay so.
func (n *Rules) isHeld(r *derive.Run, id ovsdb.UUID, p port) bool {
	return n.Refused.Has(r, id) || n.Unguarded.Has(r, GuardedPort{Datapath: p.datapath}) ||
		n.Unguarded.Has(r, GuardedPort{Datapath: p.datapath, Key: p.key})
}
