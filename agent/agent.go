// Package agent is the process: it starts the chosen roles, tracks their health,
// and stops them in order.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/admission"
	"kiln/agent/backup"
	"kiln/agent/db"
	"kiln/agent/enforcement"
	"kiln/agent/health"
	"kiln/agent/node"
	"kiln/agent/objects"
	"kiln/config"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/trust"
)

// Process is what the roles have of the program that runs them.
type Process struct {
	Log *slog.Logger
	// Level is that of Log. A reload sets it, from what Load returns.
	Level *slog.LevelVar
	Load  func() (*config.Config, error)
	// Companion is zero outside a Pod.
	Companion Companion
}

type agent struct {
	// Config is as it was at the start, and live as of the last reload.
	*config.Config
	Process
	live      atomic.Pointer[config.Config]
	reloading sync.Mutex
	stop      func()

	log   *slog.Logger
	roles []*health.Role
	// tls is nil without certificates.
	tls    *trust.Identity
	keeper *admission.Keeper
	// office needs the role db too.
	office *admission.Office
	// Each is nil without its role.
	db   *db.DB
	node *nodeRole
	// zoneBoard is that of a zone's controller.
	zoneBoard *enforcement.Board
	// backups is nil unless they are scheduled.
	backups *backup.Schedule

	nb, sb       ovsdb.Opener
	storeMetrics *prometheus.Registry

	chassis  atomic.Pointer[node.Chassis]
	hadNode  atomic.Bool
	wasReady atomic.Bool

	mu       sync.Mutex
	objects  objects.Store
	problems []health.Problem
}

// A task runs until its context ends. Its error ends the process.
type task func(ctx context.Context) error

// Run runs the roles until ctx ends or one of them cannot go on.
func Run(ctx context.Context, cfg *config.Config, process Process) error {
	log := process.Log
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := os.MkdirAll(cfg.RunDir, 0o755); err != nil {
		return fmt.Errorf("run-dir: %w", err)
	}
	identity, err := LoadTLS(cfg, log)
	if err != nil {
		return err
	}
	if !cfg.Zone && (cfg.Has(config.RoleDB) || cfg.Has(config.RoleNorthd)) {
		paceCollector(ctx, centralRoom)
	} else {
		paceCollector(ctx, nodeRoom)
	}
	a := &agent{Config: cfg, Process: process, stop: stop, log: log, tls: identity, storeMetrics: prometheus.NewRegistry()}
	if identity != nil {
		a.keeper = admission.NewKeeper(log, identity, cfg.DataDir)
	}
	a.live.Store(cfg)
	reloads := a.onHangup()
	listeners, err := a.listen()
	if err != nil {
		return err
	}
	defer listeners.close()
	tasks, err := a.prepareRoles()
	if err != nil {
		return err
	}
	forLaptops, err := a.prepareRemote()
	if err != nil {
		return err
	}
	log.Info("starting", "name", cfg.Name, "roles", cfg.Roles, "version", Version())
	// Not when the roles are ready: a cluster's hosts must be able to boot in any order.
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	defer log.Info("stopped")
	return runInOrder(ctx, slices.Concat(tasks, a.prepareCompanion(), a.serve(listeners), forLaptops, []task{reloads, a.feedWatchdog}))
}

// runInOrder starts all tasks, and stops each only after those that follow it.
func runInOrder(ctx context.Context, tasks []task) (failures error) {
	failed := make(chan struct{}, 1)
	var stops []func() error
	for _, run := range tasks {
		running, cancel := context.WithCancel(context.WithoutCancel(ctx))
		result := make(chan error, 1)
		go func() {
			result <- run(running)
			ovsdb.Wake(failed)
		}()
		stops = append(stops, func() error { cancel(); return <-result })
	}
	select {
	case <-ctx.Done():
	case <-failed:
	}
	for _, stop := range slices.Backward(stops) {
		failures = errors.Join(failures, stop())
	}
	return failures
}

// LoadTLS returns the host's identity, or nil if it has no certificate.
func LoadTLS(cfg *config.Config, log *slog.Logger) (*trust.Identity, error) {
	if cfg.TLSCert == "" {
		return nil, nil
	}
	return trust.Load(log, filesOf(cfg), cfg.TLSCentral)
}

func filesOf(cfg *config.Config) trust.Files {
	return trust.Files{Cert: cfg.TLSCert, Key: cfg.TLSKey, CA: cfg.TLSCA}
}

// Addresses implements config.Addresses.
type Addresses struct{}

// Remote implements config.Addresses.
func (Addresses) Remote(text string) (config.Address, error) {
	remote, err := jsonrpc.ParseRemote(text)
	return config.Address{TLS: remote.TLS()}, err
}

// Listener implements config.Addresses.
func (Addresses) Listener(text string) (config.Address, error) {
	endpoint, err := jsonrpc.ParseEndpoint(text)
	return config.Address{TLS: endpoint.TLS, Exposed: err == nil && endpoint.IsExposed()}, err
}
