package controller

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/lookup"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

type nameTables struct {
	domains derive.Set[objects.Domain]
	// lookups holds the names that are to be followed, and answers what is known of them.
	lookups *derive.Table[string, struct{}]
	answers *derive.Input[string, lookup.Answer]
	// wildcards holds the value of AnnotationWildcards, if there are any.
	wildcards *derive.Table[all, string]
}

func domainSet(d objects.Domain) string { return hashName("kiln_names_", d) }

// declareNames keeps a pair of address sets for each Domain. Hosts report only names: what
// those stand for is the controller's own finding, so no Pod can open a rule by a forged answer.
func (c *controller) declareNames() {
	type cover = derive.Pair[objects.Domain, string]
	domains, covers, wild := derive.Distinct(c.domains), derive.NewSet[cover](c.engine, "name"), derive.NewCollector[all, string](c.engine, "wildcard")
	derive.Each(domains, "Domain", func(r *derive.Run, d objects.Domain, _ struct{}) {
		if c.addNetworks(r, domainSet(d), defaultVpc); d.IsWild() {
			wild.Emit(r, all{}, string(d))
		} else {
			covers.Add(r, cover{Left: d, Right: string(d)})
		}
	})
	c.wildcards = derive.Merge(wild, func(_ all, list []string) (string, error) { return strings.Join(list, ","), nil })
	derive.Each(c.nodes, "names that were asked for", func(r *derive.Run, _ string, n *objects.Node) {
		for _, name := range n.List(objects.AnnotationNames) {
			for _, d := range objects.WildcardsOver(name) {
				if c.covers(n.Name) && domains.Has(r, d) && objects.IsHostName(name) {
					covers.Add(r, cover{Left: d, Right: name})
				}
			}
		}
	})
	written := derive.NewIndex(rows.Read(c.nb, nb.AddressSetTable.Table), func(_ ovsdb.UUID, set nb.AddressSet) (string, bool) { return set.Name(), true })
	lookups := derive.NewSet[string](c.engine, "lookup")
	c.answers = derive.NewInput[string, lookup.Answer](c.engine, "answer")
	derive.Each(derive.Distinct(covers), "name's addresses", func(r *derive.Run, name cover, _ struct{}) {
		lookups.Add(r, name.Right)
		answer, _ := c.answers.Get(r, name.Right)
		if answer.Fault != "" {
			r.ProblemWith("the name "+name.Right, "it cannot be resolved, so its last addresses stay: %s", answer.Fault)
		}
		networks := make([]netip.Prefix, len(answer.Addresses))
		for i, ip := range answer.Addresses {
			networks[i] = netip.PrefixFrom(ip, ip.BitLen())
		}
		// A controller that has just started goes by what the last one knew.
		if !answer.IsKnown {
			_, v4, _ := written.First(r, domainSet(name.Left)+"_ip4")
			_, v6, _ := written.First(r, domainSet(name.Left)+"_ip6")
			for _, text := range slices.Concat(v4.Addresses().Slice(), v6.Addresses().Slice()) {
				if network, err := ether.ParseIP(text); err == nil {
					networks = append(networks, network)
				}
			}
		}
		c.addNetworks(r, domainSet(name.Left), defaultVpc, networks...)
	})
	c.lookups = derive.Distinct(lookups)
}
