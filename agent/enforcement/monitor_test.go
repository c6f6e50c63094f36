package enforcement

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb/store/storetest"
)

// A cluster is a monitor and some reporters, with their mailboxes in memory.
type cluster struct {
	t       *testing.T
	monitor *Monitor
	hosts   []*simulatedHost
	writes  int
}

type simulatedHost struct {
	Reporter
	letter
	role   health.Report
	isDown bool
	silent []string
}

func simulate(t *testing.T, size int, hasWitness bool, scenario func(*cluster)) {
	store := embedded.Open(storetest.New(t, kilndb.Schema()).Open)
	defer store.Close()
	if err := store.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, monitor: &Monitor{
			Board: new(Board), Objects: store, IsActive: func() bool { return true }, HasWitness: func() bool { return hasWitness },
		}}
		for i := range size {
			h := &simulatedHost{role: health.Report{Role: "node", Ready: true}}
			h.Reporter = Reporter{
				Node: fmt.Sprint("h", i), Roles: func() []health.Report { return []health.Report{h.role} },
				Mailbox: Mailbox{write: c.writer(&h.report)}, limiter: rate.NewLimiter(rate.Every(reportPause), reportBurst),
			}
			c.hosts = append(c.hosts, h)
		}
		c.run(time.Minute)
		c.writes = 0
		scenario(c)
	})
}

func (c *cluster) writer(place *string) func(context.Context, string) error {
	return func(_ context.Context, text string) error {
		*place = text
		c.writes++
		return nil
	}
}

func (c *cluster) run(d time.Duration) {
	for range d / tick {
		time.Sleep(tick)
		var entries []entry
		for _, h := range c.hosts {
			if !h.isDown {
				h.step(c.t.Context(), h.letter, h.silent)
			}
			entries = append(entries, entry{host: h.Node, letter: h.letter, call: c.writer(&h.rollCall)})
		}
		c.monitor.step(c.t.Context(), func([]*objects.Node) ([]entry, bool) { return entries, true })
	}
}

func (c *cluster) edit(count int) {
	for range count {
		c.monitor.Board.NoteEdit(time.Now())
		c.run(tick)
	}
}

func (c *cluster) expectObstacle(host, text string) {
	c.t.Helper()
	got := c.monitor.Board.News().Standings[host].Obstacle
	if !strings.Contains(got, text) || (got == "") != (text == "") {
		c.t.Fatalf("%s: expected %q, and found %q", host, text, got)
	}
}

func TestHealthyHostsWriteNothingForChanges(t *testing.T) {
	simulate(t, 50, true, func(c *cluster) {
		c.edit(100)
		if c.writes != 0 {
			t.Errorf("%d writes", c.writes)
		}
	})
	t.Log("a controller that has no witness beside it calls one host, and only after a change")
	simulate(t, 50, false, func(c *cluster) {
		c.run(time.Minute)
		idle := c.writes
		c.edit(100)
		if most := int(2 * (100*tick/callPause + 1)); idle != 0 || c.writes == 0 || c.writes > most {
			t.Errorf("%d writes while idle, and %d in all", idle, c.writes)
		}
	})
}

func TestASuspectIsBelievedOnlyIfItDoesNotAnswer(t *testing.T) {
	simulate(t, 3, true, func(c *cluster) {
		c.hosts[0].silent = []string{"h1", "h2"}
		c.hosts[1].isDown = true
		stopped := time.Now()
		c.run(answerGrace + 2*time.Second)
		c.expectObstacle("h1", silentHost)
		c.expectObstacle("h2", "")
		if since := c.monitor.Board.News().Standings["h1"].Since; since.After(stopped) {
			t.Errorf("it counts as deaf from %v, and stopped at %v", since, stopped)
		}

		t.Log("another controller goes on from there")
		c.monitor.hosts, c.monitor.Board = nil, new(Board)
		c.run(tick)
		c.expectObstacle("h1", silentHost)

		c.hosts[1].isDown = false
		c.run(time.Second)
		c.expectObstacle("h1", "")
	})
}

func TestHostsThatAreAllDownAreFound(t *testing.T) {
	simulate(t, 5, false, func(c *cluster) {
		for _, h := range c.hosts {
			h.isDown = true
		}
		c.edit(1)
		c.run(3 * answerGrace)
		for _, h := range c.hosts {
			c.expectObstacle(h.Node, silentHost)
		}
	})
}

func TestOnlyWhatLastsIsReported(t *testing.T) {
	simulate(t, 1, true, func(c *cluster) {
		h := c.hosts[0]
		healthy, faulty := h.role, h.role
		faulty.Problems = []health.Problem{
			{
				Subject: `Service "ns/web"`, Message: "its port is taken",
			}, {Subject: `Service "ns/other"`, Message: "harmless", Severity: health.Notice},
		}
		hung := health.Report{
			Role: "node", Conditions: []health.Condition{{Name: "BridgeConnected", Message: "ovs-vswitchd does not answer"}},
		}
		for _, passing := range []health.Report{faulty, hung} {
			h.role = passing
			c.run(tick)
			h.role = healthy
			c.run(time.Minute)
		}
		if c.writes != 0 {
			t.Errorf("%d writes over what passed at once", c.writes)
		}
		h.role = faulty
		c.run(time.Minute)
		h.role = healthy
		c.run(tick)
		h.role = faulty
		c.run(time.Minute)
		h.role = hung
		c.run(time.Minute)
		c.expectObstacle("h0", "ovs-vswitchd does not answer")
		faults := c.monitor.Board.News().Standings["h0"].Faults
		if c.writes != 2 || len(faults) != 1 || faults[objects.KindService.At("ns/web")] != "its port is taken" {
			t.Errorf("%d writes, and %v", c.writes, faults)
		}
		h.role = healthy
		c.run(2 * time.Second)
		if standings := c.monitor.Board.News().Standings; len(standings) > 0 {
			t.Errorf("after the repair: %v", standings)
		}
	})
}
