package chassis

// What the objects ask of a chassis is recorded in its Open vSwitch, so that it holds while no store is in reach.
const (
	// ChosenEndpointKey, in the host's external_ids, has the address that replaces its usual tunnel endpoint.
	ChosenEndpointKey = "kiln-tunnel-ip"
	// MoreEndpointsKey, likewise, lists further endpoints.
	MoreEndpointsKey = "kiln-node-networks"
	// MirroredKey marks an interface whose packets are copied to MirrorPort.
	MirroredKey = "kiln/mirror"
)

// MirrorPort is the host's interface for those copies.
const MirrorPort = "mirror0"
