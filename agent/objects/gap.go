package objects

// A Gap is a kind that a store cannot follow, while it can follow others.
type Gap struct {
	Extent Extent
	Cause  string
	// WasListed means that the store has the objects of some earlier moment.
	WasListed bool
}

// Extent says how much a store has of a kind with a Gap.
type Extent int

const (
	// Stale means that the objects are as they were last known.
	Stale Extent = iota + 1
	// Unknown means that there may be any objects, or newer ones than the store shows.
	Unknown
	// Absent means that the server has not served an optional kind since the store's start. Mostly
	// the cluster lacks its definition, but a server that is starting may say so too.
	Absent
)
