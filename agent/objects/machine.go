package objects

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
)

const KindMachine Kind = "Machine"

var _ = define(Descriptor[*Machine]{
	Kind: KindMachine, Group: KilnGroup, Versions: v1, Plural: "machines", Namespaced: true,
	Declarable: true, Concerns: AllHosts,
	Printed: []PrinterColumn{
		{"Node", "string", ".spec.nodeName"}, {"Address", "string", ".status.address"}, {"MAC", "string", ".status.mac"},
	},
	New: func() *Machine { return new(Machine) },
	Columns: []Column[*Machine]{
		nameColumn[*Machine](),
		{"NODE", func(o *Machine) string { return joinSet(o.shownSpec().Node, o.shownSpec().NextNode) }},
		{"ADDRESS", func(o *Machine) string { return o.Status.Result.IPs }},
		{"MAC", func(o *Machine) string { return o.Status.Result.MAC }},
		{"INTERFACE-ID", func(o *Machine) string { return o.Status.Result.InterfaceID }},
		statusColumn[*Machine](),
	},
})

// Machine is the port of a virtual machine, which its hypervisor plugs in. To all other kinds it is a Pod.
type Machine = Custom[MachineSpec, MachineResult]

// MachineSpec is what the operator asks.
type MachineSpec struct {
	Node string `json:"nodeName"`
	// NextNode takes the port too, from the moment that the guest announces itself there.
	NextNode       string   `json:"migratingTo,omitempty"`
	InterfaceID    string   `json:"interfaceID,omitempty"`
	Subnet         string   `json:"subnet,omitempty"`
	Addresses      []string `json:"addresses,omitempty"`
	MAC            string   `json:"macAddress,omitempty"`
	SecurityGroups []string `json:"securityGroups,omitempty"`
}

// MachineResult is what it has been given.
type MachineResult struct {
	Subnet      string `json:"subnet,omitempty"`
	IPs         string `json:"address,omitempty"`
	MAC         string `json:"mac,omitempty"`
	InterfaceID string `json:"interfaceID,omitempty"`
}

func (MachineSpec) kind() Kind { return KindMachine }

func (MachineSpec) annotations() []string { return portAnnotations }

// A UUID has no dot, and so is the name of no Pod's port.
var uuidPattern = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func (s MachineSpec) check(_ *Meta, errs *fieldErrors) {
	errs.add("spec.nodeName", checkWord(s.Node))
	if s.NextNode != "" {
		errs.add("spec.migratingTo", checkWord(s.NextNode))
	}
	if s.NextNode != "" && s.NextNode == s.Node {
		errs.add("spec.migratingTo", errors.New("is the Node that it is on"))
	}
	if s.InterfaceID != "" && !uuidPattern.MatchString(s.InterfaceID) {
		errs.add("spec.interfaceID", fmt.Errorf("%.60q is not a UUID", s.InterfaceID))
	}
	if s.Subnet != "" {
		errs.add("spec.subnet", checkDNSName(s.Subnet))
	}
	_, err := parseAddrs(strings.Join(s.Addresses, ","))
	errs.add("spec.addresses", err)
	errs.addMAC(s.MAC)
	errs.addNames("spec.securityGroups", s.SecurityGroups)
	errs.addLimit("spec.securityGroups", len(s.SecurityGroups), MostGroupsOfAPort)
}

// Request is for a spec that is valid.
func (s MachineSpec) Request() Request {
	ips, _ := parseAddrs(strings.Join(s.Addresses, ","))
	return Request{Subnet: s.Subnet, IPs: ips, MAC: new(fieldErrors).addMAC(s.MAC)}
}

// AsPod returns a Pod that asks for the same.
func (s MachineSpec) AsPod(meta Meta) *Pod {
	notes := s.Request().Annotations()
	for _, key := range portAnnotations {
		notes[key] = meta.Annotations[key]
	}
	notes[AnnotationSecurityGroups] = joinSet(strings.Join(s.SecurityGroups, ","), notes[AnnotationSecurityGroups])
	maps.DeleteFunc(notes, func(_, value string) bool { return value == "" })
	return &Pod{
		Meta: Meta{
			Name: meta.Name, Namespace: meta.Namespace, Labels: meta.Labels, Annotations: notes, UID: meta.UID, Created: meta.Created,
		},
		Spec: PodSpec{NodeName: s.Node}, StandsFor: KindMachine, InterfaceID: strings.ToLower(s.InterfaceID),
	}
}
