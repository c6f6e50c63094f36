package chart

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

const (
	chassisLabel, gatewayLabel = "openstack.c5c3.io/chassis", "openstack.c5c3.io/gateway"
	computeSpec                = `nodeSelector: {` + chassisLabel + `: "true"}, gateway: {nodeSelector: {` + gatewayLabel + `: "true"}},
 bridgeMappings: [{physicalNetwork: physnet, bridge: br-ex}], remoteProbeIntervalMs: 5000`
	// othersDefinition stands for that of CobaltCore's operator.
	othersDefinition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
 metadata: {name: ovncentrals.ovn.openstack.c5c3.io}, spec: {group: ovn.openstack.c5c3.io, scope: Namespaced,
 names: {kind: OVNCentral, plural: ovncentrals}, versions: [{name: v1alpha1, served: true, storage: true,
 schema: {openAPIV3Schema: {type: object, description: theirs, x-kubernetes-preserve-unknown-fields: true}}}]}}`
)

// A cloud is a cluster whose Pods are on the plugin bridge.
type cloud struct {
	*cluster
	// central is nil unless it is stock.
	central *lab.Central
}

func newCloud(t *testing.T) *cloud {
	c := &cloud{cluster: newCluster(t, "one", "two")}
	for _, h := range c.nodes {
		c.lab.Run("cp", "/usr/lib/cni/loopback", "/usr/lib/cni/bridge", "/usr/lib/cni/host-local", h.Path("cni-bin"))
		h.Write("cni-conf/10-bridge.conflist", `{"cniVersion": "1.0.0", "name": "other", "plugins": [{"type": "bridge", "isGateway": true,
			"ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}`)
	}
	c.Kubectl("create namespace openstack")
	return c
}

func (c *cloud) applyChassis(path, spec string) {
	c.t.Helper()
	namespace, name, _ := strings.Cut(path, "/")
	c.Apply(fmt.Sprintf(`{apiVersion: ovn.openstack.c5c3.io/v1alpha1, kind: OVNChassis, metadata: {name: %s, namespace: %s},
 spec: {centralRef: {name: ovn}, %s}}`, name, namespace, spec))
}

// awaitText takes a part with ! before it for one that must be absent.
func (c *cloud) awaitText(command string, parts ...string) {
	c.t.Helper()
	fixture.AwaitText(c.lab, func() string { out, _ := c.TryKubectl("", command); return out }, parts...)
}

func (c *cloud) awaitStatus(name string, parts ...string) {
	c.t.Helper()
	c.awaitText("get -n openstack ovnchassis "+name+" -o jsonpath={.status}", parts...)
}

func (c *cloud) awaitReady(nodes int) {
	c.t.Helper()
	c.awaitStatus("compute", fmt.Sprintf(`"desiredNumberScheduled":%d`, nodes), fmt.Sprintf(`"numberReady":%d`, nodes))
	c.Kubectl("wait -n openstack --timeout=60s --for=condition=Ready ovnchassis/compute")
}

func (c *cloud) vsctl(node, command string) string {
	c.t.Helper()
	h := c.nodes[node]
	return h.Stock("ovs-vsctl --timeout=30 --db=unix:%s %s", h.Path("run-openvswitch/db.sock"), command)
}

func (c *cloud) systemID(node string) string {
	return strings.Trim(c.vsctl(node, "get open . external_ids:system-id"), `"`)
}

// plug does nova-compute's part.
func (c *cloud) plug(node, name, address string) *lab.Workload {
	w := c.lab.Workload(name, address)
	c.central.NB("--may-exist ls-add net -- lsp-add net %s -- lsp-set-addresses %[1]s '%s'", name, w.Station())
	c.nodes[node].Wire(w)
	c.vsctl(node, fmt.Sprintf("add-port br-int %s -- set interface %[1]s external_ids:iface-id=%[1]s", name))
	c.central.NB("wait-until Logical_Switch_Port %s up=true", name)
	c.central.Sync()
	return w
}

// newAuthority returns the flags of a stock server under it.
func (c *cloud) newAuthority(name string) []string {
	file := func(part string) string { return c.central.Path(name + "-" + part) }
	request := "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=%s -keyout %s -out %s"
	c.lab.Run("openssl", strings.Fields(fmt.Sprintf(request, name, file("ca.key"), file("ca.crt")))...)
	for _, holder := range []string{"server", "client"} {
		c.lab.Run("openssl", strings.Fields(fmt.Sprintf(request+" -CA %s -CAkey %s -addext basicConstraints=CA:FALSE",
			holder, file(holder+".key"), file(holder+".crt"), file("ca.crt"), file("ca.key")))...)
	}
	return []string{"--private-key=" + file("server.key"), "--certificate=" + file("server.crt"), "--ca-cert=" + file("ca.crt")}
}

func (c *cloud) publishSecret(authority string) {
	c.Apply(c.Kubectl(fmt.Sprintf("create secret generic ovn-client -n openstack --dry-run=client -o json "+
		"--from-file=tls.crt=%[1]s-client.crt --from-file=tls.key=%[1]s-client.key --from-file=ca.crt=%[1]s-ca.crt",
		c.central.Path(authority))))
}

func (c *cloud) publishCentral(relay string) {
	c.Apply(fmt.Sprintf(`{apiVersion: ovn.openstack.c5c3.io/v1alpha1, kind: OVNCentral, metadata: {name: ovn, namespace: openstack},
 status: {clientSecretName: ovn-client, relayAddress: %q, northbound: {internalDbAddress: "ssl:%s:6641"},
  southbound: {internalDbAddress: "ssl:%[2]s:6642"}}}`, relay, c.central.Address))
}

func (c *cloud) startStockCentral() {
	c.central = c.lab.Central(lab.Stock, lab.Stock)
	tls := c.newAuthority("first")
	for i, name := range []string{"nb", "sb"} {
		c.central.StockDatabases[i].Stop()
		c.central.StartStock(name, "ovsdb-server", append(tls, c.central.Path(name+".db"), fmt.Sprint("--remote=pssl:", 6641+i),
			"--remote=punix:"+c.central.Path("ovn"+name+"_db.sock"))...)
	}
}

func TestOVNChassisOnAStockCentral(t *testing.T) {
	c := newCloud(t)
	c.startStockCentral()
	c.Apply(othersDefinition)
	c.InstallChart("cobaltcore.enabled=true")
	c.awaitText("get crd ovncentrals.ovn.openstack.c5c3.io -o yaml", "theirs", "!helm")
	c.checkJoining()
	near, far := c.plug("one", "near", "10.0.0.1/24"), c.plug("two", "far", "10.0.0.2/24")
	near.Reaches(far)
	c.awaitText("exec -n openstack daemonset/kiln-chassis-ovn -- kiln status", " is ready", "!Problems", "!Faults", "!Notices")
	c.awaitText("exec -n openstack daemonset/kiln-chassis-ovn -- kiln chassis list", "one", "two")
	c.checkRights()
	c.checkOtherObjects()
	c.checkGateways()

	t.Log("a relay, under a new authority")
	c.central.StartStock("relay", "ovsdb-server", append(c.newAuthority("second"), "--remote=pssl:16642",
		"relay:OVN_Southbound:unix:"+c.central.Path("ovnsb_db.sock"))...)
	pods := "get pods -n openstack -o name -l app.kubernetes.io/component="
	before, switches := c.Kubectl(pods+"chassis"), c.Kubectl(pods+"ovs")
	c.publishCentral("ssl:" + c.central.Address + ":16642")
	c.awaitStatus("compute", "SouthboundConnected", "16642")
	near.Reaches(far)
	c.publishSecret("second")
	c.awaitReady(2)
	c.plug("two", "later", "10.0.0.3/24").Reaches(near)
	fixture.ExpectText(t, c.Kubectl(pods+"chassis"), before)

	t.Log("an upgrade replaces kiln's Pods, and not Open vSwitch")
	finish := near.KeepPinging(far.IPs()[0])
	c.InstallChart("cobaltcore.enabled=true", "settings.log-level=debug")
	for old := range strings.FieldsSeq(before) {
		c.awaitText(pods+"chassis", "!"+old)
	}
	c.awaitReady(2)
	finish()
	fixture.ExpectText(t, c.Kubectl(pods+"ovs"), switches)
	c.checkLeaving()
}

func (c *cloud) checkJoining() {
	c.Kubectl("label node one " + chassisLabel + "=true")
	c.applyChassis("openstack/compute", computeSpec)
	c.awaitStatus("compute", "there is no OVNCentral ovn")
	c.publishCentral("")
	c.awaitStatus("compute", "needs the Secret ovn-client")
	c.publishSecret("first")
	c.awaitReady(1)
	c.awaitText("get pods -n openstack -o jsonpath={.items[*].spec.nodeName}", "one", "!two")
	id := c.systemID("one")
	if !regexp.MustCompile(`^[0-9a-f-]{36}$`).MatchString(id) {
		c.t.Errorf("the system-id %q is no UUID", id)
	}
	c.awaitStatus("compute", `"nodes":[{"name":"one","systemID":"`+id+`"}]`, `"clientSecretName":"ovn-client"`)
	fixture.ExpectText(c.t, c.central.SB("--bare --columns=hostname,other_config list Chassis %s", id), "one\n", "physnet:br-ex")
	fixture.ExpectText(c.t, c.vsctl("one", "list-br")+c.vsctl("one", "get open . external_ids"), "br-ex\n", `probe-interval="5000"`)
	first := c.Kubectl("get pods -n openstack -o name")
	c.Kubectl("label node two " + chassisLabel + "=true")
	c.awaitReady(2)
	fixture.ExpectText(c.t, c.Kubectl("get pods -n openstack -o name"), strings.Fields(first)...)
}

func (c *cloud) checkRights() {
	pod := c.Kubectl("get pods -n openstack -l app.kubernetes.io/component=chassis --field-selector spec.nodeName=two " +
		"-o jsonpath={.items[0].metadata.name}")
	token := c.Kubectl("create token kiln-pod-chassis -n openstack --bound-object-kind=Pod --bound-object-name=" + pod)
	asTwo := "--kubeconfig " + c.Write("two.conf", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c,
 contexts: [{name: c, context: {cluster: c, user: c}}], users: [{name: c, user: {token: %q}}],
 clusters: [{name: c, cluster: {server: "https://%s:6443", certificate-authority: %q}}]}`, token, c.Address, c.Path("ca.crt")))
	patch := func(path string) string {
		return asTwo + " replace --raw /apis/kiln.internal/v1/chassisassignments/" + path + " -f " + os.DevNull
	}
	c.refuses(patch("two"), "cannot update")
	c.refuses(asTwo+" get secret -n openstack ovn-client", "cannot get")
	c.refuses(asTwo+" label node one a=b", "cannot get")
	// kubectl reads an object before it patches it.
	c.Kubectl("create clusterrole reader --verb=get --resource=chassisassignments,chassisassignments/status")
	c.Kubectl("create clusterrolebinding reader --clusterrole=reader --serviceaccount=openstack:kiln-pod-chassis")
	const report = ` --subresource=status --type=merge -p '{"status": {"drainObstacle": "any"}}'`
	c.Await(asTwo+" patch chassisassignment two"+report, "patched")
	c.refuses(asTwo+" patch chassisassignment one"+report, "only for its own Node")

	operator := "--as=system:serviceaccount:" + lab.ChartNamespace + ":kiln-pod-operator -n openstack "
	c.refuses(operator+"get secret ovn-client", "cannot get")
	c.Kubectl("run -n openstack nova --image=none --overrides '{\"spec\": {\"nodeName\": \"nowhere\"}}'")
	c.refuses(operator+"delete pod nova", "that it has made")
	c.Kubectl("delete -n openstack pod nova --force")
}

func (c *cloud) checkOtherObjects() {
	c.applyChassis("openstack/rival",
		`nodeSelector: {kubernetes.io/hostname: one}, encapType: vxlan, fabric: {asn: 65000}, image: {tag: x}`)
	c.awaitStatus("rival", "stays with the OVNChassis compute", "spec.fabric is not supported", "and not image")
	c.applyChassis("openstack/rival", `nodeSelector: {kubernetes.io/hostname: one}, targetClusterRef: {name: far}`)
	c.awaitStatus("rival", "spec.targetClusterRef is not supported")
	c.Kubectl("delete -n openstack ovnchassis rival")
	c.applyChassis("default/stray", `nodeSelector: {kubernetes.io/hostname: one}`)
	c.Await("get ovnchassis stray", "NamespaceNotServed")

	c.applyChassis("openstack/compute", `nodeSelector: {nothing: has}, bridgeMapings: []`)
	c.awaitStatus("compute", "spec.bridgeMapings is no field", `"numberReady":2`)
	encaps := func() string { return c.central.SB("--bare --columns=type list Encap") }
	c.applyChassis("openstack/compute", computeSpec+", encapType: vxlan")
	fixture.AwaitText(c.lab, encaps, "vxlan", "!geneve")
	c.applyChassis("openstack/compute", computeSpec+", encapType: geneve")
	fixture.AwaitText(c.lab, encaps, "geneve", "!vxlan")
	c.awaitReady(2)
}

func (c *cloud) checkGateways() {
	one, two := c.systemID("one"), c.systemID("two")
	c.Kubectl("label node one two " + gatewayLabel + "=true")
	c.awaitStatus("compute", `{"gateway":true,"name":"one"`, `{"gateway":true,"name":"two"`)
	c.central.NB("ls-add ext -- lsp-add ext out " +
		"-- set Logical_Switch_Port out type=localnet addresses=unknown options:network_name=physnet")
	c.central.Route("router", "ext", "172.20.0.1/24")
	c.central.NB("lrp-set-gateway-chassis router-ext %s 20 -- lrp-set-gateway-chassis router-ext %s 10", one, two)
	c.central.Route("second", "ext", "172.20.0.2/24")
	c.central.NB("ha-chassis-group-add g -- ha-chassis-group-add-chassis g %s 1 -- ha-chassis-group-add-chassis g %s 2", one, two)
	c.central.NB("set Logical_Router_Port second-ext ha_chassis_group=%s", c.central.NB("get HA_Chassis_Group g _uuid"))
	c.central.Sync()
	holder := func() string {
		return c.central.SB("--bare --columns=chassis find Port_Binding logical_port=cr-router-ext")
	}
	fixture.AwaitText(c.lab, holder, c.central.SB("get Chassis %s _uuid", one))

	c.Kubectl("label node one " + gatewayLabel + "-")
	c.awaitStatus("compute", `{"gatewayEvacuated":true,"name":"one"`)
	fixture.AwaitText(c.lab, holder, c.central.SB("get Chassis %s _uuid", two))
	fixture.AwaitText(c.lab, func() string { return c.central.SB("get Chassis %s other_config", one) }, "!enable-chassis-as-gw")
	fixture.AwaitText(c.lab, func() string { return c.central.NB("list HA_Chassis") }, two, "!"+one)

	c.Kubectl("label node two " + gatewayLabel + "-")
	c.awaitStatus("compute", "no other chassis can take the ports router-ext", `{"gateway":true,"name":"two"`)
	c.central.NB("lr-del router -- lr-del second")
	c.awaitStatus("compute", `{"gatewayEvacuated":true,"name":"two"`)
	c.awaitReady(2)
}

func (c *cloud) checkLeaving() {
	one := c.systemID("one")
	chassis := func() string { return c.central.SB("--bare --columns=name list Chassis") }
	c.Kubectl("label node one " + chassisLabel + "-")
	c.awaitStatus("compute", "it stays a chassis while it has the ports near", `"leaving":true`)
	fixture.ExpectText(c.t, chassis(), one)
	c.vsctl("one", "del-port near")
	c.awaitReady(1)
	fixture.AwaitText(c.lab, chassis, "!"+one)
	c.awaitText("get pods -n openstack -o jsonpath={.items[*].spec.nodeName}", "two", "!one")

	two := c.systemID("two")
	c.Kubectl("delete -n openstack ovnchassis compute --wait=false")
	c.awaitStatus("compute", "Terminating", "while it has the ports far, later")
	c.vsctl("two", "del-port far -- del-port later")
	c.awaitText("get -n openstack ovnchassis,daemonsets,chassisassignments -o name", "!/")
	fixture.AwaitText(c.lab, chassis, "!"+two)
}

// neutronsClient runs ovn-nbctl from outside, with a certificate that is made as the manual says.
func (c *cloud) neutronsClient() func(command string) {
	for _, file := range []string{"crt", "key"} {
		template := `{{index .data "ca.` + file + `" | base64decode}}`
		c.Write("pki/ca."+file, c.Kubectl("get secret -n kube-system kiln-authority -o 'go-template="+template+"'"))
	}
	dir := c.Path("pki")
	c.lab.Run(lab.Binary(), "pki", "issue", "--dir", dir, "--central", "neutron")
	address := c.Kubectl("get pod -n kube-system " + c.ChartPod("central", "") + " -o jsonpath={.status.podIP}")
	return func(command string) {
		const format = "--net=%s %s --timeout=30 --db=ssl:%s:6641 -p %s/neutron.key -c %[4]s/neutron.crt -C %[4]s/ca.crt %s"
		args := fmt.Sprintf(format, c.Namespace.Path(), lab.StockProgram("ovn-nbctl"), address, dir, command)
		c.lab.Run("nsenter", strings.Fields(args)...)
	}
}

func TestOVNChassisOnKilnsOwnCentralBesideAnotherPlugin(t *testing.T) {
	c := newCloud(t)
	c.InstallChart("cobaltcore.enabled=true", "cobaltcore.central=own", "beside.leftToOthers={default-network}",
		"central.settings.nb-listen=pssl:6641")
	fixture.ExpectText(t, c.startPod("web", "one"), "10.244.0.")
	c.awaitText("get pod web -o yaml", "!ovn.kubernetes.io")
	c.awaitText("get subnets", "join", "!ovn-default")
	list := c.InChartPod("central", "", "kiln chassis list")
	c.awaitText(list, "NAME", "!one", "!two")

	c.applyChassis("openstack/compute", computeSpec)
	c.awaitStatus("compute", "NoNodes")
	c.Kubectl("label node one two " + chassisLabel + "=true " + gatewayLabel + "=true")
	c.awaitReady(2)
	c.awaitText(list, "one", "two", "gateway", "physnet:br-ex")
	c.awaitHealth("node", "one")
	fixture.ExpectText(t, c.lab.Run("ls", c.nodes["one"].Path("cni-conf")), "10-bridge.conflist")
	if _, err := os.Stat(c.nodes["one"].Path("cni-conf/01-kiln.conflist")); err == nil {
		t.Error("kiln has written its conflist")
	}

	nbctl := c.neutronsClient()
	nbctl("lr-add router -- lrp-add router out 02:00:00:00:00:01 172.20.0.1/24 -- ls-add ext -- lsp-add ext in " +
		"-- set Logical_Switch_Port in type=router addresses=router options:router-port=out " +
		"-- lsp-add ext wire -- set Logical_Switch_Port wire type=localnet addresses=unknown options:network_name=physnet")
	nbctl("lrp-set-gateway-chassis out one 20 -- lrp-set-gateway-chassis out two 10")
	sbctl := c.InChartPod("central", "", "ovn-sbctl --db=unix:/run/kiln/ovnsb_db.sock ")
	awaitHolder := func(node string) {
		id := c.Kubectl(sbctl + "get Chassis " + node + " _uuid")
		c.Await(sbctl+"--bare --columns=chassis find Port_Binding logical_port=cr-out", id)
	}
	awaitHolder("one")
	c.Kubectl("label node one " + chassisLabel + "-")
	c.awaitReady(1)
	awaitHolder("two")
	c.awaitText(list, "two", "!one")
	c.Kubectl("rollout status -n " + lab.ChartNamespace + " --timeout=30s daemonset/kiln-node")

	_, err := c.TryHelm("upgrade kiln CHART --set cobaltcore.enabled=true")
	fixture.ExpectText(t, fmt.Sprint(err), "a host can serve only one")
}
