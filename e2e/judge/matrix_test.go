package judge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kiln/agent/trace"
	"kiln/e2e/judge"
	"kiln/e2e/matrix"
)

func TestEveryWayToAServiceHasKubernetesVerdict(t *testing.T) {
	for seed, policy := range matrix.Policies {
		t.Run(string(policy), func(t *testing.T) {
			judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) { checkMatrix(t, c, matrix.New(uint64(seed)), policy) })
		})
	}
}

func checkMatrix(t *testing.T, c *judge.Cluster, w matrix.World, policy matrix.Policy) {
	c.Apply(w.Manifests(policy)...)
	for _, pod := range slices.Concat(w.Backends, w.Clients) {
		c.Apply(fmt.Sprintf("{kind: Pod, metadata: {name: %s, namespace: %s, labels: {app: %s}, annotations: {kiln/host-ports: '%s'}}, "+
			"spec: {nodeName: %s}}",
			pod.Name, pod.Namespace, pod.App, pod.HostPorts(), pod.Host))
	}
	if problems := c.Problems(); problems != "" {
		t.Error(problems)
	}
	wrong := 0
	for _, cell := range w.Cells() {
		p := judge.Packet{From: cell.Client.Pod.Path(), To: cell.To.Addr().String(), Port: cell.To.Port()}
		var sources []string
		switch {
		case cell.Client.IsOutside():
			p.From, p.Via = matrix.Machine("", cell.To.Addr().Is6()).String(), cell.Via
			sources = []string{p.From}
		case cell.Client.Pod == matrix.Pod{}:
			p.From = "node/" + cell.Client.Host
		case cell.Client.Pod != cell.Backend:
			sources = strings.Split(c.Addresses(p.From), ",")
		}
		paths := c.Trace(p)
		isServed := paths[0].Verdict == trace.Delivered && paths[0].Port == trace.PortNames(cell.Backend.Path())[0]
		isRight := len(paths) == 1 && isServed == cell.IsServed(policy) && (isServed || paths[0].Verdict == trace.Dropped)
		if isRight && (!isServed || sources == nil || slices.Contains(sources, paths[0].From.Addr().String())) {
			continue
		}
		t.Errorf("%v: expected it to be served: %v, but from %v it is %s", cell, cell.IsServed(policy), paths[0].From, paths[0].Summary)
		wrong++
		if wrong == 10 {
			t.FailNow()
		}
	}
}
