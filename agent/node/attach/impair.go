package attach

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"kiln/agent/objects"
	"kiln/datapath/host"
)

// modulePause is how long a kernel without netem is left alone. Each question makes it start modprobe.
const modulePause = time.Minute

// An impairer keeps netem on the host's end of the Pods' interfaces, where no Pod can take it away.
type impairer struct {
	// isClean means that no interface has it.
	isClean bool
	// lackedAt is when the kernel last turned out not to have it.
	lackedAt time.Time
}

func (m *impairer) apply(links []podLink, found troubles) {
	wanted := shareQueues(links, found)
	if m.isClean && len(wanted) == 0 {
		return
	}
	present, err := host.ReadNetems()
	if err != nil {
		return // a list that changed while it was read; the next round tries again
	}
	m.isClean = len(present) == 0 && len(wanted) == 0
	for _, l := range links {
		err := m.set(present, l.Name, wanted[l.Name])
		if err != nil {
			found.add(l.owner(), fmt.Errorf("its latency, jitter, limit and loss are without effect: %w", err))
		}
	}
}

func (m *impairer) set(present host.Netems, name string, want host.Netem) error {
	if want != (host.Netem{}) && time.Since(m.lackedAt) < modulePause {
		return host.ErrNoNetem
	}
	err := present.Set(name, want)
	if errors.Is(err, host.ErrNoNetem) {
		m.lackedAt = time.Now()
	}
	return err
}

// shareQueues returns what each interface gets. Of a namespace that asks for more than its share, the older Pods go first.
func shareQueues(links []podLink, found troubles) map[string]host.Netem {
	byAge := slices.SortedFunc(slices.Values(links), func(a, b podLink) int {
		return cmp.Or(a.pod.Created.Compare(b.pod.Created), cmp.Compare(a.Name, b.Name))
	})
	wanted := map[string]host.Netem{}
	used := map[string]int{}
	for _, l := range byAge {
		// The controller reports an annotation that cannot be read.
		asked, _ := l.pod.Impairment()
		if asked == (objects.Impairment{}) {
			continue
		}
		if asked.Delays() {
			if used[l.pod.Namespace]+asked.Limit > objects.MostDelayedPackets {
				found.add(l.owner(), fmt.Errorf("its latency, jitter, limit and loss are without effect: the limits of a namespace's "+
					"delayed Pods may add up to %d packets on a host", objects.MostDelayedPackets))
				continue
			}
			used[l.pod.Namespace] += asked.Limit
		}
		wanted[l.Name] = host.Netem(asked)
	}
	return wanted
}
