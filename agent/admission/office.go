package admission

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/trust"
)

var errNoAuthority = errors.New("the cluster has no authority of its own: give it one with `kiln pki adopt`")

// Members is the Raft cluster.
type Members interface {
	Knows(name string) bool
	// Remove refuses if no working majority would be left.
	Remove(ctx context.Context, name string) error
}

// OfficeConfig describes a central host.
type OfficeConfig struct {
	Log      *slog.Logger
	Name     string
	Identity *trust.Identity
	// Open reaches this process's databases.
	Open    ovsdb.Opener
	Members Members
	// Remote is where other hosts reach the Southbound over TLS, if they can.
	Remote string
	// Listed are the names with full rights, and Partners the clusters that trust this one's authority.
	Listed, Partners []string
	// Welcome returns what a joining host needs to know of this one.
	Welcome func() Offer
}

// An Office makes the decisions on a central host. It implements trust.Reception.
type Office struct {
	OfficeConfig
	kiln, south ovsdb.Conn
	vault       *vault
	// deciding spares this host's decisions from failing each other's guard.
	deciding sync.Mutex
	refusals rate.Sometimes
}

// NewOffice returns one, whose Run the caller must call.
func NewOffice(config OfficeConfig) *Office {
	return &Office{
		OfficeConfig: config, vault: newVault(config.Identity), refusals: rate.Sometimes{First: 10, Interval: time.Second},
		kiln: config.Open(ovsdb.Subscription{Database: kilndb.Name}), south: config.Open(ovsdb.Subscription{Database: sb.Name}),
	}
}

// errUnavailable sends a visitor on to another central host.
var errUnavailable = errors.New("this central host cannot decide now")

func (o *Office) book() (book, error) {
	view := o.kiln.View()
	switch {
	case !view.Current || view.Data == nil:
		return book{}, fmt.Errorf("%w: %s", errUnavailable, view.Reason)
	case view.Data.Schema().Table(admissionTable) == nil:
		return book{}, fmt.Errorf("%w: upgrade kiln on all central hosts first", errUnavailable)
	}
	return book{view.Data}, nil
}

// decide commits what plan returns, and plans again if another host has decided meanwhile.
func (o *Office) decide(ctx context.Context, plan func(book) ([]ovsdb.Op, error)) error {
	o.deciding.Lock()
	defer o.deciding.Unlock()
	for {
		b, err := o.book()
		if err != nil {
			return err
		}
		ops, err := plan(b)
		if err != nil || len(ops) == 0 {
			return err
		}
		err = o.kiln.Transact(ctx, b.guarded(ops)...)
		refusal, isRefused := errors.AsType[*ovsdb.TxnError](err)
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("%w: a majority of the central hosts must be running", errUnavailable)
		case err != nil && !isRefused:
			return fmt.Errorf("%w: %w", errUnavailable, err)
		case err == nil || refusal.Name != ovsdb.TimedOut:
			return err
		}
	}
}

// Authority implements trust.Reception.
func (o *Office) Authority() (trust.Signer, error) {
	return o.signer(book{o.kiln.View().Data}, Signing)
}

func (o *Office) signer(b book, state State) (trust.Signer, error) {
	rows := b.in(state)
	if len(rows) == 0 {
		return trust.Signer{}, errNoAuthority
	}
	signer, err := o.vault.open(authorityOf(rows[0]))
	if err != nil {
		return signer, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	return signer, nil
}

// isCentral reports whether a name has full rights on some central host.
func (o *Office) isCentral(b book, name string) bool {
	for row := range centrals.All(b.data) {
		if row.Listed().Has(name) {
			return true
		}
	}
	return b.holder(name).Central() || o.Members.Knows(name) || slices.Contains(o.Listed, name)
}
