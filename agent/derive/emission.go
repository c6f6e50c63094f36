package derive

// An emission is one thing that a task has given a collector or a set.
type emission struct {
	next ref
	// share is the receiver's own name for it.
	share    ref
	receiver uint16
}

// A gate is the part of a collector or a set that keeps its place among the stages.
type gate struct {
	engine *Engine
	id     uint16
	name   string
	merged rank
}

func (e *Engine) newGate(name string, retract func(share ref)) gate {
	e.retractions = append(e.retractions, retract)
	return gate{engine: e, id: uint16(len(e.retractions) - 1), name: name}
}

func (g *gate) admit(r *Run) {
	if g.merged <= r.schedule.rank {
		panic("it emits to " + g.name + ", which is not merged after it")
	}
}

func (g *gate) close(at rank) {
	if g.merged != 0 {
		panic("derive: " + g.name + " is merged twice")
	}
	g.merged = at
}

func (r *Run) emit(receiver uint16, share ref) {
	r.engine.steps++
	r.emitted = r.engine.emissions.add(emission{next: r.emitted, share: share, receiver: receiver})
}

// retract takes a list of emissions back.
func (e *Engine) retract(list ref) {
	for list != 0 {
		emitted := e.emissions.get(list)
		e.retractions[emitted.receiver](emitted.share)
		e.emissions.drop(list)
		list = emitted.next
	}
}
