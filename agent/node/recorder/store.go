package recorder

import (
	"cmp"
	"container/list"
	"time"

	"kiln/agent/observe"
)

const (
	mostDrops, mostAllowed = 4096, 8192
	// fairShare is how many records a sender or an origin may have before it must make room from its own.
	fairShare = 32
)

type entry struct {
	facts       facts
	first, last time.Time
	count       uint64
	sourcePort  uint16

	sender                    sender
	inAll, inOrigin, inSender *list.Element
}

func (e *entry) record(host string) observe.Record {
	f := e.facts
	return observe.Record{
		First: e.first, Last: e.last, Count: e.count, Host: host, Verdict: f.verdict, Protocol: f.protocol, Cause: f.cause,
		From: f.from.Value().end(e.sourcePort), To: f.to.Value().end(f.port), Service: f.service.Value().end(f.servicePort),
		Rule: f.rule.Value(),
	}
}

// shares has each owner's entries, the stalest first.
type shares[K comparable] struct {
	lists map[K]*list.List
	// large has the lists beyond fairShare.
	large map[K]*list.List
}

func newShares[K comparable]() shares[K] {
	return shares[K]{lists: map[K]*list.List{}, large: map[K]*list.List{}}
}

func (s shares[K]) add(owner K, e *entry) *list.Element {
	own := s.lists[owner]
	if own == nil {
		own = list.New()
		s.lists[owner] = own
	}
	if own.Len() >= fairShare {
		s.large[owner] = own
	}
	return own.PushBack(e)
}

func (s shares[K]) remove(owner K, at *list.Element) {
	own := s.lists[owner]
	own.Remove(at)
	if own.Len() <= fairShare {
		delete(s.large, owner)
	}
	if own.Len() == 0 {
		delete(s.lists, owner)
	}
}

// largest returns a nil list if none of those owners has more than fairShare.
func (s shares[K]) largest(isAmong func(K) bool) (owner K, entries *list.List) {
	for other, own := range s.large {
		if isAmong(other) && (entries == nil || own.Len() > entries.Len()) {
			owner, entries = other, own
		}
	}
	return owner, entries
}

// A store has a bounded number of records.
type store struct {
	room    int
	entries map[facts]*entry
	all     list.List
	origins shares[origin]
	senders shares[sender]
	evicted uint64
}

func newStore(room int) *store {
	return &store{room: room, entries: map[facts]*entry{}, origins: newShares[origin](), senders: newShares[sender]()}
}

// add returns how much the record's count has grown.
func (s *store) add(f finding) (added uint64) {
	e, exists := s.entries[f.facts]
	if !exists {
		e = s.insert(f)
	}
	s.all.MoveToBack(e.inAll)
	s.origins.lists[e.sender.origin].MoveToBack(e.inOrigin)
	s.senders.lists[e.sender].MoveToBack(e.inSender)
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
		s.evict(s.payer(f.origin).Front().Value.(*entry))
	}
	e := &entry{facts: f.facts, first: f.at, sender: f.sender()}
	e.inAll = s.all.PushBack(e)
	e.inOrigin = s.origins.add(f.origin, e)
	e.inSender = s.senders.add(e.sender, e)
	s.entries[f.facts] = e
	return e
}

// payer returns the entries of which the stalest makes room for an origin's new one. The sender with the most pays for
// its own origin. Otherwise the origin with the most does, as a port that forges its addresses looks like many small senders.
// If none has more than fairShare, the stalest of all goes, so that senders which are long gone hold no room.
func (s *store) payer(newcomer origin) *list.List {
	loudest, ofSender := s.senders.largest(func(sender) bool { return true })
	if ofSender != nil && loudest.origin == newcomer {
		return ofSender
	}
	fullest, ofOrigin := s.origins.largest(func(origin) bool { return true })
	_, ofSender = s.senders.largest(func(other sender) bool { return other.origin == fullest })
	return cmp.Or(ofSender, ofOrigin, &s.all)
}

func (s *store) evict(e *entry) {
	s.all.Remove(e.inAll)
	s.origins.remove(e.sender.origin, e.inOrigin)
	s.senders.remove(e.sender, e.inSender)
	delete(s.entries, e.facts)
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
