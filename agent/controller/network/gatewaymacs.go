package network

import (
	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/ether"
)

// declareGatewayMACs lets a Subnet keep the MAC of an earlier controller's, which its running Pods have in their caches.
func (sn *Subnets) declareGatewayMACs() {
	sn.gatewayMACs = derive.Map(sn.subnetObjects, "gateway's MAC", func(r *derive.Run, _ string, s *objects.Subnet) (ether.MAC, bool) {
		text := s.Annotations[objects.AnnotationGatewayMAC]
		mac, err := ether.ParseMAC(text)
		isUsable := err == nil && !mac.IsZero() && mac[0]&1 == 0
		if text != "" && !isUsable {
			r.Problem("%s is without effect: %.40q is no unicast MAC", objects.AnnotationGatewayMAC, text)
		}
		return mac, isUsable
	})
}

// GatewayMAC returns that of the router's port on a Subnet.
func (sn *Subnets) GatewayMAC(r *derive.Run, subnet string) ether.MAC {
	mac, isGiven := sn.gatewayMACs.Get(r, subnet)
	if !isGiven {
		return owned.GatewayMAC(subnet)
	}
	return mac
}
