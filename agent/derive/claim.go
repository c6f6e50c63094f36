package derive

// Space is the ids of one pool. The zero id is never one of them.
type Space[ID comparable] interface {
	// Contains reports whether a claim may hold id.
	Contains(id ID) bool
	// Next returns the least id above after that may be given to a claim that
	// asks for none in particular. Every id is above the zero id.
	Next(after ID) (ID, bool)
}

// Range is a Space of whole numbers. Those from 1 to Max may be asked for, and
// those from First to Last are handed out.
type Range[ID ~int | ~int64 | ~uint16 | ~uint32] struct{ First, Last, Max ID }

// Contains implements Space.
func (s Range[ID]) Contains(id ID) bool { return id > 0 && id <= max(s.Last, s.Max) }

// Next implements Space.
func (s Range[ID]) Next(after ID) (ID, bool) {
	return max(after+1, s.First), after < s.Last && s.First <= s.Last
}

// Claim asks for one id of a pool.
type Claim[P, ID comparable] struct {
	Pool P
	// Held is the id that the output gives the claim at present, if any. A
	// claim keeps what it holds: this is how allocations outlive a restart, and
	// how a standby follows the active writer.
	Held ID
	// Want is the particular id that Need speaks of.
	Want ID
	Need Need
}

// Need says how much a claim needs the id that it wants.
type Need uint8

const (
	// AnyID takes any id, and ignores Want.
	AnyID Need = iota
	// Exactly takes Want or nothing, and never displaces a holder.
	Exactly
	// Again is Exactly for an id that the output has lost. It yields only to one that the output shows.
	Again
	// Preferably takes Want, even from a claim that merely holds it. If Want is
	// zero, outside the space or preferred by another, any id will do.
	Preferably
	// Reserve keeps Want from being given out, as something outside this
	// program uses it. It never displaces a holder.
	Reserve
)

// Grant is the answer to a claim: an id, or the reason why there is none.
type Grant[ID comparable] struct {
	ID      ID
	Refusal Refusal
}

// Refusal is why a claim has no id.
type Refusal uint8

const (
	// Granted is no refusal.
	Granted Refusal = iota
	// NoPool means that the claim's pool has no space.
	NoPool
	// Exhausted means that no id is free. The claim gets one when one is.
	Exhausted
	// Taken means that another claim has the wanted id.
	Taken
	// Outside means that the wanted id is not in the space.
	Outside
)

func (r Refusal) String() string {
	return [...]string{"granted", "no such pool", "none is free", "already in use", "out of range"}[r]
}
