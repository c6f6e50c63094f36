package trace

import (
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// The kinds that a user may put before a name, in lower case.
var (
	portOwners     = []string{"Pod", "Machine"}
	balancerOwners = []string{"SwitchLBRule", "RouterLBRule"}
)

// PortNames returns the logical ports that a user may mean by a name, the likeliest first.
func PortNames(text string) []string {
	first, rest, hasSlash := strings.Cut(text, "/")
	pod := func(namespace, name string) string {
		return (&objects.Pod{Meta: objects.Meta{Namespace: namespace, Name: name}}).PortName()
	}
	switch {
	case !hasSlash:
		return []string{text, pod(objects.DefaultNamespace, text)}
	case first == "pod":
		return append([]string{pod(first, rest)}, PortNames(rest)...)
	case first == "node":
		return []string{(&objects.Node{Meta: objects.Meta{Name: rest}}).PortName(), pod(first, rest)}
	}
	return []string{pod(first, rest), text}
}

// PortFor returns the port that gets the packets for a name, or nothing. For a virtual port, that is its parent.
func (n *Network) PortFor(text string) string {
	port, _ := n.findPort(text)
	return n.actualPort(port).LogicalPort()
}

// findPort goes by the port's name, and then by its owner. Of one owner's ports it takes the first that has an address.
func (n *Network) findPort(text string) (sb.PortBinding, bool) {
	for _, name := range PortNames(text) {
		if p, ok := n.ports[name]; ok {
			return p, true
		}
	}
	for _, owner := range ownersMeantBy(text) {
		ports := n.portsOf[owner]
		if len(ports) > 0 {
			at := slices.IndexFunc(ports, func(p sb.PortBinding) bool { return len(addressesOf(p)) > 0 })
			return ports[max(at, 0)], true
		}
	}
	return sb.PortBinding{}, false
}

// ownersMeantBy returns the owners of ports as rows name them, the likeliest first.
func ownersMeantBy(text string) (owners []string) {
	for _, kind := range portOwners {
		owners = append(owners, kind+"/"+withNamespace(text))
	}
	for _, kind := range portOwners {
		if path, hasKind := strings.CutPrefix(text, strings.ToLower(kind)+"/"); hasKind {
			owners = append(owners, kind+"/"+withNamespace(path))
		}
	}
	return owners
}

func withNamespace(path string) string {
	if strings.Contains(path, "/") {
		return path
	}
	return objects.DefaultNamespace + "/" + path
}

// isMeantBy reports whether a user may mean a load balancer: by its name, its Service or its rule.
func isMeantBy(balancer nb.LoadBalancer, text string) bool {
	owner := balancer.ExternalIDs().Get(objects.OwnerKey)
	for _, kind := range balancerOwners {
		if name, hasKind := strings.CutPrefix(text, strings.ToLower(kind)+"/"); hasKind && owner == kind+"/"+name {
			return true
		}
	}
	service := withNamespace(strings.TrimPrefix(strings.TrimPrefix(text, "service/"), "svc/"))
	isInner := !strings.Contains(balancer.Name(), "+")
	return isInner && (owner == "Service/"+service || owner == "Service/"+text) || balancer.Name() == text
}
