package admission

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"kiln/agent/objects/embedded/kilndb"
	"kiln/e2e/eventually"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/store/storetest"
	"kiln/ovsdb/trust"
)

// members are the central hosts of a cluster whose hosts share one store.
type members struct{}

func (members) Knows(name string) bool { return name == "a" || name == "b" }

func (members) Remove(context.Context, string) error { return errors.New("the members are fixed") }

type cluster struct {
	*testing.T
	root trust.Signer
	open ovsdb.Opener
	a, b *Office
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{T: t, root: must(trust.NewRoot(AuthorityLifetime)), open: storetest.New(t, kilndb.Schema(), sb.Schema()).Open}
	c.a = c.office("a")
	c.b = c.office("b")
	must(c.a.adopt(t.Context(), Adoption{
		Certificate: string(trust.PEM(c.root.Certificate)), Key: string(must(c.root.KeyPEM())), Lifetime: time.Hour.Milliseconds(),
	}))
	eventually.True(t, "both have the key", func() bool { return len(must(c.a.book()).keepersOf(Signing)) == 2 })
	return c
}

func (c *cluster) identity(own trust.Signer) *trust.Identity {
	files := trust.FilesOf(c.TempDir(), "host")
	if err := errors.Join(own.Save(files), trust.Replace(files.CA, trust.PEM(c.root.Certificate), 0o644)); err != nil {
		c.Fatal(err)
	}
	return must(trust.Load(slog.New(slog.DiscardHandler), files, nil))
}

func (c *cluster) office(name string) *Office {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	o := NewOffice(OfficeConfig{
		Log: slog.New(slog.DiscardHandler), Name: name, Identity: c.identity(must(c.root.NewHost(name, true, time.Hour))), Open: c.open,
		Members: members{}, Remote: "ssl:" + listener.Addr().String(), Welcome: func() Offer { return Offer{} },
	})
	var running sync.WaitGroup
	running.Go(func() { o.Run(c.Context()) })
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { _, _, _ = o.Identity.AcceptOrVisit(c.Context(), conn, o) })
		}
	})
	c.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return o
}

func (c *cluster) token(i Invitation) Token {
	i.TTL = time.Hour.Milliseconds()
	i.Uses = max(i.Uses, 1)
	return must(ParseToken(must(c.a.invite(c.Context(), i)).Token))
}

func visitorOf(own trust.Signer, t Token) Visitor { return AsApplicant(own, t.Authority, t.Remotes) }

// join returns the host's key with its new certificate.
func (c *cluster) join(own trust.Signer, t Token) (trust.Signer, error) {
	grant, err := visitorOf(own, t).Join(c.Context(), t, false)
	for _, cert := range trust.Certificates([]byte(grant.Certificate)) {
		own.Certificate = cert
	}
	return own, err
}

func applicant(name string) trust.Signer { return must(trust.NewApplicant(name)) }

func (c *cluster) refuses(own trust.Signer, t Token, cause string) {
	c.Helper()
	if _, err := c.join(own, t); err == nil || !strings.Contains(err.Error(), cause) {
		c.Errorf("expected %q, and got %v", cause, err)
	}
}

func TestHostsThatJoinAtOnceUseATokenNoMoreThanItAllows(t *testing.T) {
	c := newCluster(t)
	const uses, hosts = 7, 40
	forMany := c.token(Invitation{Uses: uses})
	forAll := c.token(Invitation{Uses: hosts})
	var admitted, namesakes atomic.Int32
	var all sync.WaitGroup
	for n := range hosts {
		all.Go(func() {
			if _, err := c.join(applicant(fmt.Sprint("w", n)), forMany); err == nil {
				admitted.Add(1)
			}
			if _, err := c.join(applicant("same"), forAll); err == nil {
				namesakes.Add(1)
			}
		})
	}
	all.Wait()
	if admitted.Load() != uses || namesakes.Load() != 1 {
		t.Errorf("%d were admitted, and %d of one name", admitted.Load(), namesakes.Load())
	}
}

func TestATokenNeedsItsSecret(t *testing.T) {
	c := newCluster(t)
	token := c.token(Invitation{})
	guessed := token
	guessed.secret = randomBytes(secretSize)
	c.refuses(applicant("w"), guessed, "does not know the token")
	guessed.secret = nil
	guessed.ID = "unknown"
	c.refuses(applicant("w"), guessed, "does not know the token")
	if trust.IsMarked(must(c.join(applicant("w"), token)).Certificate) {
		t.Error("a worker has full rights")
	}
}

