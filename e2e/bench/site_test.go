package bench

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
	"kiln/e2e/workload"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
	"kiln/ovsdb/nb"
)

// A site is a pipeline whose Northbound the controller makes from objects.
type site struct {
	*pipeline
	store *embedded.Store
}

// newSite starts the central roles on the files and the Pods, and times them until the Southbound has all ports.
func (r run) newSite(files map[string]string, nodes int, pods []*objects.Pod, ports int) site {
	s := site{pipeline: &pipeline{run: r, Workload: new(workload.Workload), central: &server{Host: r.lab.Host("central")}}}
	for name, content := range files {
		s.central.Write("manifests/"+name, content)
	}
	s.central.StartKiln("--role=db")
	s.central.AwaitReady()
	s.openStore()
	var patches []objects.Patch
	for node := 1; node < nodes; node++ {
		object := &objects.Node{Meta: objects.Meta{Name: workload.NodeName(node)}}
		patches = append(patches, objects.Patch{Key: object.Key(), Put: object})
	}
	for _, pod := range pods {
		patches = append(patches, objects.Patch{Key: pod.Key(), Put: pod})
	}
	for batch := range slices.Chunk(patches, 2000) {
		r.lab.Check(s.store.Patch(r.Context(), batch...))
	}
	s.store.Close()
	s.central.Agent.Stop()

	start := time.Now()
	s.central.StartKiln("--role=db,northd,controller", "--manifests", s.central.Path("manifests"))
	s.central.processes = []*lab.Process{s.central.Agent}
	south := r.connect(s.central.Path(southSocket), "OVN_Southbound", "Multicast_Group")
	south.await("all ports", func(data *ovsdb.Snapshot) bool {
		count := 0
		for group := range data.Rows("Multicast_Group") {
			if ovsdb.Column[string]("name").Of(group) == "_MC_flood" {
				count += group.Get("ports").Len()
			}
		}
		return count >= ports
	})
	south.Close()
	s.north = s.openNorth()
	s.north.await("NB_Global", func(data *ovsdb.Snapshot) bool { return data.Len("NB_Global") > 0 })
	s.sync(nb.NBGlobal.SBCfg)
	r.record(coldStart, time.Since(start).Seconds())
	s.prepareNode()
	s.startAgent()
	s.awaitChassis()
	s.await("the node", func() bool { status, _ := s.node.Status(); return status.Ready })
	s.flows = s.watchFlows(s.node.Path("br-int.mgmt"))
	return s
}

func (s *site) openStore() {
	open, err := client.Opener(slog.New(slog.DiscardHandler), nil, "unix:"+s.central.Path(southSocket))
	s.lab.Check(err)
	s.store = embedded.Open(open)
	s.await("the store", func() bool { return s.store.View().Current })
}

func (r run) await(what string, holds func() bool) {
	for giveUp := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(giveUp) {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

// timeChange times a change until its last flow, and counts what the central roles spend on it.
func (s site) timeChange(name string, change func(round int)) {
	var times, spent []time.Duration
	for round := range 9 {
		s.rest()
		start, before := time.Now(), cpuTime(s.central.Agent)
		change(round)
		s.flows.awaitQuiet(s.run, start)
		spent = append(spent, cpuTime(s.central.Agent)-before)
		s.rest()
		times = append(times, s.flows.last.Load().Sub(start))
	}
	s.recordTimes(name, times)
	s.recordTimes(centralCPU(name), spent)
}

// finish measures the node. With stock, it then hands the same Southbound and bridge to each ovn-controller.
func (s site) finish(withStock bool) {
	s.measureEmptyChange()
	s.record(centralMemory, peakMemory(s.central.Agent))
	s.timeNodeStart()
	s.record(nodeMemory, peakMemory(s.node.Agent))
	if !withStock {
		return
	}
	for _, other := range []stack{stable, newest} {
		s.Setenv(stock.ReleaseVariable, other.release())
		s.node.Agent.Kill()
		s.stack = other
		s.startAgent()
		s.timeNodeStart()
		s.record(nodeMemory, peakMemory(s.node.Agent))
	}
}

const (
	podsPerNamespace, appsPerNamespace, namespacesPerSubnet = 100, 10, 100

	addFarPod  = "add a Pod elsewhere"
	addSubnet  = "add a Subnet's file"
	addService = "add a Service's file"
	idleNode   = "node: share of a core when idle, %"
)

// policyFor lets port 80 of an app be reached by one Pod, an app, a namespace, ten namespaces or all Pods.
func policyFor(namespace, app int) string {
	peer := fmt.Sprintf("{podSelector: {matchLabels: {app: a%d}}}", (app+1)%appsPerNamespace)
	switch {
	case app == 0:
		peer = "{podSelector: {matchLabels: {first: 'true'}}}"
	case app == 6 || app == 7:
		peer = "{podSelector: {}}"
	case app == 9 && namespace%10 == 0:
		peer = "{namespaceSelector: {}}"
	case app >= 8:
		peer = fmt.Sprintf("{namespaceSelector: {matchLabels: {team: t%d}}}", namespace/10)
	}
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p%d, namespace: n%d}, "+
		"spec: {podSelector: {matchLabels: {app: a%[1]d}}, ingress: [{from: [%[3]s], ports: [{port: 80}]}]}}\n", app, namespace, peer)
}

