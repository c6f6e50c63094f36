package objects

import (
	"fmt"
	"net/netip"

	"github.com/go-json-experiment/json"
)

// The annotations by which an operator chooses a Node's tunnel endpoints.
const (
	AnnotationTunnelInterface = annotationPrefix + "tunnel_interface"
	AnnotationNodeNetworks    = annotationPrefix + "node_networks"
)

// mostNodeNetworks is small, as a host has a tunnel from each of its endpoints to each of every other host's.
const mostNodeNetworks = 8

// NodeNetworks returns the Node's further tunnel endpoints, by the names that Subnets know them by.
func (n *Node) NodeNetworks() (map[string]netip.Addr, error) {
	text := n.Annotations[AnnotationNodeNetworks]
	if text == "" {
		return nil, nil
	}
	var written map[string]string
	err := json.Unmarshal([]byte(text), &written)
	if err != nil {
		return nil, fmt.Errorf(`%s is not like {"storage": "192.0.2.10"}`, AnnotationNodeNetworks)
	}
	if len(written) > mostNodeNetworks {
		return nil, fmt.Errorf("%s has more than the limit of %d networks", AnnotationNodeNetworks, mostNodeNetworks)
	}
	endpoints := map[string]netip.Addr{}
	for name, address := range written {
		endpoints[name], err = parseAddr(address)
		if err != nil {
			return nil, fmt.Errorf("%s has something other than an IP address", AnnotationNodeNetworks)
		}
	}
	return endpoints, nil
}
