package controller

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A setID is a PodSet as text.
type setID string

// A group is the Pods of a PodSet in one Vpc, as Vpcs may have the same addresses.
// With a port, it has only those with a container that has that.
type group struct {
	set  setID
	vpc  string
	port objects.NamedPort
}

// hashName returns a name that follows from a spelling. Rows are stored under it, so no spelling may ever change.
func hashName(prefix, spelling string) string {
	id := ovsdb.DeriveUUID([]byte(spelling))
	return fmt.Sprintf("%s%x", prefix, id[:12])
}

// nameFor is hashName for one text.
func nameFor(prefix, text string) string { return hashName(prefix, strconv.Quote(text)) }

func (g group) name() string {
	const spelling = "controller.group{set:%q, vpc:%q, port:objects.NamedPort{Name:%q, Protocol:%q, Number:%#x}}"
	return hashName("kiln_pods_", fmt.Sprintf(spelling, g.set, g.vpc, g.port.Name, g.port.Protocol, g.port.Number))
}

// A portName is what a rule knows of a port that it names.
type portName struct {
	set  setID
	name string
}

type groupTables struct {
	askedBlocks   *derive.Collector[string, ipBlock]
	hostAddresses *derive.Table[string, hostAddresses]
	corrections   *derive.Table[string, correction]
	podSets       *derive.Collector[setID, objects.PodSet]
	portNames     derive.Set[portName]
	nodeSets      matcher
	nodeAskers    derive.Set[derive.Pair[query, string]]
	podMatcher    matcher
	podMatches    *derive.Index[query, derive.Pair[query, objects.Key], struct{}]
	setSizes      *derive.Table[setID, int]

	portGroups, addressSets *rows.Owned[string]
	groupMembers, groupACLs *rows.Members[ovsdb.UUID]
	setMembers              *rows.Members[string]
	// occupied finds the groups of a PodSet that have Pods, and with a name those for that port.
	// peopled also counts the Pods of other zones.
	occupied, peopled *derive.Index[portName, group, struct{}]
	// farMembers holds those Pods with their addresses, and farGroups the groups whose addresses some ACL needs.
	farMembers *derive.Collector[derive.Pair[group, objects.Key], []netip.Addr]
	farGroups  derive.Set[group]
}

func (c *controller) openGroups() {
	c.podSets, c.portNames = derive.NewCollector[setID, objects.PodSet](c.engine, "set of Pods"), derive.NewSet[portName](c.engine, "named port")
	c.nodeSets, c.podMatcher = c.newMatcher(), c.newMatcher()
	c.nodeAskers = derive.NewSet[derive.Pair[query, string]](c.engine, "set of Nodes")
	c.askedBlocks = derive.NewCollector[string, ipBlock](c.engine, "block")
	c.portGroups, c.addressSets = c.ownByName(nb.PortGroupTable.Table.Name), c.ownByName(nb.AddressSetTable.Table.Name)
	c.groupACLs = c.ownMembers(nb.PortGroupTable.Table.Name, nb.PortGroupTable.ACLs, nb.ACLTable.Table.Name)
	c.setMembers = rows.OwnMembers(c.sink, nb.AddressSetTable.Table, nb.AddressSetTable.Addresses, func(_ *ovsdb.Snapshot, set nb.AddressSet, _ string) bool { return isOurs(set.Row) })
}

func (c *controller) askForGroups(r *derive.Run, set objects.PodSet) setID {
	c.podSets.Emit(r, idOf(set), set)
	return idOf(set)
}

// groupsOf returns those of a PodSet that have Pods.
func (c *controller) groupsOf(r *derive.Run, set objects.PodSet) []group {
	return c.occupied.Keys(r, portName{set: idOf(set)})
}

func (c *controller) addGroupACL(r *derive.Run, group string, owner objects.Key, a acl) {
	c.groupACLs.Add(r, c.portGroups.Ref(r, group), c.wantACL(r, owner, a))
}

func idOf(set objects.PodSet) setID { return setID(textOf(set)) }

// wantGroup makes the group even if it is empty, so that a match can name it.
func (c *controller) wantGroup(r *derive.Run, g group) string {
	name := g.name()
	c.portGroups.Want(r, name, nb.PortGroupTable.Name.Is(name), externalIDs.Is(ownedBy(objects.KindVpc.Named(g.vpc))))
	return name
}

