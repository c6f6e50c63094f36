package pods

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// probedPod serves HTTP on port 8080 from the moment that the test makes the file /go.
func probedPod(path, node, address, probe string) string {
	namespace, name, _ := strings.Cut(path, "/")
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, annotations: {ovn.kubernetes.io/ip_address: "%s"}},
  spec: {nodeName: %s, terminationGracePeriodSeconds: 0, automountServiceAccountToken: false, containers: [{
  name: main, image: "localhost/busybox:1", imagePullPolicy: Never, ports: [{name: http, containerPort: 8080}],
  command: [/busybox, sh, -c, "until [ -e /go ]; do /busybox sleep 0.2; done; exec /busybox httpd -f -p 8080 -h /"],
  readinessProbe: {%s, periodSeconds: 1, failureThreshold: 1}}]}}
`, name, namespace, address, node, probe)
}

func TestLivingInAVpc(t *testing.T) {
	lab.NeedKubernetes(t)
	lab.NeedCoreDNS(t)
	t.Parallel()
	l := lab.New(t)
	k := l.Kubernetes()
	k.Apply(l.Run(lab.Binary(), "manifests"))
	one := k.Node("one")
	// The kubelet needs some route for its probes. Nothing has this address.
	one.IP("route replace 10.1.0.0/16 via 198.51.100.250")
	one.StartKiln("--role=all", "--insecure", "--sb-listen=ptcp:6642",
		"--kubeconfig", k.Kubeconfig("central", "/O=kiln-controller/O=kiln-node/CN=one"),
		"--ovs-run-dir", one.Dir, "--encap-ip", one.TunnelIP, "--cni-bin-dir", one.Path("cni-bin"), "--cni-conf-dir", one.Path("cni-conf"))
	for name, network := range map[string]string{"red": "10.1.0.0/24", "blue": "10.1.0.0/24", "green": "10.16.0.0/16"} {
		k.Kubectl("create namespace " + name)
		k.Apply(fixture.Object("Vpc", name, "namespaces: ["+name+"]") +
			fixture.Object("Subnet", name+"-net", "default: true, cidrBlock: "+network+", vpc: "+name))
		k.Await("get serviceaccounts -n "+name, "default")
	}
	k.Await("get node one", " Ready")
	k.Apply(probedPod("red/web", "one", "10.1.0.5", "httpGet: {port: http, path: /red}") +
		probedPod("blue/web", "one", "10.1.0.5", "httpGet: {port: 8080, path: /blue}") +
		probedPod("red/db", "one", "10.1.0.6", "tcpSocket: {port: 8080}") +
		probedPod("green/web", "one", "10.16.9.9", "tcpSocket: {port: 8080}"))
	run := func(namespace, pod, command string) string {
		return fmt.Sprintf("exec -n %s %s -- /busybox sh -c '%s'", namespace, pod, command)
	}
	events := func(namespace string) string {
		return "get events -n " + namespace + " --field-selector reason=Unhealthy"
	}

	t.Log("each Pod's probe follows that Pod, whoever else has its address")
	k.Await(events("red"), "connection refused")
	k.Await(run("red", "web", ">/red; >/blue; >/go; echo done"), "done")
	k.Await(run("blue", "web", ">/red; >/go; echo done"), "done")
	k.Await("get pod -n red web", "1/1")
	k.Await(events("blue"), "statuscode: 404")
	fixture.ExpectText(t, k.Kubectl("get pod -n blue web")+k.Kubectl("get pod -n red db"), "web    0/1", "db     0/1")
	k.Await(run("blue", "web", ">/blue; echo done"), "done")
	k.Await(run("red", "db", ">/go; echo done"), "done")
	k.Await("get pod -n blue web", "1/1")
	k.Await("get pod -n red db", "1/1")
	k.Kubectl(run("red", "web", "/busybox rm /red"))
	k.Await("get pod -n red web", "0/1")

	t.Log("nothing else on the host gets in, and no tenant takes an address that the host needs")
	_, err := l.Try("", []string{"http_proxy="}, "nsenter", "--net="+one.Namespace.Path(), "busybox", "wget", "-O-",
		"10.1.0.5:8080/busybox")
	fixture.ExpectText(t, fmt.Sprint(err), "403 Forbidden")
	one.AwaitOutput("status", "this host needs that address for the Subnet ovn-default")

	t.Log("the cluster's names, from CoreDNS, whose address one of the Vpcs has too")
	two := l.Host("two").WithOVS()
	k.Apply(fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: two}, status: {addresses: [{type: InternalIP, address: %s}]}}",
		two.Address))
	two.StartKiln("--role=node", "--insecure", "--sb=tcp:"+one.Address+":6642", "--encap-ip", two.TunnelIP,
		"--kubeconfig", k.Kubeconfig("two", "/O=kiln-node/CN=two"),
		"--cni-bin-dir", two.Path("cni-bin"), "--cni-conf-dir", two.Path("cni-conf"))
	k.Apply(probedPod("kube-system/dns", "two", "10.16.9.9", "tcpSocket: {port: 53}") + `---
{apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system},
  spec: {clusterIP: 10.96.0.10, ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [10.16.9.9]}],
  metadata: {name: kube-dns, namespace: kube-system, labels: {kubernetes.io/service-name: kube-dns}},
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}]}
---
{apiVersion: v1, kind: Service, metadata: {name: db, namespace: red}, spec: {clusterIP: 10.96.0.66, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: vpc-dns-config, namespace: kube-system}, data: {coredns-vip: 10.96.0.3}}
` + fixture.Object("VpcDns", "red", "vpc: red, subnet: red-net, replicas: 2") + fixture.Object("VpcDns", "green", "vpc: green"))
	two.AwaitReady()
	two.Pod("kube-system/dns", "", "").StartCoreDNS(fmt.Sprintf(".:53 {\n kubernetes cluster.local {\n  kubeconfig %s\n }\n}\n",
		k.Path("admin.conf")))
	const lookUp = "/busybox timeout 2 /busybox nslookup -type=a db.red.svc.cluster.local. "
	k.Await(run("red", "db", lookUp+"10.96.0.10"), "10.96.0.66")
	k.Await(run("red", "db", lookUp+"10.96.0.3"), "10.96.0.66")
	k.Await(run("green", "web", lookUp+"10.96.0.10"), "10.96.0.66")
	k.Await("get vpc-dns red", "10.96.0.10,10.96.0.3")
	fixture.ExpectText(t, k.Kubectl(run("blue", "web", lookUp+"10.96.0.10 || echo no answer")), "no answer")

	t.Log("probes outlast a restart without the API server")
	k.APIServer.Kill()
	one.Agent.Kill()
	one.StartKiln()
	fixture.AwaitText(l, func() string {
		out, err := l.Try("", []string{"http_proxy="}, "nsenter", "--net="+one.Namespace.Path(), "busybox", "wget", "-S", "-O-",
			"10.1.0.5:8080/red")
		return fmt.Sprint(out, err)
	}, "404 Not Found")
}
