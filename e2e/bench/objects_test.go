package bench

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
	"kiln/ovsdb/nb"
)

const (
	firstPing       = "CNI ADD to the first ping"
	bridgePing      = "the same with the plugin bridge"
	controllerStart = "controller: start to a full Northbound, s"
	northdAfter     = "ovn-northd 25.03 on that Northbound, s"
)

// measureAttach has kiln and the reference plugin take turns on one host.
func measureAttach(r run) {
	h := r.lab.Cluster("", "solo")[0]
	bridge := fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "b", "type": "bridge", "isGateway": true, "ipam": {"type": "host-local", `+
		`"subnet": "10.99.0.0/16", "dataDir": %q}}`, h.Path("ipam"))
	times := map[string][]time.Duration{}
	measure := func(name, gateway string, add func(*lab.Workload) (string, error)) {
		w := r.lab.Workload(fmt.Sprint("w", len(times[name])))
		start := time.Now()
		_, err := add(w)
		r.lab.Check(err)
		_, err = w.Ping(netip.MustParseAddr(gateway), 64, time.Second)
		r.lab.Check(err)
		times[name] = append(times[name], time.Since(start))
	}
	for range 40 {
		measure(firstPing, "10.16.0.1", func(w *lab.Workload) (string, error) { return h.TryAttach(w, "") })
		measure(bridgePing, "10.99.0.1", func(w *lab.Workload) (string, error) {
			env := []string{
				"CNI_COMMAND=ADD", "CNI_CONTAINERID=" + w.Name, "CNI_NETNS=" + w.Path(), "CNI_IFNAME=eth0", "CNI_PATH=/usr/lib/cni",
			}
			return r.lab.Try(bridge, env, "nsenter", "--net="+h.Namespace.Path(), "/usr/lib/cni/bridge")
		})
	}
	for name, list := range times {
		r.recordTimes(name, list)
	}
}

// measureController starts it on Pods that have no address yet, in 500 namespaces on 250 Nodes.
func measureController(r run) {
	const nodes, pods, services, policies, namespaces = 250, 10000, 2000, 1000, 500
	h := r.lab.Host("central")
	var manifest strings.Builder
	for i := range services {
		fmt.Fprintf(&manifest, "---\n{apiVersion: v1, kind: Service, metadata: {name: s%d, namespace: n%d}, spec: {selector: {app: a%d}, "+
			"ports: [{port: 80}]}}\n", i, i%namespaces, i/namespaces)
	}
	for i := range policies {
		fmt.Fprintf(&manifest, "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p%d, namespace: n%d}, "+
			"spec: {podSelector: {matchLabels: {app: a%d}}, ingress: [{from: [{podSelector: {}}], ports: [{port: 80}]}]}}\n", i,
			i%namespaces, i/namespaces)
	}
	h.Write(lab.ManifestFile, manifest.String())
	h.StartKiln("--role=db")
	h.AwaitReady()
	open, err := client.Opener(slog.New(slog.DiscardHandler), nil, "unix:"+h.Path(southSocket))
	r.lab.Check(err)
	store := embedded.Open(open)
	r.lab.Await(func() error {
		_, err := store.Create(r.Context(), &objects.Node{Meta: objects.Meta{Name: "h0"}})
		return err
	})
	for i := 1; i < nodes+pods; i++ {
		var object objects.Object = &objects.Node{Meta: objects.Meta{Name: fmt.Sprint("h", i)}}
		if i >= nodes {
			meta := objects.Meta{
				Name: fmt.Sprint("p", i), Namespace: fmt.Sprint("n", i%namespaces),
				Labels: map[string]string{"app": fmt.Sprint("a", i/namespaces%4)},
			}
			object = &objects.Pod{Meta: meta, Spec: objects.PodSpec{NodeName: fmt.Sprint("h", i%nodes)}}
		}
		_, err := store.Create(r.Context(), object)
		r.lab.Check(err)
	}
	store.Close()
	h.Agent.Stop()

	start := time.Now()
	h.StartKiln("--role=db,controller", "--manifests", h.Path("manifests"))
	north := r.connect(h.Path(northSocket), nb.Name, "Load_Balancer")
	north.await("every backend", func(data *ovsdb.Snapshot) bool {
		backends := 0
		for balancer := range nb.LoadBalancerTable.All(data) {
			for _, list := range balancer.VIPs().All() {
				backends += strings.Count(list, ":")
			}
		}
		return backends == pods
	})
	r.record(controllerStart, time.Since(start).Seconds())
	north.Close()

	r.stack = stable
	r.Setenv(stock.ReleaseVariable, stable.release())
	copied := &server{Host: r.lab.Host("stock")}
	r.start(copied, false)
	r.dial(copied.Path(northSocket)).Close()
	r.lab.Run("sh", "-ec", `"$0" backup "unix:$1" >"$3"; "$4" convert "$3" "$5"; "$0" --force restore "unix:$2" <"$3"`,
		lab.StockProgram("ovsdb-client"), h.Path(northSocket), copied.Path(northSocket), h.Path("backup"),
		lab.StockProgram("ovsdb-tool"), stock.NBSchema(r))
	h.Agent.Stop()
	start = time.Now()
	copied.StartStock("ovn-northd", "ovn-northd", "--n-threads=2")
	copied.Stock("ovn-nbctl --wait=sb sync")
	r.stack = kiln
	r.record(northdAfter, time.Since(start).Seconds())
}

func (f figures) printObjects(verdict func(bool, string) string) {
	fmt.Print("\n| objects | kiln | beside | there | ratio | at most |\n| --- | --- | --- | --- | --- | --- |\n")
	for _, row := range []struct {
		group, own, other string
		limit             float64
	}{{attaching, median(firstPing), median(bridgePing), 1.5}, {controlling, controllerStart, northdAfter, 1.0 / 3}} {
		own, other := f[keyOf(row.group, kiln, row.own)], f[keyOf(row.group, kiln, row.other)]
		fmt.Printf("| %s | %s | %s | %s | %s | %s%s |\n", row.own, number(own), row.other, number(other), number(own/other),
			number(row.limit), verdict(own/other <= row.limit, row.own))
	}
}
