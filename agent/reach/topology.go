package reach

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/objects"
	layout "kiln/agent/topology"
	"kiln/agent/trace"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A topology is one Network, indexed by numbers. Zero is none.
type topology struct {
	network Network
	tracer  *trace.Network
	hosts   *hosts

	// portList is by the Space's numbers, and sorted by name.
	portList, sorted []*port
	datapaths        []*datapath
	chassis          numbering
	tables           map[lflow.Place][]*flow
	portGroups       map[string][]uint64
	addressSets      map[string]sb.AddressSet
	multicastGroups  map[uint64][]multicastGroup
	bindings         map[uint64][]binding
	// vips are the addresses of load balancers and of NAT.
	vips []netip.Prefix
	// namesakes counts the ports of other programs by their names, which need not be unique.
	namesakes map[string]int
	causeList
}

type portKind uint64

const (
	noPort portKind = iota
	workloadPort
	// hostPort leads to a Node whose own rules are followed.
	hostPort
	patchPort
	// gatewayPort is a patch that only one chassis has.
	gatewayPort
	localnetPort
	localPort
	remotePort
	// virtualPort gets nothing itself: its parent does.
	virtualPort
)

type port struct {
	End
	row    sb.PortBinding
	number uint64
	kind   portKind
	// A port that no chassis has yet counts as one that is up.
	datapath, chassis uint64
	// egressAs is the port itself, or the distributed one that it stands for.
	peer, egressAs     uint64
	stations, security []ether.Station
	// proxied are the addresses for which the router behind it answers.
	proxied []netip.Prefix
	labels  map[string]string
}

type datapath struct {
	id   ovsdb.UUID
	name string
	// scopes are those whose flows it runs: its own, and its groups'.
	scopes     []int
	ports      []*port
	responders []responder
	isPhysical bool
}

type multicastGroup struct {
	datapath uint64
	members  []uint64
}

type binding struct {
	ip  netip.Addr
	mac ether.MAC
}

type responder struct {
	trace.Responder
	chassis uint64
}

type flow struct {
	row             sb.LogicalFlow
	match, actions  string
	priority, scope int
}

func (f *flow) effect() lflow.Effect { return lflow.EffectOf(f.actions) }

func (f *flow) stage() string { return f.row.ExternalIDs().Get("stage-name") }

func newTopology(s *Space, n Network, h *hosts) *topology {
	t := &topology{network: n, tracer: trace.NewNetwork(n.North, n.South), datapaths: []*datapath{{}}, causeList: newCauseList()}
	t.hosts = h
	t.namesakes = map[string]int{}
	numbers := t.readFlows()
	t.readPorts(s, numbers)
	t.readGroups(s, numbers)
	t.readNorth(s)
	return t
}

func (t *topology) port(number uint64) *port {
	if number >= uint64(len(t.portList)) {
		return nil
	}
	return t.portList[number]
}

// readFlows returns the datapaths' numbers, which are those of their own scopes too.
func (t *topology) readFlows() map[ovsdb.UUID]int {
	south := t.network.South
	numbers := map[ovsdb.UUID]int{}
	for d := range sb.DatapathBindingTable.All(south) {
		numbers[d.UUID()] = len(t.datapaths)
		name := cmp.Or(d.ExternalIDs().Get("name2"), d.ExternalIDs().Get("name"))
		t.datapaths = append(t.datapaths, &datapath{id: d.UUID(), name: name, scopes: []int{len(t.datapaths)}})
	}
	for g := range sb.LogicalDPGroupTable.All(south) {
		numbers[g.UUID()] = len(numbers) + 1
		for id := range g.Datapaths().All() {
			d := t.datapaths[numbers[id]]
			d.scopes = append(d.scopes, numbers[g.UUID()])
		}
	}
	t.tables = map[lflow.Place][]*flow{}
	for row := range sb.LogicalFlowTable.All(south) {
		scope, isOwn := row.LogicalDatapath()
		if !isOwn {
			scope, _ = row.LogicalDPGroup()
		}
		at := lflow.Place{Pipeline: lflow.Ingress, Table: int(row.TableID())}
		if row.Pipeline() == lflow.Egress.String() {
			at.Pipeline = lflow.Egress
		}
		f := &flow{row: row, match: row.Match(), actions: row.Actions(), priority: int(row.Priority()), scope: numbers[scope]}
		t.tables[at] = append(t.tables[at], f)
	}
	for _, flows := range t.tables {
		slices.SortStableFunc(flows, func(a, b *flow) int { return cmp.Compare(b.priority, a.priority) })
	}
	return numbers
}

