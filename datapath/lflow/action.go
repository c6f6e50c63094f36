package lflow

import "strconv"

// Action is one step of a logical flow.
type Action interface {
	// appendAction writes the action without its semicolon.
	appendAction(b []byte) []byte
	compile(c *actionCompiler)
}

// Actions is what a logical flow does, in order. An empty list drops the packet.
type Actions []Action

// String returns the actions in the syntax of Logical_Flow's actions column.
func (list Actions) String() string {
	if len(list) == 0 {
		return "drop;"
	}
	return string(list.appendTo(make([]byte, 0, 128)))
}

func (list Actions) appendTo(b []byte) []byte {
	for i, action := range list {
		if i > 0 {
			b = append(b, ' ')
		}
		b = append(action.appendAction(b), ';')
	}
	return b
}

// Pipeline is one half of a logical datapath.
type Pipeline uint8

// The pipelines.
const (
	Ingress Pipeline = iota
	Egress
)

// String returns the name that Logical_Flow's pipeline column uses.
func (p Pipeline) String() string {
	if p == Egress {
		return "egress"
	}
	return "ingress"
}

// keyword is an action without arguments.
type keyword string

const (
	// Next runs the following table.
	Next keyword = "next"
	// Output runs the egress pipeline for Outport or, from there, delivers the packet.
	Output keyword = "output"
	// Drop discards the packet. It must be a flow's only action.
	Drop keyword = "drop"
	// DecTTL decrements the IP time to live, and stops if none would be left.
	DecTTL keyword = "ip.ttl--"
	// CTClear forgets the packet's connection tracking state.
	CTClear keyword = "ct_clear"
	// MACCacheUse marks the sender's MAC binding as in use, so that it does not age.
	MACCacheUse keyword = "mac_cache_use"
	// SNATToVIP gives a packet that was balanced to its own sender the VIP as its source.
	SNATToVIP keyword = "ct_snat_to_vip"
	// IGMP hands a report or a query of IGMP or MLD to the agent.
	IGMP keyword = "igmp"
	// FloodRemote has the router's instances in other zones take the packet in too.
	FloodRemote keyword = "flood_remote"
)

func (k keyword) appendAction(b []byte) []byte { return append(b, k...) }

// jump is next with arguments. What is left out comes from the flow's own place.
type jump struct {
	pipeline              Pipeline
	table                 int
	hasPipeline, hasTable bool
}

// NextTable runs the given table of the given pipeline.
func NextTable(pipeline Pipeline, table int) Action {
	return jump{pipeline: pipeline, table: table, hasPipeline: true, hasTable: true}
}

func (j jump) appendAction(b []byte) []byte {
	b = append(b, "next("...)
	if j.hasPipeline {
		b = append(append(b, "pipeline="...), j.pipeline.String()...)
	}
	if j.hasPipeline && j.hasTable {
		b = append(b, ", table="...)
	}
	if j.hasTable {
		b = strconv.AppendInt(b, int64(j.table), 10)
	}
	return append(b, ')')
}

type load struct {
	dst   field
	value constant
}

// Set assigns a constant to a field.
func Set[T any](dst Field[T], value T) Action { return &load{dst.operand(), dst.constant(value)} }

func (l *load) appendAction(b []byte) []byte {
	return l.value.appendTo(append(l.dst.appendTo(b), " = "...))
}

type move struct {
	dst, src field
	exchange bool
}

// Move copies src to dst, which must be as wide.
func Move[T any](dst, src Field[T]) Action { return &move{dst: dst.operand(), src: src.operand()} }

// Swap exchanges two fields of the same width.
func Swap[T any](a, b Field[T]) Action { return &move{a.operand(), b.operand(), true} }

func (m *move) appendAction(b []byte) []byte {
	operator := " = "
	if m.exchange {
		operator = " <-> "
	}
	return m.src.appendTo(append(m.dst.appendTo(b), operator...))
}

// block is an action that holds others. What follows it sees the packet as it was before.
type block struct {
	name   string
	nested Actions
}

// Clone runs the nested actions on a copy of the packet.
func Clone(nested ...Action) Action { return &block{"clone", nested} }

// ARP runs the nested actions on an ARP request for the IPv4 packet's
// destination. The packet itself waits until the next hop, which must be in
// reg0, is resolved.
func ARP(nested ...Action) Action { return &block{"arp", nested} }

// NDNS runs the nested actions on a neighbour solicitation for the IPv6
// packet's destination. The packet itself waits until the next hop, which must
// be in xxreg0, is resolved.
func NDNS(nested ...Action) Action { return &block{"nd_ns", nested} }

// NDNA runs the nested actions on the answer to a neighbour solicitation.
func NDNA(nested ...Action) Action { return &block{"nd_na", nested} }

// NDNARouter is NDNA with the router flag set.
func NDNARouter(nested ...Action) Action { return &block{"nd_na_router", nested} }

// ICMP4 runs the nested actions on an ICMP message that quotes the IPv4 packet
// and has its addresses, not yet swapped.
func ICMP4(nested ...Action) Action { return &block{"icmp4", nested} }

// ICMP6 is ICMP4 for IPv6.
func ICMP6(nested ...Action) Action { return &block{"icmp6", nested} }

// ICMP4Error is ICMP4 for a packet that is too big.
func ICMP4Error(nested ...Action) Action { return &block{"icmp4_error", nested} }

// ICMP6Error is ICMP4Error for IPv6.
func ICMP6Error(nested ...Action) Action { return &block{"icmp6_error", nested} }

// pathMTU is a field of an ICMP error that OpenFlow lacks, so the agent fills it in.
type pathMTU struct {
	name string
	mtu  int
}

func (m pathMTU) appendAction(b []byte) []byte {
	return strconv.AppendInt(append(append(b, m.name...), " = "...), int64(m.mtu), 10)
}

// TCPReset runs the nested actions on the reset that answers the TCP segment.
// Its ports are swapped already, and its addresses are not.
func TCPReset(nested ...Action) Action { return &block{"tcp_reset", nested} }

// SCTPAbort is TCPReset for SCTP.
func SCTPAbort(nested ...Action) Action { return &block{"sctp_abort", nested} }

// Reject runs the nested actions on a TCP reset, an SCTP abort or an ICMP error,
// whichever suits the packet, with its addresses swapped already.
func Reject(nested ...Action) Action { return &block{"reject", nested} }

// CTCommit records the packet's connection, with what the nested actions write to its mark and label.
func CTCommit(nested ...Action) Action { return &block{"ct_commit", nested} }

func (k *block) appendAction(b []byte) []byte {
	b = append(append(b, k.name...), " { "...)
	if len(k.nested) > 0 {
		b = append(k.nested.appendTo(b), ' ')
	}
	return append(b, '}')
}
