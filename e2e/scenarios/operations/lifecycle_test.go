package operations

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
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
	s := fixture.AllKiln.Build(t)
	_, b, outside := fixture.Edge(s)
	holder := func() string {
		return s.SB("get Chassis %s name", s.SB("get Port_Binding cr-r-ext chassis"))
	}
	s.NB("lrp-set-gateway-chassis r-ext hv1 20 -- lr-nat-add r snat 172.16.0.1 10.0.0.0/24")
	s.Sync()
	fixture.ExpectText(t, refusal(t, s.Host, "chassis drain hv1"), "would strand r-ext")
	s.NB("lrp-set-gateway-chassis r-ext hv2 10")
	s.Sync()
	s.Eventually(s.HV2.Stock, "ovs-appctl bfd/show", "Forwarding: true")
	s.Eventually(s.SB, "--bare --columns=chassis find Port_Binding logical_port=cr-r-ext", s.SB("get Chassis hv1 _uuid"))

	fixture.ExpectText(t, s.Kiln("chassis drain hv1"), "1 moved")
	fixture.ExpectText(t, holder(), "hv2")
	b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
	fixture.ExpectText(t, s.Kiln("chassis list"), "drained")
	fixture.ExpectText(t, refusal(t, s.Host, "chassis drain hv2"), "would strand r-ext")

	t.Log("a drained chassis is the last resort")
	c := s.Chassis("hv3", lab.Kiln).Plug("blue", "c", "10.0.0.3/24").Via("10.0.0.254")
	s.HV2.Agent.Kill()
	s.HV2.SetUnderlay(false)
	c.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
	s.Kiln("chassis undrain hv1")

	t.Log("a gateway that does not take over leaves the port where it is")
	fixture.ExpectText(t, refusal(t, s.Host, "chassis drain hv1 --timeout 1s"), "no other gateway has taken r-ext")
	s.Eventually(s.SB, "list Chassis", "!kiln-drained")
	outside.Pings("172.16.0.1")

	t.Log("deleting")
	fixture.ExpectText(t, refusal(t, s.Host, "chassis delete hv1"), "kiln still runs on hv1")
	s.Kiln("chassis delete hv2")
	for _, table := range []string{"Chassis", "Chassis_Private", "Encap"} {
		s.Eventually(s.SB, "list "+table, "!hv2")
	}
	s.Eventually(s.SB, "get Port_Binding b chassis", "[]")
	s.Eventually(s.NB, "lsp-get-up b", "down")
	s.Eventually(s.HV1.Stock, "ovs-vsctl list-ports br-int", "!ovn-hv2")
	fixture.ExpectText(t, s.HV1.Stock("ovs-vsctl list-ports br-int"), "ovn-hv3")
}

func TestTheGatewayRoleAndTheSelectorChangeLive(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	fixture.Edge(s)
	const gateway, option = "role: node\nnode-labels: openstack.c5c3.io/gateway=true\n", "enable-chassis-as-gw"
	s.HV1.Agent.Stop()
	s.HV1.StartKiln("--config", s.HV1.Write("kiln.yaml", "role: node\n"))
	s.HV1.AwaitReady()
	announces := func(text string) {
		t.Helper()
		s.Eventually(s.HV1.Stock, "ovs-vsctl get open . external_ids", text)
		s.Eventually(s.SB, "get Chassis hv1 other_config", text)
	}
	announces("!" + option)
	reconfigure(s.HV1, gateway)
	announces(option)
	s.NB("lrp-set-gateway-chassis r-ext hv1 20")
	s.Sync()

	t.Log("the role goes only once its ports have")
	reconfigure(s.HV1, "role: node\n")
	s.HV1.AwaitOutput("status", "no other chassis can take the ports r-ext")
	announces(option)
	s.NB("lrp-set-gateway-chassis r-ext hv2 10")
	announces("!" + option)
	s.Eventually(s.HV1.Stock, "ovs-vsctl get open . external_ids", "!ovn-cms-options")
	s.Eventually(s.SB, "get Port_Binding cr-r-ext chassis", s.SB("get Chassis hv2 _uuid"))

	t.Log("the operator's own options stay")
	s.HV1.Stock("ovs-vsctl set open . external_ids:ovn-cms-options=availability-zones=east")
	reconfigure(s.HV1, "role: node\ngateway: true\n")
	announces("availability-zones=east," + option)
	s.Eventually(s.SB, "get Port_Binding cr-r-ext chassis", s.SB("get Chassis hv1 _uuid"))
	reconfigure(s.HV1, "role: node\n")
	announces("!" + option)
	announces("availability-zones=east")

	t.Log("a host that is not selected is no chassis")
	const selector = "role: node\nchassis-selector: openstack.c5c3.io/chassis=true\n"
	reconfigure(s.HV1, selector)
	s.HV1.AwaitOutput("status", "it stays a chassis while it has the ports a")
	s.NB("lsp-del a")
	s.HV1.AwaitOutput("status", "the host is no chassis")
	s.Eventually(s.SB, "list Chassis", "!hv1")
	s.Eventually(s.HV1.Stock, "ovs-vsctl list-ports br-int", "!ovn-hv2")
	s.Eventually(s.HV1.Stock, "ovs-ofctl dump-flows br-int", "!actions=")
	reconfigure(s.HV1, selector+"node-labels: openstack.c5c3.io/chassis=true\n")
	s.HV1.AwaitReady()
	s.HV1.Plug("blue", "d", "10.0.0.4/24").Pings("10.0.0.2")
}

