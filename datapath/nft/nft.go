// Package nft keeps one nftables table as it is wanted, by difference and in one
// transaction. It runs the program nft.
package nft

import (
	"context"
	"encoding/binary"
	"fmt"
	"os/exec"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// An Item is a chain, or with a Key an element of a set or a map.
type Item struct{ Name, Key string }

// Table is one of the family inet. All text is nft's own syntax, and none may come from a user unparsed.
type Table struct {
	name, frame string
	// wanted holds a chain's rules, a line each, or a map's value. held has what the
	// kernel has at each key that may differ, or nil.
	wanted map[Item]string
	held   map[Item]*string
	// generation is that of the whole ruleset, if the table is known to be right in it.
	generation uint32
}

// NewTable takes the declarations that never change: sets, maps and chains with hooks.
func NewTable(name, frame string) *Table {
	return &Table{name: "inet " + name, frame: frame, wanted: map[Item]string{}, held: map[Item]*string{}}
}

// Put changes what is wanted of an item.
func (t *Table) Put(item Item, content string, exists bool) {
	if _, isChanged := t.held[item]; !isChanged {
		if before, ok := t.wanted[item]; ok {
			t.held[item] = &before
		} else {
			t.held[item] = nil
		}
	}
	if t.wanted[item] = content; !exists {
		delete(t.wanted, item)
	}
}

// Sync writes the changes. After anyone else has changed any table, it writes the whole
// one, which costs no more than to read it and leaves connections as they are.
func (t *Table) Sync(ctx context.Context) error {
	var script strings.Builder
	before := currentGeneration()
	if before != t.generation || before == 0 {
		fmt.Fprintf(&script, "add table %s\ndelete table %[1]s\ntable %[1]s {\n%s\n}\n", t.name, t.frame)
		t.held = map[Item]*string{}
		for item := range t.wanted {
			t.held[item] = nil
		}
	} else if len(t.held) == 0 {
		return nil
	}
	t.writeChanges(&script)
	t.held, t.generation = map[Item]*string{}, 0
	cmd := exec.CommandContext(ctx, "nft", "-f", "-")
	cmd.Stdin = strings.NewReader(script.String())
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("nft: %w: %.500s", err, out)
	}
	t.generation = before + 1
	return nil
}

// writeChanges goes in an order in which nothing refers to a chain that is not there.
func (t *Table) writeChanges(script *strings.Builder) {
	var steps [5]strings.Builder
	for item, held := range t.held {
		content, isWanted := t.wanted[item]
		if item.Key != "" {
			if held != nil {
				fmt.Fprintf(&steps[1], "delete element %s %s { %s }\n", t.name, item.Name, item.Key)
			}
			if isWanted {
				fmt.Fprintf(&steps[3], "add element %s %s { %s }\n", t.name, item.Name, strings.TrimSuffix(item.Key+" : "+content, " : "))
			}
			continue
		}
		fmt.Fprintf(&steps[0], "add chain %s %s\nflush chain %[1]s %[2]s\n", t.name, item.Name)
		for rule := range strings.Lines(content) {
			fmt.Fprintf(&steps[2], "add rule %s %s %s\n", t.name, item.Name, strings.TrimSpace(rule))
		}
		if !isWanted {
			fmt.Fprintf(&steps[4], "delete chain %s %s\n", t.name, item.Name)
		}
	}
	for i := range steps {
		script.WriteString(steps[i].String())
	}
}

// currentGeneration returns the number that each transaction raises, or zero.
func currentGeneration() uint32 {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETGEN, 0)
	request.AddData(&nl.Nfgenmsg{})
	replies, err := request.Execute(unix.NETLINK_NETFILTER, 0)
	if err != nil || len(replies) == 0 || len(replies[0]) < nl.SizeofNfgenmsg {
		return 0
	}
	attributes, _ := nl.ParseRouteAttr(replies[0][nl.SizeofNfgenmsg:])
	for _, a := range attributes {
		if a.Attr.Type == unix.NFTA_GEN_ID && len(a.Value) == 4 {
			return binary.BigEndian.Uint32(a.Value)
		}
	}
	return 0
}
