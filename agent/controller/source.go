package controller

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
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

// A publisher keeps one host's defaults and manifests declared.
type publisher struct {
	Config
	source       *objects.Source
	read, parsed *manifest.Directory
	events       *manifest.Events
	// These are the problems of the files, of those that are blank, and of the settings.
	faults, kept, ignored *health.Standing
}

// publish runs until ctx ends. It calls tried after each attempt on a store that was in reach, and
// tells it whether the store may still have objects that the files have lost.
func publish(ctx context.Context, cfg Config, tried func(isSettling bool)) {
	p := &publisher{Config: cfg, faults: cfg.Health.NewStanding(), kept: cfg.Health.NewStanding(), ignored: cfg.Health.NewStanding()}
	p.events = manifest.NewEvents()
	defer p.events.Close()
	p.take(nil)
	wake := make(chan struct{}, 1)
	stop := cfg.Objects.Notify(wake)
	defer stop()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for isSettling := false; ; {
		p.poll()
		inReach := cfg.Objects.View().Current
		err := within(ctx, func(ctx context.Context) error { return cfg.Objects.Declare(ctx, p.source) })
		if ctx.Err() != nil {
			return
		}
		isSettling = p.source.IsSettling || isSettling && err != nil
		if inReach {
			tried(isSettling)
		}
		if err == nil {
			p.ignored.Replace(ignoredSettings(cfg, cfg.Objects.View())...)
		}
		cfg.Health.SetErr(publishedCondition, err)
		var connected <-chan struct{}
		if !inReach || !cfg.Objects.View().Current {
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

func (p *publisher) poll() {
	dir := p.Manifests()
	if dir == "" {
		if p.parsed != nil {
			p.take(nil)
		}
		return
	}
	hasNews := p.events.Refresh(dir)
	if !hasNews && p.read == p.parsed && p.parsed != nil && p.parsed.IsAtRest() {
		return
	}
	now := p.events.Reading()
	now.HoldUnfinished(p.parsed, p.events)
	switch {
	case now.Equal(p.parsed):
		now = p.parsed // so that the files are held once
	case p.parsed == nil || now.Equal(p.read):
		p.take(now)
	}
	p.read = now
}

// take makes a directory, which may be nil, what the host declares.
func (p *publisher) take(dir *manifest.Directory) {
	var faults []manifest.Fault
	p.source = newSource(p.Config)
	p.parsed = dir
	p.source.Tell = p.report
	if dir != nil {
		faults = dir.Parse(p.source)
	}
	p.faults.Replace(problemsOf(faults)...)
}

func (p *publisher) report(s objects.Settlement) {
	for _, key := range slices.SortedFunc(maps.Keys(s.Removed), objects.Key.Compare) {
		p.Log.Info("an object is removed, as its manifest no longer has it", "object", key.String(), "file", s.Removed[key])
	}
	var faults []manifest.Fault
	for place, count := range s.Kept {
		faults = append(faults, p.parsed.Kept(place, count))
	}
	p.kept.Replace(problemsOf(faults)...)
}

// ignoredSettings names the networks that an operator has set, and that a Subnet which is not the built-in one overrides.
func ignoredSettings(cfg Config, view objects.View) (problems []health.Problem) {
	check := func(setting, name string, networks []netip.Prefix) {
		if !slices.Contains(cfg.Given, setting) {
			return
		}
		subnet := view.Subnet(name)
		if subnet == nil || subnet.Origin == objects.OriginBuiltIn {
			return
		}
		layout, errs := subnet.Spec.Layout()
		has := layout.Networks()
		if len(errs) > 0 || slices.Equal(has, slices.SortedFunc(slices.Values(networks), netip.Prefix.Compare)) {
			return
		}
		problems = append(problems, health.Problem{Subject: setting, Severity: health.Fault, Message: fmt.Sprintf(
			"%s is not in force, as the Subnet %s exists with %s: edit its cidrBlock, or make the setting the same",
			objects.JoinNetworks(networks), name, objects.JoinNetworks(has))})
	}
	check("pod-cidr", objects.DefaultSubnet, cfg.PodCIDR)
	check("join-cidr", objects.JoinSubnet, cfg.JoinCIDR)
	return problems
}

func problemsOf(faults []manifest.Fault) (problems []health.Problem) {
	for _, f := range faults {
		problems = append(problems, health.Problem{Subject: f.Place(), Message: f.Message, Severity: health.Fault})
	}
	return problems
}

// BuiltIn returns the objects that a controller with those networks declares by itself.
func BuiltIn(podCIDR, joinCIDR []netip.Prefix) []objects.Object {
	return newSource(Config{PodCIDR: podCIDR, JoinCIDR: joinCIDR}).BuiltIn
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
	builtIn := []objects.Object{&objects.Vpc{Meta: objects.Meta{Name: objects.DefaultVpc}}}
	// Hosts would route its network, which may be the other plugin's.
	if !cfg.Left.DefaultNetwork {
		builtIn = append(builtIn, subnet(objects.DefaultSubnet, cfg.PodCIDR))
	}
	return &objects.Source{Host: cfg.Host, BuiltIn: append(builtIn, subnet(objects.JoinSubnet, cfg.JoinCIDR))}
}
