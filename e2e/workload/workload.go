// Package workload makes seeded Northbounds in the shapes that OVN's users give
// it, and the changes that they then make, as OVSDB operations.
package workload

import (
	"fmt"
	"math/rand/v2"
	"net/netip"

	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// Local is the one chassis that is to be real.
const Local = "node0"

// Size is a number of nodes. All else grows with it.
type Size int

// The sizes.
const (
	Small Size = 25
	Large Size = 250
	Huge  Size = 1000
)

const podsPerNode = 40

func (s Size) services() int   { return 8 * int(s) }
func (s Size) namespaces() int { return 2 * int(s) }

// Workload is a cluster, and what can happen to it.
type Workload struct {
	// North and South are transactions that fill the databases.
	North, South [][]ovsdb.Op
	// Holders has the chassis of each Port_Binding that a chassis other than Local would claim.
	Holders map[string]ovsdb.UUID
	// LocalPorts need interfaces on Local, and Networks need bridges there.
	LocalPorts, Networks []string
	Changes              []Change

	size   Size
	random *rand.Rand
	ops    []ovsdb.Op
}

// Shapes holds each kind of workload by name.
var Shapes = map[string]func(Size) *Workload{
	"OVN-Kubernetes": OVNKubernetes, "Kube-OVN": KubeOVN, "Neutron": Neutron,
	"security groups": func(size Size) *Workload { return SecurityGroups(200*int(size), 5*int(size)) },
}

// A Change is one kind of event. Each round is made after the same round of the kinds before it.
type Change struct {
	Name string
	Make func(round int) Step
}

// A Step is one transaction, on one of the databases.
type Step struct {
	North, South []ovsdb.Op
	// Plug names a port whose interface is on Local by then.
	Plug string
}

// The kinds of change.
const (
	AddPod          = "add a pod"
	DeletePod       = "delete a pod"
	AddPolicy       = "add a policy"
	ChangeBackends  = "change a service's backends"
	AddRoute        = "add a static route"
	RegisterChassis = "register a chassis"
	AddNode         = "add a node"
	JoinSet         = "an address joins a set"
	AddFloatingIP   = "add a floating address"
)

func newWorkload(size Size) *Workload {
	w := &Workload{size: size, random: rand.New(rand.NewPCG(1, 1)), Holders: map[string]ovsdb.UUID{}}
	var chassis []ovsdb.Op
	for node := 1; node < int(size); node++ {
		chassis = append(chassis, register(node)...)
	}
	w.South = [][]ovsdb.Op{chassis}
	return w
}

// id gives rows the same UUIDs in every run.
func id(format string, args ...any) ovsdb.UUID {
	uuid := ovsdb.DeriveUUID(fmt.Appendf(nil, format, args...))
	uuid[6] = uuid[6]&0x0f | 0x40 // as a client's own would look
	return uuid
}

// NodeName returns the name of a chassis.
func NodeName(node int) string { return fmt.Sprint("node", node) }

// ChassisID returns the UUID of a chassis other than Local.
func ChassisID(node int) ovsdb.UUID { return id("chassis %d", node) }

// offset returns the address n after base.
func offset(base string, n int) netip.Addr {
	b := netip.MustParseAddr(base).As4()
	n += int(b[1])<<16 | int(b[2])<<8 | int(b[3])
	return netip.AddrFrom4([4]byte{b[0], byte(n >> 16), byte(n >> 8), byte(n)})
}

func macOf(ip netip.Addr) string {
	b := ip.As4()
	return fmt.Sprintf("0a:58:%02x:%02x:%02x:%02x", b[0], b[1], b[2], b[3])
}

func register(node int) []ovsdb.Op {
	features := map[string]string{}
	for _, name := range []string{
		"port-up-notif", "ct-no-masked-label", "mac-binding-timestamp", "ovn-ct-lb-related", "fdb-timestamp", "ls-dpg-column",
		"ct-commit-nat-v2", "ct-commit-to-zone", "ct-next-zone", "ct-label-flush", "ct-state-save", "sample-with-reg",
	} {
		features[name] = "true"
	}
	c := sb.ChassisTable
	e := sb.EncapTable
	encap := id("encap %d", node)
	return []ovsdb.Op{
		ovsdb.Insert(e.Name, encap, e.Type.Is("geneve"), e.IP.Is(offset("198.18.0.0", node).String()), e.ChassisName.Is(NodeName(node)),
			e.Options.Is(map[string]string{"csum": "true"})),
		ovsdb.Insert(c.Table.Name, ChassisID(node), c.Name.Is(NodeName(node)), c.Hostname.Is(NodeName(node)), c.Encaps.Is(encap),
			c.OtherConfig.Is(features)),
	}
}

// take returns the operations that have been made since the last call.
func (w *Workload) take() (ops []ovsdb.Op) {
	ops, w.ops = w.ops, nil
	return ops
}

func (w *Workload) commit() { w.North = append(w.North, w.take()) }

func (w *Workload) change(name string, step func(round int)) {
	w.Changes = append(w.Changes, Change{name, func(round int) Step { step(round); return Step{North: w.take()} }})
}

func (w *Workload) insert(table, name string, fields ...ovsdb.Field) {
	w.ops = append(w.ops, ovsdb.Insert(table, id("%s %s", table, name), fields...))
}

func ref(table, name string) ovsdb.Datum { return ovsdb.SetOf(ovsdb.AtomOf(id("%s %s", table, name))) }

func (w *Workload) mutate(table, name, column string, remove, add ovsdb.Datum) {
	w.ops = append(w.ops, ovsdb.Mutate(table, id("%s %s", table, name), column, remove, add))
}

// adopt inserts a row into a set of another.
func (w *Workload) adopt(parentTable, parent, column, table, name string, fields ...ovsdb.Field) {
	w.insert(table, name, fields...)
	w.mutate(parentTable, parent, column, ovsdb.Datum{}, ref(table, name))
}

func (w *Workload) hold(port string, node int) {
	if node > 0 && node < int(w.size) {
		w.Holders[port] = ChassisID(node)
	}
}

var (
	switches, switchPorts = nb.LogicalSwitchTable, nb.LogicalSwitchPortTable
	routers, routerPorts  = nb.LogicalRouterTable, nb.LogicalRouterPortTable
)

const (
	switchTable, switchPortTable = "Logical_Switch", "Logical_Switch_Port"
	routerTable, routerPortTable = "Logical_Router", "Logical_Router_Port"
)

func (w *Workload) addSwitchPort(onSwitch, name string, fields ...ovsdb.Field) {
	w.adopt(switchTable, onSwitch, "ports", switchPortTable, name, append(fields, switchPorts.Name.Is(name))...)
}

// link joins a router to a switch, and returns the router's port.
func (w *Workload) link(router, onSwitch string, ip netip.Addr, bits int) string {
	port := router + "-" + onSwitch
	w.adopt(routerTable, router, "ports", routerPortTable, port, routerPorts.Name.Is(port), routerPorts.MAC.Is(macOf(ip)),
		routerPorts.Networks.Is(netip.PrefixFrom(ip, bits).String()))
	w.addSwitchPort(onSwitch, "to-"+port, switchPorts.Type.Is("router"), switchPorts.Addresses.Is("router"),
		switchPorts.Options.Is(map[string]string{"router-port": port}))
	return port
}

func (w *Workload) pin(port string, node int) {
	t := nb.GatewayChassisTable
	w.adopt(routerPortTable, port, "gateway_chassis", t.Table.Name, port, t.Name.Is(port), t.ChassisName.Is(NodeName(node)),
		t.Priority.Is(1))
	w.hold("cr-"+port, node)
}

func (w *Workload) addLocalnet(onSwitch string) {
	w.Networks = []string{"physnet"}
	w.addSwitchPort(onSwitch, onSwitch+"-net", switchPorts.Type.Is("localnet"), switchPorts.Addresses.Is("unknown"),
		switchPorts.Options.Is(map[string]string{"network_name": "physnet"}))
}

func (w *Workload) addRoute(router, policy, prefix string, hop netip.Addr) {
	t := nb.LogicalRouterStaticRouteTable
	w.adopt(routerTable, router, "static_routes", t.Name, router+prefix, t.IPPrefix.Is(prefix), t.Nexthop.Is(hop.String()),
		t.Policy.Is(policy))
}

func (w *Workload) addNAT(router, kind string, external netip.Addr, logical string) {
	t := nb.NATTable
	w.adopt(routerTable, router, "nat", t.Name, external.String(), t.Type.Is(kind), t.ExternalIP.Is(external.String()),
		t.LogicalIP.Is(logical))
}

func (w *Workload) addACL(group, direction, match string) {
	t := nb.ACLTable
	w.adopt("Port_Group", group, "acls", t.Table.Name, group+match, t.Direction.Is(direction), t.Priority.Is(1001),
		t.Action.Is("allow-related"), t.Match.Is(match))
}

func (w *Workload) addRoutes(router string, hop netip.Addr) {
	w.change(AddRoute, func(round int) { w.addRoute(router, "dst-ip", offset("192.168.0.0", 4*round).String()+"/30", hop) })
}

func (w *Workload) addRegistrations() {
	w.Changes = append(w.Changes, Change{RegisterChassis, func(round int) Step { return Step{South: register(int(w.size) + round)} }})
}
