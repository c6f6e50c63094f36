package evaluator

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"kiln/agent/objects"
)

const namespaces = 500

// newLarge returns a cluster with 250 Nodes, 10,000 Pods, 2,000 Services and 1,000 policies.
func newLarge(b *testing.B) *cluster {
	const nodes, pods, services, policies = 250, 10_000, 2000, 1000
	var all []string
	for i := range services {
		all = append(all, fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: s%d, namespace: n%d}, "+
			"spec: {selector: {app: a%d}, ports: [{port: 80}]}}", i, i%namespaces, i/namespaces))
	}
	for i := range policies {
		all = append(all, policy(fmt.Sprintf("n%d/p%d", i%namespaces, i), objects.ModeEnforced, guardOf(i/namespaces)))
	}
	for i := range pods {
		all = append(all, pod(fmt.Sprintf("n%d/p%d", i%namespaces, i), fmt.Sprint("a", i/namespaces%4), fmt.Sprint("h", i%nodes)))
	}
	return newCluster(b, all...)
}

func guardOf(app int) string {
	return fmt.Sprintf("{podSelector: {matchLabels: {app: a%d}}, ingress: [{from: [{podSelector: {}}], ports: [{port: 80}]}]}", app)
}

// promises returns 20 assertions. One of each four is broken.
func promises() (all []string) {
	for n := range 5 {
		in := func(app int) string {
			return fmt.Sprintf("[{namespace: n%d, podSelector: {matchLabels: {app: a%d}}}]", n, app)
		}
		all = append(all,
			promise(fmt.Sprint("guarded-", n), fmt.Sprintf("expect: Blocked, exceptFrom: [{namespace: n%d}], to: %s", n, in(0))),
			promise(fmt.Sprint("broken-", n), fmt.Sprintf("expect: Blocked, exceptFrom: [{namespace: n%d}], to: %s", n, in(3))),
			promise(fmt.Sprint("inner-", n), fmt.Sprintf("expect: Allowed, from: %s, to: %s, ports: [{port: 80}]", in(2), in(1))),
			promise(fmt.Sprint("out-", n), fmt.Sprintf("expect: Allowed, from: %s, to: [{networks: [192.0.2.0/24]}]", in(2))))
	}
	return all
}

func expectFindings(b *testing.B, e *Evaluator) {
	for key, f := range e.findings {
		isBroken := strings.HasPrefix(key.Name, "broken")
		switch {
		case f.Trial != nil && (len(f.Trial.WouldDrop) == 0 || len(f.Trial.Caveats) > 0):
			b.Fatalf("%v: %+v", key, f.Trial)
		case f.Verdict != nil && (f.Verdict.Outcome == objects.ReasonNotChecked || isBroken != (f.Verdict.Outcome == objects.ReasonBroken)):
			b.Fatalf("%v: %+v", key, f.Verdict)
		}
	}
}

// cpuTime is the process's, on all cores.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveMB() float64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64()) / (1 << 20)
}

// measure times a pass after each change. It also reports the first pass, the heap that stays, and the most that a pass holds.
func measure(b *testing.B, c *cluster, e *Evaluator, change func()) {
	runtime.GC()
	before, start := liveMB(), cpuTime()
	c.step(e)
	first := cpuTime() - start
	var used time.Duration
	for b.Loop() {
		b.StopTimer()
		change()
		b.StartTimer()
		used -= cpuTime()
		c.step(e)
		used += cpuTime()
	}
	b.ReportMetric(used.Seconds()/float64(b.N), "s-cpu/op")
	expectFindings(b, e)
	b.ReportMetric(first.Seconds(), "s-cpu-first")
	runtime.GC()
	b.ReportMetric(liveMB()-before, "MB-kept")

	// Frequent collections make the live heap known at many moments.
	defer debug.SetGCPercent(debug.SetGCPercent(5))
	change()
	done := make(chan struct{})
	go func() {
		c.step(e)
		close(done)
	}()
	for peak := before; ; peak = max(peak, liveMB()) {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-done:
			b.ReportMetric(peak-before, "MB-peak")
			return
		}
	}
}

// BenchmarkLarge has each pass follow a new Pod.
func BenchmarkLarge(b *testing.B) {
	c := newLarge(b)
	count := 0
	addPod := func() {
		count++
		c.apply(pod(fmt.Sprintf("n%d/new%d", count%namespaces, count), "a0", "h1"))
	}
	b.Run("a change alone", func(b *testing.B) {
		for b.Loop() {
			addPod()
		}
	})
	c.apply(promises()...)
	b.Run("assertions in central mode", func(b *testing.B) { measure(b, c, c.evaluator(true), addPod) })
	b.Run("assertions in zones", func(b *testing.B) { measure(b, c, c.evaluator(false), addPod) })
	b.Run("a change beside an evaluator that never rests", func(b *testing.B) {
		e, done := c.evaluator(true), make(chan struct{})
		var running sync.WaitGroup
		running.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					c.step(e)
				}
			}
		})
		for b.Loop() {
			addPod()
		}
		close(done)
		running.Wait()
	})

	for change := range c.View().Objects.Changes(nil, objects.KindAssertion) {
		err := c.model.Objects.Remove(b.Context(), change.Key)
		if err != nil {
			b.Fatal(err)
		}
	}
	for i := range trialsInTurn {
		c.apply(policy(fmt.Sprint("n7/staged", i), objects.ModeStaged, guardOf(2+i%2)))
	}
	for i := range mostRecords {
		c.see(fmt.Sprintf("n%d/p%[1]d", i%namespaces), fmt.Sprint("n7/p", 7+namespaces*(i/namespaces)), 80)
	}
	b.Run("four staged policies", func(b *testing.B) { measure(b, c, c.evaluator(true), addPod) })
}
