// Package suggest writes NetworkPolicies that allow the connections which were seen, and as little else as labels permit.
//
// The Pods of a namespace that have the same stable labels are one workload. Each workload is isolated in both directions
// by one policy, which needs no other. So the policies can be staged and enforced one at a time.
package suggest

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/assertion"
	"kiln/agent/objects"
	"kiln/agent/observe"
)

// Input is all that a suggestion depends on.
type Input struct {
	Namespace string
	Records   []observe.Record
	// Pods has the labels of the Pods and machines that exist now, in all namespaces.
	Pods map[objects.Key]map[string]string
	// IsStaged gives each policy the annotation.
	IsStaged bool
}

// A Suggestion is policies, and what their reader must know.
type Suggestion struct {
	Policies []Policy `json:"policies"`
	Notes    []string `json:"notes"`
}

// A far end is a workload, or else an address.
type far struct {
	workload *workload
	address  netip.Addr
}

type port struct {
	protocol string
	number   uint16
}

// A need is the traffic of one workload in one direction, with one far end on one port.
type need struct {
	subject   *workload
	direction objects.Direction
	peer      far
	port      port
}

// A tally is the needs, and the Pods that have shown each.
type tally struct {
	namespace string
	workloads *workloads
	needs     map[need]*witnesses
	// The rest is for the notes.
	unwritable, nodes, outside, untranslated map[string]bool
}

type witnesses struct{ subjects, peers map[string]bool }

// Suggest is a pure function.
func Suggest(in Input) Suggestion {
	t := &tally{
		namespace: in.Namespace, workloads: newWorkloads(in), needs: map[need]*witnesses{},
		unwritable: map[string]bool{}, nodes: map[string]bool{}, outside: map[string]bool{}, untranslated: map[string]bool{},
	}
	for _, r := range in.Records {
		if r.Verdict != observe.Allowed {
			continue
		}
		t.add(r, objects.Egress, r.From, r.To)
		if r.Rule.Words != assertion.OwnHostRule {
			t.add(r, objects.Ingress, r.To, r.From)
		}
	}
	return Suggestion{Policies: t.policies(in.IsStaged), Notes: t.notes()}
}

func (t *tally) add(r observe.Record, direction objects.Direction, own, other observe.End) {
	if !isWorkload(own) || own.Namespace != t.namespace {
		return
	}
	if !slices.Contains([]string{"tcp", "udp", "sctp"}, r.Protocol) || r.To.Port == 0 {
		t.unwritable[r.From.String()+" → "+r.To.String()+" "+r.Protocol] = true
		return
	}
	// A policy judges a connection to a Service by its backend, so it is that port which counts.
	n := need{subject: t.workloads.of(own), direction: direction, port: port{protocol: strings.ToUpper(r.Protocol), number: r.To.Port}}
	n.peer.address = other.Address
	switch {
	case other.IsVirtual:
		// A selector admits only a Pod's own addresses.
		t.outside[other.Address.String()] = true
	case isWorkload(other):
		n.peer = far{workload: t.workloads.of(other)}
	case other.Kind == string(objects.KindNode):
		t.nodes[fmt.Sprintf("%v (%s)", other.Address, other.Name)] = true
	case other.Kind == string(objects.KindService):
		t.untranslated[other.Path()] = true
	default:
		t.outside[other.Address.String()] = true
	}
	if t.needs[n] == nil {
		t.needs[n] = &witnesses{subjects: map[string]bool{}, peers: map[string]bool{}}
	}
	t.needs[n].subjects[own.Name] = true
	t.needs[n].peers[other.Name] = true
}

// policies has one for all workloads that need the same, if one selector can name just those.
func (t *tally) policies(isStaged bool) []Policy {
	portsOf := map[*workload]map[objects.Direction]map[far][]port{}
	for _, w := range t.workloads.in[t.namespace] {
		portsOf[w] = map[objects.Direction]map[far][]port{objects.Ingress: {}, objects.Egress: {}}
	}
	for n := range t.needs {
		byPeer := portsOf[n.subject][n.direction]
		byPeer[n.peer] = append(byPeer[n.peer], n.port)
	}
	specs, subjects := map[string]Spec{}, map[string][]Selector{}
	for w, ports := range portsOf {
		spec := Spec{PolicyTypes: []objects.Direction{objects.Ingress, objects.Egress}}
		for _, r := range t.rules(ports[objects.Ingress]) {
			spec.Ingress = append(spec.Ingress, Rule{From: r.To, Ports: r.Ports})
		}
		spec.Egress = t.rules(ports[objects.Egress])
		text := objects.TextOf(spec)
		specs[text] = spec
		subjects[text] = append(subjects[text], t.workloads.selectorOf(w))
	}
	list := []Policy{}
	for text, spec := range specs {
		for _, selector := range join(subjects[text]) {
			spec.PodSelector = selector
			list = append(list, newPolicy(t.namespace, spec, isStaged))
		}
	}
	nameAll(list)
	return list
}

// rules has one for all peers that use the same ports, with the peers in To.
func (t *tally) rules(byPeer map[far][]port) (rules []Rule) {
	ports, peers := map[string][]Port{}, map[string][]far{}
	for peer, used := range byPeer {
		list := ranges(used)
		text := objects.TextOf(list)
		ports[text] = list
		peers[text] = append(peers[text], peer)
	}
	for _, text := range slices.Sorted(maps.Keys(ports)) {
		rules = append(rules, Rule{To: t.peers(peers[text]), Ports: ports[text]})
	}
	return rules
}

func (t *tally) peers(ends []far) (list []Peer) {
	selectors := map[string][]Selector{}
	var addresses []netip.Addr
	for _, end := range ends {
		if w := end.workload; w != nil {
			selectors[w.namespace] = append(selectors[w.namespace], t.workloads.selectorOf(w))
		} else {
			addresses = append(addresses, end.address)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(selectors)) {
		for _, selector := range join(selectors[namespace]) {
			peer := Peer{PodSelector: &selector}
			if namespace != t.namespace {
				peer.NamespaceSelector = &Selector{MatchLabels: map[string]string{objects.NameLabel: namespace}}
			}
			list = append(list, peer)
		}
	}
	return append(list, blocks(addresses)...)
}

// ranges writes three or more ports in a row as one range.
func ranges(ports []port) (list []Port) {
	slices.SortFunc(ports, func(a, b port) int {
		return cmp.Or(cmp.Compare(a.protocol, b.protocol), cmp.Compare(a.number, b.number))
	})
	for len(ports) > 0 {
		first, length := ports[0], 1
		for length < len(ports) && ports[length].protocol == first.protocol && int(ports[length].number) == int(first.number)+length {
			length++
		}
		next := Port{Protocol: first.protocol, Port: first.number}
		if length >= 3 {
			next.EndPort = ports[length-1].number
		} else {
			length = 1
		}
		list = append(list, next)
		ports = ports[length:]
	}
	return list
}
