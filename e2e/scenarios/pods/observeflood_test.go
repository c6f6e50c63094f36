package pods

import (
	"fmt"
	"net/netip"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// Each flood is some thousand packets, with a connection between its bursts that waits for the queues.
func TestObserveOutlastsAFlood(t *testing.T) {
	fixture.InBothModes(t, checkObserveOutlastsAFlood)
}

func checkObserveOutlastsAFlood(t *testing.T, l *lab.Lab) {
	const rounds, burst = 40, 40
	hosts := l.Cluster(fixture.Object("NetworkPolicy", "shop/web", "podSelector: {}, ingress: [{ports: [{port: 80}]}]")+
		"---\n{apiVersion: v1, kind: Namespace, metadata: {name: other, annotations: {kiln/observe: all}}}\n", "a", "b")
	a, b := hosts[0], hosts[1]
	web, loud, quiet := b.Pod("shop/web", "web", ""), a.Pod("other/loud", "", ""), a.Pod("third/quiet", "", "")
	web.Serve(80)
	address := web.IPs()[0]
	passes := func(w *lab.Workload) { w.Hears(fixture.At(address, 80), "web sees "+w.IPs()[0].String()) }
	passes(quiet)
	flood, single := fixture.NewScanner(t, l, loud), fixture.NewScanner(t, l, quiet)
	awaitFlow := func(h *lab.Host, text string, send func()) {
		l.Await(func() error {
			send()
			passes(loud)
			return fixture.Lacks(h.Stock("ovs-ofctl dump-flows br-int table=122"), text)
		})
		h.Stock("ovs-appctl revalidator/wait")
	}

	t.Log("a flood hides none of its neighbour's records, changes no verdict, and is not missed among the allowed")
	awaitFlow(a, "priority=150,", func() { flood.Send(address, burst) })
	awaitFlow(b, "priority=100,", func() { flood.Send(address, burst) })
	before := fixture.Observed(l, a, "--limit 1").Missed
	l.Await(func() error {
		for range rounds {
			flood.Send(address, burst)
			single.Send(address, 1)
			passes(loud)
		}
		if fixture.Observed(l, a, "--limit 1").Missed.Drops == before.Drops {
			return fmt.Errorf("nothing was missed")
		}
		return nil
	})
	l.Await(func() error {
		report := fixture.Observed(l, a, "--from quiet --dropped --protocol udp")
		if len(report.Records) != single.Sent() || report.Missed.Allowed != before.Allowed {
			return fmt.Errorf("%d of %d are recorded, and %+v has become %+v", len(report.Records), single.Sent(), before, report.Missed)
		}
		return nil
	})
	fixture.AwaitMetric(l, b, `kiln_observe_missed_total\{.*verdict="dropped".*\} [1-9].*`)

	t.Log("what only the sender's host could have recorded is missed there")
	l.Await(func() error {
		for range rounds / 4 {
			flood.Send(netip.MustParseAddr(b.Address), burst)
			passes(loud)
		}
		if fixture.Observed(l, a, "--limit 1").Missed.Allowed == before.Allowed {
			return fmt.Errorf("nothing was missed")
		}
		return nil
	})

	t.Log("the repeats of one packet are counted by the bridge")
	repeated := fixture.Must(quiet.Open("udp " + address.String() + ":9"))
	defer repeated.Close()
	repeat := func() {
		for range burst {
			_, _ = repeated.Write([]byte("x"))
		}
	}
	awaitFlow(b, "tp_dst=9 ", repeat)
	for range rounds {
		repeat()
		passes(quiet)
	}
	l.Await(func() error {
		records := fixture.Observed(l, a, "--from quiet --port 9").Records
		if len(records) != 1 || records[0].Count < 1000 {
			return fmt.Errorf("got %+v", records)
		}
		return nil
	})
}
