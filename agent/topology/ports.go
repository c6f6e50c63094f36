package topology

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// Port is a switch's port that does not lead to a router.
type Port struct {
	Name      string   `json:"name"`
	Alias     string   `json:"alias,omitempty"`
	Project   string   `json:"project,omitempty"`
	Object    string   `json:"object,omitempty"`
	Type      string   `json:"type,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	Network   string   `json:"network,omitempty"`
	Chassis   string   `json:"chassis,omitempty"`
	Up        bool     `json:"up"`
	// Reserved holds the addresses of a port that only keeps them from others.
	Reserved string `json:"reserved,omitempty"`
	// A virtual port's address may be claimed by any of its Parents, and is with Parent now.
	VirtualIP string   `json:"virtualIP,omitempty"`
	Parents   []string `json:"parents,omitempty"`
	Parent    string   `json:"parent,omitempty"`

	SecurityGroups []string `json:"securityGroups,omitempty"`
}

// reservedKey is where the controller records a port's addresses, in external_ids.
const reservedKey = "kiln-addresses"

// ports is what other rows say of ports.
type ports struct {
	south    *ovsdb.Snapshot
	bindings map[string]sb.PortBinding
	// groups has the security groups of each Logical_Switch_Port.
	groups map[ovsdb.UUID][]string
	// instances has the DNS name of each port's instance in Incus.
	instances map[string]string
}

func newPorts(north, south *ovsdb.Snapshot) ports {
	ps := ports{south: south, bindings: map[string]sb.PortBinding{}, groups: map[ovsdb.UUID][]string{}}
	ps.instances = InstancesOf(north)
	for binding := range sb.PortBindingTable.All(south) {
		ps.bindings[binding.LogicalPort()] = binding
	}
	for group := range nb.PortGroupTable.All(north) {
		name := securityGroupOf(group)
		if name == "" {
			continue
		}
		for id := range group.Ports().All() {
			ps.groups[id] = append(ps.groups[id], name)
		}
	}
	return ps
}

// InstancesOf reads the DNS records, which are the only rows in which Incus names an instance.
func InstancesOf(north *ovsdb.Snapshot) map[string]string {
	instances := map[string]string{}
	for row := range nb.DNSTable.All(north) {
		port := row.ExternalIDs().Get("incus_switch_port")
		for name := range row.Records().All() {
			if port != "" && !strings.HasSuffix(name, ".arpa") {
				instances[port] = name
			}
		}
	}
	return instances
}

// securityGroupOf returns the name of the controller's, the id of Neutron's, and nothing for any other port group.
func securityGroupOf(group nb.PortGroup) string {
	ids := group.ExternalIDs()
	if name, isOurs := strings.CutPrefix(ids.Get(objects.OwnerKey), string(objects.KindSecurityGroup)+"/"); isOurs {
		return name
	}
	return ids.Get("neutron:security_group_id")
}

// holder returns the name of the chassis that has a port, or nothing.
func (ps ports) holder(name string) string {
	id, _ := ps.bindings[name].Chassis()
	return sb.Chassis{Row: ps.south.Row(sb.ChassisTable.Table.Name, id)}.Name()
}

func (ps ports) of(row nb.LogicalSwitchPort) Port {
	p := Port{
		Name: row.Name(), Object: objectOf(row.ExternalIDs()), Type: row.Type(), Addresses: row.Addresses().Slice(),
		Network: row.Options().Get("network_name"), Chassis: ps.holder(row.Name()),
		Alias:          cmp.Or(row.ExternalIDs().Get("neutron:port_name"), ps.instances[row.Name()]),
		Project:        row.ExternalIDs().Get("neutron:project_id"),
		SecurityGroups: slices.Compact(slices.Sorted(slices.Values(ps.groups[row.UUID()]))),
	}
	p.Up, _ = row.Up()
	if dynamic, ok := row.DynamicAddresses(); ok {
		p.Addresses = []string{dynamic}
	}
	if isEnabled, isSet := row.Enabled(); p.Type == "localport" && isSet && !isEnabled {
		p.Reserved = row.ExternalIDs().Get(reservedKey)
	}
	if p.Type == "virtual" {
		p.VirtualIP = row.Options().Get("virtual-ip")
		p.Parents = ether.SplitList(row.Options().Get("virtual-parents"))
		p.Parent, _ = ps.bindings[p.Name].VirtualParent()
	}
	return p
}

func (p Port) label() string {
	object := phrase("(", p.Object, ")")
	if p.Reserved != "" {
		return line("reserved", p.Name, object, p.Reserved)
	}
	addresses := strings.Join(p.Addresses, ", ")
	var parents, state string
	if p.Type == "virtual" {
		addresses = cmp.Or(p.VirtualIP, addresses)
		parents = line("at", cmp.Or(p.Parent, "none"), phrase("of ", strings.Join(p.Parents, ", "), ""))
	}
	if p.Type == "" && !p.Up {
		state = "DOWN"
	}
	return line(cmp.Or(p.Type, "port"), p.Name, object, addresses, parents, phrase("to ", p.Network, ""), phrase("on ", p.Chassis, ""),
		phrase("in security groups ", strings.Join(p.SecurityGroups, ", "), ""), state)
}
