package bdd

import "slices"

// Union is Or for many sets.
func (s *Store) Union(sets ...Set) Set {
	if len(sets) == 1 {
		return sets[0]
	}
	u := union{Store: s}
	return u.of(slices.Clone(sets))
}

// UnionApart also reports whether no two of the sets meet.
func (s *Store) UnionApart(sets ...Set) (_ Set, areApart bool) {
	u := union{Store: s, areApart: true}
	all := u.of(slices.Clone(sets))
	return all, u.areApart
}

type union struct {
	*Store
	areApart bool
}

func (u *union) two(a, b Set) Set {
	u.areApart = u.areApart && !u.Meet(a, b)
	return u.Or(a, b)
}

// of changes the list. It sorts sets by their first bit where they have only one value for that, as
// single addresses do, and so makes no node that is not in the result. Others it joins by halves.
func (u *union) of(sets []Set) Set {
	const few = 3
	if len(sets) <= few {
		all := Empty
		for _, set := range sets {
			all = u.two(all, set)
		}
		return all
	}
	level := bottom
	for _, set := range sets {
		level = min(level, u.nodes[set].level)
	}
	// Those with only a 0 go to the front, and those with only a 1 to the back.
	lows, highs := 0, len(sets)
	for i := 0; i < highs; {
		switch n := u.nodes[sets[i]]; {
		case n.level != level || level == bottom || n.low != Empty && n.high != Empty:
			i++
		case n.high == Empty:
			sets[i] = sets[lows]
			sets[lows] = n.low
			lows++
			i++
		default:
			highs--
			sets[i] = sets[highs]
			sets[highs] = n.high
		}
	}
	if lows == 0 && highs == len(sets) {
		return u.two(u.of(sets[:len(sets)/2]), u.of(sets[len(sets)/2:]))
	}
	return u.two(u.make(level, u.of(sets[:lows]), u.of(sets[highs:])), u.of(sets[lows:highs]))
}
