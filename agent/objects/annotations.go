package objects

import (
	"fmt"
	"net/netip"
	"strings"

	"kiln/datapath/ether"
)

// Annotations that ask for something until AnnotationAllocated is set, and
// hold the result from then on.
const (
	AnnotationSubnet     = "ovn.kubernetes.io/logical_switch"
	AnnotationIPAddress  = "ovn.kubernetes.io/ip_address"
	AnnotationMACAddress = "ovn.kubernetes.io/mac_address"
)

const annotationPrefix = "ovn.kubernetes.io/"

// Annotations that operators write.
const (
	// AnnotationTrusted, if "true" on a Namespace, lifts the limits on its Services' addresses and on AnnotationBGP.
	AnnotationTrusted = "kiln/trusted"
	// AnnotationNamespaces, on an OvnEip, lists those whose Pods may ask for it.
	AnnotationNamespaces = "kiln/namespaces"
	// AnnotationGatewayMAC, on a Subnet, replaces the MAC that follows from its name.
	AnnotationGatewayMAC = "kiln/gateway-mac"
	// AnnotationPortSecurity, if "false" on a Subnet, lets its Pods send from any address, unless they have it "true".
	AnnotationPortSecurity = annotationPrefix + "port_security"
	// AnnotationSecurityGroups lists the SecurityGroups of an interface.
	AnnotationSecurityGroups = annotationPrefix + "security_groups"
	AnnotationIPPool         = annotationPrefix + "ip_pool"
	AnnotationIPFamily       = annotationPrefix + "ip_family"
	AnnotationRoutes         = annotationPrefix + "routes"
	AnnotationDefaultRoute   = annotationPrefix + "default_route"
	AnnotationServiceVpc     = annotationPrefix + "vpc"
	AnnotationEnableLog      = annotationPrefix + "enable_log"
	AnnotationLogActions     = annotationPrefix + "log_acl_actions"
	AnnotationACLLogging     = "k8s.ovn.org/acl-logging"
	AnnotationMulticast      = "k8s.ovn.org/multicast-enabled"
	AnnotationBGP            = annotationPrefix + "bgp"
)

// More annotations that a Pod's author writes.
const (
	// AnnotationVip names a Vip whose addresses it takes as its own.
	AnnotationVip = annotationPrefix + "vip"
	// AnnotationHeldVips lists Vips, and AnnotationPortVips addresses among its Subnet's vips, that it may hold beside its own.
	AnnotationHeldVips = annotationPrefix + "aaps"
	AnnotationPortVips = annotationPrefix + "port_vips"
	// AnnotationFloating and AnnotationSource are addresses of OvnEips.
	AnnotationFloating     = annotationPrefix + "eip"
	AnnotationSource       = annotationPrefix + "snat"
	AnnotationNorthGateway = annotationPrefix + "north_gateway"
	AnnotationBridges      = annotationPrefix + "layer2_forward"
	AnnotationDHCPv4       = annotationPrefix + "dhcp-v4-options"
	AnnotationDHCPv6       = annotationPrefix + "dhcp-v6-options"
	AnnotationActivation   = annotationPrefix + "activation_strategy"
)

// Annotations that a store makes up, from parts of an object that kiln does not keep.
const (
	// AnnotationAddresses lists a Node's own addresses, those that a Pod runs with, or those of a Service's load balancer.
	AnnotationAddresses = "kiln/addresses"
	// AnnotationExternalAddresses lists those of a Node that Kubernetes calls ExternalIP.
	AnnotationExternalAddresses = "kiln/external-addresses"
	// AnnotationHostPorts is what Pod.HostPorts returns.
	AnnotationHostPorts = "kiln/host-ports"
	// AnnotationStatefulSet names the owner of a Pod.
	AnnotationStatefulSet = "kiln/stateful-set"
	// AnnotationCordoned is "true" on a Node that Kubernetes drains.
	AnnotationCordoned = "kiln/cordoned"
	// AnnotationLeaving is "true" on a Node that the cluster autoscaler is about to delete.
	AnnotationLeaving = "kiln/leaving"
	// AnnotationNetworkUnavailable is "true" on a Node with the condition of that name. A patch that removes it clears that.
	AnnotationNetworkUnavailable = "kiln/network-unavailable"
)

// The controller tells some Nodes which gateways to watch, and each answers which of
// those, and whether itself, cannot lead out.
const (
	AnnotationWatch  = "kiln/watch"
	AnnotationSilent = "kiln/silent"
	// AnnotationDrained is "true" on a Node that is to lead out only if no other can.
	AnnotationDrained = "kiln/drained"
	// AgentSuffix after a Node's name, in either list, means that its kiln must answer, and not only its kernel.
	AgentSuffix = "/agent"
)

// The controller tells the Nodes which wild Domains it follows, and each answers with the names under those that its Pods have asked for.
// In that list, "NAMESPACE:" comes before each namespace's.
const (
	AnnotationWildcards = "kiln/wildcards"
	AnnotationNames     = "kiln/names"
)

