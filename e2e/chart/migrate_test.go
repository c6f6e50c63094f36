package chart

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/vishvananda/netlink"

	"kiln/agent/migrate"
	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
)

// A move is a Kube-OVN cluster under traffic.
type move struct {
	*kubeOVN
	guide      *guide.Guide
	kubeconfig string
	streams    map[string]func() time.Duration
	// endWatch ends the datagrams that have been sent since the last check.
	endWatch func()
}

func (m *move) command(flags string) *exec.Cmd {
	args := []string{"--net=" + m.Namespace.Path(), lab.Binary(), "migrate", "kube-ovn", "--timeout=60s", "--kubeconfig", m.kubeconfig}
	return exec.CommandContext(m.t.Context(), "nsenter", append(args, strings.Fields(flags)...)...)
}

// run expects an exit status, and some texts in the output.
func (m *move) run(flags string, status int, texts ...string) {
	m.t.Helper()
	cmd := m.command(flags)
	out, _ := cmd.CombinedOutput()
	m.t.Logf("kiln migrate kube-ovn %s\n%s", flags, out)
	isMissing := func(text string) bool { return !strings.Contains(string(out), text) }
	if cmd.ProcessState.ExitCode() != status || slices.ContainsFunc(texts, isMissing) {
		m.t.Fatalf("expected the status %d and %q, and got %d", status, texts, cmd.ProcessState.ExitCode())
	}
}

