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
	hops := derive.NewCollector[netip.Addr, bool](n.engine, "next hop")
	n.neighbors = derive.NewInput[netip.Addr, neighbor](n.engine, "neighbour")
	derive.Each(derive.Distinct(used), "external route", func(r *derive.Run, e exit, _ struct{}) {
		var found []neighbor
		if route, ok := routes.Get(r, e.owner); ok {
			for _, hop := range route.Status.Result.NextHops {
				if hop.IP.Is4() == e.is4 {
					hops.Emit(r, hop.IP, hop.BFD)
					if state, ok := n.neighbors.Get(r, hop.IP); ok && state.state != dead {
						found = append(found, state)
					}
				}
			}
		}
		out, in := steeringRules(found)
		n.addChain(r, e.chain("out"), nft.Hook{}, out...)
		n.addChain(r, e.chain("in"), nft.Hook{}, in...)
		// The hook comes after the translation of destinations, and is there only while a Pod needs it.
		n.addChain(r, "inward", nft.Hook{}, lookUp(inwardMap)...)
		n.addChain(r, "steer", nft.Hook{At: nft.Prerouting, Priority: -90}, slices.Concat([]nft.Rule{
			{nft.Not(nft.In(portName)), nft.IsNew, nft.Goto("inward")}, {nft.Not(nft.In(portName)), nft.Accept},
			{nft.ToLocal, nft.Accept}, {nft.ToBroadcast, nft.Accept}, {nft.ToMulticast, nft.Accept},
			{nft.RoutedOut(portName), nft.Accept}, {nft.RoutedOut(hybridLink), nft.Accept},
		}, lookUp(nodeSet, nft.Accept), lookUp(outwardMap))...)
	})
	n.hops = derive.Merge(hops, func(_ netip.Addr, asks []bool) (bool, error) { return slices.Contains(asks, true), nil })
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

// survey routes to each hop, and returns how it finds them. A mark follows from the address, so that it outlasts a restart.
func (w *neighborhood) survey(ctx context.Context, hops *derive.Table[netip.Addr, bool]) (found map[netip.Addr]neighbor, failures error) {
	usesBFD := maps.Collect(hops.All())
	w.sessions.Keep(func(ip netip.Addr) bool { return usesBFD[ip] })
	w.mu.Lock()
	maps.DeleteFunc(w.states, func(ip netip.Addr, _ liveness) bool { return !usesBFD[ip] })
	states := maps.Clone(w.states)
	w.mu.Unlock()
	found, marked := map[netip.Addr]neighbor{}, map[uint32]netip.Addr{}
	const mostHops = 1024
	for _, ip := range slices.SortedFunc(maps.Keys(usesBFD), netip.Addr.Compare) {
		mac, err := host.Neighbor(ip)
		if len(marked) == mostHops {
			err = fmt.Errorf("the host's Pods have more than %d next hops", mostHops)
		}
		failures = errors.Join(failures, err)
		if err != nil {
			continue
		}
		hop := neighbor{mac: mac, state: alive}
		for n := crc32.ChecksumIEEE(ip.AsSlice()); hop.mark == 0 || marked[hop.mark].IsValid(); n++ {
			hop.mark = host.SteeringMark(n)
		}
		if usesBFD[ip] {
			hop.state = states[ip]
			failures = errors.Join(failures, w.sessions.Start(ctx, ip, func(isUp bool) { w.note(ip, isUp) }))
		}
		found[ip], marked[hop.mark] = hop, ip
		if hop.state == dead {
			failures = errors.Join(failures, fmt.Errorf("the next hop %v does not answer BFD, and is not used", ip))
		}
	}
	if w.isSteering || len(marked) > 0 {
		err := host.Steer(marked)
		w.isSteering = len(marked) > 0 || err != nil
		failures = errors.Join(failures, err)
	}
	return found, failures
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
