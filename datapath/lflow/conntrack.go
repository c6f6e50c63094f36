package lflow

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	of "kiln/datapath/openflow"
)

// Zone is one of a router's two conntrack zones. A switch uses the port's for both.
type Zone uint8

// The zones.
const (
	DNATZone Zone = iota
	SNATZone
)

func (z Zone) String() string { return [...]string{"dnat", "snat"}[z] }

// Subfield returns where a packet has the zone of its datapath.
func (z Zone) Subfield() of.Subfield {
	return of.Subfield{Field: [...]of.Field{DNATZoneField, SNATZoneField}[z], Width: 16}
}

func (c *actionCompiler) zone(z Zone) of.Subfield {
	if c.at.Router {
		return z.Subfield()
	}
	return of.Subfield{Field: PortZoneField, Width: 16}
}

func (c *actionCompiler) following() of.Table { return c.table(c.at.Pipeline, c.at.Table+1) }

var (
	applyNAT  = slices.Clip(of.Actions(nil).NAT(of.Translation{}))
	keepApart = slices.Clip(of.Actions(nil).NAT(of.Translation{Mode: of.SourceNAT}))
)

// track is a pass through conntrack, after which the following table runs.
type track struct {
	name string
	zone Zone
}

// CTNext gives the packet its connection's state.
func CTNext(z Zone) Action { return track{"ct_next", z} }

// CTCommitNAT records the connection, and applies its translation.
func CTCommitNAT(z Zone) Action { return track{"ct_commit_nat", z} }

// CTCommitTo records the connection.
func CTCommitTo(z Zone) Action { return track{"ct_commit_to_zone", z} }

func (t track) appendAction(b []byte) []byte {
	b = append(b, t.name...)
	if t.zone == DNATZone && t.name != "ct_commit_to_zone" {
		return b
	}
	return fmt.Appendf(b, "(%v)", t.zone)
}

func (p *parser) track(name string) Action {
	t := track{name: name}
	if p.accept("(") {
		if p.accept("snat") {
			t.zone = SNATZone
		} else {
			p.expect("dnat")
		}
		p.expect(")")
	}
	return t
}

func (t track) compile(c *actionCompiler) {
	c.need(IsIP)
	ct := of.Conntrack{Zone: c.zone(t.zone), Commit: t.name != "ct_next", Continue: c.following()}
	if t.name == "ct_commit_nat" {
		ct.Nested = applyNAT
	}
	c.out = c.out.CT(ct)
}

// Translate changes the source or the destination, as Zone says, and runs the
// following table. Without an address it applies the connection's translation.
type Translate struct {
	Zone    Zone
	Address netip.Addr
	Ports   PortRange
	// common keeps both translations in the DNAT zone.
	common bool
}

// PortRange is zero, or the ports that a translation may choose from.
type PortRange struct{ First, Last uint16 }

// ParsePortRange reads "1000" or "1000-2000".
func ParsePortRange(text string) (PortRange, error) {
	low, high, isRange := strings.Cut(text, "-")
	if !isRange {
		high = low
	}
	first, firstErr := strconv.ParseUint(strings.TrimSpace(low), 10, 16)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(high), 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || first > last {
		return PortRange{}, fmt.Errorf("%q is not a range of ports", text)
	}
	return PortRange{uint16(first), uint16(last)}, nil
}

func (t Translate) appendAction(b []byte) []byte {
	b = fmt.Appendf(b, "ct_%v", t.Zone)
	if t.common {
		b = append(b, "_in_czone"...)
	}
	switch {
	case !t.Address.IsValid():
		return b
	case t.Ports.First == 0:
		return fmt.Appendf(b, "(%v)", t.Address)
	case t.Ports.First == t.Ports.Last:
		return fmt.Appendf(b, "(%v,%d)", t.Address, t.Ports.First)
	}
	return fmt.Appendf(b, "(%v,%d-%d)", t.Address, t.Ports.First, t.Ports.Last)
}

func (p *parser) translate(name string) Action {
	t := Translate{common: strings.HasSuffix(name, "czone")}
	if strings.HasPrefix(name, "ct_snat") {
		t.Zone = SNATZone
	}
	if p.text != "(" {
		return t
	}
	address, ports, hasPorts := strings.Cut(p.upTo(")"), ",")
	var err error
	if t.Address, err = netip.ParseAddr(strings.TrimSpace(address)); err == nil && hasPorts {
		t.Ports, err = ParsePortRange(ports)
	}
	if err != nil {
		p.fail("%s: %w", name, err)
	}
	p.expect(")")
	return t
}

func (t Translate) compile(c *actionCompiler) {
	ct := of.Conntrack{Zone: t.Zone.Subfield(), Continue: c.following(), Nested: applyNAT}
	if t.common {
		ct.Zone = DNATZone.Subfield()
	}
	c.need(IsIP)
	if t.Address.IsValid() {
		c.need(FamilyOf(t.Address).IsIP())
		mode := [...]of.NATMode{of.DestinationNAT, of.SourceNAT}[t.Zone]
		ct.Commit = true
		ct.Nested = of.Actions(nil).NAT(of.Translation{Mode: mode, Address: t.Address, FirstPort: t.Ports.First, LastPort: t.Ports.Last})
	}
	c.out = c.out.CT(ct)
}
