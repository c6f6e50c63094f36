package objects

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
)

const KindBalancerPool Kind = "LoadBalancerPool"

var _ = define(Descriptor[*BalancerPool]{
	Kind: KindBalancerPool, Group: KilnGroup, Versions: v1, Plural: "loadbalancerpools", ShortNames: []string{"lbpool"},
	Declarable: true, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{
		{"Addresses", "string", ".spec.addresses"},
		{"Announce", "string", ".spec.announce"},
		{"V4Used", "number", ".status.v4Used"},
		{"V4Free", "number", ".status.v4Free"},
		{"V6Used", "number", ".status.v6Used"},
	},
	New: func() *BalancerPool { return new(BalancerPool) },
	Columns: []Column[*BalancerPool]{
		nameColumn[*BalancerPool](),
		{"ADDRESSES", func(o *BalancerPool) string {
			return strings.ReplaceAll(strings.Join(o.shownSpec().Addresses, ","), " ", "")
		}},
		{"ANNOUNCE", func(o *BalancerPool) string { return cmp.Or(o.shownSpec().Announce, "Layer2") }},
		{"USED", func(o *BalancerPool) string { return counts(o.Status.Result.V4Used, o.Status.Result.V6Used) }},
		{"FREE", func(o *BalancerPool) string { return counts(o.Status.Result.V4Free, o.Status.Result.V6Free) }},
		sourceColumn[*BalancerPool](),
		statusColumn[*BalancerPool](),
	},
})

// BalancerPool is addresses for Services of the type LoadBalancer.
type BalancerPool = Custom[BalancerPoolSpec, BalancerPoolResult]

// BalancerPoolSpec is what the operator asks of a LoadBalancerPool.
type BalancerPoolSpec struct {
	// Addresses holds single ones, networks, and ranges "a..b" or "a-b".
	Addresses []string `json:"addresses"`
	// Namespaces, if there are any, are the only ones that it is for.
	Namespaces []string `json:"namespaces,omitempty"`
	// AutoAssign, if false, keeps it for the Services that ask for it or for one of its addresses.
	AutoAssign   *bool    `json:"autoAssign,omitzero"`
	Announce     string   `json:"announce,omitempty" enum:"Layer2,BGP"`
	NodeSelector Selector `json:"nodeSelector,omitzero"`
}

// BalancerPoolResult counts a pool's addresses.
type BalancerPoolResult struct {
	V4Used *Count `json:"v4Used,omitempty"`
	V4Free *Count `json:"v4Free,omitempty"`
	V6Used *Count `json:"v6Used,omitempty"`
	V6Free *Count `json:"v6Free,omitempty"`
	// Skipped has the first few addresses that are something else's, each with the cause.
	Skipped []string `json:"skipped,omitempty"`
}

// ExcludeLabel, with any value, keeps a Node from announcing a pool's addresses.
const ExcludeLabel = "node.kubernetes.io/exclude-from-external-load-balancers"

// IsRouted reports whether BGP announces the addresses, and not ARP and neighbour discovery.
func (s BalancerPoolSpec) IsRouted() bool { return s.Announce == "BGP" }

// IsAutomatic reports whether it gives addresses unasked.
func (s BalancerPoolSpec) IsAutomatic() bool { return s.AutoAssign == nil || *s.AutoAssign }

// IsFor reports whether the Services of a namespace may use it.
func (s BalancerPoolSpec) IsFor(namespace string) bool {
	return len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, namespace)
}

// Set returns the addresses.
func (s BalancerPoolSpec) Set() *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, text := range s.Addresses {
		r, _ := parsePoolRange(text)
		builder.AddRange(r)
	}
	set, _ := builder.IPSet() // it leaves out what is invalid
	return set
}

// notUnicast holds the networks in which no address stands for one host beyond its link.
var notUnicast = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("224.0.0.0/4"), netip.MustParsePrefix("255.255.255.255/32"),
	netip.MustParsePrefix("::/64"), netip.MustParsePrefix("fe80::/10"), netip.MustParsePrefix("ff00::/8"),
}

func parsePoolRange(text string) (netipx.IPRange, error) {
	r, err := parseRange(strings.Replace(text, "-", "..", 1))
	if strings.Contains(text, "/") {
		r, err = parseWholeNetwork(text)
	}
	if err != nil {
		return netipx.IPRange{}, err
	}
	for _, network := range notUnicast {
		if r.Overlaps(netipx.RangeOfPrefix(network)) {
			return netipx.IPRange{}, fmt.Errorf("%q overlaps %v, which is not routable", text, network)
		}
	}
	return r, nil
}

// parseWholeNetwork refuses a slip such as 192.0.2.240/24, which would hand out all of a LAN.
func parseWholeNetwork(text string) (netipx.IPRange, error) {
	network, err := parsePrefix(text)
	if err != nil {
		return netipx.IPRange{}, err
	}
	written, _ := netip.ParsePrefix(strings.TrimSpace(text))
	if written != network {
		return netipx.IPRange{}, fmt.Errorf("%q is not the start of its network: write %v, or a range", text, network)
	}
	return netipx.RangeOfPrefix(network), nil
}

