package encryption

import (
	"math/rand/v2"
	"testing"
	"time"

	"kiln/datapath/wireguard"
)

func current(isEnabled bool, least, most wireguard.Stage) Cluster {
	return Cluster{Setting: Setting{IsGiven: true, IsEnabled: isEnabled}, Peers: Spread{Least: least, Most: most}, IsCurrent: true}
}

// Hosts hear of the setting and of each other late, and in any order.
func TestNoHostSendsWhatAnotherDrops(t *testing.T) {
	const count, steps = 4, 3000
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var hosts [count]progress
		var heard [count][count]wireguard.Stage
		var settings [count]bool
		run := func(i int) {
			spread := Spread{Least: wireguard.On}
			for j, stage := range heard[i] {
				if j != i {
					spread = Spread{Least: min(spread.Least, stage), Most: max(spread.Most, stage)}
				}
			}
			hosts[i].advance(time.Unix(0, 0), current(settings[i], spread.Least, spread.Most), true, false)
		}
		for i := range hosts {
			run(i)
		}
		for _, goal := range []wireguard.Stage{wireguard.On, wireguard.Off, wireguard.On} {
			for range steps {
				i, j := random.IntN(count), random.IntN(count)
				heard[i][j] = hosts[j].stage
				if random.IntN(10) == 0 {
					settings[i] = goal == wireguard.On
				}
				run(i)
				for _, other := range hosts {
					low, high := min(other.stage, hosts[i].stage), max(other.stage, hosts[i].stage)
					if high-low > 1 {
						t.Fatalf("seed %d: one host is %v and another %v", seed, low, high)
					}
				}
			}
			for _, h := range hosts {
				if h.stage != goal {
					t.Fatalf("seed %d: a host stays %v, and not %v", seed, h.stage, goal)
				}
			}
		}
	}
}

func TestAHostThatIsDownDelaysEachStageOnlyOnce(t *testing.T) {
	p, start := progress{hasSeenOff: true}, time.Unix(0, 0)
	for _, step := range []struct {
		after time.Duration
		want  wireguard.Stage
	}{
		{0, wireguard.Listening}, {patience - 1, wireguard.Listening},
		{patience, wireguard.Sending}, {2*patience - 1, wireguard.Sending}, {2 * patience, wireguard.On},
	} {
		p.advance(start.Add(step.after), current(true, wireguard.Off, wireguard.Off), true, false)
		if p.stage != step.want {
			t.Fatalf("after %v, it is %v and not %v", step.after, p.stage, step.want)
		}
	}
}

func TestWhenInDoubtAHostEncrypts(t *testing.T) {
	const off, on = wireguard.Off, wireguard.On
	inClear, encrypting := progress{hasSeenOff: true}, progress{isEnabled: true, stage: on}
	for name, c := range map[string]struct {
		from    progress
		cluster Cluster
		want    wireguard.Stage
	}{
		"a host in clear begins to listen": {inClear, current(true, off, off), wireguard.Listening},
		"a new host":                       {progress{}, current(true, off, off), on},
		"a restart half way":               {progress{isEnabled: true, stage: wireguard.Listening}, Cluster{}, on},
		"a peer that is on already":        {inClear, current(true, off, on), on},
		"ipsec":                            {inClear, Cluster{Setting: Setting{IsIPsec: true, IsGiven: true}, IsCurrent: true}, on},
		"a database that does not say":     {encrypting, Cluster{IsCurrent: true}, on},
		"an old view that says off":        {encrypting, Cluster{Setting: Setting{IsGiven: true}}, on},
		"no view after ipsec":              {progress{stage: on}, Cluster{}, on},
		"a current view that says off":     {encrypting, current(false, on, on), wireguard.Sending},
		"a current view after ipsec":       {progress{stage: on}, Cluster{IsCurrent: true}, wireguard.Sending},
	} {
		c.from.advance(time.Unix(0, 0), c.cluster, true, false)
		if c.from.stage != c.want {
			t.Errorf("%s: %v, and not %v", name, c.from.stage, c.want)
		}
	}
}
