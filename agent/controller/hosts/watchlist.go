package hosts

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// A Target is a Node that may lead out: by its kernel alone, or with its agent's help.
type Target struct {
	Node       string
	NeedsAgent bool
}

func (t Target) String() string {
	if t.NeedsAgent {
		return t.Node + objects.AgentSuffix
	}
	return t.Node
}

// A Watchlist takes the Nodes that may lead out. NewLiveness ends it.
type Watchlist struct {
	targets *derive.Collector[rows.Only, Target]

	engine *derive.Engine
}

// NewWatchlist returns one that is empty.
func NewWatchlist(engine *derive.Engine) *Watchlist {
	w := &Watchlist{engine: engine}
	w.targets = derive.NewCollector[rows.Only, Target](w.engine, "gateway")
	return w
}

// Watch has the other Nodes probe one that has a port.
func (w *Watchlist) Watch(r *derive.Run, t Target) { w.targets.Emit(r, rows.Only{}, t) }
