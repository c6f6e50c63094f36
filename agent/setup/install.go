package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"kiln/config"
	"kiln/ovsdb/trust"
)

var errInterrupted = errors.New("interrupted")

// clearRemains finishes the undoing of an earlier command. It returns the record of one that stands, or nil.
func (h *Host) clearRemains(ctx context.Context) (*record, error) {
	r, err := h.readRecord()
	if err != nil || r == nil || r.Stage == starting || r.Stage == finished {
		return r, err
	}
	if r.Stage == leaving {
		return nil, errors.New("a `kiln leave` has been interrupted here: run that again first")
	}
	h.say("undoing what an interrupted command has left")
	if err := h.takeBack(ctx, r); err != nil {
		return nil, err
	}
	return nil, h.read()
}

// install runs the steps of a host that has passed its checks, and takes them back if one fails.
func (h *Host) install(ctx context.Context, i *inspection, r *record, obtainFiles func() error, finish func() error) error {
	r.Before = &before{Config: contentOf(h.configFile), SystemIDFile: contentOf(systemIDFile()), SystemID: i.ovs.ExternalIDs[systemIDKey]}
	if err := h.note(r, preparing); err != nil {
		return err
	}
	err := obtainFiles()
	if err == nil {
		err = h.configure(ctx, i.cfg, r)
	}
	if err == nil {
		err = finish()
	}
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = errInterrupted
	}
	h.say("taking the steps back")
	ctx, cancel := lasting(ctx)
	defer cancel()
	if failure := h.takeBack(ctx, r); failure != nil {
		return errors.Join(err, failure)
	}
	return errors.Join(err, errors.New("the host is as it was"))
}

func (h *Host) configure(ctx context.Context, cfg *config.Config, r *record) error {
	h.say("writing %s", h.configFile)
	if err := nameChassis(ctx, cfg); err != nil {
		return fmt.Errorf("name the chassis: %w", err)
	}
	if cfg.Manifests != "" {
		if err := os.MkdirAll(cfg.Manifests, 0o755); err != nil {
			return err
		}
	}
	if err := trust.Replace(h.configFile, []byte(r.Written), 0o644); err != nil {
		return err
	}
	return h.note(r, starting)
}

// takeBack leaves everything if the cluster cannot be told, as that may count on this host's vote.
func (h *Host) takeBack(ctx context.Context, r *record) error {
	withdraw := func() error { return h.withdraw(ctx, r) }
	if r.Stage != undoing {
		if err := withdraw(); err != nil {
			return fmt.Errorf("the join cannot be taken back: %w\nrun the command again once the cluster answers, or `kiln leave`", err)
		}
	}
	return h.undo(ctx, r, withdraw)
}

// standing returns the configuration of a host that is set up, unless the flags ask for another.
func (h *Host) standing() (*config.Config, error) {
	written, err := config.ReadFile(h.configFile)
	if err != nil {
		return nil, err
	}
	for key := range h.given {
		if h.Flags.Changed(key) && !slices.Equal(written[key], h.given[key]) {
			return nil, fmt.Errorf("this host is set up already, and its setting %s is not what --%[1]s says: "+
				"edit %s, or run `kiln leave` first", key, h.configFile)
		}
	}
	cfg, err := check(h.given)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h.configFile, err)
	}
	if h.Address.IsValid() && h.Address != cfg.RaftAddr.Addr() && h.Address != cfg.EncapIP && isMember(cfg) {
		return nil, errors.New("this host is set up already, with another address: run `kiln leave` first")
	}
	return cfg, nil
}

// isSetUpByHand reports whether the file makes the host a part of some cluster.
func (h *Host) isSetUpByHand() bool {
	written, _ := config.ReadFile(h.configFile)
	return slices.ContainsFunc(ownSettings, func(key string) bool { return len(written[key]) > 0 })
}
