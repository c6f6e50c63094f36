package suggest

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/agent/reach"
)

func listOf(set map[string]bool) string { return reach.Shorten(slices.Sorted(maps.Keys(set))) }

func (t *tally) notes() []string {
	notes := t.widenings()
	add := func(set map[string]bool, format string) {
		if len(set) > 0 {
			notes = append(notes, fmt.Sprintf(format, listOf(set)))
		}
	}
	idle, withoutDNS, onlyUDP := t.gaps()
	add(t.unwritable, "NOT ALLOWED, as a NetworkPolicy can name only TCP, UDP and SCTP: %s.")
	add(idle, "Closed entirely, as no connection of theirs was seen: %s.")
	add(withoutDNS, "No DNS query was seen, so none is allowed, from: %s.")
	add(onlyUDP, "DNS was seen only over UDP, and long answers need TCP port 53 too, from: %s.")
	add(t.nodes, "Nodes have no Pod labels, so they are named by address, and a new Node will need a rule: %s.")
	add(t.outside, "Addresses outside are allowed one by one. Widen those that stand for a DNS name, or for any client: %s.")
	add(t.untranslated, "These Services are named by address, as no backend was recorded. Check that their rules work: %s.")
	return notes
}

// widenings names the Pods that a rule allows something, only because they have the labels of those that were seen to do it.
func (t *tally) widenings() (notes []string) {
	unseen := map[*workload]map[string]bool{}
	mark := func(w *workload, seen map[string]bool) {
		if unseen[w] == nil {
			unseen[w] = map[string]bool{}
		}
		for _, name := range w.present {
			if !seen[name] {
				unseen[w][name] = true
			}
		}
	}
	for n, seen := range t.needs {
		mark(n.subject, seen.subjects)
		if n.peer.workload != nil {
			mark(n.peer.workload, seen.peers)
		}
	}
	for w, names := range unseen {
		name := t.workloads.describe(w)
		if len(names) > 0 {
			const format = "Wider than what was seen: no stable label sets %s apart from the other Pods of %s, so all get the same rules."
			notes = append(notes, fmt.Sprintf(format, listOf(names), name))
		}
		if len(w.labels) == 0 {
			const format = "Wider than what was seen: %s has no stable label, so new Pods may match it. Label its Pods."
			notes = append(notes, fmt.Sprintf(format, name))
		}
	}
	slices.Sort(notes)
	return notes
}

// gaps returns the namespace's workloads that have no traffic, those that send but ask no DNS server, and those that ask only by UDP.
func (t *tally) gaps() (idle, withoutDNS, onlyUDP map[string]bool) {
	const dns = 53
	type habits struct{ isActive, sends, asksByUDP, asksByTCP bool }
	all := map[*workload]habits{}
	for n := range t.needs {
		h, sends := all[n.subject], n.direction == objects.Egress
		h.isActive = true
		h.sends = h.sends || sends
		h.asksByUDP = h.asksByUDP || sends && n.port == port{protocol: "UDP", number: dns}
		h.asksByTCP = h.asksByTCP || sends && n.port == port{protocol: "TCP", number: dns}
		all[n.subject] = h
	}
	idle, withoutDNS, onlyUDP = map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, w := range t.workloads.in[t.namespace] {
		h, name := all[w], t.workloads.describe(w)
		switch {
		case !h.isActive:
			idle[name] = true
		case h.asksByTCP:
		case h.asksByUDP:
			onlyUDP[name] = true
		case h.sends:
			withoutDNS[name] = true
		}
	}
	return idle, withoutDNS, onlyUDP
}

// Coverage is how far a report can be relied on for a namespace.
type Coverage struct {
	// Since is from when all hosts that answered have recorded its allowed connections. It is zero if some do not.
	Since   time.Time `json:"since,omitzero"`
	Seconds int64     `json:"seconds"`
	// Connections counts the allowed ones that were seen.
	Connections uint64 `json:"connections"`
	// Missed counts the connections and records that are lost, in any namespace.
	Missed       uint64   `json:"missed"`
	NotRecording []string `json:"notRecording,omitempty"`
	Silent       []string `json:"silent,omitempty"`
	// Younger has the hosts that started after some of the connections, and have forgotten theirs of that time.
	Younger    []string `json:"younger,omitempty"`
	IsComplete bool     `json:"complete"`
}

// CoverageOf takes the time that was asked for, or zero for all.
func CoverageOf(report observe.Report, namespace string, within time.Duration, now time.Time) Coverage {
	c := Coverage{Missed: report.Missed.Allowed + report.Missed.EvictedAllowed + uint64(report.Omitted)}
	oldest := now
	for _, r := range report.Records {
		c.Connections += r.Count
		if r.First.Before(oldest) {
			oldest = r.First
		}
	}
	if within > 0 {
		c.Since = now.Add(-within)
	}
	asked := c.Since
	for _, h := range report.Hosts {
		if h.Since.After(oldest) && h.Since.After(asked) {
			c.Younger = append(c.Younger, h.Name)
		}
		since, does := h.Watches(namespace)
		if !does {
			c.NotRecording = append(c.NotRecording, h.Name)
		} else if since.After(c.Since) {
			c.Since = since
		}
	}
	for _, s := range report.Silent {
		c.Silent = append(c.Silent, s.Host)
	}
	if len(c.NotRecording) > 0 || len(report.Hosts) == 0 {
		c.Since = time.Time{}
		return c
	}
	c.Seconds = int64(max(now.Sub(c.Since), 0) / time.Second)
	c.IsComplete = c.Missed == 0 && len(c.Silent) == 0 && len(c.Younger) == 0
	return c
}

// Remedy says how to have a namespace's allowed connections recorded.
func Remedy(namespace string) string {
	return fmt.Sprintf("give the Namespace %s the annotation %s: all, and let it do its usual work", namespace, objects.AnnotationObserve)
}

// Notes says it in words.
func (c Coverage) Notes(namespace string) (notes []string) {
	if c.Since.IsZero() {
		const format = "INCOMPLETE: %d connections were seen, but not all allowed ones of %s are being recorded on %s. To mend that, %s."
		notes = append(notes, fmt.Sprintf(format, c.Connections, namespace, reach.Shorten(c.NotRecording), Remedy(namespace)))
	} else {
		const format = "Watched %s for %v, since %s, and saw %d connections. Those that were opened earlier are not among them."
		watched := time.Duration(c.Seconds) * time.Second
		notes = append(notes, fmt.Sprintf(format, namespace, watched, c.Since.UTC().Format(time.RFC3339), c.Connections))
	}
	if len(c.Younger) > 0 {
		const format = "INCOMPLETE: some of the connections are older than the start of kiln on %s, which has no records of that time."
		notes = append(notes, fmt.Sprintf(format, reach.Shorten(c.Younger)))
	}
	if c.Missed > 0 {
		const format = "INCOMPLETE: the hosts have missed or forgotten %d connections, perhaps of this namespace."
		notes = append(notes, fmt.Sprintf(format, c.Missed))
	}
	if len(c.Silent) > 0 {
		notes = append(notes, fmt.Sprintf("INCOMPLETE: these hosts did not answer: %s.", reach.Shorten(c.Silent)))
	}
	if c.IsComplete {
		notes = append(notes, "None was missed.")
	}
	return notes
}
