package quota

import (
	"container/list"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	mostConnections, leastConnections = 32768, 8
	// An unproven connection may hold a whole TLS handshake, so there are fewer of them.
	mostUnproven                           = 2048
	memoryPerConnection, memoryPerUnproven = 256 << 10, 2 << 20
	// grace is how long the only unproven connection of an address is safe.
	grace = 2 * time.Second
)

// A Pool bounds the connections of some listeners. When it is full, a newcomer takes the place
// of a connection that has not proven itself, or of one from an address that has more than its share.
type Pool struct {
	limit, unprovenLimit int

	mu              sync.Mutex
	sources         map[netip.Addr]*source
	total, unproven int
}

// A source holds the connections from one address, the oldest first.
type source struct{ proven, unproven list.List }

func (s *source) count() int { return s.proven.Len() + s.unproven.Len() }

// NewPool returns a pool for so many connections.
func NewPool(limit int) *Pool {
	unproven := max(leastConnections, min(mostUnproven, Memory()/memoryPerUnproven))
	return &Pool{limit: limit, unprovenLimit: unproven, sources: map[netip.Addr]*source{}}
}

// Share returns a pool with one of so many parts of the process's descriptors, or fewer if memory is short.
func Share(parts int) *Pool {
	limit := min(resourceLimit(unix.RLIMIT_NOFILE)/parts, Memory()/memoryPerConnection, mostConnections)
	return NewPool(max(limit, leastConnections))
}

// Public is the pool of the HTTP ports, which anyone may reach.
var Public = sync.OnceValue(func() *Pool { return Share(32) })

// Limit returns how many connections the pool takes.
func (p *Pool) Limit() int { return p.limit }

// Conn is a connection with a place in a pool, until it is closed.
type Conn struct {
	net.Conn
	pool   *Pool
	from   netip.Addr
	opened time.Time

	// Guarded by pool.mu. The place is nil once it is given up.
	place    *list.Element
	isProven bool
}

// Admit gives a connection a place, or returns an error that names the limit. It does not close one that it refuses.
func (p *Pool) Admit(stream net.Conn) (*Conn, error) {
	c := &Conn{Conn: stream, pool: p, opened: time.Now()}
	if address, ok := stream.RemoteAddr().(*net.TCPAddr); ok {
		c.from = address.AddrPort().Addr().Unmap()
	}
	victim, err := p.admit(c)
	if victim != nil {
		victim.Conn.Close()
	}
	return c, err
}

func (p *Pool) admit(c *Conn) (victim *Conn, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.unproven >= p.unprovenLimit:
		victim = p.unprovenVictim()
		err = fmt.Errorf("over the limit of %d connections that have not yet spoken", p.unprovenLimit)
	case p.total >= p.limit:
		victim = p.unprovenVictim()
		if victim == nil {
			victim = p.provenVictim(c.from)
		}
		err = fmt.Errorf("over the limit of %d connections", p.limit)
	}
	if victim != nil {
		p.remove(victim)
	} else if err != nil {
		return nil, err
	}
	if p.sources[c.from] == nil {
		p.sources[c.from] = new(source)
	}
	c.place = p.sources[c.from].unproven.PushBack(c)
	p.total++
	p.unproven++
	return victim, nil
}

// unprovenVictim spares a crowd of honest peers that all shake hands at once, each from its own address.
func (p *Pool) unprovenVictim() (victim *Conn) {
	most := 0
	for _, s := range p.sources {
		count := s.unproven.Len()
		if count <= most {
			continue
		}
		oldest := s.unproven.Front().Value.(*Conn)
		if count > 1 || time.Since(oldest.opened) > grace {
			victim, most = oldest, count
		}
	}
	return victim
}

// provenVictim returns the newest connection of the address that has most, if that has more than the newcomer's will.
func (p *Pool) provenVictim(newcomer netip.Addr) (victim *Conn) {
	most := 1
	if own := p.sources[newcomer]; own != nil {
		most += own.count()
	}
	for _, s := range p.sources {
		if s.proven.Len() > most {
			victim, most = s.proven.Back().Value.(*Conn), s.proven.Len()
		}
	}
	return victim
}

func (p *Pool) remove(c *Conn) {
	if c.place == nil {
		return
	}
	s := p.sources[c.from]
	if c.isProven {
		s.proven.Remove(c.place)
	} else {
		s.unproven.Remove(c.place)
		p.unproven--
	}
	if s.count() == 0 {
		delete(p.sources, c.from)
	}
	c.place = nil
	p.total--
}

// Prove says that the peer was let in, and speaks the protocol.
func (c *Conn) Prove() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if c.place == nil || c.isProven {
		return
	}
	s := c.pool.sources[c.from]
	s.unproven.Remove(c.place)
	c.place = s.proven.PushBack(c)
	c.isProven = true
	c.pool.unproven--
}

// Close also gives the place up.
func (c *Conn) Close() error {
	c.pool.mu.Lock()
	c.pool.remove(c)
	c.pool.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite ends the sending side, if the connection can.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// Listener returns one that accepts only what the pool admits. Its connections never count as proven.
func (p *Pool) Listener(inner net.Listener) net.Listener { return listener{Listener: inner, pool: p} }

type listener struct {
	net.Listener
	pool *Pool
}

func (l listener) Accept() (net.Conn, error) {
	for {
		stream, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		conn, err := l.pool.Admit(stream)
		if err == nil {
			return conn, nil
		}
		stream.Close()
	}
}
