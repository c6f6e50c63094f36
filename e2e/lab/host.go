package lab

import (
	"cmp"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kiln/agent"
	"kiln/datapath/lflow"
	"kiln/e2e/stock"
)

// Host is a machine: a namespace on the management network, and a directory for
// its sockets, files and logs.
type Host struct {
	*Namespace
	Name string
	Dir  string
	// Address is on the management network, and TunnelIP on the underlay.
	Address, TunnelIP string
	// Agent is the host's kiln, or its ovn-controller.
	Agent, VSwitchd *Process
	// Program, if set, replaces Binary as the kiln that runs and as the plugin, and KilnEnv adds to its environment.
	Program string
	KilnEnv []string

	number    int
	central   *Central
	kilnFlags []string
	// component is set by InPod.
	component string
}

// Host makes a machine on which nothing runs.
func (l *Lab) Host(name string) *Host {
	l.t.Helper()
	h := l.hostAt(name, len(l.hosts)+1)
	l.hosts = append(l.hosts, h)
	return h
}

func (l *Lab) hostAt(name string, n int) *Host {
	h := &Host{
		Namespace: l.Namespace(name), Name: name, Dir: filepath.Join(l.Dir, name), number: n, Program: l.Program,
		Address: fmt.Sprint("198.51.100.", n), TunnelIP: fmt.Sprint("192.0.2.", n),
	}
	l.Check(os.Mkdir(h.Dir, 0o755))
	l.fabric.IP(
		fmt.Sprintf("link add m%d up master management type veth peer name mgmt netns %s", n, h.Namespace.Name),
		fmt.Sprintf("link add u%d up master underlay type veth peer name eth0 netns %s", n, h.Namespace.Name))
	h.IP("addr add "+h.Address+"/24 dev mgmt", "link set mgmt up", "link set eth0 arp off up")
	return h
}

// Path returns a file in the host's directory.
func (h *Host) Path(name string) string { return filepath.Join(h.Dir, name) }

// Write makes a file in the host's directory, in one step, and returns its path.
func (h *Host) Write(name, content string) string {
	h.lab.t.Helper()
	h.lab.Check(errors.Join(os.MkdirAll(filepath.Dir(h.Path(name)), 0o755), os.WriteFile(h.Path(".new"), []byte(content), 0o644),
		os.Rename(h.Path(".new"), h.Path(name))))
	return h.Path(name)
}

// Env returns the variables that point stock programs at the host's directory.
func (h *Host) Env() (env []string) {
	for _, name := range []string{"RUNDIR", "LOGDIR", "DBDIR", "SYSCONFDIR"} {
		env = append(env, "OVS_"+name+"="+h.Dir, "OVN_"+name+"="+h.Dir)
	}
	return env
}

// StartStock starts a stock daemon, with its log in name.log.
func (h *Host) StartStock(name, program string, args ...string) *Process {
	h.lab.t.Helper()
	return h.start(h.Path(name+".log"), h.Env(), StockProgram(program),
		append(args, "--pidfile="+h.Path(name+".pid"), "-vsyslog:off", "-vconsole:warn")...)
}

// TryStock runs a command of a stock tool, such as "ovs-vsctl show".
func (h *Host) TryStock(format string, args ...any) (string, error) {
	command := words(fmt.Sprintf(format, args...))
	return h.lab.Try("", h.Env(), StockProgram(command[0]), command[1:]...)
}

// Stock is TryStock for a command that must succeed.
func (h *Host) Stock(format string, args ...any) string {
	h.lab.t.Helper()
	out, err := h.TryStock(format, args...)
	h.lab.Check(err)
	return out
}

func (h *Host) createDatabase(name, schema string) string {
	h.Stock("ovsdb-tool create %s %s", h.Path(name+".db"), stock.Path("share", schema))
	return h.Path(name + ".db")
}

func (h *Host) serveDatabase(name, file, socket string, more ...string) *Process {
	server := h.StartStock(name, "ovsdb-server", append(more, file, "--remote=punix:"+h.Path(socket))...)
	h.lab.Await(func() error { _, err := h.TryStock("ovsdb-client list-dbs unix:%s", h.Path(socket)); return err })
	return server
}

