package admission

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/local"
	"kiln/ovsdb/trust"
)

// A Route is a request to the Office on the agent's socket, with the types of its body and of its answer.
type Route[In, Out any] string

// The routes.
const (
	OverviewRoute    Route[struct{}, Overview]   = "/v1/admission/overview"
	InviteRoute      Route[Invitation, Ticket]   = "/v1/admission/invite"
	RevokeRoute      Route[string, struct{}]     = "/v1/admission/revoke"
	AdoptRoute       Route[Adoption, struct{}]   = "/v1/admission/adopt"
	IssueRoute       Route[Order, Grant]         = "/v1/admission/issue"
	RotateRoute      Route[Rotation, struct{}]   = "/v1/admission/rotate"
	AdvanceRoute     Route[State, struct{}]      = "/v1/admission/advance"
	RecoveryKeyRoute Route[bool, string]         = "/v1/admission/recovery-key"
	RemoveRoute      Route[Dismissal, Departure] = "/v1/admission/remove"
	ReinstateRoute   Route[string, struct{}]     = "/v1/admission/reinstate"
)

// Route adds the routes.
func (o *Office) Route(mux *http.ServeMux) {
	OverviewRoute.serve(mux, o.overview)
	InviteRoute.serve(mux, o.invite)
	RevokeRoute.serve(mux, o.revoke)
	AdoptRoute.serve(mux, o.adopt)
	IssueRoute.serve(mux, o.issue)
	RotateRoute.serve(mux, o.rotate)
	AdvanceRoute.serve(mux, o.advance)
	RecoveryKeyRoute.serve(mux, o.newRecoveryKey)
	RemoveRoute.serve(mux, o.remove)
	ReinstateRoute.serve(mux, o.reinstate)
}

// Call makes the request of a process.
func (r Route[In, Out]) Call(ctx context.Context, p local.Process, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	err = p.Exchange(ctx, http.MethodPost, string(r), bytes.NewReader(body), func(reply io.Reader) error {
		return json.UnmarshalRead(reply, &out)
	})
	if errors.Is(err, local.ErrNoRoute) {
		err = errors.New("this host is no central one with a certificate, or its kiln is an older one: run this on a central host")
	}
	return out, err
}

func (r Route[In, Out]) serve(mux *http.ServeMux, handle func(context.Context, In) (Out, error)) {
	const patience, longestBody = 30 * time.Second, 16 << 20
	mux.HandleFunc("POST "+string(r), func(w http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithTimeout(request.Context(), patience)
		defer cancel()
		var in In
		var out Out
		err := json.UnmarshalRead(io.LimitReader(request.Body, longestBody), &in)
		if err == nil {
			out, err = handle(ctx, in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_ = json.MarshalWrite(w, out)
	})
}

// Overview is what `kiln pki status` and `kiln token list` show.
type Overview struct {
	Authorities []AuthoritySummary `json:"authorities"`
	// Stage is pending or retiring during a rotation, which waits for the holdouts.
	Stage          State           `json:"stage"`
	Holdouts       []Holdout       `json:"holdouts"`
	HasRecoveryKey bool            `json:"hasRecoveryKey"`
	Holders        []HolderSummary `json:"holders"`
	Removed        []string        `json:"removed"`
	Tokens         []Ticket        `json:"tokens"`
}

// AuthoritySummary describes an authority that is trusted.
type AuthoritySummary struct {
	Fingerprint trust.Fingerprint `json:"fingerprint"`
	State       State             `json:"state"`
	Expires     time.Time         `json:"expires"`
	// Keepers are the central hosts that can open its key.
	Keepers []string `json:"keepers"`
}

// HolderSummary describes a host's or a program's certificate.
type HolderSummary struct {
	Name      string            `json:"name"`
	Central   bool              `json:"central"`
	Authority trust.Fingerprint `json:"authority"`
	Expires   time.Time         `json:"expires"`
	Renews    bool              `json:"renews"`
	// Unseen means that it was admitted, and its kiln has not run.
	Unseen bool `json:"unseen"`
	// Retired means that its authority is no longer trusted.
	Retired bool `json:"retired"`
}

func (o *Office) overview(context.Context, struct{}) (v Overview, err error) {
	b, err := o.book()
	if err != nil {
		return v, err
	}
	v = Overview{Stage: b.stage(), Holdouts: o.holdouts(b), HasRecoveryKey: b.admission().Recovery() != ""}
	for _, state := range []State{Signing, Pending, Retiring, Outside} {
		for _, row := range b.in(state) {
			a := AuthoritySummary{Fingerprint: trust.Fingerprint(row.Fingerprint()), State: state, Keepers: b.keepersOf(state)}
			for _, cert := range trust.Certificates([]byte(row.Certificate())) {
				a.Expires = cert.NotAfter
			}
			v.Authorities = append(v.Authorities, a)
		}
	}
	for row := range holders.All(b.data) {
		v.Holders = append(v.Holders, HolderSummary{
			Name: row.Name(), Central: row.Central() || o.Members.Knows(row.Name()), Authority: trust.Fingerprint(row.Authority()),
			Expires: timeOf(row.Expires()), Renews: row.Renews(), Unseen: row.Unseen(),
			Retired: b.stateOf(trust.Fingerprint(row.Authority())) == Retired,
		})
	}
	for row := range removals.All(b.data) {
		if row.Successor() == "" {
			v.Removed = append(v.Removed, row.Name())
		}
	}
	for row := range tokens.All(b.data) {
		v.Tokens = append(v.Tokens, ticketOf(row))
	}
	sortedBy(v.Holders, func(h HolderSummary) string { return h.Name })
	sortedBy(v.Removed, func(name string) string { return name })
	sortedBy(v.Tokens, func(t Ticket) string { return stamp(t.Expires) + t.ID })
	return v, nil
}
