package config

import (
	"cmp"
	"net/netip"
	"os"
	"slices"
)

// shape is how a setting is written.
type shape int

const (
	text shape = iota
	// A list is text with commas, or in a file a list of texts.
	list
	truth
	number
)

// A setting is given its value as a list, of one unless its shape is list.
type setting struct {
	name    string
	shape   shape
	initial string
	usage   string
	apply   func(c *Config, values []string) error
}

func settings() []setting {
	hostname, _ := os.Hostname()
	return append([]setting{
		{"role", list, "", "`ROLES` to run: db, northd, controller, node, or all of those; manager", parseRoles},
		{"zone", truth, "", "run all four roles for this host alone, over the objects of kubeconfig or objects", func(c *Config, v []string) error { return parseTruth(&c.Zone, v[0]) }},
		{"name", text, hostname, "this host's `NAME` in the Raft cluster, and of its Node and chassis", parseName},
		{"data-dir", text, DefaultDataDir, "`DIR` for durable state", func(c *Config, v []string) error { c.DataDir = v[0]; return nil }},
		{"run-dir", text, DefaultRunDir, "`DIR` for sockets", func(c *Config, v []string) error { c.RunDir = v[0]; return nil }},
		{"log-level", text, "info", "the least `LEVEL` to log: debug, info, warn or error", parseLogLevel},
		{"log-format", text, "text", "the `FORMAT` of the log: text or json", parseLogFormat},
		{"http-addr", text, "", "`HOST:PORT` for /metrics, /healthz and /readyz", parseHTTPAddr},

		{"nb-listen", list, "", "db: more Northbound `LISTENERS`, such as ptcp:6641:10.0.0.1", func(c *Config, v []string) error { c.NBListen = v; return nil }},
		{"sb-listen", list, "", "db: more Southbound `LISTENERS`", func(c *Config, v []string) error { c.SBListen = v; return nil }},
		{"schema", list, "", "db: also serve the database of this schema `FILE`", func(c *Config, v []string) error { c.Schemas = v; return nil }},
		{"raft-addr", text, "", "db: `IP:PORT` for Raft", func(c *Config, v []string) (err error) { c.RaftAddr, err = parseAddrPort(v[0]); return err }},
		{"raft-peers", list, "", "db: the first `MEMBERS`, this one included, as a=10.0.0.1:6643,...", parsePeers},
		{"insecure", truth, "", "allow plain TCP listeners on an address that is not loopback", func(c *Config, v []string) error { return parseTruth(&c.Insecure, v[0]) }},

		{"nb", list, "", "Northbound `REMOTES`, such as tcp:10.0.0.1:6641 (default: the db role in this process)", func(c *Config, v []string) error { c.NB = v; return nil }},
		{"sb", list, "", "Southbound `REMOTES` (default: the db role in this process)", func(c *Config, v []string) error { c.SB = v; return nil }},
		{"objects", list, "", "`REMOTES` of the embedded object store (default: as sb)", func(c *Config, v []string) error { c.Objects = v; return nil }},

		{"ovs-run-dir", text, cmp.Or(os.Getenv("OVS_RUNDIR"), DefaultOVSRunDir), "node: `DIR` of Open vSwitch's sockets", func(c *Config, v []string) error { c.OVSRunDir = v[0]; return nil }},
		{"encap-ip", text, "", "node: the tunnel endpoint's `IP`", parseEncapIP},
		{"node-labels", list, "", "node: `LABELS` of its Node, as key=value,...", func(c *Config, v []string) (err error) { c.NodeLabels, err = parsePairs(v, "key=value"); return err }},
		{"gateway", truth, "", "node: announce enable-chassis-as-gw", func(c *Config, v []string) error { return parseTruth(&c.Gateway, v[0]) }},
		{"gateway-label", text, "openstack.c5c3.io/gateway", "node: be a gateway also while the Node has this `KEY` as a label, with the value true", func(c *Config, v []string) error { c.GatewayLabel = v[0]; return nil }},
		{"chassis-selector", list, "", "node: be a chassis only while the Node has these `LABELS`, as key=value,...", func(c *Config, v []string) (err error) {
			c.ChassisSelector, err = parsePairs(v, "key=value")
			return err
		}},
		{"probe-targets", list, "", "node: more `TARGETS` to probe, as icmp:IP, tcp:IP:PORT or dns:NAME@IP", parseProbeTargets},
		{"hw-offload", truth, "", "node: turn on Open vSwitch's hardware offload", func(c *Config, v []string) error { return parseTruth(&c.HardwareOffload, v[0]) }},
		{"sysfs-dir", text, "/sys", "node: the `DIR` in which a CNI deviceID is looked up", func(c *Config, v []string) error { c.SysfsDir = v[0]; return nil }},

		{"manifests", text, "", "controller: `DIR` of YAML objects, which is watched", func(c *Config, v []string) error { c.Manifests = v[0]; return nil }},
		{"pod-cidr", list, "10.16.0.0/16", "controller: `NETWORKS` of the Subnet ovn-default", func(c *Config, v []string) (err error) { c.PodCIDR, err = parseNetworks(v); return err }},
		{"join-cidr", list, "100.64.0.0/16", "controller: `NETWORKS` of the Subnet join", func(c *Config, v []string) (err error) { c.JoinCIDR, err = parseNetworks(v); return err }},

		{"service-cidr", list, "10.96.0.0/16", "controller: `NETWORKS` for Services that name no address", func(c *Config, v []string) (err error) { c.ServiceCIDR, err = parseNetworks(v); return err }},
		{"dns-servers", list, "", "controller: `SERVERS` for the names in firewalls and policies, as IP or IP:PORT (default: the host's)", parseDNSServers},
		{"interconnect", text, "", "controller: the `FILE` that joins this cluster to others", parseInterconnect},
		{"hybrid-selector", list, "", "controller: the `LABELS` of the Nodes that run no kiln, as key=value,...", func(c *Config, v []string) (err error) {
			c.HybridSelector, err = parsePairs(v, "key=value")
			return err
		}},
		{"hybrid-cidr", text, "", "controller: the IPv4 `NETWORK` of which each of those gets a /24", func(c *Config, v []string) error {
			if network, _ := netip.ParsePrefix(v[0]); network.Addr().Is4() && !network.IsSingleIP() {
				c.HybridCIDR = network.Masked()
				return nil
			}
			return expected("a network such as 10.132.0.0/14", v[0])
		}},

		{"kubeconfig", text, "", "controller, node: take the objects from the Kubernetes cluster of this `FILE`", func(c *Config, v []string) error { c.Kubeconfig = v[0]; return nil }},
		{"cni-bin-dir", text, "/opt/cni/bin", "node: with kubeconfig, the `DIR` into which the plugin is installed", func(c *Config, v []string) error { c.CNIBinDir = v[0]; return nil }},
		{"cni-conf-dir", text, "/etc/cni/net.d", "node: with kubeconfig, the `DIR` for its configuration", func(c *Config, v []string) error { c.CNIConfDir = v[0]; return nil }},

		{"tls-cert", text, "", "this host's certificate, a PEM `FILE`", func(c *Config, v []string) error { c.TLSCert = v[0]; return nil }},
		{"tls-key", text, "", "its key, a PEM `FILE`", func(c *Config, v []string) error { c.TLSKey = v[0]; return nil }},
		{"tls-ca", text, "", "the authorities to trust, a PEM `FILE`", func(c *Config, v []string) error { c.TLSCA = v[0]; return nil }},
		{"tls-central", list, "", "certificate `NAMES` with full rights, beside the Raft members", func(c *Config, v []string) error { c.TLSCentral = v; return nil }},
	}, slices.Concat(hostSettings(), bgpSettings())...)
}
