package derive

// Reach returns the table of the nodes that are roots, or that can be reached
// from one by following edges from left to right.
//
// It keeps a spanning forest. Counting the ways to a node would keep a cycle
// alive after its last link to a root has gone; instead, a node that loses the
// edge that it hangs from is detached with all below it, and those that have
// another way in are attached again.
func Reach[N comparable, R, E any](roots *Table[N, R], edges *Table[Pair[N, N], E], name string) *Table[N, struct{}] {
	g := &graph[N]{vertices: map[N]*vertex[N]{}}
	g.out = newTable[N, struct{}](roots.keys, name, g.settle)
	roots.Watch(func(c Change[N, R]) {
		if c.Had != c.Has {
			g.setRoot(g.vertex(c.Key), c.Has)
		}
	})
	edges.Watch(func(c Change[Pair[N, N], E]) {
		if c.Had != c.Has {
			g.setEdge(g.vertex(c.Key.Left), g.vertex(c.Key.Right), c.Has)
		}
	})
	return g.out
}

type graph[N comparable] struct {
	vertices map[N]*vertex[N]
	out      *Table[N, struct{}]
	// touched lists the vertices whose state may differ from out.
	touched []*vertex[N]
}

type vertex[N comparable] struct {
	node     N
	from, to map[*vertex[N]]struct{}
	parent   *vertex[N]
	root     bool
	reached  bool
	touched  bool
}

func (g *graph[N]) vertex(node N) *vertex[N] {
	v := g.vertices[node]
	if v == nil {
		v = &vertex[N]{node: node, from: map[*vertex[N]]struct{}{}, to: map[*vertex[N]]struct{}{}}
		g.vertices[node] = v
	}
	g.touch(v)
	return v
}

func (g *graph[N]) touch(v *vertex[N]) {
	if !v.touched {
		v.touched = true
		g.touched = append(g.touched, v)
		g.out.wake()
	}
}

func (g *graph[N]) setRoot(v *vertex[N], root bool) {
	v.root = root
	if root {
		v.parent = nil
	} else if v.reached {
		g.detach(v)
	}
}

func (g *graph[N]) setEdge(from, to *vertex[N], present bool) {
	if present {
		from.to[to], to.from[from] = struct{}{}, struct{}{}
		return
	}
	delete(from.to, to)
	delete(to.from, from)
	if to.parent == from {
		g.detach(to)
	}
}

func (g *graph[N]) detach(top *vertex[N]) {
	for work := []*vertex[N]{top}; len(work) > 0; work = work[1:] {
		v := work[0]
		v.reached, v.parent = false, nil
		g.touch(v)
		for next := range v.to {
			if next.parent == v {
				work = append(work, next)
			}
		}
	}
}

func (g *graph[N]) attach(top, parent *vertex[N]) {
	top.reached, top.parent = true, parent
	for work := []*vertex[N]{top}; len(work) > 0; work = work[1:] {
		for next := range work[0].to {
			// A root hangs from nothing: it is attached in its own turn.
			if !next.reached && !next.root {
				next.reached, next.parent = true, work[0]
				g.touch(next)
				work = append(work, next)
			}
		}
	}
}

func (g *graph[N]) settle() {
	for _, v := range g.touched {
		if v.reached {
			continue
		}
		if v.root {
			g.attach(v, nil)
		} else if parent := v.reachedNeighbour(); parent != nil {
			g.attach(v, parent)
		}
	}
	for _, v := range g.touched {
		v.touched = false
		g.out.update(g.out.keys.refFor(v.node, v.reached), struct{}{}, v.reached)
		if !v.root && len(v.from) == 0 && len(v.to) == 0 {
			delete(g.vertices, v.node)
		}
	}
	g.touched = drain(g.touched)
}

func (v *vertex[N]) reachedNeighbour() *vertex[N] {
	for from := range v.from {
		if from.reached {
			return from
		}
	}
	return nil
}
