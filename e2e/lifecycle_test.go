package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/lab"
)

// refusal returns all that a command of kiln says, which must fail.
func refusal(t *testing.T, h *lab.Host, command string) string {
	t.Helper()
	out, err := h.TryKiln(command)
	if err == nil {
		t.Fatalf("kiln %s succeeded:\n%s", command, out)
	}
	return err.Error()
}

// reconfigure gives a host's kiln another configuration file.
func reconfigure(h *lab.Host, settings string) {
	h.Write("kiln.yaml", settings)
	h.Kiln("reload")
}

func TestDrainingMovesGatewaysAndStrandsNone(t *testing.T) {
	t.Parallel()
	s := allKiln.build(t)
	_, b, outside := edge(s)
	holder := func() string {
		return s.SB("get Chassis %s name", s.SB("get Port_Binding cr-r-ext chassis"))
	}
	s.NB("lrp-set-gateway-chassis r-ext hv1 20 -- lr-nat-add r snat 172.16.0.1 10.0.0.0/24")
	s.Sync()
	expectText(t, refusal(t, s.Host, "chassis drain hv1"), "would strand r-ext")
	s.NB("lrp-set-gateway-chassis r-ext hv2 10")
	s.Sync()
	s.eventually(s.hv2.Stock, "ovs-appctl bfd/show", "Forwarding: true")
	s.eventually(s.SB, "--bare --columns=chassis find Port_Binding logical_port=cr-r-ext", s.SB("get Chassis hv1 _uuid"))

	expectText(t, s.Kiln("chassis drain hv1"), "1 moved")
	expectText(t, holder(), "hv2")
	b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
	expectText(t, s.Kiln("chassis list"), "drained")
	expectText(t, refusal(t, s.Host, "chassis drain hv2"), "would strand r-ext")

	t.Log("a drained chassis is the last resort")
	c := s.Chassis("hv3", lab.Kiln).Plug("blue", "c", "10.0.0.3/24").Via("10.0.0.254")
	s.hv2.Agent.Kill()
	s.hv2.SetUnderlay(false)
	c.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
	s.Kiln("chassis undrain hv1")

	t.Log("a gateway that does not take over leaves the port where it is")
	expectText(t, refusal(t, s.Host, "chassis drain hv1 --timeout 1s"), "no other gateway has taken r-ext")
	s.eventually(s.SB, "list Chassis", "!kiln-drained")
	outside.Pings("172.16.0.1")

	t.Log("deleting")
	expectText(t, refusal(t, s.Host, "chassis delete hv1"), "kiln still runs on hv1")
	s.Kiln("chassis delete hv2")
	for _, table := range []string{"Chassis", "Chassis_Private", "Encap"} {
		s.eventually(s.SB, "list "+table, "!hv2")
	}
	s.eventually(s.SB, "get Port_Binding b chassis", "[]")
	s.eventually(s.NB, "lsp-get-up b", "down")
	s.eventually(s.hv1.Stock, "ovs-vsctl list-ports br-int", "!ovn-hv2")
	expectText(t, s.hv1.Stock("ovs-vsctl list-ports br-int"), "ovn-hv3")
}

