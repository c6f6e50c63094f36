package bench

import (
	"errors"
	"flag"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"io/fs"
	"os"
	"slices"
	"time"
)

var figuresFile = flag.String("figures", "../../bin/figures.json", "where the figures are kept between runs")

// The figures other than the times of changes.
const (
	coldStart      = "cold start to a full Southbound, s"
	centralMemory  = "peak memory of db and northd, MB"
	nodeStart      = "node: start to flows installed, s"
	nodeMemory     = "node: peak memory, MB"
	nodeFlows      = "node: OpenFlow flows"
	manyWriters    = "durable writes a second, 32 clients"
	oneWriter      = "a durable write, one client, ms"
	fanOut         = "one commit to 1,000 monitors, ms"
	fetchTime      = "50 clients fetch the Southbound, s"
	fetchStall     = "worst write meanwhile, ms"
	snapshotStall  = "worst write during a snapshot, ms"
	killedOutage   = "write outage when the leader is killed, worst of 20, ms"
	silentOutage   = "write outage when the leader goes silent, worst of 10, ms"
	falseElections = "elections under the writers' load"
	emptyChange    = "an empty change"
	bumpTime       = "nb_cfg to all chassis and back, ms"
	bumpTraffic    = "bytes to each chassis for that"
)

func median(change string) string     { return change + ", ms" }
func nodeCPU(change string) string    { return change + ": the node's CPU" }
func centralCPU(change string) string { return change + ": central CPU" }
func tail(change string) string       { return change + ", p99, ms" }

// figures holds values by group, stack and name.
type figures map[string]float64

func keyOf(group string, s stack, name string) string { return fmt.Sprint(group, "/", s, "/", name) }

func loadFigures() (figures, error) {
	f := figures{}
	text, err := os.ReadFile(*figuresFile)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	return f, errors.Join(err, json.Unmarshal(text, &f))
}

func (r run) record(name string, value float64) {
	fmt.Printf("    %-70s %10.2f\n", keyOf(r.group, r.stack, name), value)
	f, err := loadFigures()
	r.lab.Check(err)
	f[keyOf(r.group, r.stack, name)] = value
	text, err := json.MarshalIndent(f, "", "  ")
	r.lab.Check(errors.Join(err, os.WriteFile(*figuresFile, text, 0o644)))
}

func (r run) recordTimes(change string, times []time.Duration) {
	r.record(median(change), milliseconds(quantile(times, 0.5)))
	r.record(tail(change), milliseconds(quantile(times, 0.99)))
}

// quantile goes by the nearest rank.
func quantile(times []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(q*float64(len(times))-1e-9)]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
