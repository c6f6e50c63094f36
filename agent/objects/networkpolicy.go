package objects

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go4.org/netipx"
)

const KindNetworkPolicy Kind = "NetworkPolicy"

var _ = define(Descriptor[*NetworkPolicy]{
	Kind: KindNetworkPolicy, Group: "networking.k8s.io", Versions: v1, Plural: "networkpolicies", Namespaced: true,
	Declarable: true, Restricts: true, Concerns: HostsOfNamespace, Verbs: []string{"patch"},
	New: func() *NetworkPolicy { return new(NetworkPolicy) },
	Columns: []Column[*NetworkPolicy]{
		nameColumn[*NetworkPolicy](),
		sourceColumn[*NetworkPolicy](),
		statusColumn[*NetworkPolicy](),
	},
})

// NetworkPolicy isolates some Pods of a namespace, and says what may reach or leave them.
type NetworkPolicy struct {
	Meta   `json:"metadata"`
	Spec   NetworkPolicySpec               `json:"spec"`
	Status PolicyStatus[NetworkPolicySpec] `json:"status,omitzero"`
}

// NetworkPolicySpec is as in Kubernetes.
type NetworkPolicySpec struct {
	PodSelector Selector      `json:"podSelector"`
	PolicyTypes []Direction   `json:"policyTypes,omitempty"`
	Ingress     []networkRule `json:"ingress,omitempty"`
	Egress      []networkRule `json:"egress,omitempty"`
	Other       Fields        `json:",embed"`
}

// UniformPolicy returns the spec that allows all Pods of a namespace everything, or else nothing.
func UniformPolicy(allows bool) NetworkPolicySpec {
	spec := NetworkPolicySpec{PolicyTypes: []Direction{Ingress, Egress}}
	if allows {
		spec.Ingress, spec.Egress = []networkRule{{}}, []networkRule{{}}
	}
	return spec
}

type networkRule struct {
	From  []networkPeer `json:"from,omitempty"`
	To    []networkPeer `json:"to,omitempty"`
	Ports []networkPort `json:"ports,omitempty"`
	Other Fields        `json:",embed"`
}

type networkPeer struct {
	PodSelector       *Selector `json:"podSelector,omitzero"`
	NamespaceSelector *Selector `json:"namespaceSelector,omitzero"`
	IPBlock           *ipBlock  `json:"ipBlock,omitzero"`
	Other             Fields    `json:",embed"`
}

type ipBlock struct {
	CIDR   string   `json:"cidr"`
	Except []string `json:"except,omitempty"`
	Other  Fields   `json:",embed"`
}

type networkPort struct {
	Protocol Protocol `json:"protocol,omitempty"`
	Port     PortRef  `json:"port,omitzero"`
	EndPort  uint16   `json:"endPort,omitzero"`
	Other    Fields   `json:",embed"`
}

// Key implements Object.
func (p *NetworkPolicy) Key() Key { return Key{KindNetworkPolicy, p.Namespace, p.Name} }

// MarshalJSON implements Object.
func (p *NetworkPolicy) MarshalJSON() ([]byte, error) {
	type plain NetworkPolicy
	return marshalObject(KindNetworkPolicy, (*plain)(p))
}

// Report implements PolicyObject.
func (p *NetworkPolicy) Report() Report { return p.Status.Report }

// Statuses implements PolicyObject.
func (p *NetworkPolicy) Statuses(conditions Conditions, trial *Trial, records bool) (now, next Status) {
	status := nextStatus(conditions, trial, p.Spec, records)
	if !KindNetworkPolicy.AsksForStaging(p.Annotations) {
		status.EnforcedUID = p.UID
	}
	return p.Status, status
}

// Validate implements Object.
func (p *NetworkPolicy) Validate() []FieldError { _, errs := p.parse(); return errs }

// Policy implements PolicyObject.
func (p *NetworkPolicy) Policy() Policy {
	policy, faults := p.parse()
	options := parsePolicyOptions(p.Annotations)
	policy.Log = map[Verdict]string{}
	for _, verdict := range options.Logged {
		policy.Log[verdict] = "warning"
	}
	faults = slices.Concat(p.Flaws, faults)
	if len(faults) > 0 {
		return p.closed(policy, faults)
	}
	policy.Options = options
	return policy
}

// Unsupported implements Object.
func (p *NetworkPolicy) Unsupported() []Unsupported {
	return unsupportedAnnotations(p.Annotations, AnnotationEnableLog, AnnotationLogActions, AnnotationLogRate, AnnotationPolicyFor,
		AnnotationEnforcement, AnnotationStateless, AnnotationMode)
}

