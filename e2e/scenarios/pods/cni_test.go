package pods

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"kiln/e2e/eventually"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
)

// oneHost runs `kiln run --role all` with no other flag.
func oneHost(t *testing.T) (*lab.Lab, *lab.Host) {
	t.Parallel()
	l := lab.New(t)
	h := l.Host("solo").WithOVS()
	h.StartKiln("--role", "all")
	h.AwaitReady()
	return l, h
}

func expectCode(t *testing.T, code int, text string) func(string, error) {
	return func(out string, err error) {
		t.Helper()
		if err == nil {
			t.Errorf("it succeeded: %s", out)
		}
		fixture.ExpectText(t, out, fmt.Sprintf(`"code":%d,`, code), `"cniVersion"`, text)
	}
}

// attachments returns all that attachments have left on a host.
func attachments(h *lab.Host) string {
	var found []string
	for word := range strings.FieldsSeq(h.IP("link") + h.Stock("ovs-vsctl list-ports br-int")) {
		if name, _, _ := strings.Cut(word, "@"); len(name) == 15 && strings.HasPrefix(name, "kiln") && !strings.Contains(name, "-") {
			found = append(found, name)
		}
	}
	_, pods, _ := strings.Cut(h.Kiln("get pods"), "\n")
	return strings.Join(found, " ") + pods
}

func TestEveryCNICommandInEveryVersion(t *testing.T) {
	l, h := oneHost(t)
	peer := h.Attach("peer", "")
	run := func(call lab.Call) string {
		t.Helper()
		out, err := h.CNI(call)
		l.Check(err)
		return out
	}
	fixture.ExpectText(t, run(lab.Call{Command: "VERSION"}), `["0.3.0","0.3.1","0.4.0","1.0.0","1.1.0"]`)
	before := attachments(h)
	for _, version := range []string{"0.4.0", "1.0.0", "1.1.0"} {
		w := l.Workload("w")
		call := lab.Call{Command: "ADD", Container: "c1", Netns: w.Path(), Version: version,
			Args:   "IgnoreUnknown=1;K8S_POD_NAME=web;K8S_POD_NAMESPACE=shop",
			Config: `"args": {"cni": {"labels": [{"key": "app", "value": "web"}]}},`}
		result := run(call)
		fixture.ExpectText(t, result, `"cniVersion": "`+version, `"gateway": "10.16.0.1"`, `"sandbox": "`+w.Path(), `"dst": "0.0.0.0/0"`)
		fixture.ExpectText(t, h.Kiln("get pod web -n shop -o json"), `"app": "web"`, `"nodeName": "solo"`)
		expectCode(t, 102, "already")(h.CNI(call))
		// ADD returns only when the flows are in, so no retry is needed.
		if got, err := w.Ping(peer.IPs()[0], 64, eventually.Patience); err != nil {
			t.Errorf("the first ping got %q, %v", got, err)
		}
		other := call
		other.Container, other.Netns = "c2", l.Workload("other").Path()
		expectCode(t, 102, "shop/web")(h.CNI(other))

		call.Command, call.Config = "CHECK", `"prevResult": `+result+","
		run(call)
		w.IP("addr flush dev eth0")
		expectCode(t, 103, "lacks the address")(h.CNI(call))

		w.Delete()
		call.Command = "DEL"
		run(call)
		run(call)
		if after := attachments(h); after != before {
			t.Errorf("before ADD: %s\nafter DEL: %s", before, after)
		}
	}

	t.Log("GC keeps what the runtime lists, and a vanished namespace is collected unasked")
	kept, vanishing := h.Attach("kept", ""), h.Attach("vanishing", "")
	run(lab.Call{
		Command: "GC", Version: "1.1.0", Config: `"cni.dev/valid-attachments": [{"containerID": "kept", "ifname": "eth0"}, ` +
			`{"containerID": "vanishing", "ifname": "eth0"}],`,
	})
	kept.Reaches(vanishing)
	vanishing.Delete()
	l.Await(func() error {
		if left := attachments(h); strings.Contains(left, "peer") || strings.Contains(left, "vanishing") ||
			!strings.Contains(left, "kept") {
			return fmt.Errorf("left: %s", left)
		}
		return nil
	})

	run(lab.Call{Command: "STATUS", Version: "1.1.0"})
	h.Agent.Stop()
	expectCode(t, 50, "not running")(h.CNI(lab.Call{Command: "STATUS", Version: "1.1.0"}))
	expectCode(t, 11, "not running")(h.TryAttach(l.Workload("late"), ""))
}

func TestAFailedADDLeavesNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Cluster("{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: tiny}, spec: {cidrBlock: 10.9.0.0/30}}", "solo")[0]
	only, w := h.Attach("only", "tiny"), l.Workload("w")
	before := attachments(h)
	expectCode(t, 101, "tiny is full")(h.TryAttach(w, "tiny"))
	expectCode(t, 100, "no Subnet")(h.TryAttach(w, "absent"))
	expectCode(t, 4, "CNI_NETNS")(h.CNI(lab.Call{Command: "ADD", Container: "w", Netns: h.Path("kiln.yaml")}))
	if after := attachments(h); after != before || strings.Contains(w.IP("link"), "eth0") {
		t.Errorf("before: %s\nafter: %s", before, after)
	}
	h.Detach(only)
	_, err := h.TryAttach(w, "tiny")
	l.Check(err)
	w.Pings("10.9.0.1")
}

func TestRealContainersPing(t *testing.T) {
	for _, program := range []string{"podman", "runc", "busybox"} {
		if _, err := exec.LookPath(program); err != nil {
			stock.Missing(t, program+" is not installed", "sudo make test")
		}
	}
	l, h := oneHost(t)
	busybox, _ := exec.LookPath("busybox")
	h.Write("networks/kiln.conflist",
		fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "kiln", "plugins": [{"type": "kiln", "socket": %q}]}`, h.Path("kiln.sock")))
	l.Run("install", "-D", busybox, h.Path("image/busybox"))
	l.Check(os.Symlink(lab.Binary(), h.Path("kiln")))
	settings := h.Write("containers.conf", fmt.Sprintf(`
[containers]
default_ulimits = []
cgroups = "no-conmon"
[network]
network_backend = "cni"
cni_plugin_dirs = ["%[1]s"]
network_config_dir = "%[1]s/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "%[1]s/tmp"
`, h.Dir))
	podman := func(command string) (string, error) {
		// Inside the host's namespace, so that nothing touches the machine's own network.
		return l.Try("", []string{"CONTAINERS_CONF=" + settings}, "nsenter", append([]string{
			"--net=" + h.Namespace.Path(), "podman", "--root", h.Path("storage"), "--runroot", h.Path("run"), "--storage-driver=vfs",
		}, strings.Fields(command)...)...)
	}
	must := func(out string, err error) string { t.Helper(); l.Check(err); return out }
	container := "--network=kiln --cap-add=NET_RAW --rootfs " + h.Path("image") + " /busybox "

	must(podman("run --detach --name=server " + container + "sleep 120"))
	defer func() { _, _ = podman("rm --force --time=0 --all") }()
	address := must(podman("inspect --format={{.NetworkSettings.Networks.kiln.IPAddress}} server"))
	fixture.ExpectText(t, h.Kiln("get pod server"), address)
	fixture.ExpectText(t, must(podman("run --rm --name=client "+container+"ping -c 2 -W 20 "+address)), "2 packets received")
	must(podman("rm --force --time=0 server"))
	if left := attachments(h); left != "" {
		t.Errorf("left: %s", left)
	}
}
