// Package nft keeps one nftables table as it is wanted, by difference and in one transaction.
// Rules are plain values, so that an engine can compare them.
package nft

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// An Item is a chain, an element of a set, or a set that packets fill.
type Item struct {
	Chain string
	Set   Set
	// end is the first address after a network.
	key, end string
}

// Content is what an Item has: a chain its rules and perhaps a hook, which must not change, and an element of a map its verdict.
type Content struct {
	Hook    Hook
	Rules   []Rule
	Verdict Step
}

// Hook says when a chain is run.
type Hook struct {
	At         Place
	Priority   int32
	Translates bool
}

// Place is where a Hook is.
type Place int

// The places. A chain without one is run only by others.
const (
	Prerouting Place = iota + 1
	Output
	Postrouting
	Forward
	Input
)

var hooks = map[Place]*nftables.ChainHook{
	Prerouting: nftables.ChainHookPrerouting, Output: nftables.ChainHookOutput,
	Postrouting: nftables.ChainHookPostrouting, Forward: nftables.ChainHookForward, Input: nftables.ChainHookInput,
}

// Table is one of the family inet.
type Table struct {
	table  *nftables.Table
	sets   []Set
	wanted map[Item]Content
	// held says, for each item that may differ, whether the kernel has it.
	held map[Item]bool
	// generation is that of the whole ruleset, if the table is known to be right in it.
	generation      uint32
	rewrites        int
	changesByOthers int
	// others hears of the transactions after that generation, or is nil.
	others *listener
}

// Rewrites counts how often Sync has found that someone else may have changed the table.
func (t *Table) Rewrites() int { return t.rewrites }

// ChangesByOthers counts how often Sync has found that someone else had changed any table.
func (t *Table) ChangesByOthers() int { return t.changesByOthers }

// NewTable takes all the sets that its rules may use.
func NewTable(name string, sets ...Set) *Table {
	return &Table{
		table: &nftables.Table{Name: name, Family: nftables.TableFamilyINet}, sets: sets, wanted: map[Item]Content{}, held: map[Item]bool{},
	}
}

// RemoveTable removes a table of the family inet, if it is there.
func RemoveTable(name string) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	// To add one that exists is no error, as it is to delete one that does not.
	conn.DelTable(conn.AddTable(&nftables.Table{Name: name, Family: nftables.TableFamilyINet}))
	err = conn.Flush()
	if err != nil {
		return fmt.Errorf("remove the nftables table %s: %w", name, err)
	}
	return nil
}

// Put changes what is wanted of an item.
func (t *Table) Put(item Item, content Content, exists bool) {
	if _, isChanged := t.held[item]; !isChanged {
		_, t.held[item] = t.wanted[item]
	}
	t.wanted[item] = content
	if !exists {
		delete(t.wanted, item)
	}
}

// roomy lets a socket take the largest table as one message, and all answers to that.
func roomy(conn *netlink.Conn) error {
	const room, patience = 1 << 29, 20 * time.Second
	return errors.Join(conn.SetReadBuffer(room), conn.SetWriteBuffer(room), conn.SetDeadline(time.Now().Add(patience)))
}

// Sync writes the changes. After anyone else has changed the table, it writes all of
// it, which costs no more than to read it and leaves connections as they are.
func (t *Table) Sync() error {
	before := currentGeneration()
	if before != t.generation || before == 0 {
		t.changesByOthers++
	}
	if before != t.generation && t.others.spared(t.table, t.generation, before) {
		t.generation = before
	}
	isStale := before != t.generation || before == 0
	if !isStale && len(t.held) == 0 {
		return nil
	}
	// The kernel would tell of each rule that is written here.
	t.Close()
	conn, err := nftables.New(nftables.WithSockOptions(roomy))
	if err != nil {
		return err
	}
	if isStale {
		t.rewrites++
		err = t.startOver(conn)
	}
	err = errors.Join(err, t.writeChanges(conn))
	t.held, t.generation = map[Item]bool{}, 0
	if err == nil {
		err = conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("nftables: %.300s", err.Error())
	}
	t.generation = before + 1
	t.others = listenAfter(t.generation)
	return nil
}

// Close ends the listening for other programs' changes, until the next write. It leaves the kernel's table as it is.
func (t *Table) Close() {
	t.others.close()
	t.others = nil
}

