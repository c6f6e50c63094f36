// Package clouds runs real Neutron and real Incus on kiln, and on stock OVN as a control.
package clouds

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
)

func TestMain(m *testing.M) { lab.Main(m) }

// onEach runs a scenario on a site of each maker, with the tree of e2e/setup/clouds.
func onEach(t *testing.T, scenario func(t *testing.T, s fixture.Site, tree string)) {
	tree := os.Getenv("KILN_CLOUDS")
	if tree == "" {
		stock.Missing(t, "Neutron and Incus are not installed", "sudo make test-clouds")
	}
	for _, maker := range []lab.Maker{lab.Kiln, lab.Stock} {
		t.Run(string(maker), func(t *testing.T) {
			t.Parallel()
			s := fixture.Tiers{DB: maker, Northd: maker, HV1: maker, HV2: maker}.Build(t)
			scenario(t, s, tree)
			s.ExpectNoProblems()
			expectNoFaults(s)
		})
	}
}

// expectNoFaults checks the gauge on which the alert for problems rests.
func expectNoFaults(s fixture.Site) {
	for _, h := range s.Lab.Hosts() {
		if _, err := h.Status(); err == nil {
			fixture.AwaitText(s.Lab, func() string {
				return fmt.Sprint(regexp.MustCompile(`(?m)^kiln_role_problems\S* [^0]`).FindAllString(fixture.Scrape(s.Lab, h,
					"/metrics"), -1))
			}, "[]")
		}
	}
}

// startKiln takes the steps that "neutron.md" and "incus.md" both begin with.
// The control has stock's programs in their place.
func startKiln(g *guide.Guide, s fixture.Site, hosts ...*lab.Host) {
	if s.Makers.DB == lab.Stock {
		s.NB("set-connection ptcp:6641:%s", s.Address)
		return
	}
	g.Follow("1. Start the databases")
	for _, h := range hosts {
		g.With("hv1", h.Name, "192.0.2.2", h.TunnelIP).Follow("2. Start the node agent")
	}
}

// expectExplained asks observe, reach and plan about a client whose connections to a port a rule refuses.
func expectExplained(s fixture.Site, client, server *lab.Workload, domain, rule string) {
	if s.Makers.DB == lab.Stock {
		return
	}
	from, to := client.IPs()[0], server.IPs()[0]
	line := client.Name + domain + " → "
	fixture.AwaitText(s.Lab, func() string { return s.Kiln(fmt.Sprintf("observe --dropped --address %v --port 80", from)) },
		line, server.Name+domain+":80 tcp", rule)
	fixture.AwaitText(s.Lab, func() string { return s.Kiln(fmt.Sprintf("reach --from %v --to %v --port tcp/80 --blocked", from, to)) },
		"No connection gets through", line, rule)
	noRules := s.Write("change.json", `[{"op": "update", "table": "ACL", "where": [], "row": {"action": "allow-related"}}]`)
	fixture.AwaitText(s.Lab, func() string { return s.Kiln("plan --transaction " + noRules) }, "opens:", server.Name, "!closes:")
}

// logACLs is for stock's agent, whose log is its console here.
func logACLs(s fixture.Site, h *lab.Host) {
	if s.Makers.HV1 == lab.Stock {
		h.Stock("ovn-appctl -t %s vlog/set acl_log:console:info", h.ControlSocket("ovn-controller"))
	}
}