func (t *topology) readPorts(s *Space, datapaths map[ovsdb.UUID]int) {
	var instances map[string]string
	if t.network.North != nil {
		instances = layout.InstancesOf(t.network.North)
	}
	for row := range trace.Bindings(t.network.North, t.network.South) {
		t.sorted = append(t.sorted, &port{row: row, End: endOf(row, instances), datapath: uint64(datapaths[row.Datapath()])})
	}
	slices.SortFunc(t.sorted, func(a, b *port) int { return cmp.Compare(a.Port, b.Port) })
	for _, p := range t.sorted {
		p.number = s.ports.of(p.Port)
		if p.Kind == KindPort {
			t.namesakes[p.String()]++
		}
	}
	t.portList = make([]*port, len(s.ports.names)+1)
	for _, p := range t.sorted {
		t.portList[p.number] = p
		d := t.datapaths[p.datapath]
		d.ports = append(d.ports, p)
		p.Switch = d.name
		p.chassis = t.chassis.of(t.holderOf(p.row))
		p.peer = s.ports.numbers[p.row.Options().Get("peer")]
		p.egressAs = cmp.Or(s.ports.numbers[p.row.Options().Get("distributed-port")], p.number)
		p.kind = t.kindOf(p)
		d.isPhysical = d.isPhysical || p.kind == localnetPort
		p.stations = stationsOf(p.row.MAC().Slice())
		p.security = stationsOf(p.row.PortSecurity().Slice())
		for _, station := range p.stations {
			for _, ip := range station.IPs {
				p.Addresses = append(p.Addresses, ip.Addr())
			}
		}
		if p.kind == hostPort {
			p.Addresses = append(p.Addresses, t.hosts.addresses[p.Name]...)
		}
	}
}

func stationsOf(texts []string) (list []ether.Station) {
	for _, text := range texts {
		if station, _ := ether.ParseStation(text); !station.MAC.IsZero() {
			list = append(list, station)
		}
	}
	return list
}

// endOf takes a further interface for its Pod, and Neutron's project for a namespace.
func endOf(row sb.PortBinding, instances map[string]string) End {
	ids, name := row.ExternalIDs(), row.LogicalPort()
	e := End{Kind: KindPort, Namespace: ids.Get("neutron:project_id"), Port: name}
	e.Name = cmp.Or(ids.Get("neutron:port_name"), instances[name], name)
	words := strings.Split(ids.Get(objects.OwnerKey), "/")
	switch kind := objects.Kind(words[0]); {
	case len(words) == 2:
		e.Kind, e.Name = kind, words[1]
	case len(words) > 2 && kind == objects.KindInterface:
		e.Kind, e.Namespace, e.Name = objects.KindPod, words[1], words[2]
	case len(words) > 2:
		e.Kind, e.Namespace, e.Name = kind, words[1], words[2]
	}
	return e
}

func (t *topology) holderOf(row sb.PortBinding) string {
	id, _ := row.Chassis()
	holder := sb.Chassis{Row: t.network.South.Row(sb.ChassisTable.Table.Name, id)}.Name()
	requested, _, _ := strings.Cut(row.Options().Get("requested-chassis"), ",")
	return cmp.Or(holder, requested, row.Options().Get("l3gateway-chassis"), "\x00"+row.LogicalPort())
}

