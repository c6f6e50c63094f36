// Package trust is mutual TLS between hosts. A peer is whoever its certificate's
// common name says: the chain is verified and the dialled address is not, since
// the certificates of ovs-pki name none.
package trust

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	handshakePatience = 10 * time.Second
	// centralUnit, as a certificate's organizational unit, gives it full rights.
	centralUnit = "kiln-central"
)

// Files are the PEM files of one host.
type Files struct{ Cert, Key, CA string }

// Identity is one host's certificate, and whom it trusts. It reads its files for
// each handshake, so a renewal needs no restart however the files were replaced.
type Identity struct {
	log *slog.Logger
	// central holds the names with full rights, beside marked certificates.
	central []string

	mu    sync.Mutex
	files Files
	read  [3]string
	own   tls.Certificate
	roots *x509.CertPool

	authorityEnd time.Time
	expired      map[string]time.Time
}

// Load returns the identity in the files.
func Load(log *slog.Logger, files Files, central []string) (*Identity, error) {
	id := &Identity{log: log, files: files, central: central, expired: map[string]time.Time{}}
	if err := id.reload(); err != nil {
		return nil, err
	}
	return id, nil
}

// Use goes over to other files, or reads the same again. If they are bad, the last good ones stay in force.
func (id *Identity) Use(files Files) error {
	fresh, err := Load(id.log, files, nil)
	if err != nil {
		return err
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	id.files = files
	id.read = fresh.read
	id.own = fresh.own
	id.roots = fresh.roots
	id.authorityEnd = fresh.authorityEnd
	return nil
}

func (id *Identity) reload() error {
	var now [3]string
	for i, path := range []string{id.files.Cert, id.files.Key, id.files.CA} {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		now[i] = string(content)
	}
	if now == id.read && id.roots != nil {
		return nil
	}
	id.read = now
	own, err := tls.X509KeyPair([]byte(now[0]), []byte(now[1]))
	if err != nil {
		return fmt.Errorf("%s and %s: %w", id.files.Cert, id.files.Key, err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(now[2])) {
		return fmt.Errorf("%s holds no certificate", id.files.CA)
	}
	id.own = own
	id.roots = roots
	id.authorityEnd = lastEnd([]byte(now[2]))
	return nil
}

func (id *Identity) config() *tls.Config {
	id.mu.Lock()
	defer id.mu.Unlock()
	if err := id.reload(); err != nil {
		id.log.Warn("the TLS files cannot be used, so the last good ones stay in force", "cause", err)
	}
	own, roots := id.own, id.roots
	return &tls.Config{
		MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true, ClientAuth: tls.RequireAnyClientCert,
		Certificates:         []tls.Certificate{own},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
		// VerifyConnection does all that this skips, except for the host name.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{
				Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
			}
			for _, cert := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(cert)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			id.noteExpiry(state.PeerCertificates[0], options, err)
			return err
		},
	}
}

// Peer is the other end of a connection.
type Peer struct {
	Name string
	// Central means that its certificate is marked, or its name listed, for full rights.
	Central bool
	// isOfKiln means that its authority marks the certificates of central hosts.
	isOfKiln bool
}

// Accept does a server's handshake. It closes the connection if that fails.
func (id *Identity) Accept(ctx context.Context, conn net.Conn) (net.Conn, Peer, error) {
	return id.handshake(ctx, tls.Server(conn, id.config()))
}

// Connect does a client's handshake. It closes the connection if that fails.
func (id *Identity) Connect(ctx context.Context, conn net.Conn) (net.Conn, Peer, error) {
	return id.handshake(ctx, tls.Client(conn, id.config()))
}

// MayServe reports whether a client should take a peer for its database, and not for a worker that poses as it.
// Any will do only where nothing tells them apart: under another authority than kiln's, with no central hosts listed.
func (id *Identity) MayServe(server Peer) bool {
	id.mu.Lock()
	defer id.mu.Unlock()
	return server.Central || server.Name == nameIn(id.own.Leaf) || !server.isOfKiln && len(id.central) == 0
}

func (id *Identity) handshake(ctx context.Context, conn *tls.Conn) (net.Conn, Peer, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakePatience)
	defer cancel()
	err := conn.HandshakeContext(ctx)
	if err == nil {
		cert := conn.ConnectionState().PeerCertificates[0]
		if name := nameIn(cert); name != "" {
			isCentral := slices.Contains(cert.Subject.OrganizationalUnit, centralUnit) || slices.Contains(id.central, name)
			return abrupt{conn}, Peer{
				Name: name, Central: isCentral, isOfKiln: strings.HasPrefix(cert.Issuer.CommonName, authorityPrefix),
			}, nil
		}
		err = errors.New("the certificate has no common name")
	}
	conn.NetConn().Close()
	return nil, Peer{}, fmt.Errorf("TLS: %w", err)
}

// nameIn leaves out the serial that ovs-pki puts after the name.
func nameIn(cert *x509.Certificate) string {
	name, _, _ := strings.Cut(cert.Subject.CommonName, " id:")
	return name
}

// abrupt closes without a farewell, which a peer that does not read would hold up.
type abrupt struct{ *tls.Conn }

func (c abrupt) Close() error { return c.NetConn().Close() }
