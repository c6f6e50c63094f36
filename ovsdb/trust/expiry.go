package trust

import (
	"crypto/x509"
	"encoding/pem"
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
	id.config()
	id.mu.Lock()
	defer id.mu.Unlock()
	return Validity{Name: nameIn(id.own.Leaf), Own: id.own.Leaf.NotAfter, Authority: id.authorityEnd, Refused: maps.Clone(id.expired)}
}

// lastEnd returns when the last of some certificates ends.
func lastEnd(text []byte) (end time.Time) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && cert.NotAfter.After(end) {
			end = cert.NotAfter
		}
	}
	return end
}

// noteExpiry believes the name in a refused certificate only if that was once good.
func (id *Identity) noteExpiry(cert *x509.Certificate, options x509.VerifyOptions, refusal error) {
	invalid, _ := errors.AsType[x509.CertificateInvalidError](refusal)
	id.mu.Lock()
	defer id.mu.Unlock()
	if refusal == nil {
		delete(id.expired, nameIn(cert))
	} else {
		options.CurrentTime = cert.NotAfter
		if invalid.Reason == x509.Expired && cert.NotAfter.Before(time.Now()) && len(id.expired) < mostExpired {
			if _, err := cert.Verify(options); err == nil {
				id.expired[nameIn(cert)] = cert.NotAfter
			}
		}
	}
}
