package setup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"kiln/agent"
	"kiln/agent/admission"
	"kiln/agent/wait"
	"kiln/config"
	"kiln/ovsdb/trust"
)

// Join makes the host a part of the token's cluster.
func (h *Host) Join(ctx context.Context, token admission.Token, isCentral bool) error {
	unlock, err := h.lock()
	if err != nil {
		return err
	}
	defer unlock()
	r, err := h.clearRemains(ctx)
	if err != nil {
		return err
	}
	if r != nil || h.isSetUpByHand() {
		return h.rejoin(ctx, r, token, isCentral)
	}
	if _, err := h.baseSettings(); err != nil {
		return err
	}
	h.say("asking the cluster")
	own, err := trust.NewApplicant(h.name())
	if err != nil {
		return err
	}
	offer, err := look(ctx, admission.AsApplicant(own, token.Authority, token.Remotes), token, isCentral)
	if err != nil {
		return err
	}
	behind := time.Until(offer.Now)
	h.say("checking this host")
	values, err := h.joinerSettings(offer, isCentral)
	if err != nil {
		return err
	}
	i, err := h.inspect(ctx, values)
	if err != nil {
		return err
	}
	i.compare(ctx, offer, behind)
	if err := i.verdict(ctx); err != nil {
		return err
	}
	r = &record{
		Settings: values, Written: values.File("Written by `kiln join`."),
		Joining: &joining{Authority: token.Authority, Remotes: offer.Remotes, Encrypts: offer.Encrypts},
	}
	hasReplaced := false
	obtainFiles := func() error {
		hasReplaced = offer.IsKnown
		h.say("getting a certificate")
		// The key is on disk before the cluster knows it, so that the join can always be withdrawn.
		if err := own.Save(h.files()); err != nil {
			return err
		}
		return obtain(ctx, admission.AsApplicant(own, token.Authority, offer.Remotes), token, isCentral, h.files())
	}
	err = h.install(ctx, i, r, obtainFiles, func() error { return h.finishJoin(ctx, i.cfg, r) })
	if err != nil && hasReplaced {
		return fmt.Errorf("%w\nthe former host %s may have been removed by now; `kiln pki unrevoke %[2]s` lets a worker come back", err,
			h.name())
	}
	return err
}

// persist asks again for as long as an election takes.
func persist(ctx context.Context, ask func() error) error {
	const patience, pause = 8 * time.Second, 500 * time.Millisecond
	giveUp := time.Now().Add(patience)
	for {
		err := ask()
		if !admission.IsPassing(err) || time.Now().After(giveUp) || !wait.Pause(ctx, pause) {
			return err
		}
	}
}

func look(ctx context.Context, v admission.Visitor, token admission.Token, isCentral bool) (offer admission.Offer, err error) {
	err = persist(ctx, func() error {
		offer, err = v.Look(ctx, token, isCentral)
		return err
	})
	if ctx.Err() != nil {
		return offer, errInterrupted
	}
	if admission.IsPassing(err) && !admission.WasAnswered(err) {
		err = fmt.Errorf("%w\ncheck that kiln runs there, and that a firewall lets this host reach that TCP port; "+
			"if those hosts have left, make a new token", err)
	}
	return offer, err
}

func obtain(ctx context.Context, v admission.Visitor, token admission.Token, isCentral bool, files trust.Files) error {
	var grant admission.Grant
	err := persist(ctx, func() (err error) {
		grant, err = v.Join(ctx, token, isCentral)
		return err
	})
	if err != nil {
		return err
	}
	if err := trust.Replace(files.CA, []byte(grant.Authorities), 0o644); err != nil {
		return err
	}
	return trust.Replace(files.Cert, []byte(grant.Certificate), 0o644)
}

