package objects

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

const KindAdminPolicy Kind = "AdminNetworkPolicy"

var _ = define(Descriptor[*ClusterPolicy]{
	Kind: KindAdminPolicy, Group: PolicyGroup, Versions: []string{"v1alpha1"}, Plural: "adminnetworkpolicies",
	ShortNames: []string{"anp"}, Declarable: true, Restricts: true, Concerns: HostsOfPods,
	Printed: []PrinterColumn{
		{"Priority", "integer", ".spec.priority"},
	},
	New: func() *ClusterPolicy { return &ClusterPolicy{kind: KindAdminPolicy} },
	Columns: []Column[*ClusterPolicy]{
		nameColumn[*ClusterPolicy](),
		sourceColumn[*ClusterPolicy](),
		statusColumn[*ClusterPolicy](),
	},
})

const KindBaselinePolicy Kind = "BaselineAdminNetworkPolicy"

var _ = define(Descriptor[*ClusterPolicy]{
	Kind: KindBaselinePolicy, Group: PolicyGroup, Versions: []string{"v1alpha1"}, Plural: "baselineadminnetworkpolicies",
	ShortNames: []string{"banp"}, Declarable: true, Restricts: true, Concerns: HostsOfPods,
	New: func() *ClusterPolicy { return &ClusterPolicy{kind: KindBaselinePolicy} },
	Columns: []Column[*ClusterPolicy]{
		nameColumn[*ClusterPolicy](),
		sourceColumn[*ClusterPolicy](),
		statusColumn[*ClusterPolicy](),
	},
})

const KindClusterPolicy Kind = "ClusterNetworkPolicy"

var _ = define(Descriptor[*ClusterPolicy]{
	Kind: KindClusterPolicy, Group: PolicyGroup, Versions: []string{"v1beta1", "v1alpha2"}, Plural: "clusternetworkpolicies",
	ShortNames: []string{"cnp"}, Declarable: true, Restricts: true, Concerns: HostsOfPods,
	Printed: []PrinterColumn{
		{"Tier", "string", ".spec.tier"},
		{"Priority", "integer", ".spec.priority"},
	},
	New: func() *ClusterPolicy { return &ClusterPolicy{kind: KindClusterPolicy} },
	Columns: []Column[*ClusterPolicy]{
		nameColumn[*ClusterPolicy](),
		sourceColumn[*ClusterPolicy](),
		statusColumn[*ClusterPolicy](),
	},
})

// ClusterPolicy is an AdminNetworkPolicy, a BaselineAdminNetworkPolicy or a ClusterNetworkPolicy.
type ClusterPolicy struct {
	Meta   `json:"metadata"`
	Spec   ClusterPolicySpec               `json:"spec"`
	Status PolicyStatus[ClusterPolicySpec] `json:"status,omitzero"`
	kind   Kind
}

// MaxPolicyPriority is the least precedence that a policy can ask for.
const MaxPolicyPriority = 1000

// ClusterPolicySpec has the fields of all three kinds.
type ClusterPolicySpec struct {
	Tier     string        `json:"tier,omitempty" enum:"Admin,Baseline"`
	Priority int           `json:"priority,omitzero" range:"0,1000"`
	Subject  clusterPeer   `json:"subject"`
	Ingress  []clusterRule `json:"ingress,omitempty"`
	Egress   []clusterRule `json:"egress,omitempty"`
	Other    Fields        `json:",embed"`
}

type clusterRule struct {
	Name      string            `json:"name,omitempty"`
	Action    string            `json:"action" enum:"Allow,Accept,Deny,Pass"`
	From      []clusterPeer     `json:"from,omitempty"`
	To        []clusterPeer     `json:"to,omitempty"`
	Ports     []clusterPort     `json:"ports,omitzero"`
	Protocols []clusterProtocol `json:"protocols,omitzero"`
	Other     Fields            `json:",embed"`
}

type clusterPeer struct {
	Namespaces *Selector `json:"namespaces,omitzero"`
	Pods       *struct {
		NamespaceSelector Selector `json:"namespaceSelector,omitzero"`
		PodSelector       Selector `json:"podSelector,omitzero"`
		Other             Fields   `json:",embed"`
	} `json:"pods,omitzero"`
	Nodes       *Selector `json:"nodes,omitzero"`
	Networks    []string  `json:"networks,omitempty"`
	DomainNames []string  `json:"domainNames,omitempty"`
	Other       Fields    `json:",embed"`
}

type numbers struct {
	Protocol Protocol `json:"protocol,omitempty" enum:"TCP,UDP,SCTP"`
	Port     uint16   `json:"port,omitzero"`
	Start    uint16   `json:"start,omitzero"`
	End      uint16   `json:"end,omitzero"`
	Other    Fields   `json:",embed"`
}

type clusterPort struct {
	PortNumber *numbers `json:"portNumber,omitzero"`
	PortRange  *numbers `json:"portRange,omitzero"`
	NamedPort  string   `json:"namedPort,omitempty"`
	Other      Fields   `json:",embed"`
}

