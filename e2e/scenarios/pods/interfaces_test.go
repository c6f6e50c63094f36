package pods

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestMoreInterfacesOnAPod(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Cluster(fixture.Object("Vpc", "red", "")+fixture.Object("Subnet", "red-net",
		`vpc: red, cidrBlock: "10.1.0.0/24,fd01::/64", provider: red.ns.ovn`)+
		fixture.Object("Subnet", "lan", "cidrBlock: 172.20.0.0/24, provider: lan.ns"), "solo")[0]
	first, second := h.Pod("ns/first", "", ""), h.Attach("second", "red-net")
	call := func(command string, w *lab.Workload, name, config string) string {
		t.Helper()
		out, err := h.CNI(lab.Call{
			Command: command, Container: w.Name, Netns: w.Path(), Interface: name, Config: config,
			Args: "K8S_POD_NAMESPACE=ns;K8S_POD_NAME=" + w.Name,
		})
		l.Check(err)
		return out
	}
	const red, key = `"provider": "red.ns.ovn",`, `"red.ns.ovn.kubernetes.io/`
	pod := h.Pod("ns/pod", "", `"k8s.v1.cni.cncf.io/networks": "red, foreign",`+key+`ip_address": "10.1.0.50",`+key+
		`default_route": "true",`+
		key+`routes": "[{\"dst\": \"10.9.0.0/16\", \"gw\": \"10.1.0.254\"}]"`)
	fixture.ExpectText(t, call("ADD", pod, "net1", red), "10.1.0.50/24", "fd01::")
	fixture.ExpectText(t, pod.IP("route"), "default via 10.1.0.1 dev net1", "10.9.0.0/16 via 10.1.0.254 dev net1")
	fixture.ExpectText(t, h.Kiln("get pods -o yaml"), "red.ns.ovn.kubernetes.io/allocated")
	pod.Reaches(first)
	pod.Reaches(second)
	first.CannotPing(second.IPs()[0].String()) // it has only IPv4
	call("CHECK", pod, "net1", red)
	call("DEL", pod, "net1", red)
	pod.IP("route add default via 10.16.0.1") // its default route went with the interface
	pod.CannotPing(second.IPs()[0].String())
	pod.Reaches(first)

	t.Log("one that the Pod does not list, and one that nothing serves")
	call("ADD", first, "net1", red)
	fixture.ExpectText(t, first.IP("route"), "default via 10.16.0.1 dev eth0")
	first.Reaches(second)
	if _, err := h.CNI(lab.Call{
		Command: "ADD", Container: "first", Netns: first.Path(), Interface: "net2", Config: `"provider": "none.ns.ovn",`,
	}); err == nil || !strings.Contains(err.Error(), "no Subnet has the provider") {
		t.Errorf("an unknown provider gives: %v", err)
	}

	t.Log("as the IPAM of another plugin")
	outside := l.Cable("lan", h).Outsider("outside", "172.20.0.1/24")
	l.Check(os.Symlink(lab.Binary(), h.Path("kiln")))
	macvlan := func(command string) {
		_, err := l.Try(fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "lan", "type": "macvlan", "master": "eth1", "ipam": {"type": `+
			`"kiln", "provider": "lan.ns", "socket": %q}}`, h.Path("kiln.sock")),
			[]string{
				"CNI_COMMAND=" + command, "CNI_CONTAINERID=pod", "CNI_NETNS=" + pod.Path(), "CNI_IFNAME=net3", "CNI_PATH=" + h.Dir,
				"CNI_ARGS=IgnoreUnknown=1;K8S_POD_NAMESPACE=ns;K8S_POD_NAME=pod",
			},
			"nsenter", "--net="+h.Namespace.Path(), "/usr/lib/cni/macvlan")
		l.Check(err)
	}
	macvlan("ADD")
	outside.Pings("172.20.0.2")
	// Once the collector has taken this one, it has also seen the attachment without a veth.
	h.Attach("ending", "").Delete()
	fixture.AwaitText(l, func() string { return h.Kiln("get pods") }, "!ending", "172.20.0.2")
	macvlan("DEL")
	fixture.AwaitText(l, func() string { return h.Kiln("get ips") }, "!172.20.0.2")
}

// A veth pair stands for the function and its representor: what goes into one comes out of the other.
func TestAVirtualFunctionIsLentAndReturned(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	sysfs := filepath.Join(l.Dir, "sys")
	const devices = "bus/pci/devices/0000:3b:00."
	for path, content := range map[string]string{
		devices + "1/net/uplink/": "", devices + "5/net/vf/": "", devices + "5/physfn": "../0000:3b:00.1",
		devices + "1/virtfn3": "../0000:3b:00.5", devices + "1/virtfn2": "../0000:3b:00.4",
		"class/net/uplink/phys_switch_id": "ab", "class/net/uplink/phys_port_name": "p1", "class/net/rep/phys_switch_id": "ab",
		"class/net/rep/phys_port_name":      "pf1vf3",
		"class/net/other-pf/phys_switch_id": "ab", "class/net/other-pf/phys_port_name": "pf0vf3",
		"class/net/other-nic/phys_switch_id": "cd", "class/net/other-nic/phys_port_name": "pf1vf3",
	} {
		l.Check(os.MkdirAll(filepath.Join(sysfs, filepath.Dir(path)), 0o755))
		if strings.HasPrefix(content, "..") {
			l.Check(os.Symlink(content, filepath.Join(sysfs, path)))
		} else if content != "" {
			l.Check(os.WriteFile(filepath.Join(sysfs, path), []byte(content+"\n"), 0o644))
		}
	}
	h := l.ClusterWith(map[string]string{"solo": "hw-offload: true\nsysfs-dir: " + sysfs}, "", "solo")[0]
	fixture.ExpectText(t, h.Kiln("status"), "hw-offload")
	fixture.ExpectText(t, h.Stock("ovs-vsctl get open . other_config:hw-offload"), "true")
	h.IP("link add name vf type veth peer name rep")
	peer, pod := h.Attach("peer", ""), l.Workload("pod")
	call := func(command, device string) error {
		_, err := h.CNI(lab.Call{Command: command, Container: "pod", Netns: pod.Path(), Config: `"deviceID": "` + device + `",`})
		return err
	}
	for device, want := range map[string]string{"../..": "not a PCI address", "0000:3b:00.7": "no virtual function"} {
		if err := call("ADD", device); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives: %v", device, err)
		}
	}
	for range 2 {
		l.Check(call("ADD", "0000:3B:00.5"))
		pod.Reaches(peer)
		fixture.ExpectText(t, pod.IP("link show eth0"), "by vf")
		l.Check(call("CHECK", "0000:3b:00.5"))
		l.Check(call("DEL", "0000:3b:00.5"))
		l.Check(call("DEL", "0000:3b:00.5"))
		fixture.ExpectText(t, h.IP("link"), "vf@rep", "rep@vf")
		if ports := h.Stock("ovs-vsctl list-ports br-int"); strings.Count(ports, "kiln") != 1 {
			t.Errorf("the bridge still has:\n%s", ports)
		}
	}
}
