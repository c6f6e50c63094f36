package owned

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// AllPods is the port group of those in the default Vpc.
const AllPods = "kiln_all_pods"

// Groups writes port groups and address sets.
type Groups struct {
	portGroups   *rows.Owned[string]
	groupACLs    *rows.Members[ovsdb.UUID]
	groupMembers *rows.Members[ovsdb.UUID]
	addressSets  *rows.Owned[string]
	setMembers   *rows.Members[string]

	sink     *rows.Sink
	switches *Switches
}

func newGroups(sink *rows.Sink, switches *Switches) *Groups {
	g := &Groups{sink: sink, switches: switches}
	t, sets := nb.PortGroupTable, nb.AddressSetTable
	g.portGroups = ByName(g.sink, t.Table.Name)
	g.groupACLs = Members(g.sink, t.Table.Name, t.ACLs, nb.ACLTable.Table.Name)
	g.groupMembers = Members(g.sink, t.Table.Name, t.Ports, nb.LogicalSwitchPortTable.Table.Name)
	g.addressSets = ByName(g.sink, sets.Table.Name)
	g.setMembers = rows.OwnMembers(g.sink, sets.Table, sets.Addresses, func(_ *ovsdb.Snapshot, set nb.AddressSet, _ string) bool {
		return IsOurs(set.Row)
	})
	return g
}

// AddAddresses makes the set even if it is empty, so that a match can name it.
func (g *Groups) AddAddresses(r *derive.Run, set string, owner objects.Key, addresses ...string) {
	g.addressSets.Want(r, set, nb.AddressSetTable.Name.Is(set), ExternalIDs.Is(By(owner)))
	for _, address := range addresses {
		g.setMembers.Add(r, g.addressSets.Ref(r, set), address)
	}
}

// AddNetworks is AddAddresses for a pair of sets.
func (g *Groups) AddNetworks(r *derive.Run, name string, owner objects.Key, networks ...netip.Prefix) {
	g.AddAddresses(r, name+"_ip4", owner)
	g.AddAddresses(r, name+"_ip6", owner)
	for _, network := range networks {
		g.setMembers.Add(r, g.addressSets.Ref(r, SetFor(name, network.Addr())), network.String())
	}
}

// AddACL applies an ACL on the switches of a group's ports.
func (g *Groups) AddACL(r *derive.Run, group string, owner objects.Key, a ACL) {
	g.groupACLs.Add(r, g.portGroups.Ref(r, group), g.switches.wantACL(r, owner, a))
}

// AddPortGroup makes one of a Vpc, even if it is empty, so that a match can name it.
func (g *Groups) AddPortGroup(r *derive.Run, name, vpc string) {
	g.AddPortGroupOf(r, name, objects.KindVpc.Named(vpc))
}

// AddPortGroupOf makes one of any object.
func (g *Groups) AddPortGroupOf(r *derive.Run, name string, owner objects.Key) {
	g.portGroups.Want(r, name, nb.PortGroupTable.Name.Is(name), ExternalIDs.Is(By(owner)))
}

// AddToGroup puts a switch's port into a group that some rule makes.
func (g *Groups) AddToGroup(r *derive.Run, group, port string) {
	g.groupMembers.Add(r, g.portGroups.Ref(r, group), g.switches.ports.Ref(r, port))
}

// AddToSet puts an address or a network into a set that some rule makes.
func (g *Groups) AddToSet(r *derive.Run, set, address string) {
	g.setMembers.Add(r, g.addressSets.Ref(r, set), address)
}
