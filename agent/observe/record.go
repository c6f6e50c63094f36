// Package observe is what the hosts have recorded of dropped packets and allowed connections: the records,
// their filters, and how the answers of all hosts become one report. Package recorder makes the records.
package observe

import (
	"net/netip"
	"time"
)

// Verdict is what became of a packet.
type Verdict string

// The verdicts. A packet that is Rejected is dropped, and its sender is told.
const (
	Allowed  Verdict = "allowed"
	Dropped  Verdict = "dropped"
	Rejected Verdict = "rejected"
)

// Cause is why a packet was dropped, in a word that programs can rely on.
type Cause string

// The causes.
const (
	// ByRule is a policy, a security group, a firewall, an ACL, a router policy or a route that discards.
	ByRule         Cause = "rule"
	ByPortSecurity Cause = "port-security"
	NoRoute        Cause = "no-route"
	NoBackend      Cause = "no-backend"
	// NoPort means that no enabled port of the switch has the destination's MAC.
	NoPort Cause = "no-port"
	// NoConnection is a packet that conntrack finds invalid, or an answer on a connection that a rule has cut.
	NoConnection Cause = "no-connection"
)

// Causes lists them.
var Causes = []Cause{ByRule, ByPortSecurity, NoRoute, NoBackend, NoPort, NoConnection}

// The kinds of End that are no kind of object.
const (
	// KindPort is a logical port that kiln's controller did not make, such as Neutron's or Incus'.
	KindPort = "Port"
	// KindBalancer is such a load balancer.
	KindBalancer = "LoadBalancer"
)

// An End is one side of a connection, as it was when the packet passed. An address that nothing in the network has gets no Kind.
type End struct {
	// Kind is that of an object, such as Pod, Node or Service, or KindPort or KindBalancer.
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Labels are shared between records, and must not be changed.
	Labels map[string]string `json:"labels,omitempty"`
	// Host is where it runs, if that is known.
	Host    string     `json:"host,omitempty"`
	Address netip.Addr `json:"address"`
	// IsVirtual means that the address is not its own, but one that it holds, such as a Vip.
	IsVirtual bool `json:"virtual,omitzero"`
	// Port, for a source, is that of the last packet.
	Port uint16 `json:"port,omitzero"`
}

// Path returns "namespace/name", the name alone where there is no namespace, or nothing.
func (e End) Path() string {
	if e.Namespace == "" {
		return e.Name
	}
	return e.Namespace + "/" + e.Name
}

// A Rule is what decided.
type Rule struct {
	// Object is like "NetworkPolicy default/web", as in `kiln trace`.
	Object string `json:"object"`
	// Words say which part of it, like "ingress[0]" or "no ingress rule allows it".
	Words string `json:"words,omitempty"`
	// Row is the start of the UUID of its Northbound row.
	Row string `json:"row,omitempty"`
}

// A Record is the packets that had the same ends, protocol, destination port, Service and fate.
type Record struct {
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Count is of packets if they were dropped, and of connections if they were allowed.
	Count uint64 `json:"count"`
	// Host is the one that gave the verdict.
	Host    string  `json:"host"`
	Verdict Verdict `json:"verdict"`
	// Protocol is tcp, udp, sctp, icmp, icmp6, arp, or the number of another in IP.
	Protocol string `json:"protocol"`
	From     End    `json:"from"`
	// To is the backend, if a Service has chosen one.
	To End `json:"to"`
	// Service is the one that was dialled, with the address and port that the client used.
	Service End `json:"service,omitzero"`
	// Rule is zero if no rule had a part. For an allowed connection it is the receiver's, or the sender's if that leaves the network.
	Rule Rule `json:"rule,omitzero"`
	// Cause is empty for an allowed connection.
	Cause Cause `json:"cause,omitempty"`
}

// A RuleCount is how many packets a rule has decided, whether or not they were recorded. Answers are not judged, and so not counted.
type RuleCount struct {
	Rule
	// Action is allow, drop, reject or pass.
	Action  string `json:"action"`
	Packets uint64 `json:"packets"`
	// IsFormer marks, in an Answer, a rule that is no longer in force on that host.
	IsFormer bool `json:"isFormer,omitzero"`
}
