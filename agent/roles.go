package agent

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"

	"kiln/agent/controller"
	"kiln/agent/db"
	"kiln/agent/health"
	"kiln/agent/node"
	"kiln/agent/node/attach"
	"kiln/agent/node/hostnet"
	"kiln/agent/northd"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/kubernetes"
	"kiln/config"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
	"kiln/ovsdb/vswitch"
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
		})
	}
	if a.Has(config.RoleController) {
		cfg := controller.Config{NB: a.nb, Objects: a.objects, Host: a.Name, Manifests: a.Manifests, PodCIDR: a.PodCIDR, JoinCIDR: a.JoinCIDR, ServiceCIDR: a.ServiceCIDR}
		cfg.Log, cfg.Health = a.newRole(config.RoleController)
		tasks = append(tasks, func(ctx context.Context) error { return controller.Run(ctx, cfg) })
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

func (a *agent) prepareNode() []task {
	log, role := a.newRole(config.RoleNode)
	ovs := vswitch.New(a.OVSRunDir)
	socket, _ := filepath.Abs(filepath.Join(a.RunDir, "kiln.sock"))
	a.attacher = attach.New(attach.Config{
		Log: log, Health: role, OVS: ovs, Node: a.Name, Labels: a.NodeLabels, Host: func() (attach.Host, error) { return a.hostFor(role) },
		Installation: attach.Installation{BinDir: a.CNIBinDir, ConfDir: a.CNIConfDir, Socket: socket},
	})
	own := hostnet.Config{Health: role, OVS: ovs, Node: a.Name, Bridge: func() (string, int) { h, _ := a.hostFor(role); return h.Bridge, h.MTU() }}
	cfg := node.Config{
		Log: log, Health: role, OVS: ovs, OVSRunDir: a.OVSRunDir, DataDir: a.DataDir, SB: a.sb,
		Name: a.Name, Remote: strings.Join(a.SB, ","), EncapIP: a.EncapIP, Gateway: a.Gateway,
		Dial:      func(remotes string) (ovsdb.Opener, error) { return client.Opener(log, a.tls, remotes) },
		Companion: func(ctx context.Context, south ovsdb.Opener) { a.serveObjectsOnHost(ctx, south, own) },
		OnChassis: func(c node.Chassis) {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.chassis = &c
		},
	}
	return []task{
		func(ctx context.Context) error { ovs.Run(ctx); return nil },
		func(ctx context.Context) error { return node.Run(ctx, cfg) },
	}
}

// serveObjectsOnHost finds the objects beside the Southbound, unless their place is fixed.
func (a *agent) serveObjectsOnHost(ctx context.Context, south ovsdb.Opener, own hostnet.Config) {
	if a.store() == nil {
		store := embedded.Open(south)
		defer store.Close()
		a.setStore(store)
		defer a.setStore(nil)
	}
	var network sync.WaitGroup
	defer network.Wait()
	network.Go(func() { hostnet.Run(ctx, own, a.store()) })
	a.attacher.Run(ctx, a.store())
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

func (a *agent) hostFor(role *health.Role) (h attach.Host, err error) {
	a.mu.Lock()
	if c := a.chassis; c != nil {
		h = attach.Host{Chassis: c.Name, Bridge: c.Bridge, Userspace: c.DatapathType == "netdev"}
		h.TunnelIP, _ = netip.ParseAddr(c.EncapIPs[0])
	}
	a.mu.Unlock()
	if report := role.Report(); !report.Ready || h.Chassis == "" {
		return h, errors.New(report.Obstacle())
	}
	return h, nil
}
