package admission

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/agent/health"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/trust"
)

// ErrUnreachable means that no central host has decided. One may have, and its answer was lost.
var ErrUnreachable = errors.New("no central host could decide")

// ErrOtherAuthority is among the causes of ErrUnreachable.
var ErrOtherAuthority = errors.New("it has another authority than the token names, so the token is of another cluster, " +
	"or older than `kiln pki rotate`")

// IsPassing reports whether a request may succeed if it is made again.
func IsPassing(err error) bool {
	_, isForeign := errors.AsType[x509.UnknownAuthorityError](err)
	return errors.Is(err, ErrUnreachable) && !errors.Is(err, ErrOtherAuthority) && !isForeign
}

// A Visitor makes a host's requests of whichever central host answers.
type Visitor struct {
	remotes []string
	secure  func(context.Context, net.Conn) (net.Conn, error)
}

// AsApplicant is for a host that has only a key, and the authority's fingerprint.
func AsApplicant(own trust.Signer, authority trust.Fingerprint, remotes []string) Visitor {
	return Visitor{remotes: remotes, secure: func(ctx context.Context, conn net.Conn) (net.Conn, error) {
		secured, err := trust.Apply(ctx, conn, own, authority)
		if errors.Is(err, trust.ErrImpostor) {
			err = ErrOtherAuthority
		}
		return secured, err
	}}
}

// AsHost is for one that has a certificate.
func AsHost(identity *trust.Identity, remotes []string) Visitor {
	return Visitor{remotes: remotes, secure: identity.Visit}
}

// Look asks whether a token would admit the host, and changes nothing.
func (v Visitor) Look(ctx context.Context, t Token, isCentral bool) (Offer, error) {
	answer, err := v.ask(ctx, request{Verb: verbLook, Token: t.ID, Secret: t.secret, Central: isCentral})
	return answer.Offer, err
}

// Join uses the token. Asking again with the same key uses it no further.
func (v Visitor) Join(ctx context.Context, t Token, isCentral bool) (Grant, error) {
	answer, err := v.ask(ctx, request{Verb: verbJoin, Token: t.ID, Secret: t.secret, Central: isCentral})
	return answer.Grant, err
}

// Leave has the host removed. It succeeds if that has been done already.
// Without force, it fails if the host is the only gateway of something.
func (v Visitor) Leave(ctx context.Context, force bool) error {
	_, err := v.ask(ctx, request{Verb: verbLeave, Force: force})
	return err
}

// Withdraw takes a join back, as far as it came.
func (v Visitor) Withdraw(ctx context.Context) error {
	_, err := v.ask(ctx, request{Verb: verbWithdraw})
	return err
}

// WasAnswered reports whether some central host has given the cause of an error.
func WasAnswered(err error) bool {
	_, isRefusal := errors.AsType[refusal](err)
	return isRefusal
}

// A refusal is a central host's own words.
type refusal struct {
	text      string
	isRemoved bool
}

func (r refusal) Error() string { return r.text }

// saysRemoved tells the cluster's refusal of the visitor from the visitor's own refusal of a central host.
func saysRemoved(err error) bool {
	r, _ := errors.AsType[refusal](err)
	return r.isRemoved
}

func (v Visitor) ask(ctx context.Context, r request) (reply, error) {
	remotes := slices.Compact(slices.Sorted(slices.Values(v.remotes)))
	rand.Shuffle(len(remotes), func(i, j int) { remotes[i], remotes[j] = remotes[j], remotes[i] })
	failures := []error{ErrUnreachable}
	for _, remote := range remotes {
		answer, err := v.askOne(ctx, remote, r)
		if err == nil && answer.Error == "" {
			return answer, nil
		}
		if err == nil {
			err = refusal{text: health.Printable(answer.Error), isRemoved: answer.IsRemoved}
			if !answer.IsUnavailable {
				return reply{}, err
			}
		}
		failures = append(failures, fmt.Errorf("%s: %w", remote, err))
	}
	return reply{}, errors.Join(failures...)
}

func (v Visitor) askOne(ctx context.Context, text string, r request) (answer reply, err error) {
	const dialPatience = 3 * time.Second
	remote, err := jsonrpc.ParseRemote(text)
	if err != nil {
		return answer, err
	}
	dialing, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	raw, err := remote.Dial(dialing)
	if err != nil {
		return answer, err
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	_ = raw.SetDeadline(time.Now().Add(visitPatience))
	conn, err := v.secure(ctx, raw)
	if err == nil {
		err = json.MarshalWrite(conn, r)
	}
	if err == nil {
		err = json.UnmarshalDecode(jsontext.NewDecoder(io.LimitReader(conn, longestReply)), &answer)
	}
	local, _ := netip.ParseAddrPort(raw.LocalAddr().String())
	answer.Offer.Local = local.Addr().Unmap()
	return answer, err
}