// startOver empties the table of all but the sets that packets have filled.
func (t *Table) startOver(conn *nftables.Conn) (err error) {
	filled := map[string]bool{}
	t.held = map[Item]bool{}
	for item := range t.wanted {
		t.held[item] = false
		if item.Set.Seconds > 0 {
			filled[item.Set.name()] = true
		}
	}
	conn.AddTable(t.table)
	sets, listErr := conn.GetSets(t.table)
	if listErr != nil || !slices.ContainsFunc(sets, func(s *nftables.Set) bool { return filled[s.Name] }) {
		conn.DelTable(t.table)
		conn.AddTable(t.table)
	} else {
		conn.FlushTable(t.table)
		for _, s := range sets {
			if !filled[s.Name] {
				conn.DelSet(s)
			}
		}
		var chains []*nftables.Chain
		chains, err = conn.ListChainsOfTableFamily(t.table.Family)
		for _, chain := range chains {
			if chain.Table.Name == t.table.Name {
				conn.DelChain(chain)
			}
		}
	}
	for _, s := range t.sets {
		err = errors.Join(err, conn.AddSet(t.describe(s), nil))
	}
	return err
}

// Evict removes an element from the kernel's table, whoever wrote that, and reports whether it was there.
func (t *Table) Evict(element Item) (bool, error) {
	conn, err := nftables.New(nftables.WithSockOptions(roomy))
	if err != nil {
		return false, err
	}
	set := t.describe(element.Set)
	err = errors.Join(conn.SetDeleteElements(set, element.elements(nil)), conn.Flush())
	if errors.Is(err, unix.ENOENT) {
		return false, nil
	}
	return err == nil, err
}

func (t *Table) describe(s Set) *nftables.Set {
	if s.Seconds > 0 {
		return &nftables.Set{
			Table: t.table, Name: s.name(), KeyType: s.keyType(), Size: mostRemembered,
			Dynamic: true, HasTimeout: true, Timeout: time.Duration(s.Seconds) * time.Second,
		}
	}
	return &nftables.Set{
		Table: t.table, ID: uint32(1 + slices.Index(t.sets, s)), Name: s.name(), KeyType: s.keyType(), IsMap: s.IsMap,
		DataType: nftables.TypeVerdict, Interval: s.OfNetworks,
	}
}

// writeChanges goes in an order in which nothing refers to a chain that is not there.
func (t *Table) writeChanges(conn *nftables.Conn) (err error) {
	chains := map[Item]*nftables.Chain{}
	for item, isHeld := range t.held {
		if item.Set.Seconds > 0 {
			if !isHeld {
				err = errors.Join(err, conn.AddSet(t.describe(item.Set), nil))
			}
			continue
		}
		if item.Chain == "" {
			if isHeld {
				err = errors.Join(err, conn.SetDeleteElements(t.describe(item.Set), item.elements(nil)))
			}
			continue
		}
		chain := &nftables.Chain{Table: t.table, Name: item.Chain}
		hook := t.wanted[item].Hook
		if hook.At != 0 {
			chain.Hooknum = hooks[hook.At]
			chain.Priority = nftables.ChainPriorityRef(nftables.ChainPriority(hook.Priority))
			chain.Type = nftables.ChainTypeFilter
		}
		if hook.Translates {
			chain.Type = nftables.ChainTypeNAT
		}
		chains[item] = chain
		if isHeld {
			conn.FlushChain(chain)
		} else {
			conn.AddChain(chain)
		}
	}
	for item := range t.held {
		content, isWanted := t.wanted[item]
		for _, rule := range content.Rules {
			conn.AddRule(&nftables.Rule{Table: t.table, Chain: chains[item], Exprs: rule.compile()})
		}
		if isWanted && item.key != "" {
			err = errors.Join(err, conn.SetAddElements(t.describe(item.Set), item.elements(content.Verdict.verdict())))
		}
	}
	for item, chain := range chains {
		if _, isWanted := t.wanted[item]; !isWanted {
			conn.DelChain(chain)
		}
	}
	for item := range t.held {
		if _, isWanted := t.wanted[item]; !isWanted && item.Set.Seconds > 0 {
			conn.DelSet(t.describe(item.Set))
		}
	}
	return err
}

// currentGeneration returns the number that each transaction raises, or zero.
func currentGeneration() uint32 {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETGEN, 0)
	request.AddData(&nl.Nfgenmsg{})
	replies, err := request.Execute(unix.NETLINK_NETFILTER, 0)
	if err != nil || len(replies) == 0 || len(replies[0]) < nl.SizeofNfgenmsg {
		return 0
	}
	return generationIn(replies[0])
}

func generationIn(message []byte) uint32 {
	attributes, _ := nl.ParseRouteAttr(message[nl.SizeofNfgenmsg:])
	for _, a := range attributes {
		if a.Attr.Type == unix.NFTA_GEN_ID && len(a.Value) == 4 {
			return binary.BigEndian.Uint32(a.Value)
		}
	}
	return 0
}
