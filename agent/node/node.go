// Package node is the role that makes this host's Open vSwitch do what the
// Southbound database says: the job of ovn-controller.
//
// Its rules read the Southbound and the host's interfaces, and want three
// things: flows in the bridge, rows in the Southbound, and ports and keys in
// Open vSwitch's database. Whatever vouches for flows is written after them.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/chassis"
	"kiln/agent/health"
	"kiln/agent/metric"
	"kiln/agent/node/encryption"
	"kiln/agent/node/flows"
	"kiln/agent/node/recorder"
	"kiln/agent/wait"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// Config is what the node role needs.
type Config struct {
	Log    *slog.Logger
	Health *health.Role
	// Chassis, if set, goes before the system-id. DefaultEncapIP, if set, goes before the default route's source.
	Chassis        string
	DefaultEncapIP netip.Addr
	// OVS is the host's database. The caller runs it.
	OVS *vswitch.DB
	// OVSRunDir holds the bridges' management sockets.
	OVSRunDir string
	// DataDir holds the last view of the Southbound.
	DataDir string

	// SB reaches the Southbound. If it is nil, the node follows
	// external_ids:ovn-remote, and calls Dial with each value that it takes.
	SB   ovsdb.Opener
	Dial func(remotes string) (ovsdb.Opener, error)

	// Name names the chassis, unless Open vSwitch holds a system-id already.
	Name string
	// Remote and EncapIP come from flags. Those that are not zero are
	// written to external_ids at start. Remote is SB's address as an OVSDB client takes it.
	Remote          string
	EncapIP         netip.Addr
	HardwareOffload bool
	// IsZone means that the Southbound is this host's alone.
	IsZone bool
	// Duty may change at any time. HostPort names the logical port of the host itself.
	Duty     func() Duty
	HostPort string

	Inspector *Inspector
	// Recorder, if set, keeps the records of `kiln observe`.
	Recorder *recorder.Recorder
	// Bulletin, if set, takes what the host announces of its encryption to its Node.
	Bulletin *encryption.Bulletin
	// Answer serves what others ask of this chassis through the Southbound.
	Answer func(context.Context, chassis.Topic) (any, error)

	// Report, if set, tells the controller what is not in force here, until ctx ends.
	Report func(ctx context.Context, south ovsdb.Conn, chassis string, isContested func() bool)

	// Companion, if set, runs for as long as the node uses one Southbound.
	Companion func(ctx context.Context, south ovsdb.Opener)
	// OnChassis, if set, is called from the node's goroutine with the latest description of the chassis.
	OnChassis func(Chassis)
	// OnEndpoints, if set, is likewise given the tunnel endpoints of all chassis.
	OnEndpoints func([]netip.AddrPort)
}

// Chassis describes this host, for `kiln status`.
type Chassis struct {
	Name         string   `json:"name"`
	Bridge       string   `json:"bridge"`
	DatapathType string   `json:"datapathType"`
	EncapTypes   []string `json:"encapTypes"`
	EncapIPs     []string `json:"encapIPs"`
	// Ports counts the logical ports that are bound here.
	Ports   int `json:"ports"`
	Tunnels int `json:"tunnels"`
	Flows   int `json:"flows"`
	// DroppedPackets counts those sent to the agent that were malformed or beyond a limit.
	DroppedPackets uint64 `json:"droppedPackets"`
	// NBCfg is the last nb_cfg whose flows are in the switch.
	NBCfg           int64 `json:"nbCfg"`
	Drained         bool  `json:"drained"`
	HardwareOffload bool  `json:"hardwareOffload"`
	// Encryption is the stage that the tunnels have reached.
	Encryption wireguard.Stage `json:"encryption"`
	// Returns means that northd leads answers back to the host by which a client came.
	Returns, KnowsReturns bool `json:"-"`
}

// The role's conditions, causes first.
const (
	OpenVSwitchReady    = "OpenVSwitchReady"
	BridgeConnected     = "BridgeConnected"
	SouthboundConnected = "SouthboundConnected"
	ChassisRegistered   = "ChassisRegistered"
	FlowsInstalled      = "FlowsInstalled"
)

// AwaitConditions declares the role's conditions, none of which holds yet. It comes before Run.
func AwaitConditions(role *health.Role) {
	role.Set(OpenVSwitchReady, false, "starting")
	unready(role, "starting")
}

func unready(role *health.Role, why string) {
	for _, condition := range []string{BridgeConnected, SouthboundConnected, ChassisRegistered, FlowsInstalled} {
		role.Set(condition, false, why)
	}
}

// Run runs the role until ctx ends. It leaves flows, tunnels and bindings in place.
func Run(ctx context.Context, cfg Config) error {
	latency := prometheus.NewHistogram(metric.NodeFlowLatency.HistogramOpts())
	cfg.Health.Metrics.MustRegister(latency)
	for {
		changed := cfg.OVS.Changed()
		s, open, err := prepare(ctx, &cfg)
		cfg.Health.SetErr(OpenVSwitchReady, err)
		if excluded := cfg.Duty().Excluded; err == nil && excluded != nil && s.Registered == "" {
			unready(cfg.Health, NoChassis+excluded.Error())
			wait.Pause(ctx, dutyPoll)
		} else if err == nil {
			serve(ctx, cfg, s.Identity, open, latency)
		} else {
			wait.For(ctx, changed, time.Now().Add(time.Second))
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

// Keys of the host's other_config.
const (
	offloadKey   = "hw-offload"
	vlanLimitKey = "vlan-limit"
)

// By default Open vSwitch looks past one VLAN tag, so a frame with two would pass every ACL on what it carries.
var noVLANLimit = vswitch.OverrideHostConfig(map[string]string{vlanLimitKey: "0"})

// prepare writes the flags to Open vSwitch, once, and finds the Southbound.
func prepare(ctx context.Context, cfg *Config) (s flows.Settings, _ ovsdb.Opener, err error) {
	if err := cfg.OVS.Err(); err != nil {
		return s, nil, err
	}
	edits := cfg.hostEdits(cfg.OVS.Host())
	if cfg.HardwareOffload {
		edits = append(edits, vswitch.OverrideHostConfig(map[string]string{offloadKey: "true"}))
	}
	if err := cfg.OVS.Apply(ctx, edits...); err != nil {
		return s, nil, fmt.Errorf("write the settings to Open vSwitch: %w", err)
	}
	cfg.Remote, cfg.EncapIP = "", netip.Addr{}
	s = readSettings(*cfg, cfg.OVS.Host())
	if cfg.SB != nil {
		return s, cfg.SB, nil
	}
	if s.Remote == "" {
		return s, nil, errors.New("no Southbound is given: set sb, or external_ids:ovn-remote in Open vSwitch")
	}
	open, err := cfg.Dial(s.Remote)
	if err != nil {
		return s, nil, fmt.Errorf("external_ids:ovn-remote: %w", err)
	}
	return s, open, nil
}
