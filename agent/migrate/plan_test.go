package migrate

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/controller/owned"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A sample is a cluster of one Node with the Pods web and client. kiln's northd stands in for Kube-OVN's.
type sample struct {
	t       *testing.T
	north   *ovsdb.Memory
	objects *embedded.Mirror
}

var marked = owned.ExternalIDs.Is(map[string]string{objects.VendorKey: objects.KubeOVNVendor})

func idOf(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte("of Kube-OVN: " + name)) }

func (s sample) write(ops ...ovsdb.Op) {
	s.t.Helper()
	if err := s.north.Transact(s.t.Context(), ops...); err != nil {
		s.t.Fatal(err)
	}
}

// addPart inserts a row, and puts it into a column of another.
func (s sample) addPart(table, name, parentTable, parent, column string, fields ...ovsdb.Field) {
	s.t.Helper()
	s.write(ovsdb.Insert(table, idOf(name), fields...),
		ovsdb.Mutate(parentTable, idOf(parent), column, ovsdb.SetOf(), ovsdb.SetOf(ovsdb.AtomOf(idOf(name)))))
}

func (s sample) put(kind objects.Kind, path, spec string, notes map[string]string) {
	key := kind.At(path)
	meta := objects.Meta{Namespace: key.Namespace, Name: key.Name, UID: objects.UID(path), Generation: 1, Annotations: notes}
	meta.Labels = map[string]string{"app": key.Name}
	s.objects.Change(nil, embedded.Copy{Kind: kind, Meta: meta, Spec: spec})
}

func (s sample) addSubnet(name, net string) {
	t, lsp := nb.LogicalRouterPortTable, nb.LogicalSwitchPortTable
	s.put(objects.KindSubnet, name, `{"cidrBlock": "`+net+`.0/24"}`, nil)
	s.write(ovsdb.Insert("Logical_Switch", idOf(name), nb.LogicalSwitchTable.Name.Is(name), marked))
	s.addPart("Logical_Router_Port", "ovn-cluster-"+name, "Logical_Router", "ovn-cluster", "ports", t.Name.Is("ovn-cluster-"+name),
		t.MAC.Is(owned.MACOf(name).String()), t.Networks.Is(net+".1/24"), marked)
	s.addPart("Logical_Switch_Port", name+"-ovn-cluster", "Logical_Switch", name, "ports", lsp.Name.Is(name+"-ovn-cluster"),
		lsp.Type.Is("router"), lsp.Addresses.Is("router"), lsp.Options.Is(map[string]string{"router-port": "ovn-cluster-" + name}))
}

// addPort returns the annotations of its Pod or Node.
func (s sample) addPort(name, subnet, net string, host int) map[string]string {
	lsp, mac, ip := nb.LogicalSwitchPortTable, owned.MACOf(name).String(), fmt.Sprint(net, ".", host)
	s.addPart("Logical_Switch_Port", name, "Logical_Switch", subnet, "ports", lsp.Name.Is(name), lsp.Addresses.Is(mac+" "+ip), marked)
	s.put(objects.KindIP, name, fmt.Sprintf(`{"subnet": %q, "ipAddress": %q, "macAddress": %q}`, subnet, ip, mac), nil)
	notes := map[string]string{}
	for key, value := range map[string]string{
		"allocated": "true", "logical_switch": subnet, "ip_address": ip, "mac_address": mac, "cidr": net + ".0/24", "gateway": net + ".1",
		"chassis": "id",
	} {
		notes["ovn.kubernetes.io/"+key] = value
	}
	return notes
}

func newSample(t *testing.T) sample {
	s := sample{t: t, north: &ovsdb.Memory{Data: ovsdb.NewSnapshot(nb.Schema())}, objects: embedded.NewMirror()}
	s.write(ovsdb.Insert("Logical_Router", idOf("ovn-cluster"), nb.LogicalRouterTable.Name.Is("ovn-cluster"), marked))
	s.put(objects.KindVpc, "ovn-cluster", "{}", nil)
	s.put(objects.KindNamespace, "ns", "", nil)
	s.addSubnet("ovn-default", "10.16.0")
	s.addSubnet("join", "100.64.0")
	route, policy := nb.LogicalRouterStaticRouteTable, nb.LogicalRouterPolicyTable
	s.addPart(route.Name, "route", "Logical_Router", "ovn-cluster", "static_routes", route.IPPrefix.Is("0.0.0.0/0"),
		route.Nexthop.Is("100.64.0.1"), marked)
	s.addPart(policy.Name, "out", "Logical_Router", "ovn-cluster", "policies", policy.Priority.Is(29000), policy.Action.Is("reroute"),
		policy.Match.Is("ip4.src == 10.16.0.0/24"), policy.Nexthops.Is("100.64.0.2"), marked)
	s.addPart(policy.Name, "in", "Logical_Router", "ovn-cluster", "policies", policy.Priority.Is(31000), policy.Action.Is("allow"),
		policy.Match.Is("ip4.dst == {10.16.0.0/24, 100.64.0.0/24}"), marked)
	s.put(objects.KindNode, "a", "", s.addPort("node-a", "join", "100.64.0", 2))
	s.put(objects.KindPod, "ns/web", `{"nodeName": "a"}`, s.addPort("web.ns", "ovn-default", "10.16.0", 10))
	s.put(objects.KindPod, "ns/client", `{"nodeName": "a"}`, s.addPort("client.ns", "ovn-default", "10.16.0", 11))
	return s
}

