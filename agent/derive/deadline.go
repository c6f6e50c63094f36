package derive

import (
	"container/heap"
	"time"
)

// Passed reports whether the round's time has reached deadline. If it has not,
// the run is repeated in the first round in which it has.
func (r *Run) Passed(deadline time.Time) bool {
	c := &r.engine.clock
	at := deadline.UnixMicro()
	if at <= c.now {
		return true
	}
	alarm := c.times.intern(at)
	if c.positions.get(alarm) == 0 {
		heap.Push(c, alarm)
	}
	r.read(c.cells, alarm)
	return false
}

// NextDeadline returns the time at which a round is due even if no input
// changes, or the zero time if no rule is waiting.
func (e *Engine) NextDeadline() time.Time {
	if len(e.clock.queue) == 0 {
		return time.Time{}
	}
	return time.UnixMicro(e.clock.timeAt(0))
}

// clock counts in microseconds of wall time, since deadlines come from stored
// timestamps. It never goes back: a deadline that has passed stays passed.
// It is a heap.Interface with the earliest alarm first.
type clock struct {
	now   int64
	times *keySpace[int64]
	cells *cells
	queue []ref
	// positions has each alarm's in the queue, counted from 1.
	positions column[int]
}

func (c *clock) start(e *Engine) {
	c.times = newKeySpace[int64](e)
	c.cells = e.newCells(&c.times.refs)
	c.times.forget = func(alarm ref) {
		if position := c.positions.get(alarm); position > 0 {
			heap.Remove(c, position-1)
		}
	}
}

func (c *clock) advance(now time.Time) {
	c.now = max(c.now, now.UnixMicro())
	for len(c.queue) > 0 && c.timeAt(0) <= c.now {
		c.times.engine.invalidate(c.cells, heap.Pop(c).(ref))
	}
}

func (c *clock) timeAt(i int) int64 { return c.times.key(c.queue[i]) }

func (c *clock) Len() int           { return len(c.queue) }
func (c *clock) Less(i, j int) bool { return c.timeAt(i) < c.timeAt(j) }

func (c *clock) Swap(i, j int) {
	c.queue[i], c.queue[j] = c.queue[j], c.queue[i]
	*c.positions.at(c.queue[i]) = i + 1
	*c.positions.at(c.queue[j]) = j + 1
}

func (c *clock) Push(alarm any) {
	c.queue = append(c.queue, alarm.(ref))
	*c.positions.at(alarm.(ref)) = len(c.queue)
}

func (c *clock) Pop() any {
	alarm := c.queue[len(c.queue)-1]
	c.queue = c.queue[:len(c.queue)-1]
	*c.positions.at(alarm) = 0
	return alarm
}
