package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
	"kiln/config"
)

// checkManifests returns the faults of a directory's files.
func checkManifests(dir string) (faults error) {
	var source objects.Source
	if dir != "" {
		for _, fault := range manifest.Read(dir).Parse(&source) {
			faults = errors.Join(faults, fmt.Errorf("%s: %s", fault.Place(), fault.Message))
		}
	}
	return faults
}

// reload puts in force those settings that can change, or none of them.
func (a *agent) reload() (needRestart []string, err error) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	fresh, err := a.Load()
	if err == nil && a.tls != nil && fresh.TLSCert != "" {
		err = a.tls.Use(filesOf(fresh))
	}
	var problems []health.Problem
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.problems = problems
	}()
	if err != nil {
		a.log.Error("the settings cannot be reloaded, so the old ones stay in force", "cause", err)
		err = fmt.Errorf("the old settings stay in force: %w", err)
		// It changes no packet, and whoever asked for it gets the error.
		problems = []health.Problem{
			{Subject: "the last reload", Message: strings.ReplaceAll(err.Error(), "\n", "; "), Severity: health.Notice},
		}
		return nil, err
	}
	a.live.Store(fresh)
	a.Level.Set(fresh.LogLevel)
	a.log.Info("reloaded the settings")
	needRestart = fresh.NeedRestart(a.Config)
	if len(needRestart) > 0 {
		a.log.Warn("some changes take effect only at the next start", "settings", needRestart)
		problems = []health.Problem{{
			Subject: strings.Join(needRestart, ", "), Message: "the change takes effect only at the next start", Severity: health.Notice,
		}}
	}
	// The controller watches its directory by itself. This is for who asked.
	if faults := checkManifests(fresh.Manifests); faults != nil {
		err = fmt.Errorf("the settings are reloaded, but what these manifests declared before stays in force:\n%w", faults)
	}
	return needRestart, err
}

// settings returns those of the last reload. Only the ones that can change may be taken from it.
func (a *agent) settings() *config.Config { return a.live.Load() }

// onHangup starts to catch SIGHUP at once, as that would end the process.
func (a *agent) onHangup() task {
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	return func(ctx context.Context) error {
		for {
			select {
			case <-hangup:
				_, _ = a.reload() // it logs its faults
			case <-ctx.Done():
				return nil
			}
		}
	}
}
