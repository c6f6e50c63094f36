package chart

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gopacket/gopacket/pcapgo"

	"kiln/agent/overview"
	"kiln/agent/remote"
	"kiln/e2e/lab"
	"kiln/ovsdb/stockfile"
)

// A laptop reaches only the API server, and has kiln and kubectl but no stock tool.
type laptop struct {
	*cluster
	host *lab.Host
	// inZone is the flag that a command needs for databases.
	inZone string
}

func (c *cluster) newLaptop(mode string) *laptop {
	l := &laptop{cluster: c, host: c.lab.Host("laptop")}
	if mode == "zones" {
		l.inZone = " --node one"
	}
	for _, node := range c.nodes {
		l.host.IP("route add prohibit " + node.Address)
	}
	c.lab.Check(os.MkdirAll(l.host.Path(".kube"), 0o755))
	c.lab.Check(os.Symlink(lab.Binary(), l.host.Path("kiln")))
	c.lab.Check(os.Symlink(lab.Binary(), l.host.Path("kubectl-ko")))
	c.lab.Check(os.Symlink(filepath.Join(lab.KubernetesDir(), "kubectl"), l.host.Path("kubectl")))
	return l
}

// A user has a kubeconfig in KUBECONFIG, unless that is empty.
type user struct {
	*laptop
	kubeconfig string
}

// user has a certificate, and a ClusterRole unless that is empty.
func (l *laptop) user(name, role string) user {
	if role != "" {
		l.Kubectl(fmt.Sprintf("create clusterrolebinding %s --user %[1]s --clusterrole %s", name, role))
	}
	return user{l, l.Kubeconfig(name, "/CN="+name)}
}

func (u user) command(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.t.Context(), 90*time.Second)
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--net=" + u.host.Namespace.Path()}, strings.Fields(line)...)...)
	cmd.Dir = u.host.Dir
	cmd.Env = []string{"PATH=" + u.host.Dir, "HOME=" + u.host.Dir, "KUBECONFIG=" + u.kubeconfig}
	return cmd
}

