package objects

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const KindService Kind = "Service"

var _ = define(Descriptor[*Service]{
	Kind: KindService, Versions: v1, Plural: "services", Namespaced: true,
	Declarable: true, IsReadByNodes: true, Concerns: AllHosts, Verbs: []string{"get", "patch"},
	New: func() *Service { return new(Service) },
	Columns: []Column[*Service]{
		{"NAMESPACE", func(o *Service) string { return o.Namespace }},
		{"NAME", func(o *Service) string { return o.Name }},
		{"CLUSTER-IP", func(o *Service) string { return JoinAddrs(o.IPs()) }},
		{"EXTERNAL-IP", (*Service).externalCell},
		{"PORTS", (*Service).portsCell},
		sourceColumn[*Service](),
		statusColumn[*Service](),
	},
})

// Service is addresses that lead to some Pods.
type Service struct {
	Meta   `json:"metadata"`
	Spec   ServiceSpec   `json:"spec"`
	Status ServiceStatus `json:"status,omitzero"`
	// IsLeft is not stored: see LeftToAnother.
	IsLeft bool `json:"-"`
}

// ServiceSpec is as in Kubernetes.
type ServiceSpec struct {
	Type                     string            `json:"type,omitempty"`
	Selector                 map[string]string `json:"selector,omitempty"`
	Ports                    []ServicePort     `json:"ports,omitempty"`
	ClusterIP                string            `json:"clusterIP,omitempty"`
	ClusterIPs               []string          `json:"clusterIPs,omitempty"`
	IPFamilies               []string          `json:"ipFamilies,omitempty"`
	IPFamilyPolicy           string            `json:"ipFamilyPolicy,omitempty"`
	ExternalIPs              []string          `json:"externalIPs,omitempty"`
	LoadBalancerIP           string            `json:"loadBalancerIP,omitempty"`
	LoadBalancerClass        string            `json:"loadBalancerClass,omitempty"`
	LoadBalancerSourceRanges []string          `json:"loadBalancerSourceRanges,omitempty"`
	ExternalTrafficPolicy    string            `json:"externalTrafficPolicy,omitempty"`
	InternalTrafficPolicy    string            `json:"internalTrafficPolicy,omitempty"`
	TrafficDistribution      string            `json:"trafficDistribution,omitempty"`
	HealthCheckNodePort      uint16            `json:"healthCheckNodePort,omitzero"`
	SessionAffinity          string            `json:"sessionAffinity,omitempty"`
	SessionAffinityConfig    struct {
		ClientIP struct {
			TimeoutSeconds int `json:"timeoutSeconds,omitzero"`
		} `json:"clientIP,omitzero"`
	} `json:"sessionAffinityConfig,omitzero"`
	Other Fields `json:",embed"`
}

// ServicePort is one port of a Service.
type ServicePort struct {
	Name        string   `json:"name,omitempty"`
	Protocol    Protocol `json:"protocol,omitempty"`
	AppProtocol string   `json:"appProtocol,omitempty"`
	Port        uint16   `json:"port"`
	TargetPort  PortRef  `json:"targetPort,omitzero"`
	NodePort    uint16   `json:"nodePort,omitzero"`
}

// ServiceStatus is what is reported about a Service.
type ServiceStatus struct {
	Conditions Conditions `json:"conditions,omitempty"`
	// InForce is not kept in Kubernetes, where the Service's tenant could write it.
	InForce *ServiceSpec `json:"inForce,omitzero"`
	// Vpc is the one in which it serves, if it does.
	Vpc string `json:"vpc,omitempty"`
	// ClusterIPs are those in force, where the controller gives them out.
	ClusterIPs []netip.Addr `json:"clusterIPs,omitempty"`
	// LoadBalancer has the addresses from pools. In Kubernetes those are in the Service's own status instead.
	LoadBalancer BalancerStatus `json:"loadBalancer,omitzero"`
}

func (ServiceStatus) isStatus() {}

// Key implements Object.
func (s *Service) Key() Key { return Key{KindService, s.Namespace, s.Name} }

// MarshalJSON implements Object.
func (s *Service) MarshalJSON() ([]byte, error) {
	type plain Service
	return marshalObject(KindService, (*plain)(s))
}

