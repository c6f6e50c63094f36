package chart

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"kiln/datapath/host"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
	"kiln/ovsdb"
)

// kubeOVN is a cluster with the state that Kube-OVN is described to have, on stock OVN 25.03. None of Kube-OVN's programs run.
type kubeOVN struct {
	*cluster
	pods map[string]*lab.Workload
}

const vendor = "external_ids:vendor=kube-ovn"

func (k *kubeOVN) read(path string) string {
	k.t.Helper()
	content, err := os.ReadFile(path)
	k.lab.Check(err)
	return string(content)
}

// showPods is for a test that has failed.
func (k *kubeOVN) showPods() {
	const tail = 3000
	logs, _ := filepath.Glob(filepath.Join(k.lab.Dir, "*/var-log/pods/kube-system_*/*/*.log"))
	for _, path := range logs {
		if content, _ := os.ReadFile(path); k.t.Failed() {
			k.t.Logf("%s:\n%s", path, content[max(0, len(content)-tail):])
		}
	}
}

func newKubeOVN(t *testing.T) *kubeOVN {
	k := &kubeOVN{cluster: newCluster(t), pods: map[string]*lab.Workload{}}
	for _, name := range []string{"one", "two"} {
		h := k.BareNode(name)
		k.nodes[name] = h
		paths := strings.NewReplacer("VSCTL", lab.StockProgram("ovs-vsctl"), "DIR", h.Dir)
		k.lab.Check(os.Chmod(h.Write("cni-bin/kube-ovn", paths.Replace(k.read("testdata/kubeovn/plugin.sh"))), 0o755))
		k.lab.Run("cp", "/usr/lib/cni/loopback", h.Path("cni-bin"))
		h.Write("cni-conf/01-kube-ovn.conflist", `{"name": "kube-ovn", "cniVersion": "0.3.1", "plugins": [{"type": "kube-ovn"}]}`)
	}
	t.Cleanup(k.showPods)
	for kind, plural := range map[string]string{"Vpc": "vpcs", "Subnet": "subnets", "IP": "ips", "SecurityGroup": "security-groups"} {
		// Its status would lose the fields that kiln writes.
		k.Apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.kubeovn.io}, spec: {
 group: kubeovn.io, scope: Cluster, names: {kind: %s, plural: %[1]s}, versions: [{name: v1, served: true, storage: true,
 schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true},
 status: {type: object, properties: {default: {type: boolean}, standby: {type: boolean}, router: {type: string},
 tcpLoadBalancer: {type: string}}}}}}}]}}`, plural, kind))
	}
	k.Kubectl("wait --for=condition=Established crd --all")
	k.Apply(k.read("testdata/kubeovn/objects.yaml"))
	k.Apply(strings.NewReplacer("CENTRAL", k.nodes["one"].Address, "STOCK", stock.Dir()).Replace(k.read("testdata/kubeovn/workloads.yaml")))
	k.Await("get nodes -o name", "node/one\nnode/two")
	k.Kubectl("wait --timeout=80s --for=jsonpath={.status.readyReplicas}=1 -n kube-system deployment/ovn-central")
	k.lab.Await(func() error { _, err := k.nodes["one"].TryStock("ovn-nbctl %s show", k.northbound()); return err })
	k.makeNetwork()
	for i, name := range []string{"one", "two"} {
		k.joinNode(k.nodes[name], fmt.Sprint("100.64.0.", i+2))
	}
	return k
}

func (k *kubeOVN) northbound() string {
	return "--db=unix:" + k.nodes["one"].Path("run-openvswitch/ovnnb_db.sock")
}

func (k *kubeOVN) nb(format string, args ...any) string {
	k.t.Helper()
	return k.nodes["one"].Stock("ovn-nbctl --timeout=60 %s %s", k.northbound(), fmt.Sprintf(format, args...))
}

func (k *kubeOVN) vsctl(h *lab.Host, format string, args ...any) string {
	k.t.Helper()
	return h.Stock("ovs-vsctl --retry --timeout=80 --db=unix:%s %s", h.Path("run-openvswitch/db.sock"), fmt.Sprintf(format, args...))
}

func (k *kubeOVN) inHost(h *lab.Host, input string, command ...string) string {
	k.t.Helper()
	out, err := k.lab.Try(input, nil, "nsenter", append([]string{"--net=" + h.Namespace.Path()}, command...)...)
	k.lab.Check(err)
	return out
}

func (k *kubeOVN) makeNetwork() {
	k.nb("set-connection ptcp:6641 -- set NB_Global . options:use_ct_inv_match=false options:ls_dnat_mod_dl_dst=true")
	k.nb("lr-add ovn-cluster -- set Logical_Router ovn-cluster %s options:mac_binding_age_threshold=300", vendor)
	for name, gateway := range map[string]string{"ovn-default": "10.16.0.1/16", "join": "100.64.0.1/16"} {
		k.nb(`ls-add %s -- set Logical_Switch %[1]s %[2]s -- lrp-add ovn-cluster ovn-cluster-%[1]s %[3]v %[4]s
			-- set Logical_Router_Port ovn-cluster-%[1]s %[2]s -- lsp-add %[1]s %[1]s-ovn-cluster
			-- set Logical_Switch_Port %[1]s-ovn-cluster %[2]s type=router addresses=router options:router-port=ovn-cluster-%[1]s`,
			name, vendor, lab.MACOf(name), gateway)
		k.addPolicy(31000, "ip4.dst == "+strings.Replace(gateway, ".1/", ".0/", 1), "action=allow")
	}
	k.nb("lr-route-add ovn-cluster 0.0.0.0/0 100.64.0.1")
	k.nb("lb-add cluster-tcp-loadbalancer 10.96.0.80:80 10.16.0.10:80 tcp -- ls-lb-add ovn-default cluster-tcp-loadbalancer")
}

func (k *kubeOVN) addPolicy(priority int, match, columns string) {
	k.nb(`--id=@p create Logical_Router_Policy priority=%d 'match=%q' %s %s -- add Logical_Router ovn-cluster policies @p`,
		priority, match, columns, vendor)
}

func (k *kubeOVN) addGroup(name string, ports ...string) {
	k.nb("pg-add %s %s -- set Port_Group %[1]s %[3]s", name, strings.Join(ports, " "), vendor)
}

func (k *kubeOVN) addACL(group, direction string, priority int, match, action string) {
	k.nb(`--id=@a create ACL tier=2 direction=%s priority=%d 'match=%q' action=%s %s -- add Port_Group %s acls @a`,
		direction, priority, match, action, vendor, group)
}

func (k *kubeOVN) addIP(name, subnet, node, address, spec string) {
	k.Apply(fmt.Sprintf(`{apiVersion: kubeovn.io/v1, kind: IP, metadata: {name: %s, finalizers: [kubeovn.io/kube-ovn-controller],
 labels: {ovn.kubernetes.io/subnet: %s, ovn.kubernetes.io/node-name: %s, %[2]s: ""}},
 spec: {subnet: %[2]s, nodeName: %[3]s, ipAddress: %[4]s, v4IpAddress: %[4]s, macAddress: "%[5]v", %[6]s}}`,
		name, subnet, node, address, lab.MACOf(name), spec))
}

func (k *kubeOVN) joinNode(h *lab.Host, address string) {
	port, chassis := "node-"+h.Name, ovsdb.NewUUID()
	mac := lab.MACOf(port)
	k.vsctl(h, "set open . external_ids:system-id=%v -- wait-until bridge br-phy", chassis)
	k.vsctl(h, "wait-until bridge br-int")
	k.nb("lsp-add join %s -- lsp-set-addresses %[1]s '%v %s' -- set Logical_Switch_Port %[1]s %[4]s", port, mac, address, vendor)
	k.vsctl(h, `add-port br-int ovn0 -- set interface ovn0 type=internal 'mac="%v"' mtu_request=1400 external_ids:iface-id=%s
		external_ids:ip=%s`, mac, port, address)
	h.IP("link set ovn0 up", "address add "+address+"/16 dev ovn0", "route add 10.16.0.0/16 via 100.64.0.1")
	h.Sysctl("ipv4/ip_forward", "1")
	k.Kubectl(strings.ReplaceAll(fmt.Sprintf(`annotate node %s @allocated=true @chassis=%v @cidr=100.64.0.0/16 @gateway=100.64.0.1
		@ip_address=%s @mac_address=%v @logical_switch=join @port_name=%s`,
		h.Name, chassis, address, mac, port), "@", "ovn.kubernetes.io/"))
	k.addIP(port, "join", h.Name, address, "podName: "+h.Name)
	k.addGroup("ovn.default." + h.Name)
	k.addGroup("node." + h.Name)
	k.addPolicy(30000, "ip4.dst == "+h.Address, "action=reroute nexthops="+address)
	k.addPolicy(29000, "ip4.src == $ovn.default."+h.Name+"_ip4", "action=reroute nexthops="+address)
	k.addACL("node."+h.Name, "to-lport", 3000, fmt.Sprintf("ip4.src == %s && ip4.dst == $node.%s_ip4", address, h.Name), "allow-related")
	k.lab.Check(h.Do(func() (err error) {
		for set, networks := range map[string]string{
			"ovn40subnets": "10.16.0.0 100.64.0.0", "ovn40subnets-nat": "10.16.0.0", "ovn40services": "10.96.0.0", "operators": "",
		} {
			k.lab.Check(netlink.IpsetCreate(set, "hash:net", netlink.IpsetCreateOptions{}))
			for _, network := range strings.Fields(networks) {
				k.lab.Check(netlink.IpsetAdd(set, &netlink.IPSetEntry{IP: net.ParseIP(network).To4(), CIDR: 16}))
			}
		}
		return nil
	}))
	k.inHost(h, k.read("testdata/kubeovn/iptables.txt"), "iptables-nft-restore", "--noflush")
}

// addPod does what kube-ovn-controller does for a new Pod, and returns once that runs.
func (k *kubeOVN) addPod(name, node, address, annotations string) *lab.Workload {
	k.t.Helper()
	h, port := k.nodes[node], name+".default"
	mac := lab.MACOf(port)
	h.Write("pods/"+name, fmt.Sprintf("%s %v\n", address, mac))
	k.nb(`lsp-add ovn-default %s -- lsp-set-addresses %[1]s '%v %s' -- set Logical_Switch_Port %[1]s %[4]s external_ids:ls=ovn-default
		external_ids:pod=default/%[5]s`, port, mac, address, vendor, name)
	k.nb("--id=@p get Logical_Switch_Port %s -- add Port_Group node.%s ports @p -- add Port_Group ovn.default.%[2]s ports @p", port, node)
	k.Apply(strings.ReplaceAll(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}, annotations: {
 @allocated: "true", @routed: "true", @cidr: 10.16.0.0/16, @gateway: 10.16.0.1, @ip_address: %s, @mac_address: "%v",
 @logical_switch: ovn-default, @logical_router: ovn-cluster, @pod_nic_type: veth-pair, %s}},
 spec: {nodeName: %s, terminationGracePeriodSeconds: 0, containers: [{name: c, image: "localhost/busybox:1"}]}}`,
		name, address, mac, annotations, node), "@", "ovn.kubernetes.io/"))
	k.addIP(port, "ovn-default", node, address, "podName: "+name+", namespace: default")
	k.Kubectl("wait --timeout=80s --for=condition=Ready pod/" + name)
	w := h.PodWorkload(name, k.read(h.Path("pods/"+name+".netns")))
	k.lab.Check(w.Do(func() error { return host.DisableChecksumOffload("eth0") }))
	k.pods[name] = w
	return w
}