func (s sample) addACL(priority int64, match, action string, ids ovsdb.Field) {
	t := nb.ACLTable
	s.addPart("ACL", match, "Logical_Switch", "ovn-default", "acls", t.Direction.Is("to-lport"), t.Tier.Is(2), t.Priority.Is(priority),
		t.Match.Is(match), t.Action.Is(action), ids)
}

// isolateWeb does what Kube-OVN does for a NetworkPolicy that allows what a match says.
func (s sample) isolateWeb(allowed string) {
	s.addACL(2000, `outport == "web.ns" && ip`, "drop", marked)
	s.addACL(2001, `outport == "web.ns" && `+allowed, "allow-related", marked)
	s.addACL(3000, "ip4.src == 100.64.0.2", "allow-related", marked)
}

func (s sample) addPolicy(rule string) {
	s.put(objects.KindNetworkPolicy, "ns/web", `{"podSelector": {"matchLabels": {"app": "web"}}, "ingress": [`+rule+`]}`, nil)
}

func (s sample) plan(mostTraces int) *Plan {
	s.t.Helper()
	old, err := compile(s.t.Context(), Databases{North: s.north.Data, South: ovsdb.NewSnapshot(sb.Schema())}, problems{})
	if err != nil {
		s.t.Fatal(err)
	}
	e, south := sb.EncapTable, &ovsdb.Memory{Data: old.South}
	ops := []ovsdb.Op{
		ovsdb.Insert("Encap", idOf("encap"), e.Type.Is("geneve"), e.ChassisName.Is("id"), e.IP.Is("192.0.2.1")),
		ovsdb.Insert("Chassis", idOf("chassis"), sb.ChassisTable.Name.Is("id"), sb.ChassisTable.Encaps.Is(idOf("encap"))),
	}
	for port := range sb.PortBindingTable.All(old.South) {
		if port.Type() == "" {
			ops = append(ops, ovsdb.Update("Port_Binding", port.UUID(), sb.PortBindingTable.Chassis.Is(idOf("chassis"))))
		}
	}
	if err := south.Transact(s.t.Context(), ops...); err != nil {
		s.t.Fatal(err)
	}
	old, _ = compile(s.t.Context(), Databases{North: old.North, South: south.Data}, problems{})
	p, err := Rehearse(s.t.Context(), old, s.objects, mostTraces)
	if err != nil {
		s.t.Fatal(err)
	}
	return p
}

