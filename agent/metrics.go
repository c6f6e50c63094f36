package agent

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/datapath/wireguard"
)

func (a *agent) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), stateCollector{a})
	all := prometheus.Gatherers{registry}
	all = append(all, a.storeMetrics)
	for _, role := range a.roles {
		all = append(all, role.Metrics)
	}
	return promhttp.HandlerFor(all, promhttp.HandlerOpts{})
}

// stateCollector exports what can be read off the roles when it is asked for.
type stateCollector struct{ *agent }

// Describe says nothing, as which metrics there are depends on the roles.
func (stateCollector) Describe(chan<- *prometheus.Desc) {}

type samples chan<- prometheus.Metric

// add takes labels as names and values in turn.
func (out samples) add(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
	named := prometheus.Labels{}
	for pair := range slices.Chunk(labels, 2) {
		named[pair[0]] = pair[1]
	}
	if metric, err := prometheus.NewConstMetric(prometheus.NewDesc("kiln_"+name, help, nil, named), kind, value); err == nil {
		out <- metric
	}
}

func (out samples) gauge(name, help string, value float64, labels ...string) {
	out.add(prometheus.GaugeValue, name, help, value, labels...)
}

func (out samples) flag(name, help string, holds bool, labels ...string) {
	value := 0.0
	if holds {
		value = 1
	}
	out.gauge(name, help, value, labels...)
}

func (c stateCollector) Collect(to chan<- prometheus.Metric) {
	out, status := samples(to), c.status()
	out.gauge("build_info", "The version, as a label.", 1, "version", status.Version)
	ownFaults := len(health.OfSeverity(status.Problems, health.Fault))
	out.gauge("process_faults", "Faults of no one role, such as a certificate that cannot be renewed.", float64(ownFaults))
	out.gauge("process_notices", "Notices of no one role, such as a reload that was refused.", float64(len(status.Problems)-ownFaults))
	for _, role := range status.Roles {
		out.flag("role_ready", "Whether all conditions of the role hold.", role.Ready, "role", role.Role)
		faults := len(health.OfSeverity(role.Problems, health.Fault))
		out.gauge("role_problems", "The role's faults and notices together.", float64(len(role.Problems)), "role", role.Role)
		out.gauge("role_faults", "Problems that affect packets, or keep a change from taking effect.", float64(faults), "role", role.Role)
		out.gauge("role_notices", "Problems that do no harm.", float64(len(role.Problems)-faults), "role", role.Role)
		if role.Active != nil {
			out.flag("role_active", "Whether this instance of the role is the one that writes.", *role.Active, "role", role.Role)
		}
		for _, condition := range role.Conditions {
			out.flag("role_condition", "Whether one condition of the role holds.", condition.OK, "role", role.Role, "condition",
				condition.Name)
		}
	}
	if c.tls != nil {
		const help = "When a certificate ends, in Unix time."
		v := c.tls.Validity()
		out.gauge("certificate_expiry_timestamp_seconds", help, float64(v.Own.Unix()), "certificate", "own")
		out.gauge("certificate_expiry_timestamp_seconds", help, float64(v.Authority.Unix()), "certificate", "authority")
	}
	if c.db != nil {
		c.collectDatabases(out)
	}
	if store := c.store(); store != nil && c.decides() {
		collectAddresses(out, objects.ListOf[*objects.Subnet](store.View(), objects.KindSubnet))
	}
	if chassis := status.Chassis; chassis != nil {
		out.gauge("node_ports", "Logical ports that are bound here.", float64(chassis.Ports))
		out.gauge("node_flows", "OpenFlow flows in the bridge.", float64(chassis.Flows))
		out.gauge("node_tunnels", "Tunnels to other chassis.", float64(chassis.Tunnels))
		out.flag("node_drained", "Whether the chassis is drained.", chassis.Drained)
		out.flag("node_encrypted", "Whether the tunnels send and take only encrypted packets.", chassis.Encryption == wireguard.On)
		out.add(prometheus.CounterValue, "node_dropped_packets_total", "Packets for the agent that were malformed or beyond a limit.",
			float64(chassis.DroppedPackets))
		c.collectInterfaces(out)
	}
}

func (c stateCollector) collectDatabases(out samples) {
	s := c.db.Member.State()
	out.flag("raft_leader", "Whether this member leads the cluster.", s.Role == "leader")
	out.gauge("raft_term", "The Raft term.", float64(s.Term))
	out.gauge("raft_members", "Members of the cluster.", float64(len(c.db.Member.Status().Members)))
	out.gauge("raft_commit_index", "The last entry that this member knows to be committed.", float64(s.Committed))
	out.gauge("raft_applied_index", "The last entry that this member has applied.", float64(s.Applied))
	for _, db := range c.db.Store.Databases() {
		data := db.Latest().Data
		for _, table := range data.Schema().Tables {
			out.gauge("db_rows", "Rows of a table.", float64(data.Len(table.Name)), "database", db.Name(), "table", table.Name)
		}
		if n, hasListener := c.db.Clients(db.Name()); hasListener {
			out.gauge("db_clients", "Connections from other processes.", float64(n), "database", db.Name())
		}
	}
}

// collectAddresses bounds its labels by leaving out the Subnets that have the most room.
func collectAddresses(out samples, subnets []*objects.Subnet) {
	const mostBlocks = 500
	var all []objects.Usage
	for _, s := range subnets {
		all = append(all, s.Usage()...)
	}
	slices.SortStableFunc(all, func(a, b objects.Usage) int { return cmp.Compare(a.Available, b.Available) })
	for _, u := range all[:min(len(all), mostBlocks)] {
		out.gauge("subnet_addresses_used", "Addresses of a Subnet that are given out.", u.Used, "subnet", u.Subnet, "family", u.Family)
		out.gauge("subnet_addresses_available", "Addresses of a Subnet that are free.", u.Available, "subnet", u.Subnet, "family", u.Family)
	}
}

// collectInterfaces adds up the interfaces of each type, as there is one for each workload.
func (c stateCollector) collectInterfaces(out samples) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	types, err := c.node.ovs.Statistics(ctx)
	out.flag("ovs_up", "Whether Open vSwitch's database answers.", err == nil)
	for kind, sums := range types {
		out.gauge("ovs_interfaces", "Interfaces of Open vSwitch.", sums["interfaces"], "type", kind)
		for _, direction := range []string{"rx", "tx"} {
			for _, what := range []string{"packets", "bytes", "dropped", "errors"} {
				out.gauge("ovs_interface_"+what, "The sum of this counter over the interfaces that exist now.", sums[direction+"_"+what],
					"type", kind, "direction", direction)
			}
		}
	}
}
