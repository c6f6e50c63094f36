package setup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"

	"kiln/agent"
	"kiln/agent/admission"
	"kiln/agent/chassis"
	"kiln/agent/uninstall"
	"kiln/config"
	"kiln/ovsdb/jsonrpc"
	"kiln/raft"
)

// A Departure is what `kiln leave` is asked for.
type Departure struct {
	// Force goes on in spite of workloads, and of gateway ports that cannot move. A worker then needs no answer from the cluster.
	Force bool
	// Destroy goes on although the database's last copy, or the quorum, may be lost.
	Destroy bool
	// Drain moves a chassis's gateway ports away, and returns what lets them come back.
	Drain func(chassis string) (undrain func(), err error)
}

// Leave takes the host out of its cluster, and undoes what kiln has done to it.
func (h *Host) Leave(ctx context.Context, d Departure) error {
	unlock, err := h.lock()
	if err != nil {
		return err
	}
	defer unlock()
	r, err := h.readRecord()
	if err != nil {
		return err
	}
	if r != nil && (r.Stage == preparing || r.Stage == undoing) {
		h.say("undoing what an interrupted command has left")
		if d.Force || d.Destroy {
			return h.undo(ctx, r, func() error { return h.withdraw(ctx, r) })
		}
		return h.takeBack(ctx, r)
	}
	if r == nil {
		r = new(record)
	}
	r.Settings = h.given
	preset(r.Settings, "role", "all")
	cfg, err := check(r.Settings)
	if err != nil {
		return fmt.Errorf("%s: %w", h.configFile, err)
	}
	traces, _ := uninstall.Traces(ctx, cfg) // undo says what cannot be read
	if r.Before == nil && len(traces) == 0 && !h.isSetUpByHand() && !raft.HasData(cfg.DataDir) && !isUnitRunning(ctx) {
		h.say("kiln has done nothing to this host")
		return nil
	}
	again, err := h.takeLeave(ctx, cfg, r, d)
	if err != nil {
		return err
	}
	ctx, cancel := lasting(ctx)
	defer cancel()
	if err := h.undo(ctx, r, func() error { return again(ctx) }); err != nil {
		return err
	}
	if entries, _ := os.ReadDir(cfg.Manifests); len(entries) > 0 {
		h.say("kept %s; objects that no other host declares stay in the cluster until `kiln delete`", cfg.Manifests)
	}
	h.say("%s has left", cfg.Name)
	return nil
}

var errLastCopy = errors.New("this host has the last copy of the database: join another central host first, " +
	"or end the cluster with --destroy")

// takeLeave returns what removes the rows that the host writes until it stops.
func (h *Host) takeLeave(ctx context.Context, cfg *config.Config, r *record, d Departure) (again func(context.Context) error, err error) {
	again = func(context.Context) error { return nil }
	status, _ := statusOf(ctx, cfg) // a host whose kiln is down can leave too
	remotes, isAlone := otherCentralHosts(cfg, status)
	hasData := isMember(cfg) && raft.HasData(cfg.DataDir)
	if hasData && isAlone && !d.Destroy {
		return nil, errLastCopy
	}
	if err := refuseWorkloads(ctx, cfg); err != nil && !d.Force {
		return nil, err
	}
	if isAlone {
		return again, nil
	}
	undrain := func() {}
	if r.Stage != leaving && status.Ready && certificateFault(status) == nil && status.Chassis != nil && !cfg.Zone {
		h.say("draining")
		undo, err := d.Drain(status.Chassis.Name)
		switch {
		case err == nil:
			undrain = undo
		case !d.Force:
			return nil, fmt.Errorf("%w\nthis host stays, as it cannot be drained; --force goes on without that", err)
		default:
			h.say("ignored: %v", err)
		}
	}
	former := r.Stage
	if err := h.note(r, leaving); err != nil {
		undrain()
		return nil, err
	}
	h.say("leaving the cluster")
	tell, err := farewell(cfg, remotes, d.Force)
	if err == nil {
		err = persist(ctx, func() error { return tell(ctx) })
	}
	switch {
	case err == nil:
		return tell, nil
	case ctx.Err() == nil && (d.Destroy || d.Force && !hasData):
		h.say("ignored: %v\nthe cluster has not let this host go: run `kiln remove %s` on a central host", err, cfg.Name)
		return again, nil
	}
	// Without a refusal, the cluster may have let the host go.
	if ctx.Err() != nil {
		return nil, errors.New("interrupted: run `kiln leave` again")
	}
	undrain()
	err = errors.Join(err, h.stay(r, former))
	status, _ = statusOf(ctx, cfg)
	if _, isAlone := otherCentralHosts(cfg, status); hasData && isAlone {
		return nil, errLastCopy // the other has left meanwhile
	}
	if hasData {
		return nil, fmt.Errorf("%w\nthis host stays, as the cluster may need its vote and its data; --destroy deletes them even so", err)
	}
	return nil, fmt.Errorf("%w\nthis host stays; --force undoes it without the cluster", err)
}

