package hostnet

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/bfd"
	"kiln/datapath/ether"
	"kiln/datapath/host"
	"kiln/datapath/nft"
)

type liveness int

const (
	// undecided is a hop whose BFD session has just started.
	undecided liveness = iota
	alive
	dead
)

// A neighbor is a next hop as the host finds it.
type neighbor struct {
	mark  uint32
	mac   ether.MAC
	state liveness
	// fault says why it cannot be used, or not with the routing table that was asked for.
	fault string
}

// A hopUse is what the objects want of a next hop.
type hopUse struct {
	usesBFD bool
	// isOfRoute is false for one that only Subnets have. Their rule reports its faults.
	isOfRoute bool
}

// A connection keeps its next hop in its mark, whichever side opened it.
func (n neighbor) note() nft.Step { return nft.ConnectionMark.Set(host.SteeringMask, n.mark) }

func (n neighbor) steer(tests ...nft.Step) nft.Rule {
	return append(tests, nft.PacketMark.Set(host.SteeringMask, n.mark), nft.Accept)
}

// declareNextHops steers what the host's own Pods send under an AdminPolicyBasedExternalRoute.
func (n *rules) declareNextHops() {
	routes := feed.Read[*objects.ExternalRoute](n.feed, objects.KindExternalRoute)
	used := derive.NewSet[exit](n.engine, "external route")
	derive.Each(n.senders, "routed Pod", func(r *derive.Run, ip netip.Addr, s sender) {
		if s.owner.Kind == objects.KindExternalRoute && s.isLocal {
			used.Add(r, s.exit)
			for set, verdict := range map[nft.Set]nft.Step{
				exitMap: nft.Accept, outwardMap: nft.Goto(s.chain("out")), inwardMap: nft.Goto(s.chain("in")),
			} {
				n.wantedItems.Emit(r, set.Address(ip), nft.Content{Verdict: verdict})
			}
		}
	})
	hops := derive.NewCollector[host.Hop, hopUse](n.engine, "next hop")
	n.neighbors = derive.NewInput[host.Hop, neighbor](n.engine, "neighbour")
	derive.Each(derive.Distinct(used), "external route", func(r *derive.Run, e exit, _ struct{}) {
		var found []neighbor
		if route, ok := routes.Get(r, e.owner); ok {
			for _, hop := range route.Status.Result.NextHops {
				if hop.IP.Is4() == e.is4 {
					hops.Emit(r, host.Hop{IP: hop.IP}, hopUse{usesBFD: hop.BFD, isOfRoute: true})
					if state, ok := n.neighbors.Get(r, host.Hop{IP: hop.IP}); ok && state.state != dead {
						found = append(found, state)
					}
				}
			}
		}
		out, in := steeringRules(found)
		n.addChain(r, e.chain("out"), nft.Hook{}, out...)
		n.addChain(r, e.chain("in"), nft.Hook{}, in...)
		n.addSteeringHook(r)
	})
	n.declareSubnetGateways(hops)
	n.hops = derive.Merge(hops, func(_ host.Hop, uses []hopUse) (all hopUse, _ error) {
		for _, use := range uses {
			all.usesBFD = all.usesBFD || use.usesBFD
			all.isOfRoute = all.isOfRoute || use.isOfRoute
		}
		return all, nil
	})
}

// addSteeringHook comes after the translation of destinations, and is there only while something needs it.
func (n *rules) addSteeringHook(r *derive.Run) {
	n.addChain(r, "inward", nft.Hook{}, slices.Concat(lookUp(inwardMap), lookUp(subnetInMap))...)
	n.addChain(r, "steer", nft.Hook{At: nft.Prerouting, Priority: -90}, slices.Concat([]nft.Rule{
		{nft.Not(nft.In(portName)), nft.IsNew, nft.Goto("inward")}, {nft.Not(nft.In(portName)), nft.Accept},
		{nft.ToLocal, nft.Accept}, {nft.ToBroadcast, nft.Accept}, {nft.ToMulticast, nft.Accept},
		{nft.RoutedOut(portName), nft.Accept}, {nft.RoutedOut(hybridLink), nft.Accept},
	}, lookUp(nodeSet, nft.Accept), lookUp(outwardMap), lookUp(subnetOutMap))...)
}

