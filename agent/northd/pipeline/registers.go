package pipeline

import "kiln/datapath/lflow"

// A switch's registers.
var (
	Answered     = onSwitch.flag("answered", 0, 3)
	Hairpin      = onSwitch.flag("hairpin", 0, 6)
	MACKnown     = onSwitch.flag("MAC is known", 0, 11)
	HairpinReply = onSwitch.flag("hairpin's reply", 0, 12)
	Insecure     = onSwitch.flag("fails port security", 0, 15)
	FromRouter   = onSwitch.flag("from a router", 0, 18)
	Fragmented   = onSwitch.flag("fragmented", 0, 19)
	ToHost       = onSwitch.flag("to a host", 0, 20)
	ShowsVIP     = onSwitch.flag("shows its VIP", 0, 21)
	Labelled     = onSwitch.flag("has a label", 0, 13)
	Label        = onSwitch.word("label", 3)
	Verdict      = onSwitch.number("verdict", 8, 16, 17)
	Tier         = onSwitch.number("tier", 8, 30, 31)
	// kiln's node keeps the last ACL that allowed the packet there, for its records.
	_ = onSwitch.word("deciding rule", 1)
)

// A load balancer's registers, on both. A chassis looks for its address and port there: see lflow.BalancedPort.
var (
	HasAffinity = onSwitch.flag("has affinity", 9, 6)
	_           = onRouter.flag("has affinity", 9, 6)
	// PortIsRead marks a fragment whose port has been taken from its connection.
	PortIsRead = onSwitch.flag("port is read", 9, 10)
	_          = onRouter.flag("port is read", 9, 10)
	_          = onSwitch.number("balanced port", 2, 0, 15)
	_          = onSwitch.wide("balanced address", 1)
	_          = onRouter.wide("balanced address", 1)
	// Balancing is over before a packet is routed.
	_ = onRouter.number("balanced port", 2, 0, 15)
)

// A router's registers.
var (
	// A chassis looks for the next hop in reg0 or xxreg0.
	nextHop6 = onRouter.wide("next hop", 0, "balanced port")
	// InportMAC lasts until there is a next hop.
	InportMAC = onRouter.mac("inport's MAC", 0, "next hop")
	// ARPSource is the router's own address on the next hop's network.
	ARPSource = onRouter.word("ARP source", 5, "balanced address").AsIP()
	// SavedLabel is a copy of ct_label, for an answer whose neighbour is known from that and needs no ARP.
	SavedLabel = onRouter.wide("saved label", 1, "balanced address", "ARP source")
	RouteTable = onRouter.number("route table", 8, 0, 15)
	ChosenHop  = onRouter.number("chosen hop", 8, 16, 31)
	// OwnPacket marks one that the router made, or sent to itself.
	OwnPacket     = onRouter.flag("own packet", 9, 0)
	TooBig        = onRouter.flag("too big", 9, 1)
	NeighborKnown = onRouter.flag("neighbour is known", 9, 2)
	WorthLearning = onRouter.flag("worth learning", 9, 3)
	// OnGateway means that this chassis keeps the router's connections.
	OnGateway  = onRouter.flag("on the gateway", 9, 4)
	Advertised = onRouter.flag("advertised", 9, 5)
	// ViaGateway keeps a floating address from leaving by its own chassis.
	ViaGateway  = onRouter.flag("via the gateway", 9, 7)
	HopIsIPv4   = onRouter.flag("hop is IPv4", 9, 9)
	PolicyChain = onRouter.number("policy chain", 9, 16, 31)
)

// NextHop returns the register that has it in an IP family.
func NextHop(f lflow.Family) lflow.IPField { return lflow.Pick(f, lflow.Reg(0), nextHop6).AsIP() }

// HopIs matches a packet whose next hop is of an IP family.
func HopIs(f lflow.Family) lflow.Match { return HopIsIPv4.Is(f == lflow.IPv4) }
