package main

import (
	"slices"
	"strings"
)

// spellings are the words that Go does not write with just a leading capital.
var spellings = strings.Fields(`
	ACL ACLs BFD CA CIDR DHCP DHCPv4 DHCPv6 DNAT DNS DP ECMP ERSPAN FDB GRE HA HV
	ID IDs IGMP IP IP4 IP6 IPs IPsec IPv4 IPv6 LB LR LS MAC NAT NB QoS RA RBAC SB
	SCTP SNAT SSL STT TCP TP UDP UID UUID VIP VIPs VMAC VTEP VXLAN YAML JSON`)

// rowMethods are the names that a view inherits and a column must not hide.
var rowMethods = []string{"Row", "Table", "UUID", "Get", "View"}

// goName turns a name such as external_ids into one such as ExternalIDs.
func goName(name string) string {
	var out strings.Builder
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '_' || r == '-' }) {
		if i := slices.IndexFunc(spellings, func(s string) bool { return strings.EqualFold(s, word) }); i >= 0 {
			word = spellings[i]
		}
		out.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return out.String()
}

func columnName(name string) string {
	name = goName(name)
	if slices.Contains(rowMethods, name) {
		return name + "Column"
	}
	return name
}
