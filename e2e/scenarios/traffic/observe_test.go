package traffic

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"kiln/agent/observe"
	"kiln/datapath/nft"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestObserveRecordsWhatAHostsOwnRulesDrop(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a := l.Cluster(fixture.DualStack("natOutgoing: true")+fixture.Object("LoadBalancerPool", "lan", "addresses: [198.51.100.50/32]")+
		fixture.Object("Service", "ns/guarded", "type: LoadBalancer, selector: {app: web}, loadBalancerSourceRanges: [198.51.100.100/32], "+
			"ports: [{name: t, port: 80}, {name: u, port: 53, protocol: UDP}]")+
		fixture.Object("Service", "ns/local", "type: NodePort, externalTrafficPolicy: Local, ipFamilyPolicy: RequireDualStack, "+
			"clusterIPs: [10.96.0.9, 'fd00:96::9'], selector: {app: far}, ports: [{port: 80, nodePort: 30080}]"), "a", "b")[0]
	friend, stranger := fixture.NeighborOf(l, "outside", 100), fixture.NeighborOf(l, "stranger", 101)
	a.Pod("ns/web", "web", "").Serve(80)
	l.Hosts()[1].Pod("ns/far", "far", "").Serve(80)
	verdictsHold := func() {
		friend.Hears("tcp 198.51.100.50:80", "web sees 198.51.100.100")
		stranger.Hears("tcp 198.51.100.50:80", "silence")
	}
	shows := func(command string, texts ...string) {
		fixture.AwaitText(l, func() string { out, err := a.TryKiln(command); return fmt.Sprint(out, err) }, texts...)
	}
	verdictsHold()
	friend.Hears("tcp 198.51.100.2:30080", "far sees 198.51.100.100")
	friend.Hears("tcp 198.51.100.1:30080", "silence")
	friend.Hears("tcp [2001:db8:1::1]:30080", "silence")
	const noBackend = " → service/ns/local:30080 tcp  dropped by Service ns/local " +
		"(its externalTrafficPolicy is Local, and this host has no backend)  [on a"
	shows("observe --cause no-backend --service ns/local", "198.51.100.100"+noBackend, "2001:db8:1::100"+noBackend)
	shows("observe --cause rule", "198.51.100.101 → service/ns/guarded:80 tcp  dropped by Service ns/guarded (loadBalancerSourceRanges)",
		"!198.51.100.100 →")
	shows("status", "!are not recorded")

	t.Log("a flood is recorded or counted as missed, and hides no other source")
	const burst, bursts = 40, 15
	flood := fixture.Must(stranger.Open("udp 198.51.100.50:53"))
	defer flood.Close()
	stranger.IP("addr add 198.51.100.102/32 dev lo")
	sent := uint64(0)
	l.Await(func() error {
		for range bursts {
			for range burst {
				fixture.Must(flood.Write([]byte("x")))
				sent++
			}
			friend.Hears("tcp 198.51.100.50:80", "web sees 198.51.100.100")
		}
		sendFrom(l, stranger, "198.51.100.102:0", "198.51.100.50:53")
		if fixture.Observed(l, a, "--limit 1").Missed.Drops == 0 {
			return fmt.Errorf("nothing was missed")
		}
		return nil
	})
	shows("observe --port 53", "198.51.100.102 → service/ns/guarded:53 udp")
	l.Await(func() error {
		report := fixture.Observed(l, a, "--port 53 --address 198.51.100.101")
		if len(report.Records) != 1 || report.Records[0].Count >= sent || report.Records[0].Count+report.Missed.Drops < sent {
			return fmt.Errorf("of %d, got %+v", sent, report)
		}
		return nil
	})

	t.Log("without the kernel's log the rules still drop, and status says what is lacking")
	a.Agent.Stop()
	var rival *nft.Logger
	l.Check(a.Do(func() (err error) {
		rival, err = nft.OpenLogger(0x6b6c)
		return err
	}))
	defer rival.Close()
	a.StartKiln()
	shows("status", "are not recorded on this host: the kernel lacks nfnetlink_log, or another program has its group 27500")
	fixture.AwaitText(l, func() string { return a.Shell("nft list ruleset") }, "!log prefix")
	verdictsHold()

	t.Log("with observe off, nothing is recorded")
	a.Agent.Stop()
	a.KilnEnv = append(a.KilnEnv, "KILN_OBSERVE=off")
	a.StartKiln()
	a.AwaitReady()
	verdictsHold()
	shows("status", "!are not recorded")
	fixture.AwaitText(l, func() string { return a.Flows() }, "!table=121", "!table=123")
	shows("observe --rules --host a", "no rule is counted, as observe is off")
	report := fixture.Observed(l, a, "--host a")
	if len(report.Records) > 0 || len(report.Hosts) != 1 || report.Hosts[0].Scope != observe.Off {
		t.Errorf("got %+v", report)
	}
}

func sendFrom(l *lab.Lab, w *lab.Workload, from, to string) {
	l.Check(w.Do(func() error {
		socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(from)))
		if err != nil {
			return err
		}
		defer socket.Close()
		_, err = socket.WriteToUDPAddrPort([]byte("x"), netip.MustParseAddrPort(to))
		return err
	}))
}
