package objects

import (
	"errors"
	"net/netip"
)

// The annotations by which kiln's hosts and those outside OVN find each other.
const (
	// AnnotationHybridSubnet has the networks of the Pods on a Node that does not run kiln.
	AnnotationHybridSubnet = "k8s.ovn.org/hybrid-overlay-node-subnet"
	// AnnotationHybridMAC and AnnotationHybridIP are where a Node takes packets out of the tunnel.
	AnnotationHybridMAC = "k8s.ovn.org/hybrid-overlay-distributed-router-gateway-mac"
	AnnotationHybridIP  = "k8s.ovn.org/hybrid-overlay-distributed-router-gateway-ip"
)

// NodeStatus is what the controller reports about a Node.
type NodeStatus struct {
	Report `json:",embed"`
	// HybridNetworks are those of AnnotationHybridSubnet, once they are accepted.
	HybridNetworks []netip.Prefix `json:"hybridNetworks,omitempty"`
	Zone           Zone           `json:"zone,omitzero"`
}

// CheckHybrid returns what a Node outside OVN lacks for a tunnel.
func (n *Node) CheckHybrid() error {
	switch mac := n.MAC(AnnotationHybridMAC); {
	case len(n.Addresses()) == 0:
		return errors.New("it has no InternalIP to tunnel to")
	case mac.IsZero() || mac.IsMulticast():
		return errors.New("it has no MAC in " + AnnotationHybridMAC)
	}
	return nil
}
