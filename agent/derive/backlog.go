package derive

// A Backlog ends a collector that only a sink reads, without the cost of a table. It holds
// the keys at which the sink has yet to look, in the order in which they came. Its methods
// are for the time between rounds, and two backlogs may then be used at once.
type Backlog[K comparable, C any] struct {
	tickets
	collector *Collector[K, C]
	values    []C
}

// A Ticket stands for a key while that is in a backlog.
type Ticket uint32

// Progress is what a sink keeps with a key of its backlog.
type Progress struct {
	// Tries is the sink's to count. It is zero when the key comes, and whenever its values change.
	Tries int8
	// IsRenewed means that the values have changed, last in a round in which no rule began to panic.
	IsRenewed bool

	isListed bool
}

type tickets struct {
	refs     *refs
	list     []ref
	progress column[Progress]
}

// NewBacklog declares one. In each round it calls check with the distinct values, in order, of
// each key where those may differ. An error from that is reported as a problem.
func NewBacklog[K comparable, C any](c *Collector[K, C], subject func(K) string, check func(Ticket, []C) error) *Backlog[K, C] {
	b := &Backlog[K, C]{tickets: tickets{refs: c.refs}, collector: c}
	describe := func(key ref) string { return subject(c.keys.key(key)) }
	visit := func(key ref) error {
		b.add(key)
		*b.progress.known(key) = Progress{IsRenewed: !c.engine.HasNewPanic(), isListed: true}
		_, values := b.At(Ticket(key))
		return check(Ticket(key), values)
	}
	c.close(c.engine.addStage(func() { c.settle(describe, visit) }))
	return b
}

// Add puts in a key at which the sink's own side has changed.
func (b *Backlog[K, C]) Add(key K) { b.add(b.collector.keys.intern(key)) }

// At returns a key, and its distinct values in order. Those last until the next call.
func (b *Backlog[K, C]) At(t Ticket) (K, []C) {
	b.values = b.collector.appendValues(drain(b.values), ref(t))
	return b.collector.keys.key(ref(t)), b.values
}

func (t *tickets) add(key ref) {
	p := t.progress.at(key)
	if !p.isListed {
		p.isListed = true
		t.refs.hold(key)
		t.list = append(t.list, key)
	}
}

// Len returns the number of keys.
func (t *tickets) Len() int { return len(t.list) }

// Progress returns that of a key, for the sink to change.
func (t *tickets) Progress(of Ticket) *Progress { return t.progress.known(ref(of)) }

// Sift visits all keys, and takes out those that are not to stay.
func (t *tickets) Sift(stays func(Ticket) bool) {
	left := t.list[:0]
	for _, key := range t.list {
		if stays(Ticket(key)) {
			left = append(left, key)
			continue
		}
		*t.progress.known(key) = Progress{}
		t.refs.release(key)
	}
	t.list = left
	if len(left) == 0 {
		t.list = drain(left)
	}
}
