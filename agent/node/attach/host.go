package attach

import (
	"cmp"
	"net/netip"
	"strings"

	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/host"
	"kiln/datapath/wireguard"
)

// Host is what attaching needs to know of the chassis.
type Host struct {
	Chassis, Bridge string
	Userspace       bool
	TunnelIP        netip.Addr
	IsEncrypted     bool
}

// MTU returns that of the logical network, from that of the tunnel's interface.
func (h Host) MTU() int {
	// Kube-OVN's allowance for Geneve, so that its Pods and kiln's agree.
	const overhead = 100
	return h.lessHeaders(h.linkMTU(), overhead)
}

// UnfragmentedMTU returns the size up to which a workload's packet crosses the wire in one piece. It is at most MTU.
func (h Host) UnfragmentedMTU() int {
	// The inner Ethernet header, Geneve with OVN's option, UDP and IPv4.
	const geneve, leastOfIPv6 = 58, 1280
	if !h.IsEncrypted {
		return h.MTU()
	}
	fitting := h.lessHeaders(wireguard.Fit(h.linkMTU(), h.TunnelIP.Is6()), geneve)
	return min(h.MTU(), max(fitting, leastOfIPv6))
}

func (h Host) linkMTU() int {
	const usual, jumbo = 1500, 9216
	link, ok := host.LinkWith(h.TunnelIP)
	if ok && link.MTU <= jumbo {
		return link.MTU
	}
	return usual
}

// lessHeaders takes the size that those have over IPv4.
func (h Host) lessHeaders(mtu, headers int) int {
	const moreOverIPv6 = 20
	if h.TunnelIP.Is6() {
		headers += moreOverIPv6
	}
	return mtu - headers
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
	if h.IsEncrypted {
		// Their routes allow no more.
		return h.UnfragmentedMTU()
	}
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
