package chart

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"kiln/agent/diagnose"
	"kiln/e2e/lab"
)

const (
	// The lab's kubelets name no DNS server, so this gives the pingers the file that others would write.
	withClusterDNS = `{"spec": {"template": {"spec": {"dnsPolicy": "None",
 "dnsConfig": {"nameservers": ["10.96.0.10"], "searches": ["svc.cluster.local"]}}}}}`
	dnsService = `{apiVersion: v1, kind: Service, metadata: {name: dns}, spec: {clusterIP: 10.96.0.10, ports: [{port: 53, protocol: UDP}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: dns, labels: {kubernetes.io/service-name: dns}},
 addressType: IPv4, endpoints: [{addresses: [%s]}], ports: [{name: "", port: 53, protocol: UDP}]}`
	closedPingers = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy,
 metadata: {name: closed, namespace: ` + lab.ChartNamespace + `},
 spec: {podSelector: {}, policyTypes: [Egress]}}`
)

// finds waits until the pingers' faults are at exactly these places.
func (u user) finds(places ...string) {
	u.t.Helper()
	u.lab.Await(func() error {
		out, errs, status := u.try("kiln diagnose -o json", "")
		var report diagnose.Report
		err := json.Unmarshal([]byte(out), &report)
		var found []string
		for _, f := range report.Findings {
			if f.Check == diagnose.Pinger {
				found = append(found, f.Where)
			}
		}
		slices.Sort(found)
		if err != nil || !slices.Equal(found, places) || status != min(1, len(places)) || report.Pingers != len(u.nodes) {
			return fmt.Errorf("diagnose ends with %d, and should find %q:\n%s%s", status, places, out, errs)
		}
		return nil
	})
}

func TestPingersSeeWhatPodsSee(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		c := newCluster(t, "one", "two")
		target := "icmp:" + c.Address
		c.InstallChart("mode="+mode, "node.settings.probe-targets="+target)
		viewer := c.newLaptop(mode).user("vera", "kiln-viewer")
		viewer.sees("kiln diagnose", "they do not probe the cluster's DNS")

		c.Kubectl("-n " + lab.ChartNamespace + " patch daemonset kiln-pinger --patch-file " + c.Write("dns.json", withClusterDNS))
		viewer.finds("the cluster's DNS")
		c.ServeDNS()("kubernetes.default.svc.cluster.local. 1 A 10.96.0.1")
		c.Apply(fmt.Sprintf(dnsService, c.Address))
		viewer.finds()
		c.lab.Await(func() error {
			metrics, err := c.TryKubectl("", c.InChartPod("pinger", "one", "busybox wget -qO- http://127.0.0.1:8080/metrics"))
			for _, labels := range []string{
				`"pod",target="two"`, `"node",target="two"`, `"api-service"`, `"cluster-dns"`, `"icmp",target="` + target,
			} {
				if !strings.Contains(metrics, "kiln_probe_latency_seconds{path="+labels) {
					return fmt.Errorf("the metrics lack %s:\n%s\n%w", labels, metrics, err)
				}
			}
			return nil
		})

		// The hosts' own probes go on passing.
		c.Apply(closedPingers)
		viewer.finds("the Node one", "the Node two", "the Service default/kubernetes", "the cluster's DNS",
			"the pinger on one", "the pinger on two", "the probe target "+target)
		c.Kubectl("-n " + lab.ChartNamespace + " delete networkpolicy closed")
		viewer.finds()

		// A pinger needs the node agent to be taken off the network.
		c.Helm("uninstall kiln --wait")
		c.Await("-n "+lab.ChartNamespace+" get pods -o jsonpath={.items}", "[]")
	})
}
