package recorder

import (
	"sync"
	"time"

	"kiln/agent/observe"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// A Rule is a row that decides on this host.
type Rule struct {
	observe.Rule
	Action string
}

type counter struct {
	Rule
	// read is what its flow had counted when it was last read.
	read, total uint64
	isInstalled bool
	// leftAt is zero while it is in force here.
	leftAt time.Time
}

// rules counts the packets of each, by a flow that outlives it until the datapath's last counts are in.
type rules struct {
	mu       sync.Mutex
	counters map[RuleID]*counter
	// changed has those whose flow must come or go.
	changed map[RuleID]struct{}
	// former has the totals of those that have left, as a rule follows its Pods from host to host.
	former memory[Rule, uint64]
}

func newRules() *rules {
	const mostFormer = 8192
	return &rules{
		counters: map[RuleID]*counter{}, changed: map[RuleID]struct{}{},
		former: memory[Rule, uint64]{half: mostFormer / 2},
	}
}

func (r *rules) put(id RuleID, rule Rule, exists bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.counters[id]
	if c == nil && exists {
		c = &counter{}
		r.counters[id] = c
	}
	if exists {
		c.Rule, c.leftAt = rule, time.Time{}
	} else if c != nil {
		c.leftAt = time.Now()
	}
	r.changed[id] = struct{}{}
}

func (r *rules) named(id RuleID) observe.Rule {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.counters[id]; c != nil {
		return c.Rule.Rule
	}
	return observe.Rule{}
}

func keyOfRule(id RuleID) of.FlowKey {
	return of.FlowKey{Table: lflow.TableRuleCounts, Priority: 100, Match: of.Match{}.With(ruleField, of.Number(id)).Key()}
}

// install adds the flows of new rules, and removes those of rules that have left.
func (r *rules) install(conn bridge) error {
	added, leaving := r.due()
	err := conn.Change(added, nil)
	if err != nil || len(leaving) == 0 {
		return err
	}
	err = r.read(conn)
	if err != nil {
		return err
	}
	return conn.Change(nil, r.retire(leaving))
}

func (r *rules) due() (added map[of.FlowKey]of.Flow, leaving []RuleID) {
	const grace = 2 * time.Second
	r.mu.Lock()
	defer r.mu.Unlock()
	added = map[of.FlowKey]of.Flow{}
	for id := range r.changed {
		c := r.counters[id]
		if c != nil && !c.leftAt.IsZero() {
			if time.Since(c.leftAt) > grace {
				leaving = append(leaving, id)
			}
			continue
		}
		delete(r.changed, id)
		if c != nil && !c.isInstalled {
			c.isInstalled, c.read = true, 0
			added[keyOfRule(id)] = of.Flow{Cookie: uint32(id)}
		}
	}
	return added, leaving
}

func (r *rules) retire(ids []RuleID) (keys []of.FlowKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		c := r.counters[id]
		if c.leftAt.IsZero() {
			continue
		}
		delete(r.counters, id)
		delete(r.changed, id)
		keys = append(keys, keyOfRule(id))
		if c.total > 0 {
			earlier, _ := r.former.get(c.Rule)
			r.former.put(c.Rule, earlier+c.total)
		}
	}
	return keys
}

// read also finds the flows that someone has removed.
func (r *rules) read(conn bridge) error {
	counts, err := conn.PacketsByCookie(lflow.TableRuleCounts)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, c := range r.counters {
		packets, exists := counts[uint32(id)]
		c.total += packets - min(packets, c.read)
		c.read = packets
		if !exists {
			c.isInstalled = false
			r.changed[id] = struct{}{}
		}
	}
	return nil
}

func (r *rules) leaveAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, c := range r.counters {
		c.leftAt = time.Now()
		r.changed[id] = struct{}{}
	}
}

func (r *rules) counts(filter observe.Filter) (counts []observe.RuleCount) {
	r.mu.Lock()
	defer r.mu.Unlock()
	add := func(rule Rule, packets uint64, isFormer bool) {
		if filter.MayTakeRule(rule.Rule) {
			counts = append(counts, observe.RuleCount{Rule: rule.Rule, Action: rule.Action, Packets: packets, IsFormer: isFormer})
		}
	}
	for _, c := range r.counters {
		add(c.Rule, c.total, !c.leftAt.IsZero())
	}
	for rule, packets := range r.former.all() {
		add(rule, packets, true)
	}
	return observe.SumRules(counts)
}
