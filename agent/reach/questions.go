package reach

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"kiln/agent/objects"
	"kiln/agent/trace"
	of "kiln/datapath/openflow"
)

// ParsePorts reads such as "80", "udp/53", "tcp/8000-8999", "sctp", "icmp" and "icmp/8". A bare number is of all three protocols.
func ParsePorts(texts []string) (list []PortRange, _ error) {
	for _, text := range texts {
		name, span, hasSpan := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "/")
		protocols := []uint8{uint8(of.ProtocolNamed(name))}
		first, last := uint64(1), uint64(65535)
		switch {
		case name == "icmp":
			protocols, first, last = []uint8{families[0].icmp, families[1].icmp}, 0, 255
		case protocols[0] == 0 && !hasSpan:
			protocols, span, hasSpan = []uint8{uint8(of.TCP), uint8(of.UDP), uint8(of.SCTP)}, name, true
		}
		if hasSpan {
			low, high, _ := strings.Cut(span, "-")
			from, fromErr := strconv.ParseUint(low, 10, 16)
			to, toErr := strconv.ParseUint(cmp.Or(high, low), 10, 16)
			if fromErr != nil || toErr != nil || from < first || from > to || to > last || protocols[0] == 0 {
				return nil, fmt.Errorf("expected a port such as 80, udp/53, tcp/8000-8999 or icmp, not %.80q", text)
			}
			first, last = from, to
		}
		for _, protocol := range protocols {
			list = append(list, PortRange{Protocol: protocol, First: uint16(first), Last: uint16(last)})
		}
	}
	return list, nil
}

var balancerKinds = map[string]string{
	"service": "Service", "svc": "Service", "switchlbrule": "SwitchLBRule", "routerlbrule": "RouterLBRule",
}

// IsService reports whether a user's text names a Service or a load balancer, which only takes connections.
func IsService(text string) bool {
	kind, _, hasKind := strings.Cut(text, "/")
	return hasKind && balancerKinds[kind] != ""
}

// Ask reads two ends as a user names them. An empty one is all.
func (a *Analysis) Ask(from, to string) (q Question, err error) {
	if IsService(from) {
		return q, fmt.Errorf("%.200q sends nothing: name its Pods", from)
	}
	q.From, err = a.selection(from)
	if err != nil {
		return q, err
	}
	if !IsService(to) {
		q.To, q.Dialled, err = a.destination(to)
		return q, err
	}
	kind, path, _ := strings.Cut(to, "/")
	if balancerKinds[kind] == "Service" && !strings.Contains(path, "/") {
		path = objects.DefaultNamespace + "/" + path
	}
	q.To, q.Via = Everything, balancerKinds[kind]+" "+path
	if a.network.Objects == nil || a.network.Objects.Get(objects.Kind(balancerKinds[kind]).At(path)) == nil {
		return q, fmt.Errorf("there is no %s", q.Via)
	}
	return q, nil
}

// destination takes an address for the one that is dialled, whoever gets the connection.
func (a *Analysis) destination(text string) (Selection, []netip.Prefix, error) {
	if network, isNetwork := parseNetwork(text); isNetwork {
		return Everything, []netip.Prefix{network}, nil
	}
	s, err := a.selection(text)
	return s, nil, err
}

func parseNetwork(text string) (netip.Prefix, bool) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return single(ip.Unmap().WithZone("")), true
	}
	network, err := netip.ParsePrefix(text)
	return network.Masked(), err == nil
}

func (a *Analysis) selection(text string) (Selection, error) {
	switch text {
	case "":
		return Everything, nil
	case "outside":
		return Selection{Outside: objects.Everywhere}, nil
	}
	if network, isNetwork := parseNetwork(text); isNetwork {
		has := func(e End) bool { return slices.ContainsFunc(e.Addresses, network.Contains) }
		return Selection{Has: has, Outside: []netip.Prefix{network}}, nil
	}
	ends := a.Ends()
	for _, has := range a.meanings(text) {
		if slices.ContainsFunc(ends, has) {
			return Selection{Has: has}, nil
		}
	}
	return Selection{}, fmt.Errorf("%.200q names no Pod, machine, Node or logical port", text)
}

// meanings returns what a user may mean by a name, the likeliest first.
func (a *Analysis) meanings(text string) []func(End) bool {
	first, rest, _ := strings.Cut(text, "/")
	bare := strings.TrimPrefix(strings.TrimPrefix(text, "pod/"), "machine/")
	rest = strings.TrimSuffix(strings.TrimPrefix(rest, "{"), "}")
	selector, selectorErr := labels.Parse(rest)
	return []func(End) bool{
		func(e End) bool { return e.String() == text },
		func(e End) bool { return e.String() == bare || e.String() == objects.DefaultNamespace+"/"+bare },
		func(e End) bool { return slices.Contains(trace.PortNames(text), e.Port) },
		func(e End) bool { return e.Kind == KindPort && e.Name == text },
		func(e End) bool {
			return rest == "*" && (e.Namespace == first || first == "node" && e.Kind == objects.KindNode)
		},
		func(e End) bool {
			return first == "switch" && e.Switch == rest || first == "group" && slices.Contains(e.Groups, rest)
		},
		func(e End) bool {
			isSelector := selectorErr == nil && strings.ContainsAny(rest, "=(!")
			return isSelector && e.Namespace == first && selector.Matches(labels.Set(a.labelsOf(a.port(a.ports.numbers[e.Port]))))
		},
	}
}
