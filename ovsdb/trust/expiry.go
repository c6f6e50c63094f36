package trust

import (
	"crypto/x509"
	"errors"
	"maps"
	"time"
)

// mostExpired bounds the peers that an Identity remembers for their expired certificates.
const mostExpired = 100

// Validity is when the certificates that an Identity deals with end.
type Validity struct {
	// Name is the one in the host's own certificate.
	Name           string
	Own, Authority time.Time
	// Refused holds the peers whose last handshake failed only because their certificate had ended.
	Refused map[string]time.Time
}

// Validity describes the files as they are now.
func (id *Identity) Validity() Validity {
	id.refresh()
	id.mu.Lock()
	defer id.mu.Unlock()
	v := Validity{Name: NameIn(id.own.Leaf), Own: id.own.Leaf.NotAfter, Refused: maps.Clone(id.expired)}
	for _, cert := range id.authorities {
		if cert.NotAfter.After(v.Authority) {
			v.Authority = cert.NotAfter
		}
	}
	return v
}

// noteExpiry believes the name in a refused certificate only if that was once good.
func (id *Identity) noteExpiry(cert *x509.Certificate, options x509.VerifyOptions, refusal error) {
	invalid, _ := errors.AsType[x509.CertificateInvalidError](refusal)
	id.mu.Lock()
	defer id.mu.Unlock()
	if refusal == nil {
		delete(id.expired, NameIn(cert))
	} else {
		options.CurrentTime = cert.NotAfter
		if invalid.Reason == x509.Expired && cert.NotAfter.Before(time.Now()) && len(id.expired) < mostExpired {
			if _, err := cert.Verify(options); err == nil {
				id.expired[NameIn(cert)] = cert.NotAfter
			}
		}
	}
}
