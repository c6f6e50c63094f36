// Package firewall deals with the packet filters that other programs keep on the host.
//
// In netfilter a drop by any table is final, so no table of kiln's can overrule one. This package
// therefore reads the others' rules, and follows a packet through them. What it does not know
// of the packet or of a rule may go either way, and a chain is blamed only if every way ends in a drop.
package firewall

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Hook is where a packet is filtered.
type Hook uint32

// The hooks.
const (
	Input   Hook = unix.NF_INET_LOCAL_IN
	Forward Hook = unix.NF_INET_FORWARD
	Output  Hook = unix.NF_INET_LOCAL_OUT
)

// A Chain is one that the kernel runs at a hook.
type Chain struct {
	*table
	name        string
	hook        Hook
	policyDrops bool
}

type table struct {
	family   uint8
	name     string
	isLegacy bool
	// chains names all, and rules reads those of one.
	chains []string
	rules  func(chain string) ([]rule, error)
}

type rule struct {
	handle  uint64
	comment string
	tests   []test
	// ipSets has the indexes of those that it looks into.
	ipSets  []uint16
	verdict verdict
	// choose stands in for the verdict in a rule that looks that up in a map.
	choose func(*evaluation) []verdict
}

type verdict struct {
	action action
	chain  string
}

type action int

const (
	next action = iota
	accept
	drop
	leave
	jump
	goTo
)

var familyNames = map[uint8]string{unix.NFPROTO_IPV4: "ip", unix.NFPROTO_IPV6: "ip6", unix.NFPROTO_INET: "inet"}

func (c Chain) String() string {
	if c.isLegacy {
		return fmt.Sprintf("%s's table %s, chain %s", c.table.program(), c.table.name, c.name)
	}
	return fmt.Sprintf("table %s %s, chain %s", familyNames[c.family], c.table.name, c.name)
}

// Ruleset is the filters at one moment. It reads rules only when a packet gets to them.
type Ruleset struct {
	Chains []Chain
}

// Read leaves out the caller's own tables.
func Read(own ...string) (Ruleset, error) {
	chains, err := readNftables(own)
	legacy, legacyErr := readLegacy()
	return Ruleset{Chains: append(chains, legacy...)}, errors.Join(err, legacyErr)
}

// Drops reports whether the chain is certain to drop or reject a packet.
func (c Chain) Drops(p Packet) (bool, error) {
	if c.hook != p.Hook || c.family != unix.NFPROTO_INET && c.family != p.family() {
		return false, nil
	}
	w := walk{table: c.table, packet: p, seen: map[string]fates{}}
	found := w.through(c.name)
	passes := found.isAccepted || found.returns && !c.policyDrops
	return !passes && w.err == nil, w.err
}

// fates says what a chain may do with a packet, other than to drop it.
type fates struct{ isAccepted, returns bool }

type walk struct {
	table  *table
	packet Packet
	seen   map[string]fates
	err    error
}

func (w *walk) through(chain string) fates {
	found, isSeen := w.seen[chain]
	if isSeen {
		return found
	}
	// The kernel allows no loop, but the rules may change between two reads.
	w.seen[chain] = fates{returns: true}
	rules, err := w.table.rules(chain)
	w.err = errors.Join(w.err, err)
	goesOn := true
	for i := 0; goesOn && !found.isAccepted && i < len(rules); i++ {
		goesOn = false
		for _, v := range rules[i].verdicts(w.packet) {
			var inner fates
			if v.action == jump || v.action == goTo {
				inner = w.through(v.chain)
			}
			found.isAccepted = found.isAccepted || inner.isAccepted || v.action == accept
			found.returns = found.returns || v.action == leave || v.action == goTo && inner.returns
			goesOn = goesOn || v.action == next || v.action == jump && inner.returns
		}
	}
	found.returns = found.returns || goesOn
	w.seen[chain] = found
	return found
}

// verdicts returns all that the rule may give.
func (r rule) verdicts(p Packet) []verdict {
	e := &evaluation{Packet: p}
	matches := yes
	for _, test := range r.tests {
		matches = min(matches, test(e))
		if matches == no {
			return []verdict{{action: next}}
		}
	}
	possible := []verdict{r.verdict}
	if r.choose != nil {
		possible = r.choose(e)
	}
	if matches == maybe {
		possible = append(possible, verdict{action: next})
	}
	return possible
}
