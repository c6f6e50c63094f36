package pods

import (
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestASubnetsDropYieldsToAGroup(t *testing.T) {
	fixture.InBothModes(t, func(_ *testing.T, l *lab.Lab) {
		hosts := l.Cluster(fixture.DualStack(`acls: [{direction: to-lport, priority: 100, action: drop, match: "tcp.dst == 80"}]`)+
			fixture.Object("SecurityGroup", "web", "ingressRules: ["+groupRules(allowWeb, "")+"]")+
			fixture.Object("Service", "ns/web", "clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]"), "a", "b")
		client, plain := hosts[0].Pod("ns/client", "", ""), hosts[1].Pod("ns/plain", "", "")
		member := hosts[1].Pod("ns/member", "web", `"ovn.kubernetes.io/security_groups": "web"`)
		member.Serve(80)
		plain.Serve(80)
		for i, ip := range member.IPs() {
			client.Hears(fixture.At(ip, 80), "member sees "+client.IPs()[i].String())
		}
		client.Hears(fixture.At(plain.IPs()[0], 80), "silence")
		client.Hears("tcp 10.96.0.1:80", sighting(member, client))
	})
}