// IsVirtual is false for a Service that is only a name in DNS, or that is another proxy's.
func (s *Service) IsVirtual() bool {
	return !s.isLeftAlone() && !slices.Contains(s.Spec.givenIPs(), "None")
}

func (s ServiceSpec) givenIPs() []string {
	if len(s.ClusterIPs) > 0 {
		return s.ClusterIPs
	}
	return splitList(s.ClusterIP)
}

// GivenIPs returns the cluster addresses that the spec has.
func (s *Service) GivenIPs() []netip.Addr { return validAddrs(s.Spec.givenIPs()) }

// IPs returns the cluster addresses that are in force.
func (s *Service) IPs() []netip.Addr {
	if ips := s.GivenIPs(); len(ips) > 0 {
		return ips
	}
	return s.Status.ClusterIPs
}

// ExternalIPs returns the addresses of the spec, and then those of a load balancer.
func (s *Service) ExternalIPs() (given, balanced []netip.Addr) {
	return validAddrs(s.Spec.ExternalIPs), append(validAddrs(s.List(AnnotationAddresses)), s.Status.LoadBalancer.IPs()...)
}

// SourceRanges returns who may use the load balancer's addresses. With none, all may.
func (s *Service) SourceRanges() (ranges []netip.Prefix) {
	for _, text := range s.sourceRangeTexts() {
		prefix, _ := parsePrefix(text)
		ranges = append(ranges, prefix)
	}
	return ranges
}

// sourceRangeTexts takes the older annotation too, and blanks around a network, as Kubernetes does.
func (s *Service) sourceRangeTexts() []string {
	fromSpec := strings.Join(s.Spec.LoadBalancerSourceRanges, ",")
	return splitList(cmp.Or(fromSpec, s.Annotations["service.beta.kubernetes.io/load-balancer-source-ranges"]))
}

// AffinitySeconds is zero without session affinity.
func (s *Service) AffinitySeconds() int {
	const threeHours = 10800
	if s.Spec.SessionAffinity != "ClientIP" {
		return 0
	}
	return cmp.Or(s.Spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, threeHours)
}

