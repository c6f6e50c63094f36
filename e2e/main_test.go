// Package e2e_test runs kiln as its users do, with real packets. Package lab
// builds the hosts.
package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A site is a central host and two chassis.
type site struct {
	*lab.Central
	lab      *lab.Lab
	makers   tiers
	hv1, hv2 *lab.Host
}

// tiers says whose program does each job.
type tiers struct{ db, northd, hv1, hv2 lab.Maker }

var allKiln = tiers{lab.Kiln, lab.Kiln, lab.Kiln, lab.Kiln}

func (m tiers) build(t testing.TB) site {
	l := lab.New(t)
	c := l.Central(m.db, m.northd)
	return site{c, l, m, c.Chassis("hv1", m.hv1), c.Chassis("hv2", m.hv2)}
}

// inEveryMix runs a scenario with each tier stock in turn. All stock shows that
// the scenario expects the right thing.
func inEveryMix(t *testing.T, scenario func(*testing.T, site)) {
	t.Parallel()
	for name, m := range map[string]tiers{
		"all kiln":                     allKiln,
		"stock ovn-controller":         {lab.Kiln, lab.Kiln, lab.Stock, lab.Stock},
		"stock central":                {lab.Stock, lab.Stock, lab.Kiln, lab.Kiln},
		"stock ovn-northd, both nodes": {lab.Kiln, lab.Stock, lab.Stock, lab.Kiln},
		"stock db, both nodes":         {lab.Stock, lab.Kiln, lab.Kiln, lab.Stock},
		"all stock":                    {lab.Stock, lab.Stock, lab.Stock, lab.Stock},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := m.build(t)
			scenario(t, s)
			s.expectNoProblems()
		})
	}
}

func (s site) expectNoProblems() {
	s.lab.Await(func() error {
		for _, h := range s.lab.Hosts() {
			// A host with stock's programs has no status.
			if out, err := h.TryKiln("status"); err == nil && (strings.Contains(out, "Problems") || strings.Contains(out, "not ready")) {
				return fmt.Errorf("%s", out)
			}
		}
		return nil
	})
}

func expectText(t testing.TB, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

// provider connects hosts to a physical network, and gives it the switch ext.
func (s site) provider(hosts ...*lab.Host) *lab.Physical {
	const name = "ext"
	network := s.lab.Physical(name, hosts...)
	s.NB("ls-add %s -- lsp-add %[1]s %[1]s-net -- set Logical_Switch_Port %[1]s-net type=localnet addresses=unknown "+
		"options:network_name=%[1]s", name)
	return network
}

// eventually waits until a command's output has some text, or with a leading ! until it lacks that.
func (s site) eventually(command func(string, ...any) string, arguments, text string) {
	wanted, mustLack := strings.CutPrefix(text, "!")
	s.lab.Await(func() error {
		if out := command("%s", arguments); strings.Contains(out, wanted) == mustLack {
			return fmt.Errorf("%s: wanted %q in:\n%s", arguments, text, out)
		}
		return nil
	})
}
