package objects

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
)

// A Number is as it was written, whole or not. It is for a field whose bad value must not make its object unreadable.
type Number float64

// within returns the number if it is whole and from 0 to most, and otherwise 0.
func (n Number) within(most int) (int, bool) {
	if n < 0 || n > Number(most) || n != Number(math.Trunc(float64(n))) {
		return 0, false
	}
	return int(n), true
}

// ExternalGateway is a router on the hosts' networks that takes what a Subnet sends out.
type ExternalGateway struct {
	// NextHops has at most one address of each IP family.
	NextHops     string `json:"externalEgressGateway,omitempty"`
	RulePriority Number `json:"policyRoutingPriority,omitzero" range:"0,4294967295"`
	RuleTable    Number `json:"policyRoutingTableID,omitzero" range:"0,4294967295"`
}

// A Steering is an ExternalGateway in real types. A zero Priority or Table leaves the choice to the host.
type Steering struct {
	NextHops        []netip.Addr
	Priority, Table int
	// HasLostHop means that one cannot be used. An IP family without one then has no way out, as it must not pass the gateway by.
	HasLostHop bool
}

const (
	// After this priority come the rules for the host's own tables.
	lastRulePriority = 32764
	// The kernel has these tables: compat, default, main and local.
	firstKernelTable, lastKernelTable = 252, 255
	// The hosts number their own from here.
	firstOwnTable, lastOwnTable = 107 << 16, 108<<16 - 1
)

// CanSteer reports whether the hosts see what a Subnet sends out.
func CanSteer(subnet string, l Layout) bool {
	return l.Vpc == DefaultVpc && l.LeadsOutByHosts() && subnet != JoinSubnet
}

// Steering returns as much as can be used, and the first fault of the rest.
func (s SubnetSpec) Steering(l Layout) (Steering, error) {
	hops, err := parseAddrs(s.NextHops)
	switch {
	case err == nil && len(hops) == 0:
		return Steering{}, nil
	case s.NATOutgoing:
		return Steering{}, errors.New("spec.externalEgressGateway is without effect: it does not go with natOutgoing")
	case err != nil:
		return Steering{HasLostHop: true}, fmt.Errorf("spec.externalEgressGateway: %w, so the Subnet has no way out", err)
	}
	var steering Steering
	for _, hop := range hops {
		fault := checkNextHop(hop, l)
		if fault != nil {
			err = cmp.Or(err, fmt.Errorf("spec.externalEgressGateway: %v is left out, as %w", hop, fault))
			steering.HasLostHop = true
			continue
		}
		steering.NextHops = append(steering.NextHops, hop)
	}
	var priorityErr, tableErr error
	steering.Priority, priorityErr = s.rulePriority()
	steering.Table, tableErr = s.ruleTable()
	return steering, cmp.Or(err, priorityErr, tableErr)
}

func checkNextHop(hop netip.Addr, l Layout) error {
	block, hasFamily := l.Block(hop)
	switch {
	case !hop.IsGlobalUnicast():
		return errors.New("it is no global unicast address")
	case !hasFamily:
		return errors.New("cidrBlock lacks its IP family")
	case block.CIDR.Contains(hop):
		return errors.New("it is inside the Subnet")
	}
	return nil
}

func (g ExternalGateway) rulePriority() (int, error) {
	priority, ok := g.RulePriority.within(lastRulePriority)
	if !ok {
		return 0, fmt.Errorf("spec.policyRoutingPriority is not from 1 to %d, so the hosts use their own", lastRulePriority)
	}
	return priority, nil
}

func (g ExternalGateway) ruleTable() (int, error) {
	table, ok := g.RuleTable.within(math.MaxUint32)
	switch {
	case !ok:
		return 0, fmt.Errorf("spec.policyRoutingTableID is not from 1 to %d, so the hosts use their own", math.MaxUint32)
	case firstKernelTable <= table && table <= lastKernelTable, firstOwnTable <= table && table <= lastOwnTable:
		return 0, fmt.Errorf("spec.policyRoutingTableID: the table %d is reserved, so the hosts use their own", table)
	}
	return table, nil
}
