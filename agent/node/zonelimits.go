package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"kiln/agent/health"
	"kiln/agent/node/flows"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// A zoneLimiter keeps the limits in Open vSwitch, which forgets them when it restarts, and reports the zones that are full.
type zoneLimiter struct {
	wake chan struct{}

	mu     sync.Mutex
	wanted map[uint16]flows.ZoneLimit
	// dropped holds the zones that had a limit, and need none.
	dropped      map[uint16]bool
	departed     map[uint16]departure
	datapathType string
	// lastType outlasts the connection.
	lastType string
}

func newZoneLimiter() *zoneLimiter {
	return &zoneLimiter{
		wake: make(chan struct{}, 1), wanted: map[uint16]flows.ZoneLimit{}, dropped: map[uint16]bool{}, departed: map[uint16]departure{},
	}
}

func (z *zoneLimiter) put(zone uint16, limit flows.ZoneLimit, exists bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if exists {
		z.wanted[zone] = limit
		delete(z.dropped, zone)
		delete(z.departed, zone)
	} else {
		if tenant := z.wanted[zone].Tenant; tenant != "" {
			z.departed[zone] = departure{tenant: tenant, until: time.Now().Add(departureLife)}
		}
		delete(z.wanted, zone)
		z.dropped[zone] = true
	}
	ovsdb.Wake(z.wake)
}

// connected tells of a new connection to the bridge, or with an empty type of its end.
func (z *zoneLimiter) connected(datapathType string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.datapathType = datapathType
	z.lastType = cmp.Or(datapathType, z.lastType)
	ovsdb.Wake(z.wake)
}

func (z *zoneLimiter) run(ctx context.Context, ovs *vswitch.DB, standing *health.Standing) {
	// The kernel walks a zone's connections to count them, so that is done seldom while the total rests.
	const sizeInterval, countInterval, leastPause, failuresToReport = time.Second, 5 * time.Second, 50 * time.Millisecond, 3
	defer z.release(ctx, ovs)
	var last tableUse
	var countAt time.Time
	for failures := 0; wait.Pause(ctx, leastPause); {
		select {
		case <-z.wake:
			countAt = time.Time{}
		case <-time.After(sizeInterval):
		case <-ctx.Done():
		}
		z.mu.Lock()
		datapathType, isIdle := z.datapathType, len(z.wanted)+len(z.dropped) == 0
		z.mu.Unlock()
		if datapathType == "" || isIdle {
			standing.Replace()
			continue
		}
		table, err := readTable(ctx, ovs, datapathType)
		if err == nil && table.isNear(last) && time.Now().Before(countAt) {
			continue
		}
		var full []health.Problem
		if err == nil {
			full, err = z.enforce(ctx, ovs.Conntrack(datapathType), table.size)
		}
		if err == nil {
			full = append(full, table.problems()...)
			failures = 0
			last = table
			countAt = time.Now().Add(countInterval)
			standing.Replace(full...)
			continue
		}
		failures++
		if failures == failuresToReport && ctx.Err() == nil {
			standing.Replace(health.Problem{
				Subject: "connection tracking", Message: "the limits of its zones cannot be set: " + err.Error(),
			})
		}
	}
}

// release removes the limits of the zones that are no longer in use, which no later process would know.
func (z *zoneLimiter) release(ctx context.Context, ovs *vswitch.DB) {
	z.mu.Lock()
	zones := slices.Collect(maps.Keys(z.dropped))
	datapathType := z.lastType
	z.mu.Unlock()
	if len(zones) == 0 || datapathType == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = ovs.Conntrack(datapathType).SetLimits(ctx, nil, zones) // one that stays does no harm
}

// A tableUse is the whole conntrack table. To the kernel, a size of zero is no limit.
type tableUse struct {
	size, count uint32
	// setting is what sets the size.
	setting string
}

func readTable(ctx context.Context, ovs *vswitch.DB, datapathType string) (tableUse, error) {
	if datapathType == vswitch.Userspace {
		size, sizeErr := ovs.Conntrack(datapathType).Size(ctx)
		count, countErr := ovs.Conntrack(datapathType).Count(ctx)
		return tableUse{size, count, "ovs-appctl dpctl/ct-set-maxconns"}, cmp.Or(sizeErr, countErr)
	}
	size, sizeErr := netfilterNumber("nf_conntrack_max")
	count, countErr := netfilterNumber("nf_conntrack_count")
	return tableUse{size, count, "the sysctl net.netfilter.nf_conntrack_max"}, cmp.Or(sizeErr, countErr)
}

func (t tableUse) isNear(earlier tableUse) bool {
	return t.size == earlier.size && max(t.count, earlier.count)-min(t.count, earlier.count) <= t.size/2000
}

// problems reports a table that several zones have filled, though each may be within its limit.
func (t tableUse) problems() []health.Problem {
	if t.size == 0 || !isAtLimit(t.count, t.size) {
		return nil
	}
	message := fmt.Sprintf("its table of %d connections is full, so new ones of every port are dropped; %s sets the size", t.size,
		t.setting)
	return []health.Problem{{Subject: "connection tracking", Message: message}}
}

// isAtLimit has a margin: under a flood, connections end and begin all the time.
func isAtLimit(count, limit uint32) bool { return count >= limit-limit/100 }

func netfilterNumber(name string) (uint32, error) {
	text, err := os.ReadFile("/proc/sys/net/netfilter/" + name)
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 32)
	return uint32(number), err
}

func (z *zoneLimiter) enforce(ctx context.Context, conntrack vswitch.Conntrack, size uint32) (full []health.Problem, err error) {
	present, operatorsDefault, err := conntrack.Zones(ctx)
	if err != nil {
		return nil, err
	}
	changes := map[uint16]uint32{}
	z.mu.Lock()
	shares := map[uint16]uint32{}
	if size > 0 && operatorsDefault == 0 {
		shares = z.tenantShares(size, present)
	}
	for zone, wanted := range z.wanted {
		use := present[zone]
		limit := wanted.In(size, operatorsDefault)
		share, isShared := shares[zone]
		isShared = isShared && share < limit
		if isShared {
			limit = share
		}
		if use.Limit != limit {
			changes[zone] = limit
		}
		if isAtLimit(use.Count, limit) {
			message := fmt.Sprintf("it is at its limit of %d tracked connections, so new ones are dropped; %s sets that", limit,
				flows.ZoneLimitKey)
			if isShared {
				const format = "the ports of %s have used up their share of tracked connections, so new ones are dropped; " +
					"%s gives it its own"
				message = fmt.Sprintf(format, wanted.Tenant, flows.ZoneLimitKey)
			}
			full = append(full, health.Problem{Subject: wanted.Owner, Message: message})
		}
	}
	maps.DeleteFunc(z.dropped, func(zone uint16, _ bool) bool {
		_, isSet := present[zone]
		return !isSet
	})
	// Open vSwitch counts only the zones that have a limit.
	maps.DeleteFunc(z.departed, func(zone uint16, d departure) bool { return present[zone].Count == 0 || time.Now().After(d.until) })
	remove := slices.DeleteFunc(slices.Collect(maps.Keys(z.dropped)), func(zone uint16) bool { return z.departed[zone].tenant != "" })
	z.mu.Unlock()
	return full, conntrack.SetLimits(ctx, changes, remove)
}
