package host

import (
	"errors"
	"fmt"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// netemHandle tells kiln's queueing disciplines from those of others.
const netemHandle = routeProtocol << 16

// ErrNoNetem means that the kernel neither has the queueing discipline nor can load it.
var ErrNoNetem = errors.New("this host's kernel lacks the module sch_netem")

// A Netem delays and loses what an interface sends. Limit is the packets that may wait, and Loss a percentage.
type Netem struct {
	Latency, Jitter time.Duration
	Limit           int
	Loss            float64
}

// Netems holds those that kiln has set, by the index of their interface.
type Netems map[int]*netlink.Netem

// ReadNetems asks the kernel.
func ReadNetems() (Netems, error) {
	all, err := netlink.QdiscList(nil)
	found := Netems{}
	for _, qdisc := range all {
		netem, isNetem := qdisc.(*netlink.Netem)
		if isNetem && netem.Handle == netemHandle {
			found[netem.LinkIndex] = netem
		}
	}
	return found, err
}

// Set gives an interface a Netem, or with the zero one takes that away. An interface that is gone needs neither.
func (present Netems) Set(name string, want Netem) error {
	if want == (Netem{}) && len(present) == 0 {
		return nil
	}
	link, exists := LinkNamed(name)
	have, hasOne := present[link.Index]
	place := netlink.QdiscAttrs{LinkIndex: link.Index, Handle: netemHandle, Parent: netlink.HANDLE_ROOT}
	switch {
	case !exists, want == Netem{} && !hasOne:
		return nil
	case want == Netem{}:
		return netlink.QdiscDel(&netlink.GenericQdisc{QdiscAttrs: place, QdiscType: "netem"})
	case want.Jitter > 0:
		// The library converts the jitter only beside a latency.
		want.Latency = max(want.Latency, time.Microsecond)
	}
	next := netlink.NewNetem(place, netlink.NetemQdiscAttrs{
		Latency: uint32(want.Latency.Microseconds()), Jitter: uint32(want.Jitter.Microseconds()),
		Limit: uint32(want.Limit), Loss: float32(want.Loss),
	})
	if hasOne && have.Latency == next.Latency && have.Jitter == next.Jitter && have.Limit == next.Limit && have.Loss == next.Loss {
		return nil
	}
	err := netlink.QdiscReplace(next)
	if errors.Is(err, unix.ENOENT) {
		return ErrNoNetem
	}
	if err != nil {
		return fmt.Errorf("set netem on %s: %w", name, err)
	}
	return nil
}
