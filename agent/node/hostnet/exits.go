package hostnet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/claim"
	"kiln/datapath/nft"
)

// An exit is an object that leads Pods out, in one IP family.
type exit struct {
	owner objects.Key
	is4   bool
}

func (e exit) chain(purpose string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "{{%s %s %s} %t}", e.owner.Kind, e.owner.Namespace, e.owner.Name, e.is4))
	return fmt.Sprintf("%s_%x", purpose, sum[:10])
}

// A sender is a Pod's address that the controller has given to an exit.
type sender struct {
	exit
	isLocal bool
}

// declareExits follows the controller's choice for each Pod, and so its order of precedence.
func (n *rules) declareExits() {
	chosen := derive.NewCollector[netip.Addr, sender](n.engine, "sender")
	ips := feed.Read[*objects.IP](n.feed, objects.KindIP)
	derive.Each(ips, "sender", func(r *derive.Run, _ objects.Key, a *objects.IP) {
		if a.Spec.V4WayOut+a.Spec.V6WayOut == "" || !n.inVpc.Has(r, a.Spec.Subnet) {
			return
		}
		for _, ip := range a.Addresses() {
			if owner, ok := a.WayOut(ip); ok {
				chosen.Emit(r, ip, sender{exit{owner, ip.Is4()}, a.Spec.NodeName == n.node})
			}
		}
	})
	// An address that has just passed to another Pod may have two IPs for a moment.
	n.senders = derive.Merge(chosen, func(_ netip.Addr, list []sender) (sender, error) { return list[0], nil })

	held := derive.NewCollector[netip.Addr, claim.Claim](n.engine, "claimed address")
	sources := derive.NewCollector[exit, netip.Addr](n.engine, "EgressIP's source")
	derive.Each(feed.Read[*objects.EgressIP](n.feed, objects.KindEgressIP), "EgressIP",
		func(r *derive.Run, key objects.Key, e *objects.EgressIP) {
			for _, t := range e.Status.Result.Items {
				isHere := t.Node == n.node && t.IP.IsGlobalUnicast() && t.IP.Zone() == ""
				if isHere && isFree(r, key, fmt.Sprint("the address ", t.IP), n.reserved.Address(r, t.IP)) {
					held.Emit(r, t.IP, claim.Claim{Term: t.Term})
					sources.Emit(r, exit{key, t.IP.Is4()}, t.IP)
				}
			}
		})
	n.declareLeases(ips, held)
	n.held = derive.Merge(held, func(_ netip.Addr, list []claim.Claim) (claim.Claim, error) {
		return slices.MaxFunc(list, func(a, b claim.Claim) int { return cmp.Compare(a.Term, b.Term) }), nil
	})
	sourceOf := derive.Unique(sources)
	derive.Each(n.senders, "EgressIP's Pod", func(r *derive.Run, ip netip.Addr, s sender) {
		if s.owner.Kind != objects.KindEgressIP {
			return
		}
		// A host that has not yet heard that it holds the address must not send from its own.
		step := nft.Drop
		if source, ok := sourceOf.Get(r, s.exit); ok {
			// With its port kept, a connection can outlive a move.
			step = nft.SNAT(source, false)
		}
		n.addChain(r, s.chain("exit"), nft.Hook{}, nft.Rule{step})
		n.wantedItems.Emit(r, exitMap.Address(ip), nft.Content{Verdict: nft.Goto(s.chain("exit"))})
	})
}
