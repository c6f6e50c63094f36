package pods

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// A kubeSite is a real API server, and hosts whose Nodes, Pods and EndpointSlices are made by hand.
type kubeSite struct {
	*testing.T
	lab               *lab.Lab
	k                 *lab.Kubernetes
	one, two          *lab.Host
	central, outside  *lab.Host
	client, near, far *lab.Workload
}

// It runs alone: it lets none of a thousand connections wait, and beside other labs they may.
func TestWhatKubernetesSaysArrives(t *testing.T) {
	lab.NeedKubernetes(t)
	l := lab.New(t)
	s := &kubeSite{T: t, lab: l, k: l.Kubernetes()}
	s.one, s.two, s.central, s.outside = l.Host("one").WithOVS(), l.Host("two").WithOVS(), l.Host("central"), l.Host("outside")
	s.k.Apply(l.Run(lab.Binary(), "manifests"))
	s.central.StartKiln("--role=db,northd,controller", "--insecure", "--sb-listen=ptcp:6642",
		"--kubeconfig", s.k.Kubeconfig("central", "/O=kiln-controller/CN=central"))
	s.checkAMarkedNodeIsCleared()
	s.client, s.near, s.far = s.start(s.one, "client", ""), s.start(s.one, "near", ""), s.start(s.two, "far", "")
	s.near.Serve(8080)
	s.far.Serve(8080)
	s.k.Kubectl("create role tenant --verb=* --resource=pods,services")
	s.k.Kubectl("create rolebinding tenant --role=tenant --user=tenant")
	s.checkStagingAndAnAssertion()
	s.checkFieldsOfServices()
	s.checkATenantForgesNoField()
	s.checkAReplacedServiceServesOn()
	s.checkAServiceFollowsItsPodsVpc()
	s.checkASecurityGroup()
	s.checkPublicAddresses()
	s.checkAVirtualMachine()
	s.checkADefaultNetwork()
	s.checkAStaticPodOutlastsItsMirror(s.two, s.central)
	s.checkARenewedKubeconfig()
	s.checkUpstreamsDefinitionInEitherOrder()
}

func (s *kubeSite) start(h *lab.Host, name, annotations string) *lab.Workload {
	s.k.Apply(fixture.Pod(name, h.Name, annotations))
	return h.Pod("default/"+name, "", "")
}

func sighting(server, client *lab.Workload) string {
	return server.Name + " sees " + client.IPs()[0].String()
}

const externalIP = "203.0.113.2"

func (s *kubeSite) checkAMarkedNodeIsCleared() {
	s.Log("a Node that is marked NetworkUnavailable is cleared once kiln serves there")
	for h, more := range map[*lab.Host]string{s.one: "", s.two: ", {type: ExternalIP, address: " + externalIP + "}"} {
		s.k.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {addresses: [{type: InternalIP, address: %s}%s],
  conditions: [{type: NetworkUnavailable, status: "True"}, {type: Other, status: "True"}]}}`, h.Name, h.Address, more))
	}
	s.k.Kubectl("create clusterrolebinding expiring --clusterrole=kiln-node --group=expiring")
	run := func(h *lab.Host, group string) {
		h.StartKiln("--role=node", "--insecure", "--sb=tcp:"+s.central.Address+":6642", "--encap-ip", h.TunnelIP,
			"--kubeconfig", s.k.Kubeconfig(h.Name, "/O="+group+"/CN="+h.Name),
			"--cni-bin-dir", h.Path("cni-bin"), "--cni-conf-dir", h.Path("cni-conf"))
		h.AwaitReady()
	}
	const conditions = " -o 'jsonpath={range .status.conditions[*]}{.type}={.status} {end}'"
	run(s.one, "kiln-node")
	s.k.Await("get node one"+conditions, "NetworkUnavailable=False")
	s.k.Await("get node two -o yaml", "ovn.kubernetes.io/allocated")
	fixture.ExpectText(s, s.k.Kubectl("get node two"+conditions), "NetworkUnavailable=True")
	run(s.two, "expiring")
	s.k.Await("get node two"+conditions, "NetworkUnavailable=False")
	fixture.ExpectText(s, s.k.Kubectl("get node two"+conditions), "Other=True")
	s.k.Await("auth can-i patch nodes --subresource=status --as=one --as-group=kiln-node", "no")
}

func kubeService(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

func kubeSlice(service string, endpoints ...string) string {
	return fmt.Sprintf(`---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, labels: {kubernetes.io/service-name: %[1]s}},
  addressType: IPv4, ports: [{port: 8080}], endpoints: [%s]}
