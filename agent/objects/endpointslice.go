package objects

import (
	"errors"
	"fmt"
)

const KindEndpointSlice Kind = "EndpointSlice"

var _ = define(Descriptor[*EndpointSlice]{
	Kind: KindEndpointSlice, Group: "discovery.k8s.io", Versions: v1, Plural: "endpointslices", Namespaced: true,
	Declarable: true, IsReadByNodes: true,
	New: func() *EndpointSlice { return new(EndpointSlice) },
	Columns: []Column[*EndpointSlice]{
		nameColumn[*EndpointSlice](),
		sourceColumn[*EndpointSlice](),
	},
})

// EndpointSlice is some of a Service's backends. Its manifest has the members of Spec at the top.
type EndpointSlice struct {
	Meta `json:"metadata"`
	Spec Endpoints `json:"spec"`
	plainObject
}

// Endpoints is the content of an EndpointSlice.
type Endpoints struct {
	AddressType string         `json:"addressType"`
	Endpoints   []Endpoint     `json:"endpoints,omitempty"`
	Ports       []EndpointPort `json:"ports,omitempty"`
}

// ServiceLabel names the Service of an EndpointSlice.
const ServiceLabel = "kubernetes.io/service-name"

// Endpoint is one backend. Only its first address counts.
type Endpoint struct {
	Addresses []string `json:"addresses"`
	NodeName  string   `json:"nodeName,omitempty"`
	Zone      string   `json:"zone,omitempty"`
	// TargetRef tells its Pod from one with the same address in another Vpc.
	TargetRef struct {
		Kind Kind   `json:"kind,omitempty"`
		Name string `json:"name,omitempty"`
	} `json:"targetRef,omitzero"`
	// Hints say for whose clients it is meant.
	Hints struct {
		ForZones []Named `json:"forZones,omitempty"`
		ForNodes []Named `json:"forNodes,omitempty"`
	} `json:"hints,omitzero"`
	Conditions struct {
		// Ready and Serving hold unless they are false.
		Ready       *bool `json:"ready,omitempty"`
		Serving     *bool `json:"serving,omitempty"`
		Terminating bool  `json:"terminating,omitzero"`
	} `json:"conditions,omitzero"`
}

// Named is a zone or a Node.
type Named struct {
	Name string `json:"name"`
}

// EndpointPort is where the backends serve the Service's port of its name.
type EndpointPort struct {
	Name        string   `json:"name,omitempty"`
	Protocol    Protocol `json:"protocol,omitempty"`
	AppProtocol string   `json:"appProtocol,omitempty"`
	Port        uint16   `json:"port,omitzero"`
}

// Key implements Object.
func (e *EndpointSlice) Key() Key { return Key{KindEndpointSlice, e.Namespace, e.Name} }

// MarshalJSON implements Object.
func (e *EndpointSlice) MarshalJSON() ([]byte, error) {
	type plain EndpointSlice
	return marshalObject(KindEndpointSlice, (*plain)(e))
}

// Validate implements Object.
func (e *EndpointSlice) Validate() []FieldError {
	var errs fieldErrors
	for i, endpoint := range e.Spec.Endpoints {
		place := fmt.Sprintf("endpoints[%d].addresses", i)
		if len(validAddrs(endpoint.Addresses)) == 0 {
			errs.add(place, errors.New("expected an IP address"))
		} else {
			errs.add(place, checkUnicast(endpoint.Addresses[0]))
		}
	}
	return errs
}
