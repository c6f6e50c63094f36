package logical

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// farm is a client and two servers on a switch, with a router to send VIPs to.
func farm(s fixture.Site) (client, near, far *lab.Workload) {
	s.NB("ls-add blue")
	s.Route("r", "blue", "10.0.0.254/24", "fd00::fe/64")
	plug := func(h *lab.Host, name string, n int) *lab.Workload {
		return h.Plug("blue", name, fmt.Sprintf("10.0.0.%d/24", n), fmt.Sprintf("fd00::%d/64", n)).Via("10.0.0.254", "fd00::fe")
	}
	return plug(s.HV1, "client", 1), plug(s.HV1, "near", 2), plug(s.HV2, "far", 3)
}

func TestLoadBalancersOnASwitch(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		client, near, far := farm(s)
		near.Serve(8080)
		far.Serve(8080)
		client.Hears("tcp 10.96.0.1:80", "silence")
		for _, protocol := range []string{"tcp", "udp"} {
			s.NB("lb-add %s 10.96.0.1:80 10.0.0.2:8080,10.0.0.3:8080 %[1]s -- lb-add %[1]s [fd96::1]:80 [fd00::2]:8080,[fd00::3]:8080 "+
				"%[1]s -- ls-lb-add blue %[1]s", protocol)
			client.Hears(protocol+" 10.96.0.1:80", "near sees 10.0.0.1", "far sees 10.0.0.1")
			client.Hears(protocol+" [fd96::1]:80", "near sees fd00::1", "far sees fd00::1")
		}

		t.Log("a backend reaches itself from the VIP, or from the address that is set")
		far.Hears("tcp 10.96.0.1:80", "near sees 10.0.0.3", "far sees 10.96.0.1")
		far.Hears("udp [fd96::1]:80", "near sees fd00::3", "far sees fd96::1")
		s.NB("set Load_Balancer tcp options:hairpin_snat_ip=169.254.0.5")
		far.Hears("tcp 10.96.0.1:80", "near sees 10.0.0.3", "far sees 169.254.0.5")

		t.Log("a whole address, in a group; and ACLs see the backend after the load balancer")
		s.NB("--id=@lb create Load_Balancer name=whole vips:10.96.0.2=10.0.0.3 -- --id=@g create Load_Balancer_Group name=g " +
			"load_balancer=@lb -- add Logical_Switch blue load_balancer_group @g")
		client.Hears("tcp 10.96.0.2:8080", "far sees 10.0.0.1")
		client.Pings("10.96.0.2")
		s.NB("--apply-after-lb acl-add blue from-lport 10 'ip4.dst == 10.0.0.3 && udp' drop")
		client.Hears("udp 10.96.0.2:8080", "silence")
		client.Hears("tcp 10.96.0.2:8080", "far sees 10.0.0.1")
		s.NB("acl-del blue")

		t.Log("without backends")
		s.NB("--reject lb-add refusing 10.96.0.3:80 '' tcp -- --reject lb-add refusing6 [fd96::3]:80 '' udp -- ls-lb-add blue refusing " +
			"-- ls-lb-add blue refusing6")
		client.Hears("tcp 10.96.0.3:80", "refused")
		client.Hears("udp [fd96::3]:80", "refused")

		t.Log("SCTP")
		s.NB("lb-add sctp 10.96.0.4:80 10.0.0.3:80 sctp -- ls-lb-add blue sctp")
		s.Sync()
		wire := client.Wire()
		far.Wire().Sees(func() {
			wire.SendIP(lab.MACOf("r-blue"), "10.0.0.1", "10.96.0.4", layers.IPProtocolSCTP, &layers.SCTP{SrcPort: 7, DstPort: 80},
				gopacket.Payload{1, 0, 0, 20, 9, 9, 9, 9, 19: 0})
		}, "DstIP=10.0.0.3 ", "Protocol=SCTP")
	})
}

