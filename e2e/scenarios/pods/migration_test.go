package pods

import (
	"flag"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

var guestImage = flag.String("guest", "", "the directory that e2e/setup/guest prints")

// watchSilence pings without a pause. The function that it returns ends that, and says how long there was no answer at most.
func watchSilence(from *lab.Workload, to netip.Addr) (finish func() time.Duration) {
	const patience = 20 * time.Millisecond
	stop, longest := make(chan struct{}), make(chan time.Duration)
	go func() {
		var most time.Duration
		for last, giveUp := time.Now(), time.After(5*time.Minute); ; {
			answer, _ := from.Ping(to, 64, patience)
			most = max(most, time.Since(last))
			if answer == "echo reply from "+to.String() {
				last = time.Now()
			}
			select {
			case <-stop:
				longest <- most
				return
			case <-giveUp:
				return
			case <-time.After(patience / 4):
			}
		}
	}()
	return func() time.Duration {
		close(stop)
		return <-longest
	}
}

func TestAGuestMigrates(t *testing.T) {
	if *guestImage == "" {
		t.Skip("make test-migration runs this")
	}
	l := lab.New(t)
	const id, mac, address = "09b11c53-8b5c-4eeb-8f00-d84eaa0aaa4f", "52:54:00:00:00:05", "10.16.0.55"
	network := func(nodes string) string {
		return fixture.DualStack("") + fixture.Object("Machine", "ns/vm",
			fmt.Sprintf("%s, interfaceID: %s, macAddress: %q, addresses: [%s]", nodes, id, mac, address))
	}
	hosts := l.Cluster(network("nodeName: a"), "a", "b", "c")
	client := hosts[2].Pod("ns/client", "", "")
	guest := hosts[0].StartGuest("vm", *guestImage, mac, id)
	fixture.AwaitText(l, guest.Console, "the guest is up", "inet "+address+"/16", "mtu 1400", "fd00:16::/64 dev eth0", "default via fe80:")
	finishTalking := client.KeepTalking("tcp "+address+":7", "?")
	for i, move := range [][2]*lab.Host{{hosts[0], hosts[1]}, {hosts[1], hosts[2]}, {hosts[2], hosts[0]}} {
		from, to := move[0], move[1]
		fixture.Publish(hosts, network("nodeName: "+from.Name+", migratingTo: "+to.Name))
		incoming := fmt.Sprintf("tcp:%s:%d", to.Address, 4444+i)
		next := to.StartGuest("vm", *guestImage, mac, id, "-incoming", incoming)
		finishWatching := watchSilence(client, netip.MustParseAddr(address))
		pause := guest.Migrate(incoming)
		client.Pings(address)
		guest.Unplug()
		fixture.Publish(hosts, network("nodeName: "+to.Name))
		fixture.AwaitText(l, func() string { return to.Kiln("get machines") }, "!,"+to.Name)
		fixture.AwaitHealth(l, to)
		silence := finishWatching()
		t.Logf("from %s to %s: QEMU paused the guest for %v, and the longest silence was %v", from.Name, to.Name, pause, silence)
		if silence-pause > 500*time.Millisecond {
			t.Error("the network has added more than half a second")
		}
		guest = next
	}
	finishTalking()
}
