package admission

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/agent/health"
	"kiln/ovsdb/trust"
)

// A visit is one request and one reply, in JSON.
const (
	visitPatience  = 40 * time.Second
	longestRequest = 16 << 10
	longestReply   = 1 << 20
)

type verb string

const (
	// verbLook is verbJoin without any effect.
	verbLook   verb = "look"
	verbJoin   verb = "join"
	verbReport verb = "report"
	verbLeave  verb = "leave"
	// verbWithdraw is verbLeave, and gives the token its use back.
	verbWithdraw verb = "withdraw"
)

type request struct {
	Verb    verb   `json:"verb"`
	Token   string `json:"token,omitempty"`
	Secret  []byte `json:"secret,omitempty"`
	Central bool   `json:"central,omitzero"`
	Force   bool   `json:"force,omitzero"`
	// Trusts are the authorities in the host's file.
	Trusts []trust.Fingerprint `json:"trusts,omitempty"`
}

type reply struct {
	Error         string `json:"error,omitempty"`
	IsUnavailable bool   `json:"unavailable,omitzero"`
	IsRemoved     bool   `json:"removed,omitzero"`
	Offer         Offer  `json:"offer,omitzero"`
	Grant         Grant  `json:"grant,omitzero"`
}

// An Offer is what a host learns before it joins.
type Offer struct {
	// Name, Now, TunnelIP and MTU are those of the central host that answers.
	Name     string     `json:"name"`
	Version  string     `json:"version"`
	Now      time.Time  `json:"now"`
	TunnelIP netip.Addr `json:"tunnelIP"`
	MTU      int        `json:"mtu"`
	// Seen is the address from which the applicant came, and Local the one that it used.
	Seen  netip.Addr `json:"seen"`
	Local netip.Addr `json:"-"`
	// Remotes are the Southbound's listeners, and Members the Raft addresses by name.
	Remotes []string          `json:"remotes"`
	Members map[string]string `json:"members"`
	// Roles and Settings are those that a further central host takes over.
	Roles    []string            `json:"roles"`
	Settings map[string][]string `json:"settings"`
	// Unmarked are the central hosts whose certificates do not say so.
	Unmarked []string `json:"unmarked"`
	Encrypts bool     `json:"encrypts"`
	HasZones bool     `json:"hasZones"`
	// IsKnown means that the cluster has a host of the applicant's name.
	IsKnown bool `json:"isKnown"`
}

// A Grant is a certificate, and the authorities to trust.
type Grant struct {
	Certificate string `json:"certificate"`
	Authorities string `json:"authorities"`
}

// Serve implements trust.Reception.
func (o *Office) Serve(ctx context.Context, conn net.Conn, chain []*x509.Certificate) {
	const requestPatience = 10 * time.Second
	var r request
	_ = conn.SetReadDeadline(time.Now().Add(requestPatience))
	if json.UnmarshalDecode(jsontext.NewDecoder(io.LimitReader(conn, longestRequest)), &r) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, visitPatience-requestPatience)
	defer cancel()
	from, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
	answer, err := o.answer(ctx, r, chain, from.Addr().Unmap())
	if err != nil {
		answer = reply{Error: err.Error(), IsUnavailable: errors.Is(err, errUnavailable), IsRemoved: errors.Is(err, trust.ErrRemoved)}
		o.refusals.Do(func() {
			o.Log.Warn("refused a host", "request", health.Clip(string(r.Verb), 16), "name", health.Clip(trust.NameIn(chain[0]), 64),
				"from", from.Addr(), "cause", health.Clip(err.Error(), 300))
		})
	}
	_ = conn.SetWriteDeadline(time.Now().Add(requestPatience))
	_ = json.MarshalWrite(conn, answer)
}

func (o *Office) answer(ctx context.Context, r request, chain []*x509.Certificate, from netip.Addr) (answer reply, err error) {
	switch r.Verb {
	case verbLook:
		answer.Offer, err = o.look(application{request: r, cert: chain[0], from: from})
	case verbJoin:
		answer.Grant, err = o.admit(ctx, application{request: r, cert: chain[0], from: from})
	case verbReport:
		var peer trust.Peer
		peer, err = o.Identity.Verify(chain)
		if err == nil {
			answer.Grant, err = o.report(ctx, peer, r.Trusts)
		}
	case verbLeave, verbWithdraw:
		err = o.release(ctx, chain, r)
	default:
		err = fmt.Errorf("this kiln does not know the request %.16q", r.Verb)
	}
	return answer, err
}
