package objects

import (
	"net/netip"
	"strings"
)

// ReasonLeftToAnother means that kiln does not do what an object asks, or not all of it, as that is another plugin's job.
const ReasonLeftToAnother Reason = "LeftToAnother"

// AnnotationForeignAddress is made up by the store. It has the address of a Pod that runs with one which kiln has not given.
const AnnotationForeignAddress = "kiln/foreign-address"

// Left is what kiln leaves to other plugins. The controller or manager that decides records it in the status of
// the Subnet join, which every host reads and no host or tenant can write. So the cluster has one answer.
type Left struct {
	// DefaultNetwork is the first interfaces of Pods. It implies Services.
	DefaultNetwork bool `json:"defaultNetwork,omitzero"`
	Services       bool `json:"services,omitzero"`
	// Policies are left only on the interfaces that a chained plugin sees.
	Policies bool `json:"policies,omitzero"`
}

// String has the words of the setting left-to-others.
func (l Left) String() string {
	var words []string
	if l.DefaultNetwork {
		words = append(words, "default-network")
	}
	if l.Services {
		words = append(words, "services")
	}
	if l.Policies {
		words = append(words, "policies")
	}
	if len(words) == 0 {
		return "nothing"
	}
	return strings.Join(words, ",")
}

// LeftBy reads the record of the Subnet join, which may be nil.
func LeftBy(join *Subnet) (_ Left, isDecided bool) {
	if join == nil || join.Status.InForce == nil {
		return Left{}, false
	}
	return join.Status.Left, true
}

// Left returns what the cluster leaves to others, once a controller has said so.
func (v View) Left() (_ Left, isDecided bool) { return LeftBy(v.Subnet(JoinSubnet)) }

// IsLeft reports whether the condition fails only because the operator has given the job to another. That is no problem.
func (c Condition) IsLeft() bool { return c.Status == False && c.Reason == ReasonLeftToAnother }

// ForeignAddress returns that of a Pod which runs on another plugin's network.
func (p *Pod) ForeignAddress() (_ netip.Addr, isForeign bool) {
	ip, err := netip.ParseAddr(p.Annotations[AnnotationForeignAddress])
	return ip, err == nil
}

// LeftToAnother returns a copy that kiln does not serve.
func (s *Service) LeftToAnother() *Service {
	copied := *s
	copied.IsLeft = true
	return &copied
}

// IsAnothers reports whether the cluster's setting, or its own label, gives the Service to another proxy.
func (s *Service) IsAnothers() bool {
	_, isLabelled := s.Labels["service.kubernetes.io/service-proxy-name"]
	return s.IsLeft || isLabelled
}
