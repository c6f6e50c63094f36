package traffic

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestATenantsBalancers(t *testing.T) {
	s := newPublicSite(t, "enableExternal: true")
	const backends = "namespace: red, selector: ['app: shop'], ports: [{port: 80, targetPort: 8080}, " +
		"{port: 53, targetPort: 8080, protocol: UDP}]"
	const rule = "priority: 1, policy: allow, protocol: all, remoteType: address, "
	s.publish(fixture.Object("OvnEip", "shop", `v4Ip: 172.20.0.50, v6Ip: "fd20::50"`),
		fixture.Object("Vip", "shop", `subnet: red-net, type: switch_lb_vip, v4ip: 10.1.0.80, v6ip: "fd01::80"`),
		fixture.Object("SwitchLBRule", "shop", `vip: "10.1.0.80,fd01::80", `+backends),
		fixture.Object("RouterLBRule", "shop", "ovnEip: shop, vpc: red, "+backends),
		fixture.Object("SecurityGroup", "shop", "ingressRules: [{"+rule+"ipVersion: ipv4, remoteAddress: 10.1.0.4/30}, {"+
			rule+"ipVersion: ipv4, remoteAddress: 172.20.0.1}, {"+rule+`ipVersion: ipv6, remoteAddress: "fd00::/8"}]`))
	one := s.hosts[0].Pod("red/one", "shop", `"ovn.kubernetes.io/security_groups": "shop"`)
	two := s.hosts[1].Pod("red/two", "shop", "")
	hears := func(names ...string) {
		t.Helper()
		each := func(client string) (answers []string) {
			for _, name := range names {
				answers = append(answers, name+" sees "+client)
			}
			return answers
		}
		s.web.Hears("tcp 10.1.0.80:80", each("10.1.0.5")...)
		s.web.Hears("udp 10.1.0.80:53", each("10.1.0.5")...)
		s.web.Hears("tcp [fd01::80]:80", each("fd01::5")...)
		s.web.Hears("tcp 172.20.0.50:80", each("10.1.0.5")...)
		s.outside.Hears("tcp 172.20.0.50:80", each("172.20.0.1")...)
		s.outside.Hears("tcp [fd20::50]:80", each("fd20::1")...)
	}
	stop := one.Serve(8080)
	hears("one")
	s.theirs.Hears("tcp 10.1.0.80:80", "silence")
	two.Serve(8080)
	hears("one", "two")

	t.Log("a backend that stops answering gets no more")
	stop()
	s.lab.Await(func() error {
		out := s.hosts[0].Stock("ovsdb-client dump unix:%s Service_Monitor ip protocol status", s.hosts[0].Path("ovnsb_db.sock"))
		if strings.Count(out, "offline") != 4 {
			return fmt.Errorf("not all its probes have failed:\n%s", out)
		}
		return nil
	})
	hears("two")
	fixture.AwaitHealth(s.lab, s.hosts[0])

	t.Log("a backend's Node dies, and so cannot tell")
	one.Serve(8080)
	hears("one", "two")
	s.hosts[1].Agent.Kill()
	s.hosts[1].VSwitchd.Kill()
	began := time.Now()
	fixture.AwaitText(s.lab, func() string {
		return s.hosts[0].Stock("ovsdb-client dump unix:%s Load_Balancer vips", s.hosts[0].Path(fixture.NBSocket))
	}, "!"+two.IPs()[0].String()+":8080")
	t.Logf("it is left out after %v", time.Since(began))
	hears("one")
}

func TestAVipMovesByVRRP(t *testing.T) {
	s := newPublicSite(t, "enableExternal: true")
	s.publish(fixture.Object("Vip", "gate", `subnet: red-net, namespace: red, selector: ["app: gate"], v4ip: 10.1.0.77, v6ip: "fd01::77"`),
		fixture.Object("OvnEip", "gate", "v4Ip: 172.20.0.50"), fixture.Object("OvnFip", "gate", "ovnEip: gate, ipType: vip, ipName: gate"))
	s.hosts[0].AwaitOutput("get vip gate", "Ready")
	start := func(h *lab.Host, name, app string, priority int) *lab.Process {
		w := h.Pod("red/"+name, app, `"ovn.kubernetes.io/aaps": "gate"`)
		w.Serve(80)
		const instance = "vrrp_instance %s {\n interface eth0\n virtual_router_id %d\n priority %d\n advert_int 0.2\n version 3\n" +
			" virtual_ipaddress {\n  %s\n }\n}\n"
		return w.StartKeepalived(fmt.Sprintf(instance, "four", priority/100, priority, "10.1.0.77/32") +
			fmt.Sprintf(instance, "six", priority/100, priority, "fd01::77/128"))
	}
	hears := func(name string) {
		t.Helper()
		s.web.Hears("tcp 10.1.0.77:80", name+" sees 10.1.0.5")
		s.web.Hears("tcp [fd01::77]:80", name+" sees fd01::5")
		s.more.Hears("tcp 10.1.0.77:80", name+" sees 10.2.0.5")
		s.outside.Hears("tcp 172.20.0.50:80", name+" sees 172.20.0.1")
	}
	first := start(s.hosts[1], "first", "gate", 150)
	start(s.hosts[2], "second", "gate", 100)
	// It is in another group, and so takes itself for the master.
	start(s.hosts[0], "stranger", "other", 200)
	hears("first")
	first.Stop()
	hears("second")
}
