package controller

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// mostSpeakers is how many Nodes announce one address by BGP. Few routers spread over more.
const mostSpeakers = 8

// A carrier is a Node that a pool selects.
type carrier struct {
	name string
	// hops are its addresses on join, and speaks the IP families of its BGP sessions.
	hops     []netip.Addr
	networks []netip.Prefix
	speaks   []string
	doubt    int
}

func (c carrier) canAnnounce(l admit.Lease) bool {
	switch {
	case !ofFamily(c.hops, l.IP.Is4()).IsValid():
		return false
	case l.IsRouted:
		return slices.Contains(c.speaks, objects.FamilyName(l.IP.Is4()))
	}
	return isWithin(l.IP, c.networks)
}

// declareMembers has the Nodes watched that could hold an address.
func (b *balancerPools) declareMembers() {
	members := derive.NewCollector[string, string](b.engine, "pool's Node")
	derive.Each(b.hosts, "pool's Node", func(r *derive.Run, name string, h host) {
		if _, isExcluded := h.labels[objects.ExcludeLabel]; isExcluded {
			return
		}
		for _, p := range b.pools(r) {
			if p.NodeSelector.Matches(h.labels) {
				members.Emit(r, p.key.Name, name)
				b.targets.Emit(r, all{}, target{node: name, needsAgent: true})
			}
		}
	})
	b.members = derive.Merge(members, func(_ string, names []string) ([]string, error) { return names, nil })
}

// declareHolders fills in the Nodes of each lease. Each Service is placed by itself, so one that changes moves no other.
func (b *balancerPools) declareHolders(granted *derive.Table[objects.Key, tenancy], admitted *derive.Table[objects.Key, service],
	backends *derive.Table[feed.ServicePort, []feed.Backend], strays *derive.Table[objects.Key, strays],
) *derive.Table[objects.Key, tenancy] {
	carriers := derive.Map(b.members, "pool's carriers", func(r *derive.Run, _ string, names []string) (list []carrier, _ bool) {
		for _, name := range names {
			h, _ := b.hosts.Get(r, name)
			n, _ := b.nodes.Get(r, name)
			list = append(list, carrier{
				name: name, hops: h.hops, networks: h.networks, speaks: n.List(objects.AnnotationSpeaks),
				doubt: b.doubt(r, target{node: name, needsAgent: true}),
			})
		}
		return list, true
	})
	readyOn := func(r *derive.Run, s *objects.Service, is4 bool) map[string]bool {
		nodes := map[string]bool{}
		stray, _ := strays.Get(r, s.Key())
		for _, port := range s.Spec.Ports {
			list, _ := backends.Get(r, feed.ServicePort{Service: s.Key(), Name: port.Name})
			for _, backend := range list {
				if ip := backend.Address.Addr(); ip.Is4() == is4 && !backend.Terminating && !stray.ips[ip] {
					nodes[backend.Node] = true
				}
			}
		}
		return nodes
	}
	return derive.Map(granted, "holders", func(r *derive.Run, key objects.Key, t tenancy) (tenancy, bool) {
		s, _ := b.services.Get(r, key)
		v, _ := admitted.Get(r, key)
		placed := tenancy{refusal: t.refusal}
		for _, l := range t.leases {
			p, _ := b.pools(r).named(l.Pool)
			l.IsRouted = p.IsRouted()
			every, _ := carriers.Get(r, l.Pool)
			fit := slices.DeleteFunc(slices.Clone(every), func(c carrier) bool { return !c.canAnnounce(l) })
			why := b.checkLease(r, l.IP)
			if len(fit) == 0 {
				why = cmp.Or(why, lackOfCarriers(l, "Node"))
			}
			if s.Spec.ExternalTrafficPolicy == "Local" {
				ready := readyOn(r, s, l.IP.Is4())
				fit = slices.DeleteFunc(fit, func(c carrier) bool { return !ready[c.name] })
				if len(fit) == 0 && len(ready) > 0 {
					why = cmp.Or(why, lackOfCarriers(l, "Node with a ready backend"))
				}
			}
			if why.reason != "" || v.vpc != objects.DefaultVpc {
				fit = nil
			}
			l.Term = max(l.Term, uint32(max(1, s.Created.Unix())))
			placed.leases = append(placed.leases, chooseHolders(key, l, fit, every))
			placed.refusal = cmp.Or(placed.refusal, why)
		}
		return placed, true
	})
}

// checkLease says why an address that a Service keeps must not be announced, if so.
func (b *balancerPools) checkLease(r *derive.Run, ip netip.Addr) refusal {
	if cause, isSkipped := b.skipped.Get(r, ip); isSkipped {
		return refuse(objects.ReasonAddressInUse, "%v is not announced, as it is %s", ip, cause)
	}
	if cause := b.networks.Check(r, objects.DefaultVpc, ip, false); cause != "" {
		return refuse(objects.ReasonAddressInUse, "%v is not announced: %s", ip, cause)
	}
	return refusal{}
}

func lackOfCarriers(l admit.Lease, which string) refusal {
	need := "a network that contains it"
	if l.IsRouted {
		need = "a BGP session of its IP family"
	}
	const format = "no %s can announce %v: that takes %s, an address of its IP family on %s, the pool's nodeSelector, and no label %s"
	return refuse(objects.ReasonNoGateway, format, which, l.IP, need, objects.JoinSubnet, objects.ExcludeLabel)
}

// chooseHolders takes an address only from a Node that is more in doubt than another. A hash spreads the Services over the rest.
func chooseHolders(service objects.Key, last admit.Lease, fit, every []carrier) admit.Lease {
	lots := map[string][]byte{}
	for _, c := range fit {
		sum := sha256.Sum256([]byte(service.Path() + "/" + c.name))
		lots[c.name] = sum[:]
	}
	standing := func(c carrier) int {
		return 2*rank(slices.Contains(last.Holders, c.name)) + rank(c.name == last.Standby)
	}
	slices.SortFunc(fit, func(x, y carrier) int {
		return cmp.Or(x.doubt-y.doubt, standing(y)-standing(x), bytes.Compare(lots[x.name], lots[y.name]))
	})
	next := last
	next.Holders, next.Standby = nil, ""
	for i, c := range fit {
		switch {
		case i == 0, next.IsRouted && i < mostSpeakers && c.doubt == fit[0].doubt:
			next.Holders = append(next.Holders, c.name)
		case next.Standby == "":
			next.Standby = c.name
		}
	}
	slices.Sort(next.Holders)
	// A sound speaker withdraws its route itself, and a new term would stir the others' for nothing.
	mayLinger := func(name string) bool {
		isSound := slices.ContainsFunc(every, func(c carrier) bool { return c.name == name && c.doubt <= drainedDoubt })
		return !slices.Contains(next.Holders, name) && (!next.IsRouted || !isSound)
	}
	if slices.ContainsFunc(last.Holders, mayLinger) {
		next.Term += admit.TermStep
	}
	return next
}
