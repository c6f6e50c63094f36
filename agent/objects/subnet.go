package objects

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const KindSubnet Kind = "Subnet"

var _ = define(Descriptor[*Subnet]{
	Kind: KindSubnet, Group: KubeOVNGroup, Versions: v1, Plural: "subnets",
	Declarable: true, Restricts: true, IsRequired: true, IsEssential: true, IsReadByNodes: true,
	Concerns: ItsOwnHosts, Verbs: []string{"get", "create", "patch"},
	Printed: []PrinterColumn{
		{"Vpc", "string", ".status.inForce.vpc"},
		{"CIDR", "string", ".spec.cidrBlock"},
		{"Private", "boolean", ".spec.private"},
		{"NAT", "boolean", ".spec.natOutgoing"},
		{"Gateway", "string", ".status.activateGateway"},
		{"V4Used", "number", ".status.v4usingIPs"},
		{"V4Available", "number", ".status.v4availableIPs"},
		{"V6Used", "number", ".status.v6usingIPs"},
	},
	New: func() *Subnet { return new(Subnet) },
	Columns: []Column[*Subnet]{
		nameColumn[*Subnet](),
		{"VPC", func(o *Subnet) string { return o.shown().Vpc }},
		{"CIDR", func(o *Subnet) string { return o.shown().CIDRBlock }},
		{"GATEWAY", func(o *Subnet) string { return o.shown().Gateway }},
		{"USED", func(o *Subnet) string { return counts(o.Status.V4UsingIPs, o.Status.V6UsingIPs) }},
		{"AVAILABLE", func(o *Subnet) string { return counts(o.Status.V4AvailableIPs, o.Status.V6AvailableIPs) }},
		sourceColumn[*Subnet](),
		statusColumn[*Subnet](),
	},
})

// The built-in Subnets.
const (
	// DefaultSubnet takes the Pods that nothing places elsewhere.
	DefaultSubnet = "ovn-default"
	// JoinSubnet has a port for each Node.
	JoinSubnet = "join"
)

// AnnotationMixedMTU, with the value true, lets a Subnet's mtu change while its Pods keep another.
const AnnotationMixedMTU = "kiln/mixed-mtu"

// Subnet is a switch that spans all hosts, and the addresses on it.
type Subnet struct {
	Meta   `json:"metadata"`
	Spec   SubnetSpec   `json:"spec"`
	Status SubnetStatus `json:"status,omitzero"`
}

// SubnetSpec is what the operator asks of a Subnet.
type SubnetSpec struct {
	Addressing `json:",embed"`
	// Protocol is accepted, but always follows from CIDRBlock.
	Protocol string `json:"protocol,omitempty"`
	// Default makes this the default Subnet of a Vpc other than the built-in one.
	Default            bool       `json:"default,omitzero"`
	Namespaces         []string   `json:"namespaces,omitempty"`
	NamespaceSelectors []Selector `json:"namespaceSelectors,omitempty"`

	WayOut          `json:",embed"`
	ExternalGateway `json:",embed"`
	RouteTable      string `json:"routeTable,omitempty"`
	// EnableLB holds unless it is false.
	EnableLB *bool `json:"enableLb,omitzero"`
	MTU      int   `json:"mtu,omitzero" range:"0,65535"`

	// EnableExternalLB lets the clients of load balancer addresses in an underlay keep their own.
	EnableExternalLB bool `json:"enableExternalLBAddress,omitzero"`

	// NodeNetwork names the tunnel endpoint of its Pods, among those of each Node's AnnotationNodeNetworks.
	NodeNetwork string `json:"nodeNetwork,omitempty"`
	// DisableGatewayCheck holds unless it is false.
	DisableGatewayCheck *bool `json:"disableGatewayCheck,omitzero"`

	Private        bool     `json:"private,omitzero"`
	AllowSubnets   []string `json:"allowSubnets,omitempty"`
	ACLs           []ACL    `json:"acls,omitempty"`
	AllowEWTraffic bool     `json:"allowEWTraffic,omitzero"`

	// VirtualIPs may be held by any Pod that lists them in AnnotationPortVips.
	VirtualIPs []string `json:"vips,omitempty"`

	DisableInterConnection bool `json:"disableInterConnection,omitzero"`
	EnableMulticast        bool `json:"enableMulticastSnoop,omitzero"`

	EnableDHCP   bool `json:"enableDHCP,omitzero"`
	EnableIPv6RA bool `json:"enableIPv6RA,omitzero"`
	// These are lists of key=value.
	DHCPv4Options string `json:"dhcpV4Options,omitempty"`
	DHCPv6Options string `json:"dhcpV6Options,omitempty"`
	IPv6RAConfigs string `json:"ipv6RAConfigs,omitempty"`

	Other Fields `json:",embed"`
}

// ACL is one of the Northbound's.
type ACL struct {
	Direction string `json:"direction" enum:"from-lport,to-lport"`
	Priority  int64  `json:"priority,omitzero" range:"0,32767"`
	Match     string `json:"match"`
	Action    string `json:"action" enum:"allow,allow-related,allow-stateless,drop,reject,pass"`
}