func (h *Host) finishJoin(ctx context.Context, cfg *config.Config, r *record) error {
	if err := h.start(ctx, cfg); err != nil {
		return err
	}
	if isMember(cfg) {
		h.say("getting a vote, and the authority's key")
		if err := h.awaitShare(ctx, cfg); err != nil {
			return err
		}
	}
	isNew := r != nil && r.Stage == starting && r.Joining != nil
	if isNew && r.Joining.Encrypts {
		if err := h.awaitEncryption(ctx, cfg); err != nil {
			return err
		}
	}
	if isNew && cfg.Has(config.RoleNode) {
		h.tryTunnels(ctx, cfg)
	}
	h.conclude(ctx, cfg)
	if !isNew {
		return nil
	}
	return h.note(r, finished)
}

// withdraw has nothing to do for a host whose key the cluster cannot have seen.
func (h *Host) withdraw(ctx context.Context, r *record) error {
	own, err := trust.LoadSigner(h.files())
	if r.Joining == nil || err != nil {
		return nil
	}
	return persist(ctx, func() error { return admission.AsApplicant(own, r.Joining.Authority, r.Joining.Remotes).Withdraw(ctx) })
}

// redirect is for a worker that was away while the central hosts were replaced. TLS checks whoever answers at the addresses.
func (h *Host) redirect(ctx context.Context, cfg *config.Config, token admission.Token) error {
	terms, _ := admission.ReadTerms(cfg.DataDir) // what cannot be read comes from the cluster again
	known := slices.Concat(terms.Remotes, cfg.SB, cfg.Objects)
	unknown := slices.DeleteFunc(slices.Clone(token.Remotes), func(remote string) bool { return slices.Contains(known, remote) })
	if status, _ := statusOf(ctx, cfg); status.Ready || isMember(cfg) || len(unknown) == 0 {
		return nil
	}
	h.say("taking the central hosts' addresses from the token")
	if _, err := systemctl(ctx, "stop"); err != nil {
		return err
	}
	return errors.Join(admission.Redirect(cfg.DataDir, append(terms.Remotes, unknown...)), startUnit(ctx))
}

// rejoin is for a host that is set up. It uses the token only if the host's certificate is no longer good.
func (h *Host) rejoin(ctx context.Context, r *record, token admission.Token, isCentral bool) error {
	cfg, err := h.standing()
	switch {
	case err != nil:
		return err
	case cfg.TLSCert == "":
		return fmt.Errorf("this host has been set up by hand, in %s: run `kiln leave` first", h.configFile)
	case isCentral && !isMember(cfg):
		return errors.New("this host is a worker: to make it a central one, run `kiln leave` first")
	}
	identity, err := agent.LoadTLS(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return fmt.Errorf("%w\nthe host's files are damaged: run `kiln leave --force`, "+
			"and join with a token from `kiln token create --for %s`", err, cfg.Name)
	}
	if self, err := identity.Self(); err == nil && self.Authority == token.Authority {
		h.say("this host has joined already, and keeps its settings")
		if err := h.redirect(ctx, cfg, token); err != nil {
			return err
		}
		return h.finishJoin(ctx, cfg, r)
	}
	h.say("asking the cluster")
	visitor := admission.AsApplicant(identity.Own(), token.Authority, token.Remotes)
	offer, err := look(ctx, visitor, token, isMember(cfg))
	if err != nil {
		return err
	}
	if !offer.IsKnown {
		return errors.New("this host is set up, but the token's cluster does not know it: run `kiln leave` first")
	}
	if behind := time.Until(offer.Now).Abs(); behind > time.Hour {
		return fmt.Errorf("this host's clock differs from %s's by %v: on the one that is wrong, %s", offer.Name, behind.Round(time.Second),
			clockRemedy)
	}
	h.say("getting a certificate")
	// The running kiln would write its own idea of the authorities.
	if _, err := systemctl(ctx, "stop"); err != nil {
		return err
	}
	err = obtain(ctx, visitor, token, isMember(cfg), identity.Files())
	if err == nil {
		err = admission.Redirect(cfg.DataDir, offer.Remotes)
	}
	if err != nil {
		ctx, cancel := lasting(ctx)
		defer cancel()
		return errors.Join(err, startUnit(ctx))
	}
	return h.finishJoin(ctx, cfg, r)
}
