package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go4.org/netipx"

	"kiln/agent/objects"
	"kiln/datapath/ether"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A service is a protocol and a port. The zero value is a ping.
type service struct {
	protocol of.Protocol
	port     uint16
}

// mentions is what some matches name, and so all by which they can tell packets apart.
type mentions struct {
	services map[service]bool
	networks map[netip.Prefix]bool
	// names has those of ports, groups and sets.
	names map[string]bool
}

func newMentions() mentions {
	return mentions{services: map[service]bool{}, networks: map[netip.Prefix]bool{}, names: map[string]bool{}}
}

func (m mentions) add(other mentions) {
	maps.Copy(m.services, other.services)
	maps.Copy(m.networks, other.networks)
	maps.Copy(m.names, other.names)
}

var token = regexp.MustCompile(`"[^"]*"|[$@]?[\w.:/]+`)

func (m mentions) read(match string) {
	var ports []uint16
	for _, word := range token.FindAllString(match, -1) {
		number, numberErr := strconv.ParseUint(word, 0, 16)
		network, networkErr := ether.ParseIP(word)
		switch {
		case numberErr == nil && strings.ContainsAny(match, "<>!"):
			ports = append(ports, uint16(number)-1, uint16(number), uint16(number)+1)
		case numberErr == nil:
			ports = append(ports, uint16(number))
		case networkErr == nil:
			m.networks[network.Masked()] = true
		case strings.ContainsAny(word[:1], `"$@`):
			name := strings.Trim(word, `"$@`)
			m.names[name] = true
			m.names[strings.TrimSuffix(strings.TrimSuffix(name, "_ip4"), "_ip6")] = true
		}
	}
	for _, protocol := range []string{"tcp", "udp", "sctp"} {
		for _, port := range ports {
			if port != 0 && strings.Contains(match, protocol+".") {
				m.services[service{of.ProtocolNamed(protocol), port}] = true
			}
		}
	}
}

// A workload is a port that a host has plugged in.
type workload struct {
	port    string
	id      ovsdb.UUID
	ips     []netip.Addr
	chassis ovsdb.UUID
	// outer has the other addresses of a host.
	outer []netip.Addr
	// traits is all by which some rule could tell it from another, and rules what the rules that judge it name.
	traits []string
	rules  mentions
}

// A census sorts the workloads into classes that no rule of any state tells apart.
type census struct {
	// classes has up to two of each, so that a class can be set against itself.
	classes [][]*workload
	hosts   []*workload
	byID    map[ovsdb.UUID]*workload
	byIP    map[netip.Addr][]*workload
	classOf map[*workload]int
}

func takeCensus(states []Databases, view objects.View) *census {
	c := &census{byID: map[ovsdb.UUID]*workload{}, byIP: map[netip.Addr][]*workload{}, classOf: map[*workload]int{}}
	all := c.findWorkloads(states[0], states[len(states)-1], view)
	for i, state := range states {
		c.readRules(state.North, i)
	}
	known := map[string]int{}
	for _, w := range all {
		slices.Sort(w.traits)
		key := strings.Join(w.traits, " ")
		at, isKnown := known[key]
		if !isKnown {
			at = len(c.classes)
			known[key] = at
			c.classes = append(c.classes, nil)
		}
		c.classOf[w] = at
		if len(c.classes[at]) < 2 {
			c.classes[at] = append(c.classes[at], w)
		}
	}
	return c
}

// findWorkloads returns those that are no hosts.
func (c *census) findWorkloads(first, last Databases, view objects.View) (all []*workload) {
	rows := map[string]ovsdb.UUID{}
	for port := range nb.LogicalSwitchPortTable.All(last.North) {
		rows[port.Name()] = port.UUID()
	}
	for port := range sb.PortBindingTable.All(first.South) {
		chassis, isBound := port.Chassis()
		id, stays := rows[port.LogicalPort()]
		w := &workload{port: port.LogicalPort(), id: id, chassis: chassis, rules: newMentions()}
		for _, ip := range stationOf(port).IPs {
			w.ips = append(w.ips, ip.Addr())
			w.traits = append(w.traits, fmt.Sprint(ip.Addr().Is4()))
		}
		if !isBound || !stays || port.Type() != "" || len(w.ips) == 0 {
			continue
		}
		for _, ip := range w.ips {
			c.byIP[ip] = append(c.byIP[ip], w)
		}
		if key := owner(last.North.Row("Logical_Switch_Port", id)); key.Kind == objects.KindNode {
			w.outer = view.Node(key.Name).AllAddresses()
			c.hosts = append(c.hosts, w)
			continue
		}
		c.byID[id] = w
		all = append(all, w)
	}
	byName := func(a, b *workload) int { return cmp.Compare(a.port, b.port) }
	slices.SortFunc(all, byName)
	slices.SortFunc(c.hosts, byName)
	return all
}

