package trace

import (
	"iter"
	"slices"
	"strings"

	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// Bindings yields the ports, with the addresses that northd has drawn in place of the word "dynamic". The Northbound may be nil.
func Bindings(north, south *ovsdb.Snapshot) iter.Seq[sb.PortBinding] {
	drawn := map[string]string{}
	if north != nil {
		for port := range nb.LogicalSwitchPortTable.All(north) {
			text, isDrawn := port.DynamicAddresses()
			if isDrawn {
				drawn[port.Name()] = text
			}
		}
	}
	return func(yield func(sb.PortBinding) bool) {
		for p := range sb.PortBindingTable.All(south) {
			text, isDrawn := drawn[p.LogicalPort()]
			if isDrawn {
				fixed := slices.DeleteFunc(p.MAC().Slice(), func(entry string) bool { return strings.Contains(entry, "dynamic") })
				p.Row = p.With(sb.PortBindingTable.MAC.Is(append(fixed, text)...))
			}
			if !yield(p) {
				return
			}
		}
	}
}
