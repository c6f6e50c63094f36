package objects

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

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
}

// Layout is an Addressing in real types, with the defaults filled in.
type Layout struct {
	Vpc string
	// Blocks has a block for each IP family, IPv4 first.
	Blocks   []Block
	Excluded []netipx.IPRange
}

// Block is the addresses of one IP family in a Subnet.
type Block struct {
	CIDR    netip.Prefix
	Gateway netip.Addr
}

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
	var cidrs, gateways, excluded []string
	for _, b := range l.Blocks {
		cidrs, gateways = append(cidrs, b.CIDR.String()), append(gateways, b.Gateway.String())
	}
	for _, r := range l.Excluded {
		text := r.From().String()
		if r.To() != r.From() {
			text += ".." + r.To().String()
		}
		excluded = append(excluded, text)
	}
	return Addressing{Vpc: l.Vpc, CIDRBlock: strings.Join(cidrs, ","), Gateway: strings.Join(gateways, ","), ExcludeIPs: excluded}
}

// Layout parses the addressing. The layout is of use only if there are no errors.
func (a Addressing) Layout() (Layout, []FieldError) {
	var errs fieldErrors
	layout := Layout{Vpc: cmp.Or(a.Vpc, DefaultVpc)}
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
	return layout, errs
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
	for _, text := range []string{"0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32", "::/127", "::ffff:0:0/96", "fe80::/10", "ff00::/8"} {
		if reserved := netip.MustParsePrefix(text); reserved.Overlaps(cidr) {
			return reserved, true
		}
	}
	return netip.Prefix{}, false
}

// splitList splits at commas, and drops spaces and empty items.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parsePrefix(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
	if err != nil || prefix.Addr().Is4In6() {
		return netip.Prefix{}, fmt.Errorf("%q is not a network in CIDR form, such as 10.0.1.0/24", text)
	}
	return prefix.Masked(), nil
}

func parseAddr(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || addr.Zone() != "" || addr.Is4In6() {
		return netip.Addr{}, fmt.Errorf("%q is not an IP address", text)
	}
	return addr, nil
}

// parseAddrs reads at most one address of each IP family, and returns IPv4 first.
func parseAddrs(text string) ([]netip.Addr, error) {
	var addrs []netip.Addr
	for _, item := range splitList(text) {
		addr, err := parseAddr(item)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(addrs, func(other netip.Addr) bool { return other.Is4() == addr.Is4() }) {
			return nil, fmt.Errorf("%q has more than one address of an IP family", text)
		}
		addrs = append(addrs, addr)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs, nil
}

func parseRange(text string) (netipx.IPRange, error) {
	first, last, isRange := strings.Cut(text, "..")
	if !isRange {
		last = first
	}
	from, errFrom := parseAddr(first)
	to, errTo := parseAddr(last)
	if errFrom != nil || errTo != nil {
		return netipx.IPRange{}, fmt.Errorf("%q is neither an IP address nor a range such as 10.0.1.2..10.0.1.9", text)
	}
	r := netipx.IPRangeFrom(from, to)
	if !r.IsValid() {
		return netipx.IPRange{}, fmt.Errorf("%q must go from a lower to a higher address of one IP family", text)
	}
	return r, nil
}