func (c *census) readRules(north *ovsdb.Snapshot, state int) {
	everything := newMentions()
	sets := map[string][]netip.Prefix{}
	for set := range nb.AddressSetTable.All(north) {
		for text := range set.Addresses().All() {
			network, err := ether.ParseIP(text)
			if err == nil {
				sets[set.Name()] = append(sets[set.Name()], network.Masked())
			}
		}
	}
	judge := func(acls, ports ovsdb.Set[ovsdb.UUID], trait string) {
		m := newMentions()
		for id := range acls.All() {
			m.read(nb.ACLTable.Match.Of(north.Row(nb.ACLTable.Table.Name, id)))
		}
		everything.add(m)
		c.expandSets(m, sets)
		for id := range ports.All() {
			if w := c.byID[id]; w != nil {
				w.rules.add(m)
				w.traits = append(w.traits, fmt.Sprint(state, trait))
			}
		}
	}
	for s := range nb.LogicalSwitchTable.All(north) {
		judge(s.ACLs(), s.Ports(), s.UUID().String())
	}
	for g := range nb.PortGroupTable.All(north) {
		if g.ACLs().Len() > 0 && !c.isHostsGroup(g) {
			judge(g.ACLs(), g.Ports(), g.Name())
		}
	}
	routing := readRouting(north)
	everything.add(routing)
	c.expandSets(routing, sets)
	for _, w := range c.byID {
		w.rules.add(routing)
	}
	c.noteNamed(north, everything, sets, state)
}

// isHostsGroup finds those by which Kube-OVN lets each host reach its own Pods. They would make a class of each host.
func (c *census) isHostsGroup(g nb.PortGroup) bool {
	return slices.ContainsFunc(c.hosts, func(host *workload) bool { return strings.ReplaceAll(host.port, "-", ".") == g.Name() })
}

// readRouting returns what the routers' policies name that drop packets, or let them past one that does.
func readRouting(north *ovsdb.Snapshot) mentions {
	m := newMentions()
	for router := range nb.LogicalRouterTable.All(north) {
		var policies []nb.LogicalRouterPolicy
		lowestDrop := int64(1 << 16)
		for id := range router.Policies().All() {
			policy := nb.LogicalRouterPolicy{Row: north.Row(nb.LogicalRouterPolicyTable.Name, id)}
			policies = append(policies, policy)
			if policy.Action() == "drop" {
				lowestDrop = min(lowestDrop, policy.Priority())
			}
		}
		for _, policy := range policies {
			if policy.Priority() >= lowestDrop {
				m.read(policy.Match())
			}
		}
	}
	return m
}

// expandSets adds the members of the sets that are named, except for workloads: those have the set as a trait.
func (c *census) expandSets(m mentions, sets map[string][]netip.Prefix) {
	for name := range m.names {
		for _, network := range sets[name] {
			if !network.IsSingleIP() || c.byIP[network.Addr()] == nil {
				m.networks[network] = true
			}
		}
	}
}

// noteNamed gives each workload a trait for every group, set, network or name by which a match picks it.
func (c *census) noteNamed(north *ovsdb.Snapshot, m mentions, sets map[string][]netip.Prefix, state int) {
	note := func(w *workload, trait string) {
		if w != nil {
			w.traits = append(w.traits, fmt.Sprint(state, trait))
		}
	}
	noteWithin := func(network netip.Prefix, trait string) {
		within := c.byIP[network.Addr()]
		if !network.IsSingleIP() {
			within = slices.DeleteFunc(slices.Collect(maps.Values(c.byID)), func(w *workload) bool {
				return !slices.ContainsFunc(w.ips, network.Contains)
			})
		}
		for _, w := range within {
			note(w, trait)
		}
	}
	for g := range nb.PortGroupTable.All(north) {
		if m.names[g.Name()] && !c.isHostsGroup(g) {
			for id := range g.Ports().All() {
				note(c.byID[id], g.Name())
			}
		}
	}
	for name := range m.names {
		for _, network := range sets[name] {
			noteWithin(network, name)
		}
	}
	for network := range m.networks {
		noteWithin(network, network.String())
	}
	for _, w := range c.byID {
		if m.names[w.port] {
			note(w, w.port)
		}
	}
}

// outsiders returns addresses that no workload has, at both ends of each network that a workload's rules name, and one of none.
func (c *census) outsiders(w *workload) []netip.Addr {
	found := []netip.Addr{netip.MustParseAddr("203.0.113.200"), netip.MustParseAddr("2001:db8:ffff::1")}
	for network := range w.rules.networks {
		first, last := network.Addr(), netipx.PrefixLastIP(network)
		if network.Bits() < first.BitLen()-1 {
			first, last = first.Next(), last.Prev()
		}
		found = append(found, first, last)
	}
	found = slices.DeleteFunc(found, func(ip netip.Addr) bool {
		return !ip.IsGlobalUnicast() || c.byIP[ip] != nil || ip.Is4() && (ip.As4()[0] == 0 || ip.As4()[0] >= 240)
	})
	slices.SortFunc(found, netip.Addr.Compare)
	return slices.Compact(found)
}
