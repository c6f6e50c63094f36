package admission

import (
	"context"
	"errors"
	"slices"
	"time"

	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/trust"
)

// A Rotation asks for a new authority.
type Rotation struct {
	// All also retires the outside authorities.
	All bool `json:"all"`
}

// A Holdout is someone for whom a rotation waits.
type Holdout struct {
	Name  string `json:"name"`
	Cause string `json:"cause"`
}

func (b book) isRotating() bool { return len(b.in(Pending, Retiring)) > 0 }

// rotate does nothing while one is under way.
func (o *Office) rotate(ctx context.Context, r Rotation) (struct{}, error) {
	return struct{}{}, o.decide(ctx, func(b book) ([]ovsdb.Op, error) {
		if !b.hasAuthority() {
			return nil, errNoAuthority
		}
		var ops []ovsdb.Op
		if r.All {
			ops = b.move(Outside, Retiring)
		}
		if b.isRotating() {
			return ops, nil
		}
		begun, err := o.beginRotation(b)
		return append(ops, begun...), err
	})
}

func (o *Office) beginRotation(b book) ([]ovsdb.Op, error) {
	signer, err := trust.NewRoot(AuthorityLifetime)
	if err != nil {
		return nil, err
	}
	return o.establish(b, signer, Pending)
}

// advance takes a rotation from a state to the next, whoever holds out.
func (o *Office) advance(ctx context.Context, from State) (struct{}, error) {
	return struct{}{}, o.decide(ctx, func(b book) ([]ovsdb.Op, error) {
		if b.stage() != from {
			return nil, nil
		}
		if _, err := o.signer(b, Pending); from == Pending && err != nil {
			return nil, errors.New("this host does not have the new authority's key: run this on one that `kiln pki status` names")
		}
		return b.nextStage(), nil
	})
}

// stage is Pending or Retiring during a rotation, and otherwise Signing.
func (b book) stage() State {
	switch {
	case len(b.in(Pending)) > 0:
		return Pending
	case len(b.in(Retiring)) > 0:
		return Retiring
	}
	return Signing
}

func (b book) nextStage() []ovsdb.Op {
	if b.stage() == Pending {
		// They name the old authority.
		return slices.Concat(b.move(Signing, Retiring), b.move(Pending, Signing), b.dropTokens())
	}
	return b.move(Retiring, Retired)
}

func (b book) move(from, to State) (ops []ovsdb.Op) {
	fields := []ovsdb.Field{authorities.State.Is(string(to))}
	if to != Signing {
		fields = append(fields, authorities.Sealed.Is(nil))
	}
	for _, row := range b.in(from) {
		ops = append(ops, ovsdb.Update(authorityTable, row.UUID(), fields...))
	}
	return ops
}

func (b book) dropTokens() []ovsdb.Op { return []ovsdb.Op{ovsdb.DeleteWhere(tokenTable)} }

// keepersOf names the central hosts that can open the authority in a state.
func (b book) keepersOf(state State) (names []string) {
	for _, a := range b.in(state) {
		for row := range centrals.All(b.data) {
			if a.Sealed().Get(row.Keeper()) != "" {
				names = append(names, row.Name())
			}
		}
	}
	slices.Sort(names)
	return names
}

// holdouts returns all that the next stage would cut off.
func (o *Office) holdouts(b book) (list []Holdout) {
	stage := b.stage()
	if stage == Signing {
		return nil
	}
	const byHand = "give it new files from `kiln pki issue`"
	for row := range holders.All(b.data) {
		lacksTrust := stage == Pending && !row.Trusts().Has(b.in(Pending)[0].Fingerprint())
		lacksCertificate := stage == Retiring && b.stateOf(trust.Fingerprint(row.Authority())) == Retiring
		// A member renews its own, however late.
		hasEnded := time.Now().After(timeOf(row.Expires())) && !o.Members.Knows(row.Name())
		switch {
		case !lacksTrust && !lacksCertificate || hasEnded:
		case row.Renews():
			list = append(list, Holdout{Name: row.Name(), Cause: "it has not followed yet: see `kiln status` there"})
		default:
			list = append(list, Holdout{Name: row.Name(), Cause: "it does not renew its certificate itself: " + byHand})
		}
	}
	for c := range sb.ChassisTable.All(o.south.View().Data) {
		if b.holder(c.Name()).Row == nil && !ovsdb.IsTrue(c.OtherConfig().Get("is-remote")) {
			list = append(list, Holdout{Name: c.Name(), Cause: "the chassis has shown no certificate: start it, or " + byHand})
		}
	}
	for row := range centrals.All(b.data) {
		for partner := range row.Partners().All() {
			if stage == Pending {
				list = append(list, Holdout{Name: partner, Cause: "give that cluster this one's new tls-ca file, and then use --force"})
			}
		}
	}
	return slices.Compact(sortedBy(list, func(h Holdout) string { return h.Name }))
}

// continueRotation also begins one when the authority has a fifth of its life left.
func (o *Office) continueRotation(b book) ([]ovsdb.Op, error) {
	const part = 5
	if b.isRotating() {
		if len(o.holdouts(b)) > 0 || b.stage() == Pending && len(b.keepersOf(Pending)) == 0 {
			return nil, nil
		}
		return b.nextStage(), nil
	}
	for _, cert := range trust.Certificates([]byte(b.in(Signing)[0].Certificate())) {
		if time.Until(cert.NotAfter) < cert.NotAfter.Sub(cert.NotBefore)/part {
			return o.beginRotation(b)
		}
	}
	return nil, nil
}
