package node

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"kiln/agent/chassis"
	"kiln/datapath/ether"
	"kiln/datapath/host"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// identity is the settings whose change starts the node afresh.
type identity struct{ name, bridge, remote string }

// settings is what the external_ids of ovn-controller(8) say.
type settings struct {
	identity
	hostname string
	// hostPort names the logical port of the host itself.
	hostPort     string
	datapathType string
	// registered is the value of registeredKey.
	registered string
	encapIP    netip.Addr
	encapTypes []string
	isZone     bool
	// tunnelOptions go to each tunnel.
	tunnelOptions map[string]string
	// mappings holds the bridge of each physical network.
	mappings       map[string]string
	isInterconnect bool
	checksum       bool
	monitorAll     bool
	transportZones []string
	// zoneRange is zero if any conntrack zone may be used.
	zoneRange zoneRange
	// announced goes into Chassis.other_config.
	announced map[string]string
	faults    []string
}

const (
	geneve = "geneve"
	vxlan  = "vxlan"
)

// unsupportedKeys leaves out those that only tune ovn-controller itself.
var unsupportedKeys = []string{
	"ovn-chassis-mac-mappings", "ovn-encap-ip-default", "ovn-bridge-remote", "ovn-match-northd-version",
	"garp-max-timeout-sec", "arp-nd-max-timeout-sec", "dynamic-routing-port-mapping",
}

// overrides returns the external_ids that flags and defaults set.
func (cfg *Config) overrides(h vswitch.Host) map[string]string {
	set := map[string]string{"system-id": cfg.keptSystemID(h)}
	if h.ExternalIDs["hostname"] == "" {
		set["hostname"], _ = os.Hostname()
	}
	if cfg.Remote != "" {
		set["ovn-remote"] = cfg.Remote
	}
	if cfg.EncapIP.IsValid() {
		set["ovn-encap-ip"], set["ovn-encap-type"] = cfg.EncapIP.String(), cmp.Or(h.ExternalIDs["ovn-encap-type"], geneve)
	}
	if d := cfg.Duty(); d.Gateway && d.Excluded == nil {
		maps.Copy(set, gatewayKeys(h, true).Set)
	}
	return set
}

func readSettings(cfg Config, h vswitch.Host) (s settings) {
	s.name, s.isZone = cmp.Or(h.ExternalIDs["system-id"], cfg.Name), cfg.IsZone
	s.hostPort = cfg.HostPort
	// A key with the chassis's name after it wins over the plain one.
	get := func(key string) string { return cmp.Or(h.ExternalIDs[key+"-"+s.name], h.ExternalIDs[key]) }
	if s.bridge = cmp.Or(get("ovn-bridge"), "br-int"); cfg.SB == nil {
		s.remote = get("ovn-remote")
	}
	hostname, _ := os.Hostname()
	s.hostname, s.datapathType = cmp.Or(get("hostname"), hostname), get("ovn-bridge-datapath-type")
	s.checksum, s.monitorAll = !ovsdb.IsFalse(get("ovn-encap-csum")), ovsdb.IsTrue(get("ovn-monitor-all"))
	s.transportZones, s.registered = ether.SplitList(get("ovn-transport-zones")), h.ExternalIDs[registeredKey]
	s.readEncapIP(ether.SplitList(get("ovn-encap-ip")))
	s.readEncapTypes(ether.SplitList(cmp.Or(get("ovn-encap-type"), geneve)))
	s.readMappings(get("ovn-bridge-mappings"))
	s.isInterconnect, s.tunnelOptions = ovsdb.IsTrue(get("ovn-is-interconn")), map[string]string{"key": "flow"}
	for _, option := range []string{"tos", "df_default"} {
		if value := get("ovn-encap-" + option); value != "" && value != "none" {
			s.tunnelOptions[option] = value
		}
	}
	s.readZoneRange(get("ct-zone-range"))
	for _, key := range unsupportedKeys {
		if value := get(key); value != "" && !ovsdb.IsFalse(value) {
			s.faults = append(s.faults, key+" is not implemented, and without effect")
		}
	}
	for _, key := range []string{"ovn-encap-csum", "ovn-monitor-all", "ovn-is-interconn"} {
		if value := get(key); value != "" && !ovsdb.IsTrue(value) && !ovsdb.IsFalse(value) {
			s.faults = append(s.faults, fmt.Sprintf("%s %q is without effect: expected true or false", key, value))
		}
	}
	s.announced = map[string]string{
		chassis.AgentKey: "true", chassis.CMSOptionsKey: get(chassis.CMSOptionsKey), "ovn-bridge-mappings": get("ovn-bridge-mappings"),
		"datapath-type": s.datapathType, "iface-types": strings.Join(h.InterfaceTypes, ","), "is-interconn": strconv.FormatBool(s.isInterconnect),
	}
	return s
}

func (s *settings) readEncapIP(list []string) {
	if len(list) > 1 {
		s.faults = append(s.faults, "ovn-encap-ip has several addresses, and only the first is used")
	}
	if len(list) > 0 {
		var err error
		if s.encapIP, err = netip.ParseAddr(list[0]); err == nil {
			return
		}
		s.faults = append(s.faults, fmt.Sprintf("ovn-encap-ip %q is not an IP address", list[0]))
	}
	var ok bool
	if s.encapIP, ok = host.DefaultSource(); !ok {
		s.encapIP = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
}

// readEncapTypes puts Geneve first, as VXLAN has less room.
func (s *settings) readEncapTypes(list []string) {
	for _, kind := range []string{geneve, vxlan} {
		if slices.Contains(list, kind) {
			s.encapTypes = append(s.encapTypes, kind)
		}
	}
	if len(s.encapTypes) < len(list) {
		s.faults = append(s.faults, fmt.Sprintf("ovn-encap-type is %q, but only geneve and vxlan are implemented", strings.Join(list, ",")))
	}
	if len(s.encapTypes) == 0 {
		s.encapTypes = []string{geneve}
	}
}

func (s *settings) readMappings(text string) {
	s.mappings = map[string]string{}
	for _, entry := range ether.SplitList(text) {
		if network, bridge, _ := strings.Cut(entry, ":"); network == "" || bridge == "" || bridge == s.bridge {
			s.faults = append(s.faults, fmt.Sprintf("ovn-bridge-mappings: %q is not a network and a bridge for it, like physnet:br-ex", entry))
		} else {
			s.mappings[network] = bridge
		}
	}
}

func (s *settings) readZoneRange(text string) {
	from, to, _ := strings.Cut(text, "-")
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	if last = min(last, lastZone); firstErr == nil && lastErr == nil && 0 < first && first <= last {
		s.zoneRange = zoneRange{First: uint16(first), Last: uint16(last), Max: lastZone}
	} else if text != "" {
		s.faults = append(s.faults, fmt.Sprintf("ct-zone-range %q is without effect: expected a range like 1000-20000", text))
	}
}