func TestTheGatewayRoleAndTheSelectorChangeLive(t *testing.T) {
	t.Parallel()
	s := allKiln.build(t)
	edge(s)
	const gateway, option = "role: node\nnode-labels: openstack.c5c3.io/gateway=true\n", "enable-chassis-as-gw"
	s.hv1.Agent.Stop()
	s.hv1.StartKiln("--config", s.hv1.Write("kiln.yaml", "role: node\n"))
	s.hv1.AwaitReady()
	announces := func(text string) {
		t.Helper()
		s.eventually(s.hv1.Stock, "ovs-vsctl get open . external_ids", text)
		s.eventually(s.SB, "get Chassis hv1 other_config", text)
	}
	announces("!" + option)
	reconfigure(s.hv1, gateway)
	announces(option)
	s.NB("lrp-set-gateway-chassis r-ext hv1 20")
	s.Sync()

	t.Log("the role goes only once its ports have")
	reconfigure(s.hv1, "role: node\n")
	s.hv1.AwaitOutput("status", "no other chassis can take the ports r-ext")
	announces(option)
	s.NB("lrp-set-gateway-chassis r-ext hv2 10")
	announces("!" + option)
	s.eventually(s.hv1.Stock, "ovs-vsctl get open . external_ids", "!ovn-cms-options")
	s.eventually(s.SB, "get Port_Binding cr-r-ext chassis", s.SB("get Chassis hv2 _uuid"))

	t.Log("the operator's own options stay")
	s.hv1.Stock("ovs-vsctl set open . external_ids:ovn-cms-options=availability-zones=east")
	reconfigure(s.hv1, "role: node\ngateway: true\n")
	announces("availability-zones=east," + option)
	s.eventually(s.SB, "get Port_Binding cr-r-ext chassis", s.SB("get Chassis hv1 _uuid"))
	reconfigure(s.hv1, "role: node\n")
	announces("!" + option)
	announces("availability-zones=east")

	t.Log("a host that is not selected is no chassis")
	const selector = "role: node\nchassis-selector: openstack.c5c3.io/chassis=true\n"
	reconfigure(s.hv1, selector)
	s.hv1.AwaitOutput("status", "it stays a chassis while it has the ports a")
	s.NB("lsp-del a")
	s.hv1.AwaitOutput("status", "the host is no chassis")
	s.eventually(s.SB, "list Chassis", "!hv1")
	s.eventually(s.hv1.Stock, "ovs-vsctl list-ports br-int", "!ovn-hv2")
	s.eventually(s.hv1.Stock, "ovs-ofctl dump-flows br-int", "!cookie")
	reconfigure(s.hv1, selector+"node-labels: openstack.c5c3.io/chassis=true\n")
	s.hv1.AwaitReady()
	s.hv1.Plug("blue", "d", "10.0.0.4/24").Pings("10.0.0.2")
}

func TestHostsWithOneIdentityDoNotFight(t *testing.T) {
	t.Parallel()
	s := allKiln.build(t)
	s.NB("ls-add blue")
	a, b := s.hv1.Plug("blue", "a", "10.0.0.1/24"), s.hv2.Plug("blue", "b", "10.0.0.2/24")
	before := s.SB("list Encap") + s.SB("--columns=_uuid,name,encaps list Chassis")
	twin := s.lab.Host("twin").WithOVS()
	start := func(flags ...string) {
		twin.StartKiln(append(flags, "--role=node", "--sb=tcp:"+s.Address+":6642")...)
	}
	start("--name=hv1", "--encap-ip", twin.TunnelIP)
	twin.AwaitOutput("status", fmt.Sprintf(`the host at %s has the same system-id, "hv1"`, s.hv1.TunnelIP))
	twin.Stock("ovs-vsctl set open . external_ids:system-id=twin external_ids:ovn-encap-ip=%s", s.hv2.TunnelIP)
	twin.AwaitOutput("status", `the chassis "hv2" has the same tunnel address`)
	if after := s.SB("list Encap") + s.SB("--columns=_uuid,name,encaps list Chassis"); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	a.Reaches(b)
	twin.Stock("ovs-vsctl set open . external_ids:ovn-encap-ip=%s", twin.TunnelIP)
	twin.Kiln("status --wait=ChassisRegistered,FlowsInstalled --timeout 40s")

	t.Log("a host keeps its id, also at another address")
	twin.Agent.Stop()
	twin.Stock("ovs-vsctl remove open . external_ids system-id")
	start("--name=renamed", "--encap-ip=192.0.2.99")
	s.eventually(s.SB, "--bare --columns=ip find Encap chassis_name=twin", "192.0.2.99")
}

