// Package lookup follows the addresses of DNS names as their records change.
package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"

	"kiln/agent/wait"
)

const (
	// A name is asked for again after half its time to live, within these bounds.
	soonest, latest = time.Second, 30 * time.Second
	// longestGrace bounds how long an address that is no longer given stays, for the clients that remember it.
	longestGrace      = time.Hour
	mostAddresses     = 256
	concurrentQueries = 16
)

// A Name is one to follow.
type Name struct {
	Text string
	// IsFromPod means that a Pod chose it. However many of those there are, and however slow, they delay no other.
	IsFromPod bool
}

// Answer is what is known of a name.
type Answer struct {
	Addresses []netip.Addr
	// KnowsIPv4 and KnowsIPv6 mean that a server has answered at some time, and Fault that none did the last time.
	KnowsIPv4, KnowsIPv6 bool
	Fault                string
	// IsSettled means that the name has been followed for as long as a client remembers an answer.
	IsSettled bool
	// IsNew means that it was not among the names of the start, so no earlier process has followed it.
	IsNew bool
}

// Knows reports whether the addresses in an address's IP family are known.
func (a Answer) Knows(like netip.Addr) bool {
	return like.Is4() && a.KnowsIPv4 || like.Is6() && a.KnowsIPv6
}

// Resolver follows names. Its methods are for one goroutine.
type Resolver struct {
	servers         []netip.AddrPort
	wake            func()
	slots, podSlots chan struct{}
	followers       sync.WaitGroup
	stops           map[Name]context.CancelFunc
	// rounds counts the calls of News. The names of the start come before the second.
	rounds int

	mu   sync.Mutex
	news map[Name]Answer
}

// New returns a resolver that asks the servers, or without any those of the host. It calls wake when it has news.
func New(servers []netip.AddrPort, wake func()) *Resolver {
	return &Resolver{
		servers: servers, wake: wake, stops: map[Name]context.CancelFunc{}, news: map[Name]Answer{},
		slots: make(chan struct{}, concurrentQueries), podSlots: make(chan struct{}, concurrentQueries),
	}
}

// Follow starts or ends the following of a name.
func (r *Resolver) Follow(ctx context.Context, name Name, isWanted bool) {
	if stop := r.stops[name]; stop != nil && !isWanted {
		stop()
		delete(r.stops, name)
	} else if stop == nil && isWanted {
		ctx, r.stops[name] = context.WithCancel(ctx)
		first := Answer{IsNew: r.rounds > 1}
		r.tell(name, first)
		r.followers.Go(func() { r.follow(ctx, name, first) })
	}
}

// Close ends all following.
func (r *Resolver) Close() {
	for _, stop := range r.stops {
		stop()
	}
	r.followers.Wait()
}

// News returns the answers that have changed since the last call.
func (r *Resolver) News() map[Name]Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	news := r.news
	r.news, r.rounds = map[Name]Answer{}, r.rounds+1
	maps.DeleteFunc(news, func(name Name, _ Answer) bool { return r.stops[name] == nil })
	return news
}

func (r *Resolver) tell(name Name, answer Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.news[name] = answer
	r.wake()
}

func (r *Resolver) follow(ctx context.Context, name Name, told Answer) {
	slots := r.slots
	if name.IsFromPod {
		slots = r.podSlots
	}
	var settlesAt time.Time
	until := map[netip.Addr]time.Time{}
	for pause := time.Duration(0); wait.Pause(ctx, pause); {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		v4, ttl4, err4 := r.ask(ctx, name.Text, dns.TypeA)
		v6, ttl6, err6 := r.ask(ctx, name.Text, dns.TypeAAAA)
		<-slots
		ttl := cmp.Or(min(ttl4, ttl6), max(ttl4, ttl6))
		now := time.Now()
		pause = min(max(ttl/2, soonest), latest)
		if len(v4)+len(v6) == 0 {
			pause = 5 * soonest
		}
		answer := Answer{KnowsIPv4: told.KnowsIPv4 || err4 == nil, KnowsIPv6: told.KnowsIPv6 || err6 == nil, IsNew: told.IsNew}
		if err := cmp.Or(err4, err6); err != nil {
			answer.Fault = err.Error()
		}
		maps.DeleteFunc(until, func(ip netip.Addr, end time.Time) bool {
			return now.After(end) && (ip.Is4() && err4 == nil || ip.Is6() && err6 == nil)
		})
		end := now.Add(pause + min(max(ttl4, ttl6), longestGrace))
		for _, ip := range slices.Concat(v4, v6) {
			until[ip] = end
		}
		if settlesAt.IsZero() && (err4 == nil || err6 == nil) {
			settlesAt = end
		}
		answer.IsSettled = !settlesAt.IsZero() && now.After(settlesAt)
		oldestFirst := slices.SortedFunc(maps.Keys(until), func(a, b netip.Addr) int { return until[a].Compare(until[b]) })
		for _, ip := range oldestFirst[:max(0, len(until)-mostAddresses)] {
			delete(until, ip)
		}
		answer.Addresses = slices.SortedFunc(maps.Keys(until), netip.Addr.Compare)
		if ctx.Err() == nil && !reflect.DeepEqual(answer, told) {
			told = answer
			r.tell(name, answer)
		}
	}
}

// hostServers is read each time, as the file may change.
func hostServers() (servers []netip.AddrPort) {
	const port = 53
	if settings, err := dns.ClientConfigFromFile("/etc/resolv.conf"); err == nil {
		for _, text := range settings.Servers {
			if ip, err := netip.ParseAddr(text); err == nil {
				servers = append(servers, netip.AddrPortFrom(ip, port))
			}
		}
	}
	return servers
}

func (r *Resolver) ask(ctx context.Context, name string, kind uint16) (ips []netip.Addr, ttl time.Duration, err error) {
	servers := r.servers
	question := new(dns.Msg).SetQuestion(dns.Fqdn(name), kind)
	if len(servers) == 0 {
		servers = hostServers()
	}
	err = errors.New("the host has no DNS server: set dns-servers")
	for _, server := range servers {
		reply, _, failure := new(dns.Client).ExchangeContext(ctx, question, server.String())
		if failure == nil && reply.Truncated {
			reply, _, failure = (&dns.Client{Net: "tcp"}).ExchangeContext(ctx, question, server.String())
		}
		switch {
		case failure != nil:
			err = fmt.Errorf("%v does not answer", server)
		case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
			err = fmt.Errorf("%v answers %s", server, dns.RcodeToString[reply.Rcode])
		default:
			ips, ttl = addressesIn(reply)
			return ips, ttl, nil
		}
	}
	return nil, 0, err
}

// addressesIn also returns the shortest time to live on the way to them.
func addressesIn(reply *dns.Msg) (ips []netip.Addr, ttl time.Duration) {
	for i, record := range reply.Answer {
		if own := time.Duration(record.Header().Ttl) * time.Second; i == 0 || own < ttl {
			ttl = own
		}
		var raw []byte
		switch a := record.(type) {
		case *dns.A:
			raw = a.A.To4()
		case *dns.AAAA:
			raw = a.AAAA
		}
		if ip, ok := netip.AddrFromSlice(raw); ok && !ip.Is4In6() {
			ips = append(ips, ip)
		}
	}
	return ips, ttl
}
