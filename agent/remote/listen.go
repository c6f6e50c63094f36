package remote

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"time"

	"kiln/ovsdb/quota"
)

const largestHeader, mostConnections = 16 << 10, 256

type connectionKey struct{}

// prove keeps a request's connection from giving way to those of callers who have shown no Ticket.
func prove(ctx context.Context) {
	conn, isCounted := ctx.Value(connectionKey{}).(*quota.Conn)
	if isCounted {
		conn.Prove()
	}
}

// Serve returns when ctx has ended, and the commands with it.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	certificate, err := newCertificate()
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: s, ReadHeaderTimeout: bodyPatience, MaxHeaderBytes: largestHeader,
		// Anyone can cause a failed handshake.
		ErrorLog:    slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, conn.(*tls.Conn).NetConn())
		},
	}
	// So the listener's bound on connections is one on requests too.
	server.SetKeepAlivesEnabled(false)
	bounded := quota.NewPool(mostConnections).Listener(listener)
	secured := tls.NewListener(bounded, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13})
	result := make(chan error, 1)
	go func() { result <- server.Serve(secured) }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	const closePatience = 3 * time.Second
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), closePatience)
	defer cancel()
	_ = server.Shutdown(stopping)
	server.Close()
	<-result
	return nil
}

// newCertificate makes one that proves nothing, as no caller verifies it.
func newCertificate() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().AddDate(10, 0, 0)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, err
}
