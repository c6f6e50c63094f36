package attach

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"kiln/agent/chassis"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

const (
	// endpointKey chooses an interface's tunnel endpoint. nodeNetworkKey says that a Subnet did, and not an operator.
	endpointKey    = "encap-ip"
	nodeNetworkKey = "kiln/node-network"
)

// planEndpoints records the tunnel endpoints that the Node's annotations choose. The node takes them from there.
func (s *Service) planEndpoints(view objects.View, h Host, found troubles) []vswitch.Edit {
	own := view.Node(s.Node)
	if own == nil {
		return nil
	}
	var chosen []netip.Addr
	usual := h.TunnelIP
	if name := own.Annotations[objects.AnnotationTunnelInterface]; name != "" {
		ip, err := s.endpointOn(name, h)
		if err != nil {
			found.add(own.Key(), fmt.Errorf("%s is without effect: %w", objects.AnnotationTunnelInterface, err))
			ip = s.formerChoice()
		}
		if ip.IsValid() {
			usual = ip
			chosen = append(chosen, ip)
		}
	}
	networks, err := own.NodeNetworks()
	found.add(own.Key(), err)
	var more []netip.Addr
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		err := checkEndpoint(own, networks[name], usual)
		if err != nil {
			found.add(own.Key(), fmt.Errorf("%s: %.40q is left out, as %w", objects.AnnotationNodeNetworks, name, err))
			continue
		}
		more = append(more, networks[name])
	}
	return []vswitch.Edit{
		vswitch.SetHostIDs(keyIs(chassis.ChosenEndpointKey, objects.JoinAddrs(chosen))),
		vswitch.SetHostIDs(keyIs(chassis.MoreEndpointsKey, objects.JoinAddrs(more))),
	}
}

// formerChoice keeps the tunnels where they are after a bad edit, for as long as the host has that address.
func (s *Service) formerChoice() netip.Addr {
	ip, _ := netip.ParseAddr(s.OVS.Host().ExternalIDs[chassis.ChosenEndpointKey])
	_, isOwn := host.LinkWith(ip)
	if !isOwn {
		return netip.Addr{}
	}
	return ip
}

// endpointOn stays with the present endpoint if it can, and else with its IP family, which the other hosts have too.
func (s *Service) endpointOn(name string, h Host) (netip.Addr, error) {
	port, isOnBridge := s.OVS.Interface(name)
	if port.Bridge == h.Bridge {
		return netip.Addr{}, fmt.Errorf("%s is inside the logical network", name)
	}
	ips := host.LastingAddresses(name)
	if len(ips) == 0 && isOnBridge {
		ips = host.LastingAddresses(port.Bridge)
	}
	if len(ips) == 0 {
		return netip.Addr{}, fmt.Errorf("the host has no interface %.40q with an address", name)
	}
	if slices.Contains(ips, h.TunnelIP) {
		return h.TunnelIP, nil
	}
	alike := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Is4() == h.TunnelIP.Is4() })
	return ips[max(alike, 0)], nil
}

func checkEndpoint(own *objects.Node, ip, usual netip.Addr) error {
	link, isOwn := host.LinkWith(ip)
	usualLink, _ := host.LinkWith(usual)
	switch {
	case ip == usual:
		return nil
	case own.Status.Zone.ID != 0:
		return fmt.Errorf("a zone has one tunnel endpoint, %v", usual)
	case !isOwn || !ip.IsGlobalUnicast() || link.Name == hostPort:
		return fmt.Errorf("the host does not have %v on a physical network", ip)
	case ip.Is4() != usual.Is4():
		return fmt.Errorf("it is not of the IP family of the usual endpoint, %v", usual)
	case link.MTU < usualLink.MTU && usual.IsGlobalUnicast():
		return fmt.Errorf("the MTU of %s is less than that of %s, which the Pods' follows", link.Name, usualLink.Name)
	}
	return nil
}

// nodeNetworkMarks returns those of an interface in a Subnet. There are none if it takes the usual endpoint.
func (s *Service) nodeNetworkMarks(view objects.View, subnetName string) (map[string]string, error) {
	subnet, own := view.Subnet(subnetName), view.Node(s.Node)
	if subnet == nil || subnet.Status.InForce == nil || own == nil {
		return nil, nil
	}
	spec := subnet.Status.InForce
	// The controller reports that it has no effect on an underlay, or in zones.
	if spec.NodeNetwork == "" || spec.Vlan != "" || own.Status.Zone.ID != 0 {
		return nil, nil
	}
	networks, _ := own.NodeNetworks()
	ip := networks[spec.NodeNetwork].String()
	if !slices.Contains(ether.SplitList(s.OVS.Host().ExternalIDs[chassis.MoreEndpointsKey]), ip) {
		return nil, fmt.Errorf("its Pods use the usual tunnel endpoint, as this host has no network %.40q in %s",
			spec.NodeNetwork, objects.AnnotationNodeNetworks)
	}
	return map[string]string{endpointKey: ip, nodeNetworkKey: spec.NodeNetwork}, nil
}

func (s *Service) planNodeNetworks(view objects.View, links []podLink, found troubles) (edits []vswitch.Edit) {
	for _, l := range links {
		subnet := l.pod.Annotations[objects.AnnotationSubnet]
		marks, err := s.nodeNetworkMarks(view, subnet)
		found.add(objects.KindSubnet.Named(subnet), err)
		if len(marks) > 0 {
			edits = append(edits, vswitch.SetInterfaceIDs(l.Name, vswitch.Keys{Set: marks}))
		} else if l.ExternalIDs[nodeNetworkKey] != "" {
			edits = append(edits, vswitch.SetInterfaceIDs(l.Name, vswitch.Keys{Remove: []string{endpointKey, nodeNetworkKey}}))
		}
	}
	return edits
}
