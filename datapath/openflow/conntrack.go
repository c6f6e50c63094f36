package openflow

import "net/netip"

// CTClear forgets the packet's connection tracking state.
func (a Actions) CTClear() Actions { return a.nicira(43, nothing) }

// Conntrack describes a pass through the connection tracker.
type Conntrack struct {
	Zone   Subfield
	Commit bool
	// Continue is the table in which a tracked copy goes on, or 0 for none.
	Continue Table
	// Nested may hold NAT and, with Commit, writes to the mark and the label.
	Nested Actions
}

// CT sends the packet through the connection tracker.
func (a Actions) CT(c Conntrack) Actions {
	flags, table := 0, c.Continue
	if c.Commit {
		flags = 1
	}
	if table == 0 {
		table = allTables
	}
	return a.nicira(35, func(b []byte) []byte {
		b = append16(c.Zone.Field.appendHeader(append16(b, flags), false), c.Zone.Offset<<6|(c.Zone.Width-1))
		return append(append(b, byte(table), 0, 0, 0, 0, 0), c.Nested...)
	})
}

// NATMode says what a NAT action does to a new connection.
type NATMode int

const (
	// ExistingNAT only applies the translation that a connection has.
	ExistingNAT NATMode = iota
	// SourceNAT changes the source. Without an address it changes only the port,
	// and only if that is needed to keep connections apart.
	SourceNAT
	// DestinationNAT changes the destination.
	DestinationNAT
)

// Translation is what NAT makes of a connection. What is zero stays as it is.
type Translation struct {
	Mode                NATMode
	Address             netip.Addr
	FirstPort, LastPort uint16
}

// NAT translates addresses. It belongs in Conntrack.Nested.
func (a Actions) NAT(t Translation) Actions {
	const hasIPv4, hasIPv6, hasFirstPort, hasLastPort, randomPort = 1, 4, 16, 32, 16
	flags, present, values := int(t.Mode), 0, t.Address.AsSlice()
	if t.Address.Is4() {
		present = hasIPv4
	} else if t.Address.IsValid() {
		present = hasIPv6
	}
	if t.FirstPort != 0 {
		present = present | hasFirstPort
		values = append16(values, int(t.FirstPort))
	}
	if t.LastPort > t.FirstPort {
		flags = flags | randomPort
		present = present | hasLastPort
		values = append16(values, int(t.LastPort))
	}
	return a.nicira(36, func(b []byte) []byte { return append(append16(b, 0, flags, present), values...) })
}

// FlushZones forgets the connections in conntrack zones. It does not wait, as the bridge takes what is sent later only afterwards.
func (c *Conn) FlushZones(zones []uint16) error {
	for _, zone := range zones {
		if err := c.send(append16(newVendorMessage(flushZone), 0, 0, 0, int(zone))); err != nil {
			return err
		}
	}
	return nil
}

// Redirection is the connections to one destination that NAT sent to another.
// A protocol or a port of zero stands for any.
type Redirection struct {
	Protocol Protocol
	From, To netip.AddrPort
}

// FlushRedirections forgets connections in all zones.
func (c *Conn) FlushRedirections(list []Redirection) error {
	const original, reply, source, destination, portAfterAddress = 0, 1, 0, 1, 2
	tuple := func(end int, at netip.AddrPort) []byte {
		var b []byte
		if wide := at.Addr().As16(); at.Addr().IsValid() {
			b = appendProperty(nil, end, wide[:])
		}
		if at.Port() != 0 {
			b = appendProperty(b, end+portAfterAddress, append16(nil, int(at.Port())))
		}
		return append(make([]byte, 4), b...)
	}
	var messages []message
	for _, r := range list {
		m := append(newVendorMessage(flushConnections), byte(r.Protocol), 0, 0, 0, 0, 0, 0, 0)
		messages = append(messages, appendProperty(appendProperty(m, original, tuple(destination, r.From)), reply, tuple(source, r.To)))
	}
	_, err := c.request(messages...)
	return err
}
