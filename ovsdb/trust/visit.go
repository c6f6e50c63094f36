package trust

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

// A visit is a connection for one request about certificates, on a database's port. The handshake proves
// only that the client holds its key, so that the server can say what is wrong with a certificate.
const (
	// applicantProtocol is for a client that knows only the authority's fingerprint.
	applicantProtocol = "kiln-join/1"
	hostProtocol      = "kiln-host/1"
)

// ErrVisit is what AcceptOrVisit returns after it has served one.
var ErrVisit = errors.New("the connection was a visit")

// ErrImpostor means that a server has no central certificate of the expected authority.
var ErrImpostor = errors.New("it is no central host of that authority")

// A Reception serves visits.
type Reception interface {
	// Authority returns the one that signs now.
	Authority() (Signer, error)
	// Serve gets the client's certificates, which nothing has checked.
	Serve(ctx context.Context, conn net.Conn, chain []*x509.Certificate)
}

// AcceptOrVisit is Accept, but hands a visit to the reception.
func (id *Identity) AcceptOrVisit(ctx context.Context, conn net.Conn, reception Reception) (net.Conn, Peer, error) {
	config := id.config()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return id.visitConfig(hello.SupportedProtos, reception)
	}
	secured := tls.Server(conn, config)
	if err := shake(ctx, secured); err != nil {
		return nil, Peer{}, err
	}
	state := secured.ConnectionState()
	if state.NegotiatedProtocol == "" {
		return id.enter(secured)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reception.Serve(ctx, secured, state.PeerCertificates)
	return nil, Peer{}, ErrVisit
}

// visitConfig returns nil for a client of the database.
func (id *Identity) visitConfig(protocols []string, reception Reception) (*tls.Config, error) {
	isApplicant := slices.Contains(protocols, applicantProtocol)
	if !isApplicant && !slices.Contains(protocols, hostProtocol) {
		return nil, nil
	}
	config := id.config()
	config.NextProtos = []string{applicantProtocol, hostProtocol}
	config.MinVersion = tls.VersionTLS13
	config.VerifyConnection = nil
	if !isApplicant {
		return config, nil
	}
	// The host's own certificate may be of an outside authority, and have no mark.
	authority, err := reception.Authority()
	if err != nil {
		return nil, err
	}
	own := id.Own()
	cert, err := authority.Certify(NameIn(own.Certificate), true, own.Key.Public(), skew)
	if err != nil {
		return nil, err
	}
	config.Certificates = []tls.Certificate{Signer{Certificate: cert, Key: own.Key}.pair(authority.Certificate)}
	return config, nil
}

// Visit begins a visit of a host that has a certificate. It closes the connection if that fails.
func (id *Identity) Visit(ctx context.Context, conn net.Conn) (net.Conn, error) {
	config := id.config()
	config.VerifyConnection = func(state tls.ConnectionState) error {
		server, err := id.Verify(state.PeerCertificates)
		if err == nil && !id.MayServe(server) {
			return fmt.Errorf("%s has no central certificate", server.Name)
		}
		return err
	}
	return visit(ctx, conn, config, hostProtocol)
}

// Apply begins a visit of a host that knows only the authority's fingerprint. It closes the connection if that fails.
func Apply(ctx context.Context, conn net.Conn, own Signer, authority Fingerprint) (net.Conn, error) {
	pair := own.pair()
	return visit(ctx, conn, &tls.Config{
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
		InsecureSkipVerify:   true,
		VerifyConnection:     func(state tls.ConnectionState) error { return verifyPinned(state.PeerCertificates, authority) },
	}, applicantProtocol)
}

// verifyPinned leaves the time out, so that an applicant can learn that its clock is wrong.
func verifyPinned(chain []*x509.Certificate, authority Fingerprint) error {
	at := slices.IndexFunc(chain, func(cert *x509.Certificate) bool { return FingerprintOf(cert) == authority })
	if at < 1 || chain[0].CheckSignatureFrom(chain[at]) != nil || !IsMarked(chain[0]) {
		return ErrImpostor
	}
	return nil
}

func visit(ctx context.Context, conn net.Conn, config *tls.Config, protocol string) (net.Conn, error) {
	config.NextProtos = []string{protocol}
	config.MinVersion = tls.VersionTLS13
	secured := tls.Client(conn, config)
	if err := shake(ctx, secured); err != nil {
		return nil, err
	}
	if secured.ConnectionState().NegotiatedProtocol != protocol {
		conn.Close()
		return nil, errors.New("it is an older kiln, or no kiln")
	}
	return secured, nil
}

// shake closes the connection if the handshake fails.
func shake(ctx context.Context, conn *tls.Conn) error {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		conn.NetConn().Close()
		return fmt.Errorf("TLS: %w", err)
	}
	return nil
}
