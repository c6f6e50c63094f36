// Package config loads and checks the settings of `kiln run`. Each is a flag, a
// key of the same name in a file, and a KILN_* variable, in that order of
// strength: flag, environment, file.
package config

import (
	"log/slog"
	"net/netip"
	"slices"
)

// Role is a job that a process can do.
type Role string

// The roles, in the order in which they start.
const (
	RoleDB         Role = "db"
	RoleNorthd     Role = "northd"
	RoleController Role = "controller"
	RoleNode       Role = "node"
	// RoleManager serves zones, and is not among "all".
	RoleManager Role = "manager"
)

var allRoles = []Role{RoleDB, RoleNorthd, RoleController, RoleNode}

// The places of the sockets and of durable state, unless settings say otherwise.
const (
	DefaultRunDir    = "/run/kiln"
	DefaultDataDir   = "/var/lib/kiln"
	DefaultOVSRunDir = "/run/openvswitch"
)

// Config is the checked settings. Remotes and listeners are in OVSDB's form.
type Config struct {
	Roles           []Role
	Zone            bool
	Name            string
	DataDir, RunDir string
	LogLevel        slog.Level
	LogJSON         bool
	HTTPAddr        string

	NBListen, SBListen []string
	Schemas            []string
	RaftAddr           netip.AddrPort
	RaftPeers          map[string]netip.AddrPort
	RaftJoin           []netip.AddrPort
	Insecure           bool
	Backup             Backup

	NB, SB, Objects []string

	TLSCert, TLSKey, TLSCA string
	TLSCentral             []string

	OVSRunDir  string
	EncapIP    netip.Addr
	NodeLabels map[string]string
	Gateway    bool
	// GatewayLabel is a key whose value "true" makes a gateway, and ChassisSelector labels that a chassis must have.
	GatewayLabel    string
	ChassisSelector map[string]string
	ProbeTargets    []ProbeTarget
	HardwareOffload bool
	// Observe is off, drops or all.
	Observe, ObserveFile string
	SysfsDir             string
	BGP                  BGP
	// HealthAddr is empty if it is off.
	HealthAddr       string
	ConntrackPerCore int

	Manifests                      string
	PodCIDR, JoinCIDR, ServiceCIDR []netip.Prefix
	DNSServers                     []netip.AddrPort
	HybridSelector                 map[string]string
	Interconnect                   Interconnect
	HybridCIDR                     netip.Prefix

	Kubeconfig, CNIBinDir, CNIConfDir string
	Beside                            Beside

	Remote Remote
	Pinger Pinger

	// Given names the settings that a flag, a variable or the file has.
	Given []string
	// texts holds each setting as it was given.
	texts map[string][]string
}

// Has reports whether the process has a role.
func (c *Config) Has(role Role) bool { return slices.Contains(c.Roles, role) }
