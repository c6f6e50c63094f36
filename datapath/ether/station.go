package ether

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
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

// ParseIP reads an IP address, with or without the length or the mask of its network.
// Like Open vSwitch, it takes a number with zeros before it for a decimal one.
func ParseIP(text string) (netip.Prefix, error) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix, nil
	}
	address, mask, hasMask := strings.Cut(text, "/")
	addr := parseAddr(address)
	bits := addr.BitLen()
	if hasMask {
		bits = lengthOf(mask, bits)
	}
	if prefix := netip.PrefixFrom(addr, bits); prefix.IsValid() && addr.Zone() == "" {
		return prefix, nil
	}
	return netip.Prefix{}, fmt.Errorf("%q is not an IP address", text)
}

func parseAddr(text string) netip.Addr {
	if addr, err := netip.ParseAddr(text); err == nil || strings.Count(text, ".") != 3 {
		return addr
	}
	var octets [4]byte
	for i, digits := range strings.Split(text, ".") {
		octet, err := strconv.ParseUint(digits, 10, 8)
		if err != nil {
			return netip.Addr{}
		}
		octets[i] = byte(octet)
	}
	return netip.AddrFrom4(octets)
}

// lengthOf returns -1 for what is neither a length nor the mask of a prefix.
func lengthOf(mask string, width int) int {
	if length, err := strconv.ParseUint(mask, 10, 8); err == nil {
		return int(length)
	}
	if length, of := net.IPMask(parseAddr(mask).AsSlice()).Size(); of == width && of > 0 {
		return length
	}
	return -1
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
	if strings.HasSuffix(text, "]:") || strings.Count(text, ":") == 1 {
		text = strings.TrimSuffix(text, ":")
	}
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