func TestDeletingANodeDeletesItsChassis(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Cluster(object("Subnet", "ovn-default",
		`cidrBlock: 10.16.0.0/16, natOutgoing: true, gatewayType: centralized, gatewayNode: "b,c"`), "a", "b", "c")
	a, outside := hosts[0], l.Host("outside").Itself()
	outside.Serve(80)
	pod := a.Pod("ns/pod", "", "")
	hosts[2].Pod("ns/lost", "", "")
	a.AwaitOutput("chassis list -o yaml", "node: c")
	a.AwaitOutput("chassis list -o yaml", "node: b")
	a.Kiln("chassis drain c")
	pod.Hears("tcp 198.51.100.4:80", "outside sees 198.51.100.2")
	a.Kiln("chassis undrain c")
	a.Kiln("chassis drain b")
	pod.Hears("tcp 198.51.100.4:80", "outside sees 198.51.100.3")

	hosts[2].Agent.Stop()
	l.Await(func() error { _, err := a.TryKiln("delete node c"); return err })
	l.Await(func() error {
		if all := a.Stock("ovn-sbctl --no-leader-only show") + a.Kiln("get ips"); strings.Contains(all, "Chassis c") ||
			strings.Contains(all, "lost") || strings.Contains(all, "node-c") {
			return fmt.Errorf("something is left:\n%s", all)
		}
		return nil
	})
	expectText(t, a.Kiln("chassis list"), hosts[1].TunnelIP)
	pod.Hears("tcp 198.51.100.4:80", "outside sees 198.51.100.2")
}

func TestApplyAndDelete(t *testing.T) {
	t.Parallel()
	h := lab.New(t).Cluster(object("Vpc", "filed", ""), "solo")[0]
	file := h.Write("more.yaml", object("Subnet", "blue", "cidrBlock: 10.1.0.0/24")+object("Vpc", "filed", "")+object("Subnet", "bad",
		"cidrBlock: 10.2/16"))
	expectText(t, refusal(t, h, "apply -f "+file), `applied Subnet "blue"`, `Vpc "filed" is declared by a manifest`, "more.yaml:6: ")
	h.Kiln("apply -f " + h.Write("more.yaml", object("Subnet", "blue", "cidrBlock: 10.1.0.0/23")))
	h.AwaitOutput("get subnet blue", "10.1.0.0/23")
	expectText(t, refusal(t, h, "delete vpc filed"), "is declared")
	h.Kiln("delete -f " + file)
	expectText(t, refusal(t, h, "delete subnet none"), "not found")
}

func TestACloneLeavesTheOriginalsPodsAloneAndARenamedHostKeepsIts(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	original, clone := l.Host("original").WithOVS(), l.Host("clone").WithOVS()
	original.StartKiln("--role=all", "--insecure", "--encap-ip", original.TunnelIP, "--sb-listen=ptcp:6642")
	original.AwaitReady()
	one, two := original.Attach("one", ""), original.Attach("two", "")
	before := original.Kiln("get nodes -o json") + original.Kiln("get pods -o json")
	clone.StartKiln("--role=node", "--name=original", "--encap-ip", clone.TunnelIP, "--sb=tcp:"+original.Address+":6642",
		"--node-labels=is=clone")
	clone.AwaitOutput("status", "has the same system-id")
	if _, err := clone.CNI(lab.Call{Command: "STATUS", Version: "1.1.0"}); err == nil {
		t.Error("the clone would take a workload")
	}
	one.Reaches(two)
	clone.Agent.Stop()
	if after := original.Kiln("get nodes -o json") + original.Kiln("get pods -o json"); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}

	original.AwaitOutput("chassis list -o yaml", "node: original")
	original.Stock("ovs-vsctl set open . external_ids:system-id=renamed")
	original.AwaitOutput("status", "kiln chassis delete original")
	original.AwaitOutput("get nodes", "renamed")
	original.Kiln("chassis delete original")
	original.AwaitOutput("chassis list", "renamed")
	original.AwaitReady()
	expectText(t, original.Kiln("get pods"), "one", "two")
	one.Reaches(two)
}
