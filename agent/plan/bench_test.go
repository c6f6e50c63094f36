package plan

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"kiln/agent/objects/manifest"
	"kiln/agent/reach"
)

var networks = Networks{
	Pod: []netip.Prefix{netip.MustParsePrefix("10.16.0.0/16")}, Join: []netip.Prefix{netip.MustParsePrefix("100.64.0.0/16")},
	Service: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")},
}

func proposal(documents ...string) manifest.Proposal {
	return manifest.Of("test.yaml", []byte(strings.Join(documents, "\n---\n")+"\n")).Propose("")
}

func policy(path, spec string) string {
	namespace, name, _ := strings.Cut(path, "/")
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: %s, namespace: %s}, spec: %s}",
		name, namespace, spec)
}

// large returns the image of a cluster with 250 Nodes, 10,000 Pods, 2,000 Services and 1,000 policies.
func large(b *testing.B) []byte {
	const nodes, pods, services, policies, namespaces = 250, 10000, 2000, 1000, 500
	var all []string
	for i := range services {
		all = append(all, fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: s%d, namespace: n%d}, "+
			"spec: {selector: {app: a%d}, ports: [{port: 80}]}}", i, i%namespaces, i/namespaces))
	}
	for i := range policies {
		all = append(all, policy(fmt.Sprintf("n%d/p%d", i%namespaces, i),
			fmt.Sprintf("{podSelector: {matchLabels: {app: a%d}}, ingress: [{from: [{podSelector: {}}], ports: [{port: 80}]}]}",
				i/namespaces)))
	}
	for i := range pods {
		all = append(all, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: p%d, namespace: n%d, labels: {app: a%d}}, "+
			"spec: {nodeName: h%d}}", i, i%namespaces, i/namespaces%4, i%nodes))
	}
	m, _, err := Offline(b.Context(), networks, proposal(all...))
	if err != nil {
		b.Fatal(err)
	}
	network, err := m.Settle(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	var image bytes.Buffer
	if err := (Cluster{Settings: m.settings, Network: network}).Write(&image); err != nil {
		b.Fatal(err)
	}
	return image.Bytes()
}

// BenchmarkLarge times all that the commands do, apart from the socket.
func BenchmarkLarge(b *testing.B) {
	image := large(b)
	read := func() Cluster {
		c, err := ReadCluster(bytes.NewReader(image))
		if err != nil {
			b.Fatal(err)
		}
		return c
	}
	for name, spec := range map[string]string{
		"ingress": "{podSelector: {matchLabels: {app: a3}}, ingress: [{from: [{podSelector: {}}], ports: [{port: 80}]}]}",
		"egress":  "{podSelector: {matchLabels: {app: a3}}, policyTypes: [Egress], egress: [{to: [{podSelector: {}}]}]}",
	} {
		b.Run("plan of "+name, func(b *testing.B) {
			for b.Loop() {
				c := read()
				p, err := NewModel(c.Settings, c.Network).Plan(b.Context(), Change{Proposal: proposal(policy("n7/new", spec))})
				if err != nil || len(p.Closes) == 0 {
					b.Fatal(p, err)
				}
			}
		})
	}
	b.Run("reach", func(b *testing.B) {
		for b.Loop() {
			a, err := reach.NewSpace().Analyze(b.Context(), read().Network)
			if err != nil {
				b.Fatal(err)
			}
			q, _ := a.Ask("n7/p7", "")
			if groups, err := a.Allowed(q); err != nil || len(groups) == 0 {
				b.Fatal(err)
			}
		}
	})
}
