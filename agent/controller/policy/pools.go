package policy

import (
	"net/netip"

	"kiln/agent/controller/address"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// DeclarePoolSets makes the address sets of the IPPools in force that ask for them.
func DeclarePoolSets(groups *owned.Groups, pools *derive.Table[string, *objects.IPPool],
	reservations *derive.Table[string, address.Reservation],
) {
	asking := derive.Map(pools, "IPPool with a set", func(r *derive.Run, name string, p *objects.IPPool) (status.Seniority, bool) {
		v, exists := reservations.Get(r, name)
		return status.Seniority{Key: p.Key(), Created: p.Created}, exists && !v.IsRefused() && v.Spec.EnableAddressSet
	})
	rivals := derive.NewIndex(asking, func(name string, _ status.Seniority) (string, bool) { return objects.PoolSetName(name), true })
	derive.Each(asking, "IPPool's set", func(r *derive.Run, name string, own status.Seniority) {
		set := objects.PoolSetName(name)
		for other, rival := range rivals.All(r, set) {
			if rival.CompareAge(own) < 0 {
				r.ProblemWith(own.Key.String(), "spec.enableAddressSet: the older IPPool %s has the address set %s", other, set)
				return
			}
		}
		ranges, _ := reservations.Must(r, name).Spec.Ranges()
		var networks []netip.Prefix
		for _, each := range ranges {
			networks = each.AppendPrefixes(networks)
		}
		groups.AddNetworks(r, set, own.Key, networks...)
		// Kube-OVN has only this one. The pair is for a pool of both IP families.
		groups.AddAddresses(r, set, own.Key, owned.Texts(networks)...)
	})
}
