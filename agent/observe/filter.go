package observe

import (
	"net/netip"
	"slices"
	"strings"
	"time"
)

// A Filter takes the records for which all of its fields hold. The zero Filter takes all.
type Filter struct {
	// Pod is either end, and From and To are one. Each is an End's Path, its Name or its String.
	Pod  string `json:"pod,omitempty"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Namespaces holds that of either end.
	Namespaces []string `json:"namespaces,omitempty"`
	// Address holds that of either end, or the one that was dialled.
	Address netip.Prefix `json:"address,omitzero"`
	// Port is the destination's.
	Port     uint16 `json:"port,omitzero"`
	Protocol string `json:"protocol,omitempty"`
	// Service is the Path of the one that was dialled.
	Service string `json:"service,omitempty"`
	// Verdict takes what is Rejected for Dropped too.
	Verdict Verdict `json:"verdict,omitempty"`
	Cause   Cause   `json:"cause,omitempty"`
	// Rule is a part of the rule's text, in any case.
	Rule string `json:"rule,omitempty"`
	Host string `json:"host,omitempty"`
	// Since and Until must overlap the time from a record's first packet to its last.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Within is Since by each host's own clock. Only that host applies it.
	Within time.Duration `json:"within,omitzero"`
}

// Takes reports whether a record passes.
func (f Filter) Takes(r Record) bool {
	return f.takesEnds(r) && f.takesFate(r) &&
		isUnsetOr(f.Port, r.To.Port) && isUnsetOr(f.Protocol, r.Protocol) && isUnsetOr(f.Host, r.Host) &&
		!r.Last.Before(f.Since) && (f.Until.IsZero() || !r.First.After(f.Until))
}

func isUnsetOr[T comparable](wanted, value T) bool {
	var unset T
	return wanted == unset || wanted == value
}

func (f Filter) takesEnds(r Record) bool {
	has := func(e End, path string) bool {
		return path == "" || path == e.Path() || path == e.Name || path == e.String()
	}
	isInNamespace := len(f.Namespaces) == 0 || slices.Contains(f.Namespaces, r.From.Namespace) ||
		slices.Contains(f.Namespaces, r.To.Namespace)
	isAtAddress := !f.Address.IsValid() || f.Address.Contains(r.From.Address) || f.Address.Contains(r.To.Address) ||
		f.Address.Contains(r.Service.Address)
	return isInNamespace && isAtAddress && (has(r.From, f.Pod) || has(r.To, f.Pod)) &&
		has(r.From, f.From) && has(r.To, f.To) && has(r.Service, f.Service)
}

func (f Filter) takesFate(r Record) bool {
	hasVerdict := isUnsetOr(f.Verdict, r.Verdict) || f.Verdict == Dropped && r.Verdict == Rejected
	return hasVerdict && isUnsetOr(f.Cause, r.Cause) && f.TakesRule(r.Rule)
}

// MayTake is Takes for a host, which leaves a rule that it cannot name to the asker.
func (f Filter) MayTake(r Record) bool {
	if r.Rule.isUnnamed() {
		f.Rule = ""
	}
	return f.Takes(r)
}

// MayTakeRule is the same for TakesRule.
func (f Filter) MayTakeRule(r Rule) bool { return r.isUnnamed() || f.TakesRule(r) }

// TakesRule looks only at the field Rule.
func (f Filter) TakesRule(r Rule) bool {
	return f.Rule == "" || f.Rule == r.Row || strings.Contains(strings.ToLower(r.String()), strings.ToLower(f.Rule))
}
