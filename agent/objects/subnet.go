package objects

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
)

// The built-in Subnets.
const (
	// DefaultSubnet takes the Pods that nothing places elsewhere.
	DefaultSubnet = "ovn-default"
	// JoinSubnet has a port for each Node.
	JoinSubnet = "join"
)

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
	Default    bool     `json:"default,omitzero"`
	Namespaces []string `json:"namespaces,omitempty"`
	Other      Fields   `json:",embed"`
}

// SubnetStatus is what the controller reports about a Subnet.
type SubnetStatus struct {
	Conditions Conditions `json:"conditions,omitempty"`
	// InForce is the addressing that the controller last accepted, with the
	// defaults filled in. The network is built from it rather than from the
	// spec, so an edit that is refused changes nothing, even across a restart.
	InForce *Addressing `json:"inForce,omitempty"`

	V4AvailableIPs *big.Int `json:"v4availableIPs,omitempty"`
	V4UsingIPs     *big.Int `json:"v4usingIPs,omitempty"`
	V6AvailableIPs *big.Int `json:"v6availableIPs,omitempty"`
	V6UsingIPs     *big.Int `json:"v6usingIPs,omitempty"`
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
	_, layoutErrs := s.Spec.Layout()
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
	if s.Name == JoinSubnet && len(s.Spec.Namespaces) > 0 {
		errs.add("spec.namespaces", errors.New("the Subnet join is for Nodes, and takes no Pods"))
	}
	return errs
}

// Unsupported implements Object.
func (s *Subnet) Unsupported() []Unsupported {
	return append(s.Spec.Other.unsupported("spec", s.Spec.OtherFields()), unsupportedAnnotations(s.Annotations)...)
}