// killAt kills the command once it has printed a text and a condition holds.
func (m *move) killAt(text string, await func()) {
	m.t.Helper()
	cmd := m.command("")
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	m.lab.Check(err)
	m.lab.Check(cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	for lines := bufio.NewScanner(out); lines.Scan(); {
		m.t.Log(lines.Text())
		if strings.Contains(lines.Text(), text) {
			await()
			return
		}
	}
	m.t.Fatalf("the command has ended without %q", text)
}

// watch sends datagrams until the next check: some that must arrive, and some that a policy or a security group forbids.
func (m *move) watch() {
	web, client, stranger := m.pods["web"], m.pods["client"], m.pods["stranger"]
	allowed := client.KeepSending(web, "10.16.0.10:98")
	forbidden := []func() int{
		stranger.KeepSending(web, "10.16.0.10:99"), m.pods["vault"].KeepSending(client, "10.16.0.11:99"),
		client.KeepSending(m.pods["vault"], "10.16.0.13:99"), m.pods["neighbour"].KeepSending(web, "10.16.0.10:97"),
	}
	m.endWatch = func() {
		m.t.Helper()
		for i, leaked := range forbidden {
			if count := leaked(); count > 0 {
				m.t.Fatalf("%d packets of the forbidden stream %d came through", count, i)
			}
		}
		if allowed() == 0 {
			m.t.Fatal("none of the allowed datagrams came through")
		}
	}
}

func (m *move) check(step string) {
	m.t.Helper()
	m.pods["client"].Hears("tcp 10.96.0.80:80", "web sees 10.16.0.11")
	m.pods["client"].Hears("tcp 10.16.0.13:80", "vault sees 10.16.0.11")
	m.pods["stranger"].Hears("tcp 10.16.0.11:80", "client sees 10.16.0.12")
	m.pods["stranger"].Hears("tcp 10.96.0.80:80", "silence")
	for name, stream := range m.streams {
		m.t.Logf("%s: the connection %s has waited for at most %v", step, name, stream().Round(time.Millisecond))
	}
	m.endWatch()
	m.watch()
}

// identities returns what must never change of the Pods.
func (m *move) identities() string {
	text := m.Kubectl(`get pods web client stranger vault neighbour -o 'jsonpath={range .items[*]}{.metadata.uid} {.status.podIP} ` +
		`{.metadata.annotations.ovn\.kubernetes\.io/mac_address} {.status.containerStatuses[0].containerID}{"\n"}{end}'`)
	return text + m.pods["web"].IP("link show eth0")
}

const (
	nbctl     = "ovn-nbctl --db=unix:/run/kiln/ovnnb_db.sock"
	portKeys  = "--bare --columns=_uuid,logical_port,tunnel_key,datapath,mac list Port_Binding "
	keptPorts = "web.default client.default node-two ovn-cluster-ovn-default ovn-default-ovn-cluster"
)

func newMove(t *testing.T) *move {
	m := &move{kubeOVN: newKubeOVN(t), streams: map[string]func() time.Duration{}}
	m.kubeconfig = m.Kubeconfig("laptop", "/O=system:masters/CN=laptop")
	m.guide = m.openGuide("kubeovn.md").With("helm install", "helm install --set "+noPinger)
	m.addPod("web", "one", "10.16.0.10", "").Serve(80)
	m.addPod("client", "two", "10.16.0.11", "").Serve(80)
	m.addPod("stranger", "two", "10.16.0.12", "")
	m.addPod("vault", "one", "10.16.0.13", "@security_groups: vault").Serve(80)
	m.addPod("neighbour", "one", "10.16.0.14", "")
	m.addIP("db-0.default", "ovn-default", "one", "10.16.0.2", "podName: db-0, namespace: default, podType: StatefulSet")
	m.Itself().Serve(80)

	m.addGroup("web.default", "web.default")
	m.nb("create Address_Set name=web.default.ingress.allow.IPv4.0 addresses=10.16.0.11 %s", vendor)
	m.addACL("web.default", "to-lport", 2000, "outport == @web.default && ip", "drop")
	m.addACL("web.default", "to-lport", 2001, "outport == @web.default && ip4.src == $web.default.ingress.allow.IPv4.0", "allow-related")
	m.addGroup("ovn.sg.kubeovn_deny_all", "vault.default")
	m.addACL("ovn.sg.kubeovn_deny_all", "to-lport", 2003, "outport == @ovn.sg.kubeovn_deny_all && ip", "drop")
	m.addACL("ovn.sg.kubeovn_deny_all", "from-lport", 2003, "inport == @ovn.sg.kubeovn_deny_all && ip", "drop")
	m.addGroup("ovn.sg.vault", "vault.default")
	m.addACL("ovn.sg.vault", "to-lport", 18483, "outport == @ovn.sg.vault && ip4.src == 10.16.0.11 && 80 <= tcp.dst <= 80", "allow-related")
	m.nb("--wait=hv sync")

	m.pods["client"].Hears("tcp 10.16.0.10:80", "web sees 10.16.0.11")
	m.streams["to a Pod"] = m.pods["client"].KeepConnected("tcp 10.16.0.10:80", "web sees 10.16.0.11")
	m.streams["to the outside"] = m.pods["stranger"].KeepConnected("tcp "+m.Address+":80", "control sees "+m.nodes["two"].Address)
	m.watch()
	return m
}

func TestAKubeOVNClusterMovesUnderTraffic(t *testing.T) {
	m := newMove(t)
	m.check("Kube-OVN")
	identities := m.identities()
	keys := m.nodes["one"].Stock("ovn-sbctl --db=unix:%s %s", m.nodes["one"].Path("run-openvswitch/ovnsb_db.sock"), portKeys+keptPorts)
	m.checkRefusals()
	m.checkLock()
	m.checkWayBack()

	t.Log("the command is killed while it replaces a Node's agent, and again past the point of no return")
	m.killAt("two: replacing ovs-ovn", func() { m.Await("get node two --show-labels", "kiln/migration=old-southbound") })
	m.run("--keep-way-back", 0, "paused, with ovs-ovn on 0 Nodes")
	m.check("kiln's agents")
	// The userspace datapath forgets its translations when Open vSwitch restarts, so this connection begins only now.
	m.streams["to a Service"] = m.pods["client"].KeepConnected("tcp 10.96.0.80:80", "web sees 10.16.0.11")
	m.killAt("two: replacing kube-ovn-cni", func() {})
	m.expectGatewayMAC()
	m.check("kiln's controller, and one host of each kind")
	m.run("--back", 1, "past the point of no return")
	m.guide.Follow("4. Move the rest")
	m.run("--back", 1, "the move is finished")
	m.run("--dry-run", 1, "the move is finished")
	m.check("kiln")
	m.guide.Follow("5. Finish")
	m.run("", 0, "the move is finished")
	m.check("the chart's usual values")
	fixture.ExpectText(t, m.Helm("get manifest kiln"), `"name":"subnets.kubeovn.io"`)
	if _, err := m.TryHelm("upgrade kiln CHART --reset-values"); err == nil || !strings.Contains(err.Error(), "keep that value") {
		t.Fatalf("an upgrade without the values of the move is not refused: %v", err)
	}

	if now := m.identities(); now != identities {
		t.Errorf("the Pods were:\n%s\nand are:\n%s", identities, now)
	}
	if now := m.Kubectl(m.InChartPod("central", "", "ovn-sbctl --db=unix:/run/kiln/ovnsb_db.sock "+portKeys+keptPorts)); now != keys {
		t.Errorf("the ports were:\n%s\nand are:\n%s", keys, now)
	}
	m.checkLeftovers()
	m.checkLifeAfter()
}

func TestAMoveOutlastsTheLossOfKilnsCopy(t *testing.T) {
	m := newMove(t)
	m.Apply(onlyClient)
	m.InstallChart("migrating=true", "central.southboundPort=6652", "central.raftPort=6653", "pinger.enabled=false")
	identities := m.identities()
	m.killAt("past the point of no return", func() {})
	cluster := m.recorded("raft-cluster")
	m.loseDisks(m.Kubectl("get pod -n kube-system kiln-central-0 -o jsonpath={.spec.nodeName}"))
	m.awaitNewCluster(cluster)
	m.run("", 0, "copying the databases again", "kiln has the cluster")
	m.check("kiln")
	m.expectGatewayMAC()
	if now := m.identities(); now != identities {
		t.Errorf("the Pods were:\n%s\nand are:\n%s", identities, now)
	}
}

func (m *move) checkRefusals() {
	m.run("--dry-run", 1, "kiln's chart: it is not installed")
	_, err := m.TryHelm("install kiln CHART")
	if err == nil || !strings.Contains(err.Error(), "Kube-OVN runs in this cluster") {
		m.t.Fatalf("the chart's usual values are not refused: %v", err)
	}
	m.guide.Follow("1. Install the chart beside Kube-OVN")

	m.t.Log("Kube-OVN enforces a policy whose object is missing, so kiln would open its Pod")
	before := m.Kubectl(oldSpecs) + m.nb("show")
	m.run("", 1, "neighbour.default to web.default: a ping would pass", `paths.ovsData must be "/var/lib/kiln-openvswitch"`)
	m.Apply(onlyClient)
	m.Helm("upgrade kiln CHART --reuse-values --set paths.ovsData=/var/lib/kiln-openvswitch")
	m.run("--dry-run", 1, "has an earlier paths.ovsData")
	m.Kubectl("delete pods -n kube-system -l app.kubernetes.io/component=ovs")
	fixture.ExpectText(m.t, m.guide.Follow("2. See what would happen"), "Nothing stops the move", "IP db-0.default", "port security",
		"the option ls_dnat_mod_dl_dst=true is dropped")
	text, err := m.command("--dry-run -o json").Output()
	m.lab.Check(err)
	var plan migrate.Plan
	m.lab.Check(json.Unmarshal(text, &plan))
	if plan.Adopted["Logical_Switch_Port"] != 9 || plan.Replaced["Load_Balancer"] != 1 || len(plan.Pods) != len(m.pods) {
		m.t.Errorf("the plan is %s", text)
	}
	after := m.Kubectl(oldSpecs) + m.nb("show")
	if after != before || strings.Contains(m.Kubectl("get nodes --show-labels"), "kiln/runs") || m.Kubectl(inForce) != "" {
		m.t.Errorf("something has changed without a move:\n%s\n%s", before, after)
	}
}

const (
	inForce  = "get subnet ovn-default -o jsonpath={.status.inForce}"
	oldSpecs = "get -n kube-system ds/ovs-ovn ds/kube-ovn-cni deploy/kube-ovn-controller -o jsonpath={.items[*].spec}"
)

// checkLock keeps a command waiting for a Pod of kiln's, which is made to be missing.
func (m *move) checkLock() {
	const selector = `patch ds -n kube-system kiln-ovs --type=merge -p '{"spec": {"template": {"spec": {"nodeSelector": {"a": %s}}}}}'`
	m.Kubectl(fmt.Sprintf(selector, `"b"`))
	m.Kubectl("wait -n kube-system --timeout=80s --for=delete pods -l app.kubernetes.io/component=ovs")
	first := m.command("")
	var out strings.Builder
	first.Stderr = &out
	m.lab.Check(first.Start())
	m.Await("get node two --show-labels", "kiln/runs-ovs-ovn")
	for _, flags := range []string{"", "--back"} {
		m.run(flags, 1, "another `kiln migrate` is running", fmt.Sprint("pid ", first.Process.Pid))
	}
	m.run("--dry-run", 0, "Nothing stops the move")

	m.t.Log("a command that loses its Lease stops, and one that ends leaves none")
	m.Kubectl("delete lease -n kube-system kiln-migrate")
	_ = first.Wait() // its words say more
	fixture.ExpectText(m.t, out.String(), "could not renew the Lease")
	m.Kubectl(fmt.Sprintf(selector, "null"))
	m.run("--back", 0, "Kube-OVN has the cluster again")
	fixture.AwaitText(m.lab, func() string { return m.Kubectl("get leases -n kube-system") }, "!kiln-migrate")
}

func (m *move) checkWayBack() {
	before := m.Kubectl(oldSpecs)
	m.guide.Follow("3. Move one Node")
	m.check("one Node with kiln's agent")
	m.t.Log("Kube-OVN still makes Pods there")
	m.addPod("late", "one", "10.16.0.15", "").Hears("tcp 10.16.0.11:80", "client sees 10.16.0.15")

	m.t.Log("the command is killed at the last moment from which there is a way back")
	m.killAt("leading the Nodes", func() { m.Await("get node one --show-labels", "kiln/migration=new-southbound") })
	m.check("kiln's databases")
	m.guide.Follow("Go back")
	m.check("Kube-OVN again")
	if after := m.Kubectl(oldSpecs); after != before || strings.Contains(m.Kubectl("get nodes --show-labels"), "kiln/runs") {
		m.t.Fatalf("Kube-OVN's workloads were:\n%s\nand are:\n%s", before, after)
	}
	m.nb("--wait=hv sync")
}

func (m *move) expectGatewayMAC() {
	ports := m.Kubectl(m.InChartPod("central", "", nbctl+" get Logical_Router_Port ovn-cluster-ovn-default mac"))
	if !strings.Contains(ports, lab.MACOf("ovn-default").String()) {
		m.t.Fatalf("the gateway's MAC has become %s", ports)
	}
}

func (m *move) checkLeftovers() {
	rows := m.Kubectl(m.InChartPod("central", "", `sh -c 'for t in Port_Group ACL Address_Set Load_Balancer Logical_Router_Policy `+
		`Logical_Switch_Port Logical_Router_Static_Route; do `+nbctl+` list $t; done'`))
	if strings.Contains(strings.ToLower(rows), "kubeovn") || strings.Contains(rows, "kube-ovn") {
		m.t.Errorf("rows of Kube-OVN's are left:\n%s", rows)
	}
	for name, h := range m.nodes {
		m.lab.Await(func() error {
			var sets []netlink.IPSetResult
			err := h.Do(func() (err error) { sets, err = netlink.IpsetListAll(); return err })
			rules := m.inHost(h, "", "iptables-nft-save")
			if err != nil || len(sets) != 1 || strings.Contains(strings.ToLower(rules), "ovn-") || !strings.Contains(rules, "operator") {
				return fmt.Errorf("%s has %d ipsets (%w), and these rules:\n%s", name, len(sets), err, rules)
			}
			return nil
		})
		m.awaitHealth("node", name)
	}
	m.awaitHealth("central", "")
}

func (m *move) checkLifeAfter() {
	m.t.Log("a new Pod does not get the address that is kept for another, and that one does")
	if address := m.startPod("fresh", "two"); address == "10.16.0.2" {
		m.t.Errorf("the reserved %s was given out", address)
	}
	m.reaches("fresh", m.startPod("db-0", "one"), "db-0")
	m.reaches("fresh", "10.16.0.2", "db-0")
	m.pods["stranger"].Hears("tcp "+m.Address+":80", "control sees "+m.nodes["two"].Address)

	m.t.Log("DEL finds an interface of Kube-OVN's, and only the IP object that was given to kiln goes")
	interfaces := func() string { return m.vsctl(m.nodes["one"], "find interface external_ids:pod_name=late") }
	if !strings.Contains(interfaces(), "iface-id-ver") {
		m.t.Errorf("the interface has not been taken over:\n%s", interfaces())
	}
	m.Kubectl("delete pod late db-0")
	m.lab.Await(func() error {
		ips := m.Kubectl("get ips -o name")
		if interfaces() != "" || strings.Contains(ips, "late.default") || !strings.Contains(ips, "db-0.default") {
			return fmt.Errorf("these are left:\n%s\n%s", interfaces(), ips)
		}
		return nil
	})
	m.Kubectl("delete ip db-0.default --timeout=40s")
}