// Validate returns what is wrong with the ACL, under the path given.
func (a ACL) Validate(place string) []FieldError {
	var errs fieldErrors
	errs.addChoice(place+".direction", a.Direction, "from-lport", "to-lport")
	errs.addChoice(place+".action", a.Action, "allow", "allow-related", "allow-stateless", "drop", "reject", "pass")
	errs.addPriority(place+".priority", a.Priority)
	errs.add(place+".match", checkMatch(a.Match))
	return errs
}

// Allowed returns those of AllowSubnets that are valid.
func (s SubnetSpec) Allowed() []netip.Prefix { return new(fieldErrors).addNetworks("", s.AllowSubnets) }

// ChecksGateway reports whether a new Pod must hear from its gateway.
func (s SubnetSpec) ChecksGateway() bool {
	return s.DisableGatewayCheck != nil && !*s.DisableGatewayCheck
}

// CheckOptions returns why a setting is left out, while the rest is in force.
// Earlier releases stored any value in these fields, so a bad one must not make the Subnet invalid.
func (s SubnetSpec) CheckOptions(l Layout) error {
	_, err := s.Steering(l)
	if s.NodeNetwork != "" && l.Vlan != "" {
		err = cmp.Or(err, errors.New("spec.nodeNetwork is without effect: it does not go with vlan"))
	}
	if s.EnableExternalLB && (l.Vlan == "" || l.Vpc != DefaultVpc || !IsOwnProvider(l.Provider)) {
		err = cmp.Or(err, errors.New("spec.enableExternalLBAddress is without effect: it needs vlan, and the Vpc "+DefaultVpc))
	}
	return cmp.Or(err, s.U2OFeatures.check(l))
}

// KeepsLastHops reports whether its Pods answer to the MAC that a connection came from. With a logical gateway they need not.
func (s SubnetSpec) KeepsLastHops(l Layout) bool {
	return s.EnableExternalLB && l.Vpc == DefaultVpc && IsOwnProvider(l.Provider) && !l.LeadsOutByHosts()
}

// ParseOptions reads a list of key=value. A value may be a list in braces.
func ParseOptions(text string) map[string]string {
	options, last := map[string]string{}, ""
	for _, item := range splitList(text) {
		if key, value, ok := strings.Cut(item, "="); ok {
			last = strings.TrimSpace(key)
			options[last] = strings.ReplaceAll(strings.TrimSpace(value), ";", ",")
		} else if last != "" {
			options[last] += "," + item
		}
	}
	return options
}

// SubnetStatus is what the controller reports about a Subnet.
type SubnetStatus struct {
	Conditions Conditions `json:"conditions,omitempty"`
	// InForce is the spec that the controller last accepted, with the defaults filled in.
	InForce *SubnetSpec `json:"inForce,omitempty"`
	// FormerNetworks are those whose masks some of its Pods may still have.
	FormerNetworks []netip.Prefix `json:"formerNetworks,omitempty"`
	// Left is set only on the Subnet join.
	Left Left `json:"leftToOthers,omitzero"`

	// Network is the physical one of its Vlan, and U2OIP the router's addresses on that.
	Network string `json:"providerNetwork,omitempty"`
	U2OIP   string `json:"u2oInterconnectionIP,omitempty"`
	// ActivateGateway lists the Nodes by which a centralized Subnet leads out now.
	ActivateGateway string `json:"activateGateway,omitempty"`

	V4AvailableIPs *Count `json:"v4availableIPs,omitempty"`
	V4UsingIPs     *Count `json:"v4usingIPs,omitempty"`
	V6AvailableIPs *Count `json:"v6availableIPs,omitempty"`
	V6UsingIPs     *Count `json:"v6usingIPs,omitempty"`
}

func (SubnetStatus) isStatus() {}

// Key implements Object.
func (s *Subnet) Key() Key { return KindSubnet.Named(s.Name) }

// MarshalJSON implements Object.
func (s *Subnet) MarshalJSON() ([]byte, error) {
	type plain Subnet
	return marshalObject(KindSubnet, (*plain)(s))
}

