package ether

import (
	"fmt"
	"net/netip"
	"strings"
)

// Station is an Ethernet address and the IP addresses behind it.
type Station struct {
	MAC MAC
	// IPs keep their host bits. One that was given without a length is a single address.
	IPs []netip.Prefix
}

// ParseStation reads the form of OVN's addresses and port_security columns:
// "02:00:00:00:00:01 10.0.0.1 fd00::1/64", with spaces or commas.
func ParseStation(text string) (s Station, err error) {
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(words) == 0 {
		words = []string{text}
	}
	if s.MAC, err = ParseMAC(words[0]); err != nil {
		return Station{}, err
	}
	for _, word := range words[1:] {
		ip, err := ParseIP(word)
		if err != nil {
			return s, err
		}
		s.IPs = append(s.IPs, ip)
	}
	return s, nil
}

// ParseIP reads an IP address, with or without the length of its network.
func ParseIP(text string) (netip.Prefix, error) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix, nil
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.Zone() != "" {
		return netip.Prefix{}, fmt.Errorf("%q is not an IP address", text)
	}
	return netip.PrefixFrom(addr, addr.BitLen()), nil
}

func (s Station) String() string {
	words := []string{s.MAC.String()}
	for _, ip := range s.IPs {
		if ip.IsSingleIP() {
			words = append(words, ip.Addr().String())
		} else {
			words = append(words, ip.String())
		}
	}
	return strings.Join(words, " ")
}

// ParseEndpoint reads a load balancer's address, whose port is zero if it has
// none: "10.0.0.1", "10.0.0.1:80", "fd00::1", "[fd00::1]" or "[fd00::1]:80".
func ParseEndpoint(text string) (netip.AddrPort, error) {
	text = strings.TrimSpace(text)
	endpoint, err := netip.ParseAddrPort(text)
	if err != nil {
		addr, _ := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"))
		endpoint = netip.AddrPortFrom(addr, 0)
	}
	if !endpoint.IsValid() || endpoint.Addr().Zone() != "" {
		return netip.AddrPort{}, fmt.Errorf("%q is not an IP address, with or without a port", text)
	}
	return endpoint, nil
}

// FormatEndpoint is the reverse of ParseEndpoint.
func FormatEndpoint(endpoint netip.AddrPort) string {
	if endpoint.Port() == 0 {
		return endpoint.Addr().String()
	}
	return endpoint.String()
}

// SplitList splits at commas and spaces.
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || c == ' ' })
}
