package observe

import "time"

// A Query is what all hosts are asked.
type Query struct {
	Filter
	// Limit keeps the newest records. Zero stands for DefaultLimit, and more than MostRecords for that.
	Limit int `json:"limit,omitzero"`
	// Rules asks for the counts of rules, and for no records.
	Rules bool `json:"rules,omitzero"`
	// Dials asks only which Services these connections were for.
	Dials []DialID `json:"dials,omitempty"`
	// Spans has the time of each of Dials.
	Spans []Span `json:"spans,omitempty"`
}

// The limits of a Query.
const DefaultLimit, MostRecords = 1000, 50_000

// Scope is which allowed connections a host records.
type Scope string

// The scopes.
const (
	// Off is a host that does not even record drops.
	Off Scope = "off"
	// OnlyDrops is the default.
	OnlyDrops Scope = "drops"
	// Some is the connections from and to the Pods that a namespace's annotation or another object has asked for.
	Some Scope = "some"
	All  Scope = "all"
)

// Losses count what a host saw and has no record of, since it started. No filter applies to them.
type Losses struct {
	// Drops and Allowed are packets that came too fast.
	Drops   uint64 `json:"drops"`
	Allowed uint64 `json:"allowed"`
	// EvictedDrops and EvictedAllowed are records that made room for newer ones.
	EvictedDrops   uint64 `json:"evictedDrops"`
	EvictedAllowed uint64 `json:"evictedAllowed"`
}

// Add sums.
func (l *Losses) Add(other Losses) {
	l.Drops += other.Drops
	l.Allowed += other.Allowed
	l.EvictedDrops += other.EvictedDrops
	l.EvictedAllowed += other.EvictedAllowed
}

// For returns the packets that were missed and the records that were evicted, of a verdict or of all.
func (l Losses) For(verdict Verdict) (missed, evicted uint64) {
	switch verdict {
	case "":
		return l.Drops + l.Allowed, l.EvictedDrops + l.EvictedAllowed
	case Allowed:
		return l.Allowed, l.EvictedAllowed
	}
	return l.Drops, l.EvictedDrops
}

// A Host is one that has answered.
type Host struct {
	Name string `json:"name"`
	// Since is when it began to record drops, and to count rules.
	Since time.Time `json:"since"`
	Scope Scope     `json:"scope"`
	// AllowedSince is when it came to have that Scope, if that is Some or All.
	AllowedSince time.Time `json:"allowedSince,omitzero"`
	// Namespaces has the time since which it records the allowed connections of all of a namespace's Pods, for those with the annotation.
	Namespaces map[string]time.Time `json:"namespaces,omitempty"`
	Missed     Losses               `json:"missed"`
}

// Watches returns since when the host has recorded all allowed connections of a namespace.
func (h Host) Watches(namespace string) (since time.Time, does bool) {
	if h.Scope == All {
		return h.AllowedSince, true
	}
	since, does = h.Namespaces[namespace]
	return since, does
}

// A Silence is a host whose records are lacking.
type Silence struct {
	Host  string `json:"host"`
	Cause string `json:"cause"`
}

// A Report is the answer of all hosts.
type Report struct {
	// Records are in order of their last packet, the oldest first.
	Records []Record `json:"records"`
	// Omitted counts those that the filter takes, and for which the limit had no room.
	Omitted int `json:"omitted"`
	// Rules are in order of object.
	Rules []RuleCount `json:"rules,omitempty"`
	// Missed is the sum over Hosts.
	Missed Losses    `json:"missed"`
	Hosts  []Host    `json:"hosts"`
	Silent []Silence `json:"silent,omitempty"`
}

// An Answer is one host's part of a Report.
type Answer struct {
	Host    Host        `json:"host"`
	Records []Record    `json:"records,omitempty"`
	Omitted int         `json:"omitted,omitzero"`
	Rules   []RuleCount `json:"rules,omitempty"`
	// Ways are by their index in the query's Dials.
	Ways map[int][]Way `json:"ways,omitempty"`
	// HasDialled means that a client here has dialled a Service at the query's Address.
	HasDialled bool `json:"hasDialled,omitzero"`
}
