package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// ChartImage is the name of the image that bare Nodes have, and NextChartImage another for it.
// ChartNamespace is where the lab installs the chart.
const (
	ChartImage     = "localhost/kiln:dev"
	NextChartImage = "localhost/kiln:next"
	ChartNamespace = "kube-system"
)

// Root returns the top of the repository, in which tests run.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "config", "chart")); err == nil {
			break
		}
	}
	return dir
}

// imageDir is empty until a test needs the image. Main removes it.
var imageDir string

var buildImage = sync.OnceValues(func() (archive string, err error) {
	imageDir, err = os.MkdirTemp("", "kiln-image")
	if err != nil {
		return "", err
	}
	archive = filepath.Join(imageDir, "kiln.tar")
	cmd := exec.Command("config/packaging/image", archive, ChartImage, runtime.GOARCH)
	cmd.Dir = Root()
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build the image: %w\n%s", err, out)
	}
	return archive, nil
})

func removeImage() { _ = os.RemoveAll(imageDir) }

// BareNode makes a Node for the chart. It has ChartImage, the usual paths, and neither Open vSwitch nor any plugin.
// Its /var/lib is var-lib in its directory, and its /run/kiln is run-kiln.
func (k *Kubernetes) BareNode(name string, images ...Image) *Host {
	k.lab.t.Helper()
	h := k.lab.Host(name)
	h.prepareUnderlay()
	k.lab.Check(os.Symlink("run-openvswitch/db.sock", h.Path("db.sock")))
	return k.BareNodeOn(h, images...)
}

// BareNodeOn is BareNode for a host that is made already, such as one WithOVS.
func (k *Kubernetes) BareNodeOn(h *Host, images ...Image) *Host {
	l := k.lab
	l.t.Helper()
	archive, err := buildImage()
	l.Check(err)
	h.Write("bare", "")
	l.Check(os.MkdirAll(h.Path("images"), 0o755))
	l.Check(os.Symlink(archive, h.Path("images/kiln.tar")))
	l.Check(os.Symlink("run-kiln/kiln.sock", h.Path("kiln.sock")))
	if h.VSwitchd != nil {
		h.Stock("ovs-vsctl set open . external_ids:ovn-encap-ip=%s", h.TunnelIP)
	}
	return k.startNode(h, images)
}

// prepareUnderlay leaves a database for the chart's Open vSwitch, as the userspace datapath needs the tunnel endpoint on a bridge.
func (h *Host) prepareUnderlay() {
	l := h.lab
	l.t.Helper()
	l.Check(os.MkdirAll(h.Path("var-lib/kiln-openvswitch"), 0o755))
	database := h.createDatabase("var-lib/kiln-openvswitch/conf", "openvswitch/vswitch.ovsschema")
	server := h.serveDatabase("seed", database, "seed.sock")
	h.Stock("ovs-vsctl --db=unix:%s --no-wait init -- set open . other_config:n-revalidator-threads=1 other_config:n-handler-threads=1 "+
		"external_ids:ovn-encap-ip=%s -- add-br br-phy -- set bridge br-phy datapath_type=%s other_config:hwaddr=%s "+
		"-- add-port br-phy eth0", h.Path("seed.sock"), h.TunnelIP, userspace, h.underlayMAC())
	server.Stop()
	h.IP("tuntap add br-phy mode tap", "link set br-phy address "+h.underlayMAC()+" up", "addr add "+h.TunnelIP+"/24 dev br-phy")
}

// TryHelm runs a command of Helm as the administrator, in ChartNamespace. CHART in it stands for the chart's directory.
func (k *Kubernetes) TryHelm(command string) (string, error) {
	const patience = 10 * time.Minute
	helm := k.lab.Run(filepath.Join(Root(), "e2e/setup/helm"))
	args := words(strings.ReplaceAll(command, "CHART", filepath.Join(Root(), "config/chart")))
	env := append(k.env(), "HOME="+k.Path("helm"))
	return k.lab.tryWithin(patience, "", env, "nsenter",
		slices.Concat([]string{"--net=" + k.Namespace.Path(), helm, "--kubeconfig", k.admin, "--namespace", ChartNamespace}, args)...)
}

// Helm is TryHelm for a command that must succeed.
func (k *Kubernetes) Helm(command string) string {
	k.lab.t.Helper()
	out, err := k.TryHelm(command)
	if err != nil {
		pods, _ := k.TryKubectl("", "get pods -A -o wide")
		events, _ := k.TryKubectl("", "get events -A --field-selector type=Warning")
		k.lab.t.Fatalf("%v\n%s\n%s", err, pods, events)
	}
	return out
}

// InstallChart installs or upgrades the release kiln, and waits for its Pods. Each value is KEY=VALUE.
func (k *Kubernetes) InstallChart(values ...string) {
	k.lab.t.Helper()
	// Helm counts the Nodes.
	for _, h := range k.lab.hosts {
		if _, err := os.Stat(h.Path("kubelet.conf")); err == nil && h != k.Host {
			k.Await("get nodes -o name", "node/"+h.Name)
		}
	}
	command := "upgrade --install kiln CHART --wait --timeout 4m"
	for _, value := range values {
		command += " --set '" + value + "'"
	}
	k.Helm(command)
}

// ChartPod returns the name of a component's Pod on a Node, or on any if that is empty.
func (k *Kubernetes) ChartPod(component, node string) (name string) {
	k.lab.t.Helper()
	command := "get pods -n " + ChartNamespace + " -o name -l app.kubernetes.io/component=" + component +
		" --field-selector status.phase=Running"
	if node != "" {
		command += ",spec.nodeName=" + node
	}
	k.lab.Await(func() error {
		out, err := k.TryKubectl("", command)
		name, _, _ = strings.Cut(strings.TrimPrefix(out, "pod/"), "\n")
		if err == nil && name == "" {
			return fmt.Errorf("no Pod of %s runs on %q", component, node)
		}
		return err
	})
	return name
}

// InChartPod returns the command of kubectl that runs one in that Pod.
func (k *Kubernetes) InChartPod(component, node, command string) string {
	k.lab.t.Helper()
	return "exec -q -n " + ChartNamespace + " " + k.ChartPod(component, node) + " -- " + command
}
