package chart

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// traces returns what kiln has on a Node: links, packet filters and files.
func (c *cluster) traces(node string) string {
	h := c.nodes[node]
	const script = "nft list tables; ip -br link | grep -E '^(ovn0|br-int|kiln)'; true"
	found := c.lab.Run("nsenter", "--net="+h.Namespace.Path(), "sh", "-c", script)
	for _, dir := range []string{"cni-bin", "cni-conf", "run-kiln", "var-lib/kiln", "var-lib/kiln-central"} {
		files, _ := filepath.Glob(h.Path(dir + "/*"))
		found += strings.Join(files, "\n")
	}
	return found
}

// checkRollbackKeepsSwitches returns to the revision that has replaced broken Pods, while a Pod has a later image.
func (c *cluster) checkRollbackKeepsSwitches() {
	const pods = "get pods -n kube-system -l app.kubernetes.io/component=ovs -o "
	const daemonSet = "get daemonset -n kube-system kiln-ovs -o jsonpath="
	const identities = pods + "jsonpath={.items[*].metadata.uid},{.items[*].metadata.deletionTimestamp}"
	awaitController := func() {
		c.Await(daemonSet+"is{.status.observedGeneration}.", "is"+c.Kubectl(daemonSet+"{.metadata.generation}")+".")
	}
	fixture.ExpectText(c.t, c.Helm("get hooks kiln"), "kiln-ovs")
	c.Helm("upgrade kiln CHART --reset-then-reuse-values --set openVSwitch.image=" + lab.NextChartImage)
	fixture.AwaitText(c.lab, func() string { return c.Helm("get hooks kiln") }, "!kiln-ovs")
	awaitController()
	c.Kubectl("delete pod -n kube-system " + c.ChartPod("ovs", "own"))
	c.Await(pods+"jsonpath={..spec.containers[0].image}", lab.NextChartImage)
	before := c.Kubectl(identities)

	c.Helm("rollback kiln 2")
	awaitController()
	fixture.ExpectText(c.t, c.Kubectl(daemonSet+"{.spec.updateStrategy.type},{..image}"), "OnDelete,"+lab.ChartImage)
	after := c.Kubectl(identities)
	if after != before {
		c.t.Errorf("Open vSwitch had the Pods %s, and after a rollback has %s", before, after)
	}
}

func TestUninstallingKeepsTheObjectsAndCleaningEmptiesTheHosts(t *testing.T) {
	c := newCluster(t, "one")
	c.nodes["own"] = c.BareNodeOn(c.lab.Host("own").WithOVS())
	c.Await("get node own", "own")
	c.Helm("install kiln CHART --set image=localhost/kiln:typo,imagePullPolicy=Never")
	c.Await("get daemonset -n kube-system kiln-ovs -o jsonpath={.status.desiredNumberScheduled}", "2")
	c.InstallChart("image=" + lab.ChartImage)
	c.Await("logs -n kube-system "+c.ChartPod("ovs", "own"), "has its own Open vSwitch")
	c.Apply(fixture.Object("Subnet", "blue", "cidrBlock: 10.8.0.0/24"))
	web := c.startPod("web", "one")
	c.startPod("client", "own")
	c.reaches("client", web, "web")
	c.checkRollbackKeepsSwitches()
	_, err := c.TryHelm("install kiln-clean CHART --set clean=true")
	fixture.ExpectText(t, fmt.Sprint(err), "kiln is still installed")

	t.Log("installed again, it goes on where it was")
	uninstall := func() {
		c.Helm("uninstall kiln --wait")
		c.Kubectl("wait -n kube-system --timeout=80s --for=delete pods -l app.kubernetes.io/name=kiln")
	}
	uninstall()
	c.Kubectl("get subnet blue")
	cluster := c.recorded("raft-cluster")
	_, err = c.TryHelm("install kiln CHART --set mode=zones")
	fixture.ExpectText(t, fmt.Sprint(err), "kiln ran here with mode=central")
	c.InstallChart()
	c.reaches("client", web, "web")
	fixture.ExpectText(t, c.recorded("raft-cluster"), cluster)

	uninstall()
	c.Kubectl("delete pods --all")
	for name := range c.nodes {
		fixture.ExpectText(t, c.traces(name), "ovn0", "table inet kiln", "01-kiln.conflist")
	}
	notes := c.nodes["one"].Write("var-lib/kiln/notes", "an operator's")
	c.Helm("install kiln-clean CHART --set clean=true --wait --timeout 2m")
	c.lab.Check(os.Remove(notes))
	for name := range c.nodes {
		if left := c.traces(name); left != "" {
			t.Errorf("%s still has:\n%s", name, left)
		}
	}
	c.Helm("uninstall kiln-clean --wait")
	c.Kubectl("get subnet blue")
	if bridges := c.nodes["own"].Stock("ovs-vsctl list-br"); bridges != "br-phy" {
		t.Errorf("the host's own Open vSwitch has the bridges %s", bridges)
	}

	t.Log("a clean cluster takes kiln again")
	c.InstallChart()
	c.startPod("client", "own")
	c.reaches("client", c.startPod("web", "one"), "web")
}

func TestPlainManifestsNeedNoHelm(t *testing.T) {
	c := newCluster(t, "one", "two")
	c.Kubectl("create configmap -n kube-system kiln-cluster --from-literal first-api-servers=" + c.Address + ":6443")
	c.Kubectl(fmt.Sprintf("apply --server-side -f %s/config/chart/definitions.yaml -f %[1]s/config/kubernetes/central.yaml", lab.Root()))
	c.Await("get node one", "one")
	c.Await("get node two", "two")
	c.awaitNodes()
	c.startPod("client", "two")
	c.reaches("client", c.startPod("web", "one"), "web")
}

func TestThePathsAndNetworksOfADistribution(t *testing.T) {
	c := newCluster(t, "one")
	one := c.nodes["one"]
	c.Await(`patch node one -p {"spec":{"podCIDR":"10.42.0.0/24"}}`, "patched")
	c.InstallChart("paths.cniBin=/var/lib/rancher/k3s/data/cni", "paths.cniConf=/var/lib/rancher/k3s/agent/etc/cni/net.d",
		"pinger.enabled=false")
	c.Await("get subnet ovn-default", "10.42.0.0/16")
	for _, file := range []string{"data/cni/kiln", "data/cni/loopback", "agent/etc/cni/net.d/01-kiln.conflist"} {
		_, err := os.Stat(one.Path("var-lib/rancher/k3s/" + file))
		c.lab.Check(err)
	}
	if files, _ := filepath.Glob(one.Path("cni-*/*")); len(files) > 0 {
		t.Errorf("the usual places have %v", files)
	}
}

func TestTheKubeletProbesAPodOfAVpc(t *testing.T) {
	c := newCluster(t, "one")
	// The kubelet needs some route for its probes. Nothing has this address.
	c.nodes["one"].IP("route replace 10.1.0.0/16 via 198.51.100.250")
	c.InstallChart()
	c.Apply(fixture.Object("Vpc", "red", "namespaces: [default]") +
		fixture.Object("Subnet", "red-net", "default: true, cidrBlock: 10.1.0.0/24, vpc: red"))
	c.Await("get subnet red-net", "True")
	c.Apply(fixture.Pod("web", "one", ""))
	c.Await("get pod web -o wide", "1/1")
	c.Await("get pod web -o wide", "10.1.0.")
}
