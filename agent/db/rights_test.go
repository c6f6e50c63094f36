package db

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/store"
)

type fixture struct {
	t      *testing.T
	policy policy
	data   *ovsdb.Snapshot
	role   string
}

func id(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(name)) }

// try runs a transaction as a chassis, or with no name with full rights.
func (f *fixture) try(chassis string, ops ...ovsdb.Op) string {
	var env ovsdb.Env
	if chassis != "" {
		judge := f.policy.judge(store.Client{Name: chassis, Role: f.role}, f.data)
		env.Permit, env.Accept = judge.Permit, judge.Accept
	}
	outcome := ovsdb.Execute(f.data, ops, env)
	f.data = outcome.Data
	if outcome.Err != nil {
		return outcome.Err.Error()
	}
	return ""
}

func (f *fixture) may(chassis string, ops ...ovsdb.Op) {
	f.t.Helper()
	if refusal := f.try(chassis, ops...); refusal != "" {
		f.t.Errorf("%s is refused: %s", chassis, refusal)
	}
}

func (f *fixture) mayNot(chassis, why string, ops ...ovsdb.Op) {
	f.t.Helper()
	if refusal := f.try(chassis, ops...); !strings.Contains(refusal, why) {
		f.t.Errorf("%s got %q, want %q", chassis, refusal, why)
	}
}

func register(name, hostname, ip string) []ovsdb.Op {
	chassis, encap := sb.ChassisTable, sb.EncapTable
	return []ovsdb.Op{
		ovsdb.Insert("Chassis", id(name), chassis.Name.Is(name), chassis.Hostname.Is(hostname), chassis.Encaps.Is(id(name))),
		ovsdb.Insert("Encap", id(name), encap.Type.Is("geneve"), encap.IP.Is(ip), encap.ChassisName.Is(name)),
	}
}

// newSouthbound has the chassis a, b and c, and a role that leaves everything to the checks beyond RBAC.
func newSouthbound(t *testing.T) *fixture {
	f := &fixture{t: t, policy: newPolicy(0), data: ovsdb.NewSnapshot(sb.Schema())}
	permission, granted := sb.RBACPermissionTable, map[string]ovsdb.UUID{}
	for table, owner := range map[string]string{
		"Chassis": "name", "Chassis_Private": "name", "Encap": "chassis_name", "Port_Binding": "", "FDB": "", "Controller_Event": "",
	} {
		var columns []string
		for _, c := range sb.Schema().Table(table).Columns {
			columns = append(columns, c.Name)
		}
		granted[table] = id(table)
		f.may("", ovsdb.Insert(permission.Name, id(table), permission.Authorization.Is(owner),
			permission.InsertDelete.Is(true), permission.Update.Is(columns...)))
	}
	f.may("", ovsdb.Insert("RBAC_Role", id("role"), sb.RBACRoleTable.Name.Is(chassisRole), sb.RBACRoleTable.Permissions.Is(granted)),
		ovsdb.Insert("Datapath_Binding", id("switch"), sb.DatapathBindingTable.TunnelKey.Is(1)))
	for i, name := range []string{"a", "b", "c"} {
		f.may(name, register(name, name+".example", fmt.Sprint("2001:db8::", i+1))...)
	}
	return f
}

var binding = sb.PortBindingTable

func (f *fixture) addPort(name string, fields ...ovsdb.Field) {
	key := binding.TunnelKey.Is(int64(1 + f.data.Len(binding.Name)))
	f.may("", ovsdb.Insert(binding.Name, id(name), append(fields, binding.LogicalPort.Is(name), binding.Datapath.Is(id("switch")), key)...))
}

func requested(list string) ovsdb.Field {
	return binding.Options.Is(map[string]string{requestedOption: list})
}

func set(port string, fields ...ovsdb.Field) ovsdb.Op {
	return ovsdb.Update(binding.Name, id(port), fields...)
}