func (h *Host) underlayMAC() string { return fmt.Sprintf("02:00:c0:00:02:%02x", h.number) }

const userspace = "netdev"

// Datapath returns the type of the lab's bridges. KILN_LAB_DATAPATH=system chooses the kernel's.
func Datapath() string { return cmp.Or(os.Getenv("KILN_LAB_DATAPATH"), userspace) }

// WithOVS starts Open vSwitch, with the tunnel endpoint on a bridge as the
// userspace datapath needs.
func (h *Host) WithOVS() *Host {
	h.lab.t.Helper()
	h.serveDatabase("ovsdb-server", h.createDatabase("ovsdb-server", "openvswitch/vswitch.ovsschema"), "db.sock")
	h.Stock("ovs-vsctl --no-wait init -- set open . other_config:n-revalidator-threads=1 other_config:n-handler-threads=1 "+
		"-- add-br br-phy -- set bridge br-phy datapath_type=%s other_config:hwaddr=%s -- add-port br-phy eth0", Datapath(),
		h.underlayMAC())
	h.StartVSwitchd()
	return h
}

// StartVSwitchd starts ovs-vswitchd, after killing the one that runs.
func (h *Host) StartVSwitchd() {
	h.lab.t.Helper()
	if h.VSwitchd != nil {
		h.VSwitchd.Kill()
	}
	var flags []string
	if Datapath() == userspace {
		flags = []string{"--disable-system"}
	}
	h.VSwitchd = h.StartStock("ovs-vswitchd", "ovs-vswitchd", flags...)
	h.lab.Await(func() error { _, err := h.TryStock("ovs-ofctl show br-phy"); return err })
	h.IP("addr replace "+h.TunnelIP+"/24 dev br-phy", "addr replace "+h.TunnelIPv6()+"/64 dev br-phy nodad", "link set br-phy up")
	// The first packet to a tunnel neighbour that is not resolved would be lost.
	for _, other := range h.lab.hosts {
		if other != h && other.VSwitchd != nil {
			h.Introduce(other, other.TunnelIP)
			other.Introduce(h, h.TunnelIP)
		}
	}
}

// AwaitSettledAddresses is for a check that no packet is lost. When an address has passed duplicate
// detection, userspace Open vSwitch reloads its routes, and meanwhile drops what it should tunnel.
func (l *Lab) AwaitSettledAddresses() {
	l.t.Helper()
	for _, h := range l.hosts {
		l.Await(func() error {
			if tentative := h.IP("address show tentative"); strings.Contains(tentative, "inet6") {
				return fmt.Errorf("%s has tentative addresses:\n%s", h.Name, tentative)
			}
			return nil
		})
	}
}

// TunnelIPv6 returns the host's other address on the underlay.
func (h *Host) TunnelIPv6() string { return fmt.Sprint("2001:db8::", h.number) }

// Introduce tells ovs-vswitchd the MAC of another host's tunnel endpoint.
func (h *Host) Introduce(other *Host, endpoint string) {
	h.lab.t.Helper()
	h.Stock("ovs-appctl tnl/neigh/set br-phy %s %s", endpoint, other.underlayMAC())
}

// SetUnderlay cuts the host off from the underlay, or connects it again.
func (h *Host) SetUnderlay(up bool) {
	master := "nomaster"
	if up {
		master = "master underlay"
	}
	h.lab.fabric.IP(fmt.Sprintf("link set u%d %s", h.number, master))
}

// SetUnderlayMTU narrows the link to the host at its far end, where the host does not see that.
func (h *Host) SetUnderlayMTU(mtu int) {
	h.lab.fabric.IP(fmt.Sprintf("link set u%d mtu %d", h.number, mtu))
}

// BlockUDP drops what the underlay carries to a port of the host.
func (h *Host) BlockUDP(port int) (unblock func()) {
	const match = "udp,in_port=eth0,tp_dst=%d"
	h.Stock("ovs-ofctl add-flow br-phy "+match+",actions=drop", port)
	return func() { h.Stock("ovs-ofctl del-flows br-phy "+match, port) }
}

