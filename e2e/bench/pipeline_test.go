package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"kiln/e2e/lab"
	"kiln/e2e/workload"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

var (
	rounds = flag.Int("rounds", 100, "how often to make each kind of change")
	budget = flag.Duration("budget", 20*time.Second, "after how long to stop, even with fewer rounds")
)

// A pipeline is the databases, northd and one real chassis, with a workload.
type pipeline struct {
	run
	*workload.Workload
	central *server
	node    *lab.Host
	north   session
	flows   *flowWatch
}

func global(data *ovsdb.Snapshot) nb.NBGlobal { return slices.Collect(nb.NBGlobalTable.All(data))[0] }

func (r run) newPipeline(w *workload.Workload) *pipeline {
	p := &pipeline{run: r, Workload: w, central: &server{Host: r.lab.Host("central")}}
	r.start(p.central, false)
	north, south := p.openNorth(), p.openSouth("SB_Global")
	north.must(ovsdb.Insert("NB_Global", ovsdb.NewUUID(), nb.NBGlobalTable.NBCfg.Is(1)))
	for _, ops := range w.North {
		north.must(ops...)
	}
	for _, ops := range w.South {
		south.must(ops...)
	}
	north.Close()
	south.Close()
	p.central.Stock("ovs-appctl -t %s ovsdb-server/compact", p.central.Path("ovnnb_db.ctl"))
	p.central.stop()

	start := time.Now()
	r.start(p.central, true)
	south = p.openSouth("SB_Global")
	south.await("a full Southbound", func(data *ovsdb.Snapshot) bool {
		return slices.ContainsFunc(slices.Collect(sb.SBGlobalTable.All(data)), func(g sb.SBGlobal) bool { return g.NBCfg() == 1 })
	})
	r.record(coldStart, time.Since(start).Seconds())
	south.Close()
	p.north = p.openNorth()
	p.claimForOthers()
	p.prepareNode()
	p.startAgent()
	p.awaitChassis()
	p.flows = p.watchFlows(p.node.Path("br-int.mgmt"))
	p.timeNodeStart()
	return p
}

func (p *pipeline) openNorth() session {
	return p.connect(p.central.Path(northSocket), nb.Name, "NB_Global")
}

func (p *pipeline) openSouth(table string) session {
	return p.connect(p.central.Path(southSocket), sb.Name, table)
}

func (p *pipeline) claimForOthers() {
	south, t := p.openSouth("Port_Binding"), sb.PortBindingTable
	defer south.Close()
	var ops []ovsdb.Op
	for binding := range t.All(south.View().Data) {
		if chassis, ok := p.Holders[binding.LogicalPort()]; ok {
			ops = append(ops, ovsdb.Update(t.Name, binding.UUID(), t.Chassis.Is(chassis), t.Up.Is(true)))
		}
	}
	for some := range slices.Chunk(ops, 2000) {
		south.must(some...)
	}
	p.sync(nb.NBGlobal.SBCfg)
}

// sync returns once a counter has caught up with the Northbound.
func (p *pipeline) sync(counter func(nb.NBGlobal) int64) {
	row := global(p.north.View().Data)
	next := row.NBCfg() + 1
	p.north.must(ovsdb.Update("NB_Global", row.UUID(), nb.NBGlobalTable.NBCfg.Is(next)))
	p.north.await("nb_cfg to come back", func(data *ovsdb.Snapshot) bool { return counter(global(data)) >= next })
}

func (p *pipeline) plug(ports ...string) {
	var commands string
	for _, port := range ports {
		commands += fmt.Sprintf(" -- add-port br-int %s -- set interface %[1]s type=internal external_ids:iface-id=%[1]s", port)
	}
	p.node.Stock("ovs-vsctl%s", commands)
}

func (p *pipeline) startAgent() {
	p.node.StartAgent(map[bool]lab.Maker{true: lab.Kiln, false: lab.Stock}[p.stack == kiln])
}

