// Package packetin does for packets what flows cannot: it makes new packets
// from them, holds them while a next hop is resolved, and learns addresses.
//
// It has its own connection to the bridge and bounded queues, and each port has
// a limit on its rate, so a flood delays neither flows nor other ports.
package packetin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

const (
	queueLength    = 1024
	portRate       = 500 // packets a second, and the burst
	reconnectPause = 100 * time.Millisecond
	sweepInterval  = time.Second
)

// Port is a logical port, by its tunnel keys.
type Port struct{ Datapath, Key uint32 }

// RouterPort is how the Southbound names a router's port.
type RouterPort struct {
	Name     string
	Datapath ovsdb.UUID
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
}

// Service answers the packets of one bridge.
type Service struct {
	Config
	packets  chan of.PacketIn
	lessons  chan lesson
	resolved chan struct{}
	dropped  atomic.Uint64

	mu          sync.Mutex
	routerPorts map[Port]RouterPort
	neighbors   map[Neighbor]ether.MAC
	limits      map[Port]*rate.Limiter

	// Of the goroutine that serves.
	waiting map[Neighbor]*waiters
	learned map[lesson]bool
}

// New returns a service, which does nothing until it is run.
func New(cfg Config) *Service {
	return &Service{
		Config: cfg, packets: make(chan of.PacketIn, queueLength), lessons: make(chan lesson, queueLength), resolved: make(chan struct{}, 1),
		routerPorts: map[Port]RouterPort{}, neighbors: map[Neighbor]ether.MAC{}, limits: map[Port]*rate.Limiter{}, learned: map[lesson]bool{},
	}
}

// Dropped returns how many packets were malformed, or beyond a limit.
func (s *Service) Dropped() uint64 { return s.dropped.Load() }

// SetRouterPort tells the service of a port, or that it is gone.
func (s *Service) SetRouterPort(port Port, name RouterPort, exists bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.routerPorts[port] = name; !exists {
		delete(s.routerPorts, port)
	}
}

// SetNeighbor tells the service of a MAC binding, or that it is gone.
func (s *Service) SetNeighbor(n Neighbor, mac ether.MAC, exists bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.neighbors[n] = mac; !exists {
		delete(s.neighbors, n)
	}
	ovsdb.Wake(s.resolved)
}

// Run serves the bridge, whenever it is there, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var learner sync.WaitGroup
	defer learner.Wait()
	learner.Go(func() { s.record(ctx) })
	for {
		s.Log.Debug("no connection for packets", "cause", s.serve(ctx))
		select {
		case <-time.After(reconnectPause):
		case <-ctx.Done():
			return
		}
	}
}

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
	s.waiting = map[Neighbor]*waiters{}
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
	from := portOf(&p, lflow.InportField)
	s.mu.Lock()
	if s.limits[from] == nil {
		s.limits[from] = rate.NewLimiter(portRate, portRate)
	}
	allowed := s.limits[from].Allow()
	s.mu.Unlock()
	if allowed {
		select {
		case s.packets <- p:
			return
		default:
		}
	}
	s.dropped.Add(1)
}

func (s *Service) sweep() {
	clear(s.learned)
	s.mu.Lock()
	defer s.mu.Unlock()
	for port, limit := range s.limits {
		if limit.Tokens() >= portRate {
			delete(s.limits, port)
		}
	}
}

var errMalformed = errors.New("the packet is not what the flow took it for")

func (s *Service) handle(conn *of.Conn, p of.PacketIn) (err error) {
	service, actions, ok := lflow.ParseUserdata(p.Userdata)
	if !ok || len(p.Packet) < ethernetHeader {
		return errMalformed
	}
	var reply []byte
	switch service {
	case lflow.ServicePutARP, lflow.ServicePutND, lflow.ServicePutFDB:
		return s.learn(service, p)
	case lflow.ServiceARP, lflow.ServiceNS:
		hop := nextHopOf(service, &p)
		if !s.hold(conn, hop, p) {
			return nil
		}
		reply, err = solicit(decode(p.Packet), hop.IP)
	case lflow.ServiceNA, lflow.ServiceRouterNA:
		reply, err = advertise(decode(p.Packet), service == lflow.ServiceRouterNA)
	case lflow.ServiceICMP:
		reply, err = complain(decode(p.Packet))
	case lflow.ServiceReject:
		reply, err = reject(decode(p.Packet))
	case lflow.ServiceTCPReset:
		reply, err = reset(decode(p.Packet))
	case lflow.ServiceSCTPAbort:
		reply, err = abort(decode(p.Packet))
	default:
		err = fmt.Errorf("service %d is not implemented", service)
	}
	if err != nil || reply == nil {
		return err
	}
	return conn.Send(reply, append(restore(p.Metadata), actions...))
}

// restore gives a new packet the logical place of the one that caused it.
func restore(metadata of.Match) (actions of.Actions) {
	for _, t := range metadata {
		if t.Field == lflow.DatapathField || t.Field == of.PacketMark || t.Field >= of.Reg(0) && t.Field <= of.Reg(15) {
			actions = actions.Set(t.Field, t.Value)
		}
	}
	return actions
}
