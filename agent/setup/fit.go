package setup

import (
	"context"
	"net"
	"net/netip"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kiln/agent"
	"kiln/agent/admission"
	"kiln/config"
	"kiln/datapath/host"
	"kiln/datapath/wireguard"
)

// checkMTU wants that of the other hosts, if it is known, as each gives its Pods an MTU from its own.
func (i *inspection) checkMTU(other string, wanted int) {
	// IPv6 needs 1280, and a tunnel takes 100.
	const least = 1380
	link, isOwn := host.LinkWith(i.cfg.EncapIP)
	switch {
	case !isOwn:
	case wanted != 0 && link.MTU != wanted:
		i.lack(MTU, "%s has the MTU %d, and %s has %d, so large packets between their Pods would be lost: give both the same", link.Name,
			link.MTU, other, wanted)
	case wanted == 0 && link.MTU < least:
		i.lack(MTU, "%s has the MTU %d, which leaves Pods too little for IPv6: raise it to %d or more", link.Name, link.MTU, least)
	}
}

// checkNetworks is for the first host, whose settings make the built-in Subnets.
func (i *inspection) checkNetworks() {
	if !i.cfg.Has(config.RoleController) && !i.cfg.Has(config.RoleManager) {
		return
	}
	for _, n := range host.Networks() {
		for key, ranges := range map[string][]netip.Prefix{
			"pod-cidr": i.cfg.PodCIDR, "join-cidr": i.cfg.JoinCIDR, "service-cidr": i.cfg.ServiceCIDR,
		} {
			at := slices.IndexFunc(ranges, n.Address.Overlaps)
			if at >= 0 {
				i.lack(Networks, "%s, %v, overlaps the host's own %v on %s: give another --%[1]s", key, ranges[at], n.Address, n.Name)
			}
		}
	}
}

const clockRemedy = "set the clock, as with `timedatectl set-ntp true`"

// checkOwnClock is for the first host, which has no other to compare with.
func (i *inspection) checkOwnClock() {
	const margin = 24 * time.Hour
	info, _ := debug.ReadBuildInfo()
	for _, s := range info.Settings {
		built, err := time.Parse(time.RFC3339, s.Value)
		if s.Key == "vcs.time" && err == nil && time.Until(built) > margin {
			i.lack(Clock, "the clock says %s, which is before this kiln was made: %s", time.Now().Format(time.DateTime), clockRemedy)
			return
		}
	}
	if state, err := unix.Adjtimex(new(unix.Timex)); err == nil && state == unix.TIME_ERROR {
		i.say("note: the clock is not synchronized, and certificates go by it: %s", clockRemedy)
	}
}

// compare checks the host against the central one that has answered.
func (i *inspection) compare(ctx context.Context, offer admission.Offer, behind time.Duration) {
	if behind.Abs() > time.Minute {
		i.lack(Clock, "this host's clock differs from %s's by %v: on the one that is wrong, %s", offer.Name,
			behind.Abs().Round(time.Second), clockRemedy)
	}
	if offer.Seen != offer.Local && !i.Address.IsValid() {
		i.lack(NAT, "%s sees this host as %v, and not as %v, so tunnels would not reach it: give an --address that the others reach",
			offer.Name, offer.Seen, offer.Local)
	}
	if offer.Version != agent.Version() {
		i.say("note: this is kiln %s, and %s has %s", agent.Version(), offer.Name, offer.Version)
	}
	if isMember(i.cfg) {
		i.checkMembers(ctx)
	}
	if !i.cfg.Has(config.RoleNode) {
		return
	}
	i.checkMTU(offer.Name, offer.MTU)
	if _, ok := sourceTowards(offer.TunnelIP); offer.TunnelIP.IsValid() && (!ok || offer.TunnelIP.Is4() != i.cfg.EncapIP.Is4()) {
		i.lack(essential, "no way leads from %v to %s's tunnel endpoint, %v: add a route, or give --encap-ip", i.cfg.EncapIP, offer.Name,
			offer.TunnelIP)
	}
	if offer.TunnelIP == i.cfg.EncapIP {
		i.lack(essential, "%s has the tunnel endpoint %v too: give this host another address", offer.Name, offer.TunnelIP)
	}
	if !offer.Encrypts {
		return
	}
	if err := i.whyInClear(); err != nil {
		i.lack(essential, "the cluster encrypts its tunnels, but %v", err)
	}
	i.checkUDP(wireguard.Port, "encryption")
}

// checkMembers wants a majority, as the others may be down.
func (i *inspection) checkMembers(ctx context.Context) {
	dialer := net.Dialer{Timeout: 3 * time.Second}
	var closed []string
	for _, address := range i.cfg.RaftJoin {
		conn, err := dialer.DialContext(ctx, "tcp", address.String())
		if err != nil {
			closed = append(closed, address.String())
			continue
		}
		conn.Close()
	}
	switch {
	case len(i.cfg.RaftJoin) == 0:
		i.lack(essential, "the cluster's central host has no raft-addr: give it one, and restart it")
	case 2*len(closed) >= len(i.cfg.RaftJoin):
		i.lack(Ports, "Raft does not answer at %s: open that TCP port between the central hosts", strings.Join(closed, ", "))
	case len(closed) > 0:
		i.say("note: Raft does not answer at %s", strings.Join(closed, ", "))
	}
}
