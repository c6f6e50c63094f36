package objects

import (
	"slices"
	"strconv"
	"strings"
)

// AnnotationMTUs is what a host writes on its Node: MTUs, as a text.
const AnnotationMTUs = "kiln/mtus"

// Overlay stands for the tunnels among MTUs. No physical network has that name.
const Overlay = ""

// MTUs holds what a host gives its Pods on each physical network, and on the Overlay.
type MTUs map[string]int

// ParseMTUs reads a list like "1400,ext=1500", and leaves out what is no MTU.
func ParseMTUs(text string) MTUs {
	mtus := MTUs{}
	for _, entry := range splitList(text) {
		network, number, isPhysical := strings.Cut(entry, "=")
		if !isPhysical {
			network, number = Overlay, entry
		}
		const least = 68
		mtu, err := strconv.ParseUint(number, 10, 16)
		if err == nil && mtu >= least {
			mtus[network] = int(mtu)
		}
	}
	return mtus
}

func (m MTUs) String() string {
	var entries []string
	for network, mtu := range m {
		entries = append(entries, strings.TrimPrefix(network+"="+strconv.Itoa(mtu), "="))
	}
	slices.Sort(entries)
	return strings.Join(entries, ",")
}

// Of returns the MTU of a Subnet's Pods, or 0 if that is not known. The layout and the spec are those in force.
func (m MTUs) Of(spec SubnetSpec, layout *Layout, network string) int {
	if spec.MTU != 0 {
		return spec.MTU
	}
	// Such a Pod's packets go through no tunnel.
	if layout.Vlan != "" && !layout.IsRouted() && m[network] != 0 {
		return m[network]
	}
	return m[Overlay]
}
