package vpcprobe

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"kiln/agent/objects"
)

type podPort struct {
	pod pod
	at  netip.AddrPort
}

type portState struct {
	isOpen bool
	due    time.Time
}

// A portWatch runs the TCP probes ahead of the kubelet, as the host's kernel must know the verdict when that connects.
type portWatch map[podPort]*portState

// periodOf returns zero for a target without a TCP probe.
func periodOf(t target) (period time.Duration) {
	for _, s := range t {
		for _, probe := range s.probes {
			own := time.Duration(max(1, probe.Seconds)) * time.Second
			if probe.Scheme == objects.TCPProbe && (period == 0 || own < period) {
				period = own
			}
		}
	}
	return period
}

// refresh tries a closed port in each round, which its Pod does not notice.
func (w portWatch) refresh(ctx context.Context, pods *podDialer, targets map[netip.AddrPort]target) {
	const mostAtOnce = 64
	var checks errgroup.Group
	checks.SetLimit(mostAtOnce)
	wanted := map[podPort]bool{}
	for at, t := range targets {
		for _, s := range t {
			key, period := podPort{s.pod, at}, periodOf(t)
			if period == 0 {
				continue
			}
			wanted[key] = true
			if w[key] == nil {
				w[key] = new(portState)
			}
			if state := w[key]; !state.isOpen || time.Now().After(state.due) {
				checks.Go(func() error {
					*state = portState{isOpen: takesConnections(ctx, pods, key), due: time.Now().Add(period - checkInterval/2)}
					return nil
				})
			}
		}
	}
	_ = checks.Wait()
	maps.DeleteFunc(w, func(key podPort, _ *portState) bool { return !wanted[key] })
}

func takesConnections(ctx context.Context, pods *podDialer, key podPort) bool {
	conn, err := pods.dial(ctx, key.pod, key.at)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// mayConnect is false only if that is right for all the target's Pods, so that no tenant can fail another's probes.
func (w portWatch) mayConnect(at netip.AddrPort, t target) bool {
	return slices.ContainsFunc(t, func(s subject) bool {
		state, isWatched := w[podPort{s.pod, at}]
		return !isWatched || state.isOpen
	})
}