type destination struct {
	DestinationPort *struct {
		Number uint16   `json:"number,omitzero"`
		Range  *numbers `json:"range,omitzero"`
		Other  Fields   `json:",embed"`
	} `json:"destinationPort,omitzero"`
	Other Fields `json:",embed"`
}

type clusterProtocol struct {
	TCP                  *destination `json:"tcp,omitzero"`
	UDP                  *destination `json:"udp,omitzero"`
	SCTP                 *destination `json:"sctp,omitzero"`
	DestinationNamedPort string       `json:"destinationNamedPort,omitempty"`
	Other                Fields       `json:",embed"`
}

// Key implements Object.
func (p *ClusterPolicy) Key() Key { return p.kind.Named(p.Name) }

// MarshalJSON implements Object.
func (p *ClusterPolicy) MarshalJSON() ([]byte, error) {
	type plain ClusterPolicy
	return marshalObject(p.kind, (*plain)(p))
}

// Report implements PolicyObject.
func (p *ClusterPolicy) Report() Report { return p.Status.Report }

// Statuses implements PolicyObject.
func (p *ClusterPolicy) Statuses(conditions Conditions, trial *Trial, records bool) (now, next Status) {
	return p.Status, nextStatus(conditions, trial, p.Spec, records)
}

// Validate implements Object.
func (p *ClusterPolicy) Validate() []FieldError { _, errs := p.parse(); return errs }

// Policy implements PolicyObject.
func (p *ClusterPolicy) Policy() Policy {
	policy, faults := p.parse()
	faults = slices.Concat(p.Flaws, faults)
	if len(faults) > 0 {
		return p.closed(policy, faults)
	}
	return policy
}

// Unsupported implements Object.
func (p *ClusterPolicy) Unsupported() []Unsupported {
	found := unsupportedAnnotations(p.Annotations, AnnotationACLLogging, AnnotationMode)
	if _, isWhole := p.logging(); !isWhole {
		found = append(found, Unsupported{Field: AnnotationACLLogging + ` (expected text like {"deny": "alert"})`})
	}
	return found
}

// logging returns the severities that can be read. A typo there must not keep the rules from counting.
func (p *ClusterPolicy) logging() (severities map[Verdict]string, isWhole bool) {
	text := p.Annotations[AnnotationACLLogging]
	isWhole = text == "" || json.Unmarshal([]byte(text), &severities) == nil
	for verdict, severity := range severities {
		if !slices.Contains([]string{"alert", "warning", "notice", "info", "debug"}, severity) {
			delete(severities, verdict)
			isWhole = isWhole && severity == ""
		}
	}
	return severities, isWhole
}

func (p *ClusterPolicy) parse() (Policy, []FieldError) {
	var errs fieldErrors
	var subject Rule
	policy := Policy{Tier: AdminTier, Priority: min(max(p.Spec.Priority, 0), MaxPolicyPriority), Rules: map[Direction][]Rule{}}
	errs.add("metadata.name", checkDNSName(p.Name))
	if p.kind == KindClusterPolicy {
		errs.addChoice("spec.tier", p.Spec.Tier, "Admin", "Baseline")
	}
	if policy.Priority != p.Spec.Priority {
		errs.add("spec.priority", fmt.Errorf("is not from 0 to %d", MaxPolicyPriority))
	}
	if p.kind == KindBaselinePolicy {
		errs.addChoice("metadata.name", p.Name, "default")
		policy.Tier, policy.Priority = BaselineTier, MaxPolicyPriority+1
	} else if p.kind == KindClusterPolicy && p.Spec.Tier == "Baseline" {
		policy.Tier = BaselineTier
	}
	errs.addUnknown("spec", p.Spec.Other)
	p.Spec.Subject.addTo(&subject, &errs, "spec.subject")
	if len(subject.Pods) == 1 {
		policy.Subject = subject.Pods[0]
	} else {
		errs.add("spec.subject", errors.New("needs either namespaces or pods, so the policy selects nothing"))
	}
	for i, rules := range [][]clusterRule{p.Spec.Ingress, p.Spec.Egress} {
		direction := []Direction{Ingress, Egress}[i]
		for j, rule := range rules {
			place := fmt.Sprintf("spec.%s[%d]", strings.ToLower(string(direction)), j)
			policy.Rules[direction] = append(policy.Rules[direction], rule.parse(&errs, place, direction))
		}
	}
	policy.Log, _ = p.logging()
	return policy, errs
}

