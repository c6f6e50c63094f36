package recorder

import (
	"fmt"
	"unique"

	"kiln/agent/observe"
	"kiln/ovsdb"
)

// facts are what the packets of one record share.
type facts struct {
	from, to, service unique.Handle[party]
	port, servicePort uint16
	protocol          string
	verdict           observe.Verdict
	cause             observe.Cause
	rule              unique.Handle[observe.Rule]
}

// A finding is a sighting with names.
type finding struct {
	sighting
	facts facts
}

// A sender is who a record counts against, within its origin. All unnamed addresses behind one port are one.
type sender struct {
	origin                origin
	kind, namespace, name string
	datapath, inport      uint32
}

func (f finding) sender() sender {
	from := f.facts.from.Value()
	// Anyone outside can forge a source, but a flood to one Service is not one to another.
	if f.origin == hostOrigin {
		from = f.facts.service.Value()
	}
	if from.name == "" {
		return sender{origin: f.origin, datapath: f.datapath, inport: f.inport}
	}
	return sender{origin: f.origin, kind: from.kind, namespace: from.namespace, name: from.name}
}

var causes = map[Event]observe.Cause{
	DroppedByRule: observe.ByRule, RejectedByRule: observe.ByRule, DroppedByDefault: observe.ByRule,
	Insecure: observe.ByPortSecurity, BadFrame: observe.ByPortSecurity, Unrouted: observe.NoRoute,
	Unbacked: observe.NoBackend, UnbackedRejected: observe.NoBackend, Unswitched: observe.NoPort, Unconnected: observe.NoConnection,
}

// name takes the sighting's rule, if that is known, and the Service that an earlier sighting has found.
func (d *directory) name(s sighting, rule observe.Rule, dialled service) finding {
	datapath, _ := d.datapaths.PeekAny(s.datapath)
	f := facts{port: s.to.Port(), protocol: s.protocolName(), cause: causes[s.Event], verdict: observe.Dropped}
	from := d.at(datapath, d.portAt(datapath, s.inport), s.from)
	to := d.having(datapath, s.to.Addr())
	if s.IsEgress {
		to = d.at(datapath, d.portAt(datapath, s.outport), s.to.Addr())
	}
	if s.dialled.IsValid() && !s.IsEgress {
		dialled = service{party: d.balancing(datapath, f.protocol, s.dialled), port: s.dialled.Port()}
	} else if f.cause == observe.NoBackend {
		to = d.balancing(datapath, f.protocol, s.to)
		if to.name != "" {
			dialled = service{party: to, port: s.to.Port()}
		}
	} else if f.cause != "" && to.name == "" {
		// It may have been dropped before a backend was chosen.
		to = d.service(datapath, f.protocol, s.to)
		if to.name != "" {
			dialled = service{party: to, port: s.to.Port()}
		}
	}
	switch s.Event {
	case Sent, Received:
		f.verdict = observe.Allowed
	case RejectedByRule, UnbackedRejected:
		f.verdict = observe.Rejected
	}
	if s.Event == Sent && s.hasPorts() && !s.dialled.IsValid() && !to.isWorkload {
		owner, lacks := d.lacking(datapath, f.protocol, s.to)
		if lacks {
			to, dialled = owner, service{party: owner, port: s.to.Port()}
			f.verdict, f.cause = observe.Rejected, observe.NoBackend
			rule = observe.Rule{Object: to.kind + " " + to.end(0).Path(), Words: "it has no such port"}
		}
	}
	if rule.Words == closedByGroups {
		rule = ofGroups(rule, s.IsEgress, from, to)
	}
	// A rule that names ports may not match one.
	if s.isFragment && f.cause == observe.ByRule && rule.Words != "" {
		rule.Words += "; the packet is a fragment"
	}
	if f.cause != "" && rule == (observe.Rule{}) {
		rule = d.reasonFor(s, datapath, from, to)
	}
	f.from = unique.Make(from)
	f.to = unique.Make(to)
	f.service = unique.Make(dialled.party)
	f.servicePort = dialled.port
	f.rule = unique.Make(rule)
	return finding{sighting: s, facts: f}
}

// closedByGroups are the words of the ACL that all of a Subnet's ports with security groups share.
const closedByGroups = "no security group allows it"

// ofGroups says whose groups those are. The egress pipeline has the receiver's rules.
func ofGroups(rule observe.Rule, isEgress bool, from, to party) observe.Rule {
	subject, direction := from, "egress"
	if isEgress {
		subject, direction = to, "ingress"
	}
	rule.Object = "the SecurityGroups of " + subject.end(0).String()
	rule.Words = "no " + direction + " rule allows it"
	return rule
}

// reasonFor stands in for the rule of a drop that has none.
func (d *directory) reasonFor(s sighting, datapath ovsdb.UUID, from, to party) observe.Rule {
	const security = "the port security of "
	if s.Event == Insecure || s.Event == BadFrame {
		// A host's port has it too.
		if port := d.portAt(datapath, s.inport); isInterface(port) {
			from = d.ofPort(port, s.from)
		}
	}
	switch {
	case s.Event == Insecure && s.IsEgress:
		return observe.Rule{Object: security + to.end(0).String(), Words: fmt.Sprintf("it may not receive at %v", s.to.Addr())}
	case s.Event == Insecure:
		return observe.Rule{Object: security + from.end(0).String(), Words: fmt.Sprintf("it may not send from %v with this MAC", s.from)}
	case s.Event == BadFrame:
		return observe.Rule{Object: security + from.end(0).String(), Words: "the port is disabled, or may not use this VLAN tag or MAC"}
	case s.Event == Unrouted, s.Event == Unswitched:
		return observe.Rule{Object: d.describe(datapath)}
	case s.Event == DroppedByDefault:
		return observe.Rule{Object: "default_acl_drop", Words: "no ACL allows it"}
	case causes[s.Event] == observe.NoBackend && to.name != "":
		return observe.Rule{Object: to.kind + " " + to.end(0).Path(), Words: "it has no backend"}
	case causes[s.Event] == observe.ByRule:
		return observe.UnnamedRule(fmt.Sprintf("%08x", s.Rule))
	}
	return observe.Rule{}
}

// isForWorkload reports whether a connection that is sent will be recorded by its receiver's host.
func (d *directory) isForWorkload(p pattern) bool {
	datapath, _ := d.datapaths.PeekAny(p.datapath)
	return d.having(datapath, p.to.Addr()).isWorkload
}

// isFinal reports whether this is the one place at which an allowed connection is recorded.
func (d *directory) isFinal(f finding) bool {
	if f.Event == Sent {
		return !f.facts.to.Value().isWorkload
	}
	datapath, _ := d.datapaths.PeekAny(f.datapath)
	if !isInterface(d.portAt(datapath, f.outport)) {
		return false
	}
	// A workload may also be a gateway, and then a sender in the network has recorded it.
	return d.having(datapath, f.to.Addr()).isWorkload || f.facts.to.Value().isWorkload && !f.facts.from.Value().isWorkload
}
