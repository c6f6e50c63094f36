package rows

import "maps"

// leastTrimmed is the size of a backlog that is not worth a look.
const leastTrimmed = 64

// trim keeps the backlogs of a sink that does not write, such as a standby's, from growing.
func (s *Sink) trim() {
	if s.hasFlushed {
		s.hasFlushed = false
		return
	}
	for _, t := range s.targets {
		t.trim()
	}
}

// trim forgets the keys that are right. It looks only when their number has doubled, so each costs a constant.
func (w *wanted[K, V]) trim() {
	if len(w.marks) < 2*w.untrimmed+leastTrimmed {
		return
	}
	for key := range w.marks {
		if w.isRight(key) {
			w.forget(key)
		}
	}
	w.marks = maps.Collect(maps.All(w.marks))
	w.untrimmed = len(w.marks)
}

func (w *wanted[K, V]) isRight(key K) bool {
	if w.sink.feed.data == nil {
		// The first snapshot marks every key that it has.
		_, isWanted := w.peek(key)
		return !isWanted
	}
	return len(w.plan(nil, key)) == 0
}
