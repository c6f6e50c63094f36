package hostnet

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/host"
)

const (
	probeInterval = 250 * time.Millisecond
	// A gateway is silent after so many probes in a row. Its kernel answers, whether or not its kiln runs.
	probesMissed = 4
)

// A watcher pings the gateways that the controller has named, through the logical network.
// It also passes on that the chassis is drained.
type watcher struct {
	node    string
	drained func() (is, isKnown bool)
	missed  map[string]int
}

func (w *watcher) run(ctx context.Context, store objects.Store) {
	for next := time.Now(); wait.For(ctx, nil, next); {
		next = time.Now().Add(probeInterval)
		own := store.View().Node(w.node)
		if own == nil {
			continue
		}
		notes := map[string]string{objects.AnnotationSilent: strings.Join(w.probe(ctx, own.Annotations[objects.AnnotationWatch], next), ",")}
		if isDrained, isKnown := w.drained(); isKnown {
			notes[objects.AnnotationDrained] = map[bool]string{true: "true"}[isDrained]
		}
		if maps.DeleteFunc(notes, func(key, value string) bool { return own.Annotations[key] == value }); len(notes) > 0 {
			patching, cancel := context.WithTimeout(ctx, auditInterval)
			// If it fails, the next round tries again.
			_ = store.Patch(patching, objects.Patch{Key: own.Key(), UID: own.UID, Annotations: notes})
			cancel()
		}
	}
}

// probe takes a list of name=address, and returns the names of those that cannot lead out.
func (w *watcher) probe(ctx context.Context, list string, until time.Time) (silent []string) {
	var targets []netip.Addr
	names, missed := map[netip.Addr]string{}, map[string]int{}
	for entry := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(entry, "=")
		if ip, err := netip.ParseAddr(text); name == w.node && !host.HasUplink() {
			silent = append(silent, name)
		} else if name != w.node && err == nil {
			targets, names[ip], missed[name] = append(targets, ip), name, w.missed[name]+1
		}
	}
	for _, ip := range ping(ctx, targets, until) {
		delete(missed, names[ip])
	}
	for name, count := range missed {
		if count >= probesMissed {
			silent = append(silent, name)
		}
	}
	w.missed = missed
	slices.Sort(silent)
	return silent
}

// ping returns those that answer in time.
func ping(ctx context.Context, targets []netip.Addr, until time.Time) (heard []netip.Addr) {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	var probes sync.WaitGroup
	answered := make([]bool, len(targets))
	for i, ip := range targets {
		probes.Go(func() {
			ok, err := host.Ping(ctx, ip)
			answered[i] = ok || err != nil // a host that cannot ask accuses nobody
		})
	}
	probes.Wait()
	for i, ip := range targets {
		if answered[i] {
			heard = append(heard, ip)
		}
	}
	return heard
}
