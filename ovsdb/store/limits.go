package store

import "kiln/ovsdb"

// Limits bound one request of a client. The roles of the process itself have none.
type Limits struct {
	ovsdb.Limits
	// Message is in bytes, and Operations is of one transaction.
	Message, Operations int
}

// Limits returns those of a client with or without full rights.
func (s *Store) Limits(isLimited bool) Limits {
	if isLimited {
		const message = 16 << 20
		return Limits{
			Message: message, Operations: 1 << 16,
			Limits: ovsdb.Limits{Values: 1 << 20, Written: message, Selected: message, Steps: 1 << 23, StepsPerItem: 16},
		}
	}
	// A transaction takes several times its size until it has committed.
	message := min(max(s.Memory>>23, 64), 512) << 20
	return Limits{
		Message: message, Operations: message / 128,
		Limits: ovsdb.Limits{Values: message / 32, Written: message, Selected: message / 2, Steps: 1 << 28, StepsPerItem: 256},
	}
}

// Client is who sent a transaction, if that has not full rights.
type Client struct {
	Name string
	// Role is that of its listener, if that has one.
	Role string
}

// A Judge decides on one transaction of a limited client.
type Judge interface {
	// Permit is asked about each change that an operation makes.
	Permit(ovsdb.RowChange) error
	// Accept is asked last, about the database as it would be. If it agrees, that is proposed to the log.
	Accept(*ovsdb.Snapshot) error
}
