package operations

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/ovsdb/trust"
)

func TestTheExamplesHaveNoProblemOnOneHostAndOnThreeWithTLS(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	pki := l.Dir + "/pki"
	l.Run(lab.Binary(), "pki", "init", "--dir", pki)
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "--central", "a")
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "w1", "w2")
	a := l.Host("a").WithOVS()
	for _, file := range fixture.Must(filepath.Glob("../../../config/examples/manifests/*.yaml")) {
		a.Write("manifests/"+filepath.Base(file), string(fixture.Must(os.ReadFile(file))))
	}
	a.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "a"), "--role=all", "--encap-ip", a.TunnelIP, "--sb-listen=pssl:6642", "--manifests",
		a.Path("manifests"))...)
	a.AwaitReady()
	a.Attach("blue", "blue")
	fixture.AwaitHealth(l, a)

	workers := []*lab.Host{l.Host("w1").WithOVS(), l.Host("w2").WithOVS()}
	for _, h := range workers {
		h.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, h.Name), "--role=node", "--encap-ip", h.TunnelIP,
			"--sb=ssl:"+a.Address+":6642")...)
	}
	for _, h := range workers {
		h.AwaitReady()
	}
	workers[0].Pod("default/front", "front", "").Reaches(workers[1].Pod("default/store", "store", ""))
	fixture.AwaitHealth(l, a)
	fixture.AwaitDiagnosis(l, workers[0], false, "not everything could be checked", "Not checked: other nodes")
}

// kubeDNS is what kubeadm makes, with the slice that Kubernetes has for it before any Pod runs.
const kubeDNS = `{apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system, annotations: ` +
	`{prometheus.io/port: "9153"}},
  spec: {clusterIP: 10.96.0.10, selector: {k8s-app: kube-dns},
    ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}, {name: metrics, port: 9153}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: null, ports: null,
  metadata: {name: kube-dns-x, namespace: kube-system, labels: {kubernetes.io/service-name: kube-dns}}}
---
{apiVersion: v1, kind: Node, metadata: {name: one}}`

func TestKubernetesOwnObjectsAreNoProblem(t *testing.T) {
	lab.NeedKubernetes(t)
	t.Parallel()
	l := lab.New(t)
	k := l.Kubernetes()
	k.Apply(l.Run(lab.Binary(), "manifests"))
	k.Apply(kubeDNS)
	one := l.Server("one")
	one.Setup(fmt.Sprintf("init --address %s --kubeconfig %s --cni-bin-dir %s --cni-conf-dir %s", one.TunnelIP,
		k.Kubeconfig("central", "/O=kiln-controller/O=kiln-node/CN=one"), one.Path("cni-bin"), one.Path("cni-conf")))
	k.Kubectl("auth can-i create tunnelencryptions --as one --as-group kiln-controller")
	awaitReady(l, one, "service kube-dns", "", "")
	awaitReady(l, one, "service kubernetes", "", "")
	fixture.AwaitHealth(l, one)

	t.Log("a host's fault reaches the object's status there too")
	k.Apply(fixture.Pod("web", "one", ""))
	one.Pod("default/web", "", "")
	fillEgressTables(one)
	k.Apply(fixture.Object("NetworkPolicy", "default/web", "podSelector: {}, ingress: [{ports: [{port: 81}]}]"))
	k.Await("get networkpolicy web -o jsonpath={.metadata.annotations}", "not in force on the host one")

	t.Log("a worker joins with a kubeconfig of its own, and leaves its Node to Kubernetes")
	k.Apply("{apiVersion: v1, kind: Node, metadata: {name: two}}")
	two := l.Server("two")
	two.Setup(fmt.Sprintf("join --kubeconfig %s --cni-bin-dir %s --cni-conf-dir %s %s", k.Kubeconfig("worker", "/O=kiln-node/CN=two"),
		two.Path("cni-bin"), two.Path("cni-conf"), one.Kiln("token create")))
	one.AwaitOutput("chassis list", "\ntwo ")
	two.Setup("leave")
	expectText(t, one.Kiln("chassis list")+fmt.Sprint(filesOf(two, "cni-conf")), "!two", "!conflist")
	k.Kubectl("get node two")
}
