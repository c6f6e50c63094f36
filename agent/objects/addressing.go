package objects

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// Addressing is the part of a Subnet that its Pods depend on. A dual-stack
// value is one string with a comma.
type Addressing struct {
	Vpc       string `json:"vpc,omitempty"`
	CIDRBlock string `json:"cidrBlock"`
	Gateway   string `json:"gateway,omitempty"`
	// ExcludeIPs holds addresses and inclusive ranges, "a..b", that are given out only on request.
	ExcludeIPs []string `json:"excludeIps,omitempty"`

	Provider string `json:"provider,omitempty"`
	// Vlan puts the Subnet on a physical network. Gateway is then a router there, unless it is logical.
	Vlan           string `json:"vlan,omitempty"`
	LogicalGateway bool   `json:"logicalGateway,omitzero"`
	// U2O joins such a Subnet to its Vpc's router as well.
	U2O   bool   `json:"u2oInterconnection,omitzero"`
	U2OIP string `json:"u2oInterconnectionIP,omitempty"`

	U2OFeatures U2OFeatures `json:"u2oFeatures,omitzero"`
}

// Layout is an Addressing in real types, with the defaults filled in.
type Layout struct {
	Vpc string
	// Blocks has a block for each IP family, IPv4 first.
	Blocks   []Block
	Excluded []netipx.IPRange

	Provider, Vlan      string
	LogicalGateway, U2O bool
	// OverlayOnly keeps the Vpc's router from joining the Subnet to other underlays.
	OverlayOnly bool
}

// IsRouted reports whether the Subnet is joined to its Vpc's router.
func (l Layout) IsRouted() bool { return l.U2O || l.LeadsOutByHosts() }

// LeadsOutByHosts reports whether the Subnet has no router but its Vpc's.
func (l Layout) LeadsOutByHosts() bool {
	return IsOwnProvider(l.Provider) && (l.Vlan == "" || l.LogicalGateway)
}

// Networks returns those of the blocks.
func (l Layout) Networks() (networks []netip.Prefix) {
	for _, b := range l.Blocks {
		networks = append(networks, b.CIDR)
	}
	return networks
}

// Block is the addresses of one IP family in a Subnet.
type Block struct {
	CIDR netip.Prefix
	// Gateway is the Pods'. Behind is the physical router to which that leads, if there are both.
	Gateway, Behind netip.Addr
}

// Outer returns the router that leads out of the block in the end.
func (b Block) Outer() netip.Addr { return cmp.Or(b.Behind, b.Gateway) }

// Hosts returns the addresses that an interface may have: all but the
// network's own and, in IPv4, the broadcast address. A /31 has neither (RFC 3021).
func (b Block) Hosts() netipx.IPRange {
	all := netipx.RangeOfPrefix(b.CIDR)
	switch {
	case b.CIDR.Bits() == b.CIDR.Addr().BitLen()-1:
		return all
	case b.CIDR.Addr().Is4():
		return netipx.IPRangeFrom(all.From().Next(), all.To().Prev())
	}
	return netipx.IPRangeFrom(all.From().Next(), all.To())
}

// Block returns the block of the IP family of addr.
func (l Layout) Block(addr netip.Addr) (Block, bool) {
	if i := l.blockIndex(addr); i >= 0 {
		return l.Blocks[i], true
	}
	return Block{}, false
}

func (l Layout) blockIndex(addr netip.Addr) int {
	return slices.IndexFunc(l.Blocks, func(b Block) bool { return b.CIDR.Addr().Is4() == addr.Is4() })
}

// Addressing returns the layout in canonical text.
func (l Layout) Addressing() Addressing {
	var gateways, links []netip.Addr
	var excluded []string
	for _, b := range l.Blocks {
		gateways = append(gateways, b.Outer())
		if l.U2O {
			links = append(links, b.Gateway)
		}
	}
	for _, r := range l.Excluded {
		text := r.From().String()
		if r.To() != r.From() {
			text += ".." + r.To().String()
		}
		excluded = append(excluded, text)
	}
	return Addressing{
		Vpc: l.Vpc, CIDRBlock: JoinNetworks(l.Networks()), Gateway: JoinAddrs(gateways), ExcludeIPs: excluded,
		Provider: l.Provider, Vlan: l.Vlan, LogicalGateway: l.LogicalGateway, U2O: l.U2O, U2OIP: JoinAddrs(links),
		U2OFeatures: l.u2oFeatures(),
	}
}

