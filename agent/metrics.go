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
	"kiln/agent/metric"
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

// add takes a value for each of the metric's labels.
func (out samples) add(m metric.Metric, value float64, labels ...string) {
	sample, err := m.Sample(value, labels...)
	if err == nil {
		out <- sample
	}
}

func (out samples) flag(m metric.Metric, holds bool, labels ...string) {
	value := 0.0
	if holds {
		value = 1
	}
	out.add(m, value, labels...)
}

func (c stateCollector) Collect(to chan<- prometheus.Metric) {
	out, status := samples(to), c.status()
	out.add(metric.BuildInfo, 1, status.Version)
	ownFaults := len(health.OfSeverity(status.Problems, health.Fault))
	out.add(metric.ProcessFaults, float64(ownFaults))
	out.add(metric.ProcessNotices, float64(len(status.Problems)-ownFaults))
	for _, role := range status.Roles {
		out.flag(metric.RoleReady, role.Ready, role.Role)
		faults := len(health.OfSeverity(role.Problems, health.Fault))
		out.add(metric.RoleProblems, float64(len(role.Problems)), role.Role)
		out.add(metric.RoleFaults, float64(faults), role.Role)
		out.add(metric.RoleNotices, float64(len(role.Problems)-faults), role.Role)
		if role.Active != nil {
			out.flag(metric.RoleActive, *role.Active, role.Role)
		}
		for _, condition := range role.Conditions {
			out.flag(metric.RoleCondition, condition.OK, role.Role, condition.Name)
		}
	}
	if c.tls != nil {
		v := c.tls.Validity()
		out.add(metric.CertificateExpiry, float64(v.Own.Unix()), "own")
		out.add(metric.CertificateExpiry, float64(v.Authority.Unix()), "authority")
	}
	if c.db != nil {
		c.collectDatabases(out)
	}
	if store := c.store(); store != nil && c.decides() {
		collectAddresses(out, objects.ListOf[*objects.Subnet](store.View(), objects.KindSubnet))
	}
	if chassis := status.Chassis; chassis != nil {
		out.add(metric.NodePorts, float64(chassis.Ports))
		out.add(metric.NodeFlows, float64(chassis.Flows))
		out.add(metric.NodeTunnels, float64(chassis.Tunnels))
		out.flag(metric.NodeDrained, chassis.Drained)
		out.flag(metric.NodeEncrypted, chassis.Encryption == wireguard.On)
		out.add(metric.NodeDroppedPackets, float64(chassis.DroppedPackets))
		c.collectInterfaces(out)
	}
}

func (c stateCollector) collectDatabases(out samples) {
	s := c.db.Member.State()
	out.flag(metric.RaftLeader, s.Role == "leader")
	out.add(metric.RaftTerm, float64(s.Term))
	out.add(metric.RaftMembers, float64(len(c.db.Member.Status().Members)))
	out.add(metric.RaftCommitIndex, float64(s.Committed))
	out.add(metric.RaftAppliedIndex, float64(s.Applied))
	for _, db := range c.db.Store.Databases() {
		data := db.Latest().Data
		for _, table := range data.Schema().Tables {
			out.add(metric.DBRows, float64(data.Len(table.Name)), db.Name(), table.Name)
		}
		if n, hasListener := c.db.Clients(db.Name()); hasListener {
			out.add(metric.DBClients, float64(n), db.Name())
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
		out.add(metric.SubnetAddressesUsed, u.Used, u.Subnet, u.Family)
		out.add(metric.SubnetAddressesAvailable, u.Available, u.Subnet, u.Family)
	}
}

// collectInterfaces adds up the interfaces of each type, as there is one for each workload.
func (c stateCollector) collectInterfaces(out samples) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	types, err := c.node.ovs.Statistics(ctx)
	out.flag(metric.OVSUp, err == nil)
	for kind, sums := range types {
		out.add(metric.OVSInterfaces, sums["interfaces"], kind)
		for _, direction := range []string{"rx", "tx"} {
			out.add(metric.OVSInterfacePackets, sums[direction+"_packets"], kind, direction)
			out.add(metric.OVSInterfaceBytes, sums[direction+"_bytes"], kind, direction)
			out.add(metric.OVSInterfaceDropped, sums[direction+"_dropped"], kind, direction)
			out.add(metric.OVSInterfaceErrors, sums[direction+"_errors"], kind, direction)
		}
	}
}
