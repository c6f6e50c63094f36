package rows

import "kiln/agent/derive"

// leastTrimmed is the size of a backlog that is not worth a look.
const leastTrimmed = 64

// trim keeps the backlogs of a sink that does not write, such as a standby's, from growing.
func (s *Sink) trim() {
	if s.hasFlushed {
		s.hasFlushed = false
		return
	}
	for _, t := range s.targets {
		t.trim(s.feed.data != nil)
	}
}

// trim forgets the keys that are right. It looks only when their number has doubled, so each costs a constant.
func (b *backlog) trim(hasData bool) {
	if b.keys.Len() < 2*b.untrimmed+leastTrimmed {
		return
	}
	b.keys.Sift(func(key derive.Ticket) bool {
		// The first snapshot marks every key that it has.
		isRight := hasData && len(b.plan(nil, key)) == 0 || !hasData && !b.isWanted(key)
		if isRight {
			b.forget(key)
		}
		return !isRight
	})
	b.untrimmed = b.keys.Len()
}
