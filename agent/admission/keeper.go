package admission

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"kiln/agent/health"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/trust"
)

const (
	keeperPoll = time.Second
	// A host that is cut off for outagePatience asks whether its certificate is the cause, and again at each askPause.
	outagePatience = 3 * time.Second
	askPause       = 10 * time.Second
)

// CertificateSubject is that of the problems of the host's own certificate.
const CertificateSubject = "the certificate"

// A Keeper makes a host's TLS files follow the cluster.
type Keeper struct {
	log      *slog.Logger
	identity *trust.Identity
	dataDir  string
	terms    atomic.Pointer[Terms]
	problems atomic.Pointer[[]health.Problem]

	// Of Run's goroutine.
	office      *Office
	seeds       []string
	saved       string
	reported    string
	nextReport  time.Time
	lastCurrent time.Time
	wasCurrent  bool
	// failure is that of the last report, and since when they have failed.
	failure      error
	failingSince time.Time
}

// NewKeeper puts the terms that the host has last seen in force at once, before any connection is made.
func NewKeeper(log *slog.Logger, identity *trust.Identity, dataDir string) *Keeper {
	terms, err := ReadTerms(dataDir)
	if err != nil {
		log.Warn("until the database answers, this host does not know which others were removed", "cause", err)
	}
	k := &Keeper{log: log, identity: identity, dataDir: dataDir, saved: terms.text()}
	k.terms.Store(&terms)
	k.problems.Store(new([]health.Problem))
	identity.Refuse(terms.Removed)
	return k
}

// Remotes returns the central hosts of today, which the settings may not know.
func (k *Keeper) Remotes() (remotes []jsonrpc.Remote) {
	for _, text := range k.terms.Load().Remotes {
		remote, err := jsonrpc.ParseRemote(text)
		if err == nil && remote.TLS() {
			remotes = append(remotes, remote)
		}
	}
	return remotes
}

// Problems returns what is wrong with the host's certificate.
func (k *Keeper) Problems() []health.Problem { return *k.problems.Load() }

// Renewal returns how long certificates last if the host's renews itself, and otherwise zero.
func (k *Keeper) Renewal() time.Duration {
	terms := k.terms.Load()
	if state := terms.issuerState(k.identity.Own().Certificate); state == "" || state == Outside {
		return 0
	}
	return terms.lifetime()
}

// Run follows the cluster until ctx ends. A central host has an office, and any other the remotes of its settings.
func (k *Keeper) Run(ctx context.Context, open ovsdb.Opener, office *Office, seeds []string) {
	k.office = office
	k.seeds = seeds
	k.lastCurrent = time.Now()
	wake := make(chan struct{}, 1)
	conn := open(ovsdb.Subscription{Database: kilndb.Name, Tables: termsTables, Wake: wake})
	defer conn.Close()
	rounds := make(chan struct{}, 1)
	done := make(chan struct{})
	// A removal must not wait for a visit.
	go func() {
		defer close(done)
		k.followTerms(ctx, conn, wake, rounds)
	}()
	defer func() { <-done }()
	for more := true; more; more = wait.For(ctx, rounds, time.Now().Add(keeperPoll)) {
		k.round(ctx, conn.View())
	}
}

func (k *Keeper) followTerms(ctx context.Context, conn ovsdb.Conn, wake <-chan struct{}, changed chan<- struct{}) {
	var seen *ovsdb.Snapshot
	for more := true; more; more = wait.For(ctx, wake) {
		view := conn.View()
		isSame := !slices.ContainsFunc(termsTables, func(table string) bool { return !ovsdb.SameRows(seen, view.Data, table) })
		// A cluster that has lost its data says nothing yet, and the last terms stay.
		if isSame || !view.Current || view.Data.Len(admissionTable) == 0 {
			continue
		}
		seen = view.Data
		terms := book{seen}.terms()
		k.terms.Store(&terms)
		k.identity.Refuse(terms.Removed)
		ovsdb.Wake(changed)
	}
}

func (k *Keeper) round(ctx context.Context, view ovsdb.View) {
	terms := *k.terms.Load()
	var problems []health.Problem
	fault := func(subject string, err error) {
		if err != nil {
			problems = append(problems, health.Problem{
				Subject: subject, Message: strings.ReplaceAll(err.Error(), "\n", "; "), Severity: health.Fault,
			})
		}
	}
	if view.Current {
		k.lastCurrent = time.Now()
		k.wasCurrent = true
	}
	fault("the copy of the cluster's terms", k.save(terms))
	fault("the authorities", k.trustAuthorities(terms))
	if !view.Current {
		fault(CertificateSubject, k.renewAlone(terms))
	}
	k.report(ctx, terms, view.Current)
	fault(CertificateSubject, k.examine(terms))
	if _, isManaged := terms.signer(); isManaged && terms.issuerState(k.identity.Own().Certificate) == "" && !k.isOutside(terms) {
		problems = append(problems, health.Problem{
			Subject: CertificateSubject, Severity: health.Notice,
			Message: "the cluster does not know its authority, so it does not renew itself: " + k.wayBack(),
		})
	}
	if _, isManaged := terms.signer(); isManaged && k.office == nil && IsPassing(k.failure) && !WasAnswered(k.failure) {
		problems = append(problems, health.Problem{
			Subject: "the central hosts", Severity: health.Notice,
			Message: "none answers. If they have other addresses by now, run `kiln join TOKEN` here, with a new token",
		})
	}
	k.announce(problems)
}

func (k *Keeper) announce(problems []health.Problem) {
	for _, p := range problems {
		if !slices.Contains(k.Problems(), p) {
			k.log.Warn("a problem", "subject", p.Subject, "cause", p.Message)
		}
	}
	k.problems.Store(&problems)
}

// isOutside also knows a certificate that an intermediate has signed.
func (k *Keeper) isOutside(terms Terms) bool {
	self, err := k.identity.Self()
	return err != nil || terms.stateOf(self.Authority) != ""
}

func (k *Keeper) save(terms Terms) error {
	text := terms.text()
	if text == k.saved {
		return nil
	}
	if err := terms.save(k.dataDir); err != nil {
		return err
	}
	k.saved = text
	return nil
}

func (k *Keeper) trustAuthorities(terms Terms) error {
	k.identity.Disconnect(func(p trust.Peer) bool { return terms.stateOf(p.Authority) == Retired })
	present := k.identity.Authorities()
	wanted := terms.bundle(present)
	if slices.EqualFunc(present, wanted, (*x509.Certificate).Equal) {
		return nil
	}
	if err := k.write(k.identity.Files().CA, trust.PEM(wanted...)); err != nil {
		return err
	}
	k.log.Info("the cluster's authorities have changed", "trusted", len(wanted))
	return nil
}

func (k *Keeper) write(path string, content []byte) error {
	if err := trust.Replace(path, content, 0o644); err != nil {
		if cause := errors.Unwrap(err); cause != nil {
			err = cause // without the name of the temporary file, which differs each time
		}
		return fmt.Errorf("%s cannot be replaced (%w): make room, or let the unit write its directory with ReadWritePaths=", path, err)
	}
	return nil
}
