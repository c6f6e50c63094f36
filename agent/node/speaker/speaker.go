// Package speaker announces by BGP the addresses that are annotated for it, with this host as their next hop.
// It takes no routes from its neighbours.
package speaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/server"

	"kiln/agent/derive"
	"kiln/agent/health"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/agent/wait"
	"kiln/config"
	"kiln/config/textfile"
)

const (
	checkInterval = time.Second
	// startPatience is how long a neighbour may take before that is a problem.
	startPatience = 15 * time.Second
	// restartTime is how long neighbours are asked to keep the routes of a speaker that has gone.
	restartTime = 120
)

// Config is what the speaker needs.
type Config struct {
	config.BGP
	Log      *slog.Logger
	Health   *health.Role
	Node     string
	Reserved *reserved.Monitor
	Sessions *Sessions
	Silence  *Silence
}

// A change is a route with its term, or its withdrawal.
type change struct {
	isWanted bool
	term     uint32
	// hop is the host itself unless it is valid.
	hop netip.Addr
}

type speaker struct {
	Config
	server *server.BgpServer
	// changes holds what is yet to be announced or withdrawn.
	changes map[netip.Prefix]change
	// These come before the settings and the defaults, unless they are zero.
	password         string
	keepalive, retry time.Duration
}

// Run speaks until ctx ends. It starts only once it has the objects, so that a restart withdraws nothing.
func Run(ctx context.Context, cfg Config, store objects.Store) {
	s := &speaker{Config: cfg, changes: map[netip.Prefix]change{}}
	engine := derive.New(cfg.Health)
	from := feed.New(engine)
	wake := cfg.Silence.wake
	standing := cfg.Health.NewStanding()
	needs := reserved.Declare(engine, feed.ReadNamed[*objects.Node](from, objects.KindNode))
	silent := derive.NewInput[string, struct{}](engine, "silent Node")
	routes := declareRoutes(engine, from, needs, silent.Table, cfg.Node)
	routes.Watch(func(c derive.Change[netip.Prefix, uint32]) { s.changes[c.Key] = change{isWanted: c.Has, term: c.New} })
	defer standing.Replace()
	defer store.Notify(wake)()
	var serving sync.WaitGroup
	defer serving.Wait()
	defer s.stop()
	for started, checkAt := time.Now(), time.Now(); wait.For(ctx, wake, checkAt); {
		isDue := !time.Now().Before(checkAt)
		view := store.View()
		if isDue {
			checkAt = time.Now().Add(checkInterval)
		}
		own := view.Node(cfg.Node)
		isSurveyed := needs.Pull(cfg.Reserved)
		if own == nil || !isSurveyed {
			continue
		}
		silent.Replace(cfg.Silence.set())
		isWhole := from.PullWhole(view.Objects)
		engine.Settle(time.Now())
		if !isWhole {
			continue
		}
		var err error
		if s.server == nil {
			for network, term := range routes.All() {
				s.changes[network] = change{isWanted: true, term: term}
			}
			if err = s.start(ctx, own, &serving); err != nil {
				s.stop()
				s.Sessions.note(nil, nil)
			}
		} else {
			err = s.announce()
		}
		if isDue && err == nil && time.Since(started) > startPatience {
			err = s.check(ctx)
		}
		if err != nil && ctx.Err() == nil && time.Since(started) > checkInterval {
			standing.Replace(health.Problem{Subject: "BGP", Message: strings.ReplaceAll(err.Error(), "\n", "; ")})
		} else if isDue {
			standing.Replace()
		}
	}
}

func (s *speaker) start(ctx context.Context, own *objects.Node, serving *sync.WaitGroup) error {
	id := s.RouterID
	if port, _ := own.Port(); !id.IsValid() {
		ips := own.Addresses()
		for _, a := range port.Addresses {
			ips = append(ips, a.IP.Addr())
		}
		at := slices.IndexFunc(ips, netip.Addr.Is4)
		if at < 0 {
			return errors.New("the host has no IPv4 address: set bgp-router-id")
		}
		id = ips[at]
	}
	password, err := textfile.Read(cmp.Or(s.PasswordFile, os.DevNull))
	if err != nil {
		return fmt.Errorf("bgp-password-file: %w", err)
	}
	global := &api.Global{Asn: s.AS, RouterId: id.String(), ListenPort: -1}
	if s.Passive {
		global.ListenPort = bgp.BGP_PORT
	}
	s.server = server.NewBgpServer(server.LoggerOption(s.Log.With("part", "bgp"), new(slog.LevelVar)))
	serving.Go(s.server.Serve)
	if err := s.server.StartBgp(ctx, &api.StartBgpRequest{Global: global}); err != nil {
		return err
	}
	err = errors.Join(s.takeNothing(ctx), s.announce())
	for ip, as := range s.Neighbors {
		peer := s.peer(ip, as, cmp.Or(s.password, strings.TrimSpace(string(password))))
		err = errors.Join(err, s.server.AddPeer(ctx, &api.AddPeerRequest{Peer: peer}))
	}
	return err
}

