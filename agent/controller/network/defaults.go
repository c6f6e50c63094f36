package network

import (
	"cmp"

	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// Defaults is the default Subnet of each Vpc.
type Defaults struct {
	ByVpc *derive.Table[string, string]

	vpcs          *derive.Table[string, *objects.Vpc]
	subnetObjects *derive.Table[string, *objects.Subnet]
}

// NewDefaults finds them.
func NewDefaults(vpcs *derive.Table[string, *objects.Vpc], subnetObjects *derive.Table[string, *objects.Subnet]) *Defaults {
	d := &Defaults{vpcs: vpcs, subnetObjects: subnetObjects}
	marked := derive.NewIndex(d.subnetObjects, func(name string, s *objects.Subnet) (string, bool) {
		return s.Spec.Vpc, s.Spec.Default && name != objects.JoinSubnet
	})
	d.ByVpc = derive.Map(d.vpcs, "default Subnet", func(r *derive.Run, name string, v *objects.Vpc) (string, bool) {
		if d.Check(r, v).IsRefused() {
			return "", true
		}
		if name == objects.DefaultVpc {
			return cmp.Or(v.Spec.DefaultSubnet, objects.DefaultSubnet), true
		}
		subnet, _, _ := marked.First(r, name)
		return cmp.Or(v.Spec.DefaultSubnet, subnet), true
	})
	return d
}

// Check refuses one of another Vpc, which would put the Vpc's namespaces there.
func (d *Defaults) Check(r *derive.Run, v *objects.Vpc) status.Refusal {
	if v.Spec.DefaultSubnet == "" {
		return status.Refusal{}
	}
	s, exists := d.subnetObjects.Get(r, v.Spec.DefaultSubnet)
	if exists && cmp.Or(s.Spec.Vpc, objects.DefaultVpc) != v.Name {
		return status.Refuse(objects.ReasonInvalid,
			"spec.defaultSubnet: the Subnet %s is in another Vpc, so new Pods of its namespaces wait", s.Name)
	}
	return status.Refusal{}
}
