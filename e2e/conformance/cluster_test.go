package conformance

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kiln/e2e/lab"
	"kiln/e2e/stock"
)

var (
	inZones = flag.Bool("zones", false, "run kiln in zones, and not in central mode")
	silence = flag.Duration("silence", time.Second, "how long a probe waits before it counts as dropped")
)

func TestMain(m *testing.M) { lab.Main(m) }

// A cluster is a control plane and two Nodes.
type cluster struct {
	*lab.Kubernetes
	lab     *lab.Lab
	nodes   []*lab.Host
	central *lab.Host
	// config is an administrator's.
	config *rest.Config
}

// newCluster returns when the Nodes are ready. They have the stand-in under the name of an image.
func newCluster(t *testing.T, image string) *cluster {
	if lab.KubernetesDir() == "" {
		stock.Missing(t, "KILN_KUBERNETES is not set", "set it to what e2e/setup/kubernetes prints")
	}
	l := lab.New(t)
	c := &cluster{Kubernetes: l.Kubernetes(), lab: l}
	network := c.Network(*inZones, c.buildStandIn(image))
	c.nodes = []*lab.Host{network.One, network.Two}
	c.central = network.Central
	c.config = c.adminConfig(t)
	return c
}

func (c *cluster) buildStandIn(name string) lab.Image {
	c.lab.Check(lab.Build("./agnhost", c.Path("agnhost")))
	program, err := os.ReadFile(c.Path("agnhost"))
	c.lab.Check(err)
	return lab.Image{Name: name, Command: []string{"/agnhost", "pause"}, Programs: map[string]string{
		"agnhost":  string(program),
		"bin/bash": "#!/busybox sh\nexec /busybox sh \"$@\"\n",
		"worker":   fmt.Sprintf("#!/busybox sh\nexec /agnhost worker --timeout=%v \"$@\"\n", *silence),
	}}
}

// adminConfig leads through a port on loopback, as client-go's exec takes no dialer that could enter the lab.
func (c *cluster) adminConfig(t *testing.T) *rest.Config {
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig("suite", "/O=system:masters/CN=suite"))
	c.lab.Check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.lab.Check(err)
	apiServer := strings.TrimPrefix(config.Host, "https://")
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { c.relay(t, client, apiServer) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		// That ends the connections which clients keep open.
		c.APIServer.Kill()
		relays.Wait()
	})
	config.Host = "https://" + listener.Addr().String()
	config.ServerName = c.Address
	config.QPS = -1
	return config
}

func (c *cluster) relay(t *testing.T, client net.Conn, address string) {
	defer client.Close()
	var server net.Conn
	err := c.Do(func() (err error) {
		server, err = net.Dial("tcp", address)
		return err
	})
	if err != nil {
		t.Logf("reaching the API server: %v", err)
		return
	}
	var upstream sync.WaitGroup
	upstream.Go(func() {
		_, _ = io.Copy(server, client)
		server.Close()
	})
	_, _ = io.Copy(client, server)
	client.Close()
	upstream.Wait()
}

// expectPodsOnBothNodes makes sure that some probes cross a tunnel.
func (c *cluster) expectPodsOnBothNodes(t *testing.T) {
	places := c.Kubectl("get pods -A --field-selector spec.hostNetwork=false -o jsonpath={..nodeName}")
	for _, h := range c.nodes {
		if !strings.Contains(places, h.Name) {
			t.Fatalf("no Pod is on %s: %s", h.Name, places)
		}
	}
}

// expectHealthy is for the end of a suite, which must leave kiln without a fault.
func (c *cluster) expectHealthy() {
	for _, h := range append([]*lab.Host{c.central}, c.nodes...) {
		c.lab.Await(func() error {
			out, err := h.TryKiln("status")
			if err == nil && (strings.Contains(out, "Problems") || strings.Contains(out, "not ready")) {
				return errors.New(out)
			}
			return err
		})
	}
}
