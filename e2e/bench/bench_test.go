package bench

import (
	"flag"
	"testing"

	"kiln/e2e/lab"
	"kiln/e2e/workload"
)

var withStock = flag.Bool("stock-nodes", true, "also run ovn-controller in the shapes that come from objects")

func TestMain(m *testing.M) { lab.Main(m) }

// The groups of figures.
const (
	small, large, huge = "small", "large", "huge"
	kubeOVN, neutron   = "kube-ovn", "neutron"
	members, monitors  = "cluster", "monitors"

	outages, fairness = "outages", "fairness"

	groups, manyGroups, fewGroups = "groups-50", "groups-500", "groups-tenth"
	policies, fewPolicies         = "policies", "policies-tenth"
	subnets, fewSubnets           = "subnets", "subnets-tenth"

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
	securityGroups := func(members, acls int) func(run) {
		return func(r run) { r.newPipeline(workload.SecurityGroups(members, acls)).measureChanges() }
	}
	onEachStack(b, groups, securityGroups(5000, 50))
	// ovn-controller 25.03 does not install these flows within a quarter of an hour.
	onEachStack(b, manyGroups, securityGroups(5000, 500), kiln)
	onEachStack(b, fewGroups, securityGroups(500, 50), kiln)
	onEachStack(b, fewPolicies, func(r run) { measurePolicies(r, 100, *withStock) }, kiln)
	onEachStack(b, policies, func(r run) { measurePolicies(r, 1000, false) }, kiln)
	onEachStack(b, fewSubnets, func(r run) { measureSubnets(r, 200, *withStock) }, kiln)
	onEachStack(b, subnets, func(r run) { measureSubnets(r, 2000, false) }, kiln)
	onEachStack(b, members, measureCluster)
	onEachStack(b, outages, measureOutages, kiln, stable)
	onEachStack(b, fairness, measureFairness, kiln)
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
	onEachStack(b, observing, measureObserving, kiln)
	onEachStack(b, watching, measureWatches, kiln)
	b.Run(tenants, func(b *testing.B) {
		for _, count := range tenantCounts {
			onEachStack(b, tenantGroup(count), func(r run) { measureTenants(r, count) }, kiln)
		}
		b.Run("report", reportTenants)
	})
	b.Run("report", report)
}
