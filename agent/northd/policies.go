package northd

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

var policyRows = rowKind[nb.LogicalRouterPolicy]{
	view:       nb.LogicalRouterPolicyTable.View,
	needsMatch: true,
	check:      checkPolicy,
	restricts:  func(row nb.LogicalRouterPolicy) bool { return row.Action() == nb.LogicalRouterPolicyActionDrop },
}

func checkPolicy(row nb.LogicalRouterPolicy) error {
	if row.Action() == nb.LogicalRouterPolicyActionDrop {
		return nil
	}
	if text := row.Options().Get("pkt_mark"); text != "" && !numberOf(32)(text) {
		return fmt.Errorf("options:pkt_mark %q is not a number of 32 bits", text)
	}
	if row.Action() != nb.LogicalRouterPolicyActionReroute {
		return nil
	}
	for _, text := range nexthopsOf(row) {
		via, err := ether.ParseIP(text)
		if err != nil || !via.IsSingleIP() {
			return fmt.Errorf("the next hop %q is not one IP address", text)
		}
	}
	return nil
}

func nexthopsOf(row nb.LogicalRouterPolicy) []string {
	if only, _ := row.Nexthop(); row.Nexthops().Len() == 0 {
		return []string{only}
	}
	return row.Nexthops().Slice()
}

func (n *northd) declarePolicies(sessions bfdSessions) {
	n.claimColumns("Logical_Router", "policies")
	n.claimColumns("Logical_Router_Policy", "priority chain match action jump_chain nexthop nexthops bfd_sessions output_port")
	n.claimOptions("Logical_Router_Policy", "pkt_mark")
	all := rows.Read(n.nb, nb.LogicalRouterPolicyTable.Table)
	members := rows.ReadMembers(n.nb, nb.LogicalRouterTable.Table, nb.LogicalRouterTable.Policies)
	members.Describe(func(m link) string { return all.Subject(m.Right) })
	named := derive.NewCollector[ovsdb.UUID, string](n.engine, "policy chain")
	derive.Each(members, "policy chain", func(r *derive.Run, m link, _ struct{}) {
		row := all.OrZero(r, m.Right)
		if name, _ := row.Chain(); name != "" {
			named.Emit(r, m.Left, name)
		}
	})
	chains := derive.Merge(named, func(_ ovsdb.UUID, names []string) ([]string, error) { return names, nil })
	n.onEvery(routerKind, "no policy", func(f flowSet) {
		f.add(pipeline.RouterInPolicy, 0, lflow.True, pipeline.JumpTo(pipeline.RouterInARPResolve))
	})
	derive.Each(members, "policy", func(r *derive.Run, m link, _ struct{}) {
		row := all.OrZero(r, m.Right)
		names := chains.OrZero(r, m.Left)
		kind := policyRows
		kind.check = func(row nb.LogicalRouterPolicy) error {
			if target, _ := row.JumpChain(); row.Action() == nb.LogicalRouterPolicyActionJump && numberIn(names, target) == 0 {
				return fmt.Errorf("the router has no chain %q", target)
			}
			return cmp.Or(checkPolicy(row), n.checkHops(r, m.Left, row))
		}
		for _, v := range inForce(n, r, kind, row.Row) {
			n.addPolicy(n.flowsOn(r, m.Left, m.Right).backing(v.backup), v, names, sessions)
		}
	})
}

// checkHops returns an error if a policy reroutes, and the router reaches none of its next hops.
func (n *northd) checkHops(r *derive.Run, router ovsdb.UUID, row nb.LogicalRouterPolicy) (err error) {
	if row.Action() != nb.LogicalRouterPolicyActionReroute {
		return nil
	}
	for _, text := range nexthopsOf(row) {
		_, err = n.hopOfPolicy(r, router, row, text)
		if err == nil {
			return nil
		}
	}
	return err
}

func (n *northd) addPolicy(f flowSet, v version[nb.LogicalRouterPolicy], chains []string, sessions bfdSessions) {
	row, match, priority := v.row, v.match, 1+int(v.row.Priority())
	chain, _ := row.Chain()
	if chain != "" && numberIn(chains, chain) == 0 {
		return // only an earlier version names it, so nothing jumps there
	}
	if len(chains) > 0 {
		match = lflow.And(pipeline.PolicyChain.Is(numberIn(chains, chain)), match)
	}
	var first lflow.Actions
	mark, err := strconv.ParseUint(row.Options().Get("pkt_mark"), 10, 32)
	if err == nil {
		first = lflow.Actions{lflow.Set(lflow.PktMark, mark)}
	}
	switch row.Action() {
	case nb.LogicalRouterPolicyActionDrop:
		f.decidingFor(ruleOf(row.Row)).add(pipeline.RouterInPolicy, priority, match, lflow.Drop)
	case nb.LogicalRouterPolicyActionAllow:
		f.add(pipeline.RouterInPolicy, priority, match, then(first, pipeline.JumpTo(pipeline.RouterInARPResolve))...)
	case nb.LogicalRouterPolicyActionJump:
		target, _ := row.JumpChain()
		f.add(pipeline.RouterInPolicy, priority, match,
			then(first, lflow.Set(pipeline.PolicyChain, numberIn(chains, target)), pipeline.JumpTo(pipeline.RouterInPolicy))...)
	default:
		hops := n.hopsOf(f.run, f.datapath, row, sessions)
		if len(hops) > 0 {
			fork{pipeline.RouterInPolicy, pipeline.RouterInPolicyECMP, pipeline.RouterInARPResolve}.add(f, priority, match, first, hops,
				nil)
		}
	}
}

func (n *northd) hopsOf(r *derive.Run, router ovsdb.UUID, row nb.LogicalRouterPolicy, sessions bfdSessions) (hops []hop) {
	for _, text := range nexthopsOf(row) {
		if h, err := n.hopOfPolicy(r, router, row, text); err != nil {
			r.Problem("a next hop is left out: %v", err)
		} else if sessions.allows(r, h.via, row.BFDSessions().Slice()...) {
			hops = append(hops, h)
		}
	}
	return hops
}

func (n *northd) hopOfPolicy(r *derive.Run, router ovsdb.UUID, row nb.LogicalRouterPolicy, nexthop string) (hop, error) {
	id, isNamed := row.OutputPort()
	p, works := n.routerPorts.Get(r, id)
	if isNamed && !works {
		return hop{}, errors.New("its output_port is no port of a working router")
	}
	return n.findHop(r, router, nexthop, p.name, 0)
}
