package northd

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

type monitorKey struct {
	port, ip, protocol string
	number             int64
}

// Spelling implements rows.Speller.
func (k monitorKey) Spelling() string {
	return fmt.Sprintf("northd.monitorKey{port:%q, ip:%q, protocol:%q, number:%d}", k.port, k.ip, k.protocol, k.number)
}

func keyOfMonitor(m sb.ServiceMonitor) (monitorKey, bool) {
	protocol, _ := m.Protocol()
	return monitorKey{port: m.LogicalPort(), ip: m.IP(), protocol: protocol, number: m.Port()}, true
}

// A monitor is how a backend is probed.
type monitor struct {
	source  netip.Addr
	options map[string]string
}

// healthChecks is what a rule needs to find the healthy backends of a VIP.
type healthChecks struct {
	*northd
	checks   *derive.Index[derive.Pair[ovsdb.UUID, netip.AddrPort], link, nb.LoadBalancerHealthCheck]
	mappings *derive.Index[derive.Pair[ovsdb.UUID, netip.Addr], vipKey, string]
	results  *derive.Index[monitorKey, ovsdb.UUID, sb.ServiceMonitor]
	wanted   *derive.Collector[monitorKey, monitor]
}

func (n *northd) openHealthChecks() healthChecks {
	n.claimColumns("Load_Balancer", "health_check ip_port_mappings")
	n.claimColumns("Load_Balancer_Health_Check", "vip")
	n.claimOptions("Load_Balancer_Health_Check", "interval timeout success_count failure_count "+balance.AwaitProbeOption)
	table := nb.LoadBalancerTable
	checkRows := rows.Read(n.nb, nb.LoadBalancerHealthCheckTable.Table)
	checks := derive.Map(rows.ReadMembers(n.nb, table.Table, table.HealthCheck), "health check",
		func(r *derive.Run, m link, _ struct{}) (nb.LoadBalancerHealthCheck, bool) {
			row := checkRows.OrZero(r, m.Right)
			address, _ := ether.ParseEndpoint(row.VIP())
			if address.Port() == 0 {
				r.Problem("the health check of %q is left out: that is not an address with a port", row.VIP())
			}
			return row, address.Port() != 0
		})
	return healthChecks{
		northd: n,
		checks: derive.NewIndex(checks, func(m link, row nb.LoadBalancerHealthCheck) (derive.Pair[ovsdb.UUID, netip.AddrPort], bool) {
			address, _ := ether.ParseEndpoint(row.VIP())
			return derive.Pair[ovsdb.UUID, netip.AddrPort]{Left: m.Left, Right: address}, true
		}),
		mappings: derive.NewIndex(rows.ReadEntries(n.nb, table.Table, table.IPPortMappings),
			func(key vipKey, _ string) (derive.Pair[ovsdb.UUID, netip.Addr], bool) {
				backend, err := ether.ParseEndpoint(key.Right)
				return derive.Pair[ovsdb.UUID, netip.Addr]{Left: key.Left, Right: backend.Addr()}, err == nil
			}),
		results: derive.NewIndex(rows.Read(n.sb, sb.ServiceMonitorTable.Table), func(_ ovsdb.UUID, m sb.ServiceMonitor) (monitorKey, bool) {
			return keyOfMonitor(m)
		}),
		wanted: derive.NewCollector[monitorKey, monitor](n.engine, "service monitor"),
	}
}

// healthy has the backends probed, and takes one for healthy until it has failed, unless its check says otherwise.
func (h healthChecks) healthy(r *derive.Run, balancer ovsdb.UUID, v vip) []netip.AddrPort {
	_, check, ok := h.checks.First(r, derive.Pair[ovsdb.UUID, netip.AddrPort]{Left: balancer, Right: v.address})
	if ok && v.protocol == of.SCTP {
		r.Problem("the health check of %v is without effect: SCTP is not probed", v.address)
	}
	if !ok || v.protocol == of.SCTP {
		return v.backends
	}
	return slices.DeleteFunc(v.backends, func(backend netip.AddrPort) bool {
		_, mapping, _ := h.mappings.First(r, derive.Pair[ovsdb.UUID, netip.Addr]{Left: balancer, Right: backend.Addr()})
		name, text, _ := strings.Cut(mapping, ":")
		source, _ := ether.ParseEndpoint(text)
		if source.Addr().BitLen() != backend.Addr().BitLen() {
			r.Problem("the backend %v is left out: its health check needs ip_port_mappings with a port and a source address", backend)
			return true
		}
		if _, p, _ := h.switchPortsByName.First(r, name); !p.enabled {
			return true
		}
		key := monitorKey{port: name, ip: backend.Addr().String(), protocol: v.protocol.String(), number: int64(backend.Port())}
		h.wanted.Emit(r, key, monitor{source.Addr(), check.Options().Clone()})
		_, result, _ := h.results.First(r, key)
		status, isKnown := result.Status()
		mustAnswer := ovsdb.IsTrue(check.Options().Get(balance.AwaitProbeOption))
		return (isKnown || mustAnswer) && status != sb.ServiceMonitorStatusOnline
	})
}

// arrivalOf returns the chassis on which a port that migrates has announced itself, if any.
func (h healthChecks) arrivalOf(r *derive.Run, port string) string {
	_, binding := h.holderOf(r, port)
	if binding.Row == nil || binding.AdditionalChassis().Len() == 0 {
		return ""
	}
	first, _, _ := strings.Cut(binding.Options().Get("additional-chassis-activated"), ",")
	return first
}

// declareMonitors comes after the rules that call healthy.
func (h healthChecks) declareMonitors() {
	table := sb.ServiceMonitorTable
	owned := rows.Own(h.toSB, table.Table, keyOfMonitor)
	// Load balancers that share a backend share its probe.
	monitors := derive.Merge(h.wanted, func(_ monitorKey, list []monitor) (monitor, error) { return list[0], nil })
	derive.Each(monitors, "service monitor", func(r *derive.Run, key monitorKey, m monitor) {
		id, p, _ := h.switchPortsByName.First(r, key.port)
		mac := h.global(r).monitorMAC
		arrived := h.arrivalOf(r, key.port)
		columns := []ovsdb.Field{
			table.LogicalPort.Is(key.port), table.IP.Is(key.ip), table.Protocol.Is(key.protocol), table.Port.Is(key.number),
			table.SrcIP.Is(m.source.String()), table.SrcMAC.Is(mac.String()), table.Options.Is(m.options),
			table.ChassisName.Is(cmp.Or(arrived, h.hostOf(r, key.port))),
		}
		// No chassis probes a port that is down.
		_, result, _ := h.results.First(r, key)
		if status, _ := result.Status(); status == sb.ServiceMonitorStatusOnline && !h.upPorts.Has(r, id) && arrived == "" {
			columns = append(columns, table.Status.Is(sb.ServiceMonitorStatusOffline))
		}
		owned.Want(r, key, columns...)
		h.flowsOn(r, p.onSwitch, p.onSwitch).answer(pipeline.SwitchInARPResponse, 110, asksFor(m.source), lflow.FamilyOf(m.source),
			from(mac), false)
	})
	h.onEvery(switchKind, "health checks", func(f flowSet) {
		f.limited("svc-monitor").add(pipeline.SwitchInL2Lookup, 110, lflow.And(lflow.EthDst.Is(h.global(f.run).monitorMAC),
			lflow.Or(lflow.IsTCP, lflow.IsICMP)), lflow.HandleHealthCheck(lflow.Inport))
	})
}
