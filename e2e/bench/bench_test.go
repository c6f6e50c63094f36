package bench

import (
	"testing"

	"kiln/e2e/lab"
	"kiln/e2e/workload"
)

func TestMain(m *testing.M) { lab.Main(m) }

// The groups of figures.
const (
	small, large, huge = "small", "large", "huge"
	kubeOVN, neutron   = "kube-ovn", "neutron"
	members, monitors  = "cluster", "monitors"

	attaching, controlling, watching = "attach", "controller", "watches"
)

// BenchmarkBesideStock is for -benchtime=1x. It adds to the figures in the file
// that -figures names, and fails if those miss a target.
func BenchmarkBesideStock(b *testing.B) {
	changes := func(shape func(workload.Size) *workload.Workload, size workload.Size) func(run) {
		return func(r run) { r.newPipeline(shape(size)).measureChanges() }
	}
	onEachStack(b, small, changes(workload.OVNKubernetes, workload.Small))
	onEachStack(b, large, func(r run) {
		p := r.newPipeline(workload.OVNKubernetes(workload.Large))
		p.measureChanges()
		p.measureLoad()
	})
	onEachStack(b, kubeOVN, changes(workload.KubeOVN, workload.Large))
	onEachStack(b, neutron, changes(workload.Neutron, workload.Large))
	onEachStack(b, members, measureCluster)
	onEachStack(b, monitors, measureFanOut)
	onEachStack(b, huge, func(r run) {
		p := r.newPipeline(workload.OVNKubernetes(workload.Huge))
		disconnect := p.connectChassis(workload.Huge)
		p.measureChanges()
		disconnect()
		p.measureBump(workload.Huge)
	}, kiln)
	onEachStack(b, large+"-bump", func(r run) { r.newPipeline(workload.OVNKubernetes(workload.Large)).measureBump(workload.Large) }, kiln)
	onEachStack(b, attaching, measureAttach, kiln)
	onEachStack(b, controlling, measureController, kiln)
	for _, nodes := range []int{500, 5000} {
		onEachStack(b, zoneGroup(nodes), func(r run) { measureZone(r, nodes) }, kiln)
	}
	onEachStack(b, watching, measureWatches, kiln)
	b.Run("report", report)
}
