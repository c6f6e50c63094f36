package objects

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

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
	return s.Other, map[string]OtherField{"vlanInterfaces": {Type: ListField}, "exchangeLinkName": flag, "autoCreateVlanSubinterfaces": flag, "preserveVlanInterfaces": flag}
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

// Providers returns the physical networks that the host has, and with a cause those that it cannot reach.
func (n *Node) Providers() (faults map[string]string) {
	_ = json.Unmarshal([]byte(n.Annotations[AnnotationProviders]), &faults)
	return faults
}

// Vlan is a tag on a physical network.
type Vlan = Custom[VlanSpec, VlanResult]

// VlanSpec is what the operator asks of a Vlan. Each field has an older name too.
type VlanSpec struct {
	ID          int    `json:"id,omitzero" range:"0,4095"`
	Provider    string `json:"provider,omitempty"`
	OldID       int    `json:"vlanId,omitzero" range:"0,4095"`
	OldProvider string `json:"providerInterfaceName,omitempty"`
}

// VlanResult is what the controller reports about a Vlan.
type VlanResult struct {
	Subnets  []string `json:"subnets,omitempty"`
	Conflict bool     `json:"conflict,omitzero"`
}

// A Wire is a physical network and a tag on it, which is zero for none.
type Wire struct {
	Network string
	Tag     int
}

// Wire returns what the Vlan names.
func (s VlanSpec) Wire() Wire { return Wire{cmp.Or(s.Provider, s.OldProvider), cmp.Or(s.ID, s.OldID)} }

func (VlanSpec) kind() Kind { return KindVlan }

func (s VlanSpec) check(_ *Meta, errs *fieldErrors) {
	if tag := s.Wire().Tag; tag < 0 || tag > 4095 {
		errs.add("spec.id", errors.New("is not from 0 to 4095"))
	}
	errs.add("spec.provider", checkWord(s.Wire().Network))
}
