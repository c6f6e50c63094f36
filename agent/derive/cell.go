package derive

// A cell is anything that a run can read: a table's key, an index's group, an alarm.
// cells has the readers of all those of one owner, by their keys.
type cells struct {
	id    uint16
	first column[ref]
	keys  *refs
}

// An edge is one read. It is in its task's list, and is linked into its
// cell's both ways, so that it is removed without a search.
type edge struct {
	// previous is the cell's key, with isFirst, at the start of the list.
	previous, next ref
	sibling        ref
	// rule and key name the task.
	key         ref
	rule, cells uint16
}

const isFirst ref = 1 << 31

func (e *Engine) newCells(keys *refs) *cells {
	c := &cells{id: uint16(len(e.cells)), keys: keys}
	e.cells = append(e.cells, c)
	return c
}

// invalidate queues every task that read a cell.
func (e *Engine) invalidate(c *cells, key ref) {
	for at := c.first.get(key); at != 0; {
		read := e.edges.known(at)
		e.rules[read.rule].enqueue(read.key)
		at = read.next
	}
}

func (r *Run) read(c *cells, key ref) {
	e := r.engine
	e.steps++
	first := c.first.at(key)
	var next *edge
	if *first == 0 {
		c.keys.hold(key)
	} else {
		next = e.edges.known(*first)
		// The task's earlier reads went when the run began, so this one is of the same run.
		if next.rule == r.schedule.id && next.key == r.key {
			return
		}
	}
	*first = e.edges.add(edge{previous: key | isFirst, next: *first, sibling: r.reads, key: r.key, rule: r.schedule.id, cells: c.id})
	r.reads = *first
	if next != nil {
		next.previous = *first
	}
}

// unlink removes a task's reads.
func (e *Engine) unlink(reads ref) {
	for reads != 0 {
		read := e.edges.get(reads)
		if read.next != 0 {
			e.edges.known(read.next).previous = read.previous
		}
		if read.previous&isFirst == 0 {
			e.edges.known(read.previous).next = read.next
		} else {
			c, key := e.cells[read.cells], read.previous&^isFirst
			*c.first.at(key) = read.next
			if read.next == 0 {
				c.keys.release(key)
			}
		}
		e.edges.drop(reads)
		reads = read.sibling
	}
}
