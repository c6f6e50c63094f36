package hostnet

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/datapath/bfd"
	"kiln/datapath/host"
	"kiln/datapath/nft"
	of "kiln/datapath/openflow"
)

// Links are the host's interfaces in the logical network.
var Links = []string{portName, hybridLink}

// Listeners returns the ports that this package opens when objects call for them.
func Listeners() map[reserved.Port]string {
	return map[reserved.Port]string{
		{Protocol: reserved.UDP, Number: echoPort}:   "the port of the probes between hosts",
		{Protocol: reserved.UDP, Number: bfd.Port}:   "the port of BFD",
		{Protocol: reserved.UDP, Number: hybridPort}: "the port of VXLAN",
	}
}

// isFree reports a fault of the owner unless what it asks for has no other use.
func isFree(r *derive.Run, owner objects.Key, asked, use string) bool {
	if use != "" {
		r.ProblemWith(owner.String(), "this host leaves out %s, as it needs %s", asked, use)
	}
	return use == ""
}

// freeParts returns what the host can route of an object's network.
func (n *rules) freeParts(r *derive.Run, owner objects.Key, network netip.Prefix) []netip.Prefix {
	parts, use := n.reserved.Route(r, network)
	asked := fmt.Sprint("the route to ", network)
	if len(parts) > 0 {
		asked = "a part of " + asked
	}
	isFree(r, owner, asked, use)
	return parts
}

func (n *rules) isPortFree(r *derive.Run, owner objects.Key, protocol uint8, number uint16) bool {
	return isFree(r, owner, fmt.Sprint("the node port ", number), n.reserved.Port(r, reserved.Port{Protocol: protocol, Number: number}))
}

func (f frontend) isEndpointFree(at netip.AddrPort) bool {
	use := f.reserved.Endpoint(f.run, reserved.Endpoint{Address: at.Addr(), Port: reserved.Port{Protocol: f.protocol(), Number: at.Port()}})
	return isFree(f.run, f.Service, fmt.Sprint("the address ", at), use)
}

// describeNeeds returns the Node's annotation, by which the controller leaves the same out of the Pods' switches.
func describeNeeds(h reserved.Host) string {
	entryOf := func(ip netip.Addr, port reserved.Port) admit.Entry {
		protocol := objects.Protocol(strings.ToUpper(of.Protocol(port.Protocol).String()))
		return admit.Entry{Protocol: protocol, At: netip.AddrPortFrom(ip, port.Number)}
	}
	entries := []admit.Entry{entryOf(netip.Addr{}, reserved.Port{Protocol: reserved.UDP, Number: reserved.GenevePort})}
	for port := range h.Listeners {
		entries = append(entries, entryOf(netip.Addr{}, port))
	}
	for remote := range h.Remotes {
		entries = append(entries, entryOf(remote.Address, remote.Port))
	}
	for gateway := range h.Gateways {
		entries = append(entries, admit.Entry{At: netip.AddrPortFrom(gateway, 0)})
	}
	slices.SortFunc(entries, admit.Entry.Compare)
	return admit.FormatEntries(slices.Compact(entries))
}

// declareJoin makes the host's addresses on join. One whose network is not all free
// stands alone, and the rest of that network is reached through the router.
func (n *rules) declareJoin(nodes *derive.Table[string, *objects.Node]) {
	join := objects.KindSubnet.Named(objects.JoinSubnet)
	n.self = derive.Map(rows.Once(n.engine), "own Node", func(r *derive.Run, _ rows.Only, _ struct{}) (self, bool) {
		own, exists := nodes.Get(r, n.node)
		if !exists {
			return self{}, false
		}
		port, ok := own.Port()
		s := self{Port: objects.Port{Subnet: port.Subnet, MAC: port.MAC}, portName: own.PortName(), uid: own.UID}
		for _, a := range port.Addresses {
			use := n.reserved.OwnAddress(r, a.IP.Addr())
			if !isFree(r, join, fmt.Sprint("its address ", a.IP.Addr()), use) {
				continue
			}
			network := a.IP.Masked()
			parts := n.freeParts(r, join, network)
			if len(parts) != 1 || parts[0] != network {
				a.IP = single(a.IP.Addr())
			}
			s.Addresses = append(s.Addresses, a)
			s.networks = append(s.networks, network)
		}
		return s, ok
	})
}

func single(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// declarePins keeps other programs' translations, such as that of a Pod's hostPort, from kiln's
// own ports: a connection is translated only once, and here that changes nothing.
func (n *rules) declarePins() {
	ports := derive.NewCollector[rows.Only, reserved.Port](n.engine, "own port")
	derive.Each(n.reserved.Local.Table, "listeners", func(r *derive.Run, _ rows.Only, h reserved.Host) {
		for port := range h.Listeners {
			ports.Emit(r, rows.Only{}, port)
		}
	})
	derive.Each(n.reserved.TunnelPorts, "tunnel port", func(r *derive.Run, number uint16, _ struct{}) {
		ports.Emit(r, rows.Only{}, reserved.Port{Protocol: reserved.UDP, Number: number})
	})
	list := derive.Merge(ports, func(_ rows.Only, list []reserved.Port) ([]reserved.Port, error) { return list, nil })
	derive.Each(rows.Once(n.engine), "pins", func(r *derive.Run, _ rows.Only, _ struct{}) {
		var chain []nft.Rule
		all := list.OrZero(r, rows.Only{})
		for _, port := range all {
			for _, family := range objects.Everywhere {
				keep := nft.KeepPort(family.Addr(), port.Number)
				chain = append(chain, nft.Rule{nft.Protocol(port.Protocol), nft.ToPort(port.Number), nft.ToLocal, keep})
			}
		}
		n.addChain(r, pinChain, nft.Hook{}, chain...)
	})
}

// release takes back what an earlier process has left in the way of what the host needs.
// It goes by no object, as those may be out of reach for that very reason.
func (n *network) release(h reserved.Host) (failures error) {
	hasPort, err := host.HasLink(portName)
	if !hasPort {
		return err
	}
	ranges := h.Ranges()
	for _, link := range Links {
		failures = errors.Join(failures, host.Narrow(link, func(network netip.Prefix) []netip.Prefix {
			parts, _ := reserved.Subtract(network, ranges)
			return parts
		}))
	}
	ports := h.Ports()
	ports[reserved.Port{Protocol: reserved.UDP, Number: reserved.GenevePort}] = ""
	for port := range ports {
		for _, family := range objects.Everywhere {
			failures = errors.Join(failures, n.evict(portMap, reserved.Endpoint{Address: family.Addr(), Port: port}))
		}
	}
	for port := range h.Listeners {
		for _, ip := range h.Own {
			at := reserved.Endpoint{Address: ip, Port: port}
			failures = errors.Join(failures, n.evict(serviceMap, at), n.evict(hostPortMap, at))
		}
	}
	for remote := range h.Remotes {
		failures = errors.Join(failures, n.evict(serviceMap, remote), n.evict(hostPortMap, remote))
	}
	return failures
}

func (n *network) evict(from nft.Set, at reserved.Endpoint) error {
	wasThere, err := n.table.Evict(from.Endpoint(at.Protocol, netip.AddrPortFrom(at.Address, at.Number)))
	if wasThere && at.Protocol == reserved.UDP {
		return host.ForgetUDP(func(flow host.UDPFlow) bool { return flow.Dialled.Port() == at.Number && flow.Dialled != flow.Reached })
	}
	return err
}
