package lab

import (
	"fmt"
	"strings"

	"kiln/e2e/stock"
)

// Maker says whose program does a tier's job.
type Maker string

// The makers.
const (
	Kiln  Maker = "kiln"
	Stock Maker = "stock"
)

// Central is a host with the two databases and northd.
type Central struct {
	*Host
	// StockNorthd is nil unless northd is stock.
	StockNorthd *Process
	// StockDatabases is empty unless those are stock.
	StockDatabases []*Process
	chassis        []*Host
}

// Central makes the central host. kiln's db and northd share a process, Agent.
func (l *Lab) Central(db, northd Maker) *Central {
	l.t.Helper()
	name := "central"
	if len(l.hosts) > 0 {
		name += fmt.Sprint(len(l.hosts))
	}
	c := &Central{Host: l.Host(name)}
	nb := "unix:" + c.Path("ovnnb_db.sock")
	sb := "unix:" + c.Path("ovnsb_db.sock")
	listener := c.Listener()
	switch {
	case db == Stock:
		c.createDatabase("nb", "ovn/ovn-nb.ovsschema")
		c.createDatabase("sb", "ovn/ovn-sb.ovsschema")
		c.ServeWithStock(c.Path("nb.db"), c.Path("sb.db"))
		if northd == Kiln {
			c.StartKiln("--role=northd", "--nb", nb, "--sb", sb)
		}
	case northd == Kiln:
		c.StartKiln("--role=db,northd", "--insecure", "--sb-listen", listener)
	default:
		c.StartKiln("--role=db", "--insecure", "--sb-listen", listener)
	}
	if c.Agent != nil {
		c.AwaitReady()
	}
	if northd == Stock {
		c.StockNorthd = c.StartStock("ovn-northd", "ovn-northd", "--ovnnb-db="+nb, "--ovnsb-db="+sb)
	}
	c.NB("--wait=sb sync")
	return c
}

// Listener is where the chassis find the Southbound.
func (c *Central) Listener() string { return "ptcp:6642:" + c.Address }

// ServeWithStock starts an ovsdb-server for each of the two files.
func (c *Central) ServeWithStock(north, south string) {
	c.StockDatabases = []*Process{
		c.serveDatabase("nb", north, "ovnnb_db.sock", "--remote=db:OVN_Northbound,NB_Global,connections"),
		c.serveDatabase("sb", south, "ovnsb_db.sock", "--remote="+c.Listener()),
	}
}

// NB runs ovn-nbctl. Single quotes keep words together.
func (c *Central) NB(format string, args ...any) string {
	c.lab.t.Helper()
	return c.Stock("ovn-nbctl --timeout=60 "+format, args...)
}

// SB runs ovn-sbctl.
func (c *Central) SB(format string, args ...any) string {
	c.lab.t.Helper()
	return c.Stock("ovn-sbctl --timeout=60 "+format, args...)
}

// Sync returns once every chassis forwards by what the Northbound says now.
func (c *Central) Sync() {
	c.lab.t.Helper()
	// Twice, as the first may end before one chassis has seen what another claimed.
	c.NB("--wait=hv sync")
	c.NB("--wait=hv sync")
	for _, h := range c.chassis {
		h.Stock("ovs-appctl revalidator/purge")
	}
}

// Chassis makes a host whose agent takes its settings from Open vSwitch, so
// that either maker's can run there.
func (c *Central) Chassis(name string, agent Maker) *Host {
	c.lab.t.Helper()
	h := c.lab.Host(name).WithOVS()
	h.central, c.chassis = c, append(c.chassis, h)
	h.Stock("ovs-vsctl set open . external_ids:system-id=%s external_ids:ovn-remote=tcp:%s:6642 external_ids:ovn-encap-type=geneve "+
		"external_ids:ovn-encap-ip=%s external_ids:ovn-bridge-datapath-type=%s", name, c.Address, h.TunnelIP, Datapath())
	h.StartAgent(agent)
	c.SB("wait-until Chassis_Private %s", name)
	if agent == Kiln {
		h.AwaitReady()
	}
	return h
}

// StartAgent starts a chassis's agent.
func (h *Host) StartAgent(agent Maker) {
	h.lab.t.Helper()
	if agent == Kiln {
		h.StartKiln("--role=node")
	} else {
		h.Agent = h.StartStock("ovn-controller", "ovn-controller")
	}
}

// Plug adds a port with the addresses, such as "10.0.0.1/24", to a switch, and
// returns a workload behind it once every chassis knows.
func (h *Host) Plug(onSwitch, port string, addresses ...string) *Workload {
	h.lab.t.Helper()
	w := h.lab.Workload(port, addresses...)
	h.central.NB("lsp-add %s %s -- lsp-set-addresses %[2]s '%s'", onSwitch, port, w.Station())
	h.Bind(w)
	return w
}

// Bind connects a workload to the logical port of its name, which must exist.
func (h *Host) Bind(w *Workload) {
	h.lab.t.Helper()
	h.Connect(w)
	h.Stock("ovs-vsctl --timeout=60 wait-until interface %s external_ids:ovn-installed=true", w.Name)
	h.central.NB("wait-until Logical_Switch_Port %s up=true", w.Name)
	h.central.Sync()
}

// Connect is Bind without the wait, for a port that this host does not claim.
func (h *Host) Connect(w *Workload) {
	h.lab.t.Helper()
	h.AddPort("br-int", w, "-- set interface %[1]s external_ids:iface-id=%[1]s")
}

// AddPort puts a workload on a bridge. The settings are for ovs-vsctl, with the port's name as their argument.
func (h *Host) AddPort(bridge string, w *Workload, settings string) *Workload {
	h.lab.t.Helper()
	w.connect(h.Namespace)
	h.Stock("ovs-vsctl add-port %[2]s %[1]s "+settings, w.Name, bridge)
	return w
}

// Route gives a router a port on a switch, with the networks, such as "10.0.0.254/24".
func (c *Central) Route(router, onSwitch string, networks ...string) {
	c.lab.t.Helper()
	port := fmt.Sprintf("%s-%s", router, onSwitch)
	c.NB("--may-exist lr-add %s -- lrp-add %[1]s %s %v %s -- lsp-add %s %[5]s-%[1]s -- set Logical_Switch_Port %[5]s-%[1]s type=router "+
		"addresses=router options:router-port=%[2]s",
		router, port, MACOf(port), strings.Join(networks, " "), onSwitch)
}

// IsOldest is for a step that OVN has mended since 25.03, and that fails there without kiln too.
func (m Maker) IsOldest() bool { return m == Stock && stock.Release() == stock.Oldest }
