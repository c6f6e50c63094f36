package observe

import (
	"cmp"
	"slices"
	"time"
)

// A Span is a start in Unix time and a length, in milliseconds. That keeps a question with a thousand of them short.
type Span [2]int64

// SpanOf rounds down.
func SpanOf(first, last time.Time) Span {
	return Span{first.UnixMilli(), last.UnixMilli() - first.UnixMilli()}
}

// Times is the reverse of SpanOf.
func (s Span) Times() (first, last time.Time) {
	return time.UnixMilli(s[0]), time.UnixMilli(s[0] + s[1])
}

// A Way is what a client's host has counted of the connections to one backend that dialled the same address and port.
type Way struct {
	Service     End    `json:"service"`
	Span        Span   `json:"span"`
	Packets     uint64 `json:"packets"`
	Connections uint64 `json:"connections"`
	// SourcePort is that of the last packet.
	SourcePort uint16 `json:"sourcePort,omitzero"`
}

func (w Way) countFor(verdict Verdict) uint64 {
	if verdict == Allowed {
		return w.Connections
	}
	return w.Packets
}

// split makes a record for each way, and one without a Service for the rest. Their counts add up to that of r.
// Where the client's host has counted more than r has, the ways share it in proportion.
func (r Record) split(ways []Way) (parts []Record) {
	slices.SortFunc(ways, func(a, b Way) int {
		return cmp.Or(cmp.Compare(a.countFor(r.Verdict), b.countFor(r.Verdict)),
			a.Service.Address.Compare(b.Service.Address), cmp.Compare(a.Service.Port, b.Service.Port))
	})
	var dialled uint64
	for _, w := range ways {
		dialled += w.countFor(r.Verdict)
	}
	rest := r
	for _, w := range ways {
		count := w.countFor(r.Verdict)
		part := r
		part.Service, part.Count = w.Service, count
		if dialled > rest.Count && count > 0 {
			part.Count = min(rest.Count, max(1, uint64(float64(count)/float64(dialled)*float64(rest.Count))))
		}
		dialled -= count
		if part.Count == r.Count {
			return []Record{part}
		}
		if part.Count == 0 {
			continue
		}
		first, last := w.Span.Times()
		part.First, part.Last, part.From.Port = r.clamp(first), r.clamp(last), w.SourcePort
		parts = append(parts, part)
		rest.Count -= part.Count
		if w.SourcePort == r.From.Port {
			rest.From.Port = 0
		}
	}
	if rest.Count > 0 || len(parts) == 0 {
		parts = append(parts, rest)
	}
	return parts
}

func (r Record) clamp(at time.Time) time.Time {
	switch {
	case at.Before(r.First):
		return r.First
	case at.After(r.Last):
		return r.Last
	}
	return at.In(r.Last.Location())
}
