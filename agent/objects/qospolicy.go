package objects

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
)

const KindQoSPolicy Kind = "QoSPolicy"

var _ = define(Descriptor[*QoSPolicy]{
	Kind: KindQoSPolicy, Group: KubeOVNGroup, Versions: v1, Plural: "qos-policies", ShortNames: []string{"qos"},
	Declarable: true, Concerns: AllHosts, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{{"Shared", "boolean", ".spec.shared"}, {"BindingType", "string", ".spec.bindingType"}},
	New:     func() *QoSPolicy { return new(QoSPolicy) },
	Columns: []Column[*QoSPolicy]{
		nameColumn[*QoSPolicy](),
		{"FOR", func(o *QoSPolicy) string { return string(o.shownSpec().Binding) }},
		{"RULES", func(o *QoSPolicy) string { return fmt.Sprint(len(o.shownSpec().Rules)) }},
		sourceColumn[*QoSPolicy](),
		statusColumn[*QoSPolicy](),
	},
})

// QoSPolicy limits the bandwidth of an IptablesEIP, or of a whole VpcNatGateway.
type QoSPolicy = Custom[QoSPolicySpec, QoSPolicyResult]

// A QoSBinding says which kind may name a QoSPolicy.
type QoSBinding string

// The bindings.
const (
	OnAddress QoSBinding = "EIP"
	OnGateway QoSBinding = "NATGW"
)

// QoSPolicySpec is what the operator asks.
type QoSPolicySpec struct {
	Binding QoSBinding  `json:"bindingType" enum:"EIP,NATGW"`
	Shared  bool        `json:"shared,omitzero"`
	Rules   []LimitRule `json:"bandwidthLimitRules,omitempty"`
}

// QoSPolicyResult repeats what is in force.
type QoSPolicyResult struct {
	Binding QoSBinding  `json:"bindingType,omitempty"`
	Shared  bool        `json:"shared"`
	Rules   []LimitRule `json:"bandwidthLimitRules,omitempty"`
}

// A LimitRule is one limit, as it is written.
type LimitRule struct {
	Name       string `json:"name"`
	Direction  string `json:"direction" enum:"ingress,egress"`
	Rate       string `json:"rateMax"`
	Burst      string `json:"burstMax,omitempty"`
	Priority   int    `json:"priority,omitzero"`
	Interface  string `json:"interface,omitempty"`
	MatchType  string `json:"matchType,omitempty" enum:"ip,"`
	MatchValue string `json:"matchValue,omitempty"`
}

// A Limit is a LimitRule in real types.
type Limit struct {
	Name string
	Bandwidth
	Priority int
	// IsInward means that it is for what the gateway receives, and IsOnVpcSide that it is at its port in the Vpc.
	IsInward, IsOnVpcSide bool
	// At most one of these is valid.
	From, To netip.Prefix
}

// MostLimits bounds the rules of one QoSPolicy.
const MostLimits = 100

func (QoSPolicySpec) kind() Kind { return KindQoSPolicy }

func (s QoSPolicySpec) check(_ *Meta, errs *fieldErrors) {
	errs.addChoice("spec.bindingType", string(s.Binding), string(OnAddress), string(OnGateway))
	errs.addLimit("spec.bandwidthLimitRules", len(s.Rules), MostLimits)
	s.parse(errs)
}

// Limits is for a spec that is valid.
func (s QoSPolicySpec) Limits() []Limit { return s.parse(new(fieldErrors)) }

func (s QoSPolicySpec) parse(errs *fieldErrors) (limits []Limit) {
	for i, rule := range s.Rules {
		field := fmt.Sprintf("spec.bandwidthLimitRules[%d].", i)
		errs.add(field+"name", checkWord(rule.Name))
		errs.addChoice(field+"direction", rule.Direction, "ingress", "egress")
		errs.addChoice(field+"interface", rule.Interface, "", "net1", "eth0")
		errs.addChoice(field+"matchType", rule.MatchType, "", "ip")
		errs.addRange(field+"priority", rule.Priority, 0, math.MaxUint16)
		l := Limit{Name: rule.Name, Priority: rule.Priority, IsInward: rule.Direction == "ingress", IsOnVpcSide: rule.Interface == "eth0"}
		if l.IsOnVpcSide && s.Binding == OnAddress {
			errs.add(field+"interface", errors.New("must be net1 for an address, which the Vpc's side does not see"))
		}
		const kilobitsPerMegabit, kilobitsPerMegabyte = 1000, 8000
		l.Rate = errs.addKilobits(field+"rateMax", rule.Rate, kilobitsPerMegabit)
		if rule.Burst != "" {
			l.Burst = errs.addKilobits(field+"burstMax", rule.Burst, kilobitsPerMegabyte)
		}
		l.Burst = cmp.Or(l.Burst, UsualBurst(l.Rate))
		l.From, l.To = errs.addEnd(field+"matchValue", rule.MatchValue)
		limits = append(limits, l)
	}
	return limits
}

func (errs *fieldErrors) addKilobits(field, text string, unit float64) int64 {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	kilobits := math.Round(number * unit)
	if isInRange := kilobits >= 1 && kilobits <= math.MaxUint32; err != nil || !isInRange {
		errs.add(field, fmt.Errorf("%.40q is not a number from %g to %.0f", text, 1/unit, math.Floor(math.MaxUint32/unit)))
		return 0
	}
	return int64(kilobits)
}

func (errs *fieldErrors) addEnd(field, text string) (from, to netip.Prefix) {
	words := strings.Fields(text)
	if len(words) == 0 {
		return from, to
	}
	network, err := parseDestination(words[len(words)-1])
	switch {
	case err == nil && len(words) == 2 && words[0] == "src":
		from = network
	case err == nil && len(words) == 2 && words[0] == "dst":
		to = network
	default:
		errs.add(field, fmt.Errorf(`%.80q is not like "src 192.0.2.0/24" or "dst 192.0.2.0/24"`, text))
	}
	return from, to
}