func TestHostsWithOneIdentityDoNotFight(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	s.NB("ls-add blue")
	a, b := s.HV1.Plug("blue", "a", "10.0.0.1/24"), s.HV2.Plug("blue", "b", "10.0.0.2/24")
	before := s.SB("list Encap") + s.SB("--columns=_uuid,name,encaps list Chassis")
	twin := s.Lab.Host("twin").WithOVS()
	start := func(flags ...string) {
		twin.StartKiln(append(flags, "--role=node", "--sb=tcp:"+s.Address+":6642")...)
	}
	start("--name=hv1", "--encap-ip", twin.TunnelIP)
	twin.AwaitOutput("status", fmt.Sprintf(`the host at %s has the same system-id, "hv1"`, s.HV1.TunnelIP))
	twin.Stock("ovs-vsctl set open . external_ids:system-id=twin external_ids:ovn-encap-ip=%s", s.HV2.TunnelIP)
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
	s.Eventually(s.SB, "--bare --columns=ip find Encap chassis_name=twin", "192.0.2.99")
}

func TestDeletingANodeDeletesItsChassis(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Cluster(fixture.Object("Subnet", "ovn-default",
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
	fixture.ExpectText(t, a.Kiln("chassis list"), hosts[1].TunnelIP)
	pod.Hears("tcp 198.51.100.4:80", "outside sees 198.51.100.2")
}

func TestApplyAndDelete(t *testing.T) {
	t.Parallel()
	h := lab.New(t).Cluster(fixture.Object("Vpc", "filed", ""), "solo")[0]
	file := h.Write("more.yaml", fixture.Object("Subnet", "blue", "cidrBlock: 10.1.0.0/24")+fixture.Object("Vpc", "filed",
		"")+fixture.Object("Subnet", "bad",
		"cidrBlock: 10.2/16"))
	fixture.ExpectText(t, refusal(t, h, "apply -f "+file), `applied Subnet "blue"`, `Vpc "filed" is declared by a manifest`,
		"more.yaml:6: ")
	h.Kiln("apply -f " + h.Write("more.yaml", fixture.Object("Subnet", "blue", "cidrBlock: 10.1.0.0/23")))
	h.AwaitOutput("get subnet blue", "10.1.0.0/23")
	fixture.ExpectText(t, refusal(t, h, "delete vpc filed"), "is declared")
	h.Kiln("delete -f " + file)
	fixture.ExpectText(t, refusal(t, h, "delete subnet none"), "not found")
}

func TestACloneLeavesTheOriginalsPodsAloneAndARenamedHostKeepsIts(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	original, clone := l.Host("original").WithOVS(), l.Host("clone").WithOVS()
	original.StartKiln("--role=all", "--insecure", "--encap-ip", original.TunnelIP, "--sb-listen=ptcp:6642")
	original.AwaitReady()
	one, two := original.Attach("one", ""), original.Attach("two", "")
	// The host writes these once its own port is up, which may be after it is ready.
	for _, annotation := range []string{"kiln/keeps-clients", "kiln/networks", "kiln/reserved"} {
		original.AwaitOutput("get nodes -o json", annotation)
	}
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
	fixture.ExpectText(t, original.Kiln("get pods"), "one", "two")
	one.Reaches(two)
}
