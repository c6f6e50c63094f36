package chart

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/client-go/rest"

	"kiln/agent/objects/kubernetes"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/ovsdb/trust"
)

func (c *cluster) tokenOf(component, node string) string {
	c.t.Helper()
	return c.Kubectl(c.InChartPod(component, node, "cat /var/run/secrets/kubernetes.io/serviceaccount/token"))
}

// asPod returns the flags with which kubectl has the token of a Pod of the chart, and nothing else.
func (c *cluster) asPod(component, node string) string {
	c.t.Helper()
	return fmt.Sprintf("--kubeconfig /dev/null --server https://%s:6443 --certificate-authority %s --token %s ",
		c.Address, c.Path("ca.crt"), c.tokenOf(component, node))
}

// A patcher sends bare patches with a Pod's token. kubectl would first read the object, which the Pod may not.
type patcher struct {
	c      *cluster
	client *kubernetes.Client
}

func (c *cluster) patcherOf(component, node string) patcher {
	c.t.Helper()
	client, err := kubernetes.NewClient(&rest.Config{
		Host: "https://" + c.Address + ":6443", BearerToken: c.tokenOf(component, node),
		TLSClientConfig: rest.TLSClientConfig{CAFile: c.Path("ca.crt")},
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil },
		Dial: func(_ context.Context, network, address string) (conn net.Conn, _ error) {
			err := c.Do(func() (err error) {
				conn, err = net.Dial(network, address)
				return err
			})
			return conn, err
		},
	})
	c.lab.Check(err)
	return patcher{c: c, client: client}
}

// expect wants a patch to be refused with some text, or without one to be taken.
func (p patcher) expect(object, patch, refusal string) {
	p.c.t.Helper()
	err := p.client.Patch(p.c.t.Context(), "/api/v1/"+object, jsontext.Value(patch), nil)
	if (err == nil) != (refusal == "") || !strings.Contains(fmt.Sprint(err), refusal) {
		p.c.t.Errorf("%s, with %s: expected the refusal %q, got %v", object, patch, refusal, err)
	}
}

func annotation(key, value string) string {
	return fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, key, value)
}

func TestAPodHasOnlyTheRightsOfItsRole(t *testing.T) {
	const near, far = "namespaces/default/pods/near", "namespaces/default/pods/far"
	const deadline = `{"spec": {"activeDeadlineSeconds": 1000}}`
	inBothModes(t, func(t *testing.T, mode string) {
		c := newCluster(t, "one", "two")
		c.InstallChart("mode=" + mode)
		c.startPod("near", "one")
		c.startPod("far", "two")
		node := c.patcherOf("node", "one")
		node.expect("nodes/one", annotation("kiln/silent", "two"), "")
		node.expect("nodes/two", annotation("kiln/silent", "one"), "only its own Node")
		node.expect("nodes/one", annotation("ovn.kubernetes.io/ip_address", "100.64.0.99"), "only those that a host reports")
		node.expect("nodes/one", annotation("ovn.kubernetes.io/chassis", "two"), "only the name of its Node")
		node.expect("nodes/one", `{"metadata": {"labels": {"openstack.c5c3.io/gateway": "true"}}}`, "changes no label")
		node.expect("nodes/one", `{"spec": {"unschedulable": true}}`, "does not change the spec")
		node.expect("nodes/one/status", annotation("kiln/silent", "one"), "forbidden")
		node.expect("namespaces/kube-system/configmaps/kiln-cluster", `{"data": {"ca.crt": ""}}`, "forbidden")
		c.refuses(c.asPod("node", "one")+"get secret -n kube-system kiln-authority", "Forbidden")
		if mode == "zones" {
			node.expect(near, annotation("note", "x"), "")
			node.expect(far, annotation("note", "x"), "only its own Node")
			node.expect(near, deadline, "does not change the spec")
		} else {
			node.expect(near, annotation("note", "x"), "forbidden")
		}

		component := map[string]string{"central": "central", "zones": "manager"}[mode]
		central := c.patcherOf(component, "")
		central.expect(far, annotation("note", "x"), "")
		central.expect(far, deadline, "does not change the spec")
		central.expect(far, `{"metadata": {"labels": {"app": "other"}}}`, "no label but its own")
		c.refuses(c.asPod(component, "")+"get secrets -n kube-system", "Forbidden")

		const kubelet = "--as system:node:one --as-group system:nodes "
		c.Kubectl(kubelet + "annotate node one note=x")
		c.refuses(kubelet+"annotate --overwrite node one ovn.kubernetes.io/chassis=two", "only the name of its Node")
	})
}

func (c *cluster) askForCertificate(as, name, chassis string) {
	c.t.Helper()
	key, err := trust.NewKey()
	c.lab.Check(err)
	raw, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: chassis}}, key)
	c.lab.Check(err)
	request := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: raw}))
	_, err = c.TryKubectl(fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: %s},
 spec: {signerName: kiln.io/chassis, usages: [client auth], request: %q}}`, name, request), as+"create --validate=false -f -")
	c.lab.Check(err)
}

func TestACertificateIsForOneNodeWhileThatExists(t *testing.T) {
	c := newCluster(t, "one", "two")
	c.placeCentrals("one")
	c.InstallChart("central.nodeSelector.db=xtrue", noPinger)
	node := c.asPod("node", "two")
	c.askForCertificate(node, "own", "two")
	c.Await("get csr own", "Approved,Issued")
	for name, chassis := range map[string]string{"other": "one", "member": "central_one"} {
		c.askForCertificate(node, name, chassis)
		c.Await("get csr "+name, "Denied")
	}
	c.askForCertificate("", "admin", "two")
	c.Await("get csr admin -o yaml", "only kiln's node Pods")

	t.Log("a new authority")
	finish := c.traffic()
	former := c.recorded(`ca\.crt`)
	c.Kubectl(`patch secret -n kube-system kiln-authority -p {"data":null}`)
	fixture.AwaitText(c.lab, func() string { return c.recorded(`ca\.crt`) }, "!"+former)
	c.Await(c.InChartPod("node", "two", "cat /var/lib/kiln/pod/ca.crt"), c.recorded(`ca\.crt`))
	finish()
	c.reaches("client", c.startPod("late", "two"), "late")
	c.awaitHealth("node", "one")

	t.Log("the certificate of a deleted Node")
	two := c.nodes["two"]
	c.lab.Run("cp", "-r", two.Path("var-lib/kiln/pod"), two.Path("kept"))
	listDatabases := func() string {
		out, err := c.lab.Try("", nil, "nsenter", "--net="+two.Namespace.Path(), lab.StockProgram("ovsdb-client"), "--timeout=3",
			"-p", two.Path("kept/host.key"), "-c", two.Path("kept/host.crt"), "-C", two.Path("kept/ca.crt"),
			"list-dbs", "ssl:"+c.nodes["one"].Address+":6642")
		return fmt.Sprint(out, err)
	}
	fixture.AwaitText(c.lab, listDatabases, "OVN_Southbound")
	c.Kubectl("delete node two")
	fixture.AwaitText(c.lab, listDatabases, "!OVN_Southbound")

	t.Log("the Node comes back, as its kubelet is started again")
	two.RestartKubelet()
	c.Await("get node two", " Ready")
	c.Kubectl("wait -n kube-system --timeout=80s --for=condition=Ready pods -l app.kubernetes.io/component=node")
	c.reaches("client", c.startPod("back", "one"), "back")
	fixture.ExpectText(t, listDatabases(), "exit status")
}