func (u user) try(line, input string) (stdout, stderr string, status int) {
	var out, errs strings.Builder
	cmd := u.command(line)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errs
	_ = cmd.Run()
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// sees waits until a command succeeds with some output.
func (u user) sees(line, text string) (stdout string) {
	u.t.Helper()
	u.lab.Await(func() error {
		out, errs, status := u.try(line, "")
		stdout = out
		if status != 0 || !strings.Contains(out, text) {
			return fmt.Errorf("%s ends with %d, and should print %q:\n%.4000s%s", line, status, text, out, errs)
		}
		return nil
	})
	return stdout
}

func (u user) failsWith(line string, want int, text string) {
	u.t.Helper()
	out, errs, status := u.try(line, "")
	if status != want || !strings.Contains(errs, text) {
		u.t.Errorf("%s ends with %d, and should fail with %d and %q:\n%.4000s%s", line, status, want, text, out, errs)
	}
}

func (u user) lacks(line, right, namespace string) {
	u.t.Helper()
	u.failsWith(line, 1, fmt.Sprintf("%s named %q in the namespace %s", remote.Resource, right, namespace))
}

// startPinging starts a Pod that pings an address for ten minutes.
func (c *cluster) startPinging(namespace, name, node, address string) {
	c.t.Helper()
	c.Await("get serviceaccount default -o name -n "+namespace, "default")
	c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s}, spec: {nodeName: %s,
 terminationGracePeriodSeconds: 0, containers: [{name: c, image: "localhost/busybox:1", imagePullPolicy: Never,
  command: [/busybox, ping, -q, -c, "3000", -i, "0.2", %q]}]}}`, name, namespace, node, address))
	c.Kubectl("wait --timeout=80s --for=condition=Ready -n " + namespace + " pod/" + name)
}

func TestALaptopNeedsOnlyAKubeconfig(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		c := newCluster(t, "one", "two")
		l := c.newLaptop(mode)
		admin := l.user("ada", "kiln-admin")
		admin.failsWith("kiln status", 1, "has no kiln from the chart")
		c.InstallChart("mode="+mode, "pinger.dns=false")
		c.awaitNodes()
		web := c.startPod("web", "one")
		c.startPod("stranger", "one")
		c.Kubectl("create namespace shop")
		c.startPinging("shop", "till", "two", web)
		viewer := l.user("vera", "kiln-viewer")
		l.checkViewer(viewer)
		l.checkPage(viewer, admin)
		l.checkAdministrator(admin)
		l.checkTenant(admin)
		l.checkCredentials()
	})
}

func (l *laptop) checkViewer(viewer user) {
	viewer.sees("kubectl ko status --check", " is ready")
	viewer.sees("kiln status two --wait --timeout 10s", "two is ready")
	var hosts overview.Cluster
	l.lab.Check(json.Unmarshal([]byte(viewer.sees("kiln status --cluster -o json", `"two"`)), &hosts))
	viewer.sees("kubectl ko diagnose", "Nothing is wrong")
	viewer.sees("kubectl ko trace default/stranger default/web tcp 80", "delivered to Pod default/web")
	l.Apply(onlyClient)
	viewer.sees("kubectl ko trace default/stranger default/web tcp 80", "dropped by NetworkPolicy default/web")
	l.Kubectl("delete networkpolicy web")
	viewer.sees("kiln flows two", "till")
	viewer.sees("kiln topology -o dot"+l.inZone, "graph kiln {")
	viewer.sees("kiln chassis list"+l.inZone, "one")
	viewer.failsWith("kiln trace default/web default/stranger tcp 0", 1, "kiln: expected icmp")
	viewer.failsWith("kiln status --node three", 1, `there is no Node "three"`)
	if l.inZone != "" {
		viewer.failsWith("kiln topology", 1, "name one with --node")
	}

	// An argument stays one, whatever it looks like.
	viewer.failsWith("kiln status --node one -- --config=missing.yaml", 1, `"--config=missing.yaml"`)
	viewer.failsWith("kiln status --node one --config missing.yaml", 1, "--config does not go with --node")
	for line, right := range map[string]string{
		"nbctl show": "nbctl", "sbctl show": "sbctl", "vsctl one show": "vsctl", "ofctl one show br-int": "ofctl", "get pods": "get",
		"db backup refused": "db-backup", "chassis drain one": "chassis-drain", "capture node/one": "capture-port",
	} {
		viewer.lacks("kubectl ko "+line, right, lab.ChartNamespace)
	}
	viewer.lacks("kubectl ko capture default/web", "capture", "default")
	for _, right := range []string{"pods --subresource exec", "pods --subresource proxy", "pods --subresource portforward", "tickets"} {
		l.refuses("auth can-i create "+right+" --as vera -n "+lab.ChartNamespace, "exit status 1\nno")
	}
	const held = `{apiVersion: kiln.internal/v1, kind: Ticket, metadata: {name: status, finalizers: [example.com/held]}}`
	l.refuses("apply --server-side --as vera -n "+lab.ChartNamespace+" -f "+l.Write("held.yaml", held), "has no finalizers")
	l.user("nobody", "").lacks("kiln status", "status", lab.ChartNamespace)

	// They share one Ticket.
	var all sync.WaitGroup
	for range 6 {
		all.Go(func() {
			if out, errs, status := viewer.try("kiln status one", ""); status != 0 {
				l.t.Errorf("one of many ends with %d: %s%s", status, out, errs)
			}
		})
	}
	all.Wait()
}

func (l *laptop) checkAdministrator(admin user) {
	rights := l.Kubectl("get clusterrole kiln-admin -o jsonpath={.rules[0].resourceNames[*]}")
	if got := slices.Sorted(slices.Values(strings.Fields(rights))); !slices.Equal(got, remote.Commands()) {
		l.t.Errorf("kiln-admin has %v, and the commands are %v", got, remote.Commands())
	}
	admin.sees("kubectl ko get pods -n shop", "till")
	admin.sees("kubectl ko nbctl"+l.inZone+" --may-exist --wait=sb ls-add by-hand", "")
	admin.sees("kiln nbctl"+l.inZone+" -f csv --columns=name list logical_switch", "by-hand")
	admin.sees("kubectl ko sbctl"+l.inZone+" show", "Chassis one")
	admin.failsWith("kubectl ko nbctl"+l.inZone+" ls-del missing", 1, "ovn-nbctl: missing")
	admin.failsWith("kubectl ko nbctl"+l.inZone+" --log-file=log show", 1, "--log-file")
	admin.sees("kubectl ko vsctl two list-br", "br-int")
	admin.failsWith("kubectl ko vsctl --node two br-exists missing", 2, "")
	admin.sees("kubectl ko ofctl two -O OpenFlow15 dump-flows br-int", "priority=")
	if _, errs, status := admin.try("kubectl ko ofctl two add-flows br-phy -", "table=9,priority=4711,actions=drop\n"); status != 0 {
		l.t.Errorf("add-flows ends with %d: %s", status, errs)
	}
	admin.sees("kubectl ko ofctl two dump-flows br-phy", "priority=4711")
	admin.sees("kubectl ko chassis drain two", "two is drained")
	admin.sees("kubectl ko chassis undrain two", "")
	admin.sees("kubectl ko db backup backup"+l.inZone, "OVN_Northbound.db")
	content, err := os.ReadFile(l.host.Path("backup/OVN_Northbound.db"))
	l.lab.Check(err)
	_, err = stockfile.Read(bytes.NewReader(content))
	l.lab.Check(err)
	if !bytes.Contains(content, []byte("by-hand")) {
		l.t.Error("the backup lacks the switch")
	}
	admin.sees("kubectl ko nbctl"+l.inZone+" ls-del by-hand", "")
}

func (l *laptop) checkTenant(admin user) {
	tenant := l.user("tom", "")
	tenant.lacks("kubectl ko capture shop/till", "capture", "shop")
	// Even the administrator's role gives no more than this in one namespace.
	l.Kubectl("-n shop create rolebinding capture --user tom --clusterrole kiln-capture")
	l.Kubectl("-n shop create rolebinding all --user tina --clusterrole kiln-admin")
	if got := l.countPackets(tenant.sees("kubectl ko capture shop/till -c 3", "")); got != 3 {
		l.t.Errorf("the capture has %d packets, not 3", got)
	}
	for _, u := range []user{tenant, l.user("tina", "")} {
		u.sees("kiln capture pod/shop/till --duration 1s -w till.pcap", "")
		content, err := os.ReadFile(l.host.Path("till.pcap"))
		l.lab.Check(err)
		if l.countPackets(string(content)) == 0 {
			l.t.Error("the file has no packets")
		}
		u.lacks("kiln capture default/web", "capture", "default")
		u.lacks("kiln capture --node one web.default", "capture-port", lab.ChartNamespace)
		u.lacks("kiln nbctl show", "nbctl", lab.ChartNamespace)
		u.failsWith("kiln capture shop/web.default", 1, "there is no such Pod")
	}
	l.countPackets(admin.sees("kiln capture --node one web.default -c 1", ""))

	// Open vSwitch has packet sockets too.
	taps := func() int {
		return strings.Count(l.lab.Run("nsenter", "--net="+l.nodes["two"].Namespace.Path(), "cat", "/proc/net/packet"), "\n")
	}
	before := taps()
	capture := tenant.command("kubectl ko capture shop/till")
	out, err := capture.StdoutPipe()
	l.lab.Check(err)
	l.lab.Check(capture.Start())
	packets, err := pcapgo.NewReader(out)
	l.lab.Check(err)
	_, _, err = packets.ReadPacketData()
	l.lab.Check(err)
	during := taps()
	l.lab.Check(capture.Process.Signal(os.Interrupt))
	_, _ = io.Copy(io.Discard, out)
	l.lab.Check(capture.Wait())
	l.lab.Await(func() error {
		if after := taps(); after >= during {
			return fmt.Errorf("the host had %d packet sockets, %d with the capture, and still has %d", before, during, after)
		}
		return nil
	})
}

func (l *laptop) countPackets(pcap string) (count int) {
	l.t.Helper()
	packets, err := pcapgo.NewReader(strings.NewReader(pcap))
	l.lab.Check(err)
	for ; ; count++ {
		if _, _, err := packets.ReadPacketData(); err != nil {
			return count
		}
	}
}

func (l *laptop) checkCredentials() {
	l.Kubectl("create serviceaccount robot")
	l.Kubectl("create clusterrolebinding robot --serviceaccount default:robot --clusterrole kiln-viewer")
	token := l.Kubectl("create token robot")
	authority, err := os.ReadFile(l.Path("ca.crt"))
	l.lab.Check(err)
	const version = "client.authentication.k8s.io/v1"
	credential := fmt.Sprintf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": %q}}`, version, token)
	l.host.Write(".kube/config", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: token,
 clusters: [{name: lab, cluster: {server: "https://%s:6443", certificate-authority-data: %q}}],
 contexts: [{name: token, context: {cluster: lab, user: token}}, {name: plugin, context: {cluster: lab, user: plugin}},
  {name: wrong, context: {cluster: lab, user: wrong}}],
 users: [{name: token, user: {token: %q}}, {name: wrong, user: {token: wrong}},
  {name: plugin, user: {exec: {apiVersion: %s, interactiveMode: Never, command: /bin/echo, args: [%q]}}}]}`,
		l.Address, base64.StdEncoding.EncodeToString(authority), token, version, credential))
	atHome := user{laptop: l}
	atHome.sees("kiln status", " is ready")
	atHome.sees("kubectl ko status --context plugin", " is ready")
	atHome.failsWith("kiln status --context wrong", 1, "does not accept the kubeconfig's credentials")
	atHome.failsWith("kiln status --context missing", 1, `"missing"`)
	atHome.lacks("kiln get pods", "get", lab.ChartNamespace)
	atHome.sees("kiln get pods --kubeconfig "+l.Path("ada.conf"), "till")
}

func TestALaptopFindsKilnInAnyNamespaceAndWithAHostDown(t *testing.T) {
	c := newCluster(t, "one", "two", "three")
	l := c.newLaptop("central")
	c.Await("get nodes -o jsonpath={.items[2].kind}", "Node")
	const install = "upgrade --install kiln CHART --wait --timeout 4m --namespace net --create-namespace --set pinger.enabled=false"
	c.Helm(install)
	admin, viewer := l.user("ada", "kiln-admin"), l.user("vera", "kiln-viewer")
	viewer.sees("kiln diagnose", "Nothing is wrong")
	viewer.lacks("kiln nbctl show", "nbctl", "net")

	// The proxy alone gives nothing, and leads nowhere else.
	knock := func(service, request string) string {
		return "create --as vera --raw /api/v1/namespaces/net/services/" + service + "/proxy/v1/run -f " + c.Write("request.json", request)
	}
	c.refuses(knock("https:kiln-remote:", `{"command": "nbctl", "args": ["ls-add", "refused"], "key": ""}`), "no Ticket stands for")
	c.refuses(knock("https:kiln-remote:", `{"command": "status", "flags": {"config": "missing.yaml"}, "key": ""}`), "does not go with")
	c.refuses(knock("kiln-remote:9111", "{}"), "cannot create resource")
	for _, account := range []string{"kiln-pod-central", "kiln-pod-node"} {
		c.refuses("auth can-i patch tickets/vsctl -n net --as system:serviceaccount:net:"+account, "exit status 1\nno")
	}

	c.nodes["three"].IP("link set mgmt down")
	viewer.sees("kiln status --cluster", "does not answer")
	for i := range 6 {
		if out, errs, status := admin.try(fmt.Sprint("kiln nbctl ls-add once-", i), ""); status != 0 {
			t.Errorf("with a host down, a write ends with %d: %s%s", status, out, errs)
		}
	}
	if switches := admin.sees("kiln nbctl ls-list", "once-5"); strings.Contains(switches, "refused") {
		t.Errorf("a request without a Ticket has run:\n%s", switches)
	}
	admin.failsWith("kiln vsctl three show", 1, "kiln on three does not answer")
	c.nodes["three"].IP("link set mgmt up")
	admin.sees("kiln vsctl three show", "br-int")

	c.Helm(install + " --set remote.enabled=false")
	admin.failsWith("kiln status", 1, "has no kiln from the chart with remote.enabled")
	for name, node := range c.nodes {
		sockets := c.lab.Run("nsenter", "--net="+node.Namespace.Path(), "ss", "-Hltn")
		if strings.Contains(sockets, ":6646 ") || strings.Contains(sockets, ":6647 ") || !strings.Contains(sockets, ":9110 ") {
			t.Errorf("%s listens at:\n%s", name, sockets)
		}
	}
}
