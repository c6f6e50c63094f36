package node

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb/vswitch"
)

type flush struct {
	due  time.Time
	list []of.Redirection
}

func (h *handover) nextFlush() time.Time {
	if len(h.secondFlushes) == 0 {
		return time.Time{}
	}
	return h.secondFlushes[0].due
}

// flushAbandoned does it twice: until ovs-vswitchd has revised the datapath's
// own flows, a packet can still open a connection to the old backend.
func (n *node) flushAbandoned() error {
	const revalidation = 400 * time.Millisecond
	n.abandonUnbalanced()
	list, now := n.abandoned, time.Now()
	n.abandoned = nil
	if len(list) > 0 {
		n.secondFlushes = append(n.secondFlushes, flush{now.Add(revalidation), list})
	}
	for ; len(n.secondFlushes) > 0 && now.After(n.secondFlushes[0].due); n.secondFlushes = n.secondFlushes[1:] {
		list = slices.Concat(list, slices.DeleteFunc(n.secondFlushes[0].list, func(r of.Redirection) bool {
			_, isBack := n.Redirections.Peek(r)
			return isBack
		}))
	}
	if len(list) == 0 {
		return nil
	}
	err := n.bridge.conn.FlushRedirections(list)
	if errors.As(err, new(of.Error)) {
		n.Log.Warn("connections stay with removed backends; flushing them needs Open vSwitch 3.1", "cause", err)
		return nil
	}
	return err
}

// abandonUnbalanced is for UDP senders that are older than their VIP, as conntrack translates only a connection's first packet.
func (n *node) abandonUnbalanced() {
	// Each flush walks the whole table, and a sweep does so once.
	const mostFlushes = 16
	if len(n.freshVIPs) > mostFlushes {
		n.freshVIPs, n.isSwept = nil, false
	}
	for _, vip := range n.freshVIPs {
		untranslated := of.Redirection{Protocol: of.UDP, From: vip, To: vip}
		if _, isBackend := n.Redirections.Peek(untranslated); !isBackend {
			n.abandoned = append(n.abandoned, untranslated)
		}
	}
	n.freshVIPs = nil
}

// sweepConnections makes up for the changes of load balancers that this process has not seen, and ends long affinities.
func (n *node) sweepConnections(ctx context.Context) error {
	const forgetInterval = 10 * time.Minute
	if time.Now().After(n.forgetAt) {
		n.forgetAt = time.Now().Add(forgetInterval)
		if err := n.bridge.conn.Forget(lflow.TableAffinity); err != nil {
			return err
		}
	}
	if n.isSwept {
		return nil
	}
	n.isSwept = true
	flows, err := n.OVS.Conntrack(n.datapathType()).UDPFlows(ctx)
	if err != nil {
		n.Log.Warn("UDP senders may stay with backends that are gone", "cause", err)
	}
	stale := map[of.Redirection]bool{}
	for _, flow := range flows {
		way := of.Redirection{Protocol: of.UDP, From: flow.Dialled, To: flow.Reached}
		if !stale[way] && n.isStale(flow) {
			stale[way] = true
			n.abandoned = append(n.abandoned, way)
		}
	}
	return n.flushAbandoned()
}

func (n *node) isStale(flow vswitch.UDPFlow) bool {
	const balancedBit = 1 << 1
	anyPort := func(at netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(at.Addr(), 0) }
	for _, way := range []of.Redirection{
		{Protocol: of.UDP, From: flow.Dialled, To: flow.Reached},
		{Protocol: of.UDP, From: netip.AddrPortFrom(netip.Addr{}, flow.Dialled.Port()), To: flow.Reached},
		{Protocol: of.UDP, From: anyPort(flow.Dialled), To: anyPort(flow.Reached)},
		{From: anyPort(flow.Dialled), To: anyPort(flow.Reached)},
	} {
		if _, isCurrent := n.Redirections.Peek(way); isCurrent {
			return false
		}
	}
	_, isVIP := n.UDPVIPs.Peek(flow.Dialled)
	return flow.Mark&balancedBit != 0 && flow.Dialled != flow.Reached || isVIP && flow.Dialled == flow.Reached
}
