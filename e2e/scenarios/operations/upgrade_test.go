package operations

import (
	"cmp"
	"flag"
	"fmt"
	"testing"

	"kiln/e2e/fixture"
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

	services := 1
	expectChangesToWork := func() {
		services++
		manifest += service(services)
		fixture.Publish(hosts, manifest)
		client.Hears(fmt.Sprintf("tcp 10.96.0.%d:80", services), answer)
	}
	upgrade := func(h *lab.Host) {
		if status := h.Agent.Stop(); status != 0 {
			t.Errorf("%s stops with the status %d", h.Name, status)
		}
		h.Program = lab.Binary()
		h.StartKiln()
		h.AwaitReady()
		expectChangesToWork()
	}
	if l.HasZones {
		upgrade(l.Store)
		l.Manager.Stop()
		l.StartManager()
		expectChangesToWork()
	}
	for _, h := range hosts {
		upgrade(h)
	}
	pings()
	otherPings()
	talk()
	if leaked := forbidden(); leaked > 0 {
		t.Errorf("%d forbidden packets came through", leaked)
	}

	t.Log("what the last version attached is this one's, and a runtime may still have its plugin")
	hosts[2].Detach(stranger)
	hosts[2].Program = l.Program
	hosts[2].Pod("ns/stranger", "client", "").Reaches(web)
}
