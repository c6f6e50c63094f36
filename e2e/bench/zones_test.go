package bench

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/datapath/ether"
	"kiln/e2e/lab"
	"kiln/ovsdb/client"
)

const (
	localPod       = "CNI ADD of a local Pod"
	localPort      = "of that, from the Pod's object to its address"
	zoneMemory     = "peak memory of the zone, MB"
	stockZone      = "peak memory of stock's four daemons with that zone, MB"
	watches        = "watches on the API server"
	bytesAtStart   = "bytes from the API server at start, for each Pod"
	bytesPerChange = "bytes for each Pod that is added elsewhere"

	podsPerNode, zoneNamespaces = 40, 50
)

func zoneGroup(nodes int) string { return fmt.Sprint("zones-", nodes) }

// zoneManifest has a policy and a Service, each of which selects Pods of other zones.
const zoneManifest = `{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: ovn-default}, spec: {cidrBlock: 10.128.0.0/9}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: n0}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web, namespace: n0}, spec: {podSelector: {}, ingress: [{from: ` +
	`[{podSelector: {matchLabels: {app: web}}}]}]}}`

func farPod(node string, i int, ip netip.Addr) *objects.Pod {
	app := "other"
	if i < 20*zoneNamespaces {
		app = "web"
	}
	port := objects.Port{
		Subnet: objects.DefaultSubnet, MAC: ether.FromUint64(uint64(2<<40 + i)), Addresses: []objects.Address{
			{IP: netip.PrefixFrom(ip, 9), Gateway: netip.MustParseAddr("10.128.0.1")},
		},
	}
	return &objects.Pod{Spec: objects.PodSpec{NodeName: node}, Meta: objects.Meta{
		Name: fmt.Sprint("p", i), Namespace: fmt.Sprint("n", i%zoneNamespaces), Labels: map[string]string{"app": app},
		Annotations: port.Annotations(),
	}}
}

// measureZone has one real zone. The other Nodes are objects, which the manager serves and then leaves alone.
func measureZone(r run, nodes int) {
	r.lab.HasZones = true
	h := r.lab.Cluster(zoneManifest, "solo")[0]
	h.Agent.Stop()
	open, err := client.Opener(slog.New(slog.DiscardHandler), nil, "unix:"+r.lab.Store.Path(southSocket))
	r.lab.Check(err)
	store := embedded.Open(open)
	defer store.Close()
	var patches []objects.Patch
	put := func(object objects.Object) { patches = append(patches, objects.Patch{Key: object.Key(), Put: object}) }
	write := func() {
		for batch := range slices.Chunk(patches, 2000) {
			r.lab.Check(store.Patch(r.Context(), batch...))
		}
		patches = nil
	}
	r.await("the store", func() bool { return store.View().Current })
	for i := 1; i < nodes; i++ {
		name, ip := fmt.Sprint("h", i), fmt.Sprintf("198.18.%d.%d", i/250, 1+i%250)
		put(&objects.Node{
			Meta: objects.Meta{
				Name: name, Annotations: map[string]string{
					objects.AnnotationChassis: name, objects.AnnotationEncapIP: ip, objects.AnnotationAddresses: ip,
				},
			},
		})
	}
	write()
	var all []*objects.Node
	r.await("all blocks", func() bool {
		all = objects.ListOf[*objects.Node](store.View(), objects.KindNode)
		return !slices.ContainsFunc(all, func(n *objects.Node) bool { return len(n.Status.Zone.Blocks[objects.DefaultSubnet]) == 0 })
	})
	r.lab.Manager.Stop()
	for _, n := range all {
		for ip, i := n.Status.Zone.Blocks[objects.DefaultSubnet][0].Addr().Next().Next(),
			0; i < podsPerNode && n.Name != h.Name; ip, i = ip.Next(), i+1 {
			put(farPod(n.Name, len(patches), ip))
		}
	}
	write()
	h.StartKiln()
	r.await("the zone", func() bool { s, _ := h.Status(); return s.Ready && s.Chassis.Tunnels == nodes-1 })

	var whole, first []time.Duration
	wake := make(chan struct{}, 1)
	defer store.Notify(wake)()
	for i := range podsPerNode {
		w := r.lab.Workload(fmt.Sprint("w", i))
		start := time.Now()
		_, err := h.CNI(lab.Call{Command: "ADD", Container: w.Name, Netns: w.Path(), Args: "K8S_POD_NAMESPACE=n0"})
		r.lab.Check(err)
		whole = append(whole, time.Since(start))

		pod := &objects.Pod{Meta: objects.Meta{Name: "probe", Namespace: "n0"}, Spec: objects.PodSpec{NodeName: h.Name}}
		start = time.Now()
		uid, err := store.Create(r.Context(), pod)
		for r.lab.Check(err); store.View().Pod("n0", "probe").Annotations[objects.AnnotationAllocated] == ""; {
			<-wake
		}
		first = append(first, time.Since(start))
		r.lab.Check(store.Delete(r.Context(), pod.Key(), uid))
	}
	r.recordTimes(localPod, whole)
	r.recordTimes(localPort, first)
	r.record(zoneMemory, peakMemory(h.Agent))
	if nodes <= 500 {
		r.record(stockZone, holdWithStock(r, h))
	}
}

