package traffic

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func pkiOf(l *lab.Lab, cluster, file string) string { return l.Dir + "/" + cluster + "-pki/" + file }

// joinedClusters has the gateways e2, e3 and w1.
func joinedClusters(l *lab.Lab) (east, west []*lab.Host) {
	pki := func(cluster, file string) string { return pkiOf(l, cluster, file) }
	for cluster, names := range map[string]string{"east": "e1 e2 e3", "west": "w1", "stranger": "w1"} {
		l.Run(lab.Binary(), "pki", "init", "--dir", pki(cluster, ""))
		l.Run(lab.Binary(), append([]string{"pki", "issue", "--central", "--dir", pki(cluster, "")}, strings.Fields(names)...)...)
	}
	found := func(cluster, peer, gateways, addresses, manifest string, names ...string) []*lab.Host {
		file, settings := l.Dir+"/"+cluster+".yaml", map[string]string{}
		l.Run("sh", "-c", `echo "$1" >$0`, file, fmt.Sprintf(`{name: %s, gateways: [%s], peers: [{name: %s, listen: ":6645", addresses: `+
			`[%s], ca: %s, links: [{id: 1, vpc: ovn-cluster}, {id: 2, vpc: red}]}]}`,
			cluster, gateways, peer, addresses, pki(peer, "ca.crt")))
		for _, name := range names {
			settings[name] = fmt.Sprintf("interconnect: %s\ntls-cert: %s\ntls-key: %s\ntls-ca: %s", file, pki(cluster, name+".crt"),
				pki(cluster, name+".key"), pki(cluster, "ca.crt"))
		}
		return l.ClusterWith(settings, manifest, names...)
	}
	subnets := func(n int) string {
		return fixture.Object("Subnet", "ovn-default", fmt.Sprintf(`cidrBlock: "10.%d.0.0/16,fd00:%[1]d::/64"`, n)) + fixture.Object("Vpc",
			"red", "") +
			fixture.Object("Subnet", "red-net", fmt.Sprintf("vpc: red, cidrBlock: 10.%d.0.0/24", n)) + fixture.Object("Subnet", "own",
			fmt.Sprintf("cidrBlock: 172.16.%d.0/24, disableInterConnection: true", n))
	}
	east = found("east", "west", "e2, e3", "'198.51.100.4:6645'", subnets(1)+fixture.Object("Subnet", "same", "cidrBlock: 10.9.0.0/24"),
		"e1",
		"e2", "e3")
	west = found("west", "east", "w1", "'198.51.100.1:6645', '198.51.100.2:6645', '198.51.100.3:6645'",
		subnets(2)+fixture.Object("Subnet", "wide", "cidrBlock: 10.9.0.0/16"), "w1")
	return east, west
}

func TestTwoClustersAreJoined(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	east, west := joinedClusters(l)
	here, there := east[0].Attach("here", ""), west[0].Attach("there", "")
	here.Reaches(there)
	there.Reaches(here)
	east[0].Attach("red1", "red-net").Reaches(west[0].Attach("red2", "red-net"))
	own := west[0].Attach("own", "own")
	there.Reaches(own)
	here.CannotReach(own)
	own.CannotPing(here.IPs()[0].String()) // it has only IPv4
	east[0].AwaitOutput("get vpc ovn-cluster", "10.9.0.0/16 of the cluster west is left out, as it overlaps the Subnet same")

	t.Log("a gateway is lost")
	east[0].AwaitOutput("get vpc ovn-cluster -o yaml", "gateway: e")
	lost, spare := east[1], east[2]
	if strings.Contains(east[0].Kiln("get vpc ovn-cluster -o yaml"), "gateway: e3") {
		lost, spare = spare, lost
	}
	lost.Agent.Kill()
	lost.VSwitchd.Kill()
	east[0].AwaitOutput("get vpc ovn-cluster -o yaml", "gateway: "+spare.Name)
	here.Reaches(there)

	t.Log("the other control plane is down, and this one restarts")
	west[0].Agent.Kill()
	finish := here.KeepPinging(there.IPs()[0])
	for _, h := range []*lab.Host{east[0], spare} {
		h.Agent.Stop()
		h.StartKiln()
	}
	east[0].AwaitOutput("status", "it does not answer, so its last routes stay")
	finish()

	t.Log("a certificate of another authority is refused")
	west[0].StartKiln("--config", west[0].Path("kiln.yaml"), "--tls-cert", pkiOf(l, "stranger", "w1.crt"), "--tls-key",
		pkiOf(l, "stranger", "w1.key"), "--tls-ca", pkiOf(l, "stranger", "ca.crt"))
	east[0].AwaitOutput("status", "certificate")
	here.Reaches(there)
}
