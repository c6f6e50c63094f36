package inpod

import (
	"context"
	"crypto/x509"
	"errors"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kiln/agent/objects/kubernetes"
	"kiln/ovsdb/trust"
)

const (
	secretName = "kiln-authority"
	// An authority is replaced when it would end before a certificate that it signs.
	certificateLifetime = 365 * 24 * time.Hour
	authorityLifetime   = 20 * certificateLifetime
)

type secret struct {
	Metadata kubernetes.Metadata `json:"metadata"`
	Data     struct {
		Certificate []byte `json:"ca.crt"`
		Key         []byte `json:"ca.key"`
	} `json:"data"`
}

// An authority is a central Pod's view of the Secret. The key stays in memory.
type authority struct {
	*pod
	secret atomic.Pointer[secret]
}

func (a *authority) read(ctx context.Context) error {
	var s secret
	err := a.client.Get(ctx, a.path("secrets", secretName), &s)
	if err == nil {
		a.secret.Store(&s)
	}
	return err
}

func (a *authority) follow(ctx context.Context) {
	only := url.Values{"fieldSelector": {"metadata.name=" + secretName}}
	kubernetes.Follow(ctx, a.client, a.path("secrets", ""), only, func(found map[string]secret, err error) {
		s, exists := found[a.namespace+"/"+secretName]
		if exists {
			a.secret.Store(&s)
		} else if err == nil {
			err = errors.New("it has been deleted: run `helm upgrade`, which makes it again")
		}
		a.report("the Secret "+secretName, err)
	})
}

func (a *authority) signer() (trust.Signer, error) {
	s := a.secret.Load()
	if s == nil {
		return trust.Signer{}, errors.New("the Secret " + secretName + " has not been read")
	}
	signer, err := trust.ParseSigner(s.Data.Certificate, s.Data.Key)
	if err != nil {
		return signer, errors.New("the Secret " + secretName + " has no authority that can be used. Empty it for a new one: " + err.Error())
	}
	return signer, nil
}

// tend makes an authority if there is none, and keeps the record and this Pod's certificate in step with it.
func (a *authority) tend(ctx context.Context) error {
	s := a.secret.Load()
	signer, err := a.signer()
	isEmpty := s != nil && len(s.Data.Certificate)+len(s.Data.Key) == 0
	if isEmpty || err == nil && time.Until(signer.Certificate.NotAfter) < certificateLifetime {
		err = a.replace(ctx, *s)
		if err == nil {
			signer, err = a.signer()
		}
	}
	if err != nil {
		return err
	}
	if err := a.certifySelf(signer); err != nil {
		return err
	}
	seen := a.record.Load()
	data := seen.Data
	data.Authority = string(trust.PEM(signer.Certificate))
	if data == seen.Data {
		return nil
	}
	// This Pod may be the one that has not heard of a new authority.
	if err := a.read(ctx); err != nil || string(a.secret.Load().Data.Certificate) != string(s.Data.Certificate) {
		return err
	}
	return unlessConflict(a.changeRecord(ctx, seen, data))
}

func (a *authority) replace(ctx context.Context, s secret) error {
	root, err := trust.NewRoot(authorityLifetime)
	if err != nil {
		return err
	}
	patch := secret{Metadata: kubernetes.Metadata{Version: s.Metadata.Version}}
	patch.Data.Certificate = trust.PEM(root.Certificate)
	patch.Data.Key, err = root.KeyPEM()
	if err != nil {
		return err
	}
	err = a.client.Patch(ctx, a.path("secrets", secretName), patch, nil)
	if err == nil {
		a.Log.Info("made a new authority", "fingerprint", trust.FingerprintOf(root.Certificate).Short())
	}
	return errors.Join(unlessConflict(err), a.read(ctx))
}

func (a *authority) certifySelf(signer trust.Signer) error {
	files := a.tlsFiles()
	own, err := trust.LoadSigner(files)
	if err != nil || trust.NameIn(own.Certificate) != memberName(a.node) || needsRenewal(own.Certificate, signer.Certificate) {
		own, err = signer.NewHost(memberName(a.node), true, certificateLifetime)
		if err == nil {
			err = own.Save(files)
		}
	}
	if err != nil {
		return err
	}
	return a.trust(trust.PEM(signer.Certificate))
}

func (p *pod) tlsFiles() trust.Files { return trust.FilesOf(p.file(""), "host") }

func (p *pod) addTLS(settings Settings) {
	files := p.tlsFiles()
	settings["tls-cert"] = files.Cert
	settings["tls-key"] = files.Key
	settings["tls-ca"] = files.CA
}

func (p *pod) trust(authority []byte) error {
	present, _ := os.ReadFile(p.tlsFiles().CA)
	if string(present) == string(authority) {
		return nil
	}
	return writeFile(p.tlsFiles().CA, authority, 0o644)
}

// hasUsableFiles reports whether the Pod can start with what it had before.
func (p *pod) hasUsableFiles() bool {
	_, err := trust.Load(p.Log, p.tlsFiles(), nil)
	return err == nil
}

func needsRenewal(own, authority *x509.Certificate) bool {
	return own.CheckSignatureFrom(authority) != nil || time.Until(own.NotAfter) < certificateLifetime/2
}

// dropOtherAuthorities ends the connections that were made under an authority which has been replaced.
func dropOtherAuthorities(identity *trust.Identity) {
	trusted := map[trust.Fingerprint]bool{}
	for _, cert := range identity.Authorities() {
		trusted[trust.FingerprintOf(cert)] = true
	}
	identity.Disconnect(func(peer trust.Peer) bool { return !trusted[peer.Authority] })
}

// unlessConflict is for a write that another Pod may have made first.
func unlessConflict(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}
