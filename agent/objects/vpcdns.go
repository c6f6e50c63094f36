package objects

const KindVpcDns Kind = "VpcDns"

var _ = define(Descriptor[*VpcDns]{
	Kind: KindVpcDns, Group: KubeOVNGroup, Versions: v1, Plural: "vpc-dnses", ShortNames: []string{"vpc-dns"},
	Declarable: true, Concerns: AllHosts,
	Printed: []PrinterColumn{{"Active", "boolean", ".status.active"}, {"Vpc", "string", ".spec.vpc"}, {"Address", "string", ".status.address"}},
	New:     func() *VpcDns { return new(VpcDns) },
	Columns: []Column[*VpcDns]{
		nameColumn[*VpcDns](),
		{"VPC", func(o *VpcDns) string { return o.shownSpec().Vpc }},
		{"ADDRESS", func(o *VpcDns) string { return o.Status.Result.IPs }},
		{"NODE", func(o *VpcDns) string { return o.Status.Result.Node }},
		sourceColumn[*VpcDns](),
		statusColumn[*VpcDns](),
	},
})

// VpcDns lets a custom Vpc ask the cluster's DNS servers.
type VpcDns = Custom[VpcDnsSpec, VpcDnsResult]

// VpcDnsSpec is what the operator asks.
type VpcDnsSpec struct {
	Vpc   string `json:"vpc"`
	Other Fields `json:",embed"`
}

// VpcDnsResult is where it answers.
type VpcDnsResult struct {
	Active bool   `json:"active"`
	IPs    string `json:"address,omitempty"`
	Node   string `json:"node,omitempty"`
}

func (VpcDnsSpec) kind() Kind { return KindVpcDns }

// Others implements Extensible. A router that moves with its Node's death needs no replicas, and takes no address of a Subnet.
func (s VpcDnsSpec) Others() (Fields, map[string]OtherField) {
	return s.Other, map[string]OtherField{
		"subnet": {IsOthers: true}, "replicas": {Type: IntField, IsOthers: true}, "corefile": {Default: `"vpc-dns-corefile"`},
	}
}

func (s VpcDnsSpec) check(_ *Meta, errs *fieldErrors) { errs.add("spec.vpc", checkDNSName(s.Vpc)) }
