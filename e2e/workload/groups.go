package workload

import (
	"fmt"

	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// SecurityGroups has groups of ten ACLs each, which all admit the members of one remote group. The members'
// addresses are scattered. Each group has eight ports on one network, and two of those are local.
func SecurityGroups(members, acls int) *Workload {
	const aclsPerGroup, portsPerGroup, localPorts, spacing = 10, 8, 2, 7
	const network, remote = "net", "remote"
	w := newWorkload(Small)
	member := func(n int) string { return offset("10.64.0.1", spacing*n).String() }
	var addresses []string
	for n := range members {
		addresses = append(addresses, member(n))
	}
	w.insert(switchTable, network, switches.Name.Is(network))
	w.insert("Address_Set", remote, nb.AddressSetTable.Name.Is(remote), nb.AddressSetTable.Addresses.Is(addresses...))
	nameOf := func(group int) string { return fmt.Sprint("sg", group) }
	addPort := func(group, number, node int) string {
		name := podName(group, number)
		ip := offset("10.0.0.2", group<<8+number)
		station := macOf(ip) + " " + ip.String()
		w.addSwitchPort(network, name, switchPorts.Addresses.Is(station), switchPorts.PortSecurity.Is(station),
			switchPorts.Options.Is(map[string]string{"requested-chassis": NodeName(node)}))
		w.mutate("Port_Group", nameOf(group), "ports", ovsdb.Datum{}, ref(switchPortTable, name))
		w.hold(name, node)
		return name
	}
	addRule := func(group, port int) {
		w.addACL(nameOf(group), "to-lport", fmt.Sprintf("outport == @%s && ip4 && ip4.src == $%s && tcp && tcp.dst == {80, %d}",
			nameOf(group), remote, port))
	}
	for group := range acls / aclsPerGroup {
		w.insert("Port_Group", nameOf(group), nb.PortGroupTable.Name.Is(nameOf(group)))
		for number := range portsPerGroup {
			if number < localPorts {
				w.LocalPorts = append(w.LocalPorts, addPort(group, number, 0))
			} else {
				addPort(group, number, number)
			}
		}
		for rule := range aclsPerGroup {
			addRule(group, 1000+group*aclsPerGroup+rule)
		}
	}
	w.commit()
	w.change(JoinSet, func(round int) {
		w.mutate("Address_Set", remote, "addresses", ovsdb.Datum{}, ovsdb.SetOf(ovsdb.AtomOf(member(members+round))))
	})
	w.Changes = append(w.Changes, Change{AddPod, func(round int) Step {
		port := addPort(0, portsPerGroup+round, 0)
		return Step{North: w.take(), Plug: port}
	}})
	w.change(DeletePod, func(round int) {
		w.mutate(switchTable, network, "ports", ref(switchPortTable, podName(0, portsPerGroup+round)), ovsdb.Datum{})
	})
	w.change(AddPolicy, func(round int) { addRule(1, 9000+round) })
	return w
}
