package podset

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/lookup"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A cover is a name that a Domain stands for.
type cover struct {
	domain objects.Domain
	name   lookup.Name
}

func DomainSet(d objects.Domain) string { return owned.NameFor("kiln_names_", string(d)) }

// Names is the addresses of the DNS names in rules.
type Names struct {
	// Lookups holds the names that are to be followed, and Answers what is known of them.
	Lookups *derive.Table[lookup.Name, struct{}]
	Answers *derive.Input[lookup.Name, lookup.Answer]
	// Wildcards holds the value of AnnotationWildcards, if there are any.
	Wildcards *derive.Table[rows.Only, string]
	// unresolved says, of a denied name, why its rule does not do what it says.
	unresolved  *derive.Table[objects.Domain, string]
	writtenSets *derive.Index[string, ovsdb.UUID, nb.AddressSet]

	engine      *derive.Engine
	north       *rows.Feed
	site        site.Site
	nodes       *derive.Table[string, *objects.Node]
	groups      *owned.Groups
	podRequests *Requests
}

// NewNames keeps a pair of address sets for each Domain. Hosts report only names: what
// those stand for is the controller's own finding, so no Pod can open a rule by a forged answer.
func NewNames(engine *derive.Engine, north *rows.Feed, site site.Site, nodes *derive.Table[string, *objects.Node], groups *owned.Groups,
	podRequests *Requests,
) *Names {
	ns := &Names{engine: engine, north: north, site: site, nodes: nodes, groups: groups, podRequests: podRequests}
	domains := derive.Distinct(ns.podRequests.domains)
	covers := ns.declareCovers(domains)
	ns.writtenSets = derive.NewIndex(rows.Read(ns.north, nb.AddressSetTable.Table), func(_ ovsdb.UUID, set nb.AddressSet) (string, bool) {
		return set.Name(), true
	})
	lookups := derive.NewSet[lookup.Name](ns.engine, "lookup")
	ns.Answers = derive.NewInput[lookup.Name, lookup.Answer](ns.engine, "answer")
	derive.Each(covers, "name's addresses", func(r *derive.Run, each cover, _ struct{}) {
		lookups.Add(r, each.name)
		if !each.domain.IsDenied() {
			ns.addAllowed(r, each)
		}
	})
	ns.unresolved = derive.Map(domains, "denied name", func(r *derive.Run, d objects.Domain, _ struct{}) (string, bool) {
		// The manager asks no DNS server: each zone does.
		if !d.IsDenied() || !ns.site.HasNorthbound {
			return "", false
		}
		cause := ns.addDenied(r, d)
		return cause, cause != ""
	})
	ns.Lookups = derive.Distinct(lookups)
	return ns
}

func (ns *Names) declareCovers(domains *derive.Table[objects.Domain, struct{}]) *derive.Table[cover, struct{}] {
	covers := derive.NewSet[cover](ns.engine, "name")
	wild := derive.NewCollector[rows.Only, string](ns.engine, "wildcard")
	derive.Each(domains, "Domain", func(r *derive.Run, d objects.Domain, _ struct{}) {
		ns.groups.AddNetworks(r, DomainSet(d), owned.DefaultVpc)
		if d.IsWild() {
			wild.Emit(r, rows.Only{}, string(d))
		} else {
			covers.Add(r, cover{domain: d, name: lookup.Name{Text: d.Name()}})
		}
	})
	ns.Wildcards = derive.Merge(wild, func(_ rows.Only, list []string) (string, error) { return strings.Join(list, ","), nil })
	derive.Each(ns.nodes, "names that were asked for", func(r *derive.Run, _ string, n *objects.Node) {
		if !ns.site.Covers(n.Name) {
			return
		}
		for _, name := range n.List(objects.AnnotationNames) {
			for _, d := range objects.WildcardsOver(name) {
				if domains.Has(r, d) && objects.IsHostName(name) {
					covers.Add(r, cover{domain: d, name: lookup.Name{Text: name, IsFromPod: true}})
				}
			}
		}
	})
	return derive.Distinct(covers)
}

