package objects

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"kiln/datapath/lflow"
)

// The two families of kinds for public addresses differ in their words, and in the router that has the address.
// This file has what they share.

// An AddressUse says what a public address is for.
type AddressUse string

// The uses, in OvnEip's words.
const (
	ForRules AddressUse = "nat"
	// ForRouter is that of a Vpc's own port, and ForNode one that no rule may use.
	ForRouter AddressUse = "lrp"
	ForNode   AddressUse = "lsp"
)

// A PublicAddress is what an OvnEip or an IptablesEIP asks for.
type PublicAddress struct {
	Request
	Use AddressUse
	// Gateway names the VpcNatGateway that has it, if any does, and Policy its QoSPolicy.
	Gateway, Policy string
	IsAnnounced     bool
}

// A TranslationType is what a rule does with its address.
type TranslationType string

// The types.
const (
	Floating    TranslationType = "fip"
	SourceOnly  TranslationType = "snat"
	PortForward TranslationType = "dnat"
	Balanced    TranslationType = "lb"
)

// A Translation is a rule of any kind, in one form.
type Translation struct {
	Type    TranslationType
	Address Key
	// The inner end is the port that an IP object names, a Vip, a Subnet, or networks. Only those need the Vpc.
	IPName, Vip, Subnet, Vpc string
	Inner                    []netip.Prefix
	Protocol                 Protocol
	OuterPort, InnerPort     uint16
	// IsShared lets other such rules forward the same port, and IsDistributed has the target's own host translate.
	IsShared, IsDistributed bool
}

// A Translated is what a rule has been given. Its lists have an entry for each IP family that both ends have.
type Translated struct {
	Vpc, Gateway string
	Outer        []netip.Addr
	Inner        []netip.Prefix
	// Waits means that it only keeps its claim on the outer end, until its Pod or a Node comes.
	Waits bool
}

// A Holding is the outer end that a rule's status shows.
type Holding struct{ Vpc, Gateway, V4, V6, Protocol, Port string }

// Holding returns the zero value for a rule that has nothing.
func (r OvnRuleResult) Holding() Holding {
	return Holding{Vpc: r.Vpc, V4: r.V4Outer, V6: r.V6Outer, Protocol: r.Protocol, Port: r.OuterPort}
}

// Holding returns the zero value for a rule that has nothing.
func (r IptablesRuleResult) Holding() Holding {
	return Holding{Gateway: r.Gateway, V4: r.V4Outer, V6: r.V6Outer, Protocol: r.Protocol, Port: r.OuterPort}
}

// OvnRuleResult is that of an OvnFip, an OvnSnatRule or an OvnDnatRule.
type OvnRuleResult struct {
	Ready     bool   `json:"ready"`
	Vpc       string `json:"vpc,omitempty"`
	V4Outer   string `json:"v4Eip,omitempty"`
	V6Outer   string `json:"v6Eip,omitempty"`
	V4Inner   string `json:"v4Ip,omitempty"`
	V6Inner   string `json:"v6Ip,omitempty"`
	V4Network string `json:"v4IpCidr,omitempty"`
	V6Network string `json:"v6IpCidr,omitempty"`
	IPName    string `json:"ipName,omitempty"`
	Forwarded `json:",embed"`
}

// IptablesRuleResult is that of an IptablesFIPRule, an IptablesSnatRule or an IptablesDnatRule.
type IptablesRuleResult struct {
	Ready     bool   `json:"ready"`
	Gateway   string `json:"natGwDp,omitempty"`
	V4Outer   string `json:"v4ip,omitempty"`
	V6Outer   string `json:"v6ip,omitempty"`
	Inner     string `json:"internalIp,omitempty"`
	Networks  string `json:"internalCIDR,omitempty"`
	Forwarded `json:",embed"`
}

// Forwarded is the port of a rule, in a spec or a status.
type Forwarded struct {
	Protocol  string `json:"protocol,omitempty"`
	OuterPort string `json:"externalPort,omitempty"`
	InnerPort string `json:"internalPort,omitempty"`
}

