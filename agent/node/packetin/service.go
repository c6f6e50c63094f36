// Package packetin does for packets what flows cannot. It answers them, holds
// them while a next hop is resolved, learns from them, and sends those that
// are due by the clock: announcements, queries and probes.
//
// It has its own connection to the bridge and bounded queues, and each port has
// a limit on its rate, so a flood delays neither flows nor other ports.
package packetin

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"kiln/agent/wait"
	"kiln/datapath/bfd"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

const (
	queueLength    = 2048
	portRate       = 500 // packets a second for each service, and the burst
	reconnectPause = 100 * time.Millisecond
	sweepInterval  = time.Second
)

// Port is a logical port, by its tunnel keys.
type Port struct{ Datapath, Key uint32 }

// Binding is what the Southbound has of a port.
type Binding struct {
	Row, Datapath ovsdb.UUID
	Name          string
	// Chassis is this host's row.
	Chassis ovsdb.UUID
	// StandsFor is the key of the router port of which this is the gateway's instance.
	StandsFor uint32
	// Activated is what the port's list of active chassis becomes on a RARP.
	Activated string
	// Awaiting is the interface, if that itself waits for a RARP.
	Awaiting   string
	IsLocalnet bool
}

// Neighbor is an address behind a router's port.
type Neighbor struct {
	Port
	IP netip.Addr
}

// Config is what the service needs.
type Config struct {
	Log *slog.Logger
	// Socket is the bridge's management socket.
	Socket string
	SB     ovsdb.Conn
	// ACLLog is a file that gets the lines of ACLs as ovn-controller writes them, if its directory exists.
	ACLLog string
	// Wake is signalled when there are new findings.
	Wake chan<- struct{}
}

// A bridge takes packets.
type bridge interface {
	Send(packet []byte, actions of.Actions) error
	Resume(of.PacketIn) error
}

// Service answers the packets of one bridge.
type Service struct {
	Config

	// The node fills these.
	Self           Facts[struct{}, ovsdb.UUID]
	Bindings       Facts[Port, Binding]
	Neighbors      Facts[Neighbor, ether.MAC]
	Records        Facts[Name, Record]
	Snooping       Facts[uint32, Snooping]
	Announcements  Duties[Announcement, struct{}]
	Advertisements Duties[Port, Advertisement]
	Queriers       Duties[uint32, Querier]
	HealthChecks   Duties[ovsdb.UUID, HealthCheck]
	BFDSessions    Duties[ovsdb.UUID, BFDSession]

	// The node drains these. A status is as the row's column has it.
	Members                 Findings[Membership, string]
	HealthStatus, BFDStatus Findings[ovsdb.UUID, string]
	// Arrived has the interfaces that waited for a RARP, and have sent one.
	Arrived Findings[string, struct{}]

	packets  chan of.PacketIn
	writes   chan []ovsdb.Op
	resolved chan struct{}
	dropped  atomic.Uint64
	conn     atomic.Pointer[of.Conn]
	workers  sync.WaitGroup
	// probes and sessions lead packets to the duties that wait for them.
	probes   Facts[probeKey, chan<- cause]
	sessions Facts[Neighbor, chan<- bfd.Packet]
	echoes   Facts[uint64, chan<- struct{}]

	mu     sync.Mutex
	limits map[limitKey]*rate.Limiter
	// solicited holds the neighbours that were just asked for. Their answers pass a limit that others have used up.
	solicited map[Neighbor]bool

	// Of the goroutine that serves.
	waiting     map[Neighbor]*waiters
	written     map[learnedAddress]bool
	macs        macIndex
	memberships memberships
	flushes     map[uint32]int64
	stockLog    stockLog
	events      map[lflow.Event]time.Time
	lastEvent   int64
}

type limitKey struct {
	Port
	service lflow.Service
}

// Start returns a service that runs until ctx ends. Wait returns after that.
func Start(ctx context.Context, cfg Config) *Service {
	s := newService(ctx, cfg)
	s.workers.Go(func() { s.record(ctx) })
	s.workers.Go(func() {
		for again := true; again; again = wait.Pause(ctx, reconnectPause) {
			s.Log.Debug("no connection for packets", "cause", s.serve(ctx))
		}
	})
	return s
}

