package operations

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"kiln/agent/diagnose"
	"kiln/agent/objects"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// awaitReady waits until an object's Ready is true, or with a reason until it is false and has some text.
func awaitReady(l *lab.Lab, h *lab.Host, object string, reason objects.Reason, text string) {
	l.Await(func() error {
		var found struct{ Status objects.Report }
		out, err := h.TryKiln("get " + object + " -o json")
		if err == nil {
			err = json.Unmarshal([]byte(out), &found)
		}
		ready := found.Status.Conditions.Get(objects.ConditionReady)
		if err == nil && (ready.Status == "" || ready.Reason != reason || !strings.Contains(ready.Message, text)) {
			err = fmt.Errorf("%s: expected the reason %q and %q, and found %+v", object, reason, text, ready)
		}
		return err
	})
}

// fillEgressTables has Open vSwitch refuse every further flow of the logical egress pipeline.
func fillEgressTables(h *lab.Host) (undo func()) {
	const first, last = 45, 63
	var tables []string
	for table := first; table <= last; table++ {
		tables = append(tables, fmt.Sprint(table, "=@full"))
	}
	h.Stock("ovs-vsctl -- --id=@full create Flow_Table flow_limit=1 overflow_policy=refuse -- set Bridge br-int flow_tables=%s",
		strings.Join(tables, ","))
	return func() { h.Stock("ovs-vsctl clear Bridge br-int flow_tables") }
}

func admitting(name, app string, port int) string {
	return fixture.Object("NetworkPolicy", "ns/"+name,
		fmt.Sprintf("podSelector: {matchLabels: {app: %s}}, ingress: [{ports: [{port: %d}]}]", app, port))
}

func TestReadyMeansInForceOnEveryHost(t *testing.T) {
	fixture.InBothModes(t, func(t *testing.T, l *lab.Lab) {
		manifest := fixture.Object("Service", "ns/web", "clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]") +
			admitting("first",
				"web", 80)
		hosts := l.Cluster(manifest, "a", "b", "c")
		a, b, central := hosts[0], hosts[1], hosts[2]
		if l.HasZones {
			central = l.Store
		}
		client, web := a.Pod("ns/client", "client", ""), b.Pod("ns/web", "web", "")
		web.Serve(80)
		web.Serve(81)
		answer := "web sees " + client.IPs()[0].String()
		client.Hears("tcp 10.96.0.1:80", answer)
		fixture.AwaitHealth(l, central)

		t.Log("one host's switch refuses the flows of a policy")
		undo := fillEgressTables(b)
		fixture.Publish(hosts, manifest+admitting("second", "web", 81))
		awaitReady(l, a, "networkpolicy second", objects.ReasonHostFault, "Open vSwitch refuses it")
		awaitReady(l, a, "networkpolicy first", "", "")
		client.Hears(fixture.At(web.IPs()[0], 81), "silence")
		fixture.AwaitDiagnosis(l, central, true, `FAULT: NetworkPolicy "ns/second": not in force on the host b`,
			"Open vSwitch refuses it.*\n  found on: b\n")
		_, err := b.TryKiln("status --check")
		fixture.ExpectText(t, fmt.Sprint(err), "exit status 1")
		a.Kiln("status --wait")
		undo()
		awaitReady(l, a, "networkpolicy second", "", "")
		client.Hears(fixture.At(web.IPs()[0], 81), answer)

		t.Log("its kiln hangs while objects are made")
		b.Agent.Signal(syscall.SIGSTOP)
		central.Kiln("apply -f " + central.Write("late.yaml", admitting("late", "web", 82)+admitting("elsewhere", "client", 82)))
		const late, elsewhere = "networkpolicy late", "networkpolicy elsewhere"
		awaitReady(l, a, late, objects.ReasonHostNotReady, "not in force on the host b: it does not answer")
		awaitReady(l, a, "node b", objects.ReasonHostNotReady, "it does not answer")
		awaitReady(l, a, elsewhere, "", "")
		client.Hears("tcp 10.96.0.1:80", answer)
		b.Agent.Signal(syscall.SIGCONT)
		awaitReady(l, a, late, "", "")
		fixture.AwaitHealth(l, central)
	})
}

