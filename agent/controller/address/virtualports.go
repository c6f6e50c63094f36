package address

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/ovsdb/nb"
)

// A virtualPort is one address that moves between Pods. Its owner is a Vip, or its Subnet.
type virtualPort struct {
	subnetAddress
	owner objects.Key
}

// mostHeld bounds the flows that one Pod's annotations can ask for.
const mostHeld = 64

// findSubnetVips leaves out those that are not the Subnet's to share.
func (v *Vips) findSubnetVips(pools *Pools) {
	shared := derive.NewSet[subnetAddress](v.engine, "Subnet's vip")
	derive.Each(pools.subnets.Layouts, "Subnet's vips", func(r *derive.Run, name string, l *objects.Layout) {
		subject := objects.KindSubnet.Named(name).String()
		ips, err := pools.subnets.Specs.OrZero(r, name).VirtualAddresses()
		if err != nil {
			r.ProblemWith(subject, "spec.vips: %v, so that is left out", err)
		}
		for _, ip := range ips {
			b, _ := l.Block(ip)
			switch at := (subnetAddress{name, ip}); {
			case v.site.IsSplit():
				r.ProblemWith(subject, "spec.vips is without effect: %s", vipsNotInZones.Message)
			case !b.CIDR.Contains(ip) || !b.Hosts().Contains(ip) || ip == b.Gateway || ip == b.Behind:
				r.ProblemWith(subject, "spec.vips: %v is left out, as it is outside cidrBlock, or is its gateway", ip)
			case pools.holders.Has(r, at):
				r.ProblemWith(subject, "spec.vips: %v is left out, as it is in use", ip)
			default:
				shared.Add(r, at)
			}
		}
	})
	v.shared = derive.Distinct(shared)
}

// heldBy returns the addresses that a Pod may announce beside its own, and makes it a parent of their ports.
func (v *Vips) heldBy(r *derive.Run, pod *objects.Pod, subnet string) (ips []netip.Addr) {
	names := pod.List(objects.AnnotationHeldVips)
	listed, err := pod.Addrs(objects.AnnotationPortVips)
	if len(names)+len(listed) > mostHeld {
		r.Problem("it holds no virtual address, as it names more than %d", mostHeld)
		return nil
	}
	if err != nil {
		r.Problem("%s: %.200v", objects.AnnotationPortVips, err)
	}
	hold := func(owner objects.Key, ip netip.Addr) {
		v.parents.Emit(r, virtualPort{subnetAddress{subnet, ip}, owner}, pod.PortName())
		ips = append(ips, ip)
	}
	for _, ip := range listed {
		if v.shared.Has(r, subnetAddress{subnet, ip}) {
			hold(objects.KindSubnet.Named(subnet), ip)
		} else {
			r.Problem("%s: it may not hold %v, which is not among the vips of the Subnet %s", objects.AnnotationPortVips, ip, subnet)
		}
	}
	for _, name := range names {
		key := objects.KindVip.Named(name)
		given, why := v.shareWith(r, pod, subnet, key)
		if why != "" {
			r.Problem("%s: %s", objects.AnnotationHeldVips, why)
			continue
		}
		v.Use(r, key)
		for _, ip := range given {
			hold(key, ip)
		}
	}
	return ips
}

func (v *Vips) shareWith(r *derive.Run, pod *objects.Pod, subnet string, key objects.Key) (ips []netip.Addr, whyNot string) {
	given, refused := v.offerTo(r, pod, key)
	switch {
	case refused.IsRefused():
		return nil, refused.Message
	case v.specs.Must(r, key).Spec.Namespace == "":
		return nil, "the " + key.String() + " names no namespace whose Pods may hold it"
	case given.Subnet != subnet:
		return nil, "the " + key.String() + " is in another Subnet"
	case v.borrowers.Has(r, key):
		return nil, "a Pod has the " + key.String() + " for its own address"
	}
	return given.IPs, ""
}

func (v *Vips) declareVirtualPorts(ports *Ports) {
	parents := derive.Merge(v.parents, func(_ virtualPort, names []string) (string, error) {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ","), nil
	})
	derive.Each(parents, "virtual port", func(r *derive.Run, p virtualPort, names string) {
		t := nb.LogicalSwitchPortTable
		// No other port's name has a slash.
		name := p.subnet + "/" + p.ip.String()
		ports.switches.AddPort(r, p.subnet, name, t.Type.Is("virtual"), owned.ExternalIDs.Is(owned.By(p.owner)),
			t.Addresses.Is(owned.MACOf(name).String()+" "+p.ip.String()),
			t.Options.Is(map[string]string{"virtual-ip": p.ip.String(), "virtual-parents": names}))
	})
}

// IsVirtual reports whether a Vip, or the Subnet itself, has an address for Pods to hold.
func (v *Vips) IsVirtual(r *derive.Run, subnet string, ip netip.Addr) bool {
	at := subnetAddress{subnet, ip}
	return v.byAddress.Has(r, at) || v.shared.Has(r, at)
}