// takeNothing keeps the host from passing one neighbour's routes on to another.
func (s *speaker) takeNothing(ctx context.Context) error {
	own := &api.Policy{Name: "own", Statements: []*api.Statement{{
		Name: "own", Conditions: &api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL},
		Actions: &api.Actions{RouteAction: api.RouteAction_ROUTE_ACTION_ACCEPT},
	}}}
	return errors.Join(s.server.AddPolicy(ctx, &api.AddPolicyRequest{Policy: own}),
		s.server.SetPolicyAssignment(ctx, &api.SetPolicyAssignmentRequest{Assignment: &api.PolicyAssignment{
			Direction: api.PolicyDirection_POLICY_DIRECTION_IMPORT, Policies: []*api.Policy{own},
			DefaultAction: api.RouteAction_ROUTE_ACTION_REJECT,
		}}))
}

// peer carries the routes of the neighbour's own IP family.
func (s *speaker) peer(ip netip.Addr, as uint32, password string) *api.Peer {
	const connectRetry = 2
	family := &api.Family{Afi: api.Family_AFI_IP6, Safi: api.Family_SAFI_UNICAST}
	hold := uint64(s.HoldTime.Seconds())
	if ip.Is4() {
		family.Afi = api.Family_AFI_IP
	}
	return &api.Peer{
		Conf: &api.PeerConf{NeighborAddress: ip.String(), PeerAsn: as, AuthPassword: password},
		Timers: &api.Timers{
			Config: &api.TimersConfig{
				HoldTime: hold, KeepaliveInterval: cmp.Or(uint64(s.keepalive.Seconds()), hold/3),
				ConnectRetry: cmp.Or(uint64(s.retry.Seconds()), connectRetry), IdleHoldTimeAfterReset: connectRetry,
			},
		},
		Transport:    &api.Transport{PassiveMode: s.Passive},
		EbgpMultihop: &api.EbgpMultihop{Enabled: s.Multihop > 1, MultihopTtl: uint32(s.Multihop)},
		GracefulRestart: &api.GracefulRestart{
			Enabled: s.GracefulRestart, RestartTime: restartTime, DeferralTime: 1, LocalRestarting: s.GracefulRestart,
		},
		AfiSafis: []*api.AfiSafi{{
			Config:            &api.AfiSafiConfig{Family: family, Enabled: true},
			MpGracefulRestart: &api.MpGracefulRestart{Config: &api.MpGracefulRestartConfig{Enabled: s.GracefulRestart}},
		}},
	}
}

// stop lets the neighbours keep the routes for a restart, and withdraw does not.
func (s *speaker) stop()     { s.end(&api.StopBgpRequest{AllowGracefulRestart: true}) }
func (s *speaker) withdraw() { s.end(&api.StopBgpRequest{}) }

func (s *speaker) end(request *api.StopBgpRequest) {
	if s.server != nil {
		_ = s.server.StopBgp(context.Background(), request) // it fails only if it has ended
		s.server = nil
	}
}

// announce leaves a next hop that is not given open, which makes it the host's address in each session.
func (s *speaker) announce() (failures error) {
	for network, c := range s.changes {
		nlri, err := bgp.NewIPAddrPrefix(network)
		path := &apiutil.Path{Family: bgp.RF_IPv4_UC, Nlri: nlri}
		hop := bgp.PathAttributeInterface(nil)
		if err == nil && network.Addr().Is4() {
			hop, err = bgp.NewPathAttributeNextHop(cmp.Or(c.hop, netip.IPv4Unspecified()))
		} else if err == nil {
			path.Family = bgp.RF_IPv6_UC
			hop, err = bgp.NewPathAttributeMpReachNLRI(path.Family, []bgp.PathNLRI{{NLRI: nlri}}, cmp.Or(c.hop, netip.IPv6Unspecified()))
		}
		path.Attrs = []bgp.PathAttributeInterface{bgp.NewPathAttributeOrigin(bgp.BGP_ORIGIN_ATTR_TYPE_IGP), hop}
		// A router keeps a dead host's route until its hold time is over, but prefers the lower metric of a later term at once.
		if c.term != 0 {
			path.Attrs = append(path.Attrs, bgp.NewPathAttributeMultiExitDisc(math.MaxUint32-c.term))
		}
		if err == nil && c.isWanted {
			_, err = s.server.AddPath(apiutil.AddPathRequest{Paths: []*apiutil.Path{path}})
		} else if err == nil {
			err = s.server.DeletePath(apiutil.DeletePathRequest{Paths: []*apiutil.Path{path}})
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("the route to %v: %w", network, err))
		} else {
			delete(s.changes, network)
		}
	}
	return failures
}

func (s *speaker) check(ctx context.Context) error {
	var down []string
	err := s.server.ListPeer(ctx, &api.ListPeerRequest{}, func(p *api.Peer) {
		if p.GetState().GetSessionState() != api.PeerState_SESSION_STATE_ESTABLISHED {
			down = append(down, p.GetConf().GetNeighborAddress())
		}
	})
	s.Sessions.note(s.Neighbors, down)
	slices.Sort(down)
	if len(down) > 0 {
		return fmt.Errorf("there is no session with %s: check the way there, both AS numbers and the password", strings.Join(down, ", "))
	}
	return err
}
