package northd

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

func checkBackends(address, backends string) error {
	if hasVariables(address, backends) {
		return checkTemplates(address, backends)
	}
	vip, err := ether.ParseEndpoint(address)
	for _, text := range ether.SplitList(backends) {
		if err == nil {
			_, err = parseBackend(vip, text)
		}
	}
	return err
}

// vipsInForce returns the entries of the load balancers' vips, with the last good ones, which the
// Southbound has, in place of faulty ones. No VIP goes while an edit has put a faulty address there.
func (n *northd) vipsInForce() *derive.Table[vipKey, string] {
	entries := rows.ReadEntries(n.nb, nb.LoadBalancerTable.Table, nb.LoadBalancerTable.VIPs)
	copies := rows.Read(n.sb, sb.LoadBalancerTable.Table)
	all := derive.NewCollector[vipKey, string](n.engine, "VIP in force")
	damaged := derive.NewSet[ovsdb.UUID](n.engine, "load balancer with a faulty VIP")
	derive.Each(entries, "VIP in force", func(r *derive.Run, key vipKey, backends string) {
		err := checkBackends(key.Right, backends)
		if err == nil {
			all.Emit(r, key, backends)
			return
		}
		present, exists := copies.Get(r, key.Left)
		before, wasThere := present.VIPs().Lookup(key.Right)
		switch {
		case exists && !wasThere && checkBackends(key.Right, "") != nil:
			r.Problem("no VIP leaves it until this is put right: %v", err)
			damaged.Add(r, key.Left)
		case wasThere && checkBackends(key.Right, before) == nil:
			r.Problem("the last good backends of %s stay in force: %v", key.Right, err)
			all.Emit(r, key, before)
		default:
			all.Emit(r, key, backends)
		}
	})
	derive.Each(derive.Distinct(damaged), "kept VIPs", func(r *derive.Run, id ovsdb.UUID, _ struct{}) {
		present := copies.OrZero(r, id)
		for address, backends := range present.VIPs().All() {
			if key := (vipKey{Left: id, Right: address}); !entries.Has(r, key) {
				all.Emit(r, key, backends)
			}
		}
	})
	inForce := derive.Unique(all)
	inForce.Describe(entries.Subject)
	return inForce
}
