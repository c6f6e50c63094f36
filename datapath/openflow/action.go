package openflow

// Actions is a list of actions in wire form, as ovs-actions(7) describes them.
// Like append, each method returns the list with one more, and may reuse its
// memory. The empty list drops the packet.
type Actions []byte

// Port is the number of a bridge's port.
type Port uint32

// SamePort is the one on which the packet came.
const SamePort Port = 0xfffffff8

// Table is the number of a flow table.
type Table uint8

const (
	niciraVendor = 0x2320
	experimenter = 0xffff
)

// standard and nicira append an action whose body fill appends.
func (a Actions) standard(kind int, fill func([]byte) []byte) Actions {
	start := len(a)
	return setLength(pad(fill(append16(a, kind, 0)), start), start)
}

func (a Actions) nicira(subtype int, fill func([]byte) []byte) Actions {
	return a.standard(experimenter, func(b []byte) []byte { return fill(append16(append32(b, niciraVendor), subtype)) })
}

func nothing(b []byte) []byte { return b }

// Output sends the packet out of a port, unless it came in there.
func (a Actions) Output(port Port) Actions {
	return a.standard(0, func(b []byte) []byte { return append16(append32(b, uint32(port)), 0) })
}

// Group runs a group.
func (a Actions) Group(id GroupID) Actions {
	return a.standard(22, func(b []byte) []byte { return append32(b, uint32(id)) })
}

// DecTTL decrements the IP time to live, and stops if none would be left.
func (a Actions) DecTTL() Actions { return a.standard(24, nothing) }

// Set gives a whole field a value.
func (a Actions) Set(f Field, value Value) Actions { return a.Load(f.All(), value) }

// Load gives a subfield a value.
func (a Actions) Load(to Subfield, value Value) Actions {
	return a.SetMasked(to.Field, value.Shl(to.Offset), Ones(to.Width).Shl(to.Offset))
}

// SetMasked writes the bits of a field that mask has set.
func (a Actions) SetMasked(f Field, value, mask Value) Actions {
	return a.standard(25, Term{f, value.And(mask), mask}.appendTo)
}

// Copy copies a subfield to another of the same width.
func (a Actions) Copy(to, from Subfield) Actions {
	return a.standard(28, func(b []byte) []byte {
		b = append16(b, from.Width, from.Offset, to.Offset, 0)
		return to.Field.appendHeader(from.Field.appendHeader(b, false), false)
	})
}

// Push saves a subfield on the stack.
func (a Actions) Push(from Subfield) Actions { return a.nicira(27, from.appendStackOperand) }

// Pop takes a subfield off the stack.
func (a Actions) Pop(to Subfield) Actions { return a.nicira(28, to.appendStackOperand) }

func (s Subfield) appendStackOperand(b []byte) []byte {
	return append16(s.Field.appendHeader(append16(b, s.Offset), false), s.Width)
}

// Resubmit runs a table, and then goes on.
func (a Actions) Resubmit(table Table) Actions {
	const sameInPort = 0xfff8
	return a.nicira(14, func(b []byte) []byte { return append(append16(b, sameInPort), byte(table)) })
}

// Exit ends all that would still be done with the packet.
func (a Actions) Exit() Actions { return a.nicira(17, nothing) }

// Clone runs actions on a copy of the packet and its metadata.
func (a Actions) Clone(nested Actions) Actions {
	return a.nicira(42, func(b []byte) []byte { return append(append16(b, 0, 0, 0), nested...) })
}

// Conjunction makes the flow a member of one clause, counted from 0, of a
// conjunctive match. It goes with no action of another kind.
func (a Actions) Conjunction(id uint32, clause, clauses int) Actions {
	return a.nicira(34, func(b []byte) []byte { return append32(append(b, byte(clause), byte(clauses)), id) })
}

// Controller sends the packet to the controller with userdata, as far as the
// meter, if it is not zero, allows. With pause, the rest of the pipeline waits
// for Conn.Resume.
func (a Actions) Controller(userdata []byte, pause bool, meter MeterID) Actions {
	const userdataProperty, pauseProperty, meterProperty = 3, 4, 5
	return a.nicira(37, func(b []byte) []byte {
		b = appendProperty(append16(b, 0, 0, 0), userdataProperty, userdata)
		if pause {
			b = appendProperty(b, pauseProperty, nil)
		}
		if meter != 0 {
			b = appendProperty(b, meterProperty, append32(nil, uint32(meter)))
		}
		return b
	})
}

// Meter drops the packet if it is beyond the meter's rate.
func (a Actions) Meter(id MeterID) Actions {
	return a.standard(29, func(b []byte) []byte { return append32(b, uint32(id)) })
}

// Queue chooses the queue of the port by which the packet leaves.
func (a Actions) Queue(id uint32) Actions {
	return a.standard(21, func(b []byte) []byte { return append32(b, id) })
}

// PushVLAN adds a tag, of the Ethernet type 802.1Q or 802.1ad.
func (a Actions) PushVLAN(ethType, id uint16) Actions {
	return a.standard(17, func(b []byte) []byte { return append16(b, int(ethType)) }).Set(VLANID, Number(VLANPresent|id))
}

// PopVLAN removes the outer tag, which the flow's match must require.
func (a Actions) PopVLAN() Actions { return a.standard(18, nothing) }

// OutputFirstLive sends the packet out of the first of the ports that BFD does not find dead.
func (a Actions) OutputFirstLive(ports []Port) Actions {
	return a.nicira(12, func(b []byte) []byte {
		b = append32(append16(InPort.appendHeader(append16(b, 0, 0, 0), false), len(ports), 0), 0, 0)
		for _, port := range ports {
			b = append16(b, int(port))
		}
		return b
	})
}

// CheckLarger stores in a bit whether the frame is longer than size.
func (a Actions) CheckLarger(result Subfield, size uint16) Actions {
	return a.nicira(49, func(b []byte) []byte { return result.Field.appendHeader(append16(b, int(size), result.Offset), false) })
}

func appendProperty(b []byte, kind int, value []byte) []byte {
	return pad(append(append16(b, kind, 4+len(value)), value...), len(b))
}
