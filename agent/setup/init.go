package setup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"kiln/agent/admission"
	"kiln/config"
	"kiln/config/textfile"
	"kiln/datapath/wireguard"
	"kiln/ovsdb/trust"
	"kiln/raft"
)

// A Founding is what `kiln init` is asked for.
type Founding struct {
	// Lifetime is that of the hosts' certificates.
	Lifetime time.Duration
	InClear  bool
	// Encrypt turns encryption on in the running cluster.
	Encrypt func() error
}

// Init makes the host a cluster of one.
func (h *Host) Init(ctx context.Context, f Founding) error {
	if err := admission.CheckLifetime(f.Lifetime); err != nil {
		return err
	}
	unlock, err := h.lock()
	if err != nil {
		return err
	}
	defer unlock()
	r, err := h.clearRemains(ctx)
	switch {
	case err != nil:
		return err
	case r != nil && r.Founding == nil:
		return errors.New("this host has joined a cluster: run `kiln leave` before it founds another")
	case r != nil:
		return h.resumeInit(ctx, r, f)
	case h.isSetUpByHand():
		return fmt.Errorf("this host has been set up by hand, in %s: `kiln pki adopt` gives its cluster tokens, and `kiln leave` undoes it",
			h.configFile)
	}
	h.say("checking this host")
	values, err := h.founderSettings()
	if err != nil {
		return err
	}
	i, err := h.inspect(ctx, values)
	if err != nil {
		return err
	}
	i.checkOwnClock()
	i.checkMTU("", 0)
	i.checkNetworks()
	encrypts := i.willEncrypt(f)
	if err := i.verdict(ctx); err != nil {
		return err
	}
	r = &record{
		Settings: values, Written: values.File("Written by `kiln init`."),
		Founding: &founding{Lifetime: f.Lifetime.Milliseconds(), Encrypts: encrypts},
	}
	err = h.install(ctx, i, r, func() error { return h.found(i.cfg, f.Lifetime) }, func() error { return h.finishInit(ctx, i.cfg, r, f) })
	if err != nil {
		return err
	}
	return h.invite(ctx, i.cfg)
}

func (i *inspection) willEncrypt(f Founding) bool {
	const later = "`kiln encryption on` turns it on later"
	cause := i.whyInClear()
	switch {
	case f.InClear:
		i.say("note: the tunnels will not be encrypted; %s", later)
	case cause != nil:
		i.say("note: the tunnels will NOT be encrypted: %v; %s", cause, later)
	default:
		i.checkUDP(wireguard.Port, "encryption")
		return true
	}
	return false
}

func (h *Host) found(cfg *config.Config, lifetime time.Duration) error {
	h.say("making the database and the certificate authority")
	err := raft.Found(raft.Config{Log: slog.New(slog.DiscardHandler), Name: cfg.Name, Dir: cfg.DataDir, Addr: cfg.RaftAddr})
	if err != nil {
		return err
	}
	root, err := trust.NewRoot(admission.AuthorityLifetime)
	if err != nil {
		return err
	}
	own, err := root.NewHost(cfg.Name, true, lifetime)
	if err != nil {
		return err
	}
	return errors.Join(root.Save(h.authorityFiles()), own.Save(h.files()))
}

func (h *Host) resumeInit(ctx context.Context, r *record, f Founding) error {
	cfg, err := h.standing()
	if err != nil {
		return err
	}
	if r.Stage != finished {
		h.say("going on with an interrupted `kiln init`")
		if err := h.finishInit(ctx, cfg, r, f); err != nil {
			return errors.Join(err, errors.New("run `kiln init` again, or `kiln leave --destroy` to undo it"))
		}
		return h.invite(ctx, cfg)
	}
	h.say("this host has founded its cluster already, and keeps its settings")
	if err := h.start(ctx, cfg); err != nil {
		return err
	}
	h.conclude(ctx, cfg)
	h.say("`kiln token create` makes a token for a worker, and with --central for a central host")
	return nil
}

func (h *Host) finishInit(ctx context.Context, cfg *config.Config, r *record, f Founding) error {
	if err := h.start(ctx, cfg); err != nil {
		return err
	}
	if err := h.handOverAuthority(ctx, cfg, r.Founding.Lifetime); err != nil {
		return err
	}
	if r.Founding.Encrypts {
		h.say("encrypting the tunnels")
		if err := f.Encrypt(); err != nil {
			return err
		}
		if err := h.awaitEncryption(ctx, cfg); err != nil {
			return err
		}
	}
	h.conclude(ctx, cfg)
	return h.note(r, finished)
}

func (h *Host) handOverAuthority(ctx context.Context, cfg *config.Config, lifetime int64) error {
	files := h.authorityFiles()
	if key := contentOf(files.Key); key != nil {
		h.say("sealing the authority's key into the database")
		cert, err := textfile.Read(files.Cert)
		if err != nil {
			return err
		}
		adoption := admission.Adoption{Certificate: string(cert), Key: *key, Lifetime: lifetime}
		if _, err := admission.AdoptRoute.Call(ctx, processOf(cfg), adoption); err != nil {
			return err
		}
	}
	if err := h.awaitShare(ctx, cfg); err != nil {
		return err
	}
	return os.RemoveAll(files.Key)
}

func (h *Host) invite(ctx context.Context, cfg *config.Config) error {
	ttl := admission.DefaultTTL.Milliseconds()
	central, err := admission.InviteRoute.Call(ctx, processOf(cfg), admission.Invitation{Central: true, Uses: 2, TTL: ttl})
	if err != nil {
		return err
	}
	worker, err := admission.InviteRoute.Call(ctx, processOf(cfg), admission.Invitation{Uses: 1, TTL: ttl})
	if err != nil {
		return err
	}
	h.say("\nTo replicate the database, run this on two more hosts within an hour:\n\n  kiln join --central %s", central.Token)
	h.say("\nTo add a worker, run this on it. `kiln token create` makes more tokens:\n\n  kiln join %s", worker.Token)
	return nil
}
