package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kiln/agent"
	"kiln/agent/admission"
	"kiln/agent/chassis"
	"kiln/agent/db"
	"kiln/agent/diagnose"
	"kiln/agent/health"
	"kiln/agent/local"
	"kiln/agent/node"
	"kiln/agent/wait"
	"kiln/config"
	"kiln/datapath/wireguard"
	"kiln/raft"
)

// A hopeless error ends a wait at once.
type hopeless struct{ error }

// await shows what it waits for whenever that has lasted.
func (h *Host) await(ctx context.Context, obstacle func(context.Context) error) error {
	const poll, quiet = 100 * time.Millisecond, 3 * time.Second
	limited, cancel := context.WithTimeout(ctx, h.Timeout)
	defer cancel()
	var last error
	shown, shownAt := "", time.Now()
	for more := true; more; more = wait.Pause(limited, poll) {
		err := obstacle(limited)
		if _, isHopeless := errors.AsType[hopeless](err); err == nil || isHopeless {
			return err
		}
		if limited.Err() == nil || last == nil {
			last = err
		}
		if text := health.Printable(last.Error()); text != shown && time.Since(shownAt) > quiet {
			h.say("  waiting: %s", text)
			shown, shownAt = text, time.Now()
		}
	}
	if ctx.Err() != nil {
		return errInterrupted
	}
	return fmt.Errorf("the host is not ready after %v: %w\n`journalctl -u kiln` has its log", h.Timeout, last)
}

func statusOf(ctx context.Context, cfg *config.Config) (agent.Status, error) {
	return local.Get[agent.Status](ctx, processOf(cfg), agent.TopicRoute+string(chassis.TopicStatus))
}

func (h *Host) start(ctx context.Context, cfg *config.Config) error {
	h.say("starting kiln")
	if err := startUnit(ctx); err != nil {
		return err
	}
	return h.await(ctx, func(ctx context.Context) error {
		status, err := statusOf(ctx, cfg)
		if err != nil && !isUnitRunning(ctx) && ctx.Err() == nil {
			return hopeless{errors.New("kiln has stopped, and `journalctl -u kiln` says why")}
		}
		if err != nil {
			return err
		}
		waiting := slices.IndexFunc(status.Roles, func(r health.Report) bool { return !r.Ready && !isNoChassis(r) })
		if waiting < 0 {
			return nil
		}
		if err := certificateFault(status); err != nil {
			return hopeless{err}
		}
		return errors.New(status.Roles[waiting].Role + " is not ready: " + status.Roles[waiting].Obstacle())
	})
}

func certificateFault(status agent.Status) error {
	for _, p := range status.Problems {
		if p.Subject == admission.CertificateSubject && p.Severity == health.Fault {
			return fmt.Errorf("%s: %s", p.Subject, p.Message)
		}
	}
	return nil
}

// isNoChassis is for a node that chassis-selector leaves out, which is never ready.
func isNoChassis(r health.Report) bool { return strings.Contains(r.Obstacle(), node.NoChassis) }

// awaitShare returns once the loss of another central host would lose neither data nor the authority.
func (h *Host) awaitShare(ctx context.Context, cfg *config.Config) error {
	return h.await(ctx, func(ctx context.Context) error {
		survey, err := local.Get[raft.Survey](ctx, processOf(cfg), db.ClusterRoute)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(survey.Members, func(m raft.MemberState) bool { return m.Name == survey.Self && m.Voter }) {
			return errors.New("it is catching up, and has no vote yet")
		}
		overview, err := admission.OverviewRoute.Call(ctx, processOf(cfg), struct{}{})
		if err != nil {
			return err
		}
		hasKey := slices.ContainsFunc(overview.Authorities, func(a admission.AuthoritySummary) bool {
			return a.State == admission.Signing && slices.Contains(a.Keepers, survey.Self)
		})
		if !hasKey {
			return errors.New("no other central host has given it the authority's key yet")
		}
		return nil
	})
}

func (h *Host) awaitEncryption(ctx context.Context, cfg *config.Config) error {
	return h.await(ctx, func(ctx context.Context) error {
		status, err := statusOf(ctx, cfg)
		if err == nil && !slices.ContainsFunc(status.Roles, isNoChassis) && status.Chassis != nil &&
			status.Chassis.Encryption != wireguard.On {
			return errors.New("its tunnels are not encrypted yet: see `kiln encryption status`")
		}
		return err
	})
}

// tryTunnels only warns, as the fault may be another host's. It tries again, since the others may not know this one yet.
func (h *Host) tryTunnels(ctx context.Context, cfg *config.Config) {
	const patience, pause, shown = 4 * time.Second, 200 * time.Millisecond, 3
	h.say("trying the tunnels")
	var blocked []diagnose.Finding
	for giveUp := time.Now().Add(patience); ; {
		report, _ := local.Get[diagnose.Report](ctx, processOf(cfg), agent.TopicRoute+string(chassis.TopicDiagnosis))
		blocked = slices.DeleteFunc(report.Findings, func(f diagnose.Finding) bool {
			return f.Check != diagnose.Tunnel && f.Check != diagnose.MTU
		})
		if len(blocked) == 0 || time.Now().After(giveUp) || !wait.Pause(ctx, pause) {
			break
		}
	}
	for _, f := range blocked[:min(len(blocked), shown)] {
		h.say("fault: %s: %s; %s", cfg.Name, health.Printable(f.Cause), health.Printable(f.Remedy))
	}
}

// conclude shows the faults, which keep no role from being ready.
func (h *Host) conclude(ctx context.Context, cfg *config.Config) {
	const shown = 5
	status, _ := statusOf(ctx, cfg) // it has just answered
	problems := status.Problems
	for _, role := range status.Roles {
		problems = append(problems, role.Problems...)
	}
	for _, p := range health.Sample(health.OfSeverity(problems, health.Fault), shown) {
		h.say("fault: %s: %s", health.Printable(p.Subject), health.Printable(p.Message))
	}
	if status.Raft != nil && isMember(cfg) && len(status.Raft.Members) == 2 {
		h.say("note: two central hosts are not yet safe, as the loss of either stops all changes: join a third")
	}
	if at := slices.IndexFunc(status.Roles, isNoChassis); at >= 0 {
		h.say("note: %s", status.Roles[at].Obstacle())
	}
	h.say("%s is ready", cfg.Name)
}
