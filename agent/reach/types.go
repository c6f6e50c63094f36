// Package reach finds the fate of every first packet at once. It runs the Southbound's logical flows on sets of
// packets, so its answers are exact for all senders, addresses and ports. It reads the flows of stock's northd too.
package reach

import (
	"net/netip"

	"kiln/agent/objects"
	"kiln/agent/trace"
	"kiln/ovsdb"
)

// A Network is one state of the databases. Without North no rule is named, and without Objects no host is followed.
type Network struct {
	North, South *ovsdb.Snapshot
	Objects      objects.Snapshot
	// IsZoned means that the databases stand for those of zones, where all that goes to another Node passes a router.
	IsZoned bool
	// ServiceCIDR has addresses that nothing outside has, whether or not a Service does.
	ServiceCIDR []netip.Prefix
}

// The kinds of End that are no object's.
const (
	// KindPort is a logical port that another program has made.
	KindPort objects.Kind = "Port"
	// KindOutside is whatever has no port.
	KindOutside objects.Kind = "Outside"
)

// An End sends or takes connections: one port of a Pod, a Machine, a Node or another owner, or the outside.
type End struct {
	Kind      objects.Kind `json:"kind"`
	Namespace string       `json:"namespace,omitempty"`
	Name      string       `json:"name,omitempty"`
	// Port is its logical port, Switch that port's, and Groups its port groups. Those are by name.
	Port   string   `json:"port,omitempty"`
	Switch string   `json:"-"`
	Groups []string `json:"-"`
	// Addresses are its own.
	Addresses []netip.Addr `json:"-"`
}

// String returns the name by which `kiln trace` knows it.
func (e End) String() string {
	switch {
	case e.Kind == objects.KindNode:
		return "node/" + e.Name
	case e.Kind == KindOutside:
		return "outside"
	case e.Namespace != "":
		return e.Namespace + "/" + e.Name
	}
	return e.Name
}

// A Selection is some ends. The zero one is none.
type Selection struct {
	// Has selects among the ends with a port.
	Has func(End) bool
	// At, if it is set, selects among those ends' addresses.
	At func(End, netip.Addr) bool
	// Outside selects addresses that are no port's.
	Outside []netip.Prefix
}

// Everything is all ends.
var Everything = Selection{Has: func(End) bool { return true }, Outside: objects.Everywhere}

// A PortRange is ports of TCP, UDP or SCTP, or types of ICMP, with both ends included. For any other protocol it is all.
type PortRange struct {
	Protocol    uint8
	First, Last uint16
}

// A Question selects connections. Ports are those that are dialled, or that a load balancer leads to. None means all.
// A connection from an end to itself is never an answer.
type Question struct {
	From, To Selection
	Ports    []PortRange
	// These narrow it if they are set: to some dialled addresses, and for Allowed to one of a Group's Via.
	Dialled []netip.Prefix
	Via     string
}

// Ends is one side of a Group. Text is short, and the lists are whole.
type Ends struct {
	Text string `json:"text"`
	// Namespaces stand for all their ports. Names has the other ports' ends, and Networks the addresses outside.
	Namespaces []string `json:"namespaces,omitempty"`
	Names      []string `json:"names,omitempty"`
	Networks   []string `json:"networks,omitempty"`

	// whole means that Networks are all addresses of an IP family.
	whole bool
}

// A Group is the connections from each of some ends to each of others, which one rule decides.
type Group struct {
	From Ends `json:"from"`
	To   Ends `json:"to"`
	// Ports are those that are dialled, such as "tcp/80", "udp/1-53", "icmp" or "protocol 47". With Except, it is all others.
	Ports  []string `json:"ports"`
	Except bool     `json:"exceptPorts,omitempty"`
	// SourcePorts is set if those matter.
	SourcePorts []string `json:"sourcePorts,omitempty"`
	// Families has "IPv4", "IPv6" or both.
	Families []string `json:"families"`
	// Via names the Services, load balancers and NAT rules whose addresses are dialled. Without any, the ends' own are.
	Via []string `json:"via,omitempty"`
	// By is the deciding rule, if there is one. Why says that in words.
	By  trace.Origin `json:"by,omitzero"`
	Why string       `json:"why"`
	// Depends says what outside kiln has a part in the verdict.
	Depends []string   `json:"depends,omitempty"`
	Example Connection `json:"example"`
	// Seen counts the connections of the group that were seen lately. The caller fills it in.
	Seen int `json:"seen,omitempty"`

	pieces []piece
	// isForHosts means all ports of Nodes, but for those that kiln guards or gives to Services.
	isForHosts bool
}

// A Connection is one first packet.
type Connection struct {
	From     End            `json:"from"`
	To       End            `json:"to"`
	Protocol uint8          `json:"protocol"`
	Source   netip.AddrPort `json:"source"`
	// Dialled is the destination as the sender gave it. For ICMP its port is the type.
	Dialled netip.AddrPort `json:"dialled"`
}
