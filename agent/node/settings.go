package node

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

// identity is the settings whose change starts the node afresh.
type identity struct{ name, bridge, remote string }

// settings is what the external_ids of ovn-controller(8) say.
type settings struct {
	identity
	hostname       string
	datapathType   string
	encapIP        netip.Addr
	checksum       bool
	monitorAll     bool
	transportZones []string
	// announced goes into Chassis.other_config.
	announced map[string]string
	faults    []string
}

const (
	cmsOptionsKey = "ovn-cms-options"
	gatewayOption = "enable-chassis-as-gw"
	geneve        = "geneve"
)

// overrides returns the external_ids that flags and defaults set.
func (cfg *Config) overrides(h vswitch.Host) map[string]string {
	set := map[string]string{"system-id": cmp.Or(h.ExternalIDs["system-id"], cfg.Name)}
	if cfg.Remote != "" {
		set["ovn-remote"] = cfg.Remote
	}
	if cfg.EncapIP.IsValid() {
		set["ovn-encap-ip"], set["ovn-encap-type"] = cfg.EncapIP.String(), cmp.Or(h.ExternalIDs["ovn-encap-type"], geneve)
	}
	if options := splitList(h.ExternalIDs[cmsOptionsKey]); cfg.Gateway && !slices.Contains(options, gatewayOption) {
		set[cmsOptionsKey] = strings.Join(append(options, gatewayOption), ",")
	}
	return set
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || c == ' ' })
}

func readSettings(cfg Config, h vswitch.Host) (s settings) {
	s.name = cmp.Or(h.ExternalIDs["system-id"], cfg.Name)
	// A key with the chassis's name after it wins over the plain one.
	get := func(key string) string { return cmp.Or(h.ExternalIDs[key+"-"+s.name], h.ExternalIDs[key]) }
	if s.bridge = cmp.Or(get("ovn-bridge"), "br-int"); cfg.SB == nil {
		s.remote = get("ovn-remote")
	}
	hostname, _ := os.Hostname()
	s.hostname, s.datapathType = cmp.Or(get("hostname"), hostname), get("ovn-bridge-datapath-type")
	s.checksum, s.monitorAll = get("ovn-encap-csum") != "false", get("ovn-monitor-all") == "true"
	s.transportZones = splitList(get("ovn-transport-zones"))
	s.readEncapIP(splitList(get("ovn-encap-ip")))
	if types := get("ovn-encap-type"); types != "" && types != geneve {
		s.faults = append(s.faults, fmt.Sprintf("ovn-encap-type is %q, but only geneve is implemented, and is used", types))
	}
	for _, key := range []string{"ovn-bridge-mappings", "ovn-chassis-mac-mappings", "ovn-is-interconn", "ovn-encap-tos", "ovn-encap-df_default"} {
		if value := get(key); value != "" && value != "false" {
			s.faults = append(s.faults, key+" is not implemented, and without effect")
		}
	}
	s.announced = map[string]string{
		cmsOptionsKey: get(cmsOptionsKey), "ovn-bridge-mappings": get("ovn-bridge-mappings"),
		"datapath-type": s.datapathType, "iface-types": strings.Join(h.InterfaceTypes, ","), "is-interconn": "false",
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