// StartKiln runs `kiln run` with the flags, or with those of the last time.
func (h *Host) StartKiln(flags ...string) {
	h.lab.t.Helper()
	if len(flags) > 0 {
		h.kilnFlags = flags
	}
	h.Agent = h.startKiln("kiln", h.Dir, h.kilnFlags...)
}

// awaitSocket waits for a kiln that has just been started, as a runtime does by trying again.
func (h *Host) awaitSocket() {
	h.lab.t.Helper()
	h.lab.Await(func() error {
		if h.Agent == nil || h.Agent.hasEnded() {
			return nil
		}
		conn, err := net.Dial("unix", h.Path("kiln.sock"))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// noConfig keeps the settings of a kiln that is installed on the machine out of the lab.
const noConfig = "KILN_CONFIG=" + os.DevNull

// startKiln gives the host's places through the environment, so that the flags
// can be a user's.
func (h *Host) startKiln(name, runDir string, flags ...string) *Process {
	env := append(h.Env(), noConfig, "KILN_NAME="+h.Name, "KILN_RUN_DIR="+runDir, "KILN_DATA_DIR="+h.Path("data"), "GORACE=halt_on_error=1")
	return h.start(h.Path(name+".log"), append(env, h.KilnEnv...), cmp.Or(h.Program, Binary()), append([]string{"run"}, flags...)...)
}

// TryKiln runs a command of kiln, such as "get pods", against the host's process.
func (h *Host) TryKiln(command string) (string, error) {
	if h.component != "" {
		return h.tryInPod(command)
	}
	return h.lab.Try("", []string{noConfig}, "nsenter",
		slices.Concat([]string{"--net=" + h.Namespace.Path(), Binary()}, words(command), []string{"--run-dir", h.Dir})...)
}

// Kiln is TryKiln for a command that must succeed.
func (h *Host) Kiln(command string) string {
	h.lab.t.Helper()
	out, err := h.TryKiln(command)
	h.lab.Check(err)
	return out
}

// Status returns `kiln status`.
func (h *Host) Status() (status agent.Status, err error) {
	out, err := h.TryKiln("status -o json")
	if err != nil {
		return status, err
	}
	return status, json.Unmarshal([]byte(out), &status)
}

// AwaitReady waits until all roles of the host's kiln are ready.
func (h *Host) AwaitReady() {
	h.lab.t.Helper()
	h.AwaitOutput("status", h.Name+" is ready")
}

// AwaitOutput waits until a command of kiln prints some text.
func (h *Host) AwaitOutput(command, text string) {
	h.lab.t.Helper()
	h.lab.Await(func() error {
		out, err := h.TryKiln(command)
		if err == nil && !strings.Contains(out, text) {
			err = fmt.Errorf("kiln %s on %s lacks %q:\n%s", command, h.Name, text, out)
		}
		return err
	})
}

// Flows returns the flows of br-int, in order and without their counters.
func (h *Host) Flows() string {
	h.lab.t.Helper()
	// The first line has lost its blank, and would sort apart.
	lines := strings.Split(" "+h.Stock("ovs-ofctl -O OpenFlow15 --no-stats --no-names dump-flows br-int"), "\n")
	// The recorder fills these tables in its own time.
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return strings.Contains(line, fmt.Sprintf(" table=%d,", lflow.TableRuleCounts)) ||
			strings.Contains(line, fmt.Sprintf(" table=%d,", lflow.TableRepeats))
	})
	return Sorted(strings.Join(lines, "\n"))
}

// Sorted puts the lines of a text in order.
func Sorted(text string) string {
	lines := strings.Split(text, "\n")
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// ControlSocket returns that of a stock daemon.
func (h *Host) ControlSocket(daemon string) string {
	pid, err := os.ReadFile(h.Path(daemon + ".pid"))
	h.lab.Check(err)
	return h.Path(daemon + "." + strings.TrimSpace(string(pid)) + ".ctl")
}
