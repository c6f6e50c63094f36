package derive

// A cell is anything that a run can read: a key's slot, an index's group, an
// alarm. The edges between cells and tasks are stored at both ends, each with
// its position in the other's list, so that one is removed without a search.
type cell struct {
	readers []reader
	// lastRead is the run that read the cell last; a second read adds no edge.
	lastRead uint64
	// vacate is set while the cell holds nothing and exists only to remember
	// who missed it. It is called when the last of them goes.
	vacate func()
}

type reader struct {
	task *task
	edge int // in task.reads
}

type edge struct {
	cell   *cell
	reader int // in cell.readers
}

// invalidate queues every task that read the cell.
func (c *cell) invalidate() {
	for _, r := range c.readers {
		r.task.enqueue()
	}
}

func (c *cell) vacateIfUnread() {
	if len(c.readers) == 0 && c.vacate != nil {
		vacate := c.vacate
		c.vacate = nil
		vacate()
	}
}

func (t *task) link(i int, c *cell) {
	t.reads[i] = edge{cell: c, reader: len(c.readers)}
	c.readers = append(c.readers, reader{task: t, edge: i})
}

func (t *task) unlink(i int) *cell {
	c, at := t.reads[i].cell, t.reads[i].reader
	last := len(c.readers) - 1
	moved := c.readers[last]
	c.readers[at] = moved
	moved.task.reads[moved.edge].reader = at
	c.readers[last] = reader{}
	c.readers = c.readers[:last]
	t.reads[i] = edge{}
	return c
}
