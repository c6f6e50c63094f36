package derive

import (
	"cmp"
	"maps"
	"slices"
)

// Allocate returns a grant for each claim, no two of one pool with the same id.
// A claim keeps its id for as long as it can. Free ids are drawn in rotation,
// so one that was released is reused only after the unused ones have run out.
func Allocate[K, P, ID comparable, S Space[ID]](claims *Table[K, Claim[P, ID]], spaces *Table[P, S], name string) *Table[K, Grant[ID]] {
	a := &allocator[K, P, ID]{
		keyOrder:  orderOf[K](),
		idOrder:   orderOf[ID](),
		claimants: map[K]*claimant[K, P, ID]{},
		pools:     map[P]*pool[K, P, ID]{},
	}
	a.out = newTable[K, Grant[ID]](claims.keys, name, a.settle)
	a.out.subject = claims.Subject
	claims.Watch(a.followClaim)
	spaces.Watch(func(c Change[P, S]) {
		p := a.pool(c.Key)
		p.space = nil
		if c.Has {
			p.space = c.New
		}
		p.full = false
		for member := range p.members {
			a.touch(member)
		}
	})
	return a.out
}

// The allocator records each claim's interest in an id as a wish, and an id
// belongs to its strongest wish. So who owns an id depends on the claims alone,
// and not on the order in which they came, except for ids drawn here that the
// output does not show yet.
type allocator[K, P, ID comparable] struct {
	keyOrder     func(a, b *K) int
	idOrder      func(a, b *ID) int
	claimants    map[K]*claimant[K, P, ID]
	pools        map[P]*pool[K, P, ID]
	out          *Table[K, Grant[ID]]
	touched      []*claimant[K, P, ID]
	touchedPools []*pool[K, P, ID]
}

type claimant[K, P, ID comparable] struct {
	key   K
	claim Claim[P, ID]
	// pool is nil once the claim has gone.
	pool    *pool[K, P, ID]
	drawn   ID
	grant   Grant[ID]
	touched bool
}

type pool[K, P, ID comparable] struct {
	name    P
	space   Space[ID]
	members map[*claimant[K, P, ID]]struct{}
	// waiting holds the members that need a free id.
	waiting map[*claimant[K, P, ID]]struct{}
	wishes  map[ID][]wish[K, P, ID]
	cursor  ID
	// full spares a search until an id is released.
	full    bool
	touched bool
}

type wish[K, P, ID comparable] struct {
	by       *claimant[K, P, ID]
	strength strength
}

type strength uint8

const (
	drawn strength = iota
	required
	recalled
	reserved
	held
	preferred
	wantedAndHeld
)

func (a *allocator[K, P, ID]) pool(name P) *pool[K, P, ID] {
	p := a.pools[name]
	if p == nil {
		p = &pool[K, P, ID]{
			name:    name,
			members: map[*claimant[K, P, ID]]struct{}{},
			waiting: map[*claimant[K, P, ID]]struct{}{},
			wishes:  map[ID][]wish[K, P, ID]{},
		}
		a.pools[name] = p
	}
	if !p.touched {
		p.touched = true
		a.touchedPools = append(a.touchedPools, p)
		a.out.wake()
	}
	return p
}

func (a *allocator[K, P, ID]) touch(c *claimant[K, P, ID]) {
	if !c.touched {
		c.touched = true
		a.touched = append(a.touched, c)
		a.out.wake()
	}
}

func (a *allocator[K, P, ID]) followClaim(change Change[K, Claim[P, ID]]) {
	var none ID
	c := a.claimants[change.Key]
	if c == nil {
		c = &claimant[K, P, ID]{key: change.Key}
		a.claimants[change.Key] = c
	} else {
		a.withdraw(c)
	}
	a.touch(c)
	if !change.Has {
		delete(a.claimants, change.Key)
		return
	}

	c.claim = change.New
	c.pool = a.pool(change.New.Pool)
	c.pool.members[c] = struct{}{}
	if c.claim.Need == AnyID {
		c.claim.Want = none
	}
	a.addWish(c, c.claim.Held, held)
	a.addWish(c, c.claim.Want, strengthOfWant(c.claim))
	// If the output lost the id, the claim still would rather have it back.
	if change.Had && change.Old.Pool == change.New.Pool && c.grant.ID != c.claim.Held && c.grant.ID != c.claim.Want {
		c.drawn = c.grant.ID
		a.addWish(c, c.drawn, drawn)
	}
}

func strengthOfWant[P, ID comparable](c Claim[P, ID]) strength {
	switch {
	case c.Need == Reserve:
		return reserved
	case c.Want == c.Held:
		return wantedAndHeld
	case c.Need == Again:
		return recalled
	case c.Need == Preferably:
		return preferred
	}
	return required
}

func (a *allocator[K, P, ID]) withdraw(c *claimant[K, P, ID]) {
	p := a.pool(c.pool.name)
	a.dropWishes(c, c.claim.Held)
	a.dropWishes(c, c.claim.Want)
	a.dropDrawn(c)
	delete(p.members, c)
	delete(p.waiting, c)
	c.pool = nil
}