// OvnResult returns the status of a rule that is in force.
func (t Translation) OvnResult(given Translated) OvnRuleResult {
	result := OvnRuleResult{Ready: !given.Waits, Vpc: given.Vpc, IPName: t.IPName + t.Vip, Forwarded: t.forwarded()}
	result.V4Outer, result.V6Outer = ByFamily(given.Outer)
	for _, network := range given.Inner {
		family := lflow.FamilyOf(network.Addr())
		if t.Type == SourceOnly {
			*lflow.Pick(family, &result.V4Network, &result.V6Network) = network.String()
		} else {
			*lflow.Pick(family, &result.V4Inner, &result.V6Inner) = network.Addr().String()
		}
	}
	return result
}

// IptablesResult is OvnResult for the other family of kinds.
func (t Translation) IptablesResult(given Translated) IptablesRuleResult {
	result := IptablesRuleResult{Ready: !given.Waits, Gateway: given.Gateway, Forwarded: t.forwarded()}
	result.V4Outer, result.V6Outer = ByFamily(given.Outer)
	if t.Type == SourceOnly {
		result.Networks = JoinNetworks(given.Inner)
	} else {
		result.Inner = joinBy(given.Inner, func(p netip.Prefix) string { return p.Addr().String() })
	}
	return result
}

func (t Translation) forwarded() Forwarded {
	if t.Type != PortForward {
		return Forwarded{}
	}
	return Forwarded{Protocol: t.Protocol.Lower(), OuterPort: fmt.Sprint(t.OuterPort), InnerPort: fmt.Sprint(t.InnerPort)}
}

// ByFamily returns the texts of up to one address of each IP family.
func ByFamily(ips []netip.Addr) (v4, v6 string) {
	for _, ip := range ips {
		*lflow.Pick(lflow.FamilyOf(ip), &v4, &v6) = ip.String()
	}
	return v4, v6
}

func joinSet(texts ...string) string { return strings.Join(splitList(strings.Join(texts, ",")), ",") }

func ovnRuleColumns[S CustomSpec]() []Column[*Custom[S, OvnRuleResult]] {
	type rule = *Custom[S, OvnRuleResult]
	return []Column[rule]{
		nameColumn[rule](),
		{"VPC", func(o rule) string { return o.Status.Result.Vpc }},
		{"OUTER", func(o rule) string {
			r := o.Status.Result
			return r.withPort(joinSet(r.V4Outer, r.V6Outer), r.OuterPort)
		}},
		{"INNER", func(o rule) string {
			r := o.Status.Result
			return r.withPort(joinSet(r.V4Inner, r.V6Inner, r.V4Network, r.V6Network), r.InnerPort)
		}},
		sourceColumn[rule](),
		statusColumn[rule](),
	}
}

func iptablesRuleColumns[S CustomSpec]() []Column[*Custom[S, IptablesRuleResult]] {
	type rule = *Custom[S, IptablesRuleResult]
	return []Column[rule]{
		nameColumn[rule](),
		{"GATEWAY", func(o rule) string { return o.Status.Result.Gateway }},
		{"OUTER", func(o rule) string {
			r := o.Status.Result
			return r.withPort(joinSet(r.V4Outer, r.V6Outer), r.OuterPort)
		}},
		{"INNER", func(o rule) string { r := o.Status.Result; return r.withPort(r.Inner+r.Networks, r.InnerPort) }},
		sourceColumn[rule](),
		statusColumn[rule](),
	}
}

func (f Forwarded) withPort(addresses, port string) string {
	if port == "" {
		return addresses
	}
	return addresses + "/" + f.Protocol + "/" + port
}

var (
	ovnRulePrinted      = []PrinterColumn{{"Vpc", "string", ".status.vpc"}, {"V4Eip", "string", ".status.v4Eip"}}
	iptablesRulePrinted = []PrinterColumn{{"NatGwDp", "string", ".status.natGwDp"}, {"V4IP", "string", ".status.v4ip"}}
)

