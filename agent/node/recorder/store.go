package recorder

import (
	"container/list"
	"time"

	"kiln/agent/observe"
)

const (
	mostDrops, mostAllowed = 4096, 8192
	// fairShare is how many records a sender may have before it must make room from its own.
	fairShare = 32
)

type entry struct {
	facts       facts
	first, last time.Time
	count       uint64
	sourcePort  uint16

	owner          *share
	inAll, inShare *list.Element
}

func (e *entry) record(host string) observe.Record {
	f := e.facts
	return observe.Record{
		First: e.first, Last: e.last, Count: e.count, Host: host, Verdict: f.verdict, Protocol: f.protocol, Cause: f.cause,
		From: f.from.Value().end(e.sourcePort), To: f.to.Value().end(f.port), Service: f.service.Value().end(f.servicePort),
		Rule: f.rule.Value(),
	}
}

// A share is one sender's entries, the stalest first.
type share struct {
	sender  sender
	entries list.List
}

// A store has a bounded number of records. When it is full, the sender with the most gives up its stalest.
// If none has more than fairShare, the stalest of all goes, so that senders which are long gone hold no room.
type store struct {
	room    int
	entries map[facts]*entry
	all     list.List
	shares  map[sender]*share
	// large has the shares beyond fairShare.
	large   map[*share]struct{}
	evicted uint64
}

func newStore(room int) *store {
	return &store{room: room, entries: map[facts]*entry{}, shares: map[sender]*share{}, large: map[*share]struct{}{}}
}

// add returns how much the record's count has grown.
func (s *store) add(f finding) (added uint64) {
	e, exists := s.entries[f.facts]
	if !exists {
		e = s.insert(f)
	}
	s.all.MoveToBack(e.inAll)
	e.owner.entries.MoveToBack(e.inShare)
	added = f.count
	// Until a connection is answered, each of its packets is a first one.
	if exists && f.facts.verdict == observe.Allowed && f.sourcePort != 0 && f.sourcePort == e.sourcePort {
		added = 0
	}
	e.count += added
	if f.at.After(e.last) {
		e.last = f.at
	}
	if f.sourcePort != 0 {
		e.sourcePort = f.sourcePort
	}
	return added
}

func (s *store) insert(f finding) *entry {
	if len(s.entries) >= s.room {
		s.evict()
	}
	owner := s.shares[f.sender()]
	if owner == nil {
		owner = &share{sender: f.sender()}
		s.shares[owner.sender] = owner
	}
	e := &entry{facts: f.facts, first: f.at, owner: owner}
	e.inAll = s.all.PushBack(e)
	e.inShare = owner.entries.PushBack(e)
	s.entries[f.facts] = e
	if owner.entries.Len() > fairShare {
		s.large[owner] = struct{}{}
	}
	return e
}

func (s *store) evict() {
	stalest, most := s.all.Front(), 0
	for owner := range s.large {
		if owner.entries.Len() > most {
			stalest, most = owner.entries.Front(), owner.entries.Len()
		}
	}
	e := stalest.Value.(*entry)
	s.all.Remove(e.inAll)
	e.owner.entries.Remove(e.inShare)
	delete(s.entries, e.facts)
	if e.owner.entries.Len() <= fairShare {
		delete(s.large, e.owner)
	}
	if e.owner.entries.Len() == 0 {
		delete(s.shares, e.owner.sender)
	}
	s.evicted++
}

// since copies the entries that have had a packet since a time.
func (s *store) since(at time.Time) (copies []entry) {
	for _, e := range s.entries {
		if !e.last.Before(at) {
			copies = append(copies, *e)
		}
	}
	return copies
}
