// Package recorder keeps this host's records for `kiln observe`.
//
// The node puts a Hook before the actions of each logical flow that gives a verdict. The hook works on a clone, which
// leaves the bridge only as a metered copy for the recorder, so the packet itself is neither changed nor held:
//
//	hook ─▶ TableRuleCounts     a flow for each rule, which only counts
//	     ─▶ TableRecordChoice   all drops; new connections that are watched, or were for a Service
//	          ─▶ TableRecordOrigin  finds where the packet has entered the bridge
//	          ─▶ TableRepeats       counts a busy sender's repeats, and gives a loud one a meter apart
//	          ─▶ TableRecordMeters  sends the rest, through the meter of their origin
//
// The recorder makes TableRuleCounts and TableRepeats, over a connection of its own, and the node's rules the others.
// Every bound is by origin first, as that is all that a sender cannot forge.
// What the host's own nftables rules drop comes from package hostnet, which limits it there.
//
// A connection is recorded as allowed where it is delivered, as only there is the verdict final. If no workload has its
// destination, that is where it is sent. The client's host also notes which Service it was for, which no other can know.
package recorder
