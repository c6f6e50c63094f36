package trust

import (
	"crypto"
	"crypto/x509"
	"time"
)

// A NodeID names one Node of Kubernetes, and no later one of the same name.
type NodeID struct{ Name, UID string }

// CertifyNode is Certify for a chassis whose certificate names its Node.
func (s Signer) CertifyNode(chassis string, node NodeID, key crypto.PublicKey, lifetime time.Duration) (*x509.Certificate, error) {
	if err := checkName(chassis); err != nil {
		return nil, err
	}
	template := hostTemplate(chassis, false)
	template.Subject.Locality = []string{node.Name}
	template.Subject.SerialNumber = node.UID
	return s.sign(template, key, lifetime)
}

// NodeOf returns the Node that a certificate is for, if it names one.
func NodeOf(cert *x509.Certificate) (NodeID, bool) {
	if len(cert.Subject.Locality) != 1 || cert.Subject.SerialNumber == "" {
		return NodeID{}, false
	}
	return NodeID{Name: cert.Subject.Locality[0], UID: cert.Subject.SerialNumber}, true
}

// Require adds a condition for each peer that connects from now on.
func (id *Identity) Require(condition func(Peer) error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	id.condition = condition
}
