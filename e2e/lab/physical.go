package lab

import "fmt"

// Physical is a network outside OVN, to which some hosts have a bridge.
type Physical struct {
	lab  *Lab
	name string
}

// Physical makes a network, and maps it on each host, which can have only one.
func (l *Lab) Physical(name string, hosts ...*Host) *Physical {
	l.t.Helper()
	network := l.Cable(name, hosts...)
	for _, h := range hosts {
		h.Sysctl("ipv6/conf/eth1/disable_ipv6", "1")
		h.IP("link set eth1 arp off up")
		h.Stock("ovs-vsctl add-br br-ex -- set bridge br-ex datapath_type=%s -- add-port br-ex eth1 -- set open . "+
			"external_ids:ovn-bridge-mappings=%s:br-ex", Datapath(), name)
	}
	return network
}

// Cable makes a network, and gives each host the plain interface eth1 on it.
func (l *Lab) Cable(name string, hosts ...*Host) *Physical {
	l.t.Helper()
	l.fabric.IP("link add name " + name + " up type bridge mcast_snooping 0")
	for _, h := range hosts {
		l.fabric.IP(fmt.Sprintf("link add %s%d up master %[1]s type veth peer name eth1 netns %[3]s", name, h.number, h.Namespace.Name))
		h.IP("link set eth1 up")
	}
	return &Physical{l, name}
}

// Management returns the network on which all hosts have their Address.
func (l *Lab) Management() *Physical { return &Physical{l, "management"} }

// Outsider puts a machine on the network.
func (p *Physical) Outsider(name string, addresses ...string) *Workload {
	p.lab.t.Helper()
	w := p.lab.Workload(name, addresses...)
	w.connect(p.lab.fabric)
	p.lab.fabric.IP("link set dev " + name + " master " + p.name)
	return w
}