// declareGroups puts each Pod into its groups, in the transaction that makes its port.
func (c *controller) declareGroups() {
	sets := derive.Merge(c.podSets, func(_ setID, same []objects.PodSet) (objects.PodSet, error) { return same[0], nil })
	byPod := derive.Distinct(askForPods(c, sets))
	selectors, scopes := c.podMatcher.endAsking(), derive.NewSet[string](c.engine, "searched namespace")
	derive.Each(selectors, "searched namespace", func(r *derive.Run, q query, _ objects.Selector) { scopes.Add(r, q.scope) })
	searched := derive.Distinct(scopes)
	c.podMatches = find(c.engine, selectors, derive.Map(c.present, "Pod's labels", func(_ *derive.Run, key objects.Key, object client) (labelled, bool) {
		pod, isPod := object.(*objects.Pod)
		return labelled{key.Namespace, object.Metadata().Labels}, isPod && pod.Router == ""
	}), derive.Map(c.farPods, "far Pod's labels", func(r *derive.Run, key objects.Key, far farPod) (labelled, bool) {
		return far.labelled, searched.Has(r, key.Namespace)
	}))

	named, occupied := derive.Distinct(c.portNames), derive.NewSet[group](c.engine, "group with Pods")
	peopled := derive.NewSet[group](c.engine, "group with Pods anywhere")
	c.farMembers, c.farGroups = derive.NewCollector[derive.Pair[group, objects.Key], []netip.Addr](c.engine, "far member"), derive.NewSet[group](c.engine, "far group")
	c.groupMembers = c.ownMembers(nb.PortGroupTable.Table.Name, nb.PortGroupTable.Ports, nb.LogicalSwitchPortTable.Table.Name)
	c.setSizes = c.estimateSizes(byPod)
	eachMatchOf(byPod, c.podMatches, "group member", func(r *derive.Run, id setID, pod objects.Key) {
		for _, m := range c.membersOf(r, pod) {
			for _, port := range append([]objects.NamedPort{{}}, m.named...) {
				if port.Name != "" {
					if port.Protocol = port.Protocol.OrTCP(); !named.Has(r, portName{id, port.Name}) {
						continue
					}
				}
				g := group{id, m.vpc, port}
				if peopled.Add(r, g); m.port == "" {
					c.farMembers.Emit(r, derive.Pair[group, objects.Key]{Left: g, Right: pod}, m.ips)
					continue
				}
				occupied.Add(r, g)
				c.groupMembers.Add(r, c.portGroups.Ref(r, c.wantGroup(r, g)), c.switchPorts.Ref(r, m.port))
			}
		}
	})
	byName := func(g group, _ struct{}) (portName, bool) { return portName{g.set, g.port.Name}, true }
	c.occupied, c.peopled = derive.NewIndex(derive.Distinct(occupied), byName), derive.NewIndex(derive.Distinct(peopled), byName)
	c.declareNodeSets()
}

// inGroup matches the address of a group's Pod, wherever that runs.
func (c *controller) inGroup(r *derive.Run, field func(lflow.Family) lflow.IPField, g group) lflow.Match {
	if !c.isZone() {
		return inSets(field, c.wantGroup(r, g))
	}
	c.farGroups.Add(r, g)
	c.addNetworks(r, g.farSet(), objects.KindVpc.Named(g.vpc))
	return lflow.Or(inSets(field, c.wantGroup(r, g)), inSets(field, g.farSet()))
}

func (g group) farSet() string { return g.name() + "_far" }

// declareFarGroups comes after all rules that call inGroup. So a far Pod that none of those selects is in no row.
func (c *controller) declareFarGroups() {
	members := derive.Merge(c.farMembers, func(_ derive.Pair[group, objects.Key], lists [][]netip.Addr) ([]netip.Addr, error) {
		return slices.Concat(lists...), nil
	})
	wanted := derive.Distinct(c.farGroups)
	derive.Each(members, "far member", func(r *derive.Run, key derive.Pair[group, objects.Key], ips []netip.Addr) {
		for _, ip := range ips {
			if wanted.Has(r, key.Left) {
				c.setMembers.Add(r, c.addressSets.Ref(r, setFor(key.Left.farSet(), ip)), ip.String())
			}
		}
	})
}