func (a *allocator[K, P, ID]) addWish(c *claimant[K, P, ID], id ID, s strength) {
	var none ID
	if id != none {
		c.pool.wishes[id] = append(c.pool.wishes[id], wish[K, P, ID]{c, s})
		a.touchRivals(c.pool, id)
	}
}

func (a *allocator[K, P, ID]) dropWishes(c *claimant[K, P, ID], id ID) {
	p := c.pool
	wishes, ok := p.wishes[id]
	if !ok {
		return
	}
	wishes = slices.DeleteFunc(wishes, func(w wish[K, P, ID]) bool { return w.by == c })
	if len(wishes) > 0 {
		p.wishes[id] = wishes
		a.touchRivals(p, id)
	} else {
		delete(p.wishes, id)
		p.full = false
	}
}

func (a *allocator[K, P, ID]) dropDrawn(c *claimant[K, P, ID]) {
	var none ID
	a.dropWishes(c, c.drawn)
	c.drawn = none
}

func (a *allocator[K, P, ID]) touchRivals(p *pool[K, P, ID], id ID) {
	for _, w := range p.wishes[id] {
		a.touch(w.by)
	}
}

func (a *allocator[K, P, ID]) settle() {
	// Deciding may touch more claimants, so the length is read each time.
	for decided := 0; decided < len(a.touched); {
		if c := a.touched[decided]; c.pool != nil {
			a.decide(c)
		}
		decided++
	}
	for _, p := range a.touchedPools {
		p.touched = false
		a.serveWaiting(p)
		if p.space == nil && len(p.members) == 0 {
			delete(a.pools, p.name)
		}
	}
	for _, c := range a.touched {
		c.touched = false
		a.out.update(a.out.keys.refFor(c.key, c.pool != nil), c.grant, c.pool != nil)
	}
	a.touched = drain(a.touched)
	a.touchedPools = drain(a.touchedPools)
}

// decide gives a claimant the best id that it owns, or makes it wait for one.
func (a *allocator[K, P, ID]) decide(c *claimant[K, P, ID]) {
	p := c.pool
	particular := c.claim.Need == Exactly || c.claim.Need == Again || c.claim.Need == Reserve
	switch {
	case p.space == nil:
		c.grant = Grant[ID]{Refusal: NoPool}
	case a.owns(c, c.claim.Want):
		c.grant = Grant[ID]{ID: c.claim.Want}
	case particular && p.space.Contains(c.claim.Want):
		c.grant = Grant[ID]{Refusal: Taken}
	case particular:
		c.grant = Grant[ID]{Refusal: Outside}
	case a.owns(c, c.claim.Held):
		c.grant = Grant[ID]{ID: c.claim.Held}
	case a.owns(c, c.drawn):
		c.grant = Grant[ID]{ID: c.drawn}
	default:
		c.grant = Grant[ID]{Refusal: Exhausted}
	}
	if c.drawn != c.grant.ID {
		a.dropDrawn(c)
	}
	if c.grant.Refusal == Exhausted {
		p.waiting[c] = struct{}{}
	} else {
		delete(p.waiting, c)
	}
}

func (a *allocator[K, P, ID]) owns(c *claimant[K, P, ID], id ID) bool {
	wishes := c.pool.wishes[id]
	if len(wishes) == 0 || !c.pool.space.Contains(id) {
		return false
	}
	strongest := slices.MinFunc(wishes, func(x, y wish[K, P, ID]) int {
		return cmp.Or(cmp.Compare(y.strength, x.strength), a.keyOrder(&x.by.key, &y.by.key))
	})
	return strongest.by == c
}

func (a *allocator[K, P, ID]) serveWaiting(p *pool[K, P, ID]) {
	if len(p.waiting) == 0 || p.full {
		return
	}
	byKey := func(x, y *claimant[K, P, ID]) int { return a.keyOrder(&x.key, &y.key) }
	for _, c := range slices.SortedFunc(maps.Keys(p.waiting), byKey) {
		id, ok := a.draw(p)
		if !ok {
			p.full = true
			return
		}
		delete(p.waiting, c)
		c.drawn = id
		c.grant = Grant[ID]{ID: id}
		a.addWish(c, id, drawn)
	}
	// A new map, since walking one costs as much as it ever held.
	p.waiting = map[*claimant[K, P, ID]]struct{}{}
}

// draw finds the first free id after the last one drawn, wrapping around once.
func (a *allocator[K, P, ID]) draw(p *pool[K, P, ID]) (ID, bool) {
	var none ID
	if p.cursor == none {
		p.cursor = a.highestDrawnBefore(p)
	}
	for _, start := range []ID{p.cursor, none} {
		for id, ok := p.space.Next(start); ok; id, ok = p.space.Next(id) {
			if len(p.wishes[id]) == 0 {
				p.cursor = id
				return id, true
			}
		}
	}
	return none, false
}

// highestDrawnBefore recovers the rotation's place after a restart.
func (a *allocator[K, P, ID]) highestDrawnBefore(p *pool[K, P, ID]) (highest ID) {
	for c := range p.members {
		if c.claim.Held != c.claim.Want && a.idOrder(&c.claim.Held, &highest) > 0 && p.space.Contains(c.claim.Held) {
			highest = c.claim.Held
		}
	}
	return highest
}
