package admission

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"kiln/ovsdb"
	"kiln/ovsdb/trust"
)

// report records what a host has, and returns a certificate if one is due. It is no decision, as all
// hosts may report at once. The row shows the new certificate's end at once, and its authority only when the host has it.
func (o *Office) report(ctx context.Context, peer trust.Peer, trusts []trust.Fingerprint) (grant Grant, err error) {
	b, err := o.book()
	switch {
	case err != nil:
		return grant, err
	case b.isRemoved(peer.Name, peer.Key):
		return grant, fmt.Errorf("%s %w", peer.Name, trust.ErrRemoved)
	case !b.hasAuthority():
		return grant, nil
	}
	var known []string
	for _, fingerprint := range trusts {
		if b.stateOf(fingerprint) != "" {
			known = append(known, string(fingerprint))
		}
	}
	shown := *peer.Certificate
	issuer := b.stateOf(peer.Authority)
	if isDue(peer.Certificate, issuer, b.lifetime()) {
		signer, err := o.signer(b, Signing)
		if err != nil {
			return grant, err
		}
		cert, err := renewal(signer, peer.Certificate, b.lifetime())
		if err != nil {
			return grant, err
		}
		grant.Certificate = string(trust.PEM(cert))
		shown.NotAfter = cert.NotAfter
	}
	renews := issuer == Signing || issuer == Retiring || issuer == Pending
	fields := append(holderFields(&shown, peer.Authority), holders.Trusts.Is(known...), holders.Unseen.Is(false), holders.Renews.Is(renews))
	if holder := b.holder(peer.Name); holder.Key() != string(peer.Key) {
		fields = append(fields, holders.Token.Is(""))
	}
	if ops := b.put(holderTable, peer.Name, fields...); len(ops) > 0 {
		if err := o.kiln.Transact(ctx, ops...); err != nil {
			return Grant{}, fmt.Errorf("%w: %w", errUnavailable, err)
		}
	}
	return grant, nil
}

// renewal keeps the key, so that only one file changes.
func renewal(signer trust.Signer, old *x509.Certificate, lifetime time.Duration) (*x509.Certificate, error) {
	return signer.Certify(trust.NameIn(old), trust.IsMarked(old), old.PublicKey, lifetime)
}

// An Order asks for the certificate of a program that cannot renew it, such as Neutron.
type Order struct {
	Name    string `json:"name"`
	Central bool   `json:"central"`
	// Key is the public key, in PKIX.
	Key      []byte `json:"key"`
	Lifetime int64  `json:"lifetimeMs"`
}

// issue signs with the newest authority, so that a rotation need not wait for this holder again.
func (o *Office) issue(ctx context.Context, order Order) (grant Grant, err error) {
	key, err := x509.ParsePKIXPublicKey(order.Key)
	if err := errors.Join(err, CheckName(order.Name)); err != nil {
		return grant, err
	}
	err = o.decide(ctx, func(b book) ([]ovsdb.Op, error) {
		if b.holder(order.Name).Renews() {
			return nil, fmt.Errorf("%s is a host that renews its certificate itself: to replace it, use `kiln token create --for %[1]s`",
				order.Name)
		}
		state := Signing
		if len(b.in(Pending)) > 0 {
			state = Pending
		}
		signer, err := o.signer(b, state)
		if err != nil {
			return nil, err
		}
		cert, err := signer.Certify(order.Name, order.Central, key, time.Duration(order.Lifetime)*time.Millisecond)
		if err != nil {
			return nil, err
		}
		grant = Grant{Certificate: string(trust.PEM(cert)), Authorities: string(trust.PEM(b.trusted()...))}
		fields := append(holderFields(cert, trust.FingerprintOf(signer.Certificate)), holders.Trusts.Is(fingerprintsOf(b.trusted())...))
		ops := b.put(holderTable, order.Name, fields...)
		if b.removal(order.Name).Row != nil {
			ops = append(ops, b.void(order.Name, trust.FingerprintOf(cert))...)
		}
		return ops, nil
	})
	return grant, err
}
