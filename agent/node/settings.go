package node

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"kiln/agent/chassis"
	"kiln/agent/node/flows"
	"kiln/datapath/ether"
	"kiln/datapath/host"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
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
		set["ovn-encap-ip"] = cfg.EncapIP.String()
		set["ovn-encap-type"] = cmp.Or(h.ExternalIDs["ovn-encap-type"], flows.Geneve)
	}
	if d := cfg.Duty(); d.Gateway && d.Excluded == nil {
		maps.Copy(set, gatewayKeys(h, true).Set)
	}
	return set
}

func readSettings(cfg Config, h vswitch.Host) (s flows.Settings) {
	s.Name = cmp.Or(h.ExternalIDs["system-id"], cfg.Name)
	s.IsZone = cfg.IsZone
	s.HostPort = cfg.HostPort
	// A key with the chassis's name after it wins over the plain one.
	get := func(key string) string { return cmp.Or(h.ExternalIDs[key+"-"+s.Name], h.ExternalIDs[key]) }
	s.Bridge = cmp.Or(get("ovn-bridge"), "br-int")
	if cfg.SB == nil {
		s.Remote = get("ovn-remote")
	}
	hostname, _ := os.Hostname()
	s.Hostname, s.DatapathType = cmp.Or(get("hostname"), hostname), get("ovn-bridge-datapath-type")
	s.Checksum, s.MonitorAll = !ovsdb.IsFalse(get("ovn-encap-csum")), ovsdb.IsTrue(get("ovn-monitor-all"))
	s.TransportZones = ether.SplitList(get("ovn-transport-zones"))
	s.Registered = h.ExternalIDs[registeredKey]
	readEncapIP(&s, ether.SplitList(get("ovn-encap-ip")))
	s.ReadEncapTypes(ether.SplitList(cmp.Or(get("ovn-encap-type"), flows.Geneve)))
	s.ReadMappings(get("ovn-bridge-mappings"))
	s.IsInterconnect = ovsdb.IsTrue(get("ovn-is-interconn"))
	s.TunnelOptions = map[string]string{"key": "flow"}
	for _, option := range []string{"tos", "df_default"} {
		if value := get("ovn-encap-" + option); value != "" && value != "none" {
			s.TunnelOptions[option] = value
		}
	}
	s.ReadZoneRange(get("ct-zone-range"))
	for _, key := range unsupportedKeys {
		if value := get(key); value != "" && !ovsdb.IsFalse(value) {
			s.Faults = append(s.Faults, key+" is not implemented, and without effect")
		}
	}
	for _, key := range []string{"ovn-encap-csum", "ovn-monitor-all", "ovn-is-interconn"} {
		if value := get(key); value != "" && !ovsdb.IsTrue(value) && !ovsdb.IsFalse(value) {
			s.Faults = append(s.Faults, fmt.Sprintf("%s %q is without effect: expected true or false", key, value))
		}
	}
	s.Announced = map[string]string{
		chassis.AgentKey: "true", chassis.CMSOptionsKey: get(chassis.CMSOptionsKey), "ovn-bridge-mappings": get("ovn-bridge-mappings"),
		"datapath-type": s.DatapathType, "iface-types": strings.Join(h.InterfaceTypes, ","),
		"is-interconn": strconv.FormatBool(s.IsInterconnect),
	}
	s.SystemHostname, _ = os.Hostname() // without one, the address alone tells
	return s
}

func readEncapIP(s *flows.Settings, list []string) {
	if len(list) > 1 {
		s.Faults = append(s.Faults, "ovn-encap-ip has several addresses, and only the first is used")
	}
	if len(list) > 0 {
		var err error
		if s.EncapIP, err = netip.ParseAddr(list[0]); err == nil {
			return
		}
		s.Faults = append(s.Faults, fmt.Sprintf("ovn-encap-ip %q is not an IP address", list[0]))
	}
	var ok bool
	s.EncapIP, ok = host.DefaultSource()
	if !ok {
		s.EncapIP = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
}