func TestAWorkerCannotPoseAsACentralHost(t *testing.T) {
	c := newCluster(t)
	token := c.token(Invitation{})
	worker := must(c.join(applicant("w"), token))
	files := trust.FilesOf(t.TempDir(), "w")
	chain := trust.PEM(worker.Certificate, c.root.Certificate)
	if err := errors.Join(worker.Save(files), trust.Replace(files.Cert, chain, 0o644)); err != nil {
		t.Fatal(err)
	}
	pair := must(tls.LoadX509KeyPair(files.Cert, files.Key))
	posing := &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"kiln-join/1"}}
	listener := must(tls.Listen("tcp", "127.0.0.1:0", posing))
	defer listener.Close()
	heard := make(chan []byte)
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		text, _ := io.ReadAll(conn)
		heard <- text
	}()
	token.Remotes = []string{"ssl:" + listener.Addr().String()}
	c.refuses(applicant("next"), token, "another authority")
	if text := <-heard; len(text) > 0 {
		t.Errorf("the worker has heard %q", text)
	}
}

func TestOnlyItsHolderCanRemoveAHostByLeaving(t *testing.T) {
	c := newCluster(t)
	token := c.token(Invitation{})
	worker := must(c.join(applicant("w"), token))
	stranger := visitorOf(applicant("w"), token)
	if stranger.Leave(t.Context(), false) == nil {
		t.Error("a stranger may leave in a host's name")
	}
	_ = stranger.Withdraw(t.Context()) // which has nothing to take back
	c.refuses(applicant("w"), c.token(Invitation{}), "has a host w already")
	if err := visitorOf(worker, token).Leave(t.Context(), false); err != nil {
		t.Fatal(err)
	}
	c.refuses(worker, c.token(Invitation{}), "has been removed")
	c.refuses(applicant("w"), token, "used up")
	must(c.join(applicant("w"), c.token(Invitation{})))
}

func TestASuccessorVoidsTheFormerCertificate(t *testing.T) {
	c := newCluster(t)
	former := must(c.join(applicant("w"), c.token(Invitation{})))
	token := c.token(Invitation{Host: "w"})
	c.refuses(applicant("other"), token, "the token is for the host w")
	next := must(c.join(applicant("w"), token))
	removed := must(c.a.book()).terms().Removed
	if removed.Check("w", trust.FingerprintOf(former.Certificate)) == nil ||
		removed.Check("w", trust.FingerprintOf(next.Certificate)) != nil {
		t.Errorf("the removed are %v", removed)
	}
	// The former holder must not take its successor along.
	_ = visitorOf(former, token).Leave(t.Context(), false)
	if must(c.a.book()).holder("w").Key() != string(trust.FingerprintOf(next.Certificate)) {
		t.Error("the successor is gone")
	}
}

func TestARestoreUndoesNoRemovalAndBringsNoTokenBack(t *testing.T) {
	c := newCluster(t)
	must(c.join(applicant("gone"), c.token(Invitation{})))
	revoked := c.token(Invitation{})
	backup := must(c.a.book()).data
	must(c.a.revoke(t.Context(), revoked.ID))
	must(c.a.remove(t.Context(), Dismissal{Name: "gone"}))
	must(c.join(applicant("new"), c.token(Invitation{})))
	outcome := ovsdb.Execute(backup, Restoration(must(c.a.book()).data, backup), ovsdb.Env{})
	if outcome.Err != nil {
		t.Fatal(outcome.Err)
	}
	b := book{outcome.Data}
	if !b.isRemoved("gone", "any") || b.holder("gone").Row != nil || b.holder("new").Row == nil || b.token(revoked.ID).Row != nil {
		t.Errorf("the terms are %+v", b.terms())
	}
}

func TestAHostThatRefusesAServerIsNotItselfRemoved(t *testing.T) {
	c := newCluster(t)
	token := c.token(Invitation{})
	identity := c.identity(must(c.join(applicant("w"), token)))
	identity.Refuse(trust.Removed{"a": "", "b": ""})
	report := func() error {
		_, err := AsHost(identity, token.Remotes).ask(t.Context(), request{Verb: verbReport})
		return err
	}
	if err := report(); !errors.Is(err, ErrUnreachable) || saysRemoved(err) {
		t.Errorf("got %v", err)
	}
	identity.Refuse(nil)
	must(c.a.remove(t.Context(), Dismissal{Name: "w"}))
	eventually.True(t, "it hears of its removal", func() bool { return saysRemoved(report()) })
}
