package backup

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/health"
	"kiln/agent/metric"
	"kiln/agent/wait"
	"kiln/ovsdb"
)

// None of these is longer than the interval.
const (
	// firstPause lets a new cluster get its content, and startPause a restarted host do what is more urgent.
	firstPause = 15 * time.Minute
	startPause = time.Minute
	// The pause after a failure doubles, as each try may encode all databases.
	leastRetryPause = 15 * time.Second
	mostRetryPause  = 10 * time.Minute
)

// Config is what a Schedule needs.
type Config struct {
	Log       *slog.Logger
	Health    *health.Role
	Host, Dir string
	Interval  time.Duration
	Keep      int
	Origin    func() Origin
	// Databases returns them with every acknowledged write, or why it cannot.
	Databases func(context.Context) ([]*ovsdb.Snapshot, error)
}

// Status is where a Schedule stands.
type Status struct {
	// Newest is the last backup of the data that the host has now.
	Newest *Backup   `json:"newest,omitempty"`
	Due    time.Time `json:"due,omitzero"`
}

// A Schedule takes one host's backups. Several hosts may share its directory.
type Schedule struct {
	cfg Config

	mu     sync.Mutex
	status Status
}

// New reads nothing yet, as the directory may be on a disk that hangs.
func New(cfg Config) *Schedule {
	s := &Schedule{cfg: cfg, status: Status{Due: time.Now().Add(min(cfg.Interval, firstPause))}}
	gauge := func(m metric.Metric, value func() float64) {
		cfg.Health.Metrics.MustRegister(prometheus.NewGaugeFunc(m.GaugeOpts(), value))
	}
	gauge(metric.BackupInterval, cfg.Interval.Seconds)
	gauge(metric.BackupLastSuccess, func() float64 {
		if newest := s.Status().Newest; newest != nil {
			return float64(newest.Time.Unix())
		}
		return 0
	})
	return s
}

// Status returns the present one.
func (s *Schedule) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

func (s *Schedule) publish(newest *Backup, pause time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status = Status{Newest: newest, Due: time.Now().Add(pause)}
}

// Run works until ctx ends. It reads the wall clock only at its start, so a clock that jumps causes no burst and no gap.
func (s *Schedule) Run(ctx context.Context) {
	faults := s.cfg.Health.NewStanding()
	newest := s.newest()
	pause := pauseAtStart(newest, s.cfg.Interval, time.Now())
	retryPause := leastRetryPause
	for s.publish(newest, pause); wait.Pause(ctx, pause); s.publish(newest, pause) {
		taken, err := s.take(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			faults.Replace(s.fault(err))
			pause = min(s.cfg.Interval, retryPause)
			retryPause = min(2*retryPause, mostRetryPause)
			continue
		}
		s.cfg.Log.Debug("took a backup", "path", taken.Path)
		newest = &taken
		pause = s.cfg.Interval
		retryPause = leastRetryPause
		// To try this again sooner would only add backups.
		err = s.prune(taken.Origin)
		if err != nil {
			faults.Replace(s.fault(fmt.Errorf("an old one cannot be removed (%w): remove it by hand", err)))
		} else {
			faults.Replace()
		}
	}
}

func (s *Schedule) fault(err error) health.Problem {
	return health.Problem{Subject: "the backups in " + s.cfg.Dir, Message: strings.ReplaceAll(err.Error(), "\n", "; ")}
}

// pauseAtStart goes on from the newest backup. If that is from the future, a clock was wrong and its age is unknown.
func pauseAtStart(newest *Backup, interval time.Duration, now time.Time) time.Duration {
	if newest == nil {
		return min(interval, firstPause)
	}
	soon := min(interval, startPause)
	age := now.Sub(newest.Time)
	if age < 0 {
		return soon
	}
	return max(soon, interval-age)
}

func (s *Schedule) own() ([]Backup, error) {
	all, err := List(s.cfg.Dir)
	return slices.DeleteFunc(all, func(b Backup) bool { return b.Host != s.cfg.Host }), err
}

func (s *Schedule) newest() *Backup {
	own, _ := s.own() // the first backup reports a directory that cannot be read
	origin := s.cfg.Origin()
	for _, b := range slices.Backward(own) {
		if b.Origin == origin && b.Damage == "" {
			return &b
		}
	}
	return nil
}

// scratch is where a backup is while it is made or removed. What a crash leaves there goes with the next.
func (s *Schedule) scratch() string {
	return filepath.Join(s.cfg.Dir, ".unfinished-"+url.PathEscape(s.cfg.Host))
}

func (s *Schedule) take(ctx context.Context) (Backup, error) {
	databases, err := s.cfg.Databases(ctx)
	if err != nil {
		return Backup{}, fmt.Errorf("none is taken while this member may lack acknowledged writes (%w): see `kiln cluster status`", err)
	}
	b, err := s.store(ctx, databases)
	if err != nil {
		return Backup{}, fmt.Errorf("the last one failed: %w. Make room or mend the disk, or set backup-dir to another", err)
	}
	return b, nil
}

func (s *Schedule) store(ctx context.Context, databases []*ovsdb.Snapshot) (Backup, error) {
	err := os.MkdirAll(s.cfg.Dir, 0o700)
	if err == nil {
		err = os.RemoveAll(s.scratch())
	}
	if err != nil {
		return Backup{}, err
	}
	defer os.RemoveAll(s.scratch())
	own, err := s.own()
	if err != nil {
		return Backup{}, err
	}
	label := Label{Format: labelFormat, Host: s.cfg.Host, Serial: 1, Time: time.Now().UTC().Truncate(time.Second), Origin: s.cfg.Origin()}
	if len(own) > 0 {
		label.Serial = own[len(own)-1].Serial + 1
	}
	return write(ctx, s.cfg.Dir, s.scratch(), label, databases)
}

// prune renames a backup first, so that half of one is never taken for a whole.
func (s *Schedule) prune(present Origin) error {
	own, err := s.own()
	if err != nil {
		return err
	}
	for _, b := range surplus(own, present, s.cfg.Keep) {
		err = os.Rename(b.Path, s.scratch())
		if err == nil {
			err = os.RemoveAll(s.scratch())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