func podIn(namespace, number, node int) *objects.Pod {
	labels := map[string]string{"app": fmt.Sprint("a", number%appsPerNamespace), "first": fmt.Sprint(number == 0)}
	return &objects.Pod{
		Meta: objects.Meta{Name: fmt.Sprint("p", number), Namespace: fmt.Sprint("n", namespace), Labels: labels},
		Spec: objects.PodSpec{NodeName: workload.NodeName(node)},
	}
}

// measurePolicies has ten policies and a hundred Pods in each namespace.
func measurePolicies(r run, namespaces int, withStock bool) {
	files := map[string]string{}
	var pods []*objects.Pod
	for subnet := range max(1, namespaces/namespacesPerSubnet) {
		var names []string
		var manifest strings.Builder
		for namespace := subnet * namespacesPerSubnet; namespace < min(namespaces, (subnet+1)*namespacesPerSubnet); namespace++ {
			names = append(names, fmt.Sprint("n", namespace))
			fmt.Fprintf(&manifest, "---\n{apiVersion: v1, kind: Namespace, metadata: {name: n%d, labels: {team: t%d}}}\n", namespace,
				namespace/10)
			for app := range appsPerNamespace {
				manifest.WriteString(policyFor(namespace, app))
			}
			for number := range podsPerNamespace {
				pods = append(pods, podIn(namespace, number, 1+len(pods)%(namespaces-1)))
			}
		}
		files[fmt.Sprint(subnet, ".yaml")] = fmt.Sprintf("{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: s%d}, "+
			"spec: {cidrBlock: 10.%d.0.0/16, namespaces: [%s]}}\n%s", subnet, 128+subnet, strings.Join(names, ", "), &manifest)
	}
	s := r.newSite(files, namespaces, pods, len(pods))
	s.checkVerdicts()
	s.openStore()
	s.timeChange(addFarPod, func(round int) {
		_, err := s.store.Create(r.Context(), podIn(0, podsPerNamespace+round, 1))
		r.lab.Check(err)
	})
	s.store.Close()
	s.finish(withStock)
}

// checkVerdicts sends packets between real Pods under each kind of peer.
func (s site) checkVerdicts() {
	pods := map[string]*lab.Workload{}
	for _, name := range []string{"n0/a0", "n0/a1", "n0/a2", "n0/a6", "n0/a8", "n0/a9", "n1/a1", "n10/a1"} {
		namespace, app, _ := strings.Cut(name, "/")
		pods[name] = s.node.Pod(namespace+"/"+namespace+app, app, "")
		pods[name].Serve(80)
		pods[name].Serve(81)
	}
	s.rest()
	for _, c := range []struct {
		from, to  string
		port      int
		isAllowed bool
	}{
		{"n0/a1", "n0/a0", 80, false},
		{"n0/a2", "n0/a1", 80, true}, {"n0/a6", "n0/a1", 80, false},
		{"n0/a1", "n0/a6", 80, true}, {"n1/a1", "n0/a6", 80, false},
		{"n1/a1", "n0/a8", 80, true}, {"n10/a1", "n0/a8", 80, false},
		{"n10/a1", "n0/a9", 80, true}, {"n10/a1", "n0/a9", 81, false},
	} {
		conn, err := pods[c.from].Open(fmt.Sprintf("tcp %v:%d", pods[c.to].IPs()[0], c.port))
		if err == nil {
			conn.Close()
		}
		if (err == nil) != c.isAllowed {
			s.Errorf("from %s to port %d of %s: %v", c.from, c.port, c.to, err)
		}
	}
}

// measureSubnets has each object in a file of its own, and one Pod in each Subnet.
func measureSubnets(r run, subnets int, withStock bool) {
	services := subnets * 5 / 2
	subnet := func(n int) string {
		return fmt.Sprintf("{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: s%d}, spec: {cidrBlock: 10.%d.%d.0/24, "+
			"namespaces: [n%[1]d]}}\n", n, 128+n/256, n%256)
	}
	service := func(n int) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: s%d, namespace: n%d}, spec: {selector: {app: a0}, "+
			"ports: [{port: 80}]}}\n", n, n%subnets)
	}
	files := map[string]string{}
	var pods []*objects.Pod
	for n := range subnets {
		files[fmt.Sprint("subnet", n, ".yaml")] = subnet(n)
		pods = append(pods, podIn(n, 0, 1))
	}
	for n := range services {
		files[fmt.Sprint("service", n, ".yaml")] = service(n)
	}
	s := r.newSite(files, 2, pods, 2*subnets)
	near, far := s.node.Pod("n0/near", "client", ""), s.node.Pod("n1/far", "client", "")
	near.Reaches(far)
	s.timeChange(addSubnet, func(round int) { s.central.Write(fmt.Sprint("manifests/a", round, ".yaml"), subnet(subnets+round)) })
	s.timeChange(addService, func(round int) { s.central.Write(fmt.Sprint("manifests/b", round, ".yaml"), service(services+round)) })
	const idle = 5 * time.Second
	before := cpuTime(s.node.Agent)
	time.Sleep(idle)
	r.record(idleNode, 100*(cpuTime(s.node.Agent)-before).Seconds()/idle.Seconds())
	s.finish(withStock)
}
