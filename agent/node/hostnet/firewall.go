package hostnet

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/node/reserved"
	"kiln/datapath/firewall"
	"kiln/datapath/host"
	of "kiln/datapath/openflow"
	"kiln/datapath/wireguard"
	"kiln/ovsdb/vswitch"
)

var (
	fromPods, toPods = firewall.Opening{In: portName}, firewall.Opening{Out: portName}
	toServices       = firewall.Opening{ConnectionMark: translatedBit}
	// What the hybrid link carries has its other end behind ovn0, or is for a Service.
	passages = []firewall.Passage{
		{Opening: fromPods, Purpose: "from Pods"}, {Opening: toPods, Purpose: "to Pods"}, {Opening: toServices, Purpose: "to Services"},
	}
)

// A need is traffic that the host's firewall must let pass.
type need struct {
	what    string
	packet  firewall.Packet
	opening firewall.Opening
}

// firewalls is what the host knows of other programs' packet filters.
type firewalls struct {
	standing *health.Standing
	// changes, needs and surveyed are as they were at the last review.
	changes  int
	needs    []need
	surveyed *reserved.Host
	isDue    bool
	// suspects were found by the last review. A fault takes two, as a firewall may be in the middle of a reload.
	suspects     []health.Problem
	hasKubeProxy bool
}

// reviewFirewalls reads rules only after another program has changed some, or the host's needs have changed.
func (n *network) reviewFirewalls(own self) {
	f := &n.firewalls
	needs := n.firewallNeeds(own)
	surveyed := n.Reserved.Host()
	isSame := f.changes == n.table.ChangesByOthers() && f.surveyed == surveyed && slices.Equal(f.needs, needs)
	if isSame && !f.isDue && !firewall.HasLegacy() {
		return
	}
	f.changes, f.needs, f.surveyed = n.table.ChangesByOthers(), needs, surveyed
	found, err := n.examineFirewalls(withLinks(needs, surveyed.Own))
	if err != nil {
		found = append(found, health.Problem{Subject: "the host's firewall", Message: strings.ReplaceAll(err.Error(), "\n", "; ")})
	}
	confirmed := slices.DeleteFunc(slices.Clone(found), func(p health.Problem) bool { return !slices.Contains(f.suspects, p) })
	f.standing.Replace(confirmed...)
	f.suspects, f.isDue = found, err != nil || len(confirmed) < len(found)
}

func (n *network) examineFirewalls(needs []need) (faults []health.Problem, _ error) {
	ruleset, err := firewall.Read(tableName, wireguard.Table)
	if err != nil {
		return nil, err
	}
	hasWritten, failures := ruleset.OpenForwarding(passages)
	if hasWritten {
		ruleset, err = firewall.Read(tableName, wireguard.Table)
		failures = errors.Join(failures, err)
	}
	for _, chain := range ruleset.Chains {
		var blocked, commands []string
		for _, need := range needs {
			drops, err := chain.Drops(need.packet)
			failures = errors.Join(failures, err)
			if drops {
				blocked = addOnce(blocked, need.what)
				commands = addOnce(commands, chain.Remedy(need.opening))
			}
		}
		if len(blocked) > 0 {
			remedy := strings.Join(commands, " && ")
			message := fmt.Sprintf("it blocks %s. To let that pass, run: %s", strings.Join(blocked, ", and "), remedy)
			faults = append(faults, health.Problem{Subject: "the host's firewall (" + chain.String() + ")", Message: message})
		}
	}
	stale, err := n.examineKubeProxy(ruleset.KubeProxy())
	return append(faults, stale...), errors.Join(failures, err)
}

// examineKubeProxy finds the one thing that kiln's translations cannot go before: the filter of a kube-proxy that has stopped.
func (n *network) examineKubeProxy(chains []firewall.Chain) (faults []health.Problem, _ error) {
	n.firewalls.hasKubeProxy = len(chains) > 0
	for _, chain := range chains {
		for entry := range n.backed.All() {
			drops, err := chain.Drops(firewall.Packet{
				Hook: firewall.Output, Out: host.Link{Name: portName}, From: anywhereLike(entry.At.Addr()), To: single(entry.At.Addr()),
				Protocol: uint8(of.ProtocolNamed(entry.Protocol.Lower())), Port: entry.At.Port(),
			})
			if err != nil {
				return faults, err
			}
			if drops {
				message := "they keep this host from a Service that has backends. If kube-proxy has stopped, run: " + chain.Removal()
				faults = append(faults, health.Problem{Subject: "kube-proxy's rules (" + chain.String() + ")", Message: message})
				break
			}
		}
	}
	return faults, nil
}

func addOnce(list []string, text string) []string {
	if slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}

func anywhereLike(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, 0).Masked() }

// uplink stands for the host's link to the outside, until withLinks has looked that up.
var uplink = host.Link{Name: "the uplink"}