// holdWithStock gives the zone's databases and its switch to stock's daemons.
func holdWithStock(r run, h *lab.Host) (megabytes float64) {
	central := r.lab.Central(lab.Stock, lab.Stock)
	central.StockNorthd.Stop()
	for _, socket := range []string{northSocket, southSocket} {
		r.lab.Run("sh", "-ec", `"$0" backup "unix:$1" >"$3"; "$0" --force restore "unix:$2" <"$3"`, lab.StockProgram("ovsdb-client"),
			h.Path(socket), central.Path(socket), h.Path("backup"))
	}
	h.Agent.Stop()
	northd := central.StartStock("ovn-northd", "ovn-northd")
	h.Stock("ovs-vsctl set open . external_ids:ovn-is-interconn=true external_ids:ovn-remote=unix:%s", central.Path(southSocket))
	h.StartAgent(lab.Stock)
	central.NB("--wait=hv sync")
	central.NB("--wait=hv sync")
	return peakMemory(append(central.StockDatabases, northd, h.Agent)...)
}

// measureWatches counts, on a real API server with 50 Nodes, what one zone reads from it.
func measureWatches(r run) {
	const nodes, added = 50, 200
	k := r.lab.Kubernetes()
	k.Apply(r.lab.Run(lab.Binary(), "manifests"))
	addPods := func(from, to int) {
		var manifest strings.Builder
		for i := from; i < to; i++ {
			notes := farPod("", i, netip.AddrFrom4([4]byte{10, 128, byte(1 + i/250), byte(i % 250)})).Annotations
			var pairs []string
			for key, value := range notes {
				pairs = append(pairs, fmt.Sprintf("%s: %q", key, value))
			}
			fmt.Fprintf(&manifest, "---\n{apiVersion: v1, kind: Pod, metadata: {name: p%d, labels: {app: web}, annotations: {%s}}, spec: "+
				"{nodeName: h%d, containers: [{name: main, image: any}]}}\n", i, strings.Join(pairs, ", "), i%nodes)
			if i%100 == 99 {
				_, err := k.TryKubectl(manifest.String(), "create --validate=false -f -")
				r.lab.Check(err)
				manifest.Reset()
			}
		}
	}
	for i := range nodes {
		k.Apply(fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: h%d}}", i))
	}
	addPods(0, nodes*podsPerNode)
	h := r.lab.Host("h0").WithOVS()
	h.StartKiln("--zone", "--kubeconfig", k.Kubeconfig("zone", "/O=kiln-zone/CN=h0"), "--encap-ip", h.TunnelIP,
		"--http-addr=127.0.0.1:9090", "--cni-bin-dir", h.Path("bin"), "--cni-conf-dir", h.Path("cni"))
	metric := func(name string) (value float64) {
		_, rest, _ := strings.Cut(r.lab.Run("env", "-u", "http_proxy", "nsenter", "--net="+h.Namespace.Path(), "busybox", "wget", "-qO-",
			"http://127.0.0.1:9090/metrics"), "\n"+name)
		_, _ = fmt.Sscan(rest, &value)
		return value
	}
	const received = "kiln_kubernetes_received_bytes_total"
	h.AwaitOutput("get pod p1999", "p1999")
	start := metric(received)
	addPods(nodes*podsPerNode, nodes*podsPerNode+added)
	h.AwaitOutput("get pod p2199", "p2199")
	r.record(bytesAtStart, start/(nodes*podsPerNode))
	r.record(bytesPerChange, (metric(received)-start)/added)
	r.record(watches, metric("kiln_kubernetes_watches"))
}

func (f figures) printZones(verdict func(bool, string) string) {
	at := func(nodes int, name string) float64 { return f[keyOf(zoneGroup(nodes), kiln, name)] }
	fmt.Print("\n| one zone | of 500 | of 5,000 | ratio |\n| --- | --- | --- | --- |\n")
	for _, name := range []string{median(localPod), median(localPort)} {
		ratio := at(5000, name) / at(500, name)
		fmt.Printf("| %s | %s | %s | %s%s |\n", name, number(at(500, name)), number(at(5000, name)), number(ratio),
			verdict(ratio <= 1.5, name))
	}
	fmt.Printf("| %s | %s | %s | |\n", zoneMemory, number(at(500, zoneMemory)), number(at(5000, zoneMemory)))
	fmt.Printf("| %s | %s%s | | |\n", stockZone, number(at(500, stockZone)),
		verdict(2*at(500, zoneMemory) <= at(500, stockZone), zoneMemory))
	for _, name := range []string{watches, bytesAtStart, bytesPerChange} {
		fmt.Printf("| %s | %s | | |\n", name, number(f[keyOf(watching, kiln, name)]))
	}
}
