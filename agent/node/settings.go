package node

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"kiln/agent/chassis"
	"kiln/agent/node/flows"
	"kiln/config/textfile"
	"kiln/datapath/ether"
	"kiln/datapath/host"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// unsupportedKeys leaves out those that only tune ovn-controller itself.
var unsupportedKeys = []string{
	"ovn-bridge-remote", "garp-max-timeout-sec", "arp-nd-max-timeout-sec",
	"ovn-cleanup-on-exit", "ovn-enable-flow-based-tunnels", "ovn-evpn-local-ip", "ovn-evpn-vxlan-ports",
}

// hostEdits sets the external_ids that come from flags and defaults.
func (cfg *Config) hostEdits(h vswitch.Host) []vswitch.Edit {
	own := map[string]string{"system-id": cfg.keptSystemID(h)}
	set := map[string]string{}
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
		maps.Copy(own, gatewayKeys(h, true).Set)
	}
	return []vswitch.Edit{vswitch.SetHostIDs(vswitch.Keys{Set: own}), vswitch.OverrideHostIDs(set)}
}

func readSettings(cfg Config, h vswitch.Host) (s flows.Settings) {
	s.Name = cmp.Or(cfg.Chassis, overridingID(), h.ExternalIDs["system-id"], cfg.Name)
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
	endpoints := ether.SplitList(get("ovn-encap-ip"))
	if len(endpoints) == 0 && cfg.DefaultEncapIP.IsValid() {
		endpoints = []string{cfg.DefaultEncapIP.String()}
	}
	readEncapIP(&s, endpoints, get("ovn-encap-ip-default"))
	readChosenEndpoints(&s, h.ExternalIDs)
	s.ReadEncapTypes(ether.SplitList(cmp.Or(get("ovn-encap-type"), flows.Geneve)))
	s.ReadMappings(get("ovn-bridge-mappings"))
	s.ReadLinks(get("dynamic-routing-port-mapping"))
	s.ReadMACMappings(get(flows.MACMappingsKey))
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
		flows.MACMappingsKey: get(flows.MACMappingsKey), "iface-types": strings.Join(h.InterfaceTypes, ","),
		"is-interconn": strconv.FormatBool(s.IsInterconnect),
	}
	s.SystemHostname, _ = os.Hostname() // without one, the address alone tells
	return s
}

// overridingID returns the name that a file gives the chassis, in place of Open vSwitch's system-id.
func overridingID() string {
	content, _ := textfile.Read(filepath.Join(cmp.Or(os.Getenv("OVN_SYSCONFDIR"), "/etc/ovn"), "system-id-override"))
	return strings.TrimSpace(string(content))
}

// readChosenEndpoints puts what the Node's annotations have chosen over the host's own settings.
func readChosenEndpoints(s *flows.Settings, ids map[string]string) {
	others := s.OtherEncapIPs
	for _, text := range ether.SplitList(ids[chassis.MoreEndpointsKey]) {
		ip, err := netip.ParseAddr(text)
		if err == nil && !s.IsZone {
			others = append(others, ip)
		}
	}
	chosen, err := netip.ParseAddr(ids[chassis.ChosenEndpointKey])
	if err == nil {
		s.EncapIP = chosen
	}
	s.OtherEncapIPs = nil
	for _, ip := range others {
		if ip.Is4() == s.EncapIP.Is4() && !slices.Contains(s.Endpoints(), ip) {
			s.OtherEncapIPs = append(s.OtherEncapIPs, ip)
		}
	}
}

func readEncapIP(s *flows.Settings, list []string, preferred string) {
	if at := slices.Index(list, preferred); at >= 0 {
		list[0], list[at] = list[at], list[0]
	} else if preferred != "" {
		s.Faults = append(s.Faults, fmt.Sprintf("ovn-encap-ip-default %q is without effect: ovn-encap-ip does not have it", preferred))
	}
	var ips []netip.Addr
	for _, text := range list {
		switch ip, err := netip.ParseAddr(text); {
		case err != nil:
			s.Faults = append(s.Faults, fmt.Sprintf("ovn-encap-ip %q is not an IP address", text))
		case slices.Contains(ips, ip):
		case len(ips) > 0 && (s.IsZone || ip.Is4() != ips[0].Is4()):
			s.Faults = append(s.Faults, fmt.Sprintf("ovn-encap-ip %v is left out: a zone has one endpoint, and a host's are of one IP "+
				"family", ip))
		default:
			ips = append(ips, ip)
		}
	}
	if len(ips) > 0 {
		s.EncapIP, s.OtherEncapIPs = ips[0], ips[1:]
		return
	}
	var ok bool
	s.EncapIP, ok = host.DefaultSource()
	if !ok {
		s.EncapIP = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
}
