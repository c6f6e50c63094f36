package diagnose

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/health"
	"kiln/agent/wait"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// patience is how long the nodes have to answer, and northd and the nodes to follow a change.
const patience = 8 * time.Second

// Network adds to a host's report what the databases and all other nodes have to say.
// South follows chassis.Tables. North follows NB_Global, and may be nil.
func Network(ctx context.Context, r *Report, north, south ovsdb.Conn) {
	start := time.Now()
	target, bumpErr := bump(ctx, north)
	var names, others []string
	for c := range sb.ChassisTable.All(south.View().Data) {
		if chassis.RunsKiln(c) && c.Name() != r.Chassis {
			names = append(names, c.Name())
		} else if !chassis.RunsKiln(c) && !ovsdb.IsTrue(c.OtherConfig().Get("is-remote")) {
			others = append(others, c.Name())
		}
	}
	if len(others) > 0 {
		r.Unchecked = append(r.Unchecked, "the problems of the chassis that do not run kiln: "+chassis.Some(others))
	}
	answers, err := chassis.Ask[Report](ctx, south, chassis.TopicDiagnosis, patience, names...)
	if err != nil {
		r.Unchecked = append(r.Unchecked, err.Error())
	} else if !r.IsZone {
		r.Checked = append(r.Checked, fmt.Sprintf("%d other nodes", len(names)))
	}
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		r.includeChassis(name, answers[name].Value)
	}
	if err == nil && !r.IsZone {
		r.examineCentre(ctx, south)
	}
	if bumpErr != nil {
		r.Unchecked = append(r.Unchecked, "whether a change reaches every node: "+bumpErr.Error())
	} else {
		r.Checked = append(r.Checked, "that a change reaches every node")
		for !hasArrived(south.View().Data, target) && time.Since(start) < patience && wait.Pause(ctx, 20*time.Millisecond) {
			continue
		}
	}
	data := south.View().Data
	if bumpErr == nil && newest(data) < target {
		r.add(Finding{
			Check: Northd, Where: "northd", Cause: "no northd is at work: a change to the Northbound has not reached the Southbound",
			Remedy: "run the role northd on a central host, or see `kiln status` there",
		})
	}
	r.examineProgress(data, answers, min(target, newest(data)))
	examineMappings(r, data)
	examineGateways(r, data)
	r.Checked = append(r.Checked, "bridge mappings and gateways")
}

// bump increments nb_cfg, as `ovn-nbctl --wait=hv sync` does, and returns the new value.
func bump(ctx context.Context, north ovsdb.Conn) (int64, error) {
	if north == nil {
		return 0, errors.New("the Northbound is out of reach from here")
	}
	t := nb.NBGlobalTable
	for global := range t.All(north.View().Data) {
		// If another has been quicker, its increment serves as well.
		return global.NBCfg() + 1, north.Transact(ctx,
			ovsdb.Update(t.Table.Name, global.UUID(), t.NBCfg.Is(global.NBCfg()+1)).If(t.NBCfg.Equals(global.NBCfg())))
	}
	return 1, nil // northd would have made the row
}

func newest(data *ovsdb.Snapshot) int64 {
	for global := range sb.SBGlobalTable.All(data) {
		return global.NBCfg()
	}
	return 0
}

func hasArrived(data *ovsdb.Snapshot, target int64) bool {
	for p := range sb.ChassisPrivateTable.All(data) {
		if p.NBCfg() < target {
			return false
		}
	}
	return newest(data) >= target
}

// includeChassis bounds what a chassis says, as it may not have.
func (r *Report) includeChassis(name string, own Report) {
	const mostFindings = 10 * mostProblems
	own.Shorten(mostFindings, name)
	for i, f := range own.Findings {
		f.Where = health.Clip(f.Where, longestText)
		f.Cause = health.Clip(f.Cause, longestText)
		f.Remedy = health.Clip(f.Remedy, longestText)
		// A chassis can explain only itself.
		if f.Chassis != "" {
			f.Chassis = name
		}
		own.Findings[i] = f
	}
	own.Unchecked = nil
	r.Include(own)
}

// examineProgress names the chassis that lag, unless a fault of their own explains that.
func (r *Report) examineProgress(data *ovsdb.Snapshot, answers map[string]chassis.Answer[Report], target int64) {
	broken := r.broken()
	for p := range sb.ChassisPrivateTable.All(data) {
		f := Finding{
			Check: Lag, Where: p.Name(), Remedy: "see its log; if the host is gone for good, run `kiln chassis delete " + p.Name() + "`",
		}
		switch err := answers[p.Name()].Err; {
		case broken[p.Name()]:
			continue
		case err != nil:
			f.Cause = fmt.Sprintf("it lags behind, and gets no changes: %v, so kiln there is stopped, "+
				"hangs or is cut off from the Southbound", err)
		case p.NBCfg() < target:
			f.Cause = fmt.Sprintf("it lags behind: after %v its flows are still those of nb_cfg %d, and not %d", patience, p.NBCfg(),
				target)
		default:
			continue
		}
		r.add(f)
	}
}

// examineMappings finds the chassis that have a port or a gateway on a switch, and none of its physical networks.
func examineMappings(r *Report, data *ovsdb.Snapshot) {
	networks, datapaths := map[ovsdb.UUID][]string{}, map[string]ovsdb.UUID{}
	for p := range sb.PortBindingTable.All(data) {
		if p.Type() == "localnet" {
			networks[p.Datapath()] = append(networks[p.Datapath()], p.Options().Get("network_name"))
		} else if peer := p.Options().Get("peer"); peer != "" {
			datapaths[peer] = p.Datapath()
		}
	}
	lacking := map[[2]string][]string{}
	for p := range sb.PortBindingTable.All(data) {
		name := p.LogicalPort()
		datapath := p.Datapath()
		users := chassis.Candidates(data, p)
		if p.Type() == "chassisredirect" {
			name = p.Options().Get("distributed-port")
			datapath = datapaths[name]
		}
		if holder, isHeld := p.Chassis(); isHeld && len(users) == 0 && p.Type() != "remote" {
			users = []sb.Chassis{{Row: data.Row(sb.ChassisTable.Table.Name, holder)}}
		}
		for _, c := range users {
			isNeeded := func(mapping string) bool {
				network, _, _ := strings.Cut(mapping, ":")
				return slices.Contains(networks[datapath], network)
			}
			if len(networks[datapath]) > 0 && !slices.ContainsFunc(ether.SplitList(c.OtherConfig().Get("ovn-bridge-mappings")), isNeeded) {
				key := [2]string{c.Name(), networks[datapath][0]}
				lacking[key] = append(lacking[key], name)
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(lacking), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		r.add(Finding{
			Check: BridgeMapping, Where: key[0],
			Cause: fmt.Sprintf("it has no bridge mapping for the network %q, which these ports need: %s", key[1],
				chassis.Some(lacking[key])),
			Remedy: fmt.Sprintf("add %s:BRIDGE to external_ids:ovn-bridge-mappings of its Open vSwitch", key[1]),
		})
	}
}

func examineGateways(r *Report, data *ovsdb.Snapshot) {
	var homeless []string
	for p := range sb.PortBindingTable.All(data) {
		if _, isHeld := p.Chassis(); !isHeld && p.Type() == "chassisredirect" {
			homeless = append(homeless, p.Options().Get("distributed-port"))
		}
	}
	if len(homeless) > 0 {
		r.add(Finding{
			Check: Gateway, Where: chassis.Some(homeless), Cause: "no chassis serves as the gateway",
			Remedy: "give the port a gateway chassis that `kiln chassis list` shows, and that reaches the others",
		})
	}
}