func (n *network) firewallNeeds(own self) (needs []need) {
	port, _ := host.LinkNamed(portName)
	for i, join := range own.networks {
		here := single(own.Addresses[i].IP.Addr())
		anywhere := anywhereLike(join.Addr())
		pods := n.podNetwork(join)
		add := func(what string, opening firewall.Opening, p firewall.Packet) {
			needs = append(needs, need{what, p, opening})
		}
		add("what Pods send out", fromPods, firewall.Packet{
			Hook: firewall.Forward, In: port, Out: uplink, From: pods, To: anywhere, Protocol: reserved.TCP,
		})
		add("Services from outside", toPods, firewall.Packet{
			Hook: firewall.Forward, In: uplink, Out: port, From: anywhere, To: pods, Protocol: reserved.TCP, ConnectionMark: translatedBit,
		})
		add("Services whose backends are no Pods", toServices, firewall.Packet{
			Hook: firewall.Forward, In: uplink, Out: uplink, From: anywhere, To: anywhere,
			Protocol: reserved.TCP, ConnectionMark: translatedBit,
		})
		add("what Pods send to this host", fromPods, firewall.Packet{
			Hook: firewall.Input, In: port, From: pods, To: anywhere, Protocol: reserved.TCP,
		})
		add("the probes between hosts", fromPods, firewall.Packet{
			Hook: firewall.Input, In: port, From: join, To: here, Protocol: reserved.UDP, Port: echoPort,
		})
		add("what this host sends to Pods", toPods, firewall.Packet{
			Hook: firewall.Output, Out: port, From: here, To: pods, Protocol: reserved.TCP,
		})
	}
	// The userspace datapath takes tunnels off the wire before the kernel sees them.
	local, peer, hasTunnel := n.Reserved.Tunnel()
	if hasTunnel && n.Datapath() != vswitch.Userspace {
		needs = append(needs, n.overlayNeeds(local, peer)...)
	}
	var hybrid netip.Addr
	for _, peer := range n.peers.All() {
		if !hybrid.IsValid() || peer.Endpoint.Less(hybrid) {
			hybrid = peer.Endpoint
		}
	}
	if hybrid.IsValid() {
		needs = append(needs, tunnelNeeds("the tunnels of hybrid Nodes", anywhereLike(hybrid), hybrid, hybridPort)...)
	}
	return needs
}

// podNetwork returns that of the Pods in the IP family of join, or all of that family if they have several.
func (n *rules) podNetwork(join netip.Prefix) netip.Prefix {
	var found []netip.Prefix
	for network, s := range n.subnetAt.All() {
		if s.leadsOutByHosts && network != join && network.Addr().Is4() == join.Addr().Is4() {
			found = append(found, network)
		}
	}
	if len(found) != 1 {
		return anywhereLike(join.Addr())
	}
	return found[0]
}

// overlayNeeds has an encrypted packet pass the firewall twice: once on the wire, and once on the WireGuard device.
func (n *network) overlayNeeds(local netip.AddrPort, peer netip.Addr) []need {
	needs := tunnelNeeds("the tunnels", single(local.Addr()), peer, local.Port())
	own, _ := n.encryption.Peek(rows.Only{})
	if own.Stage == wireguard.Off {
		return needs
	}
	device, _ := host.LinkNamed(wireguard.Link)
	for i := range needs {
		p := &needs[i].packet
		if p.Hook == firewall.Input {
			p.In = device
		} else {
			p.Out = device
		}
	}
	return append(needs, tunnelNeeds("the encrypted tunnels", single(local.Addr()), peer, wireguard.Port)...)
}

func tunnelNeeds(what string, local netip.Prefix, peer netip.Addr, port uint16) []need {
	opening := firewall.Opening{UDPPort: port}
	in := firewall.Packet{Hook: firewall.Input, In: uplink, From: single(peer), To: local, Protocol: reserved.UDP, Port: port}
	out := firewall.Packet{Hook: firewall.Output, Out: uplink, From: local, To: single(peer), Protocol: reserved.UDP, Port: port}
	return []need{{what, in, opening}, {what, out, opening}}
}

// withLinks puts in the link by which the host reaches a tunnel's peer, or else the outside.
func withLinks(needs []need, own []netip.Addr) []need {
	var outward host.Link
	candidates := append(host.DefaultSources(), own...)
	if len(candidates) > 0 {
		outward, _ = host.LinkWith(candidates[0])
	}
	needs = slices.Clone(needs)
	for i := range needs {
		p := &needs[i].packet
		if p.In == uplink {
			p.In = linkTowards(p.From, outward)
		}
		if p.Out == uplink {
			p.Out = linkTowards(p.To, outward)
		}
	}
	return needs
}

func linkTowards(network netip.Prefix, outward host.Link) host.Link {
	if !network.IsSingleIP() {
		return outward
	}
	link, isRouted := host.LinkTowards(network.Addr())
	if !isRouted {
		return outward
	}
	return link
}
