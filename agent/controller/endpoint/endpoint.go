// Package endpoint finds all that has an address: the interfaces of Pods, the ports of Nodes, and those of gateways.
package endpoint

import (
	"net/netip"

	"kiln/agent/controller/owned"
	"kiln/agent/objects"
)

// A Member is a client that is present and has a port.
type Member struct {
	Port, Subnet, Vpc, Node string
	IPs                     []netip.Addr
	Named                   []objects.NamedPort
	// Virtual has the addresses that it may hold beside its own, by turns with others.
	Virtual []netip.Addr
	// SecurityGroups holds the names that it asks for.
	SecurityGroups []string
	// IsRouted means that it is on its Vpc's router, and IsFurther that it is not its Pod's first interface.
	IsRouted, IsFurther bool
	// IsChained means that the cluster's own network configuration has made it, so that the plugins after kiln have seen it.
	IsChained bool
	// CanServe is known only for a Pod of this site.
	CanServe bool
}

// A Role says what an endpoint's port leads to.
type Role int

// The roles.
const (
	// Workload is that of an interface of a Pod.
	Workload Role = iota
	// Host is that of a Node's own port on the Subnet join.
	Host
	// Gateway is that of a router's port on a Subnet.
	Gateway
	// Reserved is that of an address which an object holds, and whose port leads nowhere.
	Reserved
)

// An Owner is the object whose life bounds that of an endpoint's addresses.
type Owner struct {
	// UID tells the endpoint from earlier ones of its name, which had addresses of their own.
	UID objects.UID
	// StatefulSet, if set, passes the addresses on to its next Pod of the same name.
	StatefulSet string
	// Machine, if set, is the VirtualMachine that passes them on to its next launcher.
	Machine string
}

// An Endpoint is whatever has an address in a Subnet, or asks for one.
type Endpoint struct {
	// Key names it in the Northbound and in problems.
	Key   objects.Key
	Role  Role
	Owner Owner
	// PortName is that of its logical port.
	PortName string
	// Node is empty if it is on none in particular. NextNode is the one to which it migrates.
	Node, NextNode string
	// IsProxied means that its Subnet's router answers for its addresses.
	IsProxied bool
	// Meta has its labels, and in annotations what it asks for and what it was given.
	Meta *objects.Meta
	// Object is the Pod or the Node. A gateway's port has none.
	Object objects.Object
	// Router and Side are set for a gateway's port.
	Router, Side string
}

func OfPod(pod *objects.Pod) *Endpoint {
	e := &Endpoint{
		Key: pod.Key(), Role: Workload, PortName: pod.PortName(), Node: pod.Spec.NodeName, Meta: &pod.Meta, Object: pod,
		Owner: Owner{UID: pod.UID, StatefulSet: pod.Annotations[objects.AnnotationStatefulSet]},
	}
	if machine, isLauncher := pod.VirtualMachine(); isLauncher {
		e.Owner = Owner{UID: objects.UID(owned.PathOf(machine)), Machine: machine.Name}
	}
	return e
}

func ofNode(n *objects.Node) *Endpoint {
	return &Endpoint{
		Key: n.Key(), Role: Host, PortName: n.PortName(), Node: n.Name, Meta: &n.Meta, Object: n,
		Owner: Owner{UID: n.UID},
	}
}

// Pod returns the Pod of a workload, as this interface sees it.
func (e *Endpoint) Pod() (_ *objects.Pod, isWorkload bool) {
	pod, isWorkload := e.Object.(*objects.Pod)
	return pod, isWorkload
}

// IsFurther reports whether it is another interface than the first of its owner.
func (e *Endpoint) IsFurther() bool { return e.Key.Kind == objects.KindInterface }

// annotatedPort returns what its annotations say that it was given.
func (e *Endpoint) annotatedPort() (objects.Port, bool) { return e.Meta.Port() }

// RouterPort names the router's side of a gateway's port.
func (e *Endpoint) RouterPort() string { return e.Router + "-" + e.Side }

// IPName returns the name of its IP object.
func (e *Endpoint) IPName() string {
	if pod, isWorkload := e.Pod(); isWorkload && pod.InterfaceID != "" {
		return pod.IPName()
	}
	return e.PortName
}

// IsMachine reports whether a guest is behind it.
func (e *Endpoint) IsMachine() bool {
	pod, isWorkload := e.Pod()
	return isWorkload && pod.IsMachine()
}

// IsDeclared reports whether it is a machine that has no Pod to annotate, and whose hypervisor plugs it in.
func (e *Endpoint) IsDeclared() bool { return e.IsMachine() && e.Owner.Machine == "" }

// Version returns what an interface must have in order to bind, or nothing if any may.
func (e *Endpoint) Version() string {
	pod, isWorkload := e.Pod()
	switch {
	case !isWorkload:
		return string(e.Owner.UID)
	case e.IsDeclared():
		return ""
	}
	return pod.Version()
}