func (r clusterRule) parse(errs *fieldErrors, place string, direction Direction) Rule {
	peers, side, misplaced := r.From, "from", r.To
	if direction == Egress {
		peers, side, misplaced = r.To, "to", r.From
	}
	errs.addUnknown(place, r.Other)
	errs.addChoice(place+".action", r.Action, "Allow", "Accept", "Deny", "Pass")
	if len(misplaced) > 0 || len(peers) == 0 {
		errs.add(place, fmt.Errorf("needs its peers in %s", side))
	}
	rule := Rule{
		Name: r.Name, Verdict: map[string]Verdict{"Allow": Allow, "Accept": Allow, "Deny": Deny, "Pass": Pass}[r.Action],
		AnyPort: r.Ports == nil && r.Protocols == nil,
	}
	for i, peer := range peers {
		at := fmt.Sprintf("%s.%s[%d]", place, side, i)
		peer.addTo(&rule, errs, at)
		if len(peer.DomainNames) > 0 && (rule.Verdict != Allow || direction != Egress) {
			errs.add(at+".domainNames", errors.New("can only be allowed, in egress"))
		}
	}
	if !rule.AnyPort && len(r.Ports)+len(r.Protocols) == 0 {
		errs.add(place, errors.New("has an empty list of ports or protocols, which would match nothing: leave it out to match all"))
	}
	for i, port := range r.Ports {
		at := fmt.Sprintf("%s.ports[%d]", place, i)
		errs.addUnknown(at, port.Other)
		errs.addExclusive(at, "portNumber, portRange and namedPort", port.PortNumber != nil, port.PortRange != nil, port.NamedPort != "")
		if n := cmp.Or(port.PortNumber, port.PortRange); n != nil || port.NamedPort == "" {
			rule.Ports = append(rule.Ports, cmp.Or(n, &numbers{}).parse(errs, at))
		} else {
			rule.Ports = append(rule.Ports, PortRange{Name: port.NamedPort})
		}
	}
	for i, protocol := range r.Protocols {
		rule.Ports = append(rule.Ports, protocol.parse(errs, fmt.Sprintf("%s.protocols[%d]", place, i)))
	}
	return rule
}

// addExclusive refuses more than one of some fields. Only the first would count, and a Deny would let the others' ports pass.
func (errs *fieldErrors) addExclusive(place, names string, areSet ...bool) {
	first := slices.Index(areSet, true)
	if slices.Contains(areSet[first+1:], true) {
		errs.add(place, fmt.Errorf("takes only one of %s: give each an item of its own", names))
	}
}

func (n numbers) parse(errs *fieldErrors, place string) PortRange {
	ports := PortRange{Protocol: n.Protocol.OrTCP(), First: cmp.Or(n.Port, n.Start), Last: cmp.Or(n.Port, n.End)}
	errs.addUnknown(place, n.Other)
	errs.addExclusive(place, "a port and a range", n.Port != 0, n.Start != 0 || n.End != 0)
	errs.addProtocol(place+".protocol", n.Protocol)
	if ports.First == 0 || ports.Last < ports.First {
		errs.add(place, errors.New("needs a port, or a start and an end in that order"))
	}
	return ports
}

func (p clusterProtocol) parse(errs *fieldErrors, place string) PortRange {
	errs.addUnknown(place, p.Other)
	errs.addExclusive(place, "tcp, udp, sctp and destinationNamedPort",
		p.TCP != nil, p.UDP != nil, p.SCTP != nil, p.DestinationNamedPort != "")
	for i, to := range []*destination{p.TCP, p.UDP, p.SCTP} {
		if to == nil {
			continue
		}
		n := numbers{Start: 1, End: 1<<16 - 1}
		errs.addUnknown(place, to.Other)
		if to.DestinationPort != nil {
			errs.addUnknown(place, to.DestinationPort.Other)
			errs.addExclusive(place, "number and range", to.DestinationPort.Number != 0, to.DestinationPort.Range != nil)
			n = *cmp.Or(to.DestinationPort.Range, &numbers{Port: to.DestinationPort.Number})
		}
		n.Protocol = []Protocol{"TCP", "UDP", "SCTP"}[i]
		return n.parse(errs, place)
	}
	if p.DestinationNamedPort == "" {
		errs.add(place, errors.New("needs tcp, udp, sctp or destinationNamedPort"))
	}
	return PortRange{Name: p.DestinationNamedPort}
}

func (p clusterPeer) addTo(rule *Rule, errs *fieldErrors, place string) {
	errs.addUnknown(place, p.Other)
	errs.addSelector(place+".namespaces", p.Namespaces)
	errs.addSelector(place+".nodes", p.Nodes)
	if p.Namespaces != nil {
		rule.Pods = append(rule.Pods, PodSet{Namespaces: *p.Namespaces})
	}
	if p.Pods != nil {
		errs.addUnknown(place+".pods", p.Pods.Other)
		errs.addSelector(place+".pods.namespaceSelector", &p.Pods.NamespaceSelector)
		errs.addSelector(place+".pods.podSelector", &p.Pods.PodSelector)
		rule.Pods = append(rule.Pods, PodSet{p.Pods.NamespaceSelector, p.Pods.PodSelector})
	}
	if p.Nodes != nil {
		rule.Nodes = append(rule.Nodes, *p.Nodes)
	}
	rule.Networks = append(rule.Networks, errs.addNetworks(place+".networks", p.Networks)...)
	for i, text := range p.DomainNames {
		domain, err := parseDomain(text, manyLabels)
		errs.add(fmt.Sprintf("%s.domainNames[%d]", place, i), err)
		rule.Domains = append(rule.Domains, domain)
	}
	if p.Namespaces == nil && p.Pods == nil && p.Nodes == nil && len(p.Networks)+len(p.DomainNames) == 0 {
		errs.add(place, errors.New("has no peer that kiln knows"))
	}
}
