package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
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
		{large, workload.AddPod, 10}, {large, workload.DeletePod, 10}, {large, workload.AddPolicy, 10},
		{large, workload.ChangeBackends, 30},
		{large, workload.AddRoute, 100}, {large, workload.RegisterChassis, 50}, {large, workload.AddNode, 50},
	}
	otherTargets = []target{
		{large, coldStart, 8}, {large, centralMemory, 4}, {large, nodeStart, 3}, {large, nodeMemory, 2}, {large, nodeFlows, 1},
		{members, manyWriters, 4}, {members, oneWriter, 1 / 1.5}, {monitors, fanOut, 2},
		{large, fetchTime, 3}, {large, fetchStall, 20}, {large, snapshotStall, 10}, {members, outage, 1},
	}
)

// A comparison is one figure of every stack.
type comparison struct {
	name                 string
	kiln, stable, newest float64
}

func (f figures) compare(group, name string) comparison {
	return comparison{name, f[keyOf(group, kiln, name)], f[keyOf(group, stable, name)], f[keyOf(group, newest, name)]}
}

// best is the better of the two stock figures.
func (c comparison) best() float64 {
	if c.name == manyWriters {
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
	return fmt.Sprintf("%.*f", max(0, min(2, 2-int(math.Ceil(math.Log10(value+1e-9))))), value)
}

func (c comparison) row() string {
	return fmt.Sprintf("| %s | %s | %s | %s | %s |", c.name, number(c.stable), number(c.newest), number(c.kiln), number(c.factor()))
}

// report prints the tables of docs/performance.md, and writes its chart beside the figures.
func report(b *testing.B) {
	f, err := loadFigures()
	if err != nil {
		b.Fatal(err)
	}
	verdict := func(holds bool, what string) string {
		if !holds {
			b.Errorf("a target is missed: %s", what)
			return " (missed)"
		}
		return ""
	}
	var charted []comparison
	var targets []target
	for _, t := range changeTargets {
		targets, charted = append(targets, target{t.group, median(t.name), t.factor}), append(charted, f.compare(t.group, median(t.name)))
	}
	const heading = "\n| %s | OVN 25.03 | newest OVN | kiln | times better |%s\n| --- | --- | --- | --- | --- |%s\n"
	fmt.Printf(heading, "at large", " target |", " --- |")
	for _, t := range append(targets, otherTargets...) {
		c := f.compare(t.group, t.name)
		fmt.Printf("%s %.3g%s |\n", c.row(), t.factor, verdict(c.factor() >= t.factor, t.name))
	}
	f.printGrowth(verdict)
	f.printObjects(verdict)
	f.printZones(verdict)
	for _, group := range []string{kubeOVN, neutron} {
		fmt.Printf(heading, group, "", "")
		for _, t := range append(targets, target{name: median(workload.AddFloatingIP)}, target{name: coldStart},
			target{name: centralMemory}, target{name: nodeStart}, target{name: nodeMemory}, target{name: nodeFlows}) {
			if c := f.compare(group, t.name); c.kiln > 0 {
				fmt.Println(c.row())
			}
		}
	}
	if err := os.WriteFile(filepath.Join(filepath.Dir(*figuresFile), "performance.svg"), []byte(chart(charted)), 0o644); err != nil {
		b.Fatal(err)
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

// chart draws a pair of bars for each change, on a logarithmic scale.
func chart(changes []comparison) string {
	const left, decade, pitch = 210, 110, 44
	var svg strings.Builder
	height := pitch*len(changes) + 30
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="13">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n", height)
	for power := range 5 {
		fmt.Fprintf(&svg, `<path d="M%d 4V%d" stroke="#ddd"/><text x="%[1]d" y="%[3]d" text-anchor="middle">%[4]g ms</text>`+"\n",
			left+power*decade, height-24, height-8, math.Pow10(power))
	}
	for i, c := range changes {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, i*pitch+28,
			strings.TrimSuffix(c.name, median("")))
		for j, bar := range []struct {
			label, colour string
			value         float64
		}{{"stock", "#999", c.best()}, {"kiln", "#c8501e", c.kiln}} {
			width, top := max(1, decade*math.Log10(bar.value)), i*pitch+8+j*16
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="14" fill=%q/><text x="%.0f" y="%d">%s %s</text>`+"\n", left, top,
				width, bar.colour, left+width+6, top+12, bar.label, number(bar.value))
		}
	}
	return svg.String() + "</svg>\n"
}