func TestThePlanStopsWhatWouldOpenAPodOrChangeAnAddress(t *testing.T) {
	const fromClient = `"from": [{"podSelector": {"matchLabels": {"app": "client"}}}]`
	for name, c := range map[string]struct {
		change          func(sample)
		blocker, closed string
	}{
		"nothing special": {change: func(sample) {}},
		"a policy that both enforce": {change: func(s sample) {
			s.isolateWeb("ip4.src == 10.16.0.11 && 80 <= tcp.dst <= 90")
			s.addPolicy(`{` + fromClient + `, "ports": [{"port": 80, "endPort": 90}]}`)
		}},
		"one port more": {blocker: "client.ns to web.ns tcp port 91 would pass", change: func(s sample) {
			s.isolateWeb("ip4.src == 10.16.0.11 && 80 <= tcp.dst <= 90")
			s.addPolicy(`{` + fromClient + `, "ports": [{"port": 80, "endPort": 91}]}`)
		}},
		"a wider network outside": {blocker: "192.168.255.254 to web.ns", change: func(s sample) {
			s.isolateWeb("ip4.src == 192.168.0.0/24")
			s.addPolicy(`{"from": [{"ipBlock": {"cidr": "192.168.0.0/16"}}]}`)
		}},
		"a policy without its object": {blocker: "client.ns to web.ns a ping would pass", change: func(s sample) {
			s.isolateWeb("tcp.dst == 80")
		}},
		"a policy that Kube-OVN does not enforce": {closed: "client.ns to web.ns a ping passes now", change: func(s sample) {
			s.addPolicy(`{"ports": [{"port": 80}]}`)
		}},
		"an ACL made by hand": {blocker: "has not marked it as its own", change: func(s sample) {
			s.addACL(5, "ip.ttl == 7", "drop", owned.ExternalIDs.Is(nil))
		}},
		"a drop by a field that is not traced": {blocker: "no object does that in kiln", change: func(s sample) {
			s.addACL(2500, "ip4.dst == 10.16.0.11 && tcp.src == 4444", "drop", marked)
		}},
		"the same from a Subnet's acls": {change: func(s sample) {
			const match = "ip4.dst == 10.16.0.11 && tcp.src == 4444"
			s.addACL(2500, match, "drop", marked)
			s.put(objects.KindSubnet, "ovn-default", `{"cidrBlock": "10.16.0.0/24",
				"acls": [{"direction": "to-lport", "priority": 2500, "action": "drop", "match": "`+match+`"}]}`, nil)
		}},
		"a port that was disabled by hand": {blocker: "it is disabled", change: func(s sample) {
			s.write(ovsdb.Update("Logical_Switch_Port", idOf("web.ns"), nb.LogicalSwitchPortTable.Enabled.Is(false)))
		}},
		"annotations that differ from the port": {blocker: "and would get", change: func(s sample) {
			lsp := nb.LogicalSwitchPortTable
			s.write(ovsdb.Update("Logical_Switch_Port", idOf("web.ns"), lsp.Addresses.Is("02:00:00:00:00:01 10.16.0.99")))
		}},
		"a translation without an object": {blocker: "would not keep its snat", change: func(s sample) {
			t := nb.NATTable
			s.addPart("NAT", "nat", "Logical_Router", "ovn-cluster", "nat", t.Type.Is("snat"), t.LogicalIP.Is("10.16.0.10"),
				t.ExternalIP.Is("192.0.2.9"), marked)
		}},
		"a gateway in Pods": {blocker: "Kube-OVN runs it in Pods", change: func(s sample) {
			s.put(objects.KindNATGateway, "gw", `{"vpc": "ovn-cluster", "subnet": "ovn-default", "lanIp": "10.16.0.200"}`, nil)
		}},
		"a Subnet that kiln cannot read": {blocker: `Subnet "odd"`, change: func(s sample) {
			s.put(objects.KindSubnet, "odd", `{"cidrBlock": "10.17.0.0/24", "privat": true}`, nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSample(t)
			c.change(s)
			p := s.plan(10000)
			expectFinding(t, "blockers", p.Blockers, c.blocker)
			if c.blocker == "" {
				expectFinding(t, "closed", p.Closed, c.closed)
			}
		})
	}
}

func expectFinding(t *testing.T, what string, list []Finding, text string) {
	t.Helper()
	if text == "" && len(list) > 0 || !strings.Contains(fmt.Sprint(list), text) {
		t.Errorf("%s: expected %q, and got %v", what, text, list)
	}
}

func TestThePlanKeepsRowsInPlaceAndNamesWhatDiffers(t *testing.T) {
	s := newSample(t)
	s.put(objects.KindIP, "db-0.ns", `{"subnet": "ovn-default", "ipAddress": "10.16.0.2"}`, nil)
	s.write(ovsdb.Insert("Logical_Switch", idOf("mine"), nb.LogicalSwitchTable.Name.Is("mine")))
	p := s.plan(10000)
	if got := fmt.Sprint(p.Adopted); got != "map[Logical_Router:1 Logical_Router_Port:2 Logical_Switch:2 Logical_Switch_Port:5]" {
		t.Errorf("these are adopted: %s", got)
	}
	if fmt.Sprint(p.Reservations) != "[db-0.ns]" {
		t.Errorf("these are reserved: %v", p.Reservations)
	}
	expectFinding(t, "differences", p.Differences, `Logical_Switch "mine" it is not Kube-OVN's, and stays`)
	expectFinding(t, "Pods", p.Pods, `Pod "ns/web" port security`)
	expectFinding(t, "blockers", s.plan(1).Blockers, "--most-traces")
}

func TestThePlanNamesEachStaleBalancer(t *testing.T) {
	s := newSample(t)
	const gone = "10.16.0.99:80"
	vips := map[string]string{"10.96.0.1:80": gone, "10.96.0.2:80": gone, "10.96.0.3:80": "10.16.0.10:80", "10.96.0.4:80": gone}
	s.addPart("Load_Balancer", "shared", "Logical_Switch", "ovn-default", "load_balancer",
		nb.LoadBalancerTable.Name.Is("cluster-tcp-loadbalancer"), nb.LoadBalancerTable.VIPs.Is(vips))
	s.put(objects.KindService, "ns/live", `{"clusterIP": "10.96.0.4", "ports": [{"port": 80}]}`, nil)
	p := s.plan(10000)
	if len(p.Blockers) != 2 {
		t.Errorf("expected one finding for each address that leads nowhere, and got %v", p.Blockers)
	}
	for _, at := range []string{"10.96.0.1:80", "10.96.0.2:80"} {
		expectFinding(t, "blockers", p.Blockers, fmt.Sprintf("`ovn-nbctl lb-del %v %s`", idOf("shared"), at))
	}
	expectFinding(t, "differences", p.Differences, "the balancer 10.96.0.3:80 no Service")
	if strings.Contains(fmt.Sprint(p.Differences), "10.96.0.4") {
		t.Errorf("a Service's address counts as stale: %v", p.Differences)
	}
}

func FuzzMentions(f *testing.F) {
	f.Add(`outport == @a && ip4.src == {$b_ip4, 10.0.0.0/8} && 80 <= tcp.dst <= 90 && inport == "c"`)
	f.Fuzz(func(_ *testing.T, match string) {
		newMentions().read(match)
		untracedWords(match)
	})
}
