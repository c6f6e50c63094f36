package kubernetes

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
)

type keyPair struct{ certificate, key []byte }

func selfSigned(t *testing.T, name string) keyPair {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err != nil || keyErr != nil {
		t.Fatal(err, keyErr)
	}
	return keyPair{
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}
}

// writeKubeconfig has the same text for all credentials if those are in files.
func writeKubeconfig(t *testing.T, path, server string, inFiles bool, ca []byte, client keyPair, token string) {
	var failures error
	write := func(name string, content []byte) {
		// Windows saves a file with a mark and its own line ends.
		content = append([]byte("\ufeff"), bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))...)
		failures = errors.Join(failures, os.WriteFile(filepath.Join(filepath.Dir(path), name), content, 0o600))
	}
	field := func(name string, content []byte) string {
		if !inFiles {
			return fmt.Sprintf("%s-data: %q", name, base64.StdEncoding.EncodeToString(content))
		}
		write(name, content)
		return name + ": " + name
	}
	bearer := "token: " + token
	if inFiles {
		write("token", []byte(token+"\n"))
		bearer = "tokenFile: token"
	}
	write(filepath.Base(path), fmt.Appendf(nil, `{clusters: [{name: c, cluster: {server: %q, %s}}], users: [{name: u, user: {%s, %s, %s}}],
 contexts: [{name: c, context: {cluster: c, user: u}}], current-context: c}`,
		server, field("certificate-authority", ca), field("client-certificate", client.certificate), field("client-key", client.key),
		bearer))
	if failures != nil {
		t.Fatal(failures)
	}
}

func TestRenewedCredentialsAreUsedAndBrokenOnesAreNot(t *testing.T) {
	t.Parallel()
	var own atomic.Pointer[keyPair]
	listener := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject.CommonName, " ", r.Header.Get("Authorization"))
	}))
	listener.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		pair, err := tls.X509KeyPair(own.Load().certificate, own.Load().key)
		return &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert}, err
	}}
	listener.StartTLS()
	defer listener.Close()
	oldCA, newCA, first, second := selfSigned(t, "old"), selfSigned(t, "new"), selfSigned(t, "first"), selfSigned(t, "second")
	for _, inFiles := range []bool{false, true} {
		c := &credentials{path: filepath.Join(t.TempDir(), "kubeconfig")}
		for _, step := range []struct {
			ca, client  keyPair
			token, want string
			isBroken    bool
		}{
			{ca: oldCA, client: first, token: "a", want: "first Bearer a"},
			{ca: oldCA, client: first, token: "b", want: "first Bearer b"},
			{ca: oldCA, client: keyPair{second.certificate, first.key}, token: "b", want: "first Bearer b", isBroken: true},
			{ca: oldCA, client: second, token: "b", want: "second Bearer b"},
			{ca: newCA, client: second, token: "b", want: "second Bearer b"},
		} {
			if before := own.Swap(&step.ca); before != nil && string(before.key) != string(step.ca.key) {
				listener.CloseClientConnections()
			}
			writeKubeconfig(t, c.path, listener.URL, inFiles, step.ca.certificate, step.client, step.token)
			isTaken, err := c.load()
			if isTaken == step.isBroken || (err != nil) != step.isBroken {
				t.Fatalf("in files: %t; %q is taken: %t, %v", inFiles, step.want, isTaken, err)
			}
			response, err := (&http.Client{Transport: c}).Get(listener.URL)
			if err != nil {
				t.Fatal(err)
			}
			got, _ := io.ReadAll(response.Body)
			response.Body.Close()
			if string(got) != step.want {
				t.Errorf("in files: %t; the server sees %q, want %q", inFiles, got, step.want)
			}
		}
	}
}
