package admission

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"kiln/ovsdb"
	"kiln/ovsdb/trust"
)

// The lifetimes of certificates.
const (
	DefaultLifetime   = 365 * 24 * time.Hour
	AuthorityLifetime = 10 * DefaultLifetime
	shortestLifetime  = 10 * time.Second
)

// An Adoption gives a cluster its own authority.
type Adoption struct {
	// Certificate and Key are in PEM. Without them, the cluster makes an authority.
	Certificate string `json:"certificate,omitempty"`
	Key         string `json:"key,omitempty"`
	Lifetime    int64  `json:"lifetimeMs"`
	// Recovered is what a backup has beside the authority, which then replaces the present one.
	Recovered *Recovered `json:"recovered,omitempty"`
}

// CheckLifetime says why certificates cannot have a lifetime.
func CheckLifetime(lifetime time.Duration) error {
	if lifetime < shortestLifetime || lifetime > AuthorityLifetime {
		return fmt.Errorf("--cert-lifetime must be from %v to %v", shortestLifetime, AuthorityLifetime)
	}
	return nil
}

func (a Adoption) signer() (trust.Signer, error) {
	if a.Key == "" {
		return trust.NewRoot(AuthorityLifetime)
	}
	signer, err := trust.ParseSigner([]byte(a.Certificate), []byte(a.Key))
	switch {
	case err != nil:
	case !signer.Certificate.IsCA:
		err = errors.New("the certificate is not that of an authority")
	case time.Now().After(signer.Certificate.NotAfter):
		err = fmt.Errorf("the authority ended at %s", stamp(signer.Certificate.NotAfter))
	}
	return signer, err
}

// adopt does no harm if the cluster has that authority already.
func (o *Office) adopt(ctx context.Context, a Adoption) (struct{}, error) {
	signer, err := a.signer()
	if err := errors.Join(err, CheckLifetime(time.Duration(a.Lifetime)*time.Millisecond)); err != nil {
		return struct{}{}, err
	}
	own := trust.FingerprintOf(signer.Certificate)
	isOwn := func(cert *x509.Certificate) bool { return trust.FingerprintOf(cert) == own }
	err = o.decide(ctx, func(b book) ([]ovsdb.Op, error) {
		switch {
		case b.stateOf(own) == Signing:
			return nil, nil
		case b.hasAuthority() && a.Recovered == nil:
			return nil, errors.New("the cluster has its own authority already: `kiln pki rotate` replaces it")
		case a.Recovered != nil && b.data.Len(holderTable) > 1:
			return nil, errors.New("the cluster has other hosts already: recover on a host that has just run `kiln init`")
		case a.Recovered == nil && a.Key != "" && !slices.ContainsFunc(o.Identity.Authorities(), isOwn):
			return nil, errors.New("this host's tls-ca does not have that authority, so it is another cluster's")
		}
		ops, err := o.establish(b, signer, Signing)
		ops = append(ops, ovsdb.Update(admissionTable, rowID(admissionTable, ""), admissions.Lifetime.Is(a.Lifetime)))
		if a.Recovered != nil {
			return append(ops, o.recovery(b, *a.Recovered)...), err
		}
		seen := []trust.Fingerprint{own}
		for _, cert := range o.Identity.Authorities() {
			if !slices.Contains(seen, trust.FingerprintOf(cert)) {
				seen = append(seen, trust.FingerprintOf(cert))
				ops = append(ops, b.putAuthority(cert, Outside, nil)...)
			}
		}
		return ops, err
	})
	if err == nil {
		err = o.tend(ctx)
	}
	return struct{}{}, err
}

// establish records an authority, sealed for all that may have it now.
func (o *Office) establish(b book, signer trust.Signer, state State) ([]ovsdb.Op, error) {
	keepers, err := o.keepers(b)
	if err != nil {
		return nil, err
	}
	sealed, err := sealFor(keepers, signer, nil)
	return b.putAuthority(signer.Certificate, state, sealed), err
}

func (b book) putAuthority(cert *x509.Certificate, state State, sealed map[string]string) []ovsdb.Op {
	fingerprint := string(trust.FingerprintOf(cert))
	return b.put(authorityTable, fingerprint, authorities.Fingerprint.Is(fingerprint), authorities.Certificate.Is(string(trust.PEM(cert))),
		authorities.State.Is(string(state)), authorities.Sealed.Is(sealed))
}