// stay takes the note of a leave back. A host that was set up by hand had no record.
func (h *Host) stay(r *record, former stage) error {
	if r.Before == nil {
		return os.Remove(h.path(recordFile))
	}
	if former == leaving {
		former = finished
	}
	return h.note(r, former)
}

func refuseWorkloads(ctx context.Context, cfg *config.Config) error {
	if !cfg.Has(config.RoleNode) {
		return nil
	}
	names, err := uninstall.Workloads(ctx, cfg)
	if err == nil && len(names) > 0 {
		err = fmt.Errorf("workloads would lose their network: %s; stop or move them, or use --force", chassis.Some(names))
	}
	return err
}

// otherCentralHosts takes them from all that knows any. A host is alone if nothing shows that there is another.
func otherCentralHosts(cfg *config.Config, status agent.Status) (remotes []string, isAlone bool) {
	terms, _ := admission.ReadTerms(cfg.DataDir) // the settings may still know some
	remotes = slices.Concat(terms.Remotes, cfg.SB, cfg.Objects)
	if !isMember(cfg) {
		return remotes, len(remotes) == 0
	}
	members := slices.Clone(cfg.RaftJoin)
	for _, address := range cfg.RaftPeers {
		members = append(members, address)
	}
	if status.Raft != nil && len(status.Raft.Members) > 0 {
		members = nil
		for _, text := range status.Raft.Members {
			address, _ := netip.ParseAddrPort(text)
			members = append(members, address)
		}
		if _, isIn := status.Raft.Members[cfg.Name]; isIn && len(members) == 1 {
			return nil, true
		}
	}
	// A cluster without an authority of its own announces no listeners, but its hosts are commonly alike.
	for _, text := range cfg.SBListen {
		endpoint, _ := jsonrpc.ParseEndpoint(text)
		for _, m := range members {
			if endpoint.TLS && len(terms.Remotes) == 0 {
				remotes = append(remotes, "ssl:"+netip.AddrPortFrom(m.Addr(), endpoint.TCP.Port()).String())
			}
		}
	}
	remotes = slices.DeleteFunc(remotes, func(text string) bool { return addressOf(text).Addr() == cfg.RaftAddr.Addr() })
	hasPeers := slices.ContainsFunc(members, func(m netip.AddrPort) bool { return m != cfg.RaftAddr })
	return remotes, len(remotes) == 0 && !hasPeers
}

func farewell(cfg *config.Config, remotes []string, force bool) (func(context.Context) error, error) {
	remotes = slices.DeleteFunc(remotes, func(text string) bool { return !strings.HasPrefix(text, "ssl:") })
	if len(remotes) == 0 || cfg.TLSCert == "" {
		return nil, errors.New("no other central host is known to listen with TLS, so none can be told: " +
			"use `kiln chassis delete` and `kiln cluster remove` there")
	}
	identity, err := agent.LoadTLS(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return admission.AsHost(identity, remotes).Leave(ctx, force) }, nil
}