func (p *NetworkPolicy) parse() (Policy, []FieldError) {
	var errs fieldErrors
	errs.addMeta(&p.Meta)
	errs.addSelector("spec.podSelector", &p.Spec.PodSelector)
	errs.addUnknown("spec", p.Spec.Other)
	policy := Policy{
		Tier: NamespaceTier, Subject: PodSet{InNamespace(p.Namespace), p.Spec.PodSelector}, Rules: map[Direction][]Rule{},
	}
	types := p.Spec.PolicyTypes
	if len(types) == 0 {
		types = []Direction{Ingress, Egress}[:1+min(1, len(p.Spec.Egress))]
	}
	for i, direction := range types {
		errs.addChoice(fmt.Sprintf("spec.policyTypes[%d]", i), string(direction), string(Ingress), string(Egress))
	}
	for i, rules := range [][]networkRule{p.Spec.Ingress, p.Spec.Egress} {
		direction := []Direction{Ingress, Egress}[i]
		parsed := []Rule(nil)
		for j, rule := range rules {
			place := fmt.Sprintf("spec.%s[%d]", strings.ToLower(string(direction)), j)
			parsed = append(parsed, rule.parse(&errs, place, direction, p.Namespace))
		}
		if slices.Contains(types, direction) {
			policy.Rules[direction] = parsed
		}
	}
	return policy, errs
}

func (r networkRule) parse(errs *fieldErrors, place string, direction Direction, namespace string) Rule {
	peers, side, misplaced := r.From, "from", r.To
	if direction == Egress {
		peers, side, misplaced = r.To, "to", r.From
	}
	errs.addUnknown(place, r.Other)
	if len(misplaced) > 0 {
		errs.add(place, fmt.Errorf("takes its peers in %s", side))
	}
	rule := Rule{Verdict: Allow, AnyPeer: len(peers) == 0, AnyPort: len(r.Ports) == 0}
	for i, peer := range peers {
		peer.addTo(&rule, errs, fmt.Sprintf("%s.%s[%d]", place, side, i), namespace)
	}
	for i, port := range r.Ports {
		at := fmt.Sprintf("%s.ports[%d]", place, i)
		ports := PortRange{
			Protocol: port.Protocol.OrTCP(), Name: port.Port.Name, First: port.Port.Number, Last: max(port.Port.Number, port.EndPort),
		}
		errs.addUnknown(at, port.Other)
		errs.addProtocol(at+".protocol", port.Protocol)
		if port.EndPort != 0 && (port.Port.Number == 0 || port.EndPort < port.Port.Number) {
			errs.add(at+".endPort", errors.New("needs a port that is a number, and no greater"))
		}
		if port.Port == (PortRef{}) {
			ports.Last = 1<<16 - 1
		}
		rule.Ports = append(rule.Ports, ports)
	}
	return rule
}

func (p networkPeer) addTo(rule *Rule, errs *fieldErrors, place, namespace string) {
	errs.addUnknown(place, p.Other)
	errs.addSelector(place+".podSelector", p.PodSelector)
	errs.addSelector(place+".namespaceSelector", p.NamespaceSelector)
	if hasSelector := p.PodSelector != nil || p.NamespaceSelector != nil; hasSelector == (p.IPBlock != nil) {
		errs.add(place, errors.New("needs either selectors or an ipBlock"))
	} else if hasSelector {
		rule.Pods = append(rule.Pods, PodSet{
			*cmp.Or(p.NamespaceSelector, new(InNamespace(namespace))), *cmp.Or(p.PodSelector, &Selector{}),
		})
	} else {
		var builder netipx.IPSetBuilder
		network, err := parsePrefix(p.IPBlock.CIDR)
		errs.add(place+".ipBlock.cidr", err)
		errs.addUnknown(place+".ipBlock", p.IPBlock.Other)
		if err == nil && len(p.IPBlock.Except) == 0 && !network.Addr().Is4In6() {
			rule.Networks = append(rule.Networks, network.Masked())
			return
		}
		builder.AddPrefix(network)
		for _, hole := range errs.addNetworks(place+".ipBlock.except", p.IPBlock.Except) {
			builder.RemovePrefix(hole)
			rule.Excepted = append(rule.Excepted, hole)
		}
		set, _ := builder.IPSet()
		rule.Networks = append(rule.Networks, set.Prefixes()...)
	}
}
