package agent

import (
	"context"
	"net/netip"

	"kiln/agent/cobaltcore"
	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/ovsdb/trust"
	"kiln/raft"
)

// A Companion does for a process in a Pod what an operator does for a host. Any field may be zero.
type Companion struct {
	// Run runs beside the roles. Its error ends the process.
	Run      func(context.Context, Parts) error
	Problems func() []health.Problem
	// Southbounds returns the remotes of today, which the settings may not know.
	Southbounds func() []string
	// Vet returns a further condition on the certificates of peers.
	Vet func(objects.Store) func(trust.Peer) error
	// Chassis goes before Open vSwitch's system-id, and EncapIP after its ovn-encap-ip.
	Chassis string
	EncapIP netip.Addr
	// Follower decides whether the host is a chassis and a gateway, in place of its Node's labels.
	Follower *cobaltcore.Follower
	// IsOnlyChassis leaves the host's own network and its Pods' interfaces to another plugin.
	IsOnlyChassis bool
	// HoldsController reports whether the controller must write nothing yet.
	HoldsController func() bool
}

// Parts are what a Companion has of the process. Each is nil without its role.
type Parts struct {
	TLS     *trust.Identity
	Member  *raft.Member
	Objects objects.Store
}

// prepareCompanion comes after the roles are prepared, and before they run.
func (a *agent) prepareCompanion() []task {
	parts := Parts{TLS: a.tls, Objects: a.store()}
	if a.db != nil {
		parts.Member = a.db.Member
	}
	if a.Companion.Vet != nil {
		a.tls.Require(a.Companion.Vet(parts.Objects))
	}
	if a.Companion.Run == nil {
		return nil
	}
	return []task{func(ctx context.Context) error { return a.Companion.Run(ctx, parts) }}
}
