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
	"slices"
	"strings"
	"sync"
	"time"

	"kiln/config/textfile"
)

// centralUnit, as a certificate's organizational unit, gives it full rights.
const centralUnit = "kiln-central"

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

	authorities []*x509.Certificate
	expired     map[string]time.Time
	removed     Removed
	condition   func(Peer) error
	open        map[*connection]struct{}
}

// Load returns the identity in the files.
func Load(log *slog.Logger, files Files, central []string) (*Identity, error) {
	id := &Identity{log: log, files: files, central: central, expired: map[string]time.Time{}, open: map[*connection]struct{}{}}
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
	id.authorities = fresh.authorities
	return nil
}

func (id *Identity) reload() error {
	var now [3]string
	for i, path := range []string{id.files.Cert, id.files.Key, id.files.CA} {
		content, err := textfile.Read(path)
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
	id.authorities = Certificates([]byte(now[2]))
	return nil
}

// refresh reads the files again.
func (id *Identity) refresh() {
	id.mu.Lock()
	defer id.mu.Unlock()
	if err := id.reload(); err != nil {
		id.log.Warn("the TLS files cannot be used, so the last good ones stay in force", "cause", err)
	}
}

// Own returns the host's certificate and key, as the files have them now.
func (id *Identity) Own() Signer {
	id.refresh()
	id.mu.Lock()
	defer id.mu.Unlock()
	own, _ := signerOf(id.own) // TLS takes only keys that sign
	return own
}

// Authorities returns those that the host trusts.
func (id *Identity) Authorities() []*x509.Certificate {
	id.refresh()
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.authorities
}

// Files returns the paths in force.
func (id *Identity) Files() Files {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.files
}

func (id *Identity) config() *tls.Config {
	id.refresh()
	id.mu.Lock()
	defer id.mu.Unlock()
	own := id.own
	return &tls.Config{
		MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true, ClientAuth: tls.RequireAnyClientCert,
		Certificates:         []tls.Certificate{own},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
		// VerifyConnection does all that this skips, except for the host name.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := id.Verify(state.PeerCertificates)
			return err
		},
	}
}

// Peer is the other end of a connection.
type Peer struct {
	Name string
	// Central means that its certificate is marked, or its name listed, for full rights.
	Central     bool
	Certificate *x509.Certificate
	// Key is its own, and Authority that of the root of its chain.
	Key, Authority Fingerprint
	// isOfKiln means that its authority marks the certificates of central hosts.
	isOfKiln bool
}

// Verify returns whose certificate a chain begins with, if that is good.
func (id *Identity) Verify(chain []*x509.Certificate) (Peer, error) {
	id.mu.Lock()
	options := x509.VerifyOptions{Roots: id.roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	removed := id.removed
	condition := id.condition
	id.mu.Unlock()
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	cert := chain[0]
	peer := Peer{
		Name: NameIn(cert), Certificate: cert, Key: FingerprintOf(cert),
		isOfKiln: strings.HasPrefix(cert.Issuer.CommonName, authorityPrefix),
	}
	if err := removed.Check(peer.Name, peer.Key); err != nil {
		return Peer{}, err
	}
	paths, err := cert.Verify(options)
	id.noteExpiry(cert, options, err)
	if err != nil {
		return Peer{}, err
	}
	if peer.Name == "" {
		return Peer{}, errors.New("the certificate has no common name")
	}
	peer.Central = IsMarked(cert) || slices.Contains(id.central, peer.Name)
	peer.Authority = FingerprintOf(paths[0][len(paths[0])-1])
	if condition != nil {
		return peer, condition(peer)
	}
	return peer, nil
}

// Self is Verify for the host's own certificate.
func (id *Identity) Self() (Peer, error) {
	id.refresh()
	id.mu.Lock()
	own := id.own
	id.mu.Unlock()
	chain, err := x509.ParseCertificates(slices.Concat(own.Certificate...))
	if err != nil {
		return Peer{}, err
	}
	return id.Verify(chain)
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
	return server.Central || server.Name == NameIn(id.own.Leaf) || !server.isOfKiln && len(id.central) == 0
}

func (id *Identity) handshake(ctx context.Context, conn *tls.Conn) (net.Conn, Peer, error) {
	if err := shake(ctx, conn); err != nil {
		return nil, Peer{}, err
	}
	return id.enter(conn)
}

// enter takes a connection whose handshake has succeeded.
func (id *Identity) enter(conn *tls.Conn) (net.Conn, Peer, error) {
	peer, err := id.Verify(conn.ConnectionState().PeerCertificates)
	var open *connection
	if err == nil {
		open, err = id.admit(conn, peer)
	}
	if err != nil {
		conn.NetConn().Close()
		return nil, Peer{}, fmt.Errorf("TLS: %w", err)
	}
	return open, peer, nil
}