`, service, strings.Join(endpoints, ", "))
}

func kubeEndpoint(w *lab.Workload, node, hints string) string {
	return fmt.Sprintf("{addresses: [%v], nodeName: %s, hints: {%s}}", w.IPs()[0], node, hints)
}

var replacedService = kubeService("far", "type: NodePort, clusterIP: 10.96.0.80, ports: [{port: 80, nodePort: 30080}]")

func (s *kubeSite) checkFieldsOfServices() {
	s.Log("a Node's ExternalIP, and a hostPort")
	near, far := sighting(s.near, s.client), sighting(s.far, s.client)
	s.k.Apply(replacedService + kubeSlice("far", kubeEndpoint(s.far, "two", "")))
	s.client.Hears("tcp "+externalIP+":30080", far)
	s.client.Hears("tcp "+externalIP+":8099", far)
	s.outside.Itself().Hears("tcp "+s.two.Address+":8099", "far sees "+s.outside.Address)

	s.Log("hints")
	both := func(nearHints, farHints string) {
		s.k.Apply(kubeSlice("both", kubeEndpoint(s.near, "one", nearHints), kubeEndpoint(s.far, "two", farHints)))
	}
	s.k.Apply(kubeService("both", "type: LoadBalancer, clusterIP: 10.96.0.81, ports: [{port: 80}]"))
	s.k.Kubectl("label node one topology.kubernetes.io/zone=east")
	both("", "")
	s.client.Hears("tcp 10.96.0.81:80", near, far)
	both("forZones: [{name: west}]", "forZones: [{name: east}]")
	s.client.Hears("tcp 10.96.0.81:80", far)
	both("forNodes: [{name: one}]", "forNodes: [{name: two}]")
	s.client.Hears("tcp 10.96.0.81:80", near)
	both("", "")

	s.Log("ipMode")
	const balancer = "203.0.113.80"
	s.outside.IP("addr add " + balancer + "/32 dev lo")
	s.outside.Itself().Serve(80)
	s.one.IP("route add " + balancer + " via " + s.outside.Address)
	const status = `patch service both --subresource=status --type=merge
		-p '{"status": {"loadBalancer": {"ingress": [{"ip": %q, "ipMode": %q}]}}}'`
	s.k.Kubectl(fmt.Sprintf(status, balancer, "VIP"))
	s.client.Hears("tcp "+balancer+":80", near, far)
	s.k.Kubectl(fmt.Sprintf(status, balancer, "Proxy"))
	s.client.Hears("tcp "+balancer+":80", "outside sees "+s.one.Address)

	s.Log("another proxy's Service")
	s.outside.Itself().Hears("tcp "+s.one.Address+":30080", "far sees "+s.outside.Address)
	s.k.Kubectl("label service far service.kubernetes.io/service-proxy-name=other")
	s.outside.Itself().Hears("tcp "+s.one.Address+":30080", "refused")
	s.client.Hears("tcp "+s.one.Address+":30080", "refused")
	s.k.Kubectl("label service far service.kubernetes.io/service-proxy-name-")
	s.client.Hears("tcp "+s.one.Address+":30080", far)
}

func (s *kubeSite) checkATenantForgesNoField() {
	s.Log("a tenant cannot write the annotations that stand for those fields")
	const as, forged = "--as=tenant annotate ", "kiln/addresses=203.0.113.80 kiln/external-addresses=203.0.113.80 seen=marker"
	s.k.Kubectl(as + "service both " + forged)
	s.k.Kubectl(as + `pod near 'kiln/host-ports=[{"hostPort": 8098, "containerPort": 8080}]' ` + forged)
	for _, h := range []*lab.Host{s.central, s.one} {
		for _, object := range []string{"service both", "pod near"} {
			fixture.AwaitText(s.lab, func() string { return h.Kiln("get " + object + " -o yaml") }, "marker", "!203.0.113.80", "!hostPort")
		}
	}
	s.client.Hears("tcp 203.0.113.80:80", "outside sees "+s.one.Address)
	s.outside.Itself().Hears("tcp "+s.one.Address+":8098", "refused")
	_, err := s.k.TryKubectl("", as+"node one kiln/static-pods=[]")
	fixture.ExpectText(s, fmt.Sprint(err), "Forbidden")
}

func (s *kubeSite) checkAReplacedServiceServesOn() {
	// Each Node has its own client, as the backend cannot tell one client's port by two Nodes apart.
	clients := map[*lab.Host]*lab.Host{s.one: s.outside, s.two: s.central}
	ask := func() {
		for h, client := range clients {
			if got := client.Itself().Ask("tcp " + h.Address + ":30080"); got != "far sees "+client.Address {
				s.Fatalf("the node port on %s answers %q", h.Name, got)
			}
		}
		if got := s.client.Ask("tcp 10.96.0.80:80"); got != sighting(s.far, s.client) {
			s.Fatalf("the cluster address answers %q", got)
		}
	}
	replace := func() {
		s.k.Await("get service far -o yaml", "kiln/status")
		done := make(chan error, 1)
		go func() {
			_, err := s.k.TryKubectl(replacedService, "replace -f -")
			done <- err
		}()
		for len(done) == 0 {
			ask()
		}
		s.lab.Check(<-done)
		for range 20 {
			ask()
		}
	}
	s.Log("a Service that is replaced loses no connection")
	for h, client := range clients {
		client.Itself().Hears("tcp "+h.Address+":30080", "far sees "+client.Address)
	}
	for range 3 {
		replace()
	}
	s.Log("nor while the controller is down")
	s.k.Await("get service far -o yaml", "kiln/status")
	s.central.Agent.Kill()
	replace()
	for _, h := range []*lab.Host{s.one, s.two} {
		fixture.AwaitText(s.lab, func() string { return h.Kiln("get service far -o yaml") }, "30080", "!Ready")
	}
	ask()
	s.two.Agent.Kill()
	s.two.StartKiln()
	s.two.AwaitOutput("get service far -o yaml", "30080")
	ask()
	s.central.StartKiln()
	s.two.AwaitReady()
	s.k.Await("get service far -o yaml", "kiln/status")
	ask()
}

func (s *kubeSite) checkAServiceFollowsItsPodsVpc() {
	s.Log("a Service serves the Vpc of its Pods, and not whoever has their address in another")
	s.k.Apply(fixture.Object("Vpc", "red", "") + fixture.Object("Subnet", "red-net", "vpc: red, cidrBlock: 10.16.0.0/16"))
	const red = "ovn.kubernetes.io/logical_switch: red-net, ovn.kubernetes.io/ip_address: "
	twin, client := s.start(s.two, "twin", red+s.far.IPs()[0].String()), s.start(s.one, "red-client", red+"10.16.7.7")
	twin.Serve(8080)
	// The slice is as Kubernetes would write it. The namespace has two Pods with that address.
	listed := fmt.Sprintf("{addresses: [%v], nodeName: two, targetRef: {kind: Pod, namespace: default, name: twin}}", twin.IPs()[0])
	s.k.Apply(kubeService("red", "clusterIP: 10.96.0.82, selector: {app: twin}, ports: [{port: 80, targetPort: 8080}]") +
		kubeSlice("red", listed))
	client.Hears("tcp 10.96.0.82:80", sighting(twin, client))
	s.client.Hears("tcp 10.96.0.80:80", sighting(s.far, s.client))
	s.client.Hears("tcp 10.96.0.82:80", "silence")
	client.Hears("tcp 10.96.0.80:80", "silence")
}

func (s *kubeSite) checkADefaultNetwork() {
	s.Log("a first interface that Multus puts on an attachment")
	s.k.Apply(fixture.Object("Subnet", "blue", "cidrBlock: 10.8.0.0/24, provider: blue.default.ovn"))
	s.k.Await("get subnet blue", "True")
	s.k.Apply(fixture.Pod("blue", "two",
		"v1.multus-cni.io/default-network: default/blue, blue.default.ovn.kubernetes.io/ip_address: 10.8.0.50"))
	w := s.lab.Workload("blue", "10.8.0.50/24")
	call := lab.Call{Container: "blue", Netns: w.Path(), Config: `"provider": "blue.default.ovn",`,
		Args: "K8S_POD_NAMESPACE=default;K8S_POD_NAME=blue"}
	for _, call.Command = range []string{"ADD", "CHECK"} {
		_, err := s.two.CNI(call)
		s.lab.Check(err)
	}
	s.client.Reaches(w)
	w.Serve(8080)
	s.k.Apply(kubeService("blue", "clusterIP: 10.96.0.83, ports: [{port: 80}]") + kubeSlice("blue", kubeEndpoint(w, "two", "")))
	s.client.Hears("tcp 10.96.0.83:80", sighting(w, s.client))
}

// checkAStaticPodOutlastsItsMirror plays the kubelet of the host two. It needs the client on the other.
func (s *kubeSite) checkAStaticPodOutlastsItsMirror(restarted ...*lab.Host) {
	s.Log("a static Pod keeps its address, its traffic and its policy while its mirror is gone")
	const name, hash = "static-two", "kubernetes.io/config.mirror: a1b2"
	s.k.Apply(fixture.Pod(name, "two", hash))
	static := s.lab.Workload(name)
	call := lab.Call{Command: "ADD", Container: name, Netns: static.Path(),
		Args: "K8S_POD_NAMESPACE=default;K8S_POD_UID=a1b2;K8S_POD_NAME=" + name}
	_, err := s.two.CNI(call)
	s.lab.Check(err)
	ip := netip.MustParseAddr(s.k.Kubectl("get pod " + name + ` -o jsonpath={.metadata.annotations.ovn\.kubernetes\.io/ip_address}`))
	static.Serve(8080)
	static.Serve(8081)
	s.client.Hears(fixture.At(ip, 8081), sighting(static, s.client))
	s.k.Apply(fixture.Object("NetworkPolicy", "default/static",
		"podSelector: {matchLabels: {app: "+name+"}}, ingress: [{ports: [{port: http}]}]") +
		fixture.Object("NetworkPolicy", "default/to-static", "podSelector: {matchLabels: {app: client}}, policyTypes: [Egress], "+
			"egress: [{to: [{podSelector: {matchLabels: {app: "+name+"}}}]}]"))
	holds := func() {
		s.client.Hears(fixture.At(ip, 8080), sighting(static, s.client))
		s.client.Hears(fixture.At(ip, 8081), "silence")
	}
	holds()
	s.k.Await("get node two -o yaml", name)
	finishTalking := s.client.KeepTalking(fixture.At(ip, 8080), sighting(static, s.client))
	const remove = "delete pod --force --grace-period=0 "
	s.k.Kubectl(remove + name)

	s.Log("no tenant gets its address by asking, or by taking its name")
	wish := "ovn.kubernetes.io/ip_address: " + ip.String()
	s.k.Apply(fixture.Pod("thief", "two", wish) + fixture.Pod(name, "one", hash+", "+wish))
	s.k.Await("get pod thief -o yaml", "AddressInUse")
	holds()
	finishTalking()

	s.Log("nor across restarts")
	for _, h := range restarted {
		h.Agent.Kill()
		h.StartKiln()
	}
	for _, h := range restarted {
		h.AwaitReady()
	}
	s.start(s.two, "witness", "")
	holds()
	fixture.AwaitText(s.lab, func() string { return s.k.Kubectl("get pod " + name + " thief -o yaml") }, "AddressInUse", "!/allocated")

	s.Log("a new mirror gets the same address")
	finishTalking = s.client.KeepTalking(fixture.At(ip, 8080), sighting(static, s.client))
	s.k.Kubectl(remove + name)
	s.k.Apply(fixture.Pod(name, "two", hash))
	s.k.Await("get pod "+name+" -o jsonpath={.metadata.annotations}", `ip_address":"`+ip.String()+`"`)
	holds()
	call.Command = "CHECK"
	_, err = s.two.CNI(call)
	s.lab.Check(err)
	finishTalking()

	s.Log("the address is free once the Pod has stopped")
	s.k.Kubectl(remove + name)
	s.two.Detach(static)
	s.k.Await("get ips thief.default", ip.String())
	s.k.Kubectl("delete networkpolicies static to-static")
}

