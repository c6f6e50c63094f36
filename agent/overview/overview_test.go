package overview

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kiln/agent/health"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func thousandHosts(change func(i int, h *Host)) *Cluster {
	c := new(Cluster)
	for i := range 1000 {
		h := Host{Name: fmt.Sprintf("w%03d", i), State: Ready, Roles: []string{"node"}, Version: "v1"}
		h.CertificateEnd = now.AddDate(0, 0, 100+i)
		change(i, &h)
		c.Add(h)
	}
	c.Add(Host{Name: "z", State: Ready, Roles: []string{"db"}, Raft: "leader", Members: []string{"z"}})
	c.Sort()
	return c
}

func printed(t *testing.T, c *Cluster, all bool, wanted ...string) (lines int) {
	t.Helper()
	var out strings.Builder
	c.Print(&out, now, all)
	for _, text := range wanted {
		if !strings.Contains(out.String(), text) {
			t.Errorf("%q is missing from:\n%s", text, out.String())
		}
	}
	return strings.Count(out.String(), "\n")
}

func TestAThousandHostsFitOnAScreen(t *testing.T) {
	healthy := thousandHosts(func(int, *Host) {})
	if lines := printed(t, healthy, false, "z\tready\tdb*", "(1000 hosts)\tready\tnode\tv1\tuntil 2030-04-11\t0"); lines > 5 {
		t.Errorf("it takes %d lines", lines)
	}
	if lines := printed(t, healthy, true, "w999\t"); lines < 1001 || healthy.Verdict(now) != nil {
		t.Errorf("all take %d lines, and the verdict is %v", lines, healthy.Verdict(now))
	}

	var silent []string
	troubled := thousandHosts(func(i int, h *Host) {
		switch {
		case i%25 == 1:
			*h = Host{Name: h.Name, State: Silent, Roles: h.Roles, Detail: "no answer"}
			silent = append(silent, h.Name)
		case i%100 == 2:
			h.Faults = 1
			h.Problems = []health.Problem{{Subject: "its disk", Message: "full\x1b[2J"}}
		case i == 999:
			h.CertificateEnd = now.Add(-time.Hour)
		case i > 900:
			h.Version = "v2"
		}
	})
	wanted := append(silent, "40 silent", "w999\tready\tnode\tv1\tENDED", "\tv2\t", "and 5 more: its disk: full [2J")
	if lines := printed(t, troubled, false, wanted...); lines > 40 {
		t.Errorf("it takes %d lines", lines)
	}
	for _, text := range []string{"hosts that are silent: w001", "hosts with faults: w002", "has ended: w999"} {
		if verdict := fmt.Sprint(troubled.Verdict(now)); !strings.Contains(verdict, text) {
			t.Errorf("%q is missing from %q", text, verdict)
		}
	}
}

func TestMembersAndNodesGetOneLineEach(t *testing.T) {
	c := new(Cluster)
	a := Host{Name: "a", Chassis: "a", State: Ready, Roles: []string{"db", "node"}, Raft: "leader", Members: []string{"a", "b", "c"}}
	c.Add(a)
	c.Add(a)
	c.Add(Host{Name: "b", Chassis: "b", State: Silent, Roles: []string{"node"}})
	c.Add(Host{Name: "stock", Chassis: "id", State: Foreign})
	c.AddUnheardMembers(Silent, "")
	c.AddNodes([]Host{{Name: "a", State: NoChassis}, {Name: "node", Chassis: "id", State: NoChassis}, {Name: "new", State: NoChassis}})
	printed(t, c, false, "5 hosts", "b\tsilent\tdb,node", "c\tsilent\tdb", "stock\tnot kiln", "new\tno chassis")
}

func TestHoldersCompleteTheLinesAndAddNoPrograms(t *testing.T) {
	c := new(Cluster)
	c.Add(Host{Name: "a", State: Ready, Roles: []string{"db", "node"}, CertificateEnd: now.AddDate(1, 0, 0)})
	c.Add(Host{Name: "w", State: Silent, Roles: []string{"node"}})
	c.AddMember("a")
	c.AddMember("b")
	end := now.AddDate(2, 0, 0)
	c.AddHolders([]Holder{
		{Name: "a", CertificateEnd: end},
		{Name: "w", CertificateEnd: end},
		{Name: "neutron", CertificateEnd: end},
		{Name: "new", CertificateEnd: end, IsHost: true},
	})
	printed(t, c, false, "4 hosts", "a\tready\tdb,node\t-\tuntil 2031", "w\tsilent\tnode\t-\tuntil 2032",
		"b\tnot asked\tdb", "new\tno chassis")
}
