package agent

import (
	"context"
	"errors"
	"log/slog"

	"kiln/agent/chassis"
	"kiln/agent/controller"
	"kiln/agent/controller/exchange"
	"kiln/agent/controller/hybrid"
	"kiln/agent/db"
	"kiln/agent/enforcement"
	"kiln/agent/health"
	"kiln/agent/northd"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/observe"
	"kiln/config"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
	"kiln/ovsdb/jsonrpc"
	"kiln/raft"
)

func (a *agent) newRole(name config.Role) (*slog.Logger, *health.Role) {
	log := a.log.With("role", string(name))
	role := health.NewRole(string(name), log)
	a.roles = append(a.roles, role)
	return log, role
}

// opener returns nil if there are no remotes and no db role.
func (a *agent) opener(remotes []string) (ovsdb.Opener, error) {
	switch {
	case len(remotes) > 0:
		return client.Following(a.log, a.tls, func() []jsonrpc.Remote { return a.centralHosts(remotes) }, remotes...)
	case a.db != nil:
		return a.db.Store.Open, nil
	}
	return nil, nil
}

func (a *agent) prepareRoles() (tasks []task, err error) {
	if a.Has(config.RoleDB) {
		log, role := a.newRole(config.RoleDB)
		a.db, err = db.Open(db.Config{
			Log: log, Health: role, RunDir: a.RunDir, Version: Version(), NBListen: a.NBListen, SBListen: a.SBListen, Schemas: a.Schemas,
			Level: a.Level, Insecure: a.Insecure, TLS: a.tls, Central: a.TLSCentral, IsDisposable: a.Zone,
			Raft: raft.Config{Log: log, Name: a.Name, Dir: a.DataDir, Addr: a.RaftAddr, Peers: a.RaftPeers, Join: a.RaftJoin, TLS: a.tls},
		})
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, a.db.Run)
		if a.tls != nil && !a.Zone {
			tasks = append(tasks, a.prepareOffice())
		}
		tasks = append(tasks, a.safeguards(log, role)...)
	}
	var nbErr, sbErr error
	a.nb, nbErr = a.opener(a.NB)
	a.sb, sbErr = a.opener(a.SB)
	home := a.sb
	err = errors.Join(nbErr, sbErr)
	if err == nil && len(a.Objects) > 0 {
		home, err = a.opener(a.Objects)
	}
	if err != nil {
		return nil, err
	}
	if a.office != nil || a.tls != nil && len(a.home()) > 0 {
		tasks = append(tasks, a.keepCertificate(home))
	}
	if a.Kubeconfig != "" && (a.Has(config.RoleController) || a.Has(config.RoleNode)) {
		cfg := kubernetes.Config{Log: a.log, Kubeconfig: a.Kubeconfig, Metrics: a.storeMetrics}
		if a.Zone {
			cfg.Zone = a.Name
		} else if !a.Has(config.RoleController) {
			cfg.OnlyNode = a.Name
		}
		store, err := kubernetes.Open(cfg)
		if err != nil {
			return nil, err
		}
		a.objects = store
		tasks = append(tasks, following(store))
	} else if a.Zone {
		store := embedded.OpenForZone(home)
		a.objects = store
		tasks = append(tasks, closing(store))
	} else if a.Kubeconfig == "" && home != nil && (a.Has(config.RoleController) || a.Has(config.RoleNode) || a.db != nil) {
		store := embedded.Open(home)
		a.objects = store
		tasks = append(tasks, closing(store))
	}
	if a.Has(config.RoleManager) {
		more, err := a.prepareManager(home)
		tasks = append(tasks, more...)
		if err != nil {
			return nil, err
		}
	}
	if a.Has(config.RoleNorthd) {
		log, role := a.newRole(config.RoleNorthd)
		control := northd.NewControl()
		tasks = append(tasks, func(ctx context.Context) error {
			return northd.Run(ctx, northd.Config{Log: log, Health: role, NB: a.nb, SB: a.sb, Control: control})
		}, a.controlNorthd(role, control))
		if !a.Zone {
			tasks = append(tasks, a.reportNorthd(role))
		}
	}
	if a.Has(config.RoleController) {
		more, err := a.prepareController()
		tasks = append(tasks, more...)
		if err != nil {
			return nil, err
		}
	}
	if a.Has(config.RoleNode) {
		tasks = append(tasks, a.prepareNode()...)
	}
	if a.Kubeconfig != "" && a.objects != nil {
		tasks = append(tasks, a.watchLeft())
	}
	isCentral := !a.Zone && (a.db != nil || a.Has(config.RoleNorthd) || a.Has(config.RoleController))
	if a.Has(config.RoleManager) && a.Kubeconfig == "" {
		tasks = append(tasks, a.answerCentre(home))
	} else if isCentral && a.sb != nil {
		tasks = append(tasks, a.answerCentre(a.sb))
	}
	return tasks, nil
}

