package admission

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"kiln/agent/health"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/trust"
)

// An expired token stays for a while, so that its user hears why it fails.
const tokenMemory = 24 * time.Hour

// Run does the chores until ctx ends. Every central host does them, as the guard lets only one succeed.
func (o *Office) Run(ctx context.Context) {
	const pause, patience = 500 * time.Millisecond, 20 * time.Second
	defer o.kiln.Close()
	defer o.south.Close()
	for wait.Pause(ctx, pause) {
		tending, cancel := context.WithTimeout(ctx, patience)
		err := o.tend(tending)
		cancel()
		if err != nil && !errors.Is(err, errUnavailable) {
			o.refusals.Do(func() { o.Log.Warn("cannot keep the cluster's certificates in order", "cause", err) })
		}
	}
}

func (o *Office) tend(ctx context.Context) (failures error) {
	b, err := o.book()
	if err != nil || !b.hasAuthority() || !o.Members.Knows(o.Name) {
		return err
	}
	for _, chore := range []func(book) ([]ovsdb.Op, error){o.publish, o.share, o.register, o.prune, o.continueRotation} {
		failures = errors.Join(failures, o.decide(ctx, func(b book) ([]ovsdb.Op, error) {
			// A restore may have come between.
			if !b.hasAuthority() {
				return nil, nil
			}
			return chore(b)
		}))
	}
	return failures
}

// publish keeps a row for each member.
func (o *Office) publish(b book) ([]ovsdb.Op, error) {
	keeper, err := o.vault.keeper()
	if err != nil {
		return nil, err
	}
	ops := b.put(centralTable, o.Name, centrals.Name.Is(o.Name), centrals.Remote.Is(o.Remote), centrals.Keeper.Is(keeper),
		centrals.Listed.Is(o.Listed...), centrals.Partners.Is(o.Partners...))
	for row := range centrals.All(b.data) {
		if !o.Members.Knows(row.Name()) {
			ops = append(ops, ovsdb.Delete(centralTable, row.UUID()))
		}
	}
	return ops, nil
}

// keepers returns the public keys for which the authorities are to be sealed.
func (o *Office) keepers(b book) ([]string, error) {
	own, err := o.vault.keeper()
	list := []string{own, b.admission().Recovery()}
	for row := range centrals.All(b.data) {
		list = append(list, row.Keeper())
	}
	return slices.DeleteFunc(list, func(keeper string) bool { return keeper == "" }), err
}

// share seals each key that this host can open for all keepers, and for no others.
func (o *Office) share(b book) (ops []ovsdb.Op, err error) {
	keepers, err := o.keepers(b)
	if err != nil {
		return nil, err
	}
	for _, row := range b.in(Pending, Signing) {
		a := authorityOf(row)
		signer, err := o.vault.open(a)
		if errors.Is(err, errSealed) {
			continue
		}
		var sealed map[string]string
		if err == nil {
			sealed, err = sealFor(keepers, signer, a.Sealed)
		}
		if err != nil {
			return nil, err
		}
		if !maps.Equal(sealed, a.Sealed) {
			ops = append(ops, ovsdb.Update(authorityTable, row.UUID(), authorities.Sealed.Is(sealed)))
		}
	}
	return ops, nil
}

// register records the certificates of programs that make no reports, such as Neutron, so that a rotation waits for them.
func (o *Office) register(b book) (ops []ovsdb.Op, _ error) {
	done := map[string]bool{}
	for _, peer := range o.Identity.Peers() {
		holder := b.holder(peer.Name)
		isNew := holder.Row == nil || !holder.Renews() && peer.Certificate.NotBefore.UnixMilli() > holder.Issued()
		if !isNew || done[peer.Name] || b.isRemoved(peer.Name, peer.Key) {
			continue
		}
		done[peer.Name] = true
		trusts := append(holder.Trusts().Slice(), string(peer.Authority))
		fields := append(holderFields(peer.Certificate, peer.Authority), holders.Trusts.Is(trusts...))
		ops = append(ops, b.put(holderTable, peer.Name, fields...)...)
	}
	return ops, nil
}

func (o *Office) prune(b book) (ops []ovsdb.Op, _ error) {
	for row := range tokens.All(b.data) {
		if time.Since(timeOf(row.Expires())) > tokenMemory {
			ops = append(ops, ovsdb.Delete(tokenTable, row.UUID()))
		}
	}
	for row := range removals.All(b.data) {
		// A year's margin keeps a clock that jumps from bringing a certificate back.
		if row.Until() != 0 && time.Since(timeOf(row.Until())) > DefaultLifetime {
			ops = append(ops, ovsdb.Delete(removalTable, row.UUID()))
		}
	}
	for row := range holders.All(b.data) {
		// A report may have crossed the removal.
		if b.isRemoved(row.Name(), trust.Fingerprint(row.Key())) {
			ops = append(ops, ovsdb.Delete(holderTable, row.UUID()))
		}
	}
	return ops, nil
}

// Problems returns what keeps this host from signing, or a rotation from ending.
func (o *Office) Problems() (problems []health.Problem) {
	const shown = 10
	b, err := o.book()
	if err != nil || !b.hasAuthority() {
		return nil
	}
	// A host that has just joined has a row before it has the key.
	if _, err := o.signer(b, Signing); err != nil && len(b.keepersOf(Signing)) == 0 {
		problems = append(problems, health.Problem{
			Subject: "the authority", Severity: health.Fault,
			Message: "no central host can open its key, so no certificate is renewed: run `kiln pki rotate`",
		})
	}
	list := o.holdouts(b)
	for _, h := range list[:min(len(list), shown)] {
		problems = append(problems, health.Problem{
			Subject: "the new authority", Message: fmt.Sprintf("it waits for %s: %s", h.Name, h.Cause), Severity: health.Notice,
		})
	}
	return problems
}