func newService(ctx context.Context, cfg Config) *Service {
	s := &Service{
		Config: cfg, packets: make(chan of.PacketIn, queueLength), writes: make(chan []ovsdb.Op, queueLength),
		resolved: make(chan struct{}, 1),
		limits:   map[limitKey]*rate.Limiter{}, solicited: map[Neighbor]bool{}, waiting: map[Neighbor]*waiters{},
		written: map[learnedAddress]bool{}, memberships: memberships{}, flushes: map[uint32]int64{},
		stockLog: stockLog{path: cfg.ACLLog}, events: map[lflow.Event]time.Time{},
	}
	s.Neighbors.wake = s.resolved
	s.Members.wake = cfg.Wake
	s.HealthStatus.wake = cfg.Wake
	s.BFDStatus.wake = cfg.Wake
	s.Arrived.wake = cfg.Wake
	s.Announcements.open(ctx, &s.workers, s.announce)
	s.Advertisements.open(ctx, &s.workers, s.keepAdvertising)
	s.Queriers.open(ctx, &s.workers, s.keepQuerying)
	s.HealthChecks.open(ctx, &s.workers, s.checkHealth)
	s.BFDSessions.open(ctx, &s.workers, s.runBFD)
	return s
}

// Wait returns when all of the service's goroutines have ended.
func (s *Service) Wait() { s.workers.Wait() }

// Dropped returns how many packets were malformed, or beyond a limit.
func (s *Service) Dropped() uint64 { return s.dropped.Load() }

func (s *Service) serve(ctx context.Context) error {
	stream, err := jsonrpc.DialUnix(ctx, s.Socket)
	if err != nil {
		return err
	}
	conn, err := of.Open(ctx, stream, s.admit)
	if err != nil {
		return err
	}
	defer conn.Close()
	s.conn.Store(conn)
	defer s.conn.Store(nil)
	clear(s.waiting)
	sweep := time.NewTicker(sweepInterval)
	defer sweep.Stop()
	for {
		select {
		case p := <-s.packets:
			if err := s.handle(conn, p); err != nil {
				s.dropped.Add(1)
				s.Log.Debug("dropped a packet", "cause", err)
			}
		case <-s.resolved:
			s.release(conn)
		case <-sweep.C:
			s.release(conn)
			s.sweep()
		case <-conn.Done():
			return conn.Err()
		}
	}
}

func portOf(p *of.PacketIn, field of.Field) Port {
	return Port{uint32(p.Get(lflow.DatapathField).Lo), uint32(p.Get(field).Lo)}
}

func (s *Service) admit(p of.PacketIn) {
	request, _ := lflow.ParseRequest(p.Userdata)
	from := limitKey{portOf(&p, lflow.InportField), request.Service}
	s.mu.Lock()
	if s.limits[from] == nil {
		s.limits[from] = rate.NewLimiter(portRate, portRate)
	}
	allowed := s.limits[from].Allow()
	if request.Service == lflow.ServicePutARP || request.Service == lflow.ServicePutND {
		neighbor := senderOf(&p)
		allowed = allowed || s.solicited[neighbor]
		delete(s.solicited, neighbor)
	}
	s.mu.Unlock()
	if !allowed || !offerTo(s.packets, p) {
		s.dropped.Add(1)
	}
}

func offerTo[T any](queue chan<- T, item T) (taken bool) {
	select {
	case queue <- item:
		return true
	default:
		return false
	}
}

func (s *Service) sweep() {
	clear(s.written)
	maps.DeleteFunc(s.events, func(_ lflow.Event, at time.Time) bool { return time.Since(at) > eventPause })
	s.expireMembers(time.Now())
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.solicited)
	for key, limit := range s.limits {
		if limit.Tokens() >= portRate {
			delete(s.limits, key)
		}
	}
}

var errMalformed = errors.New("the packet is not what the flow took it for")