func following(store *kubernetes.Store) task {
	return func(ctx context.Context) error { store.Run(ctx); return nil }
}

func closing(store *embedded.Store) task {
	return func(ctx context.Context) error { <-ctx.Done(); store.Close(); return nil }
}

// decides reports whether the process may be the one that writes the Subnets' status.
func (a *agent) decides() bool {
	return a.Has(config.RoleManager) || a.Has(config.RoleController) && !a.Zone
}

func (a *agent) controllerSettings() controller.Settings {
	return controller.Settings{
		ServiceCIDR: a.ServiceCIDR, Interconnect: a.Interconnect, Left: a.left(),
		Hybrid: hybrid.Settings{Labels: a.HybridSelector, CIDR: a.HybridCIDR},
	}
}

func (a *agent) controllerConfig(role config.Role) controller.Config {
	cfg := controller.Config{Host: a.Name, PodCIDR: a.PodCIDR, JoinCIDR: a.JoinCIDR, DNSServers: a.DNSServers, Manifests: func() string {
		return a.settings().Manifests
	}}
	cfg.Settings = a.controllerSettings()
	cfg.Given = a.Given
	cfg.ObservesAll = a.Observe == string(observe.All)
	cfg.Observe = a.observe
	cfg.IsHeld = a.Companion.HoldsController
	cfg.Log, cfg.Health = a.newRole(role)
	cfg.Hosts = new(enforcement.Board)
	cfg.Findings = new(controller.Findings)
	return cfg
}

func (a *agent) prepareController() (tasks []task, err error) {
	cfg := a.controllerConfig(config.RoleController)
	cfg.NB, cfg.SB, cfg.Objects = a.nb, a.sb, a.objects
	if len(a.Interconnect.Peers) > 0 {
		cfg.Exchange, err = exchange.Open(cfg.Log, a.Interconnect, filesOf(a.Config))
	}
	if a.Zone {
		cfg.Zone, a.zoneBoard = a.Name, cfg.Hosts
		tasks = append(tasks, func(ctx context.Context) error { return a.answerAudits(ctx, cfg) }, a.awaitZone(cfg.Health))
	} else if a.sb == nil {
		cfg.Health.RaiseNotice("the setting sb",
			"without it the controller does not hear the hosts, so Ready says only that it has accepted an object")
	} else {
		tasks = append(tasks, a.monitorHosts(cfg), func(ctx context.Context) error {
			chassis.Reap(ctx, cfg.Log, a.sb, cfg.Objects, cfg.Health.IsActive)
			return nil
		})
	}
	if !a.Zone {
		tasks = append(tasks, evaluate(cfg))
	}
	return append(tasks, func(ctx context.Context) error { return controller.Run(ctx, cfg) }), err
}

// prepareManager opens a store of its own, which contends with the other managers'.
func (a *agent) prepareManager(home ovsdb.Opener) (tasks []task, _ error) {
	cfg := a.controllerConfig(config.RoleManager)
	cfg.IsManager = true
	if a.Kubeconfig == "" {
		store := embedded.OpenLocked(home, controller.Lock)
		cfg.Objects = store
		tasks = []task{closing(store)}
	} else if store, err := kubernetes.Open(kubernetes.Config{Log: cfg.Log, Kubeconfig: a.Kubeconfig, Contender: a.Name}); err != nil {
		return nil, err
	} else {
		cfg.Objects = store
		tasks = []task{following(store)}
	}
	if a.objects == nil {
		a.objects = cfg.Objects
	}
	return append(tasks, a.monitorHosts(cfg), evaluate(cfg), func(ctx context.Context) error { return controller.Run(ctx, cfg) }), nil
}

func (a *agent) store() objects.Store {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.objects
}

func (a *agent) setStore(store objects.Store) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.objects = store
}
