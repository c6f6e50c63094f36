package recorder

import (
	"cmp"
	"net/netip"
	"strings"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/agent/observe"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// balancerOn returns a load balancer, and whether a datapath has it.
func (d *directory) balancerOn(datapath, id ovsdb.UUID) (row sb.LoadBalancer, isApplied bool) {
	isInGroup := func(id ovsdb.UUID, _ bool) bool {
		return sb.LogicalDPGroup{Row: d.row(sb.LogicalDPGroupTable.Table.Name, id)}.Datapaths().Has(datapath)
	}
	row = sb.LoadBalancer{Row: d.row(sb.LoadBalancerTable.Table.Name, id)}
	return row, isInGroup(row.LSDatapathGroup()) || isInGroup(row.LRDatapathGroup())
}

func protocolOf(row sb.LoadBalancer) string {
	own, _ := row.Protocol()
	return cmp.Or(own, "tcp")
}

func ownerOf(row sb.LoadBalancer, address netip.Addr) party {
	key, isOwned := ownerIn(row.ExternalIDs())
	if !isOwned {
		key = objects.Key{Kind: observe.KindBalancer, Name: health.Clip(row.Name(), longestName)}
	}
	return party{kind: string(key.Kind), namespace: key.Namespace, name: key.Name, address: address}
}

// service names the load balancer that has an address on a datapath.
func (d *directory) service(datapath ovsdb.UUID, protocol string, vip netip.AddrPort) party {
	for _, at := range []netip.AddrPort{vip, netip.AddrPortFrom(vip.Addr(), 0)} {
		for _, entry := range d.balancers.Peek(at) {
			row, isApplied := d.balancerOn(datapath, entry.Left)
			if isApplied && (at.Port() == 0 || protocolOf(row) == protocol) {
				return ownerOf(row, vip.Addr())
			}
		}
	}
	return party{address: vip.Addr()}
}

// balancing is service for a packet that a load balancer is known to have taken. A node port's has no entry for each host's address.
func (d *directory) balancing(datapath ovsdb.UUID, protocol string, vip netip.AddrPort) party {
	found := d.service(datapath, protocol, vip)
	if found.name != "" {
		return found
	}
	for _, entry := range d.byPort.Peek(vip.Port()) {
		row, isApplied := d.balancerOn(datapath, entry.Left)
		if isApplied && protocolOf(row) == protocol && ovsdb.IsTrue(row.Options().Get(balance.AtHostsOption)) {
			return ownerOf(row, vip.Addr())
		}
	}
	return found
}

// IsForClusterAddresses tells those of a Service's load balancers. The controller marks the others with a plus.
func IsForClusterAddresses(row sb.LoadBalancer) bool {
	key, _ := ownerIn(row.ExternalIDs())
	return key.Kind == objects.KindService && !strings.Contains(row.Name(), "+")
}

// lacking names the Service whose cluster address has no such port. In the default Vpc, the host rejects that.
func (d *directory) lacking(datapath ovsdb.UUID, protocol string, vip netip.AddrPort) (owner party, lacks bool) {
	for _, entry := range d.byAddress.Peek(vip.Addr()) {
		row, isApplied := d.balancerOn(datapath, entry.Left)
		if !isApplied || !IsForClusterAddresses(row) {
			continue
		}
		if protocolOf(row) == protocol && entry.Right == vip.String() {
			return party{}, false
		}
		owner = ownerOf(row, vip.Addr())
	}
	if owner.name == "" {
		return party{}, false
	}
	_, lacks = d.around(datapath).byName[objects.DefaultVpc]
	return owner, lacks
}
