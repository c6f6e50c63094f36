package objects

import (
	"cmp"

	"github.com/go-json-experiment/json"
)

// A store makes these up for a Pod: what Pod.Probes returns, and "true" while its own checks say that it cannot serve.
const (
	AnnotationProbes  = "kiln/probes"
	AnnotationUnready = "kiln/unready"
)

// A ProbeScheme says how the kubelet checks a port.
type ProbeScheme string

// The schemes.
const (
	TCPProbe   ProbeScheme = "tcp"
	HTTPProbe  ProbeScheme = "http"
	HTTPSProbe ProbeScheme = "https"
	GRPCProbe  ProbeScheme = "grpc"
)

// A Probe is one of the kubelet's. Without a host, it goes to the Pod's own address.
type Probe struct {
	Scheme  ProbeScheme `json:"scheme"`
	Host    string      `json:"host,omitempty"`
	Port    uint16      `json:"port"`
	Path    string      `json:"path,omitempty"`
	Headers []Header    `json:"headers,omitempty"`
	Seconds int         `json:"periodSeconds,omitzero"`
}

// A Header is one of a probe's request.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Probes returns those of all its containers.
func (p *Pod) Probes() (probes []Probe) {
	_ = json.Unmarshal([]byte(cmp.Or(p.Annotations[AnnotationProbes], "[]")), &probes) // only a store writes it
	return probes
}

// CanServe is false for a Pod that is not ready, or is being deleted.
func (p *Pod) CanServe() bool { return p.Annotations[AnnotationUnready] == "" && !p.Terminating() }
