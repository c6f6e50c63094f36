// Package derivetest helps to test sets of rules without goroutines.
package derivetest

import (
	"context"
	"maps"
	"slices"
	"strings"

	"kiln/ovsdb"
)

// Problems is a derive.Reporter that counts who raises each problem.
type Problems map[string]int

// Raise implements derive.Reporter.
func (p Problems) Raise(subject, message string) { p[subject+": "+message]++ }

// RaiseNotice implements derive.Reporter.
func (p Problems) RaiseNotice(subject, message string) { p.Raise(subject, message+" (notice)") }

// ClearNotice implements derive.Reporter.
func (p Problems) ClearNotice(subject, message string) { p.Clear(subject, message+" (notice)") }

// Clear implements derive.Reporter.
func (p Problems) Clear(subject, message string) {
	p[subject+": "+message]--
	if p[subject+": "+message] == 0 {
		delete(p, subject+": "+message)
	}
}

// Count returns how often a problem was raised and not cleared.
func (p Problems) Count() (n int) {
	for _, count := range p {
		n += count
	}
	return n
}

// String returns the standing problems in order, one on a line.
func (p Problems) String() string { return strings.Join(slices.Sorted(maps.Keys(p)), "\n") }

// Database commits at once, and lets its client hold every lock.
type Database struct {
	Data *ovsdb.Snapshot
	// Writes counts the transactions that were sent.
	Writes int
}

// NewDatabase returns an empty database.
func NewDatabase(schema *ovsdb.Schema) *Database { return &Database{Data: ovsdb.NewSnapshot(schema)} }

// Transact implements rows.Writer.
func (d *Database) Transact(_ context.Context, ops ...ovsdb.Op) error {
	outcome := ovsdb.Execute(d.Data, ops, ovsdb.Env{NoResults: true, Holds: func(string) bool { return true }})
	d.Writes++
	if outcome.Err != nil {
		return outcome.Err
	}
	d.Data = outcome.Data
	return nil
}
