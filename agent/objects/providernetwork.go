package objects

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
)

const KindProviderNetwork Kind = "ProviderNetwork"

var _ = define(Descriptor[*ProviderNetwork]{
	Kind: KindProviderNetwork, Group: KubeOVNGroup, Versions: v1, Plural: "provider-networks",
	Declarable: true, IsReadByNodes: true, Concerns: AllHosts, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{
		{"Interface", "string", ".spec.defaultInterface"},
	},
	New: func() *ProviderNetwork { return new(ProviderNetwork) },
	Columns: []Column[*ProviderNetwork]{
		nameColumn[*ProviderNetwork](),
		{"INTERFACE", func(o *ProviderNetwork) string { return o.Spec.DefaultInterface }},
		{"READY-NODES", func(o *ProviderNetwork) string { return strconv.Itoa(len(o.Status.Result.ReadyNodes)) }},
		sourceColumn[*ProviderNetwork](),
		statusColumn[*ProviderNetwork](),
	},
})

// ProviderNetwork is a physical network, and the interface that each host has on it.
type ProviderNetwork = Custom[ProviderSpec, ProviderResult]

// ProviderSpec is what the operator asks of a ProviderNetwork.
type ProviderSpec struct {
	DefaultInterface string `json:"defaultInterface"`
	CustomInterfaces []struct {
		Interface string   `json:"interface"`
		Nodes     []string `json:"nodes,omitempty"`
	} `json:"customInterfaces,omitempty"`
	NodeSelector Selector `json:"nodeSelector,omitzero"`
	ExcludeNodes []string `json:"excludeNodes,omitempty"`

	// ExchangeLinkName gives the bridge the interface's name, and the interface the bridge's.
	ExchangeLinkName bool `json:"exchangeLinkName,omitzero"`
	// MakesInterface makes one that is named like a VLAN device.
	MakesInterface bool `json:"autoCreateVlanSubinterfaces,omitzero"`
	// VlanInterfaces are the host's VLAN devices on the interface that move to the bridge. With MovesAllVlans, all do.
	VlanInterfaces []Text `json:"vlanInterfaces,omitempty"`
	MovesAllVlans  bool   `json:"preserveVlanInterfaces,omitzero"`

	Other Fields `json:",embed"`
}

// Text is a string, or the JSON of another value. It is for a field whose bad value must not make its object unreadable.
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(value []byte) error {
	if json.Unmarshal(value, (*string)(t)) != nil {
		*t = Text(value)
	}
	return nil
}

// CheckOptions returns why a setting is left out, while the rest is in force.
func (s ProviderSpec) CheckOptions() error {
	for i, name := range s.VlanInterfaces {
		_, notNumber := strconv.Atoi(string(name))
		if notNumber == nil || checkInterface(string(name)) != nil {
			return fmt.Errorf("spec.vlanInterfaces[%d] is without effect: %.40q is not a name like eth1.10", i, name)
		}
	}
	return nil
}

// ProviderResult sums up what the hosts report.
type ProviderResult struct {
	Ready         bool     `json:"ready"`
	ReadyNodes    []string `json:"readyNodes,omitempty"`
	NotReadyNodes []string `json:"notReadyNodes,omitempty"`
	Vlans         []string `json:"vlans,omitempty"`
}

const longestInterface = 15

// ProviderBridge returns the name of a ProviderNetwork's bridge. One that would be too long ends in a hash instead.
func ProviderBridge(name string) string {
	bridge := "br-" + name
	if len(bridge) <= longestInterface {
		return bridge
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.9s%x", bridge, sum[:3])
}

func (ProviderSpec) kind() Kind { return KindProviderNetwork }

// Others implements Extensible.
func (s ProviderSpec) Others() (Fields, map[string]OtherField) { return s.Other, nil }

func (s ProviderSpec) check(m *Meta, errs *fieldErrors) {
	if ProviderBridge(m.Name) == "br-int" {
		errs.add("metadata.name", errors.New("may not be int, as br-int is not its to have"))
	}
	errs.add("spec.defaultInterface", checkInterface(s.DefaultInterface))
	errs.addSelector("spec.nodeSelector", &s.NodeSelector)
	var named []string
	for i, custom := range s.CustomInterfaces {
		place := fmt.Sprintf("spec.customInterfaces[%d]", i)
		errs.add(place+".interface", checkInterface(custom.Interface))
		if at := slices.IndexFunc(custom.Nodes, func(node string) bool { return slices.Contains(named, node) }); at >= 0 {
			errs.add(place+".nodes", fmt.Errorf("%s has an interface already", custom.Nodes[at]))
		}
		named = append(named, custom.Nodes...)
	}
}

func checkInterface(name string) error {
	if len(name) > longestInterface || strings.Trim(name, ".") == "" && name != "" {
		return fmt.Errorf("%q is not an interface's name of at most %d characters", name, longestInterface)
	}
	return checkWord(name)
}

// InterfaceOn returns nothing for a Node that is left out.
func (s ProviderSpec) InterfaceOn(node string, labels map[string]string) string {
	if slices.Contains(s.ExcludeNodes, node) || !s.NodeSelector.Matches(labels) {
		return ""
	}
	for _, custom := range s.CustomInterfaces {
		if slices.Contains(custom.Nodes, node) {
			return custom.Interface
		}
	}
	return s.DefaultInterface
}
