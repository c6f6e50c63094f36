package admission

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/trust"
)

// The limits of tokens.
const (
	DefaultTTL = time.Hour
	longestTTL = 366 * 24 * time.Hour
	mostUses   = 100_000
	mostTokens = 10_000
)

// An Invitation is what a token is to allow.
type Invitation struct {
	Central bool `json:"central"`
	// Host, if set, is the only name that it is good for. It may be that of an existing host, which it then replaces.
	Host string `json:"host,omitempty"`
	Uses int64  `json:"uses"`
	TTL  int64  `json:"ttlMs"`
}

// A Ticket is a token as the cluster knows it.
type Ticket struct {
	ID      string    `json:"id"`
	Central bool      `json:"central"`
	Host    string    `json:"host,omitempty"`
	Expires time.Time `json:"expires"`
	Uses    int64     `json:"uses"`
	Used    int64     `json:"used"`
	// Token is there only when it has just been made.
	Token string `json:"token,omitempty"`
}

func ticketOf(row kilndb.Token) Ticket {
	return Ticket{
		ID: row.ID(), Central: row.Central(), Host: row.Host(), Expires: timeOf(row.Expires()), Uses: row.Uses(), Used: row.Used(),
	}
}

func (i Invitation) check() error {
	switch {
	case i.TTL <= 0 || i.TTL > longestTTL.Milliseconds():
		return fmt.Errorf("--ttl must be more than 0, and at most %v", longestTTL)
	case i.Uses < 1 || i.Uses > mostUses:
		return fmt.Errorf("--uses must be from 1 to %d", mostUses)
	case i.Host != "" && i.Uses > 1:
		return errors.New("a token for one name is good for one use")
	case i.Host != "":
		return CheckName(i.Host)
	}
	return nil
}

func (o *Office) invite(ctx context.Context, i Invitation) (ticket Ticket, err error) {
	if err := i.check(); err != nil {
		return ticket, err
	}
	err = o.decide(ctx, func(b book) ([]ovsdb.Op, error) {
		switch {
		case !b.hasAuthority():
			return nil, errNoAuthority
		case len(b.remotes()) == 0:
			return nil, errors.New("no central host has a pssl: listener in sb-listen, with an address there or in raft-addr")
		case i.Central && !o.hasRaftAddress():
			return nil, errors.New("no other central host can reach this one: give it a raft-addr, and restart it")
		case b.data.Len(tokenTable) >= mostTokens:
			return nil, fmt.Errorf("there are %d tokens, which is the limit: revoke some", mostTokens)
		case i.Host != "" && !i.Central && o.isCentral(b, i.Host):
			return nil, fmt.Errorf("%s is a central host, so its token needs --central", i.Host)
		}
		t := newToken(trust.Fingerprint(b.in(Signing)[0].Fingerprint()), b.remotes())
		expires := time.Now().UnixMilli() + i.TTL
		ticket = Ticket{ID: t.ID, Central: i.Central, Host: i.Host, Expires: timeOf(expires), Uses: i.Uses, Token: t.Text()}
		return []ovsdb.Op{ovsdb.Insert(tokenTable, rowID(tokenTable, t.ID), tokens.ID.Is(t.ID), tokens.Hash.Is(hashOf(t.secret)),
			tokens.Central.Is(i.Central), tokens.Host.Is(i.Host), tokens.Expires.Is(expires), tokens.Uses.Is(i.Uses))}, nil
	})
	return ticket, err
}

func (o *Office) hasRaftAddress() bool {
	_, err := netip.ParseAddrPort(o.Welcome().Members[o.Name])
	return err == nil
}

func (o *Office) revoke(ctx context.Context, id string) (struct{}, error) {
	return struct{}{}, o.decide(ctx, func(b book) ([]ovsdb.Op, error) {
		if b.token(id).Row == nil {
			return nil, errors.New("there is no such token: see `kiln token list`")
		}
		return []ovsdb.Op{ovsdb.Delete(tokenTable, rowID(tokenTable, id))}, nil
	})
}

const anotherToken = "make another with `kiln token create` on a central host"

// tokenFor returns the row of a token whose secret is right, and that has not expired.
func (b book) tokenFor(id string, secret []byte) (kilndb.Token, error) {
	row := b.token(id)
	if subtle.ConstantTimeCompare([]byte(row.Hash()), []byte(hashOf(secret))) != 1 {
		return row, errors.New("the cluster does not know the token, which may have been revoked: " + anotherToken)
	}
	if end := timeOf(row.Expires()); time.Now().After(end) {
		return row, fmt.Errorf("the token expired at %s: %s", stamp(end), anotherToken)
	}
	return row, nil
}
