package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kiln/e2e/workload"
)

// A target is how many times better than stock kiln must be.
type target struct {
	group, name string
	factor      float64
}

var (
	changeTargets = []target{
		{large, workload.AddPod, 20}, {large, workload.DeletePod, 20}, {large, workload.AddPolicy, 20},
		{large, workload.ChangeBackends, 30},
		{large, workload.AddRoute, 100}, {large, workload.RegisterChassis, 50}, {large, workload.AddNode, 50},
	}
	otherTargets = []target{
		{large, median(emptyChange), 4},
		{large, coldStart, 8}, {large, centralMemory, 6}, {large, nodeStart, 3}, {large, nodeMemory, 2}, {large, nodeFlows, 1},
		{members, manyWriters, 4}, {members, oneWriter, 1}, {monitors, fanOut, 2},
		{large, fetchTime, 3}, {large, fetchStall, 20}, {large, snapshotStall, 10},
	}
	// shapeTargets go before the rule that the node is no worse on any shape.
	shapeTargets = []target{{kubeOVN, nodeFlows, 1 / 0.6}, {groups, median(nodeCPU(workload.JoinSet)), 2}}
)

// A comparison is one figure of every stack.
type comparison struct {
	name                 string
	kiln, stable, newest float64
}

func (f figures) compare(group, name string) comparison {
	return comparison{name, f[keyOf(group, kiln, name)], f[keyOf(group, stable, name)], f[keyOf(group, newest, name)]}
}

// best is the better of the two stock figures, or the only one that was measured.
func (c comparison) best() float64 {
	if c.name == manyWriters || c.stable == 0 || c.newest == 0 {
		return max(c.stable, c.newest)
	}
	return min(c.stable, c.newest)
}

func (c comparison) factor() float64 {
	if c.name == manyWriters {
		return c.kiln / c.best()
	}
	return c.best() / c.kiln
}

func number(value float64) string {
	if value == 0 {
		return "–"
	}
	return fmt.Sprintf("%.*f", max(0, min(2, 2-int(math.Ceil(math.Log10(value+1e-9))))), value)
}

func (c comparison) row() string {
	return fmt.Sprintf("| %s | %s | %s | %s | %s |", c.name, number(c.stable), number(c.newest), number(c.kiln), number(c.factor()))
}

const heading = "\n| %s | OVN 25.03 | newest OVN | kiln | times better | target |\n| --- | --- | --- | --- | --- | --- |\n"

// verdictFor returns the function that fails for a missed target, and marks its cell.
func verdictFor(b *testing.B) func(holds bool, what string) string {
	return func(holds bool, what string) string {
		if !holds {
			b.Errorf("a target is missed: %s", what)
			return " (missed)"
		}
		return ""
	}
}

// report prints the tables of docs/performance.md, and writes its chart beside the figures.
func report(b *testing.B) {
	f, err := loadFigures()
	if err != nil {
		b.Fatal(err)
	}
	verdict := verdictFor(b)
	var charted []comparison
	var targets []target
	for _, t := range changeTargets {
		targets, charted = append(targets, target{t.group, median(t.name), t.factor}), append(charted, f.compare(t.group, median(t.name)))
	}
	fmt.Printf(heading, "at large")
	for _, t := range append(targets, otherTargets...) {
		c := f.compare(t.group, t.name)
		fmt.Printf("%s %.3g%s |\n", c.row(), t.factor, verdict(c.factor() >= t.factor, t.name))
	}
	f.printOutages(verdict)
	for _, group := range []string{kubeOVN, neutron, groups, fewPolicies, fewSubnets} {
		f.printShape(group, targets, verdict)
	}
	fmt.Printf("\nUnder 500 ACLs, kiln's node spends %s ms on an address that joins the set, and has %s flows.\n",
		number(f[keyOf(manyGroups, kiln, median(nodeCPU(workload.JoinSet)))]), number(f[keyOf(manyGroups, kiln, nodeFlows)]))
	f.printGrowth(verdict)
	f.printTenfold(verdict)
	f.printFairness(verdict)
	f.printObjects(verdict)
	f.printZones(verdict)
	f.printObserving()
	f.printTenants(verdict)
	if err := os.WriteFile(filepath.Join(filepath.Dir(*figuresFile), "performance.svg"), []byte(chart(charted)), 0o644); err != nil {
		b.Fatal(err)
	}
}

