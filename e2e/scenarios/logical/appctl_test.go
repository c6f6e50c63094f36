package logical

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
)

func TestOperatorsCommandsAnswerAsStocksDo(t *testing.T) {
	t.Parallel()
	for _, maker := range []lab.Maker{lab.Kiln, lab.Stock} {
		t.Run(string(maker), func(t *testing.T) {
			t.Parallel()
			s := fixture.Tiers{DB: maker, Northd: maker, HV1: maker, HV2: maker}.Build(t)
			a, b := pair(s)
			node := func(format string, args ...any) string {
				return s.HV1.Stock("ovn-appctl -t ovn-controller "+format, args...)
			}
			northd := func(format string, args ...any) string { return s.Stock("ovn-appctl -t ovn-northd "+format, args...) }
			s.NB("lb-add web 10.0.0.100:80 10.0.0.2:80,10.0.0.3:80 -- ls-lb-add blue web -- meter-add slow drop 5 pktps " +
				"-- --log --meter=slow acl-add blue from-lport 10 'udp.dst == 7' drop")
			s.Sync()
			zone := strings.Trim(s.HV1.Stock("ovs-vsctl get bridge br-int external_ids:ct-zone-a"), "\"\n")
			fixture.ExpectText(t, node("ct-zone-list"), "a "+zone)
			fixture.ExpectText(t, node("group-table-list"), "type=select", "10.0.0.2:80")
			fixture.ExpectText(t, node("meter-table-list"), "slow: ")
			fixture.ExpectText(t, node("vlog/set warn")+node("vlog/list")+node("vlog/set info")+node("memory/show"), "console",
				"WARN", "-KB:")
			fixture.ExpectText(t, s.SB("get Chassis hv1 other_config:datapath-type"), lab.Datapath())
			s.Eventually(s.HV1.Stock, "ovs-vsctl get bridge br-int external_ids:ovn-nb-cfg",
				strings.TrimSpace(s.NB("get NB_Global . nb_cfg")))

			wire := b.Wire()
			microflow := fmt.Sprintf(`inport == "a" && eth.src == %v && eth.dst == %v && ip.ttl == 9 && `, a.MAC, b.MAC)
			node("inject-pkt '%sip4.src == 10.0.0.1 && ip4.dst == 10.0.0.2 && udp.src == 1 && udp.dst == 5000'", microflow)
			wire.Sees(nil, "TTL=9 ", "SrcIP=10.0.0.1 ", "DstPort=5000")
			if _, err := s.HV1.TryStock("ovn-appctl -t ovn-controller inject-pkt '%stcp.dst == {1, 2}'", microflow); err == nil {
				t.Error("it injects several packets as one")
			}

			finish := a.KeepPinging(b.IPs()[0])
			node("recompute")
			northd("inc-engine/recompute")
			s.Sync()
			finish()

			northd("pause")
			fixture.ExpectText(t, northd("is-paused")+northd("status"), "true", "Status: paused")
			s.NB("ls-add green")
			s.Eventually(s.SB, "list Datapath_Binding", "!green")
			northd("resume")
			s.Eventually(s.SB, "list Datapath_Binding", "green")
			fixture.ExpectText(t, northd("is-paused")+northd("status"), "false", "Status: active")

			node("debug/pause")
			fixture.ExpectText(t, node("debug/status"), "paused")
			s.NB("--wait=sb acl-add blue from-lport 20 'inport == \"a\"' drop")
			a.Pings("10.0.0.2")
			node("debug/resume")
			fixture.ExpectText(t, node("debug/status"), "running")
			s.Sync()
			a.CannotPing("10.0.0.2")
			s.ExpectNoProblems()
		})
	}
}

func TestDetraceLeadsFromATraceToTheRows(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	s.NB("create Address_Set name=many addresses=%s", fixture.ListOf(20, ",", func(i int) string { return fmt.Sprint("10.0.1.", i) }))
	s.NB("acl-add blue from-lport 10 'ip4.src == $many' drop -- acl-add blue from-lport 20 'ip4.src == $many && tcp.dst == 80' allow")
	s.Sync()
	detrace := func(packet string) string {
		trace := s.HV1.Stock("ovs-appctl ofproto/trace br-int in_port=a,dl_src=%v,dl_dst=%v,%s,nw_dst=10.0.0.2", a.MAC, b.MAC, packet)
		out, err := s.Lab.Try(trace+"\n", s.Env(), "/usr/bin/python3", stock.Path("root/usr/bin/ovn-detrace"))
		s.Lab.Check(err)
		return out
	}
	fixture.ExpectText(t, detrace("udp,nw_src=10.0.1.7"), `Port Binding: logical_port "a"`, "Logical flow: table=5 (ls_in_acl_eval)",
		"ACL: from-lport, priority=10, match=(ip4.src == $many), drop")
	fixture.ExpectText(t, detrace("tcp,tcp_dst=80,nw_src=10.0.1.7"), "ACL: from-lport, priority=20", "Logical Switch Port: b",
		`Port Binding: logical_port "b"`)
}

func TestAnUnsupportedPeerIsNamed(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	s.SB("chassis-add old geneve 192.0.2.99 -- set Chassis old other_config:iface-types=geneve other_config:ct-no-masked-label=true")
	s.AwaitOutput("status", `Chassis "old": its ovn-controller is not supported`)
	s.SB("chassis-del old")
	s.NB("set NB_Global . options:northd_internal_version=24.03.6-20.33.0-76.8")
	s.Sync()
	s.ExpectNoProblems()
	s.Agent.Stop()
	s.StartKiln("--role=db", "--insecure", "--sb-listen", s.Listener())
	s.AwaitReady()
	s.SB("remove SB_Global . options kiln-northd")
	s.HV1.AwaitOutput("status", "ovn-northd 24.03: it is not supported")
}
