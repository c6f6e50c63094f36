package hostnet

// The names of what Run leaves on the host.
const (
	PortName   = portName
	HybridLink = hybridLink
	TableName  = tableName
)
