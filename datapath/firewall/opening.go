package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"
)

// An Opening is a rule that accepts by one thing: a link, bits of the connection's mark, or a UDP port.
type Opening struct {
	In, Out        string
	ConnectionMark uint32
	UDPPort        uint16
}

// program returns the command that manages the chain, if that is one of iptables.
func (c Chain) program() string {
	if c.table.name != filterTable || c.name != builtInChains[c.hook] || c.family == unix.NFPROTO_INET {
		return ""
	}
	return c.table.program()
}

func (t *table) program() string {
	name := familyNames[t.family] + "tables"
	if t.isLegacy {
		return name + "-legacy"
	}
	return name + "-nft"
}

// Remedy returns the command that adds an opening, for the program that keeps the chain.
func (c Chain) Remedy(o Opening) string {
	hasUFW := slices.Contains(c.chains, "ufw-user-input") || slices.Contains(c.chains, "ufw6-user-input")
	isOfFirewalld := c.table.name == "firewalld"
	switch {
	case isOfFirewalld && o.UDPPort != 0:
		return fmt.Sprintf("firewall-cmd --permanent --add-port=%d/udp && firewall-cmd --reload", o.UDPPort)
	case isOfFirewalld && o.ConnectionMark == 0:
		return fmt.Sprintf("firewall-cmd --permanent --zone=trusted --change-interface=%s && firewall-cmd --reload", o.In+o.Out)
	case c.program() == "":
		return fmt.Sprintf("nft insert rule %s %s %s %s accept", familyNames[c.family], c.table.name, c.name, o.inNftables())
	case hasUFW && o.ConnectionMark == 0:
		return o.inUFW(c.hook)
	}
	return fmt.Sprintf("%s -I %s %s -j ACCEPT", c.program(), c.name, o.inIptables())
}

func (o Opening) inNftables() string {
	switch {
	case o.In != "":
		return "iifname " + o.In
	case o.Out != "":
		return "oifname " + o.Out
	case o.UDPPort != 0:
		return fmt.Sprint("udp dport ", o.UDPPort)
	}
	return fmt.Sprintf("ct mark and %#x == %#[1]x", o.ConnectionMark)
}

func (o Opening) inIptables() string {
	switch {
	case o.In != "":
		return "-i " + o.In
	case o.Out != "":
		return "-o " + o.Out
	case o.UDPPort != 0:
		return fmt.Sprint("-p udp --dport ", o.UDPPort)
	}
	return fmt.Sprintf("-m connmark --mark %#x/%#[1]x", o.ConnectionMark)
}

func (o Opening) inUFW(hook Hook) string {
	command := "ufw prepend allow "
	if hook == Forward {
		command = "ufw route prepend allow "
	}
	switch {
	case o.In != "":
		return command + "in on " + o.In
	case o.Out != "":
		return command + "out on " + o.Out
	case hook == Output:
		command += "out "
	}
	return fmt.Sprintf("%s%d/udp", command, o.UDPPort)
}

// ownComment starts that of each rule which OpenForwarding writes.
const ownComment = "kiln: "

// A Passage is an Opening by a link or a mark, with its purpose as the rule's comment.
type Passage struct {
	Opening
	Purpose string
}

// OpenForwarding makes exceptions to a DROP policy of iptables' FORWARD chain, as Docker and ufw set
// it. They come last, so that every rule of the operator goes first. It reports whether it has written any.
func (r Ruleset) OpenForwarding(passages []Passage) (hasWritten bool, failures error) {
	for _, c := range r.Chains {
		if c.hook != Forward || c.isLegacy || c.program() == "" {
			continue
		}
		rules, err := c.rules(c.name)
		if err == nil && c.lacks(passages, rules) {
			err = c.append(passages, rules)
			hasWritten = hasWritten || err == nil
		}
		failures = errors.Join(failures, err)
	}
	return hasWritten, failures
}

func isOwn(r rule) bool { return strings.HasPrefix(r.comment, ownComment) }

func (c Chain) lacks(passages []Passage, rules []rule) bool {
	var found []string
	for _, r := range rules {
		// An accept may stay behind them, or kiln would take turns with a program that wants to be last too.
		mayDrop := r.choose != nil || r.verdict.action != accept && r.verdict.action != next
		if isOwn(r) {
			found = append(found, r.comment)
		} else if mayDrop && len(found) > 0 {
			return true
		}
	}
	isComplete := slices.EqualFunc(found, passages, func(comment string, p Passage) bool { return comment == ownComment+p.Purpose })
	return !isComplete && (c.policyDrops || len(found) > 0)
}

// append writes the very expressions that iptables would, as that refuses a table in which it finds any others.
func (c Chain) append(passages []Passage, present []rule) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := &nftables.Table{Name: c.table.name, Family: nftables.TableFamily(c.family)}
	chain := &nftables.Chain{Table: table, Name: c.name}
	for _, r := range present {
		if isOwn(r) {
			err = errors.Join(err, conn.DelRule(&nftables.Rule{Table: table, Chain: chain, Handle: r.handle}))
		}
	}
	for _, p := range passages {
		comment := &expr.Match{Name: "comment", Info: new(xt.Comment(ownComment + p.Purpose))}
		steps := append(p.expressions(), comment, &expr.Counter{}, &expr.Verdict{Kind: expr.VerdictAccept})
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: steps})
	}
	err = errors.Join(err, conn.Flush())
	if err != nil {
		return fmt.Errorf("change kiln's rules in the %v: %w", c, err)
	}
	return nil
}

func (o Opening) expressions() []expr.Any {
	if o.ConnectionMark != 0 {
		info := make(xt.Unknown, 16)
		binary.NativeEndian.PutUint32(info, o.ConnectionMark)
		binary.NativeEndian.PutUint32(info[4:], o.ConnectionMark)
		return []expr.Any{&expr.Match{Name: "connmark", Rev: 1, Info: &info}}
	}
	key := expr.MetaKeyIIFNAME
	if o.In == "" {
		key = expr.MetaKeyOIFNAME
	}
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Register: 1, Data: []byte(o.In + o.Out + "\x00")}}
}