func TestDiagnoseHearsRolesThatAreNoChassis(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db, northd, controller, worker := l.Host("db"), l.Host("northd"), l.Host("controller"), l.Host("worker").WithOVS()
	remotes := []string{"--nb=tcp:" + db.Address + ":6641", "--sb=tcp:" + db.Address + ":6642"}
	db.StartKiln("--role=db", "--insecure", "--nb-listen=ptcp:6641", "--sb-listen=ptcp:6642")
	northd.StartKiln(append(remotes, "--role=northd")...)
	controller.Write(lab.ManifestFile, admitting("first", "web", 80))
	controller.StartKiln(append(remotes, "--role=controller", "--manifests", controller.Path("manifests"))...)
	worker.StartKiln("--role=node", remotes[1], "--encap-ip", worker.TunnelIP)
	worker.AwaitReady()
	worker.Pod("ns/web", "web", "")
	fixture.AwaitHealth(l, db)

	t.Log("a notice is a warning")
	controller.Write("manifests/more.yaml", fixture.Object("Subnet", "more", "cidrBlock: 10.1.0.0/24, u2oFeatures: {later: true}"))
	fixture.AwaitDiagnosis(l, db, false, `warning: Subnet "more": not implemented`)
	fixture.ExpectText(t, controller.Kiln("status --check"), "Problems of controller: notices")
	fixture.AwaitMetric(l, controller, `kiln_role_notices\{role="controller"\} 1`)
	fixture.AwaitMetric(l, controller, `kiln_role_faults\{role="controller"\} 0`)

	t.Log("faults of northd and of the controller, which run elsewhere")
	controller.Write("manifests/broken.yaml", "{")
	db.Stock("ovn-nbctl ls-add blue -- acl-add blue to-lport 1 tcp.dst=={80 drop")
	fixture.AwaitDiagnosis(l, db, true, "FAULT: .*broken.yaml.*\n  found on: controller", "FAULT: ACL .*\n  found on: northd",
		"(?s)FAULT.*warning")

	t.Log("northd stops while an object is made")
	northd.Agent.Kill()
	controller.Write("manifests/late.yaml", admitting("late", "web", 81))
	awaitReady(l, db, "networkpolicy late", objects.ReasonHostNotReady, "not in force in northd: none is at work")
	northd.StartKiln()
	awaitReady(l, db, "networkpolicy late", "", "")

	t.Log("the host's ovs-vswitchd hangs while it is edited")
	worker.VSwitchd.Signal(syscall.SIGSTOP)
	controller.Write("manifests/late.yaml", admitting("late", "web", 83))
	awaitReady(l, db, "networkpolicy late", objects.ReasonHostNotReady, "ovs-vswitchd")
	worker.VSwitchd.Signal(syscall.SIGCONT)
	awaitReady(l, db, "networkpolicy late", "", "")

	t.Log("the only host stops, so none can say so, and is then removed")
	worker.Agent.Kill()
	controller.Write("manifests/late.yaml", admitting("late", "web", 82))
	awaitReady(l, db, "networkpolicy late", objects.ReasonHostNotReady, "not in force on the host worker: it does not answer")
	db.Kiln("chassis delete worker")
	awaitReady(l, db, "networkpolicy late", "", "")

	controller.Agent.Kill()
	l.Await(func() error {
		var report diagnose.Report
		out, _ := db.TryKiln("diagnose -o json")
		err := json.Unmarshal([]byte(out), &report)
		if err == nil && !report.Has(diagnose.Readiness) {
			err = fmt.Errorf("the controller is not missed:\n%s", out)
		}
		return err
	})
}
