package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"kiln/agent/uninstall"
	"kiln/config"
	"kiln/datapath/host"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/vswitch"
	"kiln/raft"
)

// A Check is one kind of lack.
type Check string

// The checks that an operator may know better than kiln.
const (
	Clock     Check = "clock"
	MTU       Check = "mtu"
	NAT       Check = "nat"
	Ports     Check = "ports"
	Leftovers Check = "leftovers"
	Networks  Check = "networks"
)

// Ignorable lists them.
var Ignorable = []Check{Clock, MTU, NAT, Ports, Leftovers, Networks}

// essential is every other check.
const essential Check = ""

const genevePort = 6081

// An inspection gathers all that a host lacks, so that one run shows it.
type inspection struct {
	*Host
	cfg   *config.Config
	ovs   vswitch.Host
	lacks error
	// held stay open, so that two settings with one port are found.
	held []net.Listener
}

func (i *inspection) lack(c Check, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	switch {
	case c == essential:
	case slices.Contains(i.Ignored, c):
		i.say("ignored: %s", text)
		return
	default:
		text += fmt.Sprintf(" (or give --ignore %s)", c)
	}
	i.lacks = errors.Join(i.lacks, errors.New(text))
}

// verdict ends the inspection.
func (i *inspection) verdict(ctx context.Context) error {
	for _, listener := range i.held {
		listener.Close()
	}
	if ctx.Err() != nil {
		return errInterrupted
	}
	if i.lacks == nil {
		return nil
	}
	return errors.Join(i.lacks, errors.New("nothing was changed"))
}

func (h *Host) inspect(ctx context.Context, values config.Values) (*inspection, error) {
	cfg, err := check(values)
	if err != nil {
		return nil, err
	}
	i := &inspection{Host: h, cfg: cfg}
	i.checkUnit(ctx)
	i.checkFiles()
	i.checkAddresses()
	if cfg.Has(config.RoleNode) {
		i.checkOVS(ctx)
	}
	return i, nil
}

func (i *inspection) checkUnit(ctx context.Context) {
	switch state, err := unitProperty(ctx, "LoadState"); {
	case err != nil:
		i.lack(essential, "systemd does not answer (%v): without it, write the settings by hand, and start `kiln run`", err)
	case state == "masked":
		i.lack(essential, "%s is masked: run `systemctl unmask kiln`", unit)
	case state != "loaded":
		i.lack(essential, "there is no %s: install kiln's package, or its tarball and then run `systemctl daemon-reload`", unit)
	case isUnitRunning(ctx):
		i.lack(essential, "kiln runs here already: run `kiln leave` to undo that installation")
	}
}

func (i *inspection) checkFiles() {
	if raft.HasData(i.cfg.DataDir) {
		i.lack(essential, "%s has the database of an earlier installation: move it away, or delete it with `kiln leave --destroy`",
			i.cfg.DataDir)
	}
	for _, path := range []string{i.cfg.TLSCert, i.cfg.TLSKey, i.cfg.TLSCA} {
		if exists(path) {
			i.lack(essential, "%s is from an earlier installation: move it away", path)
		}
	}
	for key, dir := range map[string]string{"data-dir": i.cfg.DataDir, "backup-dir": i.cfg.Backup.Dir} {
		if dir == "" {
			continue
		}
		if err := canMake(dir); err != nil {
			i.lack(essential, "the %s %s cannot be written (%v): give another", key, dir, rootOf(err))
		}
	}
	if i.cfg.Kubeconfig != "" && !exists(i.cfg.Kubeconfig) {
		i.lack(essential, "the kubeconfig %s is missing: put this host's there, or give --kubeconfig", i.cfg.Kubeconfig)
	}
	if kind := filepath.Ext(i.configFile); kind == ".toml" || kind == ".json" || i.configFile == os.DevNull {
		i.lack(essential, "this command writes YAML, which %s cannot hold: give another --config", i.configFile)
	}
}

// canMake tries in the nearest directory that exists.
func canMake(dir string) error {
	for dir = filepath.Clean(dir); !exists(dir) && dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
	}
	trial, err := os.MkdirTemp(dir, ".kiln")
	if err != nil {
		return err
	}
	return os.Remove(trial)
}

