package admission

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/trust"
)

// void returns what refuses all certificates of a name, except those for the successor's key, if there is one.
func (b book) void(name string, successor trust.Fingerprint) []ovsdb.Op {
	const mostKeys = 16
	holder := b.holder(name)
	before := b.removal(name)
	keys := before.Keys().Slice()
	if holder.Row != nil && holder.Key() != string(successor) {
		keys = append(keys[:min(len(keys), mostKeys-1)], holder.Key())
	}
	// Only of a worker that came by a token does the cluster know every certificate.
	until := before.Until()
	switch {
	case holder.Row == nil:
	case holder.Token() == "" || holder.Central():
		until = 0
	case before.Row == nil || until != 0:
		until = max(until, holder.Expires())
	}
	return b.put(removalTable, name, removals.Name.Is(name), removals.Successor.Is(string(successor)), removals.Keys.Is(keys...),
		removals.Until.Is(until))
}

// A Departure says what a removal has done.
type Departure struct {
	// HadKey means that the host could open the authority's key.
	HadKey bool `json:"hadKey"`
	// Orphans counts the objects that only its manifests declared, and that stay.
	Orphans int `json:"orphans"`
}

// release removes the visitor itself. It need have no good certificate, if it has a holder's key.
func (o *Office) release(ctx context.Context, chain []*x509.Certificate, r request) error {
	refund := r.Verb == verbWithdraw
	b, err := o.book()
	if err != nil {
		return err
	}
	name := trust.NameIn(chain[0])
	key := string(trust.FingerprintOf(chain[0]))
	removal := b.removal(name)
	_, unverified := o.Identity.Verify(chain)
	// The book may be ahead of the identity.
	if b.isRemoved(name, trust.Fingerprint(key)) {
		unverified = trust.ErrRemoved
	}
	isUnfinished := removal.Keys().Has(key) && removal.Successor() == ""
	switch {
	case unverified == nil || b.holder(name).Key() == key || isUnfinished:
	case refund || errors.Is(unverified, trust.ErrRemoved):
		return nil
	default:
		return unverified
	}
	if name == o.Name {
		return fmt.Errorf("%w: another central host must remove this one", errUnavailable)
	}
	if o.isLastKeeper(b, name) {
		return fmt.Errorf("%s has the last copy of the authority's key: wait until `kiln pki status` shows it on another", name)
	}
	if stranded := o.strandedBy(b, name); len(stranded) > 0 && !r.Force && !refund && !isUnfinished {
		return fmt.Errorf("%s is the only gateway of %s: add another, or use --force", name, chassis.Some(stranded))
	}
	// This host may be leaving too, and another can then finish.
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err = o.dismiss(ctx, name, refund)
	if err != nil && !errors.Is(err, errUnavailable) {
		return fmt.Errorf("%w: %w", errUnavailable, err)
	}
	return err
}

// strandedBy matters for a host that could not drain itself, as its kiln is down.
func (o *Office) strandedBy(b book, name string) (stranded []string) {
	south := o.south.View().Data
	for c := range sb.ChassisTable.All(south) {
		if c.Name() == name {
			stranded = chassis.LoadOf(south, c).Stranded
		}
	}
	for _, s := range objects.ListOf[*objects.Subnet](embedded.ViewOf(b.data), objects.KindSubnet) {
		if s.Status.ActivateGateway == name && len(s.Spec.Gateways()) == 1 {
			stranded = append(stranded, s.Key().String())
		}
	}
	return stranded
}

func (o *Office) isLastKeeper(b book, name string) bool {
	keepers := b.keepersOf(Signing)
	return len(keepers) == 1 && keepers[0] == name
}

// A Dismissal is for a host that is gone, or no longer trusted.
type Dismissal struct {
	Name string `json:"name"`
	// Force also refuses a name that the cluster has never seen.
	Force bool `json:"force"`
}

func (o *Office) remove(ctx context.Context, d Dismissal) (Departure, error) {
	name := d.Name
	b, err := o.book()
	switch {
	case err != nil:
		return Departure{}, err
	case name == o.Name:
		return Departure{}, errors.New("that is this host: run `kiln leave` here, or remove it from another")
	case name == "" || !d.Force && !o.isTaken(b, name) && b.removal(name).Row == nil:
		return Departure{}, fmt.Errorf("the cluster has no host %q: see `kiln pki status`, or refuse that name even so with --force", name)
	}
	return o.dismiss(ctx, name, false)
}

// dismiss voids the certificate before it deletes any row, which the host would make again. Each step can be repeated.
func (o *Office) dismiss(ctx context.Context, name string, refund bool) (d Departure, err error) {
	if o.Members.Knows(name) {
		if err := o.Members.Remove(ctx, name); err != nil {
			return d, err
		}
	}
	err = o.decide(ctx, func(b book) ([]ovsdb.Op, error) {
		holder := b.holder(name)
		d.HadKey = b.hasAuthority() && (holder.Central() && holder.Renews() || b.row(centralTable, name) != nil)
		ops := append(b.void(name, ""), ovsdb.Delete(holderTable, rowID(holderTable, name)),
			ovsdb.Delete(centralTable, rowID(centralTable, name)))
		if token := b.token(holder.Token()); refund && token.Used() > 0 {
			ops = append(ops, ovsdb.Update(tokenTable, token.UUID(), tokens.Used.Is(token.Used()-1)))
		}
		return ops, nil
	})
	if err != nil {
		return d, err
	}
	o.Log.Info("removed a host", "name", name)
	store := embedded.Open(o.Open)
	defer store.Close()
	d.Orphans, err = store.Forget(ctx, name)
	if err == nil {
		err = store.DeleteNode(ctx, name)
	}
	if err == nil {
		err = o.south.Transact(ctx, chassis.Removal(name)...)
	}
	return d, err
}

// reinstate makes all certificates of a name good again.
func (o *Office) reinstate(ctx context.Context, name string) (struct{}, error) {
	return struct{}{}, o.decide(ctx, func(b book) ([]ovsdb.Op, error) {
		if b.removal(name).Row == nil {
			return nil, fmt.Errorf("no host %q has been removed", name)
		}
		return []ovsdb.Op{ovsdb.Delete(removalTable, rowID(removalTable, name))}, nil
	})
}