func TestClientsStayWithABackendOrLeaveIt(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		client, near, far := farm(s)
		near.Serve(80)
		far.Serve(80)
		s.NB("lb-add lb 10.96.0.1:80 10.0.0.2:80,10.0.0.3:80 udp -- lb-add lb [fd96::1]:80 [fd00::2]:80,[fd00::3]:80 udp -- " +
			"ls-lb-add blue lb")
		expectOne := func(service string) {
			t.Helper()
			s.Sync()
			fixture.AwaitOneBackend(s.Lab, client, service)
		}
		s.NB("set Load_Balancer lb selection_fields=ip_src,ip_dst")
		expectOne("udp 10.96.0.1:80")
		s.NB("set Load_Balancer lb selection_fields=ip_src,tp_src")
		client.Hears("udp 10.96.0.1:80", "near sees 10.0.0.1", "far sees 10.0.0.1")
		s.NB("set Load_Balancer lb selection_fields=[] options:affinity_timeout=60")
		expectOne("udp 10.96.0.1:80")
		expectOne("udp [fd96::1]:80")

		t.Log("a UDP connection leaves a backend that is removed, which ovn-controller must be told to do")
		s.NB("lb-add moving 10.96.0.2:80 10.0.0.2:80 udp -- ls-lb-add blue moving -- set Load_Balancer moving options:ct_flush=%t",
			s.Makers.HV1 == lab.Stock)
		s.Sync()
		conn, err := client.Open("udp 10.96.0.2:80")
		s.Lab.Check(err)
		fixture.ExpectText(t, lab.Hear(conn), "near sees")
		s.NB("--may-exist lb-add moving 10.96.0.2:80 10.0.0.3:80 udp")
		s.Sync()
		fixture.ExpectText(t, lab.Hear(conn), "far sees")
	})
}

func TestHealthChecks(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		client, near, far := farm(s)
		near.Serve(80)
		stop := far.Serve(80)
		s.NB("acl-add blue to-lport 10 'ip4.src == 10.0.0.253' drop -- acl-add blue to-lport 5 ip allow-related")
		for _, lb := range [][5]string{
			{"tcp", "10.96.0.1:80", "10.0.0.2", "10.0.0.3", "10.0.0.253"}, {"udp", "10.96.0.1:80", "10.0.0.2", "10.0.0.3", "10.0.0.253"},
			{"tcp", "[fd96::1]:80", "[fd00::2]", "[fd00::3]", "[fd00::fd]"},
		} {
			s.NB(`--id=@check create Load_Balancer_Health_Check 'vip="%[2]s"' `+
				`options={interval=1,timeout=1,success_count=1,failure_count=1} -- `+
				`--id=@lb create Load_Balancer protocol=%[1]s health_check=@check 'vips={"%[2]s"="%[3]s:80,%[4]s:80"}' `+
				`'ip_port_mappings={"%[3]s"="near:%[5]s","%[4]s"="far:%[5]s"}' -- `+
				`add Logical_Switch blue load_balancer @lb`, lb[0], lb[1], lb[2], lb[3], lb[4])
		}
		expect := func(status string, servers ...string) {
			t.Helper()
			s.Eventually(s.SB, "--bare --columns=status find Service_Monitor logical_port=far", strings.Repeat(status+"\n\n", 2)+status)
			for service, source := range map[string]string{
				"tcp 10.96.0.1:80": "10.0.0.1", "udp 10.96.0.1:80": "10.0.0.1", "tcp [fd96::1]:80": "fd00::1",
			} {
				client.Hears(service, strings.Split(strings.Join(servers, " sees "+source+",")+" sees "+source, ",")...)
			}
		}
		expect("online", "near", "far")
		stop()
		expect("offline", "near")
		far.Serve(80)
		expect("online", "near", "far")
	})
}

func TestADatagramInFragmentsReachesAVIP(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		if s.Makers.Northd.IsOldest() || s.Makers.HV1.IsOldest() || s.Makers.HV2.IsOldest() {
			t.Skip("OVN 25.03 looks for the port in each fragment")
		}
		a, _, outside := fixture.Edge(s)
		s.NB("lrp-set-gateway-chassis r-ext hv2 -- lb-add inner 10.9.0.1:8000 10.0.0.2:80 udp -- lb-add inner [fd09::1]:8000 " +
			"[fd00::2]:80 udp " +
			"-- ls-lb-add blue inner -- lb-add outer 172.16.0.20:8000 10.0.0.1:80,10.0.0.2:80 udp -- lr-lb-add r outer")
		expect := func(client *lab.Workload, vip, want string) {
			client.IP("link set eth0 mtu 1300")
			s.Lab.Await(func() error {
				conn := fixture.Must(client.Open("udp " + vip))
				_, _ = conn.Write(make([]byte, 3600))
				_ = conn.SetDeadline(time.Now().Add(time.Second))
				answer := make([]byte, 100)
				size, _ := conn.Read(answer)
				return fixture.Lacks(string(answer[:size]), want)
			})
		}
		expect(a, "10.9.0.1:8000", "b sees 10.0.0.1")
		expect(outside, "172.16.0.20:8000", "sees 172.16.0.100")
		s.NB("--wait=hv acl-add blue to-lport 1 ip allow-related")
		expect(a, "10.9.0.1:8000", "b sees 10.0.0.1")
		expect(a, "[fd09::1]:8000", "b sees fd00::1")
	})
}
