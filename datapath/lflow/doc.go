// Package lflow is the language of logical flows, as ovn-sb(5) defines it: the
// matches and actions of the Southbound Logical_Flow table.
//
// One syntax tree serves both ends. northd builds it from typed fields,
//
//	And(Inport.Is(name), IP4Dst.In(networks...), IPTTL.In(0, 1), Not(EthMcast))
//	Actions{Swap(IP4Src, IP4Dst), Set(IPTTL, 255), Set(FlagsLoopback, true), Next}
//
// and prints it with String. The node gets it back with ParseMatch and
// ParseActions, once for all the datapaths that share the flow, and compiles it
// for each of them. Trees are immutable, so they can be shared freely.
package lflow
