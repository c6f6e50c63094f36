// Package status writes to the objects: conditions, the spec in force, and the objects that the controller makes.
package status

import (
	"cmp"
	"fmt"
	"time"

	"kiln/agent/objects"
)

type Refusal struct {
	Reason  objects.Reason
	Message string
}

// A Seniority orders objects that want the same thing: the older wins.
type Seniority struct {
	Key     objects.Key
	Created time.Time
}

func Refuse(reason objects.Reason, format string, args ...any) Refusal {
	return Refusal{reason, fmt.Sprintf(format, args...)}
}

// IsRefused is false for the zero value, which says that all is well.
func (f Refusal) IsRefused() bool { return f.Reason != "" }

func (i Seniority) CompareAge(other Seniority) int {
	return cmp.Or(i.Created.Compare(other.Created), i.Key.Compare(other.Key))
}

// RejectionOf returns why an object's latest spec is invalid, if it is, and what holds instead.
func RejectionOf(o objects.Object, otherwise string) Refusal {
	rejection := o.Metadata().Rejection
	switch {
	case rejection == nil:
		return Refusal{}
	case rejection.IsReverted:
		return Refuse(objects.ReasonInvalid, "%s; its last valid spec stays in force", rejection.Cause)
	case otherwise != "":
		return Refuse(objects.ReasonInvalid, "%s; %s", rejection.Cause, otherwise)
	}
	return Refuse(objects.ReasonInvalid, "%s", rejection.Cause)
}

// At names the field that a refusal is about.
func (f Refusal) At(field string) Refusal {
	if f.IsRefused() {
		f.Message = field + ": " + f.Message
	}
	return f
}

func (f Refusal) Condition(kind string) objects.Condition {
	if !f.IsRefused() {
		return objects.Condition{Type: kind, Status: objects.True}
	}
	return objects.Condition{Type: kind, Status: objects.False, Reason: f.Reason, Message: f.Message}
}