func (f Forwarded) parse(errs *fieldErrors, t *Translation) {
	protocol := strings.ToLower(cmp.Or(f.Protocol, "tcp"))
	errs.addChoice("spec.protocol", protocol, "tcp", "udp", "sctp")
	port := func(field, text string) uint16 {
		number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
		if err != nil || number == 0 {
			errs.add(field, fmt.Errorf("%.40q is not a port from 1 to 65535", text))
		}
		return uint16(number)
	}
	t.Protocol = Protocol(strings.ToUpper(protocol))
	t.OuterPort = port("spec.externalPort", f.OuterPort)
	t.InnerPort = port("spec.internalPort", f.InnerPort)
}

// addNetworkOf returns nothing for an empty text.
func (errs *fieldErrors) addNetworkOf(family lflow.Family, field, text string) []netip.Prefix {
	if text == "" {
		return nil
	}
	network, err := parseDestination(text)
	if err == nil && lflow.FamilyOf(network.Addr()) != family {
		err = fmt.Errorf("%s is of the other IP family", text)
	}
	errs.add(field, err)
	return []netip.Prefix{network}
}

// addHostOf is addNetworkOf for one host's address.
func (errs *fieldErrors) addHostOf(family lflow.Family, field, text string) []netip.Prefix {
	if text == "" {
		return nil
	}
	if err := checkUnicast(text); err != nil {
		errs.add(field, err)
		return nil
	}
	return errs.addNetworkOf(family, field, text)
}

// addPair reads a list with at least one entry, and at most one of each IP family.
func (errs *fieldErrors) addPair(field, text string, read func(lflow.Family, string, string) []netip.Prefix) (pair []netip.Prefix) {
	items := splitList(text)
	seen := map[lflow.Family]bool{}
	for _, item := range items {
		family := lflow.IPv4
		if strings.Contains(item, ":") {
			family = lflow.IPv6
		}
		if seen[family] {
			errs.add(field, errors.New("has more than one entry of an IP family"))
			break
		}
		seen[family] = true
		pair = append(pair, read(family, field, item)...)
	}
	if len(items) == 0 {
		errs.add(field, errRequired)
	}
	return pair
}

// addAddress reads what both kinds of address have. The fields of IPv4 and IPv6 end in the suffix.
func (errs *fieldErrors) addAddress(suffix, subnet, v4, v6, mac string) PublicAddress {
	return PublicAddress{Request: errs.addRequest("spec.externalSubnet", suffix, subnet, v4, v6, mac)}
}

// An OvnTarget is the inner end of an OvnFip or an OvnDnatRule.
type OvnTarget struct {
	Address string `json:"ovnEip"`
	IPType  string `json:"ipType,omitempty"`
	IPName  string `json:"ipName,omitempty"`
	Vpc     string `json:"vpc,omitempty"`
	V4      string `json:"v4Ip,omitempty"`
	V6      string `json:"v6Ip,omitempty"`
}

func (o OvnTarget) parse(errs *fieldErrors, as TranslationType) Translation {
	t := Translation{Type: as, Address: KindOvnEip.Named(o.Address), IPName: o.IPName, Vpc: o.Vpc}
	t.Inner = append(errs.addHostOf(lflow.IPv4, "spec.v4Ip", o.V4), errs.addHostOf(lflow.IPv6, "spec.v6Ip", o.V6)...)
	errs.add("spec.ovnEip", checkDNSName(o.Address))
	errs.addChoice("spec.ipType", o.IPType, "", "ip", "vip")
	if o.IPType == "vip" {
		t.IPName, t.Vip = "", o.IPName
	}
	if hasAddresses := o.V4+o.V6 != ""; hasAddresses == (o.IPName != "") || hasAddresses && o.Vpc == "" {
		errs.add("spec.ipName", errors.New("is required, or in its place vpc with v4Ip or v6Ip"))
	}
	return t
}

func iptablesRuleOf(errs *fieldErrors, as TranslationType, address string) Translation {
	errs.add("spec.eip", checkDNSName(address))
	return Translation{Type: as, Address: KindIptablesEIP.Named(address)}
}
