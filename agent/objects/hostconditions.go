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

// ConditionsOf returns those in an object's status, if its kind has any.
func ConditionsOf(object Object) Conditions {
	if reporting, ok := object.(interface{ Report() Report }); ok {
		return reporting.Report().Conditions
	}
	return nil
}