// Layout parses the addressing. The layout is of use only if there are no errors.
func (a Addressing) Layout() (Layout, []FieldError) {
	var errs fieldErrors
	layout := Layout{
		Vpc: cmp.Or(a.Vpc, DefaultVpc), Vlan: a.Vlan, LogicalGateway: a.LogicalGateway && a.Vlan != "", U2O: a.U2O && a.Vlan != "",
	}
	layout.OverlayOnly = layout.U2O && a.U2OFeatures.isOverlayOnly()
	if a.Provider != "ovn" {
		layout.Provider = a.Provider
	}
	errs.add("spec.vpc", checkDNSName(layout.Vpc))

	cidrs, err := ParseCIDRBlock(a.CIDRBlock)
	errs.add("spec.cidrBlock", err)
	for _, cidr := range cidrs {
		layout.Blocks = append(layout.Blocks, Block{CIDR: cidr, Gateway: Block{CIDR: cidr}.Hosts().From()})
	}
	if err == nil {
		errs.add("spec.gateway", layout.setGateways(a.Gateway))
	}
	for i, entry := range a.ExcludeIPs {
		for _, text := range splitList(entry) {
			excluded, err := parseRange(text)
			errs.add(fmt.Sprintf("spec.excludeIps[%d]", i), err)
			layout.Excluded = append(layout.Excluded, excluded)
		}
	}
	if layout.U2O && len(errs) == 0 {
		errs.add("spec.u2oInterconnectionIP", layout.interconnect(a.U2OIP))
	}
	return layout, errs
}

// interconnect gives the Vpc's router the addresses that are named, or else the last that are not excluded.
func (l *Layout) interconnect(text string) error {
	if l.LogicalGateway {
		return errors.New("u2oInterconnection does not go with logicalGateway")
	}
	for i, b := range l.Blocks {
		var builder netipx.IPSetBuilder
		builder.AddRange(b.Hosts())
		builder.Remove(b.Gateway)
		for _, r := range l.Excluded {
			builder.RemoveRange(r)
		}
		set, _ := builder.IPSet()
		l.Blocks[i].Behind = b.Gateway
		if len(set.Ranges()) > 0 {
			l.Blocks[i].Gateway = set.Ranges()[len(set.Ranges())-1].To()
		}
	}
	err := l.setGateways(text)
	if err == nil && slices.ContainsFunc(l.Blocks, func(b Block) bool { return b.Gateway == b.Behind }) {
		err = errors.New("must be an address of cidrBlock other than the gateway")
	}
	return err
}

func (l *Layout) setGateways(text string) error {
	gateways, err := parseAddrs(text)
	if err != nil {
		return err
	}
	for _, gateway := range gateways {
		i := l.blockIndex(gateway)
		if i < 0 || !l.Blocks[i].CIDR.Contains(gateway) {
			return fmt.Errorf("%s is outside cidrBlock", gateway)
		}
		if !l.Blocks[i].Hosts().Contains(gateway) {
			return fmt.Errorf("%s is the network or broadcast address of %s", gateway, l.Blocks[i].CIDR)
		}
		l.Blocks[i].Gateway = gateway
	}
	return nil
}

// ParseCIDRBlock reads the networks of a Subnet, at most one of each IP family.
// It returns IPv4 first, with the host bits masked off.
func ParseCIDRBlock(text string) ([]netip.Prefix, error) {
	var cidrs []netip.Prefix
	for _, item := range splitList(text) {
		cidr, err := parsePrefix(item)
		if err != nil {
			return nil, err
		}
		if cidr.IsSingleIP() {
			return nil, fmt.Errorf("%s has no room for a gateway and a Pod", cidr)
		}
		if reserved, ok := reservedOverlap(cidr); ok {
			return nil, fmt.Errorf("%s overlaps %s, which is reserved", cidr, reserved)
		}
		cidrs = append(cidrs, cidr)
	}
	slices.SortFunc(cidrs, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	switch {
	case len(cidrs) == 0:
		return nil, errors.New("is required: a network such as 10.0.1.0/24, or 10.0.1.0/24,fd00:1::/64")
	case len(cidrs) > 2, len(cidrs) == 2 && cidrs[0].Addr().Is4() == cidrs[1].Addr().Is4():
		return nil, fmt.Errorf("%q has more than one network of an IP family", text)
	}
	return cidrs, nil
}

// reservedOverlap finds addresses in cidr that no routed interface can have.
func reservedOverlap(cidr netip.Prefix) (netip.Prefix, bool) {
	for _, text := range []string{
		"0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32", "::/127", "::ffff:0:0/96", "fe80::/10", "ff00::/8",
	} {
		if reserved := netip.MustParsePrefix(text); reserved.Overlaps(cidr) {
			return reserved, true
		}
	}
	return netip.Prefix{}, false
}

// Everywhere is all addresses of both IP families.
var Everywhere = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
