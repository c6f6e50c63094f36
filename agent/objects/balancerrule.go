package objects

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// This file has what SwitchLBRule and RouterLBRule share.

// AnnotationHealthCheck has backends probed. That is the default for a rule, and not for a Service.
const AnnotationHealthCheck = annotationPrefix + "service_health_check"

// Balancing is where a rule leads.
type Balancing struct {
	Namespace string   `json:"namespace,omitempty"`
	Selector  []string `json:"selector,omitempty"`
	// Endpoints take the place of Selector.
	Endpoints       []string       `json:"endpoints,omitempty"`
	Ports           []BalancedPort `json:"ports"`
	SessionAffinity string         `json:"sessionAffinity,omitempty" enum:"ClientIP,None,"`
}

// A BalancedPort is one port of a rule.
type BalancedPort struct {
	Name       string   `json:"name,omitempty"`
	Protocol   Protocol `json:"protocol,omitempty"`
	Port       uint16   `json:"port"`
	TargetPort uint16   `json:"targetPort,omitzero"`
}

// BalancerResult is what a rule has been given.
type BalancerResult struct {
	Vpc   string `json:"vpc,omitempty"`
	IPs   string `json:"address,omitempty"`
	Ports string `json:"ports,omitempty"`
	// Backends counts those that it has, whether they answer their probes or not.
	Backends int `json:"backends"`
	// Probed lists the Subnets in which it needs an address to probe from.
	Probed []string `json:"probedSubnets,omitempty"`
}

func (b Balancing) check(errs *fieldErrors) {
	const mostPorts, mostEndpoints = 100, 1000
	errs.add("spec.namespace", checkDNSName(b.PodsNamespace()))
	errs.addPairs("spec.selector", b.Selector)
	errs.addChoice("spec.sessionAffinity", b.SessionAffinity, "", "ClientIP", "None")
	errs.addLimit("spec.endpoints", len(b.Endpoints), mostEndpoints)
	errs.addLimit("spec.ports", len(b.Ports), mostPorts)
	for i, text := range b.Endpoints {
		errs.add(fmt.Sprintf("spec.endpoints[%d]", i), checkUnicast(text))
	}
	if len(b.Selector)+len(b.Endpoints) == 0 {
		errs.add("spec.selector", errors.New("or endpoints is required"))
	}
	if len(b.Ports) == 0 {
		errs.add("spec.ports", errRequired)
	}
	seen := map[string]bool{}
	for i, p := range b.OwnPorts() {
		field := fmt.Sprintf("spec.ports[%d]", i)
		errs.addProtocol(field+".protocol", p.Protocol)
		errs.addRange(field+".port", int(p.Port), 1, 65535)
		if seen[p.String()] {
			errs.add(field, fmt.Errorf("%v is given twice", p))
		}
		seen[p.String()] = true
	}
}

func (p BalancedPort) String() string { return fmt.Sprintf("%d/%s", p.Port, p.Protocol) }

// OwnPorts returns the ports with their defaults.
func (b Balancing) OwnPorts() []BalancedPort {
	ports := slices.Clone(b.Ports)
	for i, p := range ports {
		ports[i].Protocol = Protocol(strings.ToUpper(string(p.Protocol.OrTCP())))
		ports[i].TargetPort = cmp.Or(p.TargetPort, p.Port)
	}
	return ports
}

// PortsText is the value of BalancerResult.Ports.
func (b Balancing) PortsText() string { return joinBy(b.OwnPorts(), BalancedPort.String) }

// PodsNamespace returns that in which it selects.
func (b Balancing) PodsNamespace() string { return cmp.Or(b.Namespace, DefaultNamespace) }

// Pods selects the backends, unless there are endpoints.
func (b Balancing) Pods() Selector { return new(fieldErrors).addPairs("", b.Selector) }

// Listed returns the endpoints.
func (b Balancing) Listed() []netip.Addr { return validAddrs(b.Endpoints) }

var balancerPrinted = []PrinterColumn{
	{"Vpc", "string", ".status.vpc"}, {"Address", "string", ".status.address"}, {"Ports", "string", ".status.ports"},
}

func balancerColumns[S CustomSpec]() []Column[*Custom[S, BalancerResult]] {
	type rule = *Custom[S, BalancerResult]
	return []Column[rule]{
		nameColumn[rule](),
		{"VPC", func(o rule) string { return o.Status.Result.Vpc }},
		{"ADDRESS", func(o rule) string { return o.Status.Result.IPs }},
		{"PORTS", func(o rule) string { return o.Status.Result.Ports }},
		{"BACKENDS", func(o rule) string { return fmt.Sprint(o.Status.Result.Backends) }},
		sourceColumn[rule](),
		statusColumn[rule](),
	}
}

// HasPort reports whether a rule has been given one.
func (r BalancerResult) HasPort(p BalancedPort) bool {
	return slices.Contains(splitList(r.Ports), p.String())
}
