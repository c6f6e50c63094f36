package chart

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/guide"
	"kiln/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A cluster is a control plane and bare Nodes, with no network yet.
type cluster struct {
	*lab.Kubernetes
	t     *testing.T
	lab   *lab.Lab
	nodes map[string]*lab.Host
}

func newCluster(t *testing.T, nodes ...string) *cluster {
	t.Helper()
	lab.NeedKubernetes(t)
	l := lab.New(t)
	c := &cluster{Kubernetes: l.Kubernetes(), t: t, lab: l, nodes: map[string]*lab.Host{}}
	for _, name := range nodes {
		c.nodes[name] = c.BareNode(name)
	}
	return c
}

// openGuide gives a guide the administrator's laptop, and the lab's images.
func (c *cluster) openGuide(file string) *guide.Guide {
	g := guide.Open(c.lab, file).With("REGISTRY/kiln:1", lab.ChartImage,
		"image: busybox", `image: "localhost/busybox:1"`,
		"[busybox,", "[/busybox,", "-e, busybox", "-e, /busybox", "-- busybox", "-- /busybox")
	g.Divert("", func(_ *lab.Host, command string) (string, error) { return c.Script(command) })
	return g
}

func inBothModes(t *testing.T, check func(t *testing.T, mode string)) {
	for _, mode := range []string{"central", "zones"} {
		t.Run(mode, func(t *testing.T) { check(t, mode) })
	}
}

// startPod returns the address of a new Pod in default, which has the label app: NAME and answers with its name on TCP 80.
func (c *cluster) startPod(name, node string) (address string) {
	c.t.Helper()
	c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}}, spec: {nodeName: %s,
 terminationGracePeriodSeconds: 0, containers: [{name: c, image: "localhost/busybox:1", imagePullPolicy: Never,
  command: [/busybox, nc, -ll, -p, "80", -e, /busybox, echo, %[1]s]}]}}`, name, node))
	c.Kubectl("wait --timeout=80s --for=condition=Ready pod/" + name)
	return c.Kubectl("get pod " + name + " -o jsonpath={.status.podIP}")
}

func dial(from, address string) string {
	return "exec " + from + " -- /busybox nc -w 1 " + address + " 80"
}

// reaches waits until the Pod of a name answers at an address.
func (c *cluster) reaches(from, address, name string) {
	c.t.Helper()
	c.Await(dial(from, address), name)
}

// cannotReach waits until a connection times out.
func (c *cluster) cannotReach(from, address string) {
	c.t.Helper()
	c.lab.Await(func() error {
		out, err := c.TryKubectl("", dial(from, address))
		if err == nil || !strings.Contains(err.Error(), "timed out") {
			return fmt.Errorf("%s dials %s, and gets %q: %w", from, address, out, err)
		}
		return nil
	})
}

func (c *cluster) awaitNodes() {
	c.t.Helper()
	c.Kubectl("wait --timeout=80s --for=condition=Ready nodes --all")
}

// awaitHealth waits until the Pod of a component is ready and has no problem.
func (c *cluster) awaitHealth(component, node string) {
	c.t.Helper()
	c.lab.Await(func() error {
		out, err := c.TryKubectl("", c.InChartPod(component, node, "kiln status"))
		if err == nil && (strings.Contains(out, "Problems") || !strings.Contains(out, " is ready")) {
			return fmt.Errorf("%s on %q:\n%s", component, node, out)
		}
		return err
	})
}

// refuses expects a command of kubectl to fail with some text.
func (c *cluster) refuses(command, text string) {
	c.t.Helper()
	out, err := c.TryKubectl("", command)
	if err == nil || !strings.Contains(err.Error(), text) {
		c.t.Fatalf("kubectl %s should fail with %q, but gives: %s\n%v", command, text, out, err)
	}
}
