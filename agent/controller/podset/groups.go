package podset

import (
	"fmt"
	"math/bits"
	"net/netip"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/match"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// An ID is a PodSet as text.
type ID string

// A Group is the Pods of a PodSet in one Vpc, as Vpcs may have the same addresses.
// With a port, it has only those with a container that has that.
type Group struct {
	Set  ID
	Vpc  string
	Port objects.NamedPort
}

// Name returns that of its port group.
func (g Group) Name() string {
	const spelling = "controller.group{set:%q, vpc:%q, port:objects.NamedPort{Name:%q, Protocol:%q, Number:%#x}}"
	return owned.HashName("kiln_pods_", fmt.Sprintf(spelling, g.Set, g.Vpc, g.Port.Name, g.Port.Protocol, g.Port.Number))
}

// A GroupName is what a rule knows of a port that it names.
type GroupName struct {
	Set  ID
	Name string
}

type groupMember struct {
	group Group
	pod   objects.Key
}

func (g Group) farSet() string { return g.Name() + "_far" }

func (g Group) virtualSet() string { return g.Name() + "_virtual" }

// Sets is the answers to all Requests. Close comes after the last rule that matches on one.
type Sets struct {
	Found match.Answers[objects.Key]
	Sizes *derive.Table[ID, int]
	// Local finds the groups of a PodSet that have Pods, and with a name those for that port.
	// peopled also counts the Pods of other zones.
	Local    *derive.Index[GroupName, Group, struct{}]
	Anywhere *derive.Index[GroupName, Group, struct{}]
	// farMembers holds those Pods with their addresses, and farGroups the groups whose addresses some ACL needs.
	farMembers  *derive.Collector[groupMember, []netip.Addr]
	farGroups   derive.Set[Group]
	withVirtual *derive.Table[Group, struct{}]
	corrections *derive.Table[string, correction]
	// A name is a hash, and a group's members come one after the other.
	last     Group
	lastName string

	engine       *derive.Engine
	site         site.Site
	groups       *owned.Groups
	endpoints    *endpoint.Endpoints
	subnetBlocks *derive.Table[string, []objects.Block]
	ports        *address.Ports
	nodeHosts    *hosts.Hosts
	podRequests  *Requests
}

// New puts each Pod into its groups, in the transaction that makes its port.
func New(engine *derive.Engine, site site.Site, groups *owned.Groups, endpoints *endpoint.Endpoints,
	subnetBlocks *derive.Table[string, []objects.Block], ports *address.Ports, nodeHosts *hosts.Hosts, podRequests *Requests,
) *Sets {
	ss := &Sets{
		engine: engine, site: site, groups: groups, endpoints: endpoints, subnetBlocks: subnetBlocks, ports: ports, nodeHosts: nodeHosts,
		podRequests: podRequests,
	}
	sets := derive.Merge(ss.podRequests.sets, func(_ ID, same []objects.PodSet) (objects.PodSet, error) { return same[0], nil })
	questions := askForPods(ss.podRequests, sets)
	ss.findPods()
	ss.Sizes = ss.estimateSizes(questions)
	ss.farMembers = derive.NewCollector[groupMember, []netip.Addr](ss.engine, "far member")
	ss.farGroups = derive.NewSet[Group](ss.engine, "far group")
	named := derive.Distinct(ss.podRequests.portNames)
	local := derive.NewSet[Group](ss.engine, "group with Pods")
	anywhere := derive.NewSet[Group](ss.engine, "group with Pods anywhere")
	virtual := derive.NewSet[Group](ss.engine, "group with virtual addresses")
	match.EachMatch(questions, ss.Found, "group member", func(r *derive.Run, id ID, pod objects.Key) {
		for _, m := range ss.ports.MembersOf(r, pod) {
			for _, g := range groupsOfMember(r, id, m, named) {
				ss.join(r, g, pod, m, census{local: local, anywhere: anywhere, virtual: virtual})
			}
		}
	})
	byName := func(g Group, _ struct{}) (GroupName, bool) { return GroupName{Set: g.Set, Name: g.Port.Name}, true }
	ss.Local = derive.NewIndex(derive.Distinct(local), byName)
	ss.Anywhere = derive.NewIndex(derive.Distinct(anywhere), byName)
	ss.withVirtual = derive.Distinct(virtual)
	ss.declareNodeSets()
	return ss
}

// A census notes which groups have Pods here, which have any, and which have virtual addresses.
type census struct{ local, anywhere, virtual derive.Set[Group] }

func (ss *Sets) join(r *derive.Run, g Group, pod objects.Key, m endpoint.Member, c census) {
	c.anywhere.Add(r, g)
	if m.Port == "" {
		ss.farMembers.Emit(r, groupMember{group: g, pod: pod}, m.IPs)
		return
	}
	c.local.Add(r, g)
	ss.groups.AddToGroup(r, ss.WantGroup(r, g), m.Port)
	for _, ip := range m.Virtual {
		c.virtual.Add(r, g)
		ss.groups.AddNetworks(r, g.virtualSet(), objects.KindVpc.Named(g.Vpc), netip.PrefixFrom(ip, ip.BitLen()))
	}
}

// GroupsOf returns those of a PodSet that have Pods.
func (ss *Sets) GroupsOf(r *derive.Run, set objects.PodSet) []Group {
	return ss.Local.Keys(r, GroupName{Set: IDOf(set)})
}

// IDOf returns the same for equal sets. Stored names follow from it.
func IDOf(set objects.PodSet) ID { return ID(objects.TextOf(set)) }

// WantGroup makes the group even if it is empty, so that a match can name it.
func (ss *Sets) WantGroup(r *derive.Run, g Group) string {
	if ss.lastName == "" || g != ss.last {
		ss.last, ss.lastName = g, g.Name()
	}
	ss.groups.AddPortGroup(r, ss.lastName, g.Vpc)
	return ss.lastName
}

// findPods looks at a far Pod's labels only if some selector is for its namespace.
func (ss *Sets) findPods() {
	selectors := ss.podRequests.podMatcher.EndAsking()
	scopes := derive.NewSet[string](ss.engine, "searched namespace")
	derive.Each(selectors, "searched namespace", func(r *derive.Run, q match.Query, _ objects.Selector) { scopes.Add(r, q.Scope) })
	searched := derive.Distinct(scopes)
	near := derive.Map(ss.endpoints.Present, "Pod's labels",
		func(_ *derive.Run, key objects.Key, e *endpoint.Endpoint) (match.Labelled, bool) {
			return match.Labelled{Scope: key.Namespace, Labels: e.Meta.Labels}, e.Role == endpoint.Workload
		})
	far := derive.Map(ss.endpoints.FarPods, "far Pod's labels",
		func(r *derive.Run, key objects.Key, pod endpoint.FarPod) (match.Labelled, bool) {
			return pod.Labelled, searched.Has(r, key.Namespace)
		})
	ss.Found = match.Find(ss.engine, selectors, near, far)
}

// InGroup matches the address of a group's Pod, wherever that runs.
func (ss *Sets) InGroup(r *derive.Run, field func(lflow.Family) lflow.IPField, g Group) lflow.Match {
	if ss.site.CoversAll() {
		return owned.InSets(field, ss.WantGroup(r, g))
	}
	ss.farGroups.Add(r, g)
	ss.groups.AddNetworks(r, g.farSet(), objects.KindVpc.Named(g.Vpc))
	return lflow.Or(owned.InSets(field, ss.WantGroup(r, g)), owned.InSets(field, g.farSet()))
}

// MayBeInGroup also matches the virtual addresses that a group's Pod may hold. Others may hold those too, so only a denial takes it.
func (ss *Sets) MayBeInGroup(r *derive.Run, field func(lflow.Family) lflow.IPField, g Group) lflow.Match {
	own := ss.InGroup(r, field, g)
	if !ss.withVirtual.Has(r, g) {
		return own
	}
	return lflow.Or(own, owned.InSets(field, g.virtualSet()))
}

// Close comes after all rules that call InGroup. So a far Pod that none of those selects is in no row.
func (ss *Sets) Close() {
	members := derive.Merge(ss.farMembers, func(_ groupMember, lists [][]netip.Addr) ([]netip.Addr, error) {
		return slices.Concat(lists...), nil
	})
	wanted := derive.Distinct(ss.farGroups)
	derive.Each(members, "far member", func(r *derive.Run, key groupMember, ips []netip.Addr) {
		for _, ip := range ips {
			if wanted.Has(r, key.group) {
				ss.groups.AddToSet(r, owned.SetFor(key.group.farSet(), ip), ip.String())
			}
		}
	})
}

// estimateSizes counts each set's Pods, in each namespace down to a power of two,
// so that few of the Pods that come and go make a difference to what reads it.
func (ss *Sets) estimateSizes(queries *derive.Table[match.Question[ID], struct{}]) *derive.Table[ID, int] {
	type share struct {
		query match.Query
		size  int
	}
	shares := derive.NewCollector[ID, share](ss.engine, "size of a set")
	derive.Each(queries, "size of a set", func(r *derive.Run, asked match.Question[ID], _ struct{}) {
		if count := ss.Found.Count(r, asked.Query); count > 0 {
			shares.Emit(r, asked.Asker, share{query: asked.Query, size: 1 << (bits.Len(uint(count)) - 1)})
		}
	})
	return derive.Merge(shares, func(_ ID, list []share) (size int, _ error) {
		for _, s := range list {
			size += s.size
		}
		return size, nil
	})
}
