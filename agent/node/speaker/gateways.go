package speaker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"kiln/agent/derive"
	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/agent/wait"
	"kiln/config"
)

// A peering is what the gateways on this host have for one neighbour. They share a session, as it sees only the host's address.
type peering struct {
	session objects.BGPSession
	// routes holds the next hop of each network.
	routes map[netip.Prefix]netip.Addr
	owners []objects.Key
}

// An offer is one gateway's part of that.
type offer struct {
	owner   objects.Key
	created time.Time
	session objects.BGPSession
	routes  []objects.Announced
}

func declarePeerings(e *derive.Engine, f *feed.Feed, node string, hostsOwn map[netip.Addr]uint32) *derive.Table[netip.Addr, peering] {
	offers := derive.NewCollector[netip.Addr, offer](e, "gateway's neighbour")
	add := func(r *derive.Run, o objects.Object, sessions []objects.BGPSession, routes []objects.Announced) {
		for _, session := range sessions {
			if _, isTaken := hostsOwn[session.Neighbor]; isTaken {
				r.Problem("nothing is announced to %v, which is among this host's own bgp-neighbors", session.Neighbor)
				continue
			}
			isForOthers := func(a objects.Announced) bool {
				return cmp.Or(a.Node, node) != node || a.Network.Addr().Is4() != session.Neighbor.Is4()
			}
			own := slices.DeleteFunc(slices.Clone(routes), isForOthers)
			offers.Emit(r, session.Neighbor, offer{o.Key(), o.Metadata().Created, session, own})
		}
	}
	confs := feed.ReadNamed[*objects.BgpConf](f, objects.KindBgpConf)
	derive.Each(feed.Read[*objects.EgressGateway](f, objects.KindEgressGateway), "egress gateway's sessions",
		func(r *derive.Run, _ objects.Key, g *objects.EgressGateway) {
			if g.Status.InForce == nil || !slices.Contains(g.Status.Result.Workload.Nodes, node) {
				return
			}
			if conf, exists := confs.Get(r, g.Status.InForce.BgpConf); exists && conf.Status.InForce != nil {
				add(r, g, conf.Status.InForce.Sessions(), g.Status.Result.Announced)
			}
		})
	derive.Each(feed.Read[*objects.NATGateway](f, objects.KindNATGateway), "NAT gateway's sessions",
		func(r *derive.Run, _ objects.Key, g *objects.NATGateway) {
			if g.Status.InForce != nil && slices.Contains(g.Status.Result.Workload.Nodes, node) {
				add(r, g, g.Status.InForce.Speaker.Sessions(), g.Status.Result.Announced)
			}
		})
	byAge := derive.Merge(offers, func(_ netip.Addr, all []offer) ([]offer, error) {
		return slices.SortedFunc(slices.Values(all), func(a, b offer) int {
			return cmp.Or(a.created.Compare(b.created), a.owner.Compare(b.owner))
		}), nil
	})
	return derive.Map(byAge, "peering", func(r *derive.Run, neighbor netip.Addr, all []offer) (peering, bool) {
		p := peering{session: all[0].session, routes: map[netip.Prefix]netip.Addr{}}
		for _, o := range all {
			if o.session != p.session {
				r.ProblemWith(o.owner.String(), "nothing is announced to %v, for which the %v has other settings", neighbor, all[0].owner)
				continue
			}
			p.add(r, o)
		}
		return p, true
	})
}

// add leaves a network with the first that has it. Two replicas of one gateway on one host are no fault.
func (p *peering) add(r *derive.Run, o offer) {
	earlier := maps.Clone(p.routes)
	p.owners = append(p.owners, o.owner)
	for _, route := range o.routes {
		if earlier[route.Network].IsValid() {
			r.ProblemWith(o.owner.String(), "an older gateway announces %v to %v already", route.Network, p.session.Neighbor)
		} else {
			p.routes[route.Network] = cmp.Or(p.routes[route.Network], route.NextHop)
		}
	}
}

