package northd

import (
	"strconv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func (n *northd) declarePolicies(sessions bfdSessions) {
	policyRows := rows.Read(n.nb, nb.LogicalRouterPolicyTable.Table)
	members := rows.ReadMembers(n.nb, nb.LogicalRouterTable.Table, nb.LogicalRouterTable.Policies)
	members.Describe(func(m link) string { return policyRows.Subject(m.Right) })
	named := derive.NewCollector[ovsdb.UUID, string](n.engine, "policy chain")
	derive.Each(members, "policy chain", func(r *derive.Run, m link, _ struct{}) {
		row, _ := policyRows.Get(r, m.Right)
		if name, _ := row.Chain(); name != "" {
			named.Emit(r, m.Left, name)
		}
	})
	chains := derive.Merge(named, func(_ ovsdb.UUID, names []string) ([]string, error) { return names, nil })
	n.onEvery(routerKind, "no policy", func(f flowSet) { f.add(routerPolicy, 0, lflow.True, jumpTo(routerResolve)) })
	derive.Each(members, "policy", func(r *derive.Run, m link, _ struct{}) {
		row, _ := policyRows.Get(r, m.Right)
		match, ok := userMatch(r, row.Match())
		if !ok {
			return
		}
		f, priority := n.flowsOn(r, m.Left, m.Right), 1+int(row.Priority())
		names, hasChains := chains.Get(r, m.Left)
		if chain, _ := row.Chain(); hasChains {
			match = lflow.And(policyChain.Is(numberIn(names, chain)), match)
		}
		var first lflow.Actions
		if text := row.Options().Get("pkt_mark"); text != "" {
			if mark, err := strconv.ParseUint(text, 10, 32); err != nil {
				r.Problem("options:pkt_mark %q is not a number of 32 bits", text)
			} else {
				first = lflow.Actions{lflow.Set(lflow.PktMark, mark)}
			}
		}
		switch target, _ := row.JumpChain(); row.Action() {
		case nb.LogicalRouterPolicyActionDrop:
			f.add(routerPolicy, priority, match, lflow.Drop)
		case nb.LogicalRouterPolicyActionAllow:
			f.add(routerPolicy, priority, match, then(first, jumpTo(routerResolve))...)
		case nb.LogicalRouterPolicyActionJump:
			if number := numberIn(names, target); number == 0 {
				r.Problem("it is left out: the router has no chain %q", target)
			} else {
				f.add(routerPolicy, priority, match, then(first, lflow.Set(policyChain, number), jumpTo(routerPolicy))...)
			}
		default:
			if hops := n.hopsOf(r, m.Left, row, sessions); len(hops) > 0 {
				fork{routerPolicy, routerChoosePolicy, routerResolve}.add(f, priority, match, first, hops, nil)
			}
		}
	})
}

func (n *northd) hopsOf(r *derive.Run, router ovsdb.UUID, row nb.LogicalRouterPolicy, sessions bfdSessions) (hops []hop) {
	nexthops := row.Nexthops().Slice()
	if only, _ := row.Nexthop(); len(nexthops) == 0 {
		nexthops = []string{only}
	}
	for _, text := range nexthops {
		if h, err := n.findHop(r, router, text, "", 0); err != nil {
			r.Problem("a next hop is left out: %v", err)
		} else if sessions.allows(r, h.via, row.BFDSessions().Slice()...) {
			hops = append(hops, h)
		}
	}
	return hops
}
