package chart

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// noPinger goes with traffic. The lab's userspace datapath may drop a tunnelled packet whenever any Pod with a network starts or ends.
const noPinger = "pinger.enabled=false"

// traffic keeps a ping, a connection and a forbidden stream going to a Pod on the Node one. Its result ends them, and expects no harm.
func (c *cluster) traffic() (finish func()) {
	c.t.Helper()
	c.Apply(onlyClient)
	workload := func(name, node string) *lab.Workload {
		c.startPod(name, node)
		return c.WorkloadOf(c.nodes[node], name)
	}
	web, client, stranger := workload("web", "one"), workload("client", "two"), workload("stranger", "two")
	at := fixture.At(web.IPs()[0], 7000)
	answer := "web sees " + client.IPs()[0].String()
	web.Serve(7000)
	client.Hears(at, answer)
	stranger.Hears(at, "silence")
	pings := client.KeepPinging(web.IPs()[0])
	stream := client.KeepTalking(at, answer)
	allowed := client.KeepSending(web, web.IPs()[0].String()+":7001")
	forbidden := stranger.KeepSending(web, web.IPs()[0].String()+":7002")
	return func() {
		c.t.Helper()
		c.t.Logf("none of %d pings was lost", pings())
		stream()
		if good, bad := allowed(), forbidden(); good == 0 || bad > 0 {
			c.t.Errorf("%d allowed and %d forbidden datagrams arrived", good, bad)
		}
	}
}

func (c *cluster) switches() (pids string) {
	c.t.Helper()
	for _, name := range []string{"one", "two"} {
		pid, err := c.nodes[name].FindProcess("cmdline", "ovs-vswitchd\x00")
		c.lab.Check(err)
		pids += fmt.Sprint(pid, " ")
	}
	return pids
}

func TestAnUpgradeLosesNoPacket(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		c := newCluster(t, "one", "two", "three")
		c.InstallChart("mode="+mode, noPinger)
		finish := c.traffic()
		before := c.switches()

		c.InstallChart("mode="+mode, noPinger, "image="+lab.NextChartImage, "node.maxUnavailable=1")
		c.Kubectl("rollout status -n kube-system daemonset/kiln-node")
		const images = "get pods -n kube-system -o jsonpath={..spec.containers[0].image} -l "
		fixture.AwaitText(c.lab, func() string {
			return c.Kubectl(images + "'app.kubernetes.io/component in (node,central,manager)'")
		}, strings.Repeat(lab.NextChartImage+" ", 5), "!"+lab.ChartImage)
		if after := c.switches(); after != before {
			t.Errorf("Open vSwitch had the pids %s, and now has %s", before, after)
		}
		finish()
		c.reaches("client", c.startPod("late", "three"), "late")

		other := map[string]string{"central": "zones", "zones": "central"}[mode]
		_, err := c.TryHelm("upgrade kiln CHART --set mode=" + other)
		fixture.ExpectText(t, fmt.Sprint(err), "kiln runs in the other mode")

		t.Log("a Node's Open vSwitch is upgraded by deleting its Pod")
		c.Helm("upgrade kiln CHART --reset-then-reuse-values --set openVSwitch.image=" + lab.NextChartImage)
		c.Kubectl("delete pod -n kube-system " + c.ChartPod("ovs", "three"))
		c.Await(images+"app.kubernetes.io/component=ovs", lab.NextChartImage)
		c.awaitHealth("node", "three")
		c.reaches("client", c.Kubectl("get pod late -o jsonpath={.status.podIP}"), "late")
	})
}

func TestABadUpgradeStopsAtTheFirstNode(t *testing.T) {
	c := newCluster(t, "one", "two", "three")
	c.InstallChart("central.replicas=1", noPinger)
	finish := c.traffic()
	for value, refusal := range map[string]string{"openVSwitch.enabled=false": "would stop", "node.nodeSelector.pool=a": "would cut off"} {
		_, err := c.TryHelm("upgrade kiln CHART --reset-then-reuse-values --set " + value)
		fixture.ExpectText(t, fmt.Sprint(err), refusal)
	}
	c.Helm(`upgrade kiln CHART --dry-run=server --set node.nodeSelector.kubernetes\.io/os=linux`)
	c.Helm("upgrade kiln CHART --reset-then-reuse-values --set settings.log-level=verbose")
	c.Await("get pod -n kube-system kiln-central-0", "CrashLoopBackOff")
	// That is longer than a probe takes to fail.
	c.Kubectl("wait -n kube-system --timeout=80s pod/kiln-central-0 --for=jsonpath={.status.containerStatuses[0].restartCount}=2")
	const counts = "get daemonset -n kube-system kiln-node -o jsonpath={.status.updatedNumberScheduled},{.status.numberReady}"
	fixture.ExpectText(t, c.Kubectl(counts), "1,2")
	c.Helm("rollback kiln --wait --timeout 3m")
	finish()
	c.reaches("client", c.startPod("late", "three"), "late")
}
