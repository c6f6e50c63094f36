package chart

import (
	"os"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// startOnBlue makes a Pod with a further interface, and does Multus's part in a namespace that stands for the Pod's.
func (c *cloud) startOnBlue(name, node string) *lab.Workload {
	c.t.Helper()
	c.Apply(fixture.Pod(name, node, "k8s.v1.cni.cncf.io/networks: blue"))
	c.Await("get pod "+name, "1/1")
	w := c.lab.Workload(name)
	c.lab.Check(c.nodes[node].AttachFurther(w, "default", "blue.default.ovn"))
	return w
}

func TestTheChartBesideAnotherPlugin(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		c := newCloud(t)
		c.InstallChart("mode="+mode, "beside.leftToOthers={default-network}")
		c.Apply(fixture.Object("Subnet", "blue", "cidrBlock: 10.7.0.0/16, provider: blue.default.ovn"))
		c.Apply(onlyClient)
		c.Apply(webService)
		web, client, stranger := c.startOnBlue("web", "one"), c.startOnBlue("client", "two"), c.startOnBlue("stranger", "two")
		expectClosedOnBlue := func() {
			c.lab.Await(func() error { _, err := client.Ping(web.IPs()[0], 64, time.Second); return err })
			client.Reaches(web)
			stranger.CannotPing(web.IPs()[0].String())
			stranger.Reaches(client)
		}
		expectClosedOnBlue()
		c.awaitText("get pod web -o yaml", "podIP: 10.244.", "! ovn.kubernetes.io/")
		const policyStatus = "get networkpolicy web -o jsonpath={.metadata.annotations.kiln/status}"
		c.awaitText(policyStatus, "the default network is another plugin's")
		c.awaitText("get service web -o yaml", "LeftToAnother")
		c.awaitHealth("node", "one")

		t.Log("kiln takes the default network, and a plugin is chained after it")
		for _, h := range c.nodes {
			c.lab.Run("cp", "/usr/lib/cni/tuning", h.Path("cni-bin"))
		}
		c.InstallChart("mode="+mode, "beside.leftToOthers={policies}", "beside.cniChain={tuning}", "beside.cniConfFile=05-kiln.conflist")
		c.awaitText(policyStatus, "only on other interfaces")
		expectClosedOnBlue()
		fixture.AwaitText(c.lab, func() string {
			content, _ := os.ReadFile(c.nodes["two"].Path("cni-conf/05-kiln.conflist"))
			return string(content)
		}, "tuning")
		c.Kubectl("delete pods --all")
		address := c.startPod("web", "one")
		fixture.ExpectText(t, address, "10.16.")
		c.startPod("client", "two")
		c.startPod("stranger", "two")
		c.reaches("stranger", "10.96.0.80", "web")

		t.Log("and the policies")
		c.InstallChart("mode=" + mode)
		c.awaitText(policyStatus, `"status":"True"`, "!LeftToAnother")
		c.cannotReach("stranger", address)
		c.reaches("client", address, "web")
	})
}