func claim(port, chassis string) ovsdb.Op {
	return set(port, binding.Chassis.Is(id(chassis)), binding.Encap.Is(id(chassis)), binding.Up.Is(true))
}

func TestAChassisCannotTouchAPortThatIsRequestedForAnother(t *testing.T) {
	const denied = ovsdb.PermissionError
	f := newSouthbound(t)
	f.addPort("pod", requested("a"))
	f.addPort("nested", binding.ParentPort.Is("pod"))
	f.addPort("virtual", binding.Type.Is("virtual"), binding.Options.Is(map[string]string{"virtual-parents": "pod"}))
	f.mayNot("b", denied, claim("virtual", "b"))
	f.mayNot("b", denied, claim("pod", "b"))
	f.mayNot("b", denied, claim("nested", "b"))
	f.mayNot("b", denied, set("virtual", binding.Chassis.Is(id("b")), binding.VirtualParent.Is("pod")))
	f.mayNot("a", denied, claim("pod", "b"))
	f.may("a", claim("pod", "a"), claim("nested", "a"), set("virtual", binding.Chassis.Is(id("a")), binding.VirtualParent.Is("pod")))
	for _, field := range []ovsdb.Field{
		binding.Chassis.Is(id("b")), binding.Chassis.Unset(), binding.Up.Is(false), binding.Encap.Unset(), binding.Encap.Is(id("b")),
		binding.AdditionalChassis.Is(id("b")), binding.AdditionalEncap.Is(id("b")), requested("b"), binding.Options.Is(nil),
		binding.Options.Is(map[string]string{requestedOption: "a", activatedOption: "b"}), binding.VirtualParent.Is("nested"),
	} {
		f.mayNot("b", denied, set("pod", field))
	}
	f.mayNot("b", denied, set("pod", requested("b")), claim("pod", "b"), set("pod", requested("a")))

	t.Log("a migration")
	f.may("", set("pod", requested("a,b")))
	f.mayNot("c", denied, set("pod", binding.AdditionalChassis.Is(id("c"))))
	f.may("b", set("pod", binding.AdditionalChassis.Is(id("b")), binding.AdditionalEncap.Is(id("b"))))
	f.may("b", set("pod", binding.Options.Is(map[string]string{requestedOption: "a,b", activatedOption: "b"})))
	f.may("", set("pod", requested("b")))
	f.may("a", set("pod", binding.Chassis.Unset(), binding.Encap.Unset()), set("nested", binding.Chassis.Unset(), binding.Up.Is(false)))
	f.may("a", set("pod", binding.Up.Is(false)), set("virtual", binding.Chassis.Unset(), binding.VirtualParent.Unset()))
	f.may("b", claim("pod", "b"), set("pod", binding.AdditionalChassis.Is(), binding.AdditionalEncap.Is()))

	t.Log("a release that comes after the next host's claim succeeds, and changes nothing")
	f.may("", set("pod", requested("c")))
	f.may("c", claim("pod", "c"))
	before := f.data
	f.may("b", set("pod", binding.Chassis.Unset(), binding.Up.Is(false)))
	f.mayNot("a", denied, set("pod", binding.Chassis.Unset()))
	if f.data != before {
		t.Error("the port was released")
	}

	t.Log("a port that names no chassis, and a gateway's")
	f.addPort("free")
	f.may("a", claim("free", "a"))
	f.may("c", claim("free", "c"))
	f.mayNot("c", denied, set("free", requested("c")))
	f.may("", ovsdb.Insert("HA_Chassis", id("a"), sb.HAChassisTable.Chassis.Is(id("a"))),
		ovsdb.Insert("HA_Chassis", id("b"), sb.HAChassisTable.Chassis.Is(id("b"))),
		ovsdb.Insert("HA_Chassis_Group", id("group"), sb.HAChassisGroupTable.HAChassis.Is(id("a"), id("b"))))
	f.addPort("gateway", binding.Type.Is("chassisredirect"), binding.HAChassisGroup.Is(id("group")))
	f.may("a", claim("gateway", "a"))
	f.may("b", claim("gateway", "b"))
	f.mayNot("c", denied, claim("gateway", "c"))
	f.addPort("pinned", binding.Type.Is("l3gateway"), binding.Options.Is(map[string]string{"l3gateway-chassis": "a"}))
	f.mayNot("b", denied, claim("pinned", "b"))
	f.may("a", claim("pinned", "a"))
}

