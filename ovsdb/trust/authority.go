package trust

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	authorityPrefix = "kiln CA "
	// skew lets a host whose clock is behind accept a new certificate.
	skew = time.Hour
)

// A Fingerprint is the SHA-256 of a public key, in hexadecimal.
type Fingerprint string

// FingerprintOf returns that of a certificate's key, which a renewal keeps.
func FingerprintOf(cert *x509.Certificate) Fingerprint {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return Fingerprint(hex.EncodeToString(sum[:]))
}

// Short is enough for a person to tell two apart.
func (f Fingerprint) Short() string { return fmt.Sprintf("%.12s", string(f)) }

// A Signer is a certificate with its key: an authority, or a host.
type Signer struct {
	Certificate *x509.Certificate
	Key         crypto.Signer
}

// NewKey makes the key of a host or an authority.
func NewKey() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// NewRoot makes an authority.
func NewRoot(lifetime time.Duration) (Signer, error) {
	return selfSign(lifetime, &x509.Certificate{
		Subject: pkix.Name{CommonName: authorityPrefix + rand.Text()[:8]}, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign,
	})
}

// NewApplicant makes a key, with a certificate that only proves who holds it.
func NewApplicant(name string) (Signer, error) { return selfSign(skew, hostTemplate(name, false)) }

func selfSign(lifetime time.Duration, template *x509.Certificate) (Signer, error) {
	key, err := NewKey()
	if err != nil {
		return Signer{}, err
	}
	cert, err := Signer{Certificate: template, Key: key}.sign(template, key.Public(), lifetime)
	return Signer{Certificate: cert, Key: key}, err
}

func hostTemplate(name string, isCentral bool) *x509.Certificate {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	if isCentral {
		template.Subject.OrganizationalUnit = []string{centralUnit}
	}
	return template
}

// Certify returns a host's certificate for a key that stays with that host.
func (s Signer) Certify(name string, isCentral bool, key crypto.PublicKey, lifetime time.Duration) (*x509.Certificate, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	return s.sign(hostTemplate(name, isCentral), key, lifetime)
}

func checkName(name string) error {
	// A reader would take what follows " id:" for the serial of ovs-pki.
	if name == "" || strings.ContainsAny(name, "/ ") {
		return fmt.Errorf("%q cannot name a host", name)
	}
	return nil
}

// NewHost makes a key and its certificate.
func (s Signer) NewHost(name string, isCentral bool, lifetime time.Duration) (Signer, error) {
	key, err := NewKey()
	if err != nil {
		return Signer{}, err
	}
	cert, err := s.Certify(name, isCentral, key.Public(), lifetime)
	return Signer{Certificate: cert, Key: key}, err
}

func (s Signer) sign(template *x509.Certificate, key crypto.PublicKey, lifetime time.Duration) (*x509.Certificate, error) {
	template.NotBefore = time.Now().Add(-skew)
	template.NotAfter = time.Now().Add(lifetime)
	raw, err := x509.CreateCertificate(rand.Reader, template, s.Certificate, key, s.Key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(raw)
}

// KeyPEM returns the private key as a file has it.
func (s Signer) KeyPEM() ([]byte, error) {
	raw, err := x509.MarshalPKCS8PrivateKey(s.Key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: raw}), err
}

// ParseSigner reads a certificate and its key.
func ParseSigner(certPEM, keyPEM []byte) (Signer, error) {
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return Signer{}, err
	}
	return signerOf(pair)
}

func signerOf(pair tls.Certificate) (Signer, error) {
	key, canSign := pair.PrivateKey.(crypto.Signer)
	if !canSign {
		return Signer{}, errors.New("the key cannot sign")
	}
	return Signer{Certificate: pair.Leaf, Key: key}, nil
}

// pair is for a handshake, in which the chain follows the certificate.
func (s Signer) pair(chain ...*x509.Certificate) tls.Certificate {
	pair := tls.Certificate{Certificate: [][]byte{s.Certificate.Raw}, Leaf: s.Certificate, PrivateKey: s.Key}
	for _, cert := range chain {
		pair.Certificate = append(pair.Certificate, cert.Raw)
	}
	return pair
}

// PEM returns certificates as a file has them.
func PEM(certs ...*x509.Certificate) (text []byte) {
	for _, cert := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return text
}

// Certificates returns those of a file that can be read.
func Certificates(text []byte) (certs []*x509.Certificate) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

// NameIn leaves out the serial that ovs-pki puts after the name.
func NameIn(cert *x509.Certificate) string {
	name, _, _ := strings.Cut(cert.Subject.CommonName, " id:")
	return name
}

// IsMarked reports whether the certificate itself gives full rights.
func IsMarked(cert *x509.Certificate) bool {
	return slices.Contains(cert.Subject.OrganizationalUnit, centralUnit)
}