// A gatewaySpeaker has one neighbour.
type gatewaySpeaker struct {
	*speaker
	peering
	started time.Time
}

// RunForGateways speaks for the gateways that this host may hold, until ctx ends. Their routes lead to them, and not to the host.
func RunForGateways(ctx context.Context, cfg Config, store objects.Store) {
	engine := derive.New(cfg.Health)
	from := feed.New(engine)
	peerings := declarePeerings(engine, from, cfg.Node, cfg.Neighbors)
	wake := make(chan struct{}, 1)
	defer store.Notify(wake)()
	standing := cfg.Health.NewStanding()
	defer standing.Replace()
	var serving sync.WaitGroup
	defer serving.Wait()
	speakers := map[netip.Addr]*gatewaySpeaker{}
	defer func() {
		for _, s := range speakers {
			s.stop()
		}
	}()
	hasChanged := false
	peerings.Watch(func(derive.Change[netip.Addr, peering]) { hasChanged = true })
	for due := time.Now(); wait.For(ctx, wake, due); {
		isDue := !time.Now().Before(due)
		if isDue {
			due = time.Now().Add(checkInterval)
		}
		view := store.View()
		own := view.Node(cfg.Node)
		if own == nil {
			continue
		}
		isWhole := from.PullWhole(view.Objects)
		engine.Settle(time.Now())
		if !isWhole || !hasChanged && !isDue {
			continue
		}
		hasChanged = false
		for neighbor, s := range speakers {
			if p, isWanted := peerings.Peek(neighbor); !isWanted || p.session != s.session {
				s.withdraw()
				delete(speakers, neighbor)
			}
		}
		var problems []health.Problem
		for neighbor, p := range peerings.All() {
			if speakers[neighbor] == nil {
				speakers[neighbor] = newGatewaySpeaker(cfg, p.session)
			}
			problems = append(problems, speakers[neighbor].speak(ctx, p, own, &serving)...)
		}
		standing.Replace(problems...)
	}
}

func newGatewaySpeaker(cfg Config, session objects.BGPSession) *gatewaySpeaker {
	const mostHops, usualHold = 255, 90 * time.Second
	cfg.BGP = config.BGP{
		AS: session.LocalAS, Neighbors: map[netip.Addr]uint32{session.Neighbor: session.PeerAS}, RouterID: session.RouterID,
		HoldTime: cmp.Or(session.Hold, max(usualHold, 3*session.Keepalive)), GracefulRestart: session.GracefulRestart,
	}
	if session.Multihop {
		cfg.Multihop = mostHops
	}
	cfg.Sessions = NewSessions(cfg.Neighbors)
	s := &speaker{
		Config: cfg, changes: map[netip.Prefix]change{}, password: session.Password, keepalive: session.Keepalive, retry: session.Connect,
	}
	return &gatewaySpeaker{speaker: s, peering: peering{session: session}, started: time.Now()}
}

func (s *gatewaySpeaker) speak(ctx context.Context, p peering, own *objects.Node, serving *sync.WaitGroup) (problems []health.Problem) {
	for network, hop := range s.routes {
		if !p.routes[network].IsValid() && s.server != nil {
			s.changes[network] = change{hop: hop}
		}
	}
	for network, hop := range p.routes {
		if s.routes[network] != hop || s.server == nil {
			s.changes[network] = change{isWanted: true, hop: hop}
		}
	}
	s.peering = p
	var err error
	if s.server != nil {
		err = s.announce()
	} else if err = s.start(ctx, own, serving); err != nil {
		s.stop()
		clear(s.changes)
	}
	if err == nil && time.Since(s.started) > startPatience {
		err = s.check(ctx)
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return nil
	}
	message := "BGP: " + strings.ReplaceAll(err.Error(), "\n", "; ")
	for _, owner := range p.owners {
		problems = append(problems, health.Problem{Subject: owner.String(), Message: message})
	}
	return problems
}