func TestAChassisCannotPoseAsAnother(t *testing.T) {
	f := newSouthbound(t)
	f.addPort("vm", requested("a.example"))
	f.addPort("pod", requested("b"))
	f.may("a", claim("vm", "a"))
	f.mayNot("d", "host name", register("d", "a.example", "192.0.2.4")...)
	f.mayNot("d", "tunnel address", register("d", "b", "2001:DB8:0::1")...)
	f.may("d", register("d", "b", "192.0.2.4")...)
	f.mayNot("d", "another chassis", claim("pod", "d"))
	f.may("e", register("e", "c.example", "192.0.2.5")...)
	f.mayNot("d", "another chassis", ovsdb.Update("Chassis", id("d"), sb.ChassisTable.Encaps.Is(id("a"))))
	f.mayNot("d", "permission", ovsdb.Update("Encap", id("a"), sb.EncapTable.IP.Is("192.0.2.9")))
	f.may("d", ovsdb.Update("Encap", id("d"), sb.EncapTable.IP.Is("192.0.2.9")))
	private := sb.ChassisPrivateTable
	f.mayNot("d", "another chassis", ovsdb.Insert("Chassis_Private", id("d"), private.Name.Is("d"), private.Chassis.Is(id("a"))))
	f.may("d", ovsdb.Insert("Chassis_Private", id("d"), private.Name.Is("d"), private.Chassis.Is(id("d"))))
	f.may("a", ovsdb.Delete("Chassis", id("a")))

	f.role = "auditor"
	f.mayNot("d", "permission", ovsdb.Delete("Chassis", id("d")))
	granted := sb.RBACRoleTable.Permissions.Is(map[string]ovsdb.UUID{"Chassis": id("Chassis")})
	f.may("", ovsdb.Insert("RBAC_Role", id("auditor"), sb.RBACRoleTable.Name.Is("auditor"), granted))
	f.may("d", ovsdb.Delete("Chassis", id("d")))
}

func TestEachChassisHasAQuotaOfSouthboundRows(t *testing.T) {
	f := newSouthbound(t)
	learn := func(first, count int) (ops []ovsdb.Op) {
		for i := range count {
			mac := fmt.Sprint(first + i)
			ops = append(ops, ovsdb.Insert("FDB", id(mac), sb.FDBTable.MAC.Is(mac), sb.FDBTable.DPKey.Is(1), sb.FDBTable.PortKey.Is(1)))
		}
		return ops
	}
	const most = 1 << 14
	f.may("a", learn(0, most)...)
	f.mayNot("a", "limit of 16384 learned rows", learn(most, 1)...)
	f.may("b", learn(most, 1)...)
	f.may("a", append(learn(most+1, 1), ovsdb.Delete("FDB", id("0")))...)
	f.may("", ovsdb.Delete("FDB", id("1")))
	f.may("a", learn(most+2, 1)...)
	f.mayNot("a", "limit of 16384 learned rows", learn(most+3, 1)...)
	huge := strings.Repeat("x", 1<<20)
	f.mayNot("b", "limit of 512 bytes", ovsdb.Update("FDB", id("2"), sb.FDBTable.MAC.Is(huge)))
	f.mayNot("b", "limit of 262144 bytes", ovsdb.Update("Chassis", id("b"), sb.ChassisTable.ExternalIDs.Is(map[string]string{"k": huge})))
}

