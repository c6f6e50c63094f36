package objects

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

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
	Other         Fields        `json:",embed"`
}

// The values of StaticRoute.Policy.
const (
	PolicyDst = "policyDst"
	PolicySrc = "policySrc"
)

// StaticRoute is a route of a Vpc.
type StaticRoute struct {
	Policy    string `json:"policy,omitempty"`
	CIDR      string `json:"cidr"`
	NextHopIP string `json:"nextHopIP"`
	Other     Fields `json:",embed"`
}

// VpcStatus is what the controller reports about a Vpc.
type VpcStatus struct {
	Conditions           Conditions `json:"conditions,omitempty"`
	Default              bool       `json:"default"`
	DefaultLogicalSwitch string     `json:"defaultLogicalSwitch,omitempty"`
	Router               string     `json:"router,omitempty"`
	Subnets              []string   `json:"subnets,omitempty"`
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
	return errs
}

// Unsupported implements Object.
func (v *Vpc) Unsupported() []Unsupported {
	found := v.Spec.Other.unsupported("spec", v.Spec.OtherFields())
	for i, route := range v.Spec.StaticRoutes {
		path := fmt.Sprintf("spec.staticRoutes[%d]", i)
		if route.Policy == PolicySrc {
			found = append(found, Unsupported{Field: path + ".policy"})
		}
		found = append(found, route.Other.unsupported(path, route.OtherFields())...)
	}
	return append(found, unsupportedAnnotations(v.Annotations)...)
}

// Route is a StaticRoute in real types.
type Route struct {
	To  netip.Prefix
	Via netip.Addr
}

// Routes returns the static routes that are valid and that kiln implements.
// A route by source, or of another table, would misdirect traffic if it were
// taken for a plain one, so it is left out.
func (v *Vpc) Routes() []Route {
	var routes []Route
	for _, r := range v.Spec.StaticRoutes {
		route, errs := r.parse()
		if len(errs) == 0 && r.Policy != PolicySrc && !r.Other.isSet("routeTable") {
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
	return Route{To: to, Via: via}, errs
}

func parseDestination(text string) (netip.Prefix, error) {
	if strings.Contains(text, "/") {
		return parsePrefix(text)
	}
	addr, err := parseAddr(text)
	return netip.PrefixFrom(addr, addr.BitLen()), err
}
