// Package offer encodes what a network tells hosts that configure themselves:
// the options of DHCP, by the names of ovn-nb(5), and router advertisements.
package offer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"kiln/datapath/ether"
)

// Kind is the type of an option's value, as the Southbound names it.
type Kind string

// The kinds.
const (
	Bool    Kind = "bool"
	Uint8   Kind = "uint8"
	Uint16  Kind = "uint16"
	Uint32  Kind = "uint32"
	IPv4    Kind = "ipv4"
	IPv6    Kind = "ipv6"
	MAC     Kind = "mac"
	Text    Kind = "str"
	Routes  Kind = "static_routes"
	Host    Kind = "host_id"
	Domain  Kind = "domain"
	Domains Kind = "domains"
)

// Option is one that a server can be given.
type Option struct {
	Code uint8
	Kind Kind
}

// These codes stand for something other than an option on the wire.
const (
	OfferedAddress = 0
	NextServer     = 253
	// OtherBootFile is for a client that is not iPXE yet.
	OtherBootFile = 254
)

// DHCPv4 and DHCPv6 hold the options by name.
var (
	DHCPv4 = map[string]Option{
		"offerip": {OfferedAddress, IPv4}, "next_server": {NextServer, IPv4}, "bootfile_name_alt": {OtherBootFile, Text},
		"netmask": {1, IPv4}, "router": {3, IPv4}, "dns_server": {6, IPv4}, "log_server": {7, IPv4}, "lpr_server": {9, IPv4},
		"hostname": {12, Text}, "domain_name": {15, Text}, "swap_server": {16, IPv4}, "ip_forward_enable": {19, Bool},
		"policy_filter": {21, IPv4}, "default_ttl": {23, Uint8}, "mtu": {26, Uint16}, "broadcast_address": {28, IPv4},
		"router_discovery": {31, Bool}, "router_solicitation": {32, IPv4}, "arp_cache_timeout": {35, Uint32}, "ethernet_encap": {36, Bool},
		"tcp_ttl": {37, Uint8}, "tcp_keepalive_interval": {38, Uint32}, "nis_server": {41, IPv4}, "ntp_server": {42, IPv4},
		"netbios_name_server": {44, IPv4}, "netbios_node_type": {46, Uint8}, "lease_time": {51, Uint32}, "server_id": {54, IPv4},
		"T1": {58, Uint32}, "T2": {59, Uint32}, "tftp_server": {66, Host}, "bootfile_name": {67, Text},
		"domain_search_list":     {119, Domains},
		"classless_static_route": {121, Routes}, "tftp_server_address": {150, IPv4}, "path_prefix": {210, Text},
		"ms_classless_static_route": {249, Routes}, "wpad": {252, Text},
	}
	DHCPv6 = map[string]Option{
		"server_id": {2, MAC}, "ia_addr": {5, IPv6}, "dns_server": {23, IPv6}, "domain_search": {24, Text}, "fqdn": {39, Domain},
		"bootfile_name": {59, Text}, "bootfile_name_alt": {OtherBootFile, Text},
	}
)

// A Word is one constant of a value.
type Word struct {
	Text   string
	Quoted bool
}

const longestValue = 1024

// Encode returns a value as it is on the wire.
func (k Kind) Encode(words []Word) (b []byte, err error) {
	switch isList := k == IPv4 || k == IPv6 || k == Routes; {
	case len(words) == 0 || len(words) > 1 && !isList:
		return nil, errors.New("it takes one value")
	case k == Routes && len(words)%2 != 0:
		return nil, errors.New("it takes pairs of a prefix and a router")
	}
	for i, w := range words {
		kind := k
		if k == Routes && i%2 == 1 || k == Host && !w.Quoted {
			kind = IPv4
		}
		if isText := kind == Text || kind == Host || kind == Domain || kind == Domains; isText != w.Quoted {
			return nil, fmt.Errorf("%.60s is not of the type %s; text, and only text, goes in double quotes", w.Text, k)
		}
		if b, err = kind.append(b, w.Text); err != nil {
			return nil, fmt.Errorf("%.60s is not of the type %s", w.Text, k)
		}
	}
	if len(b) > longestValue {
		return nil, fmt.Errorf("it is longer than %d bytes", longestValue)
	}
	return b, nil
}

var errFamily = errors.New("wrong IP family")

func (k Kind) append(b []byte, text string) ([]byte, error) {
	switch k {
	case Text, Host:
		return append(b, text...), nil
	case Domain, Domains:
		return AppendDomains(b, text)
	case MAC:
		mac, err := ether.ParseMAC(text)
		return append(b, mac[:]...), err
	case IPv4, IPv6:
		addr, err := netip.ParseAddr(text)
		if addr.Is4() != (k == IPv4) {
			err = errFamily
		}
		return append(b, addr.AsSlice()...), err
	case Routes:
		prefix, err := ether.ParseIP(text)
		if err != nil || !prefix.Addr().Is4() {
			return nil, errFamily
		}
		return append(append(b, byte(prefix.Bits())), prefix.Masked().Addr().AsSlice()[:(prefix.Bits()+7)/8]...), nil
	}
	bits := map[Kind]int{Bool: 1, Uint8: 8, Uint16: 16, Uint32: 32}[k]
	n, err := strconv.ParseUint(text, 0, bits)
	return append(b, binary.BigEndian.AppendUint32(nil, uint32(n))[4-(bits+7)/8:]...), err
}

// AppendDomains appends a list of names, separated by commas, in the form of RFC 1035.
func AppendDomains(b []byte, list string) ([]byte, error) {
	for _, name := range ether.SplitList(list) {
		packed := make([]byte, 256)
		size, err := dns.PackDomainName(dns.Fqdn(name), packed, 0, nil, false)
		if err != nil {
			return nil, fmt.Errorf("%q is not a domain name", strings.TrimSpace(name))
		}
		b = append(b, packed[:size]...)
	}
	return b, nil
}

// AppendOption adds an option to a list that Options reads.
func AppendOption(list []byte, code uint8, value []byte) []byte {
	return append(binary.BigEndian.AppendUint16(append(list, code), uint16(len(value))), value...)
}

// Options returns the values of a list by code.
func Options(list []byte) map[uint8][]byte {
	options := map[uint8][]byte{}
	for len(list) >= 3 {
		end := min(3+int(binary.BigEndian.Uint16(list[1:])), len(list))
		options[list[0]], list = list[3:end], list[end:]
	}
	return options
}
