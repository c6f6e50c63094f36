package flows

import (
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A target is somewhere that this host must send a group's packets. All remote
// members on one chassis are one target, so a new member mostly changes nothing.
type target struct {
	kind   targetKind
	tunnel tunnel
	// key is a port's. Behind a tunnel, only another zone's ports have one: it has other groups.
	key uint32
}

type targetKind uint8

const (
	tunnelTarget targetKind = iota
	// A sourceTarget is on every chassis, and is served by the sender's alone.
	sourceTarget
	localTarget
)

// Open vSwitch drops a packet after 4,096 table lookups, and counts afresh when
// the packet has been through the datapath again. A group that hashes makes it do
// that, so a large flood goes through floodGroup in parts of this many ports.
const floodPart = 48

// tunnelPart does the same for the 64 kB that a flow's actions, and the datapath's, may take.
const tunnelPart = 128

var (
	floodGroup = of.Select([]of.Bucket{{Weight: 1, Actions: do().Resubmit(lflow.TableFloodPart)}})
	// forkGroup is a clone for that: the actions after a real one would end with it.
	forkGroup = of.Select([]of.Bucket{{Weight: 1, Actions: do().Resubmit(lflow.TableFloodFork)}}, partField)
	partField = of.Reg(6)
)

func (n *Rules) declareFlooding() {
	targets := derive.NewCollector[ovsdb.UUID, target](n.Engine, "multicast target")
	members := rows.ReadMembers(n.South, sb.MulticastGroupTable.Table, sb.MulticastGroupTable.Ports)
	derive.Each(members, "multicast member", func(r *derive.Run, member derive.Pair[ovsdb.UUID, ovsdb.UUID], _ struct{}) {
		for _, t := range n.targetsOf(r, member.Right) {
			targets.Emit(r, member.Left, t)
		}
	})
	type group struct {
		datapath ovsdb.UUID
		key      uint32
	}
	groups := derive.Map(n.groupRows, "multicast group", func(_ *derive.Run, _ ovsdb.UUID, g sb.MulticastGroup) (group, bool) {
		return group{g.Datapath(), uint32(g.TunnelKey())}, true
	})
	lists := derive.Merge(targets, func(_ ovsdb.UUID, list []target) ([]target, error) { return list, nil })
	lists.Describe(n.groupRows.Subject)
	derive.Each(lists, "multicast flows", func(r *derive.Run, id ovsdb.UUID, list []target) {
		g := groups.OrZero(r, id)
		if d, ok := n.datapaths.Get(r, g.datapath); ok {
			n.addFlood(n.flowsOf(r, id), d.key, g.key, list)
		}
	})
}

func (n *Rules) targetsOf(r *derive.Run, id ovsdb.UUID) (targets []target) {
	p := n.Ports.OrZero(r, id)
	d, isLocal := n.datapaths.Get(r, p.datapath)
	switch isPlugged := n.Plugged.Has(r, id); {
	case !isLocal || p.kind == externalPort || p.kind == virtualPort:
		return nil
	case p.kind == patchPort && !d.isTransit, p.kind == localPort && isPlugged:
		return []target{{kind: sourceTarget, key: p.key}}
	case isPlugged || p.kind == patchPort || n.hosted.Has(r, id) || n.localnets.Has(r, id):
		targets = []target{{kind: localTarget, key: p.key}}
	}
	if n.uplinks.Count(r, p.datapath) > 0 {
		return targets
	}
	holders := n.holders.OrZero(r, id)
	for _, t := range n.tunnelsTo(r, holders) {
		targets = append(targets, target{tunnel: t})
		if p.kind == RemotePort {
			targets[len(targets)-1].key = p.key
		}
	}
	return targets
}

func (n *Rules) addFlood(f flowSet, datapath, group uint32, targets []target) {
	var tunnels []target
	keys := map[targetKind][]uint32{}
	for _, t := range targets {
		if t.kind == tunnelTarget {
			tunnels = append(tunnels, t)
		} else {
			keys[t.kind] = append(keys[t.kind], t.key)
		}
	}
	to := leaving(datapath, group)
	f.add(lflow.TableRemoteOutput, 100, to,
		slices.Concat(n.sendAll(f, datapath, group, tunnels), n.deliverAll(f, to, keys[sourceTarget]), stayLocal))
	f.add(lflow.TableLocalOutput, 100, to, n.deliverAll(f, to, keys[localTarget]))
}

func (n *Rules) sendAll(f flowSet, datapath, group uint32, targets []target) (actions of.Actions) {
	if len(targets) > tunnelPart {
		number := uint32(1 << 16) // above the keys of ports, which number the other parts
		for part := range slices.Chunk(targets, tunnelPart) {
			actions = n.fork(f, actions, leaving(datapath, group), number, n.sendAll(f, datapath, group, part))
			number++
		}
		return actions
	}
	for i, t := range targets {
		if t.key != 0 {
			actions = n.encapsulate(f.run, actions, t.tunnel.isVXLAN, datapath, t.key)
		} else if i == 0 || targets[i-1].key != 0 || targets[i-1].tunnel.isVXLAN != t.tunnel.isVXLAN {
			actions = n.encapsulate(f.run, actions, t.tunnel.isVXLAN, datapath, group)
		}
		actions = t.tunnel.send(actions)
	}
	return actions
}

func (n *Rules) deliverAll(f flowSet, to of.Match, keys []uint32) (actions of.Actions) {
	if len(keys) > floodPart {
		for part := range slices.Chunk(keys, floodPart) {
			actions = n.fork(f, actions, to, part[0], n.deliverAll(f, to, part))
		}
		return actions
	}
	for _, key := range keys {
		actions = actions.Clone(do().Set(lflow.OutportField, of.Number(key)).Resubmit(lflow.TableLocalOutput))
	}
	return actions
}

// fork appends the actions by which a copy of the packet goes through the datapath again, and then takes part.
func (n *Rules) fork(f flowSet, actions of.Actions, to of.Match, number uint32, part of.Actions) of.Actions {
	f.add(lflow.TableFloodFork, 100, to, do().Group(n.groupID(f.run, floodGroup)))
	f.add(lflow.TableFloodPart, 100, to.With(partField, of.Number(number)), part)
	return actions.Set(partField, of.Number(number)).Group(n.groupID(f.run, forkGroup))
}