func (s *kubeSite) checkARenewedKubeconfig() {
	s.Log("a host goes on with a new certificate when its old one has lost its rights")
	s.k.Kubectl("delete clusterrolebinding expiring")
	s.k.Await("auth can-i patch nodes --as=two --as-group=expiring", "no")
	s.k.Kubectl("annotate node two kiln/encap-ip-")
	s.k.Kubeconfig("two", "/O=kiln-node/CN=two")
	s.k.Await("get node two -o yaml", "kiln/encap-ip")
}

func (s *kubeSite) checkUpstreamsDefinitionInEitherOrder() {
	s.Log("a definition of ClusterNetworkPolicy with only v1alpha2 goes over kiln's, and under it")
	const name = "clusternetworkpolicies.policy.networking.k8s.io"
	const older = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: ` + name + `, annotations: {api-approved.kubernetes.io: "unapproved, a test's"}},
  spec: {group: policy.networking.k8s.io, scope: Cluster, names: {kind: ClusterNetworkPolicy, plural: clusternetworkpolicies},
    versions: [{name: v1alpha2, served: true, storage: true, subresources: {status: {}},
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	const policy = `{apiVersion: policy.networking.k8s.io/v1alpha2, kind: ClusterNetworkPolicy, metadata: {name: deny}, spec: {tier: Admin,
  priority: 1, subject: {pods: {namespaceSelector: {}, podSelector: {matchLabels: {app: far}}}},
  ingress: [{action: Deny, from: [{namespaces: {}}]}]}}`
	service := fixture.At(s.far.IPs()[0], 8080)
	s.client.Hears(service, sighting(s.far, s.client))
	s.k.Apply(older)
	s.k.Apply(policy)
	s.client.Hears(service, "silence")
	s.k.Apply(s.lab.Run(lab.Binary(), "manifests"))
	s.k.Kubectl("delete " + name + " deny")
	s.client.Hears(service, sighting(s.far, s.client))
}

func (s *kubeSite) checkPublicAddresses() {
	s.Log("the API server keeps the fields of public addresses, and an address while a rule names it")
	s.k.Apply(fixture.Object("Subnet", "public", "cidrBlock: 172.20.0.0/24, excludeIps: [172.20.0.50..172.20.0.51]") +
		fixture.Object("OvnEip", "one", "externalSubnet: public, v4Ip: 172.20.0.50") +
		fixture.Object("OvnDnatRule", "ssh", `ovnEip: one, ipName: near.default, protocol: tcp, externalPort: "22", internalPort: "22"`) +
		fixture.Object("VpcNatGateway", "gw", "vpc: ovn-cluster, subnet: ovn-default, externalSubnets: [public], replicas: 2") +
		fixture.Object("IptablesEIP", "two", "natGwDp: gw, externalSubnet: public, v4ip: 172.20.0.51"))
	s.k.Await("get oeip one", "172.20.0.50")
	s.k.Await("get odnat ssh -o yaml", "reason: SubnetInvalid")
	s.k.Await("get iptables-eips two -o yaml", "reason: SubnetInvalid")
	s.k.Kubectl("delete oeip one --wait=false")
	s.k.Await("get oeip one -o yaml", "Terminating")
	s.k.Kubectl("delete odnat,oeip,iptables-eips,vpc-nat-gw --all")
	s.k.Kubectl("delete subnet public")
}
