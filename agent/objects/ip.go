package objects

import (
	"net/netip"
	"strings"
)

const KindIP Kind = "IP"

var _ = define(Descriptor[*IP]{
	Kind: KindIP, Group: KubeOVNGroup, Versions: v1, Plural: "ips",
	IsRequired: true, IsReadByNodes: true, Verbs: []string{"get", "create", "patch", "delete"},
	Printed: []PrinterColumn{
		{"V4IP", "string", ".spec.v4IpAddress"},
		{"V6IP", "string", ".spec.v6IpAddress"},
		{"MAC", "string", ".spec.macAddress"},
		{"Node", "string", ".spec.nodeName"},
		{"Subnet", "string", ".spec.subnet"},
	},
	New: func() *IP { return new(IP) },
	Columns: []Column[*IP]{
		nameColumn[*IP](),
		{"NODE", func(o *IP) string { return o.Spec.NodeName }},
		{"SUBNET", func(o *IP) string { return o.Spec.Subnet }},
		{"ADDRESS", func(o *IP) string { return o.Spec.IPAddress }},
		{"MAC", func(o *IP) string { return o.Spec.MACAddress }},
	},
})

// IP shows one allocation, under the name of its port. The controller makes it, or else it is a reservation.
type IP struct {
	Meta `json:"metadata"`
	Spec IPSpec `json:"spec"`
	plainObject
}

// IPSpec is an allocation.
type IPSpec struct {
	PodName     string `json:"podName,omitempty"`
	Namespace   string `json:"namespace,omitempty"`
	Subnet      string `json:"subnet,omitempty"`
	NodeName    string `json:"nodeName,omitempty"`
	IPAddress   string `json:"ipAddress,omitempty"`
	V4IPAddress string `json:"v4IpAddress,omitempty"`
	V6IPAddress string `json:"v6IpAddress,omitempty"`
	MACAddress  string `json:"macAddress,omitempty"`
	PodType     string `json:"podType,omitempty"`

	// V4WayOut and V6WayOut name the object that leads the Pod out, as Kind/name.
	// BGP repeats the annotation of the Pod or Service, if that counts.
	V4WayOut string `json:"v4WayOut,omitempty"`
	V6WayOut string `json:"v6WayOut,omitempty"`
	BGP      string `json:"bgp,omitempty"`
	// Record holds the annotations of a gateway's port, which has no object of its own, or what a Service has been granted.
	Record map[string]string `json:"record,omitempty"`
}

// WayOut returns the object that leads one of its addresses out.
func (i *IP) WayOut(ip netip.Addr) (Key, bool) {
	wayOut := i.Spec.V6WayOut
	if ip.Is4() {
		wayOut = i.Spec.V4WayOut
	}
	kind, path, ok := strings.Cut(wayOut, "/")
	return Kind(kind).At(path), ok
}

// Interface returns the key of the Pod, or of its further interface, that the allocation would be for.
func (i *IP) Interface() Key {
	pod := Pod{Meta: Meta{Name: i.Spec.PodName, Namespace: i.Spec.Namespace}}
	if provider, isFurther := strings.CutPrefix(i.Name, pod.PortName()+"."); isFurther {
		pod.Provider = provider
	}
	return pod.Key()
}

// Addresses returns those of the allocation.
func (i *IP) Addresses() []netip.Addr {
	if i.Spec.IPAddress == "" {
		return validAddrs([]string{i.Spec.V4IPAddress, i.Spec.V6IPAddress})
	}
	return validAddrs(splitList(i.Spec.IPAddress))
}

// Key implements Object.
func (i *IP) Key() Key { return KindIP.Named(i.Name) }

// MarshalJSON implements Object.
func (i *IP) MarshalJSON() ([]byte, error) {
	type plain IP
	return marshalObject(KindIP, (*plain)(i))
}
