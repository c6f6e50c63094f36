package derive

// A cell is anything that a run can read: a key's slot, an index's group, an alarm.
type cell struct {
	readers *edge
	// lastRead is the run that read the cell last; a second read adds no edge.
	lastRead uint64
	// vacate is set while the cell holds nothing and exists only to remember
	// who missed it. It is called when the last of them goes.
	vacate func()
}

// An edge is one read. It lives in its task's list, and is linked into its
// cell's, so that it is removed without a search.
type edge struct {
	cell           *cell
	task           *task
	previous, next *edge
}

// invalidate queues every task that read the cell.
func (c *cell) invalidate() {
	for e := c.readers; e != nil; e = e.next {
		e.task.enqueue()
	}
}

func (c *cell) vacateIfUnread() {
	if c.readers == nil && c.vacate != nil {
		vacate := c.vacate
		c.vacate = nil
		vacate()
	}
}

// readFrom makes the cells all that the task has read. A run mostly reads what
// the last one did, and then the edges stay as they are.
func (t *task) readFrom(cells []*cell) {
	same := len(cells) == len(t.reads)
	for i := 0; same && i < len(cells); i++ {
		same = t.reads[i].cell == cells[i]
	}
	if same {
		return
	}
	old := t.reads
	t.reads = make([]edge, len(cells))
	for i, c := range cells {
		t.reads[i] = (edge{cell: c, task: t, next: c.readers})
		if c.readers != nil {
			c.readers.previous = &t.reads[i]
		}
		c.readers = &t.reads[i]
	}
	for i := range old {
		old[i].unlink()
	}
}

func (e *edge) unlink() {
	if e.next != nil {
		e.next.previous = e.previous
	}
	if e.previous != nil {
		e.previous.next = e.next
	} else {
		e.cell.readers = e.next
		e.cell.vacateIfUnread()
	}
}