// Annotations that the controller writes.
const (
	AnnotationAllocated = "ovn.kubernetes.io/allocated"
	AnnotationCIDR      = "ovn.kubernetes.io/cidr"
	AnnotationGateway   = "ovn.kubernetes.io/gateway"
	AnnotationVpc       = "ovn.kubernetes.io/logical_router" // Pods only
	AnnotationRouted    = "ovn.kubernetes.io/routed"         // Pods only
	AnnotationPortName  = "ovn.kubernetes.io/port_name"      // Nodes only
)

// Annotations that the node role writes.
const (
	// AnnotationChassis is a Node's name in the Southbound database.
	AnnotationChassis = "ovn.kubernetes.io/chassis"
	// AnnotationNetwork and the rest identify the CNI attachment that made a Pod.
	AnnotationNetwork     = "kiln/network"
	AnnotationContainerID = "kiln/container-id"
	AnnotationInterface   = "kiln/interface"
	// AnnotationProvider marks a Pod that stands for a further interface, and AnnotationAddressesOnly one whose interface another plugin
	// makes.
	AnnotationProvider      = "kiln/provider"
	AnnotationAddressesOnly = "kiln/addresses-only"
	// AnnotationNetworks and AnnotationProviders are what Node.Networks and Node.Providers return.
	AnnotationNetworks  = "kiln/networks"
	AnnotationProviders = "kiln/providers"
	// AnnotationServes is a host's answer to AnnotationNetworkUnavailable: "true" while it can take Pods.
	AnnotationServes = "kiln/serves"
	// AnnotationReserved lists the addresses and ports that the host lets no Service have.
	AnnotationReserved = "kiln/reserved"
	// AnnotationListens lists the TCP ports below 1024 at which a host's own programs listen.
	AnnotationListens = "kiln/listens"
	// AnnotationKeepsClients is "true" on a Node whose northd leads answers back to the host by which a client came.
	AnnotationKeepsClients = "kiln/keeps-clients"
)

// Port is the place in the network of a Pod or Node.
type Port struct {
	Subnet string
	MAC    ether.MAC
	// Addresses has an entry for each IP family, IPv4 first.
	Addresses []Address
}

// Address is one IP address of a Port.
type Address struct {
	// IP is the address with the length of its Subnet's prefix.
	IP      netip.Prefix
	Gateway netip.Addr
}

// Annotations returns the annotations that record the port.
func (p Port) Annotations() map[string]string {
	var ips, cidrs, gateways []string
	for _, a := range p.Addresses {
		ips = append(ips, a.IP.Addr().String())
		cidrs = append(cidrs, a.IP.Masked().String())
		gateways = append(gateways, a.Gateway.String())
	}
	return map[string]string{
		AnnotationAllocated:  "true",
		AnnotationSubnet:     p.Subnet,
		AnnotationMACAddress: p.MAC.String(),
		AnnotationIPAddress:  strings.Join(ips, ","),
		AnnotationCIDR:       strings.Join(cidrs, ","),
		AnnotationGateway:    strings.Join(gateways, ","),
	}
}

func parsePort(annotations map[string]string) (Port, bool) {
	if annotations[AnnotationAllocated] != "true" {
		return Port{}, false
	}
	held, err := ParseRequest(annotations)
	if err != nil || held.Subnet == "" || held.MAC.IsZero() {
		return Port{}, false
	}
	layout, errs := Addressing{CIDRBlock: annotations[AnnotationCIDR], Gateway: annotations[AnnotationGateway]}.Layout()
	if len(errs) > 0 {
		return Port{}, false
	}
	port := Port{Subnet: held.Subnet, MAC: held.MAC}
	for _, ip := range held.IPs {
		block, ok := layout.Block(ip)
		if !ok {
			return Port{}, false
		}
		port.Addresses = append(port.Addresses, Address{IP: netip.PrefixFrom(ip, block.CIDR.Bits()), Gateway: block.Gateway})
	}
	return port, len(port.Addresses) > 0
}

// Request is what the annotations of a Pod or Node ask for. What is left
// empty is for the controller to choose.
type Request struct {
	Subnet string
	MAC    ether.MAC
	// IPs has at most one address of each IP family, IPv4 first.
	IPs []netip.Addr
}

// ParseRequest reads the annotations that ask for a Subnet, addresses and a MAC.
func ParseRequest(annotations map[string]string) (Request, error) {
	ips, err := parseAddrs(annotations[AnnotationIPAddress])
	if err != nil {
		return Request{}, fmt.Errorf("%s: %w", AnnotationIPAddress, err)
	}
	request := Request{Subnet: strings.TrimSpace(annotations[AnnotationSubnet]), IPs: ips}
	if text := strings.TrimSpace(annotations[AnnotationMACAddress]); text != "" {
		if request.MAC, err = ether.ParseMAC(text); err != nil {
			return Request{}, fmt.Errorf("%s: %w", AnnotationMACAddress, err)
		}
		if request.MAC.IsZero() || request.MAC.IsMulticast() {
			return Request{}, fmt.Errorf("%s: %s is not a unicast address", AnnotationMACAddress, request.MAC)
		}
	}
	return request, nil
}
