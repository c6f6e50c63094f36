// Package cni is kiln as a CNI plugin, and the request that the plugin sends to
// the node role. The plugin itself changes nothing: the agent does the work, so
// it can undo it when the plugin is killed halfway.
package cni

import (
	"net/netip"

	"github.com/containernetworking/cni/pkg/types"
)

// Route is where the agent's socket takes a Request, as JSON by POST. The
// container's network namespace comes with it as a file descriptor.
const Route = "/v1/cni"

// Command is an operation of the CNI specification.
type Command string

// The commands that reach the agent.
const (
	Add    Command = "ADD"
	Del    Command = "DEL"
	Check  Command = "CHECK"
	Status Command = "STATUS"
	GC     Command = "GC"
)

// The error codes beyond those of the library. From 100 they are kiln's own.
const (
	CodeNotAvailable uint = 50
	CodeRefused      uint = 100
	CodeSubnetFull   uint = 101
	CodeConflict     uint = 102
	CodeBroken       uint = 103
)

// Attachment names one interface of one container.
type Attachment struct {
	ContainerID string `json:"containerID"`
	Interface   string `json:"ifname"`
}

// Request is one call of the plugin.
type Request struct {
	Command Command `json:"command"`
	Network string  `json:"network"`
	Attachment

	// Provider names a further network of the Pod. AddressesOnly means that another plugin makes the interface.
	Provider      string `json:"provider,omitempty"`
	AddressesOnly bool   `json:"addressesOnly,omitempty"`
	// DeviceID is the PCI address of a virtual function that is to take the place of a veth.
	DeviceID string `json:"deviceID,omitempty"`

	// Of Add. What is empty is for the agent to choose.
	PodNamespace string            `json:"podNamespace,omitempty"`
	PodName      string            `json:"podName,omitempty"`
	PodUID       string            `json:"podUID,omitempty"`
	Annotations  map[string]string `json:"annotations,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	Subnet       string            `json:"subnet,omitempty"`
	IPs          []netip.Addr      `json:"ips,omitempty"`
	MAC          string            `json:"mac,omitempty"`
	// HostPorts is the runtime's portMappings, in JSON.
	HostPorts string `json:"hostPorts,omitempty"`
	// Routes has the configuration's lists of routes, each in JSON.
	Routes []string `json:"routes,omitempty"`

	// Valid is the attachments that GC must keep.
	Valid []Attachment `json:"valid,omitempty"`
}

// Response is the agent's answer. Add and Check return a Link.
type Response struct {
	Error *types.Error `json:"error,omitempty"`
	Link  *Link        `json:"link,omitempty"`
}

// Link is an attachment as it was made.
type Link struct {
	HostInterface  string    `json:"hostInterface"`
	MAC            string    `json:"mac"`
	MTU            int       `json:"mtu"`
	Addresses      []Address `json:"addresses"`
	NoDefaultRoute bool      `json:"noDefaultRoute,omitempty"`
	// Routes has the gateway of each further destination, or the zero address for one on the link.
	Routes map[netip.Prefix]netip.Addr `json:"routes,omitempty"`
}

// Address is one IP address of a Link.
type Address struct {
	IP      netip.Prefix `json:"ip"`
	Gateway netip.Addr   `json:"gateway"`
}
