package raft

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"
)

const (
	rpcTimeout = 5 * time.Second
	// pooled is how many idle connections are kept to each member.
	pooled = 3
)

// transport embeds the library's own type, not the interface, to keep pre-vote.
type transport struct {
	*hraft.NetworkTransport
	member   *Member
	screened chan hraft.RPC
}

func newTransport(m *Member, logger hclog.Logger) *transport {
	return &transport{member: m, screened: make(chan hraft.RPC),
		NetworkTransport: hraft.NewNetworkTransportWithConfig(&hraft.NetworkTransportConfig{
			Stream: m.network, Logger: logger, MaxPool: pooled, MaxRPCsInFlight: 2 * inFlight, Timeout: rpcTimeout,
		})}
}

// Consumer gives the library the requests that screen lets through.
func (t *transport) Consumer() <-chan hraft.RPC { return t.screened }

// screen keeps a member that is joining from voting. It may be one that lost its
// data, which a stale candidate still counts as a voter.
func (t *transport) screen(ctx context.Context) {
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			switch rpc.Command.(type) {
			case *hraft.RequestVoteRequest, *hraft.RequestPreVoteRequest:
				if t.member.disk.identity().Joining {
					rpc.Respond(nil, errors.New("this member is joining, and has no vote"))
					continue
				}
			}
			select {
			case t.screened <- rpc:
			case <-ctx.Done():
			}
		case <-ctx.Done():
			return
		}
	}
}

// AppendEntries keeps trying for as long as the request is wanted. The library
// would back off for up to ten seconds, and leave a member that returns waiting.
func (t *transport) AppendEntries(id hraft.ServerID, to hraft.ServerAddress, request *hraft.AppendEntriesRequest,
	response *hraft.AppendEntriesResponse,
) error {
	isHeartbeat := request.PrevLogEntry == 0 && request.LeaderCommitIndex == 0 && len(request.Entries) == 0
	for {
		err := pastStale(func() error { return t.NetworkTransport.AppendEntries(id, to, request, response) })
		if err == nil || isHeartbeat || !t.isWanted(id, to, request.Term) {
			return err
		}
		time.Sleep(2 * retryPause)
	}
}

func (t *transport) isWanted(id hraft.ServerID, to hraft.ServerAddress, term uint64) bool {
	r := t.member.raft.Load()
	return r != nil && r.State() == hraft.Leader && r.CurrentTerm() == term &&
		slices.ContainsFunc(membersOf(r), func(s hraft.Server) bool { return s.ID == id && s.Address == to })
}

// RequestVote is asked only once in an election, so it must not fail for a stale connection.
func (t *transport) RequestVote(id hraft.ServerID, to hraft.ServerAddress, request *hraft.RequestVoteRequest,
	response *hraft.RequestVoteResponse,
) error {
	return pastStale(func() error { return t.NetworkTransport.RequestVote(id, to, request, response) })
}

// RequestPreVote is as RequestVote.
func (t *transport) RequestPreVote(id hraft.ServerID, to hraft.ServerAddress, request *hraft.RequestPreVoteRequest,
	response *hraft.RequestPreVoteResponse,
) error {
	return pastStale(func() error { return t.NetworkTransport.RequestPreVote(id, to, request, response) })
}

// pastStale repeats a call that fails at once, as on a pooled connection to a member that has restarted since.
func pastStale(call func() error) (err error) {
	start := time.Now()
	for range pooled + 1 {
		err = call()
		if err == nil || errors.Is(err, syscall.ECONNREFUSED) || time.Since(start) > retryPause {
			break
		}
	}
	return err
}