// steeringRules drops what has no next hop: the host's own way out is not what the operator chose.
func steeringRules(hops []neighbor) (out, in []nft.Rule) {
	for _, hop := range hops {
		out = append(out, hop.steer(nft.ConnectionMark.Is(host.SteeringMask, hop.mark)))
		if !hop.mac.IsZero() {
			in = append(in, nft.Rule{nft.FromMAC(hop.mac), hop.note()})
		}
	}
	out = append(out, nft.Rule{nft.IsReply, nft.Accept})
	if proven := slices.DeleteFunc(slices.Clone(hops), func(hop neighbor) bool { return hop.state != alive }); len(proven) > 0 {
		hops = proven
	}
	for i, hop := range hops {
		out = append(out, hop.steer(nft.OneIn(len(hops)-i), hop.note()))
	}
	if len(hops) == 0 {
		return append(out, nft.Rule{nft.Drop}), in
	}
	return append(out, hops[0].steer()), in // what belongs to no connection
}

// neighborhood watches the next hops.
type neighborhood struct {
	sessions bfd.Host
	wake     func()
	// isSteering means that the host may have rules. It is true at first, as an earlier process may have left some.
	isSteering bool

	mu     sync.Mutex
	states map[netip.Addr]liveness
}

// survey routes to each hop, and returns how it finds them.
func (w *neighborhood) survey(ctx context.Context, hops *derive.Table[host.Hop, hopUse]) (found map[host.Hop]neighbor, failures error) {
	uses := maps.Collect(hops.All())
	usesBFD := func(ip netip.Addr) bool { return uses[host.Hop{IP: ip}].usesBFD }
	w.sessions.Keep(usesBFD)
	w.mu.Lock()
	maps.DeleteFunc(w.states, func(ip netip.Addr, _ liveness) bool { return !usesBFD(ip) })
	states := maps.Clone(w.states)
	w.mu.Unlock()
	found, marked := map[host.Hop]neighbor{}, map[uint32]host.Hop{}
	const mostHops = 1024
	for _, hop := range slices.SortedFunc(maps.Keys(uses), host.Hop.Compare) {
		mac, err := host.Neighbor(hop.IP)
		if len(marked) == mostHops {
			err = fmt.Errorf("the host's Pods have more than %d next hops", mostHops)
		}
		if uses[hop].isOfRoute {
			failures = errors.Join(failures, err)
		}
		if err != nil {
			found[hop] = neighbor{state: dead, fault: err.Error() + ", so what is for it is dropped"}
			continue
		}
		seen := neighbor{mark: freeMark(hop, marked), mac: mac, state: alive}
		if uses[hop].usesBFD {
			seen.state = states[hop.IP]
			failures = errors.Join(failures, w.sessions.Start(ctx, hop.IP, func(isUp bool) { w.note(hop.IP, isUp) }))
		}
		found[hop], marked[seen.mark] = seen, hop
		if seen.state == dead {
			failures = errors.Join(failures, fmt.Errorf("the next hop %v does not answer BFD, and is not used", hop.IP))
		}
	}
	if !w.isSteering && len(marked) == 0 {
		return found, failures
	}
	displaced, err := host.Steer(marked)
	w.isSteering = len(marked) > 0 || err != nil
	for hop, cause := range displaced {
		seen := found[hop]
		seen.fault = cause.Error() + ", so this host uses a table of its own"
		found[hop] = seen
	}
	return found, errors.Join(failures, err)
}

// freeMark follows from the hop, so that it outlasts a restart.
func freeMark(hop host.Hop, taken map[uint32]host.Hop) uint32 {
	for n := crc32.ChecksumIEEE(hop.IP.AsSlice()) + uint32(hop.Table); ; n++ {
		mark := host.SteeringMark(n)
		if !taken[mark].IP.IsValid() {
			return mark
		}
	}
}

func (w *neighborhood) note(ip netip.Addr, isUp bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	state := dead
	if isUp {
		state = alive
	}
	w.states[ip] = state
	w.wake()
}