// Validate implements Object.
func (s *Subnet) Validate() []FieldError {
	var errs fieldErrors
	errs.add("metadata.name", checkDNSName(s.Name))
	layout, layoutErrs := s.Spec.Layout()
	errs = append(errs, layoutErrs...)
	switch vpc := cmp.Or(s.Spec.Vpc, DefaultVpc); {
	case vpc == s.Name:
		errs.add("spec.vpc", errors.New("a Subnet may not have the name of its Vpc"))
	case vpc != DefaultVpc && (s.Name == DefaultSubnet || s.Name == JoinSubnet):
		errs.add("spec.vpc", fmt.Errorf("the Subnet %s must be in the Vpc %s", s.Name, DefaultVpc))
	}
	if !slices.Contains([]string{"", "IPv4", "IPv6", "Dual", "Mac"}, s.Spec.Protocol) {
		errs.add("spec.protocol", fmt.Errorf("%q is not IPv4, IPv6 or Dual", s.Spec.Protocol))
	}
	errs.addNames("spec.namespaces", s.Spec.Namespaces)
	for i := range s.Spec.NamespaceSelectors {
		errs.addSelector(fmt.Sprintf("spec.namespaceSelectors[%d]", i), &s.Spec.NamespaceSelectors[i])
	}
	s.Spec.validate(&errs)
	errs.addNetworks("spec.allowSubnets", s.Spec.AllowSubnets)
	for i, acl := range s.Spec.ACLs {
		errs = append(errs, acl.Validate(fmt.Sprintf("spec.acls[%d]", i))...)
	}
	least := 68
	if _, hasIPv6 := layout.Block(netip.IPv6Loopback()); hasIPv6 {
		least = 1280
	}
	if s.Spec.MTU != 0 && (s.Spec.MTU < least || s.Spec.MTU > 65535) {
		errs.add("spec.mtu", fmt.Errorf("is not from %d to 65535", least))
	}
	if s.Name == JoinSubnet && (layout.Vlan != "" || !layout.IsRouted()) {
		errs.add("spec.vlan", errors.New("the Subnet join must be on the overlay"))
	}
	if s.Name == JoinSubnet && len(s.Spec.Namespaces)+len(s.Spec.NamespaceSelectors) > 0 {
		errs.add("spec.namespaces", errors.New("the Subnet join is for Nodes, and takes no Pods"))
	}
	return errs
}

// Unsupported implements Object.
func (s *Subnet) Unsupported() []Unsupported {
	found := s.Spec.Other.unsupported("spec", nil)
	found = append(found, s.Spec.U2OFeatures.unsupported()...)
	layout, _ := s.Spec.Layout()
	if layout.Vpc != DefaultVpc && s.Spec.IsCentralized() {
		found = append(found, Unsupported{Field: "spec.gatewayType in a custom Vpc (a VpcEgressGateway leads out by chosen Nodes)"})
	}
	if s.Spec.NextHops != "" && !CanSteer(s.Name, layout) {
		found = append(found, Unsupported{Field: "spec.externalEgressGateway on join, on an underlay or in a custom Vpc"})
	}
	if s.Name == JoinSubnet && (s.Spec.Private || len(s.Spec.ACLs) > 0) {
		found = append(found, Unsupported{Field: "spec.private and spec.acls on join"})
	}
	if s.Name == JoinSubnet && s.Spec.MTU != 0 {
		found = append(found, Unsupported{Field: "spec.mtu on join"})
	}
	return append(found, unsupportedAnnotations(s.Annotations, AnnotationBGP, AnnotationPortSecurity)...)
}

// InForce returns the layout from which the network is built, if there is one.
func (s *Subnet) InForce() (Layout, bool) {
	if s.Status.InForce == nil {
		return Layout{}, false
	}
	layout, errs := s.Status.InForce.Layout()
	return layout, len(errs) == 0
}

// Usage counts a Subnet's addresses of one IP family.
type Usage struct {
	Subnet, Family  string
	Used, Available float64
}

// Usage returns the counts in the status.
func (s *Subnet) Usage() (list []Usage) {
	add := func(family string, used, available *Count) {
		if used != nil && available != nil && *used+*available > 0 {
			list = append(list, Usage{Subnet: s.Name, Family: family, Used: float64(*used), Available: float64(*available)})
		}
	}
	add("IPv4", s.Status.V4UsingIPs, s.Status.V4AvailableIPs)
	add("IPv6", s.Status.V6UsingIPs, s.Status.V6AvailableIPs)
	return list
}

// Recorded implements Revertible.
func (s *Subnet) Recorded() Object {
	if _, ok := s.InForce(); !ok {
		return nil
	}
	spec := *s.Status.InForce
	// A stored status without a protocol has only the addressing. The rest was in force as written.
	if spec.Protocol == "" {
		spec = s.Spec
		spec.Addressing = s.Status.InForce.Addressing
	}
	return s.WithSpecOf(&Subnet{Spec: spec})
}

// WithSpecOf implements Revertible.
func (s *Subnet) WithSpecOf(other Object) Object {
	copied := *s
	copied.Spec = other.(*Subnet).Spec
	return &copied
}

// Accepted returns the spec that the controller has put in force, or the empty one.
func (s *Subnet) Accepted() SubnetSpec {
	recorded, _ := s.Recorded().(*Subnet)
	return cmp.Or(recorded, &Subnet{}).Spec
}

// shown returns the addressing in force, or else the one that it asks for with its defaults.
func (s *Subnet) shown() Addressing {
	if s.Status.InForce != nil {
		return s.Status.InForce.Addressing
	}
	if layout, errs := s.Spec.Layout(); len(errs) == 0 {
		return layout.Addressing()
	}
	return s.Spec.Addressing
}

// Report returns the conditions.
func (s *Subnet) Report() Report { return Report{Conditions: s.Status.Conditions} }

func (s *Subnet) misspelt() []FieldError { return s.Spec.Other.Check("spec", nil) }