func (BalancerPoolSpec) kind() Kind { return KindBalancerPool }

func (s BalancerPoolSpec) check(_ *Meta, errs *fieldErrors) {
	const mostRanges = 1000
	if len(s.Addresses) == 0 {
		errs.add("spec.addresses", errRequired)
	}
	errs.addLimit("spec.addresses", len(s.Addresses), mostRanges)
	for i, text := range s.Addresses {
		_, err := parsePoolRange(text)
		errs.add(fmt.Sprintf("spec.addresses[%d]", i), err)
	}
	errs.addNames("spec.namespaces", s.Namespaces)
	errs.addChoice("spec.announce", s.Announce, "", "Layer2", "BGP")
	errs.addSelector("spec.nodeSelector", &s.NodeSelector)
}

// BalancerClass is the loadBalancerClass that is kiln's, beside none.
const BalancerClass = "kiln"

// Annotations by which a Service asks for certain addresses, or for a certain pool.
const (
	AnnotationBalancerIPs  = "kiln/load-balancer-ips"
	AnnotationBalancerPool = "kiln/load-balancer-pool"
)

// A store makes up AnnotationIngressWriter on a Service, to say who has written its status.loadBalancer.
const (
	AnnotationIngressWriter = "kiln/ingress-writer"
	WrittenByKiln           = "kiln"
	WrittenByAnother        = "another"
)

// AnnotationSpeaks, which the node role writes, lists the IP families in which a Node announces by BGP.
const AnnotationSpeaks = "kiln/speaks"

// FamilyName returns that of an IP family, as Kubernetes spells it.
func FamilyName(is4 bool) string {
	if is4 {
		return "IPv4"
	}
	return "IPv6"
}

// BalancerStatus is a Service's status.loadBalancer.
type BalancerStatus struct {
	Ingress []BalancerIngress `json:"ingress,omitempty"`
}

// BalancerIngress is one address of a load balancer.
type BalancerIngress struct {
	IP netip.Addr `json:"ip"`
}

// BalancerStatusOf returns the status that lists some addresses.
func BalancerStatusOf(ips []netip.Addr) (status BalancerStatus) {
	for _, ip := range ips {
		status.Ingress = append(status.Ingress, BalancerIngress{IP: ip})
	}
	return status
}

// IPs is the inverse of BalancerStatusOf.
func (s BalancerStatus) IPs() (ips []netip.Addr) {
	for _, ingress := range s.Ingress {
		ips = append(ips, ingress.IP)
	}
	return ips
}

// PoolIPs returns the load balancer's addresses that kiln has written.
func (s *Service) PoolIPs() []netip.Addr {
	if s.Annotations[AnnotationIngressWriter] == WrittenByKiln {
		return validAddrs(s.List(AnnotationAddresses))
	}
	return s.Status.LoadBalancer.IPs()
}

// HasOtherBalancer reports whether some other controller has written its status.
func (s *Service) HasOtherBalancer() bool {
	writer := s.Annotations[AnnotationIngressWriter]
	return writer == WrittenByAnother || writer != WrittenByKiln && s.Annotations[AnnotationAddresses] != ""
}

// IsForPools reports whether it is kiln's to give it a load balancer's addresses.
func (s *Service) IsForPools() bool {
	isOwnClass := cmp.Or(s.Spec.LoadBalancerClass, BalancerClass) == BalancerClass
	return s.Spec.Type == "LoadBalancer" && isOwnClass && s.IsVirtual() && !s.HasOtherBalancer()
}

// A BalancerRequest is what a Service asks of the pools. What is left empty is for the controller to choose.
type BalancerRequest struct {
	Pool string
	// IPs has at most one address of each IP family.
	IPs []netip.Addr
}

// BalancerRequest takes MetalLB's annotations too. Its error does not make the Service invalid, which is served at its other addresses.
func (s *Service) BalancerRequest() (BalancerRequest, error) {
	notes := s.Annotations
	pool := cmp.Or(notes[AnnotationBalancerPool], notes["metallb.io/address-pool"], notes["metallb.universe.tf/address-pool"])
	list := cmp.Or(notes[AnnotationBalancerIPs], notes["metallb.io/loadBalancerIPs"], notes["metallb.universe.tf/loadBalancerIPs"])
	const longest = 253
	if len(pool) > longest || len(list) > longest || len(s.Spec.LoadBalancerIP) > longest {
		return BalancerRequest{}, fmt.Errorf("it is longer than %d characters", longest)
	}
	ips, err := parseAddrs(cmp.Or(list, s.Spec.LoadBalancerIP))
	if err != nil {
		return BalancerRequest{}, err
	}
	single, _ := parseAddr(s.Spec.LoadBalancerIP)
	if s.Spec.LoadBalancerIP != "" && !slices.Contains(ips, single) {
		return BalancerRequest{}, errors.New("spec.loadBalancerIP must be one address, and among those of the annotation")
	}
	return BalancerRequest{Pool: strings.TrimSpace(pool), IPs: ips}, nil
}