func object(kind objects.Kind, name, node string, annotations map[string]string, more ...ovsdb.Field) ovsdb.Op {
	t, namespace, spec := kilndb.ObjectTable, "", ""
	if kind == objects.KindPod {
		namespace, spec = "ns", fmt.Sprintf(`{"nodeName":%q}`, node)
	}
	fields := []ovsdb.Field{
		t.Kind.Is(string(kind)), t.Namespace.Is(namespace), t.Name.Is(name), t.Spec.Is(spec),
		t.Annotations.Is(annotations), t.Origin.Is(string(objects.OriginAPI)),
	}
	return ovsdb.Insert("Object", id(fmt.Sprintf("%s/%s/%s", kind, namespace, name)), append(fields, more...)...)
}

func TestAChassisWritesOnlyItsOwnObjectsAndOnlySoMany(t *testing.T) {
	const denied, pod, node = ovsdb.PermissionError, objects.KindPod, objects.KindNode
	f, table := &fixture{t: t, policy: newPolicy(0), data: ovsdb.NewSnapshot(kilndb.Schema())}, kilndb.ObjectTable
	f.may("a", object(node, "a", "", map[string]string{objects.AnnotationChassis: "a", objects.AnnotationEncapIP: "192.0.2.1"}))
	f.may("a", object(pod, "web", "a", nil))
	for _, op := range []ovsdb.Op{
		object(node, "c", "", nil), object(pod, "p", "a", nil), object(objects.KindSubnet, "b", "", nil),
		object(node, "b", "", map[string]string{objects.AnnotationChassis: "a"}),
		object(node, "b", "", map[string]string{objects.AnnotationEncapIP: "::ffff:192.0.2.1"}),
		object(node, "b", "", map[string]string{objects.AnnotationIPAddress: "100.64.0.9"}),
		object(pod, "p", "b", map[string]string{objects.AnnotationAllocated: "true"}),
		object(pod, "p", "b", map[string]string{"net.ns.ovn.kubernetes.io/allocated": "true"}),
		object(pod, "p", "b", nil, table.Status.Is("{}")), object(pod, "p", "b", nil, table.Held.Is(true)),
		object(pod, "p", "b", nil, table.Origin.Is("manifest")), object(pod, "", "b", nil),
		ovsdb.Delete("Object", id("Pod/ns/web")), ovsdb.Update("Object", id("Node//a"), table.Labels.Is(map[string]string{"k": "v"})),
	} {
		f.mayNot("b", denied, op)
	}
	f.may("b", object(node, "b", "", map[string]string{objects.AnnotationChassis: "b", objects.AnnotationEncapIP: "192.0.2.2"}))
	for _, field := range []ovsdb.Field{
		table.Status.Is("{}"), table.Spec.Is(`{"nodeName":"b"}`),
		table.Annotations.Is(map[string]string{objects.AnnotationIPAddress: "10.0.0.1"}),
	} {
		f.mayNot("a", denied, ovsdb.Update("Object", id("Pod/ns/web"), field))
	}

	var many []ovsdb.Op
	for i := range 4095 {
		many = append(many, object(pod, fmt.Sprint("p", i), "b", nil))
	}
	f.may("b", many...)
	f.mayNot("b", "limit of 4096 objects", object(pod, "more", "b", nil))
	f.policy = newPolicy(0)
	f.mayNot("b", "limit of 4096 objects", object(pod, "more", "b", nil))
	f.may("b", ovsdb.Delete("Object", id("Pod/ns/p0")))
	f.may("b", object(pod, "more", "b", nil))

	large := map[string]string{"k": strings.Repeat("x", 250<<10)}
	for i := range 65 {
		f.may("a", object(pod, fmt.Sprint("large", i), "a", large))
	}
	f.mayNot("a", "limit of 16 MiB", object(pod, "large", "a", large))
}