func validAddrs(texts []string) (addrs []netip.Addr) {
	for _, text := range texts {
		if addr, err := parseAddr(text); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// Validate implements Object.
func (s *Service) Validate() []FieldError {
	var errs fieldErrors
	errs.addMeta(&s.Meta)
	errs.addChoice("spec.type", s.Spec.Type, "", "ClusterIP", "NodePort", "LoadBalancer", "ExternalName")
	errs.addChoice("spec.sessionAffinity", s.Spec.SessionAffinity, "", "None", "ClientIP")
	errs.addChoice("spec.externalTrafficPolicy", s.Spec.ExternalTrafficPolicy, "", "Cluster", "Local")
	errs.addChoice("spec.internalTrafficPolicy", s.Spec.InternalTrafficPolicy, "", "Cluster", "Local")
	const day = 86400
	if seconds := s.AffinitySeconds(); seconds < 0 || seconds > day {
		errs.add("spec.sessionAffinityConfig.clientIP.timeoutSeconds", fmt.Errorf("expected 1 to %d, not %d", day, seconds))
	}
	for _, text := range s.Spec.givenIPs() {
		if _, err := parseAddr(text); text != "None" {
			errs.add("spec.clusterIP", err)
		}
	}
	for i, text := range s.Spec.ExternalIPs {
		_, err := parseAddr(text)
		errs.add(fmt.Sprintf("spec.externalIPs[%d]", i), err)
	}
	errs.addNetworks("spec.loadBalancerSourceRanges", s.sourceRangeTexts())
	s.checkSize(&errs)
	s.checkPorts(&errs)
	return errs
}

func (s *Service) checkSize(errs *fieldErrors) {
	const mostExternalIPs, mostPorts, mostRanges, mostPairs = 256, 2000, 2000, 10_000
	ranges := len(s.sourceRangeTexts())
	balanced := len(s.List(AnnotationAddresses))
	errs.addLimit("spec.ports", len(s.Spec.Ports), mostPorts)
	errs.addLimit("spec.externalIPs", len(s.Spec.ExternalIPs), mostExternalIPs)
	errs.addLimit("spec.loadBalancerSourceRanges", ranges, mostRanges)
	if max(1, len(s.Spec.ExternalIPs)+balanced)*len(s.Spec.Ports) > mostPairs {
		errs.add("spec.ports", fmt.Errorf("times its external addresses, there are more than the limit of %d", mostPairs))
	}
	if balanced*ranges > mostPairs {
		errs.add("spec.loadBalancerSourceRanges",
			fmt.Errorf("times its balancer's addresses, there are more than the limit of %d", mostPairs))
	}
}

func (s *Service) checkPorts(errs *fieldErrors) {
	isForOutside := s.Spec.Type == "NodePort" || s.Spec.Type == "LoadBalancer"
	if isForOutside && slices.Contains(s.Spec.givenIPs(), "None") {
		errs.add("spec.clusterIP", fmt.Errorf("cannot be None with the type %s", s.Spec.Type))
	}
	if isForOutside && len(s.Spec.Ports) == 0 {
		errs.add("spec.ports", fmt.Errorf("is required with the type %s", s.Spec.Type))
	}
	type number struct {
		protocol Protocol
		port     uint16
	}
	names, ports, nodePorts := map[string]bool{}, map[number]bool{}, map[number]bool{}
	for i, p := range s.Spec.Ports {
		place := fmt.Sprintf("spec.ports[%d]", i)
		port := number{p.Protocol.OrTCP(), p.Port}
		nodePort := number{p.Protocol.OrTCP(), p.NodePort}
		errs.addProtocol(place+".protocol", p.Protocol)
		switch {
		case p.Port == 0:
			errs.add(place+".port", errors.New("is required"))
		case ports[port]:
			errs.add(place+".port", fmt.Errorf("%d/%s is there twice", p.Port, port.protocol))
		}
		switch {
		case p.NodePort == 0 && s.Spec.Type == "NodePort":
			errs.add(place+".nodePort", errors.New("is required, as kiln does not choose one"))
		case p.NodePort == 0:
		case !isForOutside:
			errs.add(place+".nodePort", errors.New("needs the type NodePort or LoadBalancer"))
		case nodePorts[nodePort]:
			errs.add(place+".nodePort", fmt.Errorf("%d/%s is there twice", p.NodePort, port.protocol))
		}
		if names[p.Name] {
			errs.add(place+".name", errors.New("must differ from the other ports'"))
		}
		names[p.Name], ports[port], nodePorts[nodePort] = true, true, true
	}
}

// OtherFields returns the fields that are not misspelt if found in Other.
func (ServiceSpec) OtherFields() map[string]OtherField {
	flag := OtherField{Type: BoolField, IsOthers: true}
	return map[string]OtherField{
		"externalName": {IsOthers: true}, "allocateLoadBalancerNodePorts": flag, "publishNotReadyAddresses": flag,
	}
}

// Unsupported implements Object.
func (s *Service) Unsupported() []Unsupported {
	found := s.Spec.Other.unsupported("spec", s.Spec.OtherFields())
	// A newer Kubernetes may have more of these, and they are only preferences.
	if !slices.Contains([]string{"", "PreferClose", "PreferSameZone", "PreferSameNode"}, s.Spec.TrafficDistribution) {
		found = append(found, Unsupported{Field: "spec.trafficDistribution"})
	}
	return append(found, unsupportedAnnotations(s.Annotations, serviceAnnotations...)...)
}

// Recorded implements Revertible.
func (s *Service) Recorded() Object {
	if s.Status.InForce == nil {
		return nil
	}
	return s.WithSpecOf(&Service{Spec: *s.Status.InForce})
}

// WithSpecOf implements Revertible.
func (s *Service) WithSpecOf(other Object) Object {
	copied := *s
	copied.Spec = other.(*Service).Spec
	return &copied
}

func (s *Service) externalCell() string {
	given, balanced := s.ExternalIPs()
	return JoinAddrs(slices.Concat(balanced, given))
}

func (s *Service) portsCell() string {
	return joinBy(s.Spec.Ports, func(p ServicePort) string { return fmt.Sprint(p.Port, "/", p.Protocol.OrTCP()) })
}

// Report returns the conditions.
func (s *Service) Report() Report { return Report{Conditions: s.Status.Conditions} }

func (s *Service) misspelt() []FieldError { return s.Spec.Other.Check("spec", s.Spec.OtherFields()) }
