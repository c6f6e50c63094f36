package address

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/ether"
)

// A foreignIP is an IP object that kiln did not make. Its addresses are kept for the port of its name.
type foreignIP struct {
	namespace, subnet string
	mac               ether.MAC
	ips               []netip.Addr
}

// A keptAddress is one of those.
type keptAddress struct {
	subnetAddress
	port string
}

type foreignIPs struct {
	byName    *derive.Table[objects.Key, foreignIP]
	bySubnet  *derive.Index[string, keptAddress, struct{}]
	byAddress *derive.Index[subnetAddress, keptAddress, struct{}]
}

func readForeignIPs(e *derive.Engine, ips *derive.Table[objects.Key, *objects.IP]) (f foreignIPs) {
	kept := derive.NewSet[keptAddress](e, "reserved address")
	f.byName = derive.Map(ips, "foreign IP", func(r *derive.Run, _ objects.Key, ip *objects.IP) (foreignIP, bool) {
		if !ip.IsForeign() {
			return foreignIP{}, false
		}
		mac, _ := ether.ParseMAC(ip.Spec.MACAddress) // without one, its port gets any
		found := foreignIP{namespace: ip.Spec.Namespace, subnet: ip.Spec.Subnet, mac: mac, ips: ip.Addresses()}
		if len(found.ips) == 0 || found.subnet == "" {
			r.Notice("it reserves nothing, as it lacks a Subnet or an address")
		}
		for _, address := range found.ips {
			kept.Add(r, keptAddress{subnetAddress: subnetAddress{subnet: found.subnet, ip: address}, port: ip.Name})
		}
		return found, true
	})
	all := derive.Distinct(kept)
	f.bySubnet = derive.NewIndex(all, func(k keptAddress, _ struct{}) (string, bool) { return k.subnet, true })
	f.byAddress = derive.NewIndex(all, func(k keptAddress, _ struct{}) (subnetAddress, bool) { return k.subnetAddress, true })
	return f
}

// check refuses a port the addresses that are kept for another.
func (f foreignIPs) check(r *derive.Run, port, subnet string, ips []netip.Addr) status.Refusal {
	for _, ip := range ips {
		keepers := f.byAddress.Keys(r, subnetAddress{subnet: subnet, ip: ip})
		isOwn := slices.ContainsFunc(keepers, func(k keptAddress) bool { return k.port == port })
		if len(keepers) > 0 && !isOwn {
			return status.Refuse(objects.ReasonAddressInUse, "%v is reserved by the IP object %s", ip, keepers[0].port)
		}
	}
	return status.Refusal{}
}

// withKept has a workload that asks for no address ask for those which are kept for it, if one of its sources has them.
func (as *Assignments) withKept(r *derive.Run, e *endpoint.Endpoint, p Placement, sources []source) Placement {
	if e.Role != endpoint.Workload || len(p.IPs) > 0 || as.pools.site.IsSplit() {
		return p
	}
	kept, exists := as.pools.foreign.byName.Get(r, objects.KindIP.Named(e.IPName()))
	isOnOffer := slices.ContainsFunc(sources, func(s source) bool { return s.subnet == kept.subnet })
	if !exists || kept.namespace != e.Key.Namespace || !isOnOffer {
		return p
	}
	p.IPs = slices.DeleteFunc(slices.Clone(kept.ips), func(ip netip.Addr) bool { return !p.takes(objects.Block{Gateway: ip}) })
	p.MAC = cmp.Or(p.MAC, kept.mac)
	return p
}
