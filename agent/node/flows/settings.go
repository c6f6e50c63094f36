package flows

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kiln/datapath/ether"
)

// Identity is the settings whose change starts the node afresh.
type Identity struct{ Name, Bridge, Remote string }

// Settings is what the external_ids of ovn-controller(8) say.
type Settings struct {
	// SystemHostname is the kernel's, whatever the chassis is told to call its host.
	SystemHostname string
	Identity
	Hostname string
	// HostPort names the logical port of the host itself.
	HostPort     string
	DatapathType string
	// Registered is the value of registeredKey.
	Registered string
	// EncapIP is the usual tunnel endpoint. An interface may ask for one of the others.
	EncapIP       netip.Addr
	OtherEncapIPs []netip.Addr
	EncapTypes    []string
	IsZone        bool
	// TunnelOptions go to each tunnel.
	TunnelOptions map[string]string
	// mappings holds the bridge of each physical network.
	mappings map[string]string
	// Links has the interface of each name in a router port's dynamic-routing-port-name.
	Links map[string]string
	// macs holds the host's own on some of them.
	macs           map[string]ether.MAC
	IsInterconnect bool
	Checksum       bool
	MonitorAll     bool
	TransportZones []string
	// zoneRange is zero if any conntrack zone may be used.
	zoneRange zoneRange
	// Announced goes into Chassis.other_config.
	Announced map[string]string
	Faults    []string
}

const (
	Geneve = "geneve"
	Vxlan  = "vxlan"
)

// Endpoints returns the usual one first.
func (s Settings) Endpoints() []netip.Addr {
	return append([]netip.Addr{s.EncapIP}, s.OtherEncapIPs...)
}

// ReadEncapTypes puts Geneve first, as VXLAN has less room.
func (s *Settings) ReadEncapTypes(list []string) {
	for _, kind := range []string{Geneve, Vxlan} {
		if slices.Contains(list, kind) {
			s.EncapTypes = append(s.EncapTypes, kind)
		}
	}
	if len(s.EncapTypes) < len(list) {
		s.Faults = append(s.Faults, fmt.Sprintf("ovn-encap-type is %q, but only geneve and vxlan are implemented", strings.Join(list, ",")))
	}
	if len(s.EncapTypes) == 0 {
		s.EncapTypes = []string{Geneve}
	}
}

func (s *Settings) ReadMappings(text string) {
	s.mappings = map[string]string{}
	for _, entry := range ether.SplitList(text) {
		if network, bridge, _ := strings.Cut(entry, ":"); network == "" || bridge == "" || bridge == s.Bridge {
			s.Faults = append(s.Faults, fmt.Sprintf("ovn-bridge-mappings: %q is not a network and a bridge for it, like physnet:br-ex",
				entry))
		} else {
			s.mappings[network] = bridge
		}
	}
}

func (s *Settings) ReadZoneRange(text string) {
	from, to, _ := strings.Cut(text, "-")
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	last = min(last, lastZone)
	if firstErr == nil && lastErr == nil && 0 < first && first <= last {
		s.zoneRange = zoneRange{First: uint16(first), Last: uint16(last), Max: lastZone}
	} else if text != "" {
		s.Faults = append(s.Faults, fmt.Sprintf("ct-zone-range %q is without effect: expected a range like 1000-20000", text))
	}
}

func (s *Settings) ReadLinks(text string) {
	s.Links = map[string]string{}
	for _, entry := range ether.SplitList(text) {
		if name, link, _ := strings.Cut(entry, "="); name == "" || link == "" {
			s.Faults = append(s.Faults, fmt.Sprintf("dynamic-routing-port-mapping: %q is not a name and an interface, like "+
				"uplink=eth1", entry))
		} else {
			s.Links[name] = link
		}
	}
}