func (i *inspection) checkAddresses() {
	listeners := []netip.AddrPort{i.cfg.RaftAddr}
	for _, text := range slices.Concat(i.cfg.SBListen, i.cfg.NBListen) {
		endpoint, _ := jsonrpc.ParseEndpoint(text)
		listeners = append(listeners, endpoint.TCP)
	}
	isOpen := slices.ContainsFunc(i.cfg.SBListen, func(text string) bool { return strings.HasPrefix(text, "pssl:") })
	if isMember(i.cfg) && !isOpen {
		i.lack(essential, "sb-listen has no pssl: listener, through which other hosts join: add one")
	}
	var foreign []netip.Addr
	for _, at := range append(listeners, netip.AddrPortFrom(i.cfg.EncapIP, 0)) {
		ip := at.Addr()
		_, isOwn := host.LinkWith(ip)
		switch {
		case !ip.IsValid() || slices.Contains(foreign, ip):
		case !isOwn && !ip.IsUnspecified():
			foreign = append(foreign, ip)
			i.lack(essential, "%v is no address of this host: see `ip address`", ip)
		case at.Port() != 0:
			i.checkTCP(at.String())
		}
	}
	if i.cfg.HTTPAddr != "" {
		i.checkTCP(i.cfg.HTTPAddr)
	}
	if ip := i.cfg.RaftAddr.Addr(); ip.IsLoopback() || ip.IsUnspecified() {
		i.lack(essential, "other hosts cannot reach this one at %v: give another --address", ip)
	} else if ip := i.cfg.EncapIP; ip.IsLoopback() || ip.IsUnspecified() {
		i.lack(essential, "other hosts' tunnels cannot reach this one at %v: give another --encap-ip", ip)
	}
}

func (i *inspection) checkTCP(address string) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		i.lack(Ports, "kiln cannot listen on TCP %s (%v): stop the program that `ss -ltnp` shows there, or give each setting its own port",
			address, rootOf(err))
		return
	}
	i.held = append(i.held, listener)
}

func (i *inspection) checkUDP(port int, purpose string) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{Port: port})
	if err != nil {
		i.lack(Ports, "UDP %d, for %s, is taken (%v): remove what `ss -lunp` or `ip -d link` shows there", port, purpose, rootOf(err))
		return
	}
	conn.Close()
}

func rootOf(err error) error {
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		return number
	}
	return err
}

func (i *inspection) checkOVS(ctx context.Context) {
	const remedy = "install the package openvswitch-switch (openvswitch with rpm), and start its unit"
	var err error
	i.ovs, err = readOVS(ctx, i.cfg)
	if err != nil {
		i.lack(essential, "Open vSwitch does not answer (%v): %s", err, remedy)
		return
	}
	if len(i.ovs.DatapathTypes) == 0 {
		i.lack(essential, "ovs-vswitchd has not started: %s", remedy)
	}
	var major, minor int
	if n, _ := fmt.Sscanf(i.ovs.Version, "%d.%d", &major, &minor); n == 2 && (major < 3 || major == 3 && minor < 1) {
		i.lack(essential, "Open vSwitch is %s: upgrade it to 3.1 or later", i.ovs.Version)
	}
	if !i.hasKernelDatapath() {
		i.say("note: Open vSwitch will forward in user space, which is slow; the kernel's module openvswitch is faster")
	}
	override := filepath.Join(cmp.Or(os.Getenv("OVN_SYSCONFDIR"), "/etc/ovn"), "system-id-override")
	if name := contentOf(override); name != nil && !slices.Contains([]string{"", i.cfg.Name}, strings.TrimSpace(*name)) {
		i.lack(essential, "%s gives the chassis another name than %s: remove that file, or give --name", override, i.cfg.Name)
	}
	traces, err := uninstall.Traces(ctx, i.cfg)
	if err != nil {
		i.lack(essential, "%v", err)
	}
	if len(traces) > 0 {
		i.lack(Leftovers, "an earlier installation has left %s: `kiln leave` removes kiln's, and migration.md takes over from OVN",
			strings.Join(traces, ", "))
		return
	}
	i.checkUDP(genevePort, "the tunnels")
}

func (i *inspection) hasKernelDatapath() bool {
	isChosen := i.ovs.ExternalIDs["ovn-bridge-datapath-type"] != vswitch.Userspace
	return isChosen && slices.Contains(i.ovs.DatapathTypes, vswitch.Kernel) && host.HasKernelDatapath()
}

// whyInClear returns nil if the host can encrypt its tunnels.
func (i *inspection) whyInClear() error {
	if err := wireguard.Available(); err != nil {
		return err
	}
	if i.cfg.Has(config.RoleNode) && !i.hasKernelDatapath() {
		return errors.New("encryption needs the kernel's datapath: install the package that has the module openvswitch")
	}
	if i.cfg.HardwareOffload || ovsdb.IsTrue(i.ovs.OtherConfig["hw-offload"]) {
		return errors.New("with hw-offload, the card would send packets past the encryption")
	}
	return nil
}
