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
		{
			name: "role", shape: list, initial: "",
			usage: "`ROLES` to run: db, northd, controller, node and manager; all stands for the first four",
			apply: parseRoles,
		},
		{
			name: "zone", shape: truth, initial: "",
			usage: "run db, northd, controller and node for this host alone, on the objects of kubeconfig or objects",
			apply: func(c *Config, v []string) error { return parseTruth(&c.Zone, v[0]) },
		},
		{
			name: "name", shape: text, initial: hostname,
			usage: "this host's `NAME` in the Raft cluster and as a Node; also its chassis's, unless Open vSwitch has a system-id",
			apply: parseName,
		},
		{
			name: "data-dir", shape: text, initial: DefaultDataDir, usage: "`DIR` for durable state",
			apply: func(c *Config, v []string) error { c.DataDir = v[0]; return nil },
		},
		{
			name: "run-dir", shape: text, initial: DefaultRunDir,
			usage: "`DIR` for sockets: kiln.sock, ovnnb_db.sock, ovnsb_db.sock, and the .ctl sockets for ovn-appctl",
			apply: func(c *Config, v []string) error {
				c.RunDir = v[0]
				return nil
			},
		},
		{
			name: "log-level", shape: text, initial: "info", usage: "the least `LEVEL` to log: debug, info, warn or error",
			apply: parseLogLevel,
		},
		{name: "log-format", shape: text, initial: "text", usage: "the `FORMAT` of the log: text or json", apply: parseLogFormat},
		{
			name: "http-addr", shape: text, initial: "",
			usage: "`HOST:PORT` for /metrics, /healthz and /readyz, which have no authentication",
			apply: parseHTTPAddr,
		},

		{
			name: "nb-listen", shape: list, initial: "",
			usage: "db: more Northbound `LISTENERS`, such as pssl:6641, ptcp:6641:10.0.0.1 or punix:PATH",
			apply: func(c *Config, v []string) error { c.NBListen = v; return nil },
		},
		{
			name: "sb-listen", shape: list, initial: "",
			usage: "db: more Southbound `LISTENERS`, such as pssl:6642, ptcp:6642:10.0.0.1 or punix:PATH",
			apply: func(c *Config, v []string) error {
				c.SBListen = v
				return nil
			},
		},
		{
			name: "schema", shape: list, initial: "",
			usage: "db: .ovsschema `FILES` to serve on db.sock; a Northbound or Southbound one replaces the built-in",
			apply: func(c *Config, v []string) error { c.Schemas = v; return nil },
		},
		{
			name: "raft-addr", shape: text, initial: "",
			usage: "db: `IP:PORT` for Raft; without it, this is a cluster of one with no open port",
			apply: func(c *Config, v []string) (err error) {
				c.RaftAddr, err = parseAddrPort(v[0])
				return err
			},
		},
		{
			name: "raft-peers", shape: list, initial: "",
			usage: "db: the founding `MEMBERS`, this one included, as a=10.0.0.1:6643,...",
			apply: parsePeers,
		},
		{
			name: "raft-join", shape: list, initial: "",
			usage: "db: while it has no data, join the cluster at these Raft `ADDRESSES`, as IP:PORT,...",
			apply: func(c *Config, v []string) error {
				for _, item := range v {
					at, err := parseAddrPort(item)
					if err != nil {
						return err
					}
					c.RaftJoin = append(c.RaftJoin, at)
				}
				return nil
			},
		},
		{
			name: "insecure", shape: truth, initial: "", usage: "allow plain TCP listeners on an address that is not loopback",
			apply: func(c *Config, v []string) error { return parseTruth(&c.Insecure, v[0]) },
		},

		{
			name: "nb", shape: list, initial: "",
			usage: "Northbound `REMOTES`, as unix:PATH, tcp:IP:PORT or ssl:IP:PORT (default: the db role in this process)",
			apply: func(c *Config, v []string) error { c.NB = v; return nil },
		},
		{
			name: "sb", shape: list, initial: "",
			usage: "Southbound `REMOTES`, as unix:PATH, tcp:IP:PORT or ssl:IP:PORT (default: the db role in this process)",
			apply: func(c *Config, v []string) error { c.SB = v; return nil },
		},
		{
			name: "objects", shape: list, initial: "", usage: "`REMOTES` of the embedded object store (default: as sb)",
			apply: func(c *Config, v []string) error { c.Objects = v; return nil },
		},

		{
			name: "ovs-run-dir", shape: text, initial: cmp.Or(os.Getenv("OVS_RUNDIR"), DefaultOVSRunDir),
			usage: "node: `DIR` of Open vSwitch's db.sock and br-int.mgmt; OVS_RUNDIR replaces the default",
			apply: func(c *Config, v []string) error { c.OVSRunDir = v[0]; return nil },
		},
		{
			name: "encap-ip", shape: text, initial: "",
			usage: "node: the tunnel endpoint's `IP` (default: ovn-encap-ip, else the default route's source, else loopback)",
			apply: parseEncapIP,
		},
		{
			name: "node-labels", shape: list, initial: "", usage: "node: `LABELS` of its Node, as key=value,...",
			apply: func(c *Config, v []string) (err error) { c.NodeLabels, err = parsePairs(v, "key=value"); return err },
		},
		{
			name: "gateway", shape: truth, initial: "",
			usage: "node: be a gateway, by announcing enable-chassis-as-gw",
			apply: func(c *Config, v []string) error { return parseTruth(&c.Gateway, v[0]) },
		},
		{
			name: "gateway-label", shape: text, initial: "openstack.c5c3.io/gateway",
			usage: "node: be a gateway also while the Node has this `KEY` as a label, with the value true",
			apply: func(c *Config, v []string) error { c.GatewayLabel = v[0]; return nil },
		},
		{name: "chassis-selector", shape: list, initial: "",
			usage: "node: be a chassis only while the Node has these `LABELS`, as key=value,...",
			apply: func(c *Config, v []string) (err error) {
				c.ChassisSelector, err = parsePairs(v, "key=value")
				return err
			}},
		{
			name: "probe-targets", shape: list, initial: "", usage: "node: more `TARGETS` to probe, as icmp:IP, tcp:IP:PORT or dns:NAME@IP",
			apply: parseProbeTargets,
		},
		{
			name: "observe", shape: text, initial: "drops",
			usage: "node: `WHAT` to record for kiln observe: off, drops or all; controller: all is for every host",
			apply: parseObserve,
		},
		{
			name: "observe-file", shape: text, initial: "", usage: "node: also write the records to this `FILE`, as lines of JSON",
			apply: func(c *Config, v []string) error { c.ObserveFile = v[0]; return nil },
		},
		{
			name: "hw-offload", shape: truth, initial: "", usage: "node: turn on Open vSwitch's hardware offload",
			apply: func(c *Config, v []string) error { return parseTruth(&c.HardwareOffload, v[0]) },
		},
		{
			name: "sysfs-dir", shape: text, initial: "/sys", usage: "node: the `DIR` in which a CNI deviceID is looked up",
			apply: func(c *Config, v []string) error { c.SysfsDir = v[0]; return nil },
		},

		{
			name: "manifests", shape: text, initial: "", usage: "controller: `DIR` of YAML objects, which is watched",
			apply: func(c *Config, v []string) error { c.Manifests = v[0]; return nil },
		},
		{
			name: "pod-cidr", shape: list, initial: "10.16.0.0/16",
			usage: "controller: `NETWORKS` of the Subnet ovn-default; for dual-stack, v4,v6",
			apply: func(c *Config, v []string) (err error) { c.PodCIDR, err = parseNetworks(v); return err },
		},
		{
			name: "join-cidr", shape: list, initial: "100.64.0.0/16",
			usage: "controller: `NETWORKS` of the Subnet join, on which each host has a port; for dual-stack, v4,v6",
			apply: func(c *Config, v []string) (err error) { c.JoinCIDR, err = parseNetworks(v); return err },
		},

		{
			name: "service-cidr", shape: list, initial: "10.96.0.0/16",
			usage: "controller: `NETWORKS` for Services from manifests that name no address",
			apply: func(c *Config, v []string) (err error) { c.ServiceCIDR, err = parseNetworks(v); return err },
		},
		{
			name: "dns-servers", shape: list, initial: "",
			usage: "controller: `SERVERS` for the names in firewalls and policies, as IP or IP:PORT (default: the host's)",
			apply: parseDNSServers,
		},
		{
			name: "interconnect", shape: text, initial: "", usage: "controller: the `FILE` that joins this cluster to others",
			apply: parseInterconnect,
		},
		{name: "hybrid-selector", shape: list, initial: "",
			usage: "controller: the `LABELS` of the Nodes that run no kiln, as key=value,...",
			apply: func(c *Config, v []string) (err error) {
				c.HybridSelector, err = parsePairs(v, "key=value")
				return err
			}},
		{name: "hybrid-cidr", shape: text, initial: "",
			usage: "controller: the IPv4 `NETWORK` of which each Node of hybrid-selector gets a /24",
			apply: func(c *Config, v []string) error {
				if network, _ := netip.ParsePrefix(v[0]); network.Addr().Is4() && !network.IsSingleIP() {
					c.HybridCIDR = network.Masked()
					return nil
				}
				return expected("a network such as 10.132.0.0/14", v[0])
			}},

		{
			name: "kubeconfig", shape: text, initial: "",
			usage: "controller, node: take the objects from the Kubernetes cluster of this `FILE`",
			apply: func(c *Config, v []string) error { c.Kubeconfig = v[0]; return nil },
		},
		{
			name: "cni-bin-dir", shape: text, initial: "/opt/cni/bin",
			usage: "node: with kubeconfig, the `DIR` into which the plugin is installed", apply: func(c *Config, v []string) error {
				c.CNIBinDir = v[0]
				return nil
			},
		},
		{
			name: "cni-conf-dir", shape: text, initial: "/etc/cni/net.d",
			usage: "node: with kubeconfig, the `DIR` for the plugin's conflist",
			apply: func(c *Config, v []string) error { c.CNIConfDir = v[0]; return nil },
		},

		{
			name: "tls-cert", shape: text, initial: "",
			usage: "this host's certificate for ssl:, pssl: and Raft, a PEM `FILE`",
			apply: func(c *Config, v []string) error { c.TLSCert = v[0]; return nil },
		},
		{
			name: "tls-key", shape: text, initial: "",
			usage: "the key of tls-cert, a PEM `FILE`",
			apply: func(c *Config, v []string) error {
				c.TLSKey = v[0]
				return nil
			},
		},
		{
			name: "tls-ca", shape: text, initial: "", usage: "the authorities to trust, a PEM `FILE`",
			apply: func(c *Config, v []string) error { c.TLSCA = v[0]; return nil },
		},
		{
			name: "tls-central", shape: list, initial: "", usage: "certificate `NAMES` with full rights, beside the Raft members",
			apply: func(c *Config, v []string) error { c.TLSCentral = v; return nil },
		},
	}, slices.Concat(besideSettings(), hostSettings(), bgpSettings(), backupSettings(), chartSettings())...)
}
