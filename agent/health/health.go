// Package health is where a role says how it is doing: named conditions that
// together make it ready, and problems with single rows or objects that do not
// stop it. It logs each change once, and `kiln status`, /readyz and the metrics
// read the current state from it.
package health

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// Condition is one thing that a role needs in order to be ready.
type Condition struct {
	// Name is stable, for scripts: "SouthboundConnected".
	Name string `json:"name"`
	OK   bool   `json:"ok"`
	// Message gives the cause when the condition fails, and may give detail when it holds.
	Message string `json:"message,omitempty"`
}

// Problem is something wrong with one row, object or file.
type Problem struct {
	// Subject names the thing at fault: `Logical_Switch_Port "web"`.
	Subject string `json:"subject"`
	Message string `json:"message"`
	// Severity is Fault where it is left empty.
	Severity Severity `json:"severity"`
}

// Severity says whether a problem needs an operator.
type Severity string

const (
	// Fault changes what packets do, or keeps a change from taking effect.
	Fault Severity = "fault"
	// Notice does neither.
	Notice Severity = "notice"
)

// Report is the state of one role at one moment.
type Report struct {
	Role  string `json:"role"`
	Ready bool   `json:"ready"`
	// Active is set for a role of which one instance writes while the others stand by.
	Active     *bool       `json:"active,omitempty"`
	Conditions []Condition `json:"conditions"`
	Problems   []Problem   `json:"problems"`
}

// Obstacle returns the first reason why the role is not ready.
func (r Report) Obstacle() string {
	for _, c := range r.Conditions {
		if !c.OK {
			return c.Name + ": " + c.Message
		}
	}
	return "it is starting"
}

// Holds reports whether the role has a condition of that name, and it is met.
func (r Report) Holds(name string) bool {
	return slices.ContainsFunc(r.Conditions, func(c Condition) bool { return c.Name == name && c.OK })
}

// IsActive reports whether this instance is the one that writes.
func (r Report) IsActive() bool { return r.Active != nil && *r.Active }

// Without returns the report as it would be without a condition.
func (r Report) Without(name string) Report {
	r.Conditions = slices.DeleteFunc(slices.Clone(r.Conditions), func(c Condition) bool { return c.Name == name })
	r.Ready = allHold(r.Conditions)
	return r
}

func allHold(conditions []Condition) bool {
	return len(conditions) > 0 && !slices.ContainsFunc(conditions, func(c Condition) bool { return !c.OK })
}

// Role collects the health of one role. It is safe for concurrent use.
type Role struct {
	name string
	log  *slog.Logger
	// Metrics is where the role registers its own.
	Metrics *prometheus.Registry
	rounds  rounds

	mu         sync.Mutex
	conditions []Condition
	// consequences is how many of those stay at the end.
	consequences int
	active       *bool
	problems     map[Problem]int // how many sources raise each
}

// NewRole returns a role that is not ready until it sets its first condition.
func NewRole(name string, log *slog.Logger) *Role {
	r := &Role{name: name, log: log, problems: map[Problem]int{}, Metrics: prometheus.NewRegistry()}
	r.measureRounds()
	return r
}

// Name returns the role's.
func (r *Role) Name() string { return r.name }

// IsActive reports whether this instance is the one that writes.
func (r *Role) IsActive() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.active != nil && *r.active
}

// Set records a condition. Conditions are reported in the order in which they
// were first set, so set causes before their consequences.
func (r *Role) Set(name string, ok bool, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := Condition{Name: name, OK: ok, Message: message}
	i := slices.IndexFunc(r.conditions, func(c Condition) bool { return c.Name == name })
	if i < 0 {
		r.conditions = slices.Insert(r.conditions, len(r.conditions)-r.consequences, now)
		if ok {
			r.logCondition(Condition{}, now)
		}
		return
	}
	if before := r.conditions[i]; before != now {
		r.conditions[i] = now
		r.logCondition(before, now)
	}
}

// SetLast declares a condition that does not hold yet, and that follows from all those which are set later.
func (r *Role) SetLast(name, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conditions = append(r.conditions, Condition{Name: name, Message: message})
	r.consequences++
}

// SetErr records a condition that holds unless there is an error.
func (r *Role) SetErr(name string, err error) {
	if err != nil {
		r.Set(name, false, err.Error())
	} else {
		r.Set(name, true, "")
	}
}

// Standing is a set of problems that its owner replaces as a whole.
type Standing struct {
	role     *Role
	problems []Problem
}

// NewStanding returns an empty set.
func (r *Role) NewStanding() *Standing { return &Standing{role: r} }

// Replace raises the given problems, and clears those of the last call.
func (s *Standing) Replace(problems ...Problem) {
	for _, p := range problems {
		s.role.raise(p)
	}
	for _, p := range s.problems {
		s.role.clear(p)
	}
	s.problems = problems
}

// ClearAll forgets all problems, for a role that starts afresh.
func (r *Role) ClearAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.problems)
}

func (r *Role) logCondition(before, now Condition) {
	attrs := []slog.Attr{slog.String("condition", now.Name)}
	if now.Message != "" {
		attrs = append(attrs, slog.String("detail", now.Message))
	}
	log := slog.New(r.log.Handler().WithAttrs(attrs))
	switch {
	case now.OK:
		log.Info("condition holds")
	case before.OK:
		log.Warn("condition lost")
	default:
		log.Info("waiting")
	}
}

// SetActive records whether this instance is the one that writes.
func (r *Role) SetActive(active bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if was := r.active != nil && *r.active; active && !was {
		r.log.Info("active")
	} else if was && !active {
		r.log.Info("standing by")
	}
	r.active = &active
}

// Raise reports a fault until a matching call to Clear.
func (r *Role) Raise(subject, message string) { r.raise(Problem{Subject: subject, Message: message}) }

// RaiseNotice reports a notice until a matching call to ClearNotice.
func (r *Role) RaiseNotice(subject, message string) {
	r.raise(Problem{Subject: subject, Message: message, Severity: Notice})
}

func (r *Role) raise(p Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p.Severity = cmp.Or(p.Severity, Fault)
	r.problems[p]++
	switch {
	case r.problems[p] > 1:
	case p.Severity == Notice:
		r.log.Info("notice", "subject", p.Subject, "cause", p.Message)
	default:
		r.log.Warn("problem", "subject", p.Subject, "cause", p.Message)
	}
}

// Clear takes back one call to Raise.
func (r *Role) Clear(subject, message string) { r.clear(Problem{Subject: subject, Message: message}) }

// ClearNotice takes back one call to RaiseNotice.
func (r *Role) ClearNotice(subject, message string) {
	r.clear(Problem{Subject: subject, Message: message, Severity: Notice})
}

func (r *Role) clear(p Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p.Severity = cmp.Or(p.Severity, Fault)
	r.problems[p]--
	if r.problems[p] <= 0 {
		delete(r.problems, p)
	}
}

// Report returns the current state, with faults before notices, each in order of subject.
func (r *Role) Report() Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	problems := slices.AppendSeq([]Problem{}, maps.Keys(r.problems))
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Message, b.Message))
	})
	return Report{
		Role:       r.name,
		Active:     r.active,
		Ready:      allHold(r.conditions),
		Conditions: append([]Condition{}, r.conditions...),
		Problems:   problems,
	}
}
