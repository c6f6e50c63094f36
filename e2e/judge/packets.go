package judge

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/node/hostnet"
	"kiln/agent/objects"
	"kiln/agent/trace"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// bind does the hosts' part: each has a chassis, and claims its ports. It reports whether there was any to do.
func (c *Cluster) bind(s *site) bool {
	c.t.Helper()
	var ops []ovsdb.Op
	chassisOf := func(host string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte("chassis " + host)) }
	for i, host := range hosts {
		if s.covers(host) && s.south.Data.Row("Chassis", chassisOf(host)) == nil {
			encap, e := ovsdb.NewUUID(), sb.EncapTable
			ops = append(ops,
				ovsdb.Insert("Encap", encap, e.Type.Is(sb.EncapTypeGeneve), e.ChassisName.Is(host),
					e.IP.Is(fmt.Sprint("198.51.100.", i+1))),
				ovsdb.Insert("Chassis", chassisOf(host), sb.ChassisTable.Name.Is(host), sb.ChassisTable.Encaps.Is(encap)))
		}
	}
	owners := map[string]string{}
	for port := range nb.LogicalSwitchPortTable.All(s.north.Data) {
		owners[port.Name()] = port.ExternalIDs().Get(objects.OwnerKey)
	}
	for port := range sb.PortBindingTable.All(s.south.Data) {
		holder, isBound := port.Chassis()
		wanted, isRequested := port.RequestedChassis()
		switch pinned := port.Options().Get("l3gateway-chassis"); {
		case port.Type() == "l3gateway" && slices.Contains(hosts, pinned) && s.covers(pinned):
			wanted = chassisOf(pinned)
		case port.Type() != "" && port.Type() != "chassisredirect":
			continue
		case !isRequested && isBound:
			wanted = holder
		case !isRequested:
			wanted = chassisOf(c.hostOf(owners[port.LogicalPort()]))
		}
		further := port.RequestedAdditionalChassis().Slice()
		if holder != wanted || !slices.Equal(port.AdditionalChassis().Slice(), further) {
			t := sb.PortBindingTable
			ops = append(ops, ovsdb.Update(t.Name, port.UUID(), t.Chassis.Is(wanted), t.AdditionalChassis.Is(further...), t.Up.Is(true)))
		}
	}
	if len(ops) > 0 {
		c.check(s.south.Transact(c.t.Context(), ops...))
	}
	return len(ops) > 0
}

// Claim makes a port the parent of a virtual one, as its host does when it announces the address. It is for central mode.
func (c *Cluster) Claim(virtual, parent string) {
	c.t.Helper()
	t, south := sb.PortBindingTable, c.sites[0].south
	port := south.Data.Find(t.Name, t.LogicalPort.Equals(virtual))
	holder, isBound := sb.PortBinding{Row: south.Data.Find(t.Name, t.LogicalPort.Equals(parent))}.Chassis()
	if port == nil || !isBound {
		c.t.Fatalf("there is no port %s, or no chassis has the port %s", virtual, parent)
	}
	c.check(south.Transact(c.t.Context(), ovsdb.Update(t.Name, port.UUID(), t.Chassis.Is(holder), t.VirtualParent.Is(parent))))
	c.Settle()
}

// Databases returns the Northbound and the Southbound, in central mode.
func (c *Cluster) Databases() (north, south *ovsdb.Snapshot) {
	return c.sites[0].north.Data, c.sites[0].south.Data
}

// Steps counts all that the controllers and the northds have computed.
func (c *Cluster) Steps() (controller, northd uint64) {
	for _, s := range c.sites {
		controller += s.controller.Engine().Steps()
		northd += s.northd.Engine().Steps()
	}
	return controller, northd
}

func (s *site) covers(host string) bool {
	return !s.scope.IsManager && (s.scope.Zone == "" || s.scope.Zone == host)
}

// hostOf takes an owner as a row names it. A port of no object is on the first host.
func (c *Cluster) hostOf(owner string) string {
	words := strings.Split(owner, "/")
	switch objects.Kind(words[0]) {
	case objects.KindNode:
		return words[1]
	case objects.KindPod, objects.KindInterface:
		if pod := c.store.View().Pod(words[1], words[2]); pod != nil {
			return pod.Spec.NodeName
		}
	}
	return hosts[0]
}

