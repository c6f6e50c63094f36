package objects

// Why an object that the controller has accepted is not in force on some host.
const (
	// ReasonHostFault means that a host, or northd, cannot carry out a part of the object.
	ReasonHostFault Reason = "HostFault"
	// ReasonHostNotReady means that a host, or northd, has taken no changes since the object was made or edited.
	ReasonHostNotReady Reason = "HostNotReady"
)

// The annotations of a Node by which a zone tells the manager what is not in force there.
const (
	AnnotationReport   = "kiln/report"
	AnnotationRollCall = "kiln/roll-call"
)

// IsOfHost reports whether the condition fails over a host, and not over the object.
func (c Condition) IsOfHost() bool {
	return c.Reason == ReasonHostFault || c.Reason == ReasonHostNotReady
}

// ConditionsOf returns those in an object's status.
func ConditionsOf(object Object) Conditions {
	switch o := object.(type) {
	case *Vpc:
		return o.Status.Conditions
	case *Subnet:
		return o.Status.Conditions
	case *IPPool:
		return o.Status.Conditions
	case *Node:
		return o.Status.Conditions
	case *Pod:
		return o.Status.Conditions
	case *Service:
		return o.Status.Conditions
	case interface{ Report() Report }:
		return o.Report().Conditions
	}
	return nil
}
