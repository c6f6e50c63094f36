package agent

import (
	"context"
	"errors"
	"log/slog"

	"kiln/agent/chassis"
	"kiln/agent/controller"
	"kiln/agent/db"
	"kiln/agent/health"
	"kiln/agent/northd"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/kubernetes"
	"kiln/config"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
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
		return client.Opener(a.log, a.tls, remotes...)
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
			Insecure: a.Insecure, TLS: a.tls, Central: a.TLSCentral,
			Raft: raft.Config{Log: log, Name: a.Name, Dir: a.DataDir, Addr: a.RaftAddr, Peers: a.RaftPeers, TLS: a.tls},
		})
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, a.db.Run)
	}
	var nbErr, sbErr error
	a.nb, nbErr = a.opener(a.NB)
	a.sb, sbErr = a.opener(a.SB)
	home, err := a.sb, errors.Join(nbErr, sbErr)
	if err == nil && len(a.Objects) > 0 {
		home, err = a.opener(a.Objects)
	}
	if err != nil {
		return nil, err
	}
	if a.Kubeconfig != "" && (a.Has(config.RoleController) || a.Has(config.RoleNode)) {
		follow, err := a.openKubernetes()
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, follow)
	} else if home != nil && (a.Has(config.RoleController) || a.Has(config.RoleNode) || a.db != nil) {
		store := embedded.Open(home)
		a.objects = store
		tasks = append(tasks, func(ctx context.Context) error {
			<-ctx.Done()
			store.Close()
			return nil
		})
	}
	if a.Has(config.RoleNorthd) {
		log, role := a.newRole(config.RoleNorthd)
		tasks = append(tasks, func(ctx context.Context) error {
			return northd.Run(ctx, northd.Config{Log: log, Health: role, NB: a.nb, SB: a.sb})
		}, a.controlNorthd(role))
	}
	if a.Has(config.RoleController) {
		cfg := controller.Config{NB: a.nb, Objects: a.objects, Host: a.Name, PodCIDR: a.PodCIDR, JoinCIDR: a.JoinCIDR, DNSServers: a.DNSServers}
		cfg.ServiceCIDR, cfg.Hybrid = a.ServiceCIDR, controller.Hybrid{Labels: a.HybridSelector, CIDR: a.HybridCIDR}
		cfg.Log, cfg.Health = a.newRole(config.RoleController)
		cfg.Manifests = func() string { return a.settings().Manifests }
		tasks = append(tasks, func(ctx context.Context) error { return controller.Run(ctx, cfg) })
		if a.sb != nil {
			tasks = append(tasks, func(ctx context.Context) error {
				chassis.Reap(ctx, cfg.Log, a.sb, cfg.Objects, func() bool { return cfg.Health.Report().IsActive() })
				return nil
			})
		}
	}
	if a.Has(config.RoleNode) {
		tasks = append(tasks, a.prepareNode()...)
	}
	return tasks, nil
}

func (a *agent) openKubernetes() (task, error) {
	cfg := kubernetes.Config{Log: a.log, Kubeconfig: a.Kubeconfig}
	if !a.Has(config.RoleController) {
		cfg.OnlyNode = a.Name
	}
	store, err := kubernetes.Open(cfg)
	a.objects = store
	return func(ctx context.Context) error { store.Run(ctx); return nil }, err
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