func (c *Cluster) networkOn(host string) *trace.Network {
	s := c.sites[slices.IndexFunc(c.sites, func(s *site) bool { return s.covers(host) })]
	if s.network == nil {
		s.network = trace.NewNetwork(s.north.Data, s.south.Data)
		s.network.Hosts = c.model
	}
	return s.network
}

func (c *Cluster) model() *hostnet.Model {
	if c.hosts == nil {
		c.hosts = hostnet.NewModel(c.store.View().Objects)
	}
	return c.hosts
}

// A Packet is the first of a TCP connection.
type Packet struct {
	// From is a Pod or a machine as namespace/name, node/NAME, a logical port or an address outside.
	// To may be any address too, or a load balancer as switchlbrule/NAME or routerlbrule/NAME.
	From, To string
	Port     uint16
	IPv6     bool
	// Source is an address that the sender pretends to have.
	Source string
	// Via is the host by which a client from outside comes, unless it dials an address on a physical network.
	Via string
}

// Trace returns how each way that a packet may take ends, whichever zones that crosses.
func (c *Cluster) Trace(p Packet) (paths []trace.Path) {
	c.t.Helper()
	q := trace.Query{From: p.From, To: p.To, Protocol: of.TCP, Port: p.Port, IPv6: p.IPv6, Via: p.Via}
	if p.Source != "" {
		q.Source = netip.MustParseAddr(p.Source)
	}
	if pod, ok := c.Get(objects.KindPod.At(p.To)).(*objects.Pod); ok {
		port, hasPort := pod.Port()
		if !hasPort {
			c.t.Fatalf("%v has no address", pod.Key())
		}
		ips := port.IPs()
		q.To = ips[max(0, slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Is6() == p.IPv6 }))].String()
	}
	result, err := c.networkOn(c.hostFor(p)).Trace(q)
	c.check(err)
	for open := result.Paths; len(open) > 0; open = open[1:] {
		path := open[0]
		if path.Zone() == "" {
			paths = append(paths, path)
			continue
		}
		rest, err := c.networkOn(path.Zone()).Resume(path)
		c.check(err)
		open = append(open, rest.Paths...)
	}
	c.crossCheck(p, result, paths)
	return paths
}

func (c *Cluster) hostFor(p Packet) string {
	host, isNode := strings.CutPrefix(p.From, "node/")
	switch {
	case isNode:
		return host
	case strings.Contains(p.From, "/"):
		return c.hostOf("Pod/" + p.From)
	}
	return cmp.Or(p.Via, hosts[0])
}

// Passes reports whether a packet gets to its Pod or port. One for an address or a load balancer may get to any.
func (c *Cluster) Passes(p Packet) bool {
	c.t.Helper()
	_, err := netip.ParseAddr(p.To)
	isForAny := err == nil || strings.HasPrefix(p.To, "switchlbrule/") || strings.HasPrefix(p.To, "routerlbrule/")
	ports := trace.PortNames(p.To)
	if port := c.networkOn(hosts[0]).PortFor(p.To); port != "" {
		ports = append(ports, port)
	}
	return slices.ContainsFunc(c.Trace(p), func(path trace.Path) bool {
		return path.Verdict == trace.Delivered && (isForAny || slices.Contains(ports, path.Port))
	})
}

// Allows fails the test unless a packet for port 80 passes.
func (c *Cluster) Allows(from, to string) {
	c.t.Helper()
	c.Expect(Packet{From: from, To: to, Port: 80}, true)
}

// Blocks fails the test if a packet for port 80 passes.
func (c *Cluster) Blocks(from, to string) {
	c.t.Helper()
	c.Expect(Packet{From: from, To: to, Port: 80}, false)
}

// Expect fails the test unless a packet passes, or does not.
func (c *Cluster) Expect(p Packet, passes bool) {
	c.t.Helper()
	if c.Passes(p) != passes {
		c.t.Errorf("%+v: expected it to pass: %v, but it is %s\nproblems:\n%s", p, passes, c.Trace(p)[0].Summary, c.Problems())
	}
}
