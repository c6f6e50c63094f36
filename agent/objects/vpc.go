package objects

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const KindVpc Kind = "Vpc"

var _ = define(Descriptor[*Vpc]{
	Kind: KindVpc, Group: KubeOVNGroup, Versions: v1, Plural: "vpcs",
	Declarable: true, Restricts: true, IsRequired: true, IsEssential: true,
	Concerns: ItsOwnHosts, Verbs: []string{"get", "create", "patch"},
	Printed: []PrinterColumn{
		{"Subnets", "string", ".status.subnets"},
		{"DefaultSubnet", "string", ".status.defaultLogicalSwitch"},
		{"Peers", "string", ".status.vpcPeerings"},
	},
	New: func() *Vpc { return new(Vpc) },
	Columns: []Column[*Vpc]{
		nameColumn[*Vpc](),
		{"SUBNETS", func(o *Vpc) string { return strings.Join(o.Status.Subnets, ",") }},
		{"DEFAULT-SUBNET", func(o *Vpc) string { return o.Status.DefaultLogicalSwitch }},
		{"ROUTES", func(o *Vpc) string { return strconv.Itoa(len(o.Routes())) }},
		sourceColumn[*Vpc](),
		{"STATUS", func(o *Vpc) string { return summary(o.Status.Conditions, len(o.Status.Conditions) > 0) }},
	},
})

// DefaultVpc is the built-in Vpc.
const DefaultVpc = "ovn-cluster"

// Vpc is a router, and with its Subnets a network apart from all others.
type Vpc struct {
	Meta   `json:"metadata"`
	Spec   VpcSpec   `json:"spec"`
	Status VpcStatus `json:"status,omitzero"`
}

// VpcSpec is what the operator asks of a Vpc.
type VpcSpec struct {
	// Namespaces have their Pods put in the Vpc's default Subnet, unless a Subnet binds them.
	Namespaces    []string      `json:"namespaces,omitempty"`
	DefaultSubnet string        `json:"defaultSubnet,omitempty"`
	StaticRoutes  []StaticRoute `json:"staticRoutes,omitempty"`
	PolicyRoutes  []PolicyRoute `json:"policyRoutes,omitempty"`
	Peerings      []Peering     `json:"vpcPeerings,omitempty"`
	// EnableExternal joins it to the Subnet external, or else to ExternalSubnets.
	EnableExternal  bool     `json:"enableExternal,omitzero"`
	ExternalSubnets []string `json:"extraExternalSubnets,omitempty"`
	// EnableBFD watches the next hops of all equal routes.
	EnableBFD bool   `json:"enableBfd,omitzero"`
	Other     Fields `json:",embed"`
}

// ExternalGatewayLabel, with the value true, marks the Nodes that lead such Vpcs out.
const ExternalGatewayLabel = annotationPrefix + "external-gw"

// Externals returns the Subnets on physical networks to which the Vpc is joined.
func (v *Vpc) Externals() []string {
	switch {
	case !v.Spec.EnableExternal:
		return nil
	case len(v.Spec.ExternalSubnets) > 0:
		return v.Spec.ExternalSubnets
	}
	return []string{usualExternalSubnet}
}

const usualExternalSubnet = "external"

// The reasons why a valid route or peering is without effect.
const (
	ReasonBadNextHop   Reason = "BadNextHop"
	ReasonNeverApplies Reason = "NeverApplies"
)

// LastResortOption makes a Northbound route by source yield to every route by destination but the default.
const LastResortOption = "kiln-last-resort"

// The values of StaticRoute.Policy.
const (
	PolicyDst = "policyDst"
	PolicySrc = "policySrc"
)

// StaticRoute is a route of a Vpc.
type StaticRoute struct {
	Policy     string `json:"policy,omitempty" enum:"policyDst,policySrc,"`
	RouteTable string `json:"routeTable,omitempty"`
	CIDR       string `json:"cidr"`
	NextHopIP  string `json:"nextHopIP"`
	// BFDID, with any text, has the next hop watched. In Kube-OVN it names a session, which kiln makes by itself.
	BFDID string `json:"bfdId,omitempty"`
	Other Fields `json:",embed"`
}

