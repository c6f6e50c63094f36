package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	authorityName   = "ca"
	authorityPrefix = "kiln CA "
	// skew lets a host whose clock is behind accept a new certificate.
	skew = time.Hour
)

// FilesOf returns where a directory of an authority has a host's files.
func FilesOf(dir, name string) Files {
	return Files{filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key"), filepath.Join(dir, authorityName+".crt")}
}

// NewAuthority makes a certificate authority in dir, which must not have one.
func NewAuthority(dir string, lifetime time.Duration) error {
	files := FilesOf(dir, authorityName)
	if _, err := os.Stat(files.Key); err == nil {
		return fmt.Errorf("%s exists, and replacing it would void every certificate", files.Key)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return sign(files, lifetime, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: authorityPrefix + rand.Text()[:8]}, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue makes, or renews, a host's key and certificate in the authority's dir.
func Issue(dir, name string, central bool, lifetime time.Duration) error {
	if name == "" || name == authorityName || strings.ContainsAny(name, "/ ") {
		return fmt.Errorf("%q cannot name a host", name)
	}
	files := FilesOf(dir, authorityName)
	authority, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		return fmt.Errorf("there is no authority to sign with: %w", err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	if central {
		template.Subject.OrganizationalUnit = []string{centralUnit}
	}
	return sign(FilesOf(dir, name), lifetime, &authority, template)
}

// sign lets a certificate without an authority sign itself.
func sign(files Files, lifetime time.Duration, authority *tls.Certificate, template *x509.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template.NotBefore = time.Now().Add(-skew)
	template.NotAfter = time.Now().Add(lifetime)
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600),
		os.WriteFile(files.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o644))
}
