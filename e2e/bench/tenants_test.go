package bench

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/fixture"
	"kiln/e2e/workload"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

const (
	tenants = "tenants"

	centralWork  = "CPU of db, northd and controller, ms"
	centralPeak  = "peak memory of db, northd and controller, MB"
	nodeWork     = "node: CPU, ms"
	logicalFlows = "logical flows"
)

var tenantCounts = []int{1, 20, 200}

func tenantGroup(count int) string { return fmt.Sprint(tenants, "-", count) }

// tenant returns all that one has. Its name is that of its Vpc and of its namespace. A manifest cannot declare Pods.
func tenant(name string) (manifest string, pods []*objects.Pod) {
	const allow = "ipVersion: ipv4, priority: 10, policy: allow, remoteType: address, remoteAddress: 0.0.0.0/0"
	const rules = "ingressRules: [{" + allow + ", protocol: tcp, portRangeMin: 80, portRangeMax: 80}], egressRules: [{" + allow + "}]"
	manifest = fixture.Object("Vpc", name, "enableExternal: true, namespaces: ["+name+"]") +
		fixture.Object("Subnet", name+"-web", "default: true, natOutgoing: true, cidrBlock: 10.1.0.0/24, vpc: "+name) +
		fixture.Object("Subnet", name+"-db", "natOutgoing: true, cidrBlock: 10.2.0.0/24, vpc: "+name) +
		fixture.Object("SecurityGroup", name, "namespaces: ["+name+"], allowSameGroupTraffic: true, "+rules) +
		fixture.Object("OvnEip", name, "") +
		fixture.Object("OvnFip", name, fmt.Sprintf("ovnEip: %s, ipName: web.%[1]s", name)) +
		fixture.Object("Machine", name+"/vm", "nodeName: "+workload.Local+", securityGroups: ["+name+"]") +
		fixture.Object("OvnEip", name+"-front", "") +
		fixture.Object("RouterLBRule", name,
			fmt.Sprintf("ovnEip: %s-front, vpc: %[1]s, namespace: %[1]s, selector: ['app: web'], ports: [{port: 80}]", name))
	for _, role := range []string{"web", "db"} {
		annotations := map[string]string{objects.AnnotationSecurityGroups: name, objects.AnnotationSubnet: name + "-" + role}
		pods = append(pods, &objects.Pod{
			Meta: objects.Meta{Name: role, Namespace: name, Labels: map[string]string{"app": role}, Annotations: annotations},
			Spec: objects.PodSpec{NodeName: workload.Local},
		})
	}
	return manifest, pods
}

// measureTenants has all Pods and gateways on the one real host. CPU counts from each process's start until all is in force.
func measureTenants(r run, count int) {
	files := map[string]string{
		"external.yaml": fixture.Object("Vlan", "flat", "provider: physnet") +
			fixture.Object("Subnet", "external", "cidrBlock: 172.20.0.0/16, vlan: flat"),
	}
	var pods []*objects.Pod
	for i := range count {
		name := fmt.Sprint("t", i)
		manifest, own := tenant(name)
		files[name+".yaml"] = manifest
		pods = append(pods, own...)
	}
	s := r.newSite(files, 1, pods, len(pods))
	s.plugWorkloads()
	south := s.connect(s.central.Path(southSocket), sb.Name, "Port_Binding")
	south.await("all ports and gateways", func(data *ovsdb.Snapshot) bool {
		up := map[string]int{}
		for port := range sb.PortBindingTable.All(data) {
			if isUp, _ := port.Up(); isUp {
				up[port.Type()]++
			}
		}
		return up[""] >= len(pods)+count && up["chassisredirect"] >= count
	})
	south.Close()
	s.settle()
	r.record(centralWork, milliseconds(cpuTime(s.central.Agent)))
	r.record(nodeWork, milliseconds(cpuTime(s.node.Agent)))
	r.record(centralPeak, peakMemory(s.central.Agent))
	r.record(nodeMemory, peakMemory(s.node.Agent))
	r.record(nodeFlows, float64(s.countFlows()))
	r.record(logicalFlows, float64(s.openSouth("Logical_Flow").View().Data.Len("Logical_Flow")))
	// An object that is refused costs little, and would flatter the figures.
	for _, kind := range []string{"vpcs", "subnets", "security-groups", "ovn-fips", "machines", "router-lb-rules"} {
		fixture.AwaitText(r.lab, func() string { return fmt.Sprint(strings.Count(s.central.Kiln("get "+kind), " Ready") >= count) }, "true")
	}
}

// plugWorkloads binds each port that waits for an interface to a patch, as that costs no device.
func (s site) plugWorkloads() {
	south := s.openSouth("Port_Binding")
	defer south.Close()
	commands := []string{"add-br workloads -- set bridge workloads datapath_type=netdev fail_mode=secure"}
	for port := range sb.PortBindingTable.All(south.View().Data) {
		if port.Type() == "" && !strings.HasPrefix(port.ExternalIDs().Get(objects.OwnerKey), "Node/") {
			commands = append(commands, fmt.Sprintf("add-port br-int p%d -- set interface p%[1]d type=patch options:peer=q%[1]d "+
				"external_ids:iface-id=%s external_ids:iface-id-ver=%s "+
				"-- add-port workloads q%[1]d -- set interface q%[1]d type=patch options:peer=p%[1]d",
				len(commands), port.LogicalPort(), cmp.Or(port.Options().Get("iface-id-ver"), "any")))
		}
	}
	s.node.Stock("ovs-vsctl %s", strings.Join(commands, " -- "))
}

// reportTenants lets this part be run alone.
func reportTenants(b *testing.B) {
	f, err := loadFigures()
	if err != nil {
		b.Fatal(err)
	}
	f.printTenants(verdictFor(b))
}

// printTenants leaves the first Vpc out of the cost of each, as that has all that is spent only once.
func (f figures) printTenants(verdict func(bool, string) string) {
	some, many := tenantCounts[1], tenantCounts[2]
	fmt.Printf("\n| Vpcs | 1 | %d | %d | %[2]d against 1 | at most | each further one, at %[1]d | at %[2]d |\n", some, many)
	fmt.Print("| --- | --- | --- | --- | --- | --- | --- | --- |\n")
	for _, name := range []string{centralWork, centralPeak, nodeWork, nodeMemory, logicalFlows, nodeFlows} {
		of := func(count int) float64 { return f[keyOf(tenantGroup(count), kiln, name)] }
		each := func(count int) string { return number(max(0, of(count)-of(1)) / float64(count-1)) }
		holds := of(many) > 0 && of(many) <= float64(many)*of(1)
		fmt.Printf("| %s | %s | %s | %s | %s | %d%s | %s | %s |\n", name, number(of(1)), number(of(some)), number(of(many)),
			number(of(many)/of(1)), many, verdict(holds, "tenants: "+name), each(some), each(many))
	}
}
