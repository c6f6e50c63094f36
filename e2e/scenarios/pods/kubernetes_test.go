package pods

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestKubernetes(t *testing.T) {
	lab.NeedKubernetes(t)
	l := lab.New(t)
	k := l.Kubernetes()
	network := k.Network(false)
	one, two, central := network.One, network.Two, network.Central
	outside := l.Host("outside")
	k.Apply(fixture.Pod("client", "one", "") + fixture.Pod("near", "one", "") + fixture.Pod("far", "two",
		"ovn.kubernetes.io/ip_address: 10.16.9.9") + `---
{apiVersion: v1, kind: Service, metadata: {name: far}, spec: {type: NodePort, clusterIP: 10.96.0.80, selector: {app: far}, ports: ` +
		`[{port: 80, targetPort: http, nodePort: 30080}]}}`)
	for _, name := range []string{"client", "near", "far"} {
		k.Await("get pod "+name, "1/1")
	}
	const fetch = "exec client -- /busybox timeout 2 /busybox wget -qO- "
	near := k.Kubectl("get pod near -o jsonpath={.status.podIP}")
	k.Await(fetch+near+":8080", "served by near")
	k.Await(fetch+"10.16.9.9:8080", "served by far")
	k.Await(fetch+"10.96.0.80", "served by far")
	k.Await("get ips far.default", "10.16.9.9")

	t.Log("a Pod reaches nodes and the API server, and the outside reaches a node port")
	sender := func(to *lab.Host) string {
		return fmt.Sprintf("exec client -- /busybox sh -c '(echo -n ?; /busybox sleep 0.3) | /busybox timeout 1 /busybox nc %s 7000'",
			to.Address)
	}
	for _, h := range []*lab.Host{one, two, outside} {
		h.Itself().Serve(7000)
	}
	k.Await(sender(one), "one sees 10.16.")
	k.Await(sender(two), "two sees 10.16.")
	k.Await("exec client -- /busybox sh -c '/busybox timeout 2 /busybox wget -O- http://10.96.0.1:443 2>&1'", "400 Bad Request")
	fromOutside := func(addresses ...string) {
		for _, address := range addresses {
			l.Await(func() error {
				_, err := l.Try("", []string{"http_proxy="}, "nsenter", "--net="+outside.Namespace.Path(), "timeout", "2", "busybox",
					"wget", "-qO-", address)
				return err
			})
		}
	}
	fromOutside(one.Address+":30080", two.Address+":30080", two.Address+":8099")

	t.Log("beside kube-proxy")
	k.StartProxy(one)
	fromOutside(one.Address + ":30080")
	k.Await(fetch+"10.96.0.80", "served by far")

	t.Log("a label makes a gateway")
	k.Kubectl("label node two openstack.c5c3.io/gateway=true")
	central.AwaitOutput("chassis list", "gateway")
	k.Kubectl("label node two openstack.c5c3.io/gateway-")
	l.Await(func() error {
		if ids := two.Stock("ovs-vsctl get open . external_ids"); strings.Contains(ids, "ovn-cms-options") {
			return errors.New(ids)
		}
		return nil
	})

	t.Log("both ways out")
	k.Await(sender(outside), "outside sees "+one.Address)
	k.Kubectl(`patch subnet ovn-default --type merge -p '{"spec": {"gatewayType": "centralized", "gatewayNode": "two"}}'`)
	k.Await(sender(outside), "outside sees "+two.Address)

	t.Log("an egress address on the host that follows few objects, and a firewall that outlasts a bad edit")
	k.Kubectl("label node two k8s.ovn.org/egress-assignable=")
	k.Apply(fixture.Object("EgressIP", "fixed", "egressIPs: [198.51.100.50], "+fixture.Selecting("default")) + fixture.Object("Vlan",
		"flat",
		"provider: ext") + fixture.Object("ProviderNetwork", "ext", "defaultInterface: eth9") +
		fixture.Object("EgressQoS", "default/default", "egress: [{dscp: 10}]") + fixture.Object("VpcEgressGateway", "default/out",
		"externalSubnet: none, image: any, selectors: [{}]") +
		fixture.Object("AdminPolicyBasedExternalRoute", "hops",
			"from: {"+fixture.Selecting("none")+"}, nextHops: {static: [{ip: 198.51.100.9}]}"))
	k.Await(sender(outside), "outside sees 198.51.100.50")
	k.Await("get provider-networks ext -o yaml", "there is no interface eth9")
	k.Await("get veg out", "SubnetNotFound")
	k.Await("get apbexternalroute hops -o yaml", "status: Success")
	k.Apply(fixture.Object("EgressFirewall", "default/default", "egress: [{type: Deny, to: {cidrSelector: "+outside.Address+"/32}}]"))
	k.Await("get egressfirewall default -o yaml", "EgressFirewall Rules applied")
	k.Apply(fixture.Object("EgressFirewall", "default/default", "egress: [{type: Deny, to: {cidrSelector: nonsense}}]"))
	k.Await("get egressfirewall default -o yaml", "not correctly applied")
	central.AwaitOutput("trace default/client "+outside.Address+" tcp 7000", "dropped by EgressFirewall")
	k.Kubectl(
		"delete egressfirewalls,egressips,egressqoses,vlans,provider-networks,vpc-egress-gateways,adminpolicybasedexternalroutes --all")
	k.Await(sender(outside), "outside sees "+two.Address)

	t.Log("a Subnet's drop outlasts a typo, and a Pod's own annotations put it nowhere")
	acl := func(match string) string {
		return fmt.Sprintf(`patch subnet ovn-default --type merge -p '{"spec": {"acls": [{"direction": "to-lport", "priority": 2500, `+
			`"action": "drop", "match": %q}]}}'`, match)
	}
	k.Kubectl(acl("tcp.dst == {81, 443}"))
	k.Await("get subnet ovn-default -o jsonpath={.status.inForce.acls}", "443")
	k.Kubectl(acl("tcp.dst == {81, 443"))
	k.Await("get subnet ovn-default", "Invalid")
	central.AwaitOutput("trace default/client default/far tcp 443", "dropped by Subnet ovn-default")
	k.Await(fetch+"10.16.9.9:8080", "served by far")
	k.Kubectl(`patch subnet ovn-default --type merge -p '{"spec": {"acls": null}}'`)
	k.Kubectl("create role tenant --verb=get,patch --resource=pods")
	k.Kubectl("create rolebinding tenant --role=tenant --user=tenant")
	k.Await("--as=tenant annotate pod far note=mine", "annotated")
	for _, edit := range []string{
		"ovn.kubernetes.io/ip_address=10.16.9.8", "ovn.kubernetes.io/allocated-", "blue.default.ovn.kubernetes.io/allocated=true",
	} {
		_, err := k.TryKubectl("", "--as=tenant annotate --overwrite pod far "+edit)
		fixture.ExpectText(t, fmt.Sprint(err), "are for kiln to write")
	}
	k.Kubectl("annotate --overwrite pod far ovn.kubernetes.io/logical_switch=join ovn.kubernetes.io/ip_address=100.64.0.99")
	k.Await("get pod far -o jsonpath={.metadata.annotations}", `ip_address":"10.16.9.9"`)
	k.Await(fetch+"10.16.9.9:8080", "served by far")

	t.Log("a second interface, asked for as Multus would")
	k.Apply(fixture.Object("Subnet", "blue", "cidrBlock: 10.8.0.0/24, provider: blue.default.ovn") + fixture.Pod("both", "two",
		"k8s.v1.cni.cncf.io/networks: blue"))
	second := l.Workload("second")
	k.Await("get pod both", "1/1")
	result, err := two.CNI(lab.Call{
		Command: "ADD", Container: "second", Netns: second.Path(), Interface: "net1", Config: `"provider": "blue.default.ovn",`,
		Args: "K8S_POD_NAMESPACE=default;K8S_POD_NAME=both",
	})
	l.Check(err)
	fixture.ExpectText(t, result, "10.8.0.2/24")
	second.Pings("10.8.0.1")
	k.Await("get ips both.default.blue.default.ovn", "10.8.0.2")

	t.Log("a static Pod keeps its network when the kubelet makes its mirror again")
	two.Write("static/pod.yaml", fixture.Pod("static", "two", ""))
	k.Await("get pod static-two", "1/1")
	static := k.Kubectl("get pod static-two -o jsonpath={.status.podIP}")
	k.Await("get node two -o yaml", "static-two")
	mirror := func() string {
		return k.Kubectl("get pods --field-selector metadata.name=static-two -o jsonpath={..uid}")
	}
	first := mirror()
	k.Kubectl("delete pod static-two --wait=false")
	fixture.AwaitText(l, mirror, "!"+first)
	k.Await("get pod static-two -o jsonpath={.metadata.annotations}", `ip_address":"`+static+`"`)
	k.Await(fetch+static+":8080", "served by static")

	t.Log("a policy")
	k.Apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: only-near},
  spec: {podSelector: {matchLabels: {app: far}}, ingress: [{from: [{podSelector: {matchLabels: {app: near}}}], ports: [{port: http}]}]}}`)
	k.Await("exec client -- /busybox sh -c '/busybox timeout 1 /busybox wget -qO- 10.96.0.80 || echo blocked'", "blocked")
	k.Await(strings.Replace(fetch, "client", "near", 1)+"10.96.0.80", "served by far")

	fixture.ExpectText(t, central.Kiln("trace default/client service/default/far tcp 80"), "dropped by NetworkPolicy default/only-near")
	l.Await(func() error {
		// The host of far reads no other Pod, and does not see the Service's address.
		records := fixture.Observed(l, central, "--dropped --rule only-near --service default/far").Records
		if len(records) == 0 || records[0].From.Labels["app"] != "client" || records[0].To.Path() != "default/far" {
			return fmt.Errorf("got %+v", records)
		}
		return nil
	})

	t.Log("the definitions validate, and a Pod waits for an address that is taken")
	if _, err := k.TryKubectl(`{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: bad}, spec: {cidrBlock: 10.9.0.0/24, `+
		`gatewayType: sideways}}`, "apply -f -"); err == nil {
		t.Error("the API server took an unknown gatewayType")
	}
	k.Apply(fixture.Pod("heir", "one", "ovn.kubernetes.io/ip_address: "+near))
	k.Await("get events --field-selector involvedObject.name=heir", near)
	k.Kubectl("delete pod near")
	k.Await("get pod heir", "1/1")

	t.Log("a restart writes nothing, and traffic needs no API server")
	versions := func() string {
		return k.Kubectl("get subnets,vpcs,ips,networkpolicies -o jsonpath={..resourceVersion}") +
			lab.Sorted(one.Stock("ovsdb-client dump unix:%s OVN_Northbound Logical_Switch_Port _uuid name addresses",
				central.RunFile("ovnnb_db.sock")))
	}
	k.Await("get ips heir.default", near)
	before := versions()
	network.StopCentral()
	network.StartCentral()
	if after := versions(); after != before {
		t.Errorf("before the restart:\n%s\nafter:\n%s", before, after)
	}
	k.APIServer.Kill()
	network.CrashOne()
	central.AwaitOutput("status", "leader")
	two.Itself().Pings(near)
	k.StartAPIServer()
	one.AwaitReady()
	k.Await(fetch+near+":8080", "served by heir")

	t.Log("a chassis goes with its Node")
	if !lab.UsesChart() {
		two.Agent.Stop()
	}
	k.Kubectl("delete node two")
	l.Await(func() error {
		if list := central.Kiln("chassis list"); strings.Contains(list, two.TunnelIP) || !strings.Contains(list, one.TunnelIP) {
			return errors.New(list)
		}
		return nil
	})
}
