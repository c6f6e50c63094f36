package traffic

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/e2e/matrix"
)

var sampled = flag.Int("cells", 48, "how many cells of the matrix get real packets under each policy")

func TestASampleOfTheMatrixHoldsForRealPackets(t *testing.T) {
	fixture.InBothModes(t, checkASampleOfTheMatrix)
}

func checkASampleOfTheMatrix(t *testing.T, l *lab.Lab) {
	w, random := matrix.New(1), rand.New(rand.NewPCG(1, uint64(len(t.Name()))))
	manifest := func(policy matrix.Policy) string {
		return fixture.DualStack("natOutgoing: true") + "---\n" + strings.ReplaceAll(strings.Join(w.Manifests(policy), "\n---\n"), "\t",
			" ") + "\n"
	}
	hosts := l.Cluster(manifest(matrix.Open), matrix.Hosts...)
	clients := map[matrix.Client]*lab.Workload{{}: fixture.OutsideOf(l)}
	for _, h := range hosts {
		clients[matrix.Client{Host: h.Name}] = h.Itself()
		h.IP("route add default via "+matrix.Machine("", false).String(), "route add default via "+matrix.Machine("", true).String())
	}
	for _, pod := range slices.Concat(w.Backends, w.Clients) {
		workload := hosts[slices.Index(matrix.Hosts, pod.Host)].PodWithPorts(pod.Path(), pod.App, pod.HostPorts())
		workload.Serve(matrix.TargetPort)
		clients[matrix.Client{Pod: pod, Host: pod.Host}] = workload
	}
	ask := func(cell matrix.Cell, protocol string, policy matrix.Policy) error {
		client, want := clients[cell.Client], cell.Backend.Name+" sees "
		got := client.Ask(protocol + " " + cell.To.String())
		switch is6 := cell.To.Addr().Is6(); {
		case !cell.IsServed(policy):
			want = "silence"
		case cell.Client.IsOutside():
			want += matrix.Machine("", is6).String()
		case cell.Client.Pod != matrix.Pod{} && cell.Client.Pod != cell.Backend:
			want += client.IPs()[map[bool]int{true: 1}[is6]].String()
		}
		if !strings.HasPrefix(got, want) {
			return fmt.Errorf("under %s, in %s, %v: it hears %q, not %q", policy, protocol, cell, got, want)
		}
		return nil
	}
	cells := w.Cells()
	for i, policy := range matrix.Policies {
		fixture.Publish(hosts, manifest(policy))
		via := matrix.Hosts[i%2]
		for _, network := range matrix.Routed {
			clients[matrix.Client{}].IP(fmt.Sprintf("route replace %s via %v", network,
				matrix.Machine(via, strings.Contains(network, ":"))))
		}
		var sample []matrix.Cell
		for _, at := range random.Perm(len(cells)) {
			cell := cells[at]
			isRouted := !cell.Client.IsOutside() || cell.Via == via || cell.Dialled == matrix.NodePort ||
				cell.Dialled == matrix.PodsHostPort
			if isRouted && len(sample) < *sampled {
				sample = append(sample, cell)
			}
		}
		// After the first pass the policy is in force, so no verdict of the second is an earlier policy's.
		for range 2 {
			for batch := range slices.Chunk(sample, 48) {
				failures := slices.Repeat([]error{errors.New("not asked")}, len(batch))
				l.Await(func() error {
					var askers sync.WaitGroup
					for at, cell := range batch {
						if failures[at] != nil {
							askers.Go(func() { failures[at] = ask(cell, []string{"tcp", "udp"}[at%2], policy) })
						}
					}
					askers.Wait()
					return errors.Join(failures...)
				})
			}
		}
	}

	t.Log("a trace goes through the host, and starts outside")
	outside := matrix.Machine("", false).String()
	for _, cell := range cells {
		if cell.Client.IsOutside() && cell.Dialled == matrix.NodePort && cell.To.Addr().
			Is4() && cell.Via == "a" && cell.Backend.Host == "a" {
			query := fmt.Sprintf("trace %s %v tcp %d", outside, cell.To.Addr(), cell.To.Port())
			fixture.ExpectText(t, hosts[0].Kiln(query), "host on a", "destination changed to", "by Service web/",
				"dropped by Subnet web (it is private)")
		}
	}
	fixture.ExpectText(t, hosts[0].Kiln("trace others/stranger-a "+outside+" tcp 80"), "source changed to 198.51.100.1",
		"which sends it out")
}
