// Package vpcprobe answers the kubelet's probes of Pods in custom Vpcs, to which the host has no route.
//
// It runs each Pod's own probe in that Pod's network namespace, and passes on only the verdict.
// No byte goes from a program on the host to a Pod, or back.
package vpcprobe

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"kiln/agent/derive"
	"kiln/agent/health"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/agent/wait"
	"kiln/ovsdb/vswitch"
)

// Config is what Run needs.
type Config struct {
	Health *health.Role
	OVS    *vswitch.DB
	// Memory is a file for the targets.
	Node, Memory string
	Reserved     *reserved.Monitor
}

type service struct {
	Config
	// targets is replaced as a whole, as the server reads it.
	targets     atomic.Pointer[map[netip.AddrPort]target]
	pods        *podDialer
	ports       portWatch
	memoryFault error
}

const checkInterval = time.Second

// Run answers until ctx ends. It leaves its rules, so that no probe goes astray meanwhile.
func Run(ctx context.Context, cfg Config, store objects.Store) {
	s := &service{Config: cfg, pods: newPodDialer(cfg.OVS), ports: portWatch{}}
	s.targets.Store(new(recall(cfg.Memory)))
	engine := derive.New(cfg.Health)
	from := feed.New(engine)
	needs := reserved.Declare(engine, feed.ReadNamed[*objects.Node](from, objects.KindNode))
	targets := declareTargets(engine, from, needs, cfg.Node)
	hasChanged := true
	targets.Watch(func(derive.Change[netip.AddrPort, target]) { hasChanged = true })

	wake := make(chan struct{}, 1)
	defer store.Notify(wake)()
	standing := cfg.Health.NewStanding()
	defer standing.Replace()
	var serving sync.WaitGroup
	defer serving.Wait()
	redirects := newRedirects(func(address string) (netip.AddrPort, error) { return s.serve(ctx, address, &serving) })
	defer redirects.close()
	for due := time.Now(); wait.For(ctx, wake, due); {
		isDue := !time.Now().Before(due)
		if isDue {
			due = time.Now().Add(checkInterval)
		}
		view := store.View()
		if view.Objects != nil && needs.Pull(cfg.Reserved) && from.PullWhole(view.Objects) {
			engine.Settle(time.Now())
			if hasChanged {
				s.publish(targets)
				hasChanged, isDue = false, true
			}
		}
		if isDue {
			standing.Replace(s.redirect(ctx, redirects)...)
		}
	}
}

func (s *service) publish(targets *derive.Table[netip.AddrPort, target]) {
	all := maps.Collect(targets.All())
	if len(all)+len(*s.targets.Swap(&all)) > 0 {
		s.memoryFault = remember(s.Memory, all)
	}
	s.pods.keepOnly(all)
}

func (s *service) redirect(ctx context.Context, redirects *redirects) (problems []health.Problem) {
	targets := *s.targets.Load()
	s.ports.refresh(ctx, s.pods, targets)
	isOpen := map[netip.AddrPort]bool{}
	for at, t := range targets {
		isOpen[at] = s.ports.mayConnect(at, t)
	}
	if err := errors.Join(redirects.sync(isOpen), s.memoryFault); err != nil {
		problems = append(problems, health.Problem{Subject: "the probes of Pods in custom Vpcs", Message: err.Error()})
	}
	return append(problems, s.pods.problems()...)
}
