package northd

import (
	"fmt"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// nobody is a port_security entry that allows no frame, as no source is a group address.
const nobody = "01:00:00:00:00:00 255.255.255.255"

// declarePortRows gives the other rules each port's row with the last good addresses,
// which are in its Port_Binding, in place of faulty ones.
func (n *northd) declarePortRows() {
	bindings := rows.Read(n.sb, sb.PortBindingTable.Table)
	n.present = derive.NewIndex(bindings, func(_ ovsdb.UUID, b sb.PortBinding) (string, bool) { return b.LogicalPort(), true })
	n.switchPortRows = derive.Map(rows.Read(n.nb, nb.LogicalSwitchPortTable.Table), "switch port in force",
		func(r *derive.Run, _ ovsdb.UUID, row nb.LogicalSwitchPort) (nb.LogicalSwitchPort, bool) {
			return n.keepPortSecurity(r, n.keepAddresses(r, row)), true
		})
	n.routerPortRows = derive.Map(rows.Read(n.nb, nb.LogicalRouterPortTable.Table), "router port in force",
		func(r *derive.Run, _ ovsdb.UUID, row nb.LogicalRouterPort) (nb.LogicalRouterPort, bool) {
			return n.keepNetworks(r, row), true
		})
}

func firstError(texts ovsdb.Set[string], check func(string) error) error {
	for text := range texts.All() {
		err := check(text)
		if err != nil {
			return err
		}
	}
	return nil
}

func checkStation(text string) error {
	_, err := ether.ParseStation(text)
	return err
}

func checkAddress(text string) error {
	words := strings.Fields(text)
	at := slices.Index(words, "dynamic")
	switch {
	case text == "unknown" || text == string(routerLink):
		return nil
	case at == 0:
		words[at] = ether.MAC{}.String()
	case at > 0:
		words[at] = ""
	}
	return checkStation(strings.Join(words, " "))
}

func (n *northd) keepAddresses(r *derive.Run, row nb.LogicalSwitchPort) nb.LogicalSwitchPort {
	err := firstError(row.Addresses(), checkAddress)
	if err == nil {
		return row
	}
	_, bound, _ := n.present.First(r, row.Name())
	if bound.MAC().Len() == 0 || firstError(bound.MAC(), checkAddress) != nil {
		return row
	}
	r.Problem("its last good addresses stay in force: %v", err)
	return nb.LogicalSwitchPort{Row: row.With(nb.LogicalSwitchPortTable.Addresses.Is(bound.MAC().Slice()...))}
}

// keepPortSecurity passes no faulty entry on, since ovn-controller opens a port that has only those.
func (n *northd) keepPortSecurity(r *derive.Run, row nb.LogicalSwitchPort) nb.LogicalSwitchPort {
	err := firstError(row.PortSecurity(), checkStation)
	if err == nil {
		return row
	}
	r.Problem("port_security: %v, so the port may use only what it could before, or else its other entries", err)
	isFaulty := func(text string) bool { return checkStation(text) != nil }
	_, bound, _ := n.present.First(r, row.Name())
	entries := slices.DeleteFunc(bound.PortSecurity().Slice(), func(text string) bool { return isFaulty(text) || text == nobody })
	if len(entries) == 0 {
		entries = slices.DeleteFunc(row.PortSecurity().Slice(), isFaulty)
	}
	if len(entries) == 0 {
		entries = []string{nobody}
	}
	return nb.LogicalSwitchPort{Row: row.With(nb.LogicalSwitchPortTable.PortSecurity.Is(entries...))}
}

func (n *northd) keepNetworks(r *derive.Run, row nb.LogicalRouterPort) nb.LogicalRouterPort {
	_, err := ether.ParseMAC(row.MAC())
	if err == nil {
		err = firstError(row.Networks(), func(text string) error {
			_, err := ether.ParseIP(text)
			return err
		})
	}
	if err == nil {
		return row
	}
	_, bound, _ := n.present.First(r, row.Name())
	if bound.MAC().Len() != 1 || firstError(bound.MAC(), checkStation) != nil {
		return row
	}
	r.Problem("its last good mac and networks stay in force: %v", err)
	words := ether.SplitList(bound.MAC().Slice()[0])
	table := nb.LogicalRouterPortTable
	return nb.LogicalRouterPort{Row: row.With(table.MAC.Is(words[0]), table.Networks.Is(words[1:]...))}
}

// checkBoolean returns an error if an option is set, and is neither true nor false.
func checkBoolean(options ovsdb.Map[string, string], key string) error {
	value := options.Get(key)
	if value == "" || ovsdb.IsTrue(value) || ovsdb.IsFalse(value) {
		return nil
	}
	return fmt.Errorf("options:%s %.40q is neither true nor false", key, value)
}
