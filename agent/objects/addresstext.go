package objects

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
)

// splitList splits at commas, and drops spaces and empty items.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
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
