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
	a := c.alarms[at]
	if a == nil {
		a = &alarm{at: at}
		a.vacate = func() { c.cancel(a) }
		c.alarms[at] = a
		heap.Push(&c.queue, a)
	}
	r.read(&a.cell)
	return false
}

// NextDeadline returns the time at which a round is due even if no input
// changes, or the zero time if no rule is waiting.
func (e *Engine) NextDeadline() time.Time {
	if len(e.clock.queue) == 0 {
		return time.Time{}
	}
	return time.UnixMicro(e.clock.queue[0].at)
}

// clock counts in microseconds of wall time, since deadlines come from stored
// timestamps. It never goes back: a deadline that has passed stays passed.
type clock struct {
	now    int64
	alarms map[int64]*alarm
	queue  alarmQueue
}

type alarm struct {
	cell
	at       int64
	position int
}

func (c *clock) advance(now time.Time) {
	c.now = max(c.now, now.UnixMicro())
	for len(c.queue) > 0 && c.queue[0].at <= c.now {
		a := c.queue[0]
		c.cancel(a)
		a.vacate = nil
		a.invalidate()
	}
}

func (c *clock) cancel(a *alarm) {
	heap.Remove(&c.queue, a.position)
	delete(c.alarms, a.at)
}

// alarmQueue is a heap.Interface with the earliest alarm first.
type alarmQueue []*alarm

func (q alarmQueue) Len() int           { return len(q) }
func (q alarmQueue) Less(i, j int) bool { return q[i].at < q[j].at }

func (q alarmQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].position, q[j].position = i, j
}

func (q *alarmQueue) Push(x any) {
	a := x.(*alarm)
	a.position = len(*q)
	*q = append(*q, a)
}

func (q *alarmQueue) Pop() any {
	last := len(*q) - 1
	a := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return a
}
