package lflow

// call is an action whose arguments, and result if it has one, are fields.
type call struct {
	name   string
	result field
	args   []field
}

// CheckInPortSec sets failed if the packet breaks the port security of Inport.
func CheckInPortSec(failed Flag) Action {
	return &call{name: "check_in_port_sec", result: failed.field}
}

// CheckOutPortSec sets failed if the packet breaks the port security of Outport.
func CheckOutPortSec(failed Flag) Action {
	return &call{name: "check_out_port_sec", result: failed.field}
}

// Push saves a field on a stack.
func Push[T any](f Field[T]) Action { return &call{name: "push", args: []field{f.operand()}} }

// Pop takes it back.
func Pop[T any](f Field[T]) Action { return &call{name: "pop", args: []field{f.operand()}} }

// GetARP sets EthDst to what addr is bound to on the port, or to zero.
func GetARP(port PortField, addr IPField) Action {
	return &call{name: "get_arp", args: []field{port.field, addr.field}}
}

// GetND is GetARP for IPv6.
func GetND(port PortField, addr IPField) Action {
	return &call{name: "get_nd", args: []field{port.field, addr.field}}
}

// PutARP binds addr to mac on the port.
func PutARP(port PortField, addr IPField, mac MACField) Action {
	return &call{name: "put_arp", args: []field{port.field, addr.field, mac.field}}
}

// PutND is PutARP for IPv6.
func PutND(port PortField, addr IPField, mac MACField) Action {
	return &call{name: "put_nd", args: []field{port.field, addr.field, mac.field}}
}

// LookupARP stores in found whether addr is bound to mac on the port.
func LookupARP(found Flag, port PortField, addr IPField, mac MACField) Action {
	return &call{"lookup_arp", found.field, []field{port.field, addr.field, mac.field}}
}

// LookupND is LookupARP for IPv6.
func LookupND(found Flag, port PortField, addr IPField, mac MACField) Action {
	return &call{"lookup_nd", found.field, []field{port.field, addr.field, mac.field}}
}

// LookupARPIP stores in found whether addr is bound to anything on the port.
func LookupARPIP(found Flag, port PortField, addr IPField) Action {
	return &call{"lookup_arp_ip", found.field, []field{port.field, addr.field}}
}

// LookupNDIP is LookupARPIP for IPv6.
func LookupNDIP(found Flag, port PortField, addr IPField) Action {
	return &call{"lookup_nd_ip", found.field, []field{port.field, addr.field}}
}

// GetFDB sets port to the one behind which mac was learned, or to none.
func GetFDB(port PortField, mac MACField) Action {
	return &call{"get_fdb", port.field, []field{mac.field}}
}

// PutFDB learns that mac is behind the port.
func PutFDB(port PortField, mac MACField) Action {
	return &call{name: "put_fdb", args: []field{port.field, mac.field}}
}

// LookupFDB stores in found whether mac was learned behind the port.
func LookupFDB(found Flag, port PortField, mac MACField) Action {
	return &call{"lookup_fdb", found.field, []field{port.field, mac.field}}
}

// CheckHairpin stores in found whether the packet was balanced to its own sender.
func CheckHairpin(found Flag) Action { return &call{name: "chk_lb_hairpin", result: found.field} }

// CheckHairpinReply stores in found whether the packet answers one of CheckHairpin.
func CheckHairpinReply(found Flag) Action {
	return &call{name: "chk_lb_hairpin_reply", result: found.field}
}

// CheckAffinity stores in found whether the sender has a backend for the
// destination, and if so puts that in BalancedAddress and BalancedPort.
func CheckAffinity(found Flag) Action { return &call{name: "chk_lb_aff", result: found.field} }

// OriginalDestination stores where the packet's connection was going before NAT.
func (f Family) OriginalDestination(to IPField) Action {
	return &call{name: Pick(f, "ct_nw_dst", "ct_ip6_dst"), result: to.field}
}

// OriginalPort is OriginalDestination for the port.
func OriginalPort(to NumberField) Action { return &call{name: "ct_tp_dst", result: to.field} }

// HandleHealthCheck hands the answer to a health check to the agent.
func HandleHealthCheck(port PortField) Action {
	return &call{name: "handle_svc_check", args: []field{port.field}}
}

// HandleBFD hands a BFD packet to the agent.
func HandleBFD() Action { return &call{name: "handle_bfd_msg"} }

func (c *call) appendAction(b []byte) []byte {
	if c.result.symbol != nil {
		b = append(c.result.appendTo(b), " = "...)
	}
	b = append(append(b, c.name...), '(')
	for i, arg := range c.args {
		if i > 0 {
			b = append(b, ", "...)
		}
		b = arg.appendTo(b)
	}
	return append(b, ')')
}
