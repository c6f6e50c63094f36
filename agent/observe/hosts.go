package observe

import (
	"cmp"

	"kiln/agent/chassis"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// HostNames returns what each chassis is called in a record. Its own name is often a UUID,
// so that of its Node or its hostname comes first, unless another chassis has the same.
func HostNames(south *ovsdb.Snapshot) map[string]string {
	names, users := map[string]string{}, map[string]int{}
	for c := range sb.ChassisTable.All(south) {
		name := cmp.Or(c.ExternalIDs().Get(chassis.NodeKey), c.Hostname(), c.Name())
		names[c.Name()] = name
		users[name]++
		if name != c.Name() {
			users[c.Name()]++
		}
	}
	for own, name := range names {
		if users[name] > 1 {
			names[own] = own
		}
	}
	return names
}
