package nft

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Log copies the packet's start, with a text, to the Logger of a group. Without one, nothing is copied.
func Log(group uint16, text string) Step {
	const longest = 127
	return Step{kind: logCopy, n: uint32(group), name: text[:min(len(text), longest)]}
}

// AtMost passes so many packets a second, in bursts of twice that.
func AtMost(rate uint32) Step { return Step{kind: atMost, n: rate} }

// SourceExceeds passes what AtMost would not, with a limit for each source in a set that packets fill. It fails if the set is full.
func SourceExceeds(s Set, rate uint32) Step { return Step{kind: sourceExceeds, set: s, n: rate} }

// Count adds the packet to what Table.Counted returns.
var Count = Step{kind: count}

func limit(rate uint32, isOver bool) *expr.Limit {
	return &expr.Limit{Type: expr.LimitTypePkts, Rate: uint64(rate), Unit: expr.LimitTimeSecond, Burst: 2 * rate, Over: isOver}
}

// Counted returns the packets that a chain has counted since it was last written.
func (t *Table) Counted(chain string) (packets uint64, _ error) {
	conn, err := nftables.New()
	if err != nil {
		return 0, err
	}
	rules, err := conn.GetRules(t.table, &nftables.Chain{Table: t.table, Name: chain})
	for _, rule := range rules {
		for _, step := range rule.Exprs {
			if counter, isCounter := step.(*expr.Counter); isCounter {
				packets += counter.Packets
			}
		}
	}
	return packets, err
}

// tryLogRule makes a table with all these steps, and removes it in the same transaction.
func tryLogRule(group uint16) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	trial, sources := NewTable("kiln_trial"), Set{Name: "sources", By: Source, Seconds: 1}
	trial.Put(Item{Set: sources}, Content{}, true)
	trial.Put(Item{Chain: "trial"}, Content{Rules: []Rule{{SourceExceeds(sources, 1), AtMost(1), Count, Log(group, "trial")}}}, true)
	conn.AddTable(trial.table)
	err = trial.writeChanges(conn)
	if err != nil {
		return err
	}
	conn.DelTable(trial.table)
	return conn.Flush()
}

// A Logged is a packet that Log has copied, from its IP header on.
type Logged struct {
	Text   string
	Packet []byte
	// Lost counts the copies before it for which the socket had no room.
	Lost uint32
}

// A Logger receives a group's copies.
type Logger struct {
	conn *netlink.Conn
	next uint32
}

// The numbers of linux/netfilter/nfnetlink_log.h.
const (
	logPacket, logConfig                             = unix.NFNL_SUBSYS_ULOG << 8, unix.NFNL_SUBSYS_ULOG<<8 | 1
	configCommand, configMode, configQueue, logFlags = 1, 2, 5, 6
	payloadAttribute, textAttribute, seqAttribute    = 9, 10, 12
	commandBind, modeCopyPacket, flagSequence        = 1, 2, 1
)

// OpenLogger fails if the kernel lacks a step of this file, as a rule with that would have a whole table refused.
func OpenLogger(group uint16) (*Logger, error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, err
	}
	l := &Logger{conn: conn}
	err = l.bind(group)
	if err != nil {
		l.Close()
		return nil, fmt.Errorf("the kernel lacks nfnetlink_log, or another program has its group %d: %w", group, err)
	}
	err = tryLogRule(group)
	if err != nil {
		l.Close()
		return nil, fmt.Errorf("the kernel lacks nft_log or nft_limit: %.200s", err.Error())
	}
	return l, nil
}

func (l *Logger) bind(group uint16) error {
	const copied, room, patience = 256, 4 << 20, 5 * time.Second
	settings := netlink.NewAttributeEncoder()
	settings.ByteOrder = binary.BigEndian
	settings.Uint8(configCommand, commandBind)
	settings.Bytes(configMode, append(binary.BigEndian.AppendUint32(nil, copied), modeCopyPacket, 0))
	settings.Uint32(configQueue, 1)
	settings.Uint16(logFlags, flagSequence)
	attributes, err := settings.Encode()
	err = errors.Join(err, l.conn.SetOption(netlink.NoENOBUFS, true), l.conn.SetReadBuffer(room))
	err = errors.Join(err, l.conn.SetDeadline(time.Now().Add(patience)))
	if err != nil {
		return err
	}
	_, err = l.conn.Send(netlink.Message{
		Header: netlink.Header{Type: logConfig, Flags: netlink.Request | netlink.Acknowledge},
		Data:   append(binary.BigEndian.AppendUint16([]byte{unix.AF_UNSPEC, unix.NFNETLINK_V0}, group), attributes...),
	})
	// The rules of an earlier run may send copies before the acknowledgement. Those count as lost.
	var replies []netlink.Message
	for err == nil && !slices.ContainsFunc(replies, func(m netlink.Message) bool { return m.Header.Type == netlink.Error }) {
		replies, err = l.conn.Receive()
	}
	return errors.Join(err, l.conn.SetDeadline(time.Time{}))
}

// Receive waits for some copies. Only one goroutine may call it.
func (l *Logger) Receive() (copies []Logged, _ error) {
	const headerSize = 4
	messages, err := l.conn.Receive()
	for _, m := range messages {
		if m.Header.Type != logPacket || len(m.Data) < headerSize {
			continue
		}
		attributes, err := netlink.NewAttributeDecoder(m.Data[headerSize:])
		if err != nil {
			continue // the next one's number shows the loss
		}
		copies = append(copies, l.decode(attributes))
	}
	return copies, err
}

func (l *Logger) decode(attributes *netlink.AttributeDecoder) (c Logged) {
	attributes.ByteOrder = binary.BigEndian
	for attributes.Next() {
		switch attributes.Type() {
		case payloadAttribute:
			c.Packet = attributes.Bytes()
		case textAttribute:
			c.Text = attributes.String()
		case seqAttribute:
			c.Lost = attributes.Uint32() - l.next
			l.next += c.Lost + 1
		}
	}
	return c
}

// Close also ends a Receive.
func (l *Logger) Close() { _ = l.conn.Close() }