// PolicyRoute is one of the Northbound's router policies.
type PolicyRoute struct {
	Priority  int64  `json:"priority,omitzero" range:"0,32767"`
	Match     string `json:"match"`
	Action    string `json:"action" enum:"allow,drop,reroute"`
	NextHopIP string `json:"nextHopIP,omitempty"`
}

// NextHops returns the hops, and what is wrong with the policy under the path given.
func (p PolicyRoute) NextHops(place string) ([]netip.Addr, []FieldError) {
	var errs fieldErrors
	errs.addChoice(place+".action", p.Action, "allow", "drop", "reroute")
	errs.addPriority(place+".priority", p.Priority)
	errs.add(place+".match", checkMatch(p.Match))
	if p.Action != "reroute" {
		return nil, errs
	}
	hops := validAddrs(splitList(p.NextHopIP))
	if len(hops) == 0 || len(hops) < len(splitList(p.NextHopIP)) {
		errs.add(place+".nextHopIP", fmt.Errorf("%q is not a list of IP addresses", p.NextHopIP))
	}
	return hops, errs
}

// Peering is one end of a link between two Vpcs.
type Peering struct {
	RemoteVpc      string `json:"remoteVpc"`
	LocalConnectIP string `json:"localConnectIP"`
}

// Addresses returns this end's, each with the length of its network.
func (p Peering) Addresses() (addresses []netip.Prefix, err error) {
	for text := range strings.SplitSeq(p.LocalConnectIP, ",") {
		address, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("%q is not an address with a prefix length, such as 169.254.0.1/30", text)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

// VpcStatus is what the controller reports about a Vpc.
type VpcStatus struct {
	Conditions           Conditions `json:"conditions,omitempty"`
	InForce              *VpcSpec   `json:"inForce,omitzero"`
	Default              bool       `json:"default"`
	DefaultLogicalSwitch string     `json:"defaultLogicalSwitch,omitempty"`
	Router               string     `json:"router,omitempty"`
	Standby              bool       `json:"standby"`
	Peerings             []string   `json:"vpcPeerings,omitempty"`
	// TransitKey is the tunnel key of the switch between its zones.
	TransitKey int64 `json:"transitKey,omitzero"`
	// TableKeys holds the same for each of its route tables.
	TableKeys        map[string]int64  `json:"routeTableKeys,omitempty"`
	Interconnections []Interconnection `json:"interconnections,omitempty"`
	ExternalIPs      []string          `json:"externalIPs,omitempty"`
	Subnets          []string          `json:"subnets,omitempty"`
	// NextHops holds the namespace for which each next hop's address is kept.
	NextHops map[netip.Addr]string `json:"nextHops,omitempty"`
}

func (VpcStatus) isStatus() {}

// Key implements Object.
func (v *Vpc) Key() Key { return KindVpc.Named(v.Name) }

// MarshalJSON implements Object.
func (v *Vpc) MarshalJSON() ([]byte, error) {
	type plain Vpc
	return marshalObject(KindVpc, (*plain)(v))
}

// Validate implements Object.
func (v *Vpc) Validate() []FieldError {
	var errs fieldErrors
	errs.add("metadata.name", checkDNSName(v.Name))
	errs.addNames("spec.namespaces", v.Spec.Namespaces)
	for i, route := range v.Spec.StaticRoutes {
		_, routeErrs := route.parse()
		for _, e := range routeErrs {
			errs.add(fmt.Sprintf("spec.staticRoutes[%d].%s", i, e.Field), e.Err)
		}
	}
	for i, policy := range v.Spec.PolicyRoutes {
		_, policyErrs := policy.NextHops(fmt.Sprintf("spec.policyRoutes[%d]", i))
		errs = append(errs, policyErrs...)
	}
	for i, peering := range v.Spec.Peerings {
		_, err := peering.Addresses()
		errs.add(fmt.Sprintf("spec.vpcPeerings[%d].localConnectIP", i), err)
		errs.add(fmt.Sprintf("spec.vpcPeerings[%d].remoteVpc", i), checkDNSName(peering.RemoteVpc))
	}
	return errs
}

// Unsupported implements Object.
func (v *Vpc) Unsupported() []Unsupported {
	found := v.Spec.Other.unsupported("spec", v.Spec.OtherFields())
	for i, route := range v.Spec.StaticRoutes {
		path := fmt.Sprintf("spec.staticRoutes[%d]", i)
		found = append(found, route.Other.unsupported(path, route.OtherFields())...)
	}
	return append(found, unsupportedAnnotations(v.Annotations, AnnotationIPAddress)...)
}

// Route is a StaticRoute in real types.
type Route struct {
	To       netip.Prefix
	Via      netip.Addr
	BySource bool
	Table    string
}

// IsDefault reports whether the route is the main table's for all destinations of an IP family.
func (r Route) IsDefault(everywhere netip.Prefix) bool {
	return r.To == everywhere && !r.BySource && r.Table == ""
}

// Parse returns the route in real types, if it is valid.
func (r StaticRoute) Parse() (Route, bool) {
	route, errs := r.parse()
	return route, len(errs) == 0
}

// Routes returns the static routes that are valid.
func (v *Vpc) Routes() []Route {
	var routes []Route
	for _, r := range v.Spec.StaticRoutes {
		route, errs := r.parse()
		if len(errs) == 0 {
			routes = append(routes, route)
		}
	}
	return routes
}

func (r StaticRoute) parse() (Route, fieldErrors) {
	var errs fieldErrors
	if r.Policy != "" && r.Policy != PolicyDst && r.Policy != PolicySrc {
		errs.add("policy", fmt.Errorf("%q is neither %s nor %s", r.Policy, PolicyDst, PolicySrc))
	}
	to, err := parseDestination(r.CIDR)
	errs.add("cidr", err)
	via, err := parseAddr(r.NextHopIP)
	errs.add("nextHopIP", err)
	if len(errs) == 0 && to.Addr().Is4() != via.Is4() {
		errs.add("nextHopIP", errors.New("is not of the same IP family as cidr"))
	}
	return Route{To: to, Via: via, BySource: r.Policy == PolicySrc, Table: r.RouteTable}, errs
}

func parseDestination(text string) (netip.Prefix, error) {
	if strings.Contains(text, "/") {
		return parsePrefix(text)
	}
	addr, err := parseAddr(text)
	return netip.PrefixFrom(addr, addr.BitLen()), err
}

// RouteTables returns those that the Vpc's routes name, without the main one.
func (v *Vpc) RouteTables() (names []string) {
	for _, route := range v.Routes() {
		if route.Table != "" && !slices.Contains(names, route.Table) {
			names = append(names, route.Table)
		}
	}
	return names
}

// Recorded implements Revertible.
func (v *Vpc) Recorded() Object {
	switch {
	case v.Status.InForce != nil:
		return v.WithSpecOf(&Vpc{Spec: *v.Status.InForce})
	case v.Status.Conditions.Get(ConditionReady).Status == True:
		// A stored status may be Ready without a spec. The valid parts were then in force as written.
		return v.WithSpecOf(v)
	}
	return nil
}

// WithSpecOf implements Revertible.
func (v *Vpc) WithSpecOf(other Object) Object {
	copied := *v
	copied.Spec = other.(*Vpc).Spec
	return &copied
}

// Report returns the conditions.
func (v *Vpc) Report() Report { return Report{Conditions: v.Status.Conditions} }

func (v *Vpc) misspelt() []FieldError {
	errs := v.Spec.Other.Check("spec", v.Spec.OtherFields())
	for i, route := range v.Spec.StaticRoutes {
		errs = append(errs, route.Other.Check(fmt.Sprintf("spec.staticRoutes[%d]", i), route.OtherFields())...)
	}
	return errs
}

// OtherFields returns the fields that are not misspelt if found in Other.
func (VpcSpec) OtherFields() map[string]OtherField {
	return map[string]OtherField{"bfdPort": {Type: MapField, IsImplemented: true}}
}

// OtherFields returns the fields that are not misspelt if found in Other.
func (StaticRoute) OtherFields() map[string]OtherField {
	// OVN has symmetric replies only on a gateway router, so that mode is plain sharing on any Vpc's, also with Kube-OVN.
	return map[string]OtherField{"ecmpMode": {IsOthers: true}}
}
