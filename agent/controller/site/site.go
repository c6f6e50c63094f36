// Package site says which part of the network a controller makes. Features go by these properties, and not by a mode.
package site

import (
	"net/netip"

	"kiln/agent/objects"
)

// A Site is the part of the network that one controller makes, and what it may decide there.
type Site struct {
	// Node, if set, is the only one whose ports are in the site's Northbound.
	Node string
	// Decides means that it makes the choices that must be unique in the cluster. Otherwise it takes them from the objects' status.
	Decides bool
	// HasNorthbound is false for a site that only decides.
	HasNorthbound bool
	// Transit holds the networks that join the Nodes' own routers. Without any, each Vpc has one router for all Nodes.
	Transit []netip.Prefix
}

var zoneNetworks = []netip.Prefix{netip.MustParsePrefix("100.88.0.0/16"), netip.MustParsePrefix("fd97::/64")}

// Central returns the site of a cluster with one Northbound.
func Central() Site { return Site{Decides: true, HasNorthbound: true} }

// Manager returns the site that decides for all zones.
func Manager() Site { return Site{Decides: true, Transit: zoneNetworks} }

// ZoneOf returns the site of one Node's zone.
func ZoneOf(node string) Site { return Site{Node: node, HasNorthbound: true, Transit: zoneNetworks} }

// IsSplit reports whether each Node has routers and switches of its own.
func (s Site) IsSplit() bool { return len(s.Transit) > 0 }

// CoversAll reports whether it sees to the ports of every Node.
func (s Site) CoversAll() bool { return s.Node == "" }

// Covers reports whether it sees to the ports of a Node.
func (s Site) Covers(node string) bool { return s.CoversAll() || node == s.Node }

// MayPatch leaves a Pod to the site that makes its port, and all else to the one that decides.
func (s Site) MayPatch(key objects.Key) bool {
	if key.Kind == objects.KindPod {
		return s.HasNorthbound
	}
	return s.Decides
}