func (p *pipeline) prepareNode() {
	p.node = p.lab.Host(workload.Local).WithOVS()
	p.node.Stock("ovs-vsctl add-br br-int -- set bridge br-int datapath_type=netdev fail_mode=secure -- add-br br-ex -- set bridge br-ex "+
		"datapath_type=netdev "+
		"-- set open . external_ids:system-id=%s external_ids:ovn-remote=unix:%s external_ids:ovn-encap-type=geneve "+
		"external_ids:ovn-encap-ip=%s "+
		"external_ids:ovn-bridge-datapath-type=netdev external_ids:ovn-bridge-mappings=physnet:br-ex", workload.Local,
		p.central.Path(southSocket), p.node.TunnelIP)
	if len(p.LocalPorts) > 0 {
		p.plug(p.LocalPorts...)
	}
}

func (p *pipeline) awaitChassis() {
	private := p.openSouth("Chassis_Private")
	private.await("the chassis", func(data *ovsdb.Snapshot) bool { return data.Len("Chassis_Private") > 0 })
	private.Close()
	p.settle()
}

// timeNodeStart times a second start, on an empty bridge, since the first also has northd deal with a new chassis.
func (p *pipeline) timeNodeStart() {
	p.settle()
	flows := p.countFlows()

	p.node.Agent.Kill()
	p.node.Stock("ovs-ofctl del-flows br-int")
	p.sync(nb.NBGlobal.SBCfg)
	start := time.Now()
	p.startAgent()
	p.settle()
	p.record(nodeStart, p.flows.last.Load().Sub(start).Seconds())
	p.record(nodeFlows, float64(flows))
	if p.countFlows() != flows {
		p.Errorf("%d flows came back, of %d", p.countFlows(), flows)
	}
}

// settle waits until a whole round trip changes no flow.
func (p *pipeline) settle() {
	for before := -1; ; {
		p.sync(nb.NBGlobal.HVCfg)
		p.sync(nb.NBGlobal.HVCfg)
		flows := p.countFlows()
		if flows == before {
			return
		}
		before = flows
	}
}

func (p *pipeline) countFlows() (count int) {
	_, rest, _ := strings.Cut(p.node.Stock("ovs-ofctl dump-aggregate br-int"), "flow_count=")
	_, _ = fmt.Sscan(rest, &count)
	return count
}

// hasTimeFor allows twice the budget for the first five rounds. Stock takes minutes for one under large sets.
func hasTimeFor(round int, spent time.Duration) bool {
	return round < *rounds && (spent < *budget || round < 5 && spent < 2**budget)
}

// measureChanges times each change from its transaction to the last flow that
// the switch reports, before nb_cfg vouches that there are no more.
func (p *pipeline) measureChanges() {
	times, south := map[string][]time.Duration{}, p.openSouth("SB_Global")
	for round, begun := 0, time.Now(); hasTimeFor(round, time.Since(begun)); round++ {
		var plugged string
		for _, change := range p.Changes {
			step := change.Make(round)
			if step.Plug != "" {
				plugged = step.Plug
				p.plug(plugged)
				p.rest()
			}
			db, ops := p.north, step.North
			if step.South != nil {
				db, ops = south, step.South
			}
			start, before := time.Now(), cpuTime(p.node.Agent)
			db.must(ops...)
			p.flows.awaitQuiet(p.run, start)
			if change.Name == workload.JoinSet {
				times[nodeCPU(change.Name)] = append(times[nodeCPU(change.Name)], cpuTime(p.node.Agent)-before)
			}
			p.rest()
			times[change.Name] = append(times[change.Name], p.flows.last.Load().Sub(start))
		}
		p.node.Stock("ovs-vsctl del-port %s", plugged)
	}
	for name, list := range times {
		p.recordTimes(name, list)
	}
	p.measureEmptyChange()
	p.record(centralMemory, peakMemory(p.central.processes...))
	p.record(nodeMemory, peakMemory(p.node.Agent))
}

// measureEmptyChange times nb_cfg to hv_cfg. Each round begins when the last one's echoes have died down.
func (p *pipeline) measureEmptyChange() {
	var times []time.Duration
	for end := time.Now().Add(*budget / 4); len(times) < *rounds && (len(times) < 5 || time.Now().Before(end)); {
		time.Sleep(10 * time.Millisecond)
		start := time.Now()
		p.sync(nb.NBGlobal.HVCfg)
		times = append(times, time.Since(start))
	}
	p.recordTimes(emptyChange, times)
}

// rest returns when every tier has dealt with all that came before.
func (p *pipeline) rest() {
	p.sync(nb.NBGlobal.HVCfg)
	p.sync(nb.NBGlobal.HVCfg)
}