func (f figures) printShape(group string, changes []target, verdict func(bool, string) string) {
	fmt.Printf(heading, group)
	rows := slices.Concat(changes, []target{
		{name: median(workload.AddFloatingIP)}, {name: median(workload.JoinSet)}, {name: median(nodeCPU(workload.JoinSet))},
		{name: median(emptyChange)}, {name: coldStart}, {name: centralMemory}, {name: nodeStart}, {name: nodeMemory}, {name: nodeFlows},
	})
	for _, row := range rows {
		c := f.compare(group, row.name)
		if c.kiln == 0 || c.best() == 0 {
			continue
		}
		factor := 0.0
		if at := slices.IndexFunc(shapeTargets, func(t target) bool { return t.group == group && t.name == c.name }); at >= 0 {
			factor = shapeTargets[at].factor
		} else if strings.HasPrefix(c.name, "node:") {
			factor = 1
		}
		if factor == 0 {
			fmt.Printf("%s |\n", c.row())
		} else {
			fmt.Printf("%s %.3g%s |\n", c.row(), factor, verdict(c.factor() >= factor, group+": "+c.name))
		}
	}
}

func (f figures) printOutages(verdict func(bool, string) string) {
	fmt.Print("\n| three members | OVN 25.03 | kiln | at most |\n| --- | --- | --- | --- |\n")
	for _, row := range []struct {
		group, name string
		limit       float64
	}{{outages, silentOutage, 1200}, {outages, killedOutage, 300}, {members, falseElections, 0}} {
		c := f.compare(row.group, row.name)
		_, isMeasured := f[keyOf(row.group, kiln, row.name)]
		fmt.Printf("| %s | %.0f | %.0f | %.0f%s |\n", c.name, c.stable, c.kiln, row.limit,
			verdict(isMeasured && c.kiln <= row.limit, c.name))
	}
}

// printTenfold holds a change to twice its cost at a tenth of the size, and the rest to ten times.
func (f figures) printTenfold(verdict func(bool, string) string) {
	for _, shape := range [][2]string{{fewGroups, groups}, {fewPolicies, policies}, {fewSubnets, subnets}} {
		fmt.Printf("\n| %s, kiln alone | a tenth | the whole | ratio | at most |\n| --- | --- | --- | --- | --- |\n", shape[1])
		row := func(name string, limit float64) {
			tenth, whole := f[keyOf(shape[0], kiln, name)], f[keyOf(shape[1], kiln, name)]
			if tenth > 0 || name == coldStart {
				fmt.Printf("| %s | %s | %s | %s | %g%s |\n", name, number(tenth), number(whole), number(whole/tenth), limit,
					verdict(whole > 0 && whole <= limit*tenth, shape[1]+": growth of "+name))
			}
		}
		for _, change := range []string{
			workload.JoinSet, workload.AddPod, workload.AddPolicy, addFarPod, addSubnet, centralCPU(addSubnet), addService,
			centralCPU(addService), emptyChange,
		} {
			row(median(change), 2)
		}
		for _, name := range []string{coldStart, centralMemory, nodeStart, nodeMemory, nodeFlows} {
			row(name, 10)
		}
	}
}

func (f figures) printFairness(verdict func(bool, string) string) {
	const limit = 1000
	fmt.Print("\n| another tenant's worst CNI ADD, ms | while the policy comes and goes | while its tenant adds Pods |\n")
	fmt.Print("| --- | --- | --- |\n")
	cell := func(name string) string {
		took := f[keyOf(fairness, kiln, name)]
		return number(took) + verdict(took > 0 && took < limit, name)
	}
	for _, b := range burdens {
		fmt.Printf("| %s | %s | %s |\n", b.name, cell(b.whileLoaded()), cell(b.whileUsed()))
	}
}

func (f figures) printGrowth(verdict func(bool, string) string) {
	const input = float64(workload.Huge) / float64(workload.Large)
	of := func(group, name string) float64 { return f[keyOf(group, kiln, name)] }
	fmt.Print("\n| kiln alone | 25 nodes | 250 nodes | p99 there | 1,000 nodes |\n| --- | --- | --- | --- | --- |\n")
	row := func(name, atLarge, atTail string, growth float64) {
		fmt.Printf("| %s | %s | %s%s | %s | %s%s |\n", name, number(of(small, name)), number(of(large, name)), atLarge, atTail,
			number(of(huge, name)), verdict(of(huge, name) <= growth*of(large, name), name+" at 1,000 nodes"))
	}
	for _, t := range changeTargets {
		name, p99 := median(t.name), of(large, tail(t.name))
		row(name, verdict(of(large, name) <= 2*of(small, name), t.name+", large against small"),
			number(p99)+verdict(p99 <= 5*of(large, name), tail(t.name)), input)
	}
	for _, name := range []string{coldStart, centralMemory, nodeStart, nodeMemory, nodeFlows} {
		row(name, "", "", input)
	}
	for _, t := range []target{{name: bumpTime, factor: input}, {name: bumpTraffic, factor: 1.1}} {
		before, after := of(large+"-bump", t.name), of(huge, t.name)
		fmt.Printf("| %s | | %s | | %s%s |\n", t.name, number(before), number(after), verdict(after <= t.factor*before, t.name))
	}
}
