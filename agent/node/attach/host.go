package attach

import (
	"cmp"
	"net/netip"
	"strings"

	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/host"
)

// Host is what attaching needs to know of the chassis.
type Host struct {
	Chassis, Bridge string
	Userspace       bool
	TunnelIP        netip.Addr
}

// MTU returns that of the logical network, from that of the tunnel's interface.
func (h Host) MTU() int {
	// Kube-OVN's allowance for Geneve, so that its Pods and kiln's agree.
	const overhead, moreOverIPv6, usual, jumbo = 100, 20, 1500, 9216
	mtu := usual
	if link, ok := host.LinkWith(h.TunnelIP); ok && link.MTU <= jumbo {
		mtu = link.MTU
	}
	if h.TunnelIP.Is6() {
		mtu -= moreOverIPv6
	}
	return mtu - overhead
}

// mtus has an entry for each physical network that the host is on, which is 0 while its bridge is missing.
func (s *Service) mtus(h Host) objects.MTUs {
	mtus, ids := objects.MTUs{}, s.OVS.Host().ExternalIDs
	for _, entry := range ether.SplitList(cmp.Or(ids["ovn-bridge-mappings-"+ids["system-id"]], ids["ovn-bridge-mappings"])) {
		network, bridge, _ := strings.Cut(entry, ":")
		link, _ := host.LinkNamed(bridge)
		mtus[network] = link.MTU
	}
	mtus[objects.Overlay] = h.MTU()
	return mtus
}

// LargestMTU returns that of the workloads that are attached, or that which the next would get if it is larger.
func (s *Service) LargestMTU() int {
	h, _ := s.Host()
	mtu, links := h.MTU(), host.MTUs()
	for _, i := range s.OVS.Interfaces(objects.AnnotationContainerID) {
		if i.ExternalIDs[physicalKey] == "" {
			mtu = max(mtu, links[i.Name])
		}
	}
	return mtu
}

// NamespaceAt returns the namespace of the Pod behind one of the host's interfaces, if it is a Pod's.
func (s *Service) NamespaceAt(link string) (string, bool) {
	plugged, _ := s.OVS.Interface(link)
	path := plugged.ExternalIDs[podKey]
	return objects.KindPod.At(path).Namespace, path != ""
}
