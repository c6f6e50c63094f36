package vpcprobe

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"kiln/agent/health"
	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

// dialPatience is short, as the connection never leaves the Pod's namespace, and holds a thread meanwhile.
const dialPatience = 250 * time.Millisecond

const missesToReport = 3

var errNotPlugged = errors.New("the Pod has no interface yet")

// A podDialer connects to Pods from within. It holds no namespace open, which would keep that alive.
type podDialer struct {
	ovs *vswitch.DB

	mu     sync.Mutex
	places map[pod]place
}

// A place is where a Pod's namespace was last found, or why it was not.
type place struct {
	path  string
	fault error
	// misses counts the faults in a row. A runtime may move the namespace while the Pod starts.
	misses int
}

func newPodDialer(ovs *vswitch.DB) *podDialer { return &podDialer{ovs: ovs, places: map[pod]place{}} }

func (d *podDialer) dial(ctx context.Context, p pod, at netip.AddrPort) (conn net.Conn, _ error) {
	namespace, err := d.open(p)
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	err = host.InNamespace(namespace, func() (err error) {
		conn, err = (&net.Dialer{Timeout: dialPatience}).DialContext(ctx, "tcp", at.String())
		return err
	})
	return conn, err
}

func (d *podDialer) open(p pod) (*os.File, error) {
	const portNameKey = "iface-id"
	var latest vswitch.Interface
	for _, i := range d.ovs.Interfaces(portNameKey) {
		if i.ExternalIDs[portNameKey] == p.port && i.OFPort > latest.OFPort {
			latest = i
		}
	}
	if isPlugged, _ := host.IsPlugged(latest.Name); latest.Name == "" || !isPlugged {
		return nil, errNotPlugged
	}
	d.mu.Lock()
	last := d.places[p]
	d.mu.Unlock()
	namespace, err := host.OpenPeerNamespace(latest.Name, last.path)
	found := place{fault: err, misses: last.misses + 1}
	if err == nil {
		found = place{path: namespace.Name()}
	}
	d.mu.Lock()
	d.places[p] = found
	d.mu.Unlock()
	return namespace, err
}

func (d *podDialer) keepOnly(targets map[netip.AddrPort]target) {
	wanted := map[pod]bool{}
	for _, t := range targets {
		for _, s := range t {
			wanted[s.pod] = true
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.places, func(p pod, _ place) bool { return !wanted[p] })
}

func (d *podDialer) problems() (problems []health.Problem) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for p, last := range d.places {
		if last.misses >= missesToReport {
			problems = append(problems, health.Problem{Subject: p.key.String(), Message: "no probe reaches it: " + last.fault.Error()})
		}
	}
	return problems
}
