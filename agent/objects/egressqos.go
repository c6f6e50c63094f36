package objects

import (
	"errors"
	"fmt"
	"net/netip"
)

const KindEgressQoS Kind = "EgressQoS"

var _ = define(Descriptor[*EgressQoS]{
	Kind: KindEgressQoS, Group: OVNKubernetesGroup, Versions: v1, Plural: "egressqoses", Namespaced: true,
	Declarable: true, Concerns: HostsOfNamespace,
	New: func() *EgressQoS { return new(EgressQoS) },
	Columns: []Column[*EgressQoS]{
		nameColumn[*EgressQoS](),
		sourceColumn[*EgressQoS](),
		statusColumn[*EgressQoS](),
	},
})

// EgressQoS marks what leaves a namespace's Pods.
type EgressQoS = Custom[QoSSpec, Outcome]

// QoSSpec is the rules, of which the first that applies decides.
type QoSSpec struct {
	Egress []QoSRule `json:"egress,omitempty"`
}

// QoSRule gives some packets a DSCP.
type QoSRule struct {
	DSCP        int64    `json:"dscp" range:"0,63"`
	Destination string   `json:"dstCIDR,omitempty"`
	PodSelector Selector `json:"podSelector,omitzero"`
}

// To returns the destinations.
func (r QoSRule) To() []netip.Prefix {
	if network, err := parseDestination(r.Destination); err == nil {
		return []netip.Prefix{network}
	}
	return Everywhere
}

const mostQoSRules = 1000

func (QoSSpec) kind() Kind { return KindEgressQoS }

func (s QoSSpec) check(m *Meta, errs *fieldErrors) {
	errs.addChoice("metadata.name", m.Name, "default")
	errs.addLimit("spec.egress", len(s.Egress), mostQoSRules)
	for i, rule := range s.Egress {
		place := fmt.Sprintf("spec.egress[%d]", i)
		if rule.DSCP < 0 || rule.DSCP > 63 {
			errs.add(place+".dscp", errors.New("is not from 0 to 63"))
		}
		if _, err := parseDestination(rule.Destination); rule.Destination != "" {
			errs.add(place+".dstCIDR", err)
		}
		errs.addSelector(place+".podSelector", &rule.PodSelector)
	}
}
