package health

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/metric"
)

// rounds times the passes of a role's loop, which tells one that is stuck from one that is idle.
type rounds struct {
	epoch time.Time
	// begun is the time from the epoch to the start of the running round, or zero.
	// advanced is that to its last sign of progress.
	begun, advanced atomic.Int64
	ruleRuns        atomic.Uint64
	durations       prometheus.Histogram
}

func (r *Role) measureRounds() {
	r.rounds.epoch = time.Now()
	r.rounds.durations = prometheus.NewHistogram(metric.RoundSeconds.HistogramOpts(r.name))
	runs := prometheus.NewCounterFunc(metric.RuleRuns.CounterOpts(r.name), func() float64 { return float64(r.rounds.ruleRuns.Load()) })
	r.Metrics.MustRegister(r.rounds.durations, runs)
}

// Work begins a round.
func (r *Role) Work() { r.rounds.begun.Store(int64(max(1, time.Since(r.rounds.epoch)))) }

// Rest ends a round.
func (r *Role) Rest() {
	r.rounds.durations.Observe(r.Busy().Seconds())
	r.rounds.begun.Store(0)
}

// CountRuns records how many times the role's engine has run a rule.
func (r *Role) CountRuns(total uint64) { r.rounds.ruleRuns.Store(total) }

// Busy returns how long the running round has lasted, or zero between rounds.
func (r *Role) Busy() time.Duration {
	if begun := r.rounds.begun.Load(); begun != 0 {
		return time.Since(r.rounds.epoch) - time.Duration(begun)
	}
	return 0
}

// Responsive is the condition of every role that it is not held up in one round.
const Responsive = "Responsive"

// slowRound is far above what a round takes in the largest clusters, apart from the first.
const slowRound = 15 * time.Second

// Readiness is Report with the condition Responsive, which a role cannot set for itself.
func (r *Role) Readiness() Report {
	report := r.Report()
	if len(report.Conditions) == 0 {
		return report
	}
	responsive := Condition{Name: Responsive, OK: r.Busy() <= slowRound}
	if !responsive.OK {
		report.Ready = false
		responsive.Message = fmt.Sprintf("it has been at one batch of changes for over %v, and takes no others", slowRound)
	}
	report.Conditions = append(report.Conditions, responsive)
	return report
}

// Advance notes that the running round is getting on.
func (r *Role) Advance() { r.rounds.advanced.Store(int64(time.Since(r.rounds.epoch))) }

// Stalled returns how long the running round has shown no progress, or zero between rounds.
func (r *Role) Stalled() time.Duration {
	return min(r.Busy(), time.Since(r.rounds.epoch)-time.Duration(r.rounds.advanced.Load()))
}
