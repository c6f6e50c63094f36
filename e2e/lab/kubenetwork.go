package lab

import (
	"os"
	"syscall"
)

// UsesChart reports whether KILN_LAB_CHART makes a Network come from the chart.
func UsesChart() bool { return os.Getenv("KILN_LAB_CHART") != "" }

// A Network is the Nodes one and two, with kiln on the hosts or in Pods.
type Network struct {
	One, Two *Host
	// Central takes the commands for the central roles, which are on one. In zones it is the manager.
	Central *Host
	k       *Kubernetes
}

// Network returns when both Nodes are ready. They have the images too.
func (k *Kubernetes) Network(hasZones bool, images ...Image) *Network {
	k.lab.t.Helper()
	n := &Network{k: k}
	if UsesChart() {
		n.installChart(hasZones, images)
	} else {
		n.startOnHosts(hasZones, images)
	}
	k.Await("get node one", " Ready")
	k.Await("get node two", " Ready")
	return n
}

func (n *Network) installChart(hasZones bool, images []Image) {
	mode, component := "central", "central"
	if hasZones {
		mode, component = "zones", "manager"
	}
	n.One = n.k.BareNode("one", images...).InPod("node")
	n.Two = n.k.BareNode("two", images...).InPod("node")
	n.Central = n.One.InPod(component)
	n.k.InstallChart("mode="+mode, `central.nodeSelector.kubernetes\.io/hostname=one`)
}

func (n *Network) startOnHosts(hasZones bool, images []Image) {
	k := n.k
	k.Apply(k.lab.Run(Binary(), "manifests"))
	n.One = k.Node("one", images...)
	n.Two = k.Node("two", images...)
	start := func(h *Host, groups string, flags ...string) {
		h.StartKiln(append(flags, "--kubeconfig", k.Kubeconfig(h.Name, groups+"/CN="+h.Name), "--ovs-run-dir", h.Dir,
			"--encap-ip", h.TunnelIP, "--cni-bin-dir", h.Path("cni-bin"), "--cni-conf-dir", h.Path("cni-conf"))...)
	}
	if hasZones {
		n.Central = k.Host
		k.StartKiln("--role=manager", "--kubeconfig", k.Kubeconfig("manager", "/O=kiln-controller/CN=manager"))
		start(n.One, "/O=kiln-zone", "--zone")
		start(n.Two, "/O=kiln-zone", "--zone")
		return
	}
	n.Central = n.One
	start(n.One, "/O=kiln-controller/O=kiln-node", "--role=all", "--insecure", "--sb-listen=ptcp:6642:"+n.One.Address)
	start(n.Two, "/O=kiln-node", "--role=node", "--insecure", "--sb=tcp:"+n.One.Address+":6642")
}

// StopCentral stops the central roles in good order.
func (n *Network) StopCentral() {
	n.k.lab.t.Helper()
	if !UsesChart() {
		n.Central.Agent.Stop()
		return
	}
	n.k.Kubectl("scale -n " + ChartNamespace + " statefulset/kiln-central --replicas=0")
	n.k.Kubectl("wait -n " + ChartNamespace + " --for=delete pods -l app.kubernetes.io/component=central")
}

// StartCentral starts them again, and waits until they are ready.
func (n *Network) StartCentral() {
	n.k.lab.t.Helper()
	if UsesChart() {
		n.k.Kubectl("scale -n " + ChartNamespace + " statefulset/kiln-central --replicas=1")
	} else {
		n.Central.StartKiln()
	}
	n.Central.AwaitOutput("status", " is ready")
}

// CrashOne kills all of kiln on the Node one, and has it start again.
func (n *Network) CrashOne() {
	n.k.lab.t.Helper()
	if !UsesChart() {
		n.One.Agent.Kill()
		n.One.StartKiln()
		return
	}
	for _, h := range []*Host{n.One, n.Central} {
		pid, err := h.podProcess()
		n.k.lab.Check(err)
		n.k.lab.Check(syscall.Kill(pid, syscall.SIGKILL))
	}
}
