package ovsdb

import (
	"errors"
	"fmt"
	"strings"
)

// The names of errors, which clients act on.
const (
	SyntaxError         = "syntax error"
	ConstraintViolation = "constraint violation"
	IntegrityViolation  = "referential integrity violation"
	DomainError         = "domain error"
	RangeError          = "range error"
	DuplicateName       = "duplicate uuid-name"
	DuplicateUUID       = "duplicate uuid"
	UnknownColumn       = "unknown column"
	UnknownDatabase     = "unknown database"
	UnknownFunction     = "unknown function"
	UnknownMutator      = "unknown mutator"
	GeneralError        = "ovsdb error"
	TimedOut            = "timed out"
	Aborted             = "aborted"
	NotOwner            = "not owner"
	PermissionError     = "permission error"
	NotAllowed          = "not allowed"
	ResourcesExhausted  = "resources exhausted"
)

// AtCommit is the Op of an error that no single operation caused.
const AtCommit = -1

// TxnError is a database's refusal of a transaction, which then had no effect.
type TxnError struct {
	// Op is the index of the operation that failed, or AtCommit.
	Op      int
	Name    string
	Details string
}

func (e *TxnError) Error() string { return e.Name + ": " + e.Details }

func refuse(name, format string, args ...any) error {
	const longest = 4096
	details := fmt.Sprintf(format, args...)
	if len(details) > longest {
		details = strings.ToValidUTF8(details[:longest], "") + "..."
	}
	return &TxnError{Op: AtCommit, Name: name, Details: details}
}

// AsRefusal returns err in the form in which a client is told of it.
func AsRefusal(err error) *TxnError {
	if refusal, ok := errors.AsType[*TxnError](err); ok {
		return new(*refusal)
	}
	return &TxnError{Op: AtCommit, Name: SyntaxError, Details: err.Error()}
}
