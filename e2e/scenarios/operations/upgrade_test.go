package operations

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
)

var previous = flag.String("previous", "", "the kiln from which TestARollingUpgradeLosesNothing starts, if not this one")

func TestARollingUpgradeLosesNothing(t *testing.T) { fixture.InBothModes(t, checkRollingUpgrade) }

func checkRollingUpgrade(t *testing.T, l *lab.Lab) {
	l.Program = cmp.Or(*previous, lab.Binary())
	service := func(n int) string {
		return fixture.Object("Service", fmt.Sprint("ns/s", n),
			fmt.Sprintf("clusterIP: 10.96.0.%d, selector: {app: web}, ports: [{port: 80}]", n))
	}
	manifest := service(1) + fixture.Object("NetworkPolicy", "ns/web",
		"podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: client}}}]}]")
	hosts := l.Cluster(manifest, "a", "b", "c")
	client, web, stranger := hosts[0].Pod("ns/client", "client", ""), hosts[1].Pod("ns/web", "web", ""), hosts[2].Pod("ns/stranger", "", "")
	web.Serve(80)
	answer := fmt.Sprint("web sees ", client.IPs()[0])
	client.Hears("tcp 10.96.0.1:80", answer)
	stranger.Reaches(client)
	pings, otherPings, talk := client.KeepPinging(web.IPs()[0]), stranger.KeepPinging(client.IPs()[0]),
		client.KeepTalking("tcp 10.96.0.1:80", answer)
	forbidden := stranger.KeepSending(web, fmt.Sprint(web.IPs()[0], ":99"))

	before := namesAndAddresses(hosts)
	fixture.ExpectText(t, strings.Join(before, "\n"), "ovn-default", web.IPs()[0].String())
	services := 1
	expectChangesToWork := func() {
		services++
		manifest += service(services)
		fixture.Publish(hosts, manifest)
		client.Hears(fmt.Sprintf("tcp 10.96.0.%d:80", services), answer)
	}
	install := func(h *lab.Host) {
		if status := h.Agent.Stop(); status != 0 {
			t.Errorf("%s stops with the status %d", h.Name, status)
		}
		h.Program = lab.Binary()
		h.StartKiln()
	}
	g := guide.Open(l, "upgrade.md")
	g.Instead("apt-get", install)
	if l.HasZones {
		install(l.Store)
		l.Store.AwaitReady()
		expectChangesToWork()
		l.Manager.Stop()
		l.StartManager()
		expectChangesToWork()
		for _, h := range hosts {
			g.With("w1", h.Name).Follow("3. Upgrade the other hosts")
			expectChangesToWork()
		}
	} else {
		g.Follow("1. Check the cluster, and take a backup")
		for _, h := range hosts {
			g.With("a#", h.Name+"#", "a is ready", h.Name+" is ready").Follow("2. Upgrade the central hosts, one at a time")
			expectChangesToWork()
		}
		g.Follow("4. Check the result")
	}
	pings()
	otherPings()
	talk()
	if leaked := forbidden(); leaked > 0 {
		t.Errorf("%d forbidden packets came through", leaked)
	}
	after := namesAndAddresses(hosts)
	for _, row := range before {
		if !slices.Contains(after, row) {
			t.Errorf("this row is renamed, or its address has moved: %s", row)
		}
	}

	t.Log("what the last version attached is this one's, and a runtime may still have its plugin")
	hosts[2].Detach(stranger)
	hosts[2].Program = l.Program
	hosts[2].Pod("ns/stranger", "client", "").Reaches(web)
}

// namesAndAddresses has a line for each named row in each host's Northbound.
func namesAndAddresses(hosts []*lab.Host) (rows []string) {
	for _, h := range hosts {
		for _, columns := range []string{
			"Logical_Switch", "Logical_Router", "Port_Group", "Address_Set", "Load_Balancer",
			"Logical_Switch_Port addresses", "Logical_Router_Port mac networks",
		} {
			dump := h.Stock("ovsdb-client dump --format=csv --no-headings unix:%s OVN_Northbound %s _uuid name",
				h.Path("ovnnb_db.sock"), columns)
			for row := range strings.Lines(dump) {
				rows = append(rows, h.Name+": "+strings.TrimSpace(row))
			}
		}
	}
	return rows
}
