package objects

import (
	"fmt"
	"net/netip"
	"slices"
)

// Earlier releases stored any value in these annotations, so a bad one must not make the Service invalid.
const (
	// AnnotationSwitchVip gives a Service the addresses of Vips.
	AnnotationSwitchVip = annotationPrefix + "switch_lb_vip"
	// These name the Subnet of its load balancer's addresses, and the provider of that.
	AnnotationExternalSubnet   = annotationPrefix + "service_external_ip_from_subnet"
	AnnotationExternalProvider = annotationPrefix + "attachmentprovider"
)

var serviceAnnotations = []string{
	AnnotationServiceVpc, AnnotationBGP, AnnotationHealthCheck, AnnotationSwitchVip, AnnotationExternalSubnet, AnnotationExternalProvider,
}

// isLeftAlone is true for an alias in DNS, and for a Service of another proxy.
func (s *Service) isLeftAlone() bool {
	return s.Spec.Type == "ExternalName" || s.IsAnothers()
}

// AsksForProbes is true for a bad value too.
func (s *Service) AsksForProbes() bool {
	return !slices.Contains([]string{"", "false"}, s.Annotations[AnnotationHealthCheck]) && !s.isLeftAlone()
}

// AsksForVips is true for a bad value too. A Service without a cluster address may ask.
func (s *Service) AsksForVips() bool {
	return s.Annotations[AnnotationSwitchVip] != "" && !s.isLeftAlone()
}

// AsksForSubnet reports whether it says in which Subnet its load balancer's addresses are to be.
func (s *Service) AsksForSubnet() bool {
	return (s.Annotations[AnnotationExternalSubnet] != "" || s.Annotations[AnnotationExternalProvider] != "") && !s.isLeftAlone()
}

// VipAddresses returns those of AnnotationSwitchVip, at most one of each IP family.
func (s *Service) VipAddresses() ([]netip.Addr, error) {
	const longest = 100
	text := s.Annotations[AnnotationSwitchVip]
	if len(text) > longest {
		return nil, fmt.Errorf("it is longer than %d characters", longest)
	}
	ips, err := parseAddrs(text)
	if err == nil && len(ips) == 0 {
		return nil, fmt.Errorf("%q has no address", text)
	}
	return ips, err
}
