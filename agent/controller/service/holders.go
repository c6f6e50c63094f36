package service

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"net/netip"
	"slices"

	"kiln/agent/controller/hosts"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// mostSpeakers is how many Nodes announce one address by BGP. Few routers spread over more.
const mostSpeakers = 8

// A announcer is a Node that a pool selects.
type announcer struct {
	name string
	// hops are its addresses on join, and speaks the IP families of its BGP sessions.
	hops     []netip.Addr
	networks []netip.Prefix
	speaks   []string
	penalty  int
}

func (c announcer) canAnnounce(l admit.Lease) bool {
	switch {
	case !ipam.OfFamily(c.hops, l.IP.Is4()).IsValid():
		return false
	case l.IsRouted:
		return slices.Contains(c.speaks, objects.FamilyName(l.IP.Is4()))
	}
	return ipam.IsWithin(l.IP, c.networks)
}

// declareHolders fills in the Nodes of each lease. Each Service is placed by itself, so one that changes moves no other.
func (b *leasing) declareHolders(granted *derive.Table[objects.Key, serviceLeases], admitted *derive.Table[objects.Key, service],
	backends *derive.Table[feed.ServicePort, []feed.Backend], strays *derive.Table[objects.Key, foreignBackends],
) *derive.Table[objects.Key, serviceLeases] {
	carriers := derive.Map(b.balancerPools.members, "pool's carriers",
		func(r *derive.Run, _ string, names []string) (list []announcer, _ bool) {
			for _, name := range names {
				h := b.hostsByName.OrZero(r, name)
				n := b.nodes.Must(r, name)
				list = append(list, announcer{
					name: name, hops: h.Hops, networks: h.Networks, speaks: n.List(objects.AnnotationSpeaks),
					penalty: b.liveness.Penalty(r, hosts.Target{Node: name, NeedsAgent: true}),
				})
			}
			return list, true
		})
	readyOn := func(r *derive.Run, s *objects.Service, is4 bool) map[string]bool {
		nodes := map[string]bool{}
		stray := strays.OrZero(r, s.Key())
		for _, port := range s.Spec.Ports {
			list := backends.OrZero(r, feed.ServicePort{Service: s.Key(), Name: port.Name})
			for _, backend := range list {
				if ip := backend.Address.Addr(); ip.Is4() == is4 && !backend.Terminating && !stray.ips[ip] {
					nodes[backend.Node] = true
				}
			}
		}
		return nodes
	}
	return derive.Map(granted, "holders", func(r *derive.Run, key objects.Key, t serviceLeases) (serviceLeases, bool) {
		s := b.services.Must(r, key)
		v := admitted.OrZero(r, key)
		placed := serviceLeases{Refusal: t.Refusal}
		for _, l := range t.leases {
			p, _ := b.balancerPools.all(r).named(l.Pool)
			l.IsRouted = p.IsRouted()
			every := carriers.OrZero(r, l.Pool)
			fit := slices.DeleteFunc(slices.Clone(every), func(c announcer) bool { return !c.canAnnounce(l) })
			why := b.checkLease(r, l.IP)
			if len(fit) == 0 {
				why = cmp.Or(why, lackOfAnnouncers(l, "Node"))
			}
			if s.Spec.ExternalTrafficPolicy == "Local" {
				ready := readyOn(r, s, l.IP.Is4())
				fit = slices.DeleteFunc(fit, func(c announcer) bool { return !ready[c.name] })
				if len(fit) == 0 && len(ready) > 0 {
					why = cmp.Or(why, lackOfAnnouncers(l, "Node with a ready backend"))
				}
			}
			if why.IsRefused() || v.vpc != objects.DefaultVpc {
				fit = nil
			}
			l.Term = max(l.Term, uint32(max(1, s.Created.Unix())))
			placed.leases = append(placed.leases, chooseHolders(key, l, fit, every))
			placed.Refusal = cmp.Or(placed.Refusal, why)
		}
		return placed, true
	})
}

// checkLease says why an address that a Service keeps must not be announced, if so.
func (b *leasing) checkLease(r *derive.Run, ip netip.Addr) status.Refusal {
	if cause, isSkipped := b.skipped.Get(r, ip); isSkipped {
		return status.Refuse(objects.ReasonAddressInUse, "%v is not announced, as it is %s", ip, cause)
	}
	if cause := b.networks.Check(r, objects.DefaultVpc, ip, false); cause != "" {
		return status.Refuse(objects.ReasonAddressInUse, "%v is not announced: %s", ip, cause)
	}
	return status.Refusal{}
}

func lackOfAnnouncers(l admit.Lease, which string) status.Refusal {
	need := "a network that contains it"
	if l.IsRouted {
		need = "a BGP session of its IP family"
	}
	const format = "no %s can announce %v: that takes %s, an address of its IP family on %s, the pool's nodeSelector, and no label %s"
	return status.Refuse(objects.ReasonNoGateway, format, which, l.IP, need, objects.JoinSubnet, objects.ExcludeLabel)
}

// chooseHolders takes an address only from a Node that is more in doubt than another. A hash spreads the Services over the rest.
func chooseHolders(service objects.Key, last admit.Lease, fit, every []announcer) admit.Lease {
	lots := map[string][]byte{}
	for _, c := range fit {
		sum := sha256.Sum256([]byte(service.Path() + "/" + c.name))
		lots[c.name] = sum[:]
	}
	standing := func(c announcer) int {
		return 2*derive.Rank(slices.Contains(last.Holders, c.name)) + derive.Rank(c.name == last.Standby)
	}
	slices.SortFunc(fit, func(x, y announcer) int {
		return cmp.Or(x.penalty-y.penalty, standing(y)-standing(x), bytes.Compare(lots[x.name], lots[y.name]))
	})
	next := last
	next.Holders, next.Standby = nil, ""
	for i, c := range fit {
		switch {
		case i == 0, next.IsRouted && i < mostSpeakers && c.penalty == fit[0].penalty:
			next.Holders = append(next.Holders, c.name)
		case next.Standby == "":
			next.Standby = c.name
		}
	}
	slices.Sort(next.Holders)
	// A sound speaker withdraws its route itself, and a new term would stir the others' for nothing.
	mayLinger := func(name string) bool {
		isSound := slices.ContainsFunc(every, func(c announcer) bool { return c.name == name && c.penalty <= hosts.DrainedPenalty })
		return !slices.Contains(next.Holders, name) && (!next.IsRouted || !isSound)
	}
	if slices.ContainsFunc(last.Holders, mayLinger) {
		next.Term += admit.TermStep
	}
	return next
}
