package objects

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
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
	Other        Fields   `json:",embed"`
}

// ProviderResult sums up what the hosts report.
type ProviderResult struct {
	Ready         bool     `json:"ready"`
	ReadyNodes    []string `json:"readyNodes,omitempty"`
	NotReadyNodes []string `json:"notReadyNodes,omitempty"`
	Vlans         []string `json:"vlans,omitempty"`
}

const longestInterface = 15

// ProviderBridge returns the name of a ProviderNetwork's bridge.
func ProviderBridge(name string) string { return "br-" + name }

func (ProviderSpec) kind() Kind { return KindProviderNetwork }

// Others implements Extensible.
func (s ProviderSpec) Others() (Fields, map[string]OtherField) {
	flag := OtherField{Type: BoolField}
	return s.Other, map[string]OtherField{
		"vlanInterfaces": {Type: ListField}, "exchangeLinkName": flag, "autoCreateVlanSubinterfaces": flag, "preserveVlanInterfaces": flag,
	}
}

func (s ProviderSpec) check(m *Meta, errs *fieldErrors) {
	if bridge := ProviderBridge(m.Name); len(bridge) > longestInterface || bridge == "br-int" {
		errs.add("metadata.name", fmt.Errorf("its bridge %s must have at most %d characters, and not be br-int", bridge, longestInterface))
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