func (ns *Names) addAllowed(r *derive.Run, each cover) {
	answer := ns.Answers.OrZero(r, each.name)
	report := r.ProblemWith
	if each.name.IsFromPod {
		report = r.NoticeWith // a Pod may ask for any name
	}
	if answer.Fault != "" {
		report("the name "+each.name.Text, "it cannot be resolved, so its last addresses stay: %s", answer.Fault)
	}
	networks := ipam.HostPrefixes(answer.Addresses)
	// A controller that has just started goes by what the last one knew. A Pod's
	// new name must not do so, or it would keep the addresses of all the others.
	isWhole, isPodsNew := answer.KnowsIPv4 && answer.KnowsIPv6, answer.IsNew && each.name.IsFromPod
	if !isWhole && !isPodsNew {
		written, _ := ns.writtenNetworks(r, each.domain)
		networks = append(networks, slices.DeleteFunc(written, func(p netip.Prefix) bool { return answer.Knows(p.Addr()) })...)
	}
	ns.groups.AddNetworks(r, DomainSet(each.domain), owned.DefaultVpc, networks...)
}

// addDenied lets a name stand for all addresses until it is known for which, and returns what is amiss.
func (ns *Names) addDenied(r *derive.Run, d objects.Domain) (cause string) {
	answer := ns.Answers.OrZero(r, lookup.Name{Text: d.Name()})
	written, wasWritten := ns.writtenNetworks(r, d)
	if !wasWritten {
		written, _ = ns.writtenNetworks(r, objects.Domain(d.Name()))
	}
	if !wasWritten && len(written) == 0 {
		written = objects.Everywhere
	}
	networks := ipam.HostPrefixes(answer.Addresses)
	if answer.Fault != "" {
		cause = fmt.Sprintf("%s cannot be resolved, so only its last addresses are denied: %s", d.Name(), answer.Fault)
	}
	for _, network := range written {
		isKnown := answer.Knows(network.Addr())
		// Pods may still remember the addresses that an earlier controller knew.
		if !isKnown || network.IsSingleIP() && !answer.IsSettled {
			networks = append(networks, network)
		}
		if !isKnown && !network.IsSingleIP() {
			cause = fmt.Sprintf("its rule denies all addresses until %s is resolved: %s",
				d.Name(), cmp.Or(answer.Fault, "no answer has come yet"))
		}
	}
	ns.groups.AddNetworks(r, DomainSet(d), owned.DefaultVpc, networks...)
	return cause
}

// CheckNames says why a firewall does not deny just the names that it should.
func (ns *Names) CheckNames(r *derive.Run, key objects.Key, spec *objects.FirewallSpec) status.Refusal {
	if spec == nil {
		return status.Refusal{}
	}
	for _, rule := range spec.Rules() {
		for _, d := range rule.Domains {
			cause, isUnresolved := ns.unresolved.Get(r, d)
			if !isUnresolved {
				continue
			}
			// Its status would not show it.
			if !ns.site.MayPatch(key) {
				r.ProblemWith(key.String(), "%s", cause)
			}
			return status.Refuse(objects.ReasonNameNotResolved, "%s", cause)
		}
	}
	return status.Refusal{}
}

// writtenNetworks returns what the Northbound has in a Domain's sets, and whether it has those.
func (ns *Names) writtenNetworks(r *derive.Run, d objects.Domain) (networks []netip.Prefix, exists bool) {
	for _, suffix := range []string{"_ip4", "_ip6"} {
		_, set, ok := ns.writtenSets.First(r, DomainSet(d)+suffix)
		if !ok {
			continue
		}
		exists = true
		for text := range set.Addresses().All() {
			network, err := ether.ParseIP(text)
			if err == nil {
				networks = append(networks, network)
			}
		}
	}
	return networks, exists
}
