package objects

import (
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"strings"

	"go4.org/netipx"
)

// IPPool is addresses of a Subnet that are set aside for some Pods.
type IPPool struct {
	Meta   `json:"metadata"`
	Spec   IPPoolSpec   `json:"spec"`
	Status IPPoolStatus `json:"status,omitzero"`
}

// IPPoolSpec is what the operator asks of an IPPool.
type IPPoolSpec struct {
	Subnet string `json:"subnet"`
	// IPs holds addresses, ranges "a..b" and networks.
	IPs        []string `json:"ips"`
	Namespaces []string `json:"namespaces,omitempty"`
	Other      Fields   `json:",embed"`
}

// IPPoolStatus is what the controller reports about an IPPool.
type IPPoolStatus struct {
	Conditions     Conditions  `json:"conditions,omitempty"`
	InForce        *IPPoolSpec `json:"inForce,omitzero"`
	V4AvailableIPs *Count      `json:"v4AvailableIPs,omitempty"`
	V4UsingIPs     *Count      `json:"v4UsingIPs,omitempty"`
	V6AvailableIPs *Count      `json:"v6AvailableIPs,omitempty"`
	V6UsingIPs     *Count      `json:"v6UsingIPs,omitempty"`
}

// Count is a number of addresses. It is a float, as Kubernetes stores a large number as one.
type Count float64

// CountOf returns the nearest Count.
func CountOf(n *big.Int) *Count {
	f, _ := n.Float64()
	return new(Count(f))
}

func (IPPoolStatus) isStatus() {}

// Key implements Object.
func (p *IPPool) Key() Key { return KindIPPool.Named(p.Name) }

// MarshalJSON implements Object.
func (p *IPPool) MarshalJSON() ([]byte, error) {
	type plain IPPool
	return marshalObject(KindIPPool, (*plain)(p))
}

// Ranges returns the addresses in order. They are of use only if there are no errors.
func (s IPPoolSpec) Ranges() ([]netipx.IPRange, []FieldError) {
	var errs fieldErrors
	var builder netipx.IPSetBuilder
	for i, text := range s.IPs {
		r, err := parseRange(text)
		if strings.Contains(text, "/") {
			network, prefixErr := parsePrefix(text)
			r, err = netipx.RangeOfPrefix(network), prefixErr
		}
		errs.add(fmt.Sprintf("spec.ips[%d]", i), err)
		builder.AddRange(r)
	}
	if len(s.IPs) == 0 {
		errs.add("spec.ips", errors.New("is required"))
	}
	set, _ := builder.IPSet()
	return set.Ranges(), errs
}

// Validate implements Object.
func (p *IPPool) Validate() []FieldError {
	var errs fieldErrors
	_, errs = p.Spec.Ranges()
	errs.add("metadata.name", checkDNSName(p.Name))
	errs.add("spec.subnet", checkDNSName(p.Spec.Subnet))
	errs.addNames("spec.namespaces", p.Spec.Namespaces)
	return errs
}

// OtherFields returns the fields that are not misspelt if found in Other.
func (IPPoolSpec) OtherFields() map[string]OtherField {
	return map[string]OtherField{"enableAddressSet": {Type: BoolField}}
}

// Unsupported implements Object.
func (p *IPPool) Unsupported() []Unsupported {
	return p.Spec.Other.unsupported("spec", p.Spec.OtherFields())
}

// IP shows one allocation, under the name of its port. The controller makes it.
type IP struct {
	Meta `json:"metadata"`
	Spec IPSpec `json:"spec"`
	plainObject
}

// IPSpec is an allocation.
type IPSpec struct {
	PodName     string `json:"podName,omitempty"`
	Namespace   string `json:"namespace,omitempty"`
	Subnet      string `json:"subnet,omitempty"`
	NodeName    string `json:"nodeName,omitempty"`
	IPAddress   string `json:"ipAddress,omitempty"`
	V4IPAddress string `json:"v4IpAddress,omitempty"`
	V6IPAddress string `json:"v6IpAddress,omitempty"`
	MACAddress  string `json:"macAddress,omitempty"`
	PodType     string `json:"podType,omitempty"`

	// V4WayOut and V6WayOut name the object that leads the Pod out, as Kind/name. BGP repeats the annotation of the Pod or Service, if that counts.
	V4WayOut string `json:"v4WayOut,omitempty"`
	V6WayOut string `json:"v6WayOut,omitempty"`
	BGP      string `json:"bgp,omitempty"`
	// Record holds the annotations of a gateway's port, which has no object of its own, or what a Service has been granted.
	Record map[string]string `json:"record,omitempty"`
}

// EdgeLabel is on the IPs that have any of those last four fields, which are all that hosts and zones need to follow.
const EdgeLabel = "kiln/edge"

// WayOut returns the object that leads one of its addresses out.
func (i *IP) WayOut(ip netip.Addr) (Key, bool) {
	kind, path, ok := strings.Cut(map[bool]string{true: i.Spec.V4WayOut, false: i.Spec.V6WayOut}[ip.Is4()], "/")
	return Kind(kind).At(path), ok
}

// Addresses returns those of the allocation.
func (i *IP) Addresses() []netip.Addr { return validAddrs(splitList(i.Spec.IPAddress)) }

// Key implements Object.
func (i *IP) Key() Key { return KindIP.Named(i.Name) }

// MarshalJSON implements Object.
func (i *IP) MarshalJSON() ([]byte, error) {
	type plain IP
	return marshalObject(KindIP, (*plain)(i))
}

// StatefulSet says for which of its Pods an address is kept.
type StatefulSet struct {
	Meta `json:"metadata"`
	Spec StatefulSetSpec `json:"spec"`
	plainObject
}

// StatefulSetSpec is the numbers of its Pods.
type StatefulSetSpec struct {
	Replicas int `json:"replicas"`
	Ordinals struct {
		Start int `json:"start,omitzero"`
	} `json:"ordinals,omitzero"`
}

// Key implements Object.
func (s *StatefulSet) Key() Key { return Key{KindStatefulSet, s.Namespace, s.Name} }

// MarshalJSON implements Object.
func (s *StatefulSet) MarshalJSON() ([]byte, error) {
	type plain StatefulSet
	return marshalObject(KindStatefulSet, (*plain)(s))
}

// plainObject is embedded by the kinds that no operator writes for kiln.
type plainObject struct{}

// Validate implements Object.
func (plainObject) Validate() []FieldError { return nil }

// Unsupported implements Object.
func (plainObject) Unsupported() []Unsupported { return nil }
