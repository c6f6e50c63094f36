package pods

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestADamagedManifestOpensNothing(t *testing.T) { fixture.InBothModes(t, checkDamagedManifests) }

func checkDamagedManifests(t *testing.T, l *lab.Lab) {
	const policy = "podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]"
	whole := fixture.Object("NetworkPolicy", "web", policy)
	h := l.Cluster(whole, "solo")[0]
	web, friend, stranger := h.Pod("default/web", "web", ""), h.Pod("default/friend", "friend", ""),
		h.Pod("default/stranger", "stranger", "")
	home := cmp.Or(l.Store, h)
	awaitLog := func(text string) {
		t.Helper()
		l.Await(func() error {
			if log := cmp.Or(l.Manager, h.Agent).Log(); !strings.Contains(log, text) {
				return fmt.Errorf("the log lacks %q:\n%s", text, log)
			}
			return nil
		})
	}
	restart := func() {
		if l.HasZones {
			l.Manager.Stop()
			l.StartManager()
		}
		h.Agent.Stop()
		h.StartKiln()
		h.AwaitReady()
	}
	isInForce := func() {
		t.Helper()
		friend.Reaches(web)
		stranger.Reaches(friend)
		stranger.CannotReach(web)
	}
	isInForce()

	h.Publish(strings.Replace(whole, "matchLabels: {app: friend}", "matchLabel: {app: friend}", 1))
	h.AwaitOutput("get networkpolicies", "podSelector.matchLabel: there is no such field")
	isInForce()

	home.Write(lab.ManifestFile, "")
	awaitLog("it is empty, so what it declared before stays")
	restart()
	isInForce()

	t.Log("a new policy with a typo closes its subjects, until its file is deleted")
	typo := home.Write("manifests/new.yaml",
		fixture.Object("NetworkPolicy", "new", "podSelector: {matchLabels: {app: friend}}, ingress: [{form: []}]"))
	h.AwaitOutput("get networkpolicy new", "its subjects are closed")
	h.Pod("default/later", "stranger", "").Reaches(stranger)
	stranger.CannotReach(friend)
	l.Check(os.Remove(typo))
	isInForce()
	l.Check(os.Remove(home.Path(lab.ManifestFile)))
	stranger.Reaches(web)
	awaitLog("file=network.yaml")
}

func TestOneObjectOrKindInKubernetesStopsNoOther(t *testing.T) {
	lab.NeedKubernetes(t)
	l := lab.New(t)
	k := l.Kubernetes()
	definitions := l.Run(lab.Binary(), "manifests")
	k.Apply(definitions)
	h := l.Host("central")
	flags := []string{"--role=db,controller", "--kubeconfig", k.Kubeconfig("central", "/O=kiln-controller/CN=central")}
	h.StartKiln(flags...)
	slice := func(name, port string) string {
		return "---\n{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: " + name +
			", labels: {kubernetes.io/service-name: " + name + "}},\n" +
			" addressType: IPv4, endpoints: [{addresses: [10.16.0.9]}], ports: [{port: " + port + "}]}\n"
	}
	awaitRows := func(table, text string) {
		t.Helper()
		l.Await(func() error {
			out, err := h.TryStock("ovn-nbctl --timeout=5 --db=unix:%s list %s", h.Path("ovnnb_db.sock"), table)
			if err == nil && !strings.Contains(out, text) {
				err = fmt.Errorf("%s lacks %q:\n%s", table, text, out)
			}
			return err
		})
	}
	h.AwaitReady()
	k.Apply(fixture.Pod("old", "none", "") + slice("bad", "80800") + fixture.Object("Service", "good",
		"ports: [{port: 80}]") + slice("good", "8080") +
		fixture.Object("NetworkPolicy", "closed", "podSelector: {}") + fixture.Object("Subnet", "typo",
		"cidrBlock: 10.1.0.0/24, privat: true") +
		fixture.Object("Subnet", "nested", "cidrBlock: 10.2.0.0/24, namespaceSelectors: [{matchLabel: {a: b}}]"))
	h.AwaitOutput("status", `EndpointSlice "default/bad": ports[0].port`)
	k.Await("get subnet typo -o yaml", "spec.privat: there is no such field")
	k.Await("get subnet nested -o yaml", "spec.namespaceSelectors[0].matchLabel")
	awaitRows("Load_Balancer", "10.16.0.9:8080")
	awaitRows("ACL", "NetworkPolicy/default/closed")

	t.Log("a restart without the right to list policies, and with another pod-cidr")
	h.Agent.Stop()
	k.Apply(strings.ReplaceAll(definitions, "- networkpolicies\n", "- nothing\n"))
	k.Await("auth can-i list networkpolicies --as central --as-group kiln-controller", "no")
	h.StartKiln(append(flags, "--pod-cidr=10.17.0.0/16")...)
	h.AwaitOutput("status", "the kind NetworkPolicy: it cannot be listed")
	h.AwaitOutput("status", "pod-cidr: 10.17.0.0/16 is not in force")
	k.Apply(fixture.Pod("new", "none", "") + slice("good", "8081"))
	awaitRows("Load_Balancer", "10.16.0.9:8081")
	k.Await("get pod new -o yaml", "KindUnknown")
	awaitRows("ACL", "NetworkPolicy/default/closed")
	k.Apply(definitions)
	k.Await("get ips", "new.default")
}