func (t *topology) kindOf(p *port) portKind {
	switch p.row.Type() {
	case "patch":
		return patchPort
	case "l3gateway", "chassisredirect":
		return gatewayPort
	case "localnet", "l2gateway", "vtep":
		return localnetPort
	case "localport":
		return localPort
	case "virtual":
		return virtualPort
	case "remote":
		return remotePort
	}
	if p.Kind == objects.KindNode && t.hosts != nil {
		return hostPort
	}
	return workloadPort
}

// groupName leaves out the key with which each datapath's row begins.
func groupName(g sb.PortGroup) string {
	_, name, _ := strings.Cut(g.Name(), "_")
	return name
}

func (t *topology) readGroups(s *Space, datapaths map[ovsdb.UUID]int) {
	south := t.network.South
	t.portGroups = map[string][]uint64{}
	for g := range sb.PortGroupTable.All(south) {
		name := groupName(g)
		for member := range g.Ports().All() {
			if p := t.port(s.ports.numbers[member]); p != nil {
				t.portGroups[name] = append(t.portGroups[name], p.number)
				p.Groups = append(p.Groups, name)
			}
		}
	}
	t.addressSets = map[string]sb.AddressSet{}
	for row := range sb.AddressSetTable.All(south) {
		t.addressSets[row.Name()] = row
	}
	t.multicastGroups = map[uint64][]multicastGroup{}
	for row := range sb.MulticastGroupTable.All(south) {
		g := multicastGroup{datapath: uint64(datapaths[row.Datapath()])}
		for id := range row.Ports().All() {
			g.members = append(g.members, s.ports.of(sb.PortBinding{Row: south.Row(sb.PortBindingTable.Name, id)}.LogicalPort()))
		}
		name := s.ports.of(row.Name())
		t.multicastGroups[name] = append(t.multicastGroups[name], g)
	}
	t.readBindings(s)
}

func (t *topology) readBindings(s *Space) {
	type key struct {
		port uint64
		ip   netip.Addr
	}
	isBound := map[key]bool{}
	t.bindings = map[uint64][]binding{}
	for _, table := range []string{sb.StaticMACBindingTable.Name, sb.MACBindingTable.Name} {
		for row := range t.network.South.Rows(table) {
			b := sb.MACBinding{Row: row}
			ip, err := netip.ParseAddr(b.IP())
			mac, _ := ether.ParseMAC(b.MAC())
			k := key{s.ports.of(b.LogicalPort()), ip}
			if err == nil && !isBound[k] {
				isBound[k] = true
				t.bindings[k.port] = append(t.bindings[k.port], binding{ip, mac})
			}
		}
	}
}

func (t *topology) readNorth(s *Space) {
	north := t.network.North
	if north == nil {
		return
	}
	for row := range nb.LogicalSwitchPortTable.All(north) {
		for _, text := range ether.SplitList(row.Options().Get("arp_proxy")) {
			network, err := ether.ParseIP(text)
			if p := t.port(s.ports.numbers[row.Name()]); p != nil && err == nil {
				p.proxied = append(p.proxied, network)
			}
		}
	}
	for row := range nb.LoadBalancerTable.All(north) {
		for text := range row.VIPs().All() {
			if vip, err := ether.ParseEndpoint(text); err == nil {
				t.vips = append(t.vips, single(vip.Addr()))
			}
		}
	}
}

func (w *walk) respondersOn(number uint64) []responder {
	d := w.datapaths[number]
	if d.responders != nil {
		return d.responders
	}
	for _, found := range w.tracer.Responders(d.id) {
		r := responder{Responder: found}
		if resident := w.port(w.ports.numbers[found.Resident]); resident != nil {
			r.chassis = resident.chassis
		}
		d.responders = append(d.responders, r)
	}
	return d.responders
}
