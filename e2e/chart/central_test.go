package chart

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"kiln/e2e/eventually"
)

const centralPods = " -n kube-system -l app.kubernetes.io/component=central"

func (c *cluster) recorded(key string) string {
	c.t.Helper()
	return c.Kubectl("get configmap -n kube-system kiln-cluster -o jsonpath={.data." + key + "}")
}

// awaitRecord has twice the usual patience, as a Pod must start, and then waits for the others.
func (c *cluster) awaitRecord(key string, holds func(string) bool) {
	c.t.Helper()
	check := func() error {
		if value := c.recorded(key); !holds(value) {
			return fmt.Errorf("the record still has %s: %q", key, value)
		}
		return nil
	}
	if eventually.Poll(c.t.Context(), check) != nil {
		c.lab.Await(check)
	}
}

// placeCentrals lets the central Pods have only these Nodes.
func (c *cluster) placeCentrals(nodes ...string) {
	c.t.Helper()
	for name := range c.nodes {
		c.Await(fmt.Sprintf("label --overwrite node %s db=x%v", name, slices.Contains(nodes, name)), "labeled")
	}
}

// awaitMembers waits until the record and Raft have just these Nodes, which are in the order of their names.
func (c *cluster) awaitMembers(nodes ...string) {
	c.t.Helper()
	var items []string
	for _, name := range nodes {
		items = append(items, name+"="+c.nodes[name].Address)
	}
	c.awaitRecord("raft-members", func(value string) bool { return value == strings.Join(items, ",") })
	for _, name := range nodes {
		c.lab.Await(func() error {
			out, err := c.nodes[name].InPod("central").TryKiln("cluster status -o json")
			if err == nil && strings.Count(out, `"voter": true`) != len(nodes) {
				return fmt.Errorf("not all vote: %s", out)
			}
			return err
		})
		c.nodes[name].InPod("central").AwaitOutput("status", " is ready")
	}
}

// loseDisks returns once the Pods that had them are gone.
func (c *cluster) loseDisks(nodes ...string) {
	c.t.Helper()
	pods := ""
	for _, name := range nodes {
		pods += " " + c.ChartPod("central", name)
		c.lab.Check(os.Rename(c.nodes[name].Path("var-lib/kiln-central"), c.t.TempDir()+"/lost"))
	}
	c.Kubectl("delete pod -n kube-system" + pods)
}

func (c *cluster) nbctl(node, command string) string {
	return c.InChartPod("central", node, "kubectl-ko nbctl "+command)
}

func TestCentralPodsRejoinByThemselves(t *testing.T) {
	c := newCluster(t, "one", "two", "three", "four")
	c.placeCentrals("one", "two", "three")
	c.InstallChart("central.nodeSelector.db=xtrue", noPinger)
	c.awaitMembers("one", "three", "two")
	finish := c.traffic()
	c.Kubectl(c.nbctl("one", "ls-add by-hand"))
	cluster := c.recorded("raft-cluster")

	t.Log("all are deleted, and come back to their disks although another Node is free")
	c.placeCentrals("one", "two", "three", "four")
	c.Kubectl("delete pod" + centralPods)
	c.awaitMembers("one", "three", "two")

	t.Log("one loses its disk")
	c.loseDisks("two")
	c.awaitMembers("one", "three", "two")

	t.Log("one moves, and then back to its old data")
	c.placeCentrals("one", "two", "four")
	c.Kubectl("delete pod -n kube-system " + c.ChartPod("central", "three"))
	c.awaitMembers("four", "one", "two")
	c.placeCentrals("one", "two", "three")
	c.Kubectl("delete pod -n kube-system " + c.ChartPod("central", "four"))
	c.awaitMembers("one", "three", "two")
	if now := c.recorded("raft-cluster"); now != cluster {
		t.Errorf("the cluster %s has been replaced by %s", cluster, now)
	}

	t.Log("two lose their disks, and the third's data goes on")
	c.loseDisks("one", "three")
	c.awaitNewCluster(cluster)
	c.awaitMembers("one", "three", "two")
	c.Await(c.nbctl("one", "ls-list"), "by-hand")
	finish()
	c.reaches("client", c.startPod("late", "four"), "late")
	c.awaitHealth("central", "one")

	t.Log("fewer replicas keep the cluster")
	cluster = c.recorded("raft-cluster")
	last := c.Kubectl("get pod -n kube-system kiln-central-0 -o jsonpath={.spec.nodeName}")
	c.InstallChart("central.nodeSelector.db=xtrue", "central.replicas=1")
	c.awaitMembers(last)
	if now := c.recorded("raft-cluster"); now != cluster {
		t.Errorf("the cluster %s has been replaced by %s", cluster, now)
	}
}

func (c *cluster) awaitNewCluster(former string) {
	c.t.Helper()
	c.awaitRecord("raft-cluster", func(value string) bool { return value != former && value != "" })
}

func TestALostDatabaseIsBuiltAgainUnlessOthersWriteIt(t *testing.T) {
	c := newCluster(t, "one", "two")
	c.placeCentrals("one")
	c.InstallChart("central.nodeSelector.db=xtrue")
	c.Apply(onlyClient)
	web := c.startPod("web", "one")
	c.startPod("client", "two")
	c.startPod("stranger", "two")
	forbidden := c.WorkloadOf(c.nodes["two"], "stranger").KeepSending(c.WorkloadOf(c.nodes["one"], "web"), web+":7002")

	t.Log("the only central Pod moves")
	cluster := c.recorded("raft-cluster")
	c.placeCentrals("two")
	c.Kubectl("delete pod" + centralPods)
	c.awaitNewCluster(cluster)
	c.awaitMembers("two")
	c.reaches("client", c.startPod("late", "one"), "late")
	c.reaches("client", web, "web")

	t.Log("with a Northbound for other clients, it waits for the operator")
	c.InstallChart("central.nodeSelector.db=xtrue", "central.settings.nb-listen=pssl:6641")
	cluster = c.recorded("raft-cluster")
	c.loseDisks("two")
	c.nodes["two"].InPod("central").AwaitOutput("status", "set accept-loss to "+cluster)
	c.Kubectl(`patch configmap -n kube-system kiln-cluster -p '{"data": {"accept-loss": "` + cluster + `"}}'`)
	c.awaitNewCluster(cluster)
	c.reaches("client", c.startPod("later", "one"), "later")
	c.reaches("client", web, "web")
	if arrived := forbidden(); arrived > 0 {
		t.Errorf("%d forbidden datagrams arrived", arrived)
	}
}
