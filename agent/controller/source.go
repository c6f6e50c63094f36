package controller

import (
	"context"
	"net/netip"
	"strings"
	"time"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
)

const (
	publishedCondition = "ManifestsPublished"
	// pollInterval is also how long files must rest before they count, which
	// keeps an editor that saves in several steps from deleting objects.
	pollInterval = 250 * time.Millisecond
)

// publish keeps this host's defaults and manifests declared until ctx ends. It calls tried
// after each attempt on a store that was in reach.
func publish(ctx context.Context, cfg Config, tried func()) {
	faults := cfg.Health.NewStanding()
	wake := make(chan struct{}, 1)
	stop := cfg.Objects.Notify(wake)
	defer stop()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()

	source := newSource(cfg)
	var read, parsed *manifest.Directory
	for {
		if dir := cfg.Manifests(); dir == "" && parsed != nil {
			source, parsed = newSource(cfg), nil
			faults.Replace()
		} else if dir != "" {
			now := manifest.Read(dir)
			now.HoldUnfinished(parsed)
			if parsed == nil || now.Equal(read) && !now.Equal(parsed) {
				source, parsed = newSource(cfg), now
				faults.Replace(problemsOf(now.Parse(source))...)
			}
			read = now
		}
		inReach := cfg.Objects.View().Current
		err := within(ctx, func(ctx context.Context) error { return cfg.Objects.Declare(ctx, source) })
		if ctx.Err() != nil {
			return
		}
		if inReach {
			tried()
		}
		var connected <-chan struct{}
		if cfg.Health.SetErr(publishedCondition, err); !inReach || !cfg.Objects.View().Current {
			connected = wake
		}
		select {
		case <-ticker.C:
		case <-connected:
		case <-ctx.Done():
			return
		}
	}
}

func problemsOf(faults []manifest.Fault) (problems []health.Problem) {
	for _, f := range faults {
		problems = append(problems, health.Problem{Subject: f.Place(), Message: f.Message})
	}
	return problems
}

func newSource(cfg Config) *objects.Source {
	subnet := func(name string, networks []netip.Prefix) objects.Object {
		var texts []string
		for _, network := range networks {
			texts = append(texts, network.String())
		}
		return &objects.Subnet{Meta: objects.Meta{Name: name}, Spec: objects.SubnetSpec{
			Addressing: objects.Addressing{Vpc: objects.DefaultVpc, CIDRBlock: strings.Join(texts, ",")},
			WayOut:     objects.WayOut{NATOutgoing: name == objects.DefaultSubnet},
		}}
	}
	return &objects.Source{Host: cfg.Host, BuiltIn: []objects.Object{
		&objects.Vpc{Meta: objects.Meta{Name: objects.DefaultVpc}}, subnet(objects.DefaultSubnet, cfg.PodCIDR), subnet(objects.JoinSubnet, cfg.JoinCIDR),
	}}
}
