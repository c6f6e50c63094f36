package cobaltcore

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	cobaltCoreAPI   = "/apis/ovn.openstack.c5c3.io/v1alpha1"
	assignmentsPath = "/apis/kiln.internal/v1/chassisassignments"
	finalizer       = "kiln.internal/chassis"
)

type metadata struct {
	Name        string            `json:"name,omitempty"`
	Namespace   string            `json:"namespace,omitempty"`
	Version     string            `json:"resourceVersion,omitempty"`
	Generation  int64             `json:"generation,omitzero"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Finalizers  []string          `json:"finalizers,omitempty"`
	Created     time.Time         `json:"creationTimestamp,omitzero"`
	Deleted     time.Time         `json:"deletionTimestamp,omitzero"`
}

// A chassisObject is an OVNChassis. Its parts are decoded apart, so that one bad object costs no other.
type chassisObject struct {
	Metadata metadata       `json:"metadata"`
	Spec     jsontext.Value `json:"spec"`
	Status   jsontext.Value `json:"status"`
}

type chassisStatus struct {
	ObservedGeneration int64        `json:"observedGeneration"`
	Desired            int          `json:"desiredNumberScheduled"`
	Ready              int          `json:"numberReady"`
	ClientSecretName   string       `json:"clientSecretName"`
	Nodes              []nodeStatus `json:"nodes"`
	Conditions         []condition  `json:"conditions"`
}

type nodeStatus struct {
	Name             string `json:"name"`
	SystemID         string `json:"systemID,omitempty"`
	Gateway          bool   `json:"gateway,omitzero"`
	GatewayEvacuated bool   `json:"gatewayEvacuated,omitzero"`
	Leaving          bool   `json:"leaving,omitzero"`
}

type condition struct {
	Type               string `json:"type"`
	Status             string `json:"status"`
	Reason             string `json:"reason"`
	Message            string `json:"message"`
	ObservedGeneration int64  `json:"observedGeneration"`
	Since              string `json:"lastTransitionTime"`
}

// A centralObject is an OVNCentral, which another operator serves.
type centralObject struct {
	Status jsontext.Value `json:"status"`
}

// A readiness is the status of a Node or a Pod.
type readiness struct {
	Conditions []struct {
		Type   string `json:"type"`
		Status string `json:"status"`
	} `json:"conditions"`
}

func (r readiness) isReady() bool {
	for _, c := range r.Conditions {
		if c.Type == "Ready" {
			return c.Status == "True"
		}
	}
	return false
}

type nodeObject struct {
	Metadata struct {
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	Status readiness `json:"status"`
}

type podObject struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		NodeName string `json:"nodeName"`
	} `json:"spec"`
	Status readiness `json:"status"`
}

func (p podObject) isReady() bool { return p.Status.isReady() && p.Metadata.Deleted.IsZero() }

// An assignment is a ChassisAssignment.
type assignment struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
	Spec       orders   `json:"spec"`
	// Status is nil until the host has seen it, and the host changes nothing before it has written one.
	Status *report `json:"status,omitzero"`
}

// orders are all that a host needs, so that it can leave when the objects that they came from are gone.
type orders struct {
	// Class names the OVNChassis.
	Class           string    `json:"ovnChassis"`
	Central         central   `json:"central"`
	Gateway         bool      `json:"gateway"`
	Leaving         bool      `json:"leaving"`
	BridgeMappings  []mapping `json:"bridgeMappings,omitempty"`
	EncapType       string    `json:"encapType"`
	ProbeIntervalMs int       `json:"remoteProbeIntervalMs"`
}

// A central is zero for kiln's own.
type central struct {
	Name       string `json:"name,omitempty"`
	Southbound string `json:"southbound,omitempty"`
	Northbound string `json:"northbound,omitempty"`
	Secret     string `json:"clientSecretName,omitempty"`
}

type mapping struct {
	PhysicalNetwork string `json:"physicalNetwork"`
	Bridge          string `json:"bridge"`
}

// A report is what a host says. An obstacle is empty if there is none.
type report struct {
	ObservedGeneration int64  `json:"observedGeneration"`
	SystemID           string `json:"systemID"`
	Gateway            bool   `json:"gateway"`
	HasLeft            bool   `json:"hasLeft"`
	OVSObstacle        string `json:"ovsObstacle"`
	ChassisObstacle    string `json:"chassisObstacle"`
	DrainObstacle      string `json:"drainObstacle"`
}

// hasAnswered reports whether the status is about the present spec.
func (a assignment) hasAnswered() bool {
	return a.Status != nil && a.Status.ObservedGeneration == a.Metadata.Generation
}
