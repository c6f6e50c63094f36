package objects

import (
	"errors"
	"slices"

	"kiln/datapath/lflow"
)

const KindOvnSnatRule Kind = "OvnSnatRule"

var _ = define(Descriptor[*OvnSnatRule]{
	Kind: KindOvnSnatRule, Group: KubeOVNGroup, Versions: v1, Plural: "ovn-snat-rules", ShortNames: []string{"osnat"},
	Declarable: true, Concerns: AllHosts, Printed: ovnRulePrinted,
	New:     func() *OvnSnatRule { return new(OvnSnatRule) },
	Columns: ovnRuleColumns[OvnSnatSpec](),
})

// OvnSnatRule has some senders leave with a public address.
type OvnSnatRule = Custom[OvnSnatSpec, OvnRuleResult]

func (OvnSnatSpec) kind() Kind { return KindOvnSnatRule }

func (s OvnSnatSpec) check(_ *Meta, errs *fieldErrors) { s.parse(errs) }

// Translation is for a spec that is valid.
func (s OvnSnatSpec) Translation() Translation { return s.parse(new(fieldErrors)) }

// OvnSnatSpec is what the operator asks.
type OvnSnatSpec struct {
	Address string `json:"ovnEip"`
	Subnet  string `json:"vpcSubnet,omitempty"`
	IPName  string `json:"ipName,omitempty"`
	Vpc     string `json:"vpc,omitempty"`
	V4      string `json:"v4IpCidr,omitempty"`
	V6      string `json:"v6IpCidr,omitempty"`
}

func (s OvnSnatSpec) parse(errs *fieldErrors) Translation {
	t := Translation{Type: SourceOnly, Address: KindOvnEip.Named(s.Address), IPName: s.IPName, Subnet: s.Subnet, Vpc: s.Vpc}
	t.Inner = append(errs.addNetworkOf(lflow.IPv4, "spec.v4IpCidr", s.V4), errs.addNetworkOf(lflow.IPv6, "spec.v6IpCidr", s.V6)...)
	errs.add("spec.ovnEip", checkDNSName(s.Address))
	sources := slices.DeleteFunc([]string{s.Subnet, s.IPName, s.V4 + s.V6}, func(text string) bool { return text == "" })
	if len(sources) != 1 || len(t.Inner) > 0 && s.Vpc == "" {
		errs.add("spec.vpcSubnet", errors.New("is required, or in its place ipName, or vpc with v4IpCidr or v6IpCidr"))
	}
	return t
}
