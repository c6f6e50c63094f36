package node

import (
	"errors"
	"maps"
	"slices"

	"kiln/agent/derive"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// A flowSource is all that compiling a logical flow needs, apart from ports.
type flowSource struct {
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
	// closure drops what a flow that restricts may have been for, and earlyClosure
	// does so in the pipeline's first table, for when its own is full.
	closure
	earlyClosure
	leftOut
)

// A refusal is why Open vSwitch did not take a row's flows, and what to try instead.
type refusal struct {
	cause string
	next  standIn
}

// A guardedPort is one that a failing flow would guard. The key 0 stands for all of the datapath's.
type guardedPort struct {
	datapath ovsdb.UUID
	key      uint32
}

type fallbackTables struct {
	// kept holds the last good version of each logical flow that fails. It has no match if there is none.
	kept *derive.Input[ovsdb.UUID, flowSource]
	// refused is by Southbound row.
	refused *derive.Input[ovsdb.UUID, refusal]
	// failing holds the logical flows that are not in force themselves, with the best of their fallbacks that is.
	failing   *derive.Table[ovsdb.UUID, standIn]
	unguarded *derive.Table[guardedPort, struct{}]
}

// A compiledFlow is a logical flow on one datapath.
type compiledFlow struct {
	table    of.Table
	priority uint16
	products []lflow.Product
	actions  of.Actions
}

func (f logicalFlow) source() flowSource {
	return flowSource{Priority: uint16(f.Priority()), Match: f.Match(), Actions: f.Actions()}
}

// compileOrFallBack keeps, or closes.
func (e names) compileOrFallBack(flow logicalFlow) (compiledFlow, standIn) {
	refused, isRefused := e.refused.Get(e.run, e.flow)
	cause := errors.New(refused.cause)
	if !isRefused {
		compiled, err := e.compile(flow, flow.source())
		if err == nil {
			return compiled, itself
		}
		cause = err
	}
	if kept, _ := e.kept.Get(e.run, e.flow); kept.Match != "" && refused.next <= lastGoodVersion {
		compiled, err := e.compile(flow, kept)
		if err == nil {
			e.run.Problem("its last good flows stay: %v", cause)
			return compiled, lastGoodVersion
		}
	}
	d, _ := e.datapaths.Get(e.run, e.datapath)
	place := flow.place()
	switch {
	case !flow.restricts():
	case refused.next <= closure && place.Table < place.Pipeline.Tables():
		e.run.Problem("all that it may apply to is dropped: %v", cause)
		products := lflow.Closure(onDatapath(d.key), flow.Match(), e)
		return compiledFlow{table: place.Pipeline.Table(place.Table), priority: uint16(flow.Priority()), products: products}, closure
	case refused.next <= earlyClosure && flow.hint() != "":
		e.run.Problem("all that it may apply to is dropped, ahead of any other rule: %v", cause)
		products := lflow.StatelessClosure(onDatapath(d.key), flow.Match(), e)
		return compiledFlow{table: place.Pipeline.Table(0), priority: 1<<16 - 1, products: products}, earlyClosure
	}
	e.run.Problem("it is left out: %v", cause)
	return compiledFlow{}, leftOut
}

func (f logicalFlow) restricts() bool { return lflow.EffectOf(f.Actions()) == lflow.Restricts }

func (f logicalFlow) hint() string { return f.ExternalIDs().Get("stage-hint") }

// guardedBy returns the keys of the ports whose own pipeline a flow would restrict, or 0 for all.
func (e names) guardedBy(flow logicalFlow) []uint32 {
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
func (n *rules) isHeld(r *derive.Run, id ovsdb.UUID, p port) bool {
	return n.refused.Has(r, id) || n.unguarded.Has(r, guardedPort{datapath: p.datapath}) ||
		n.unguarded.Has(r, guardedPort{datapath: p.datapath, key: p.key})
}
