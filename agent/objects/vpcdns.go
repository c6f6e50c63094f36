package objects

const KindVpcDNS Kind = "VpcDns"

var _ = define(Descriptor[*VpcDNS]{
	Kind: KindVpcDNS, Group: KubeOVNGroup, Versions: v1, Plural: "vpc-dnses", ShortNames: []string{"vpc-dns"},
	Declarable: true, Concerns: AllHosts,
	Printed: []PrinterColumn{
		{"Active", "boolean", ".status.active"}, {"Vpc", "string", ".spec.vpc"}, {"Address", "string", ".status.address"},
	},
	New: func() *VpcDNS { return new(VpcDNS) },
	Columns: []Column[*VpcDNS]{
		nameColumn[*VpcDNS](),
		{"VPC", func(o *VpcDNS) string { return o.shownSpec().Vpc }},
		{"ADDRESS", func(o *VpcDNS) string { return o.Status.Result.IPs }},
		{"NODE", func(o *VpcDNS) string { return o.Status.Result.Node }},
		sourceColumn[*VpcDNS](),
		statusColumn[*VpcDNS](),
	},
})

// VpcDNS lets a custom Vpc ask the cluster's DNS servers.
type VpcDNS = Custom[VpcDNSSpec, VpcDNSResult]

// VpcDNSSpec is what the operator asks.
type VpcDNSSpec struct {
	Vpc   string `json:"vpc"`
	Other Fields `json:",embed"`
}

// VpcDNSResult is where it answers.
type VpcDNSResult struct {
	Active bool   `json:"active"`
	IPs    string `json:"address,omitempty"`
	Node   string `json:"node,omitempty"`
}

func (VpcDNSSpec) kind() Kind { return KindVpcDNS }

// Others implements Extensible. A router that moves with its Node's death needs no replicas, and takes no address of a Subnet.
func (s VpcDNSSpec) Others() (Fields, map[string]OtherField) {
	return s.Other, map[string]OtherField{
		"subnet": {IsOthers: true}, "replicas": {Type: IntField, IsOthers: true}, "corefile": {Default: `"vpc-dns-corefile"`},
	}
}

func (s VpcDNSSpec) check(_ *Meta, errs *fieldErrors) { errs.add("spec.vpc", checkDNSName(s.Vpc)) }
