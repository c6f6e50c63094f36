package admission

import (
	"context"
	"errors"
	"slices"
	"strings"

	"kiln/ovsdb"
	"kiln/ovsdb/trust"
)

// Recovered is what a recovery takes from a backup.
type Recovered struct {
	Removed  trust.Removed `json:"removed"`
	Trusted  []authority   `json:"trusted"`
	Recovery string        `json:"recovery"`
	// Central are the names of the central hosts.
	Central []string `json:"central"`
}

// WasRotating reports whether hosts may still have certificates of an earlier authority.
func (r Recovered) WasRotating() bool {
	return slices.ContainsFunc(r.Trusted, func(a authority) bool { return a.State == Retiring })
}

func (o *Office) recovery(b book, r Recovered) (ops []ovsdb.Op) {
	ops = slices.Concat(b.move(Signing, Retiring), b.move(Pending, Retiring), b.dropTokens())
	ops = append(ops, ovsdb.Update(admissionTable, rowID(admissionTable, ""), admissions.Recovery.Is(r.Recovery)))
	for _, a := range r.Trusted {
		for _, cert := range trust.Certificates([]byte(a.Certificate)) {
			ops = append(ops, b.putAuthority(cert, a.State, nil)...)
		}
	}
	for name, successor := range r.Removed {
		if name == o.Name {
			successor = trust.FingerprintOf(o.Identity.Own().Certificate)
		}
		ops = append(ops, b.void(name, successor)...)
	}
	return ops
}

const recoveryPrefix = "kiln-recovery1."

// newRecoveryKey seals the authorities for a key that only the operator gets.
func (o *Office) newRecoveryKey(ctx context.Context, replaces bool) (string, error) {
	const size = 32
	secret := randomBytes(size)
	key, err := kem.DeriveKeyPair(secret)
	if err != nil {
		return "", err
	}
	err = o.decide(ctx, func(b book) ([]ovsdb.Op, error) {
		if b.admission().Recovery() != "" && !replaces {
			return nil, errors.New("there is a recovery key already: --replace makes another, and only that opens later backups")
		}
		_, err := o.signer(b, Signing)
		return []ovsdb.Op{ovsdb.Update(admissionTable, rowID(admissionTable, ""), admissions.Recovery.Is(keeperOf(key)))}, err
	})
	if err == nil {
		err = o.tend(ctx)
	}
	return recoveryPrefix + tokenAlphabet.EncodeToString(secret), err
}

// Recover opens the authority in a backup of the database Kiln.
func Recover(backup *ovsdb.Snapshot, recoveryKey string) (Adoption, error) {
	text, isKey := strings.CutPrefix(strings.ToLower(strings.Join(strings.Fields(recoveryKey), "")), recoveryPrefix)
	secret, err := tokenAlphabet.DecodeString(text)
	if !isKey || err != nil {
		return Adoption{}, errors.New("that is no recovery key: expected what `kiln pki recovery-key` printed")
	}
	key, err := kem.DeriveKeyPair(secret)
	if err != nil {
		return Adoption{}, err
	}
	b := book{backup}
	terms := b.terms()
	signing, has := terms.signer()
	if !has {
		return Adoption{}, errors.New("the backup has no authority")
	}
	signer, err := unseal(signing, key)
	if errors.Is(err, errSealed) {
		err = errors.New("the backup is not sealed for that recovery key: it needs the key that was the newest when it was taken")
	}
	if err != nil {
		return Adoption{}, err
	}
	recovered := Recovered{Removed: terms.Removed, Recovery: keeperOf(key)}
	for row := range centrals.All(backup) {
		recovered.Central = append(recovered.Central, row.Name())
	}
	slices.Sort(recovered.Central)
	for _, a := range terms.Authorities {
		if a.State == Pending {
			a.State = Retiring
		}
		if a.State != Signing {
			recovered.Trusted = append(recovered.Trusted, a)
		}
	}
	secretPEM, err := signer.KeyPEM()
	return Adoption{Certificate: signing.Certificate, Key: string(secretPEM), Lifetime: terms.Lifetime, Recovered: &recovered}, err
}
