package report

import (
	"cmp"
	"maps"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/egress"
	"kiln/agent/controller/interconnect"
	"kiln/agent/controller/network"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// vpcReports writes to Vpcs.
type vpcReports struct {
	site        site.Site
	vpcs        *derive.Table[string, *objects.Vpc]
	defaults    *network.Defaults
	subnetsIn   *derive.Index[string, string, *objects.Layout]
	blocks      *zone.Blocks
	peerings    *derive.Table[string, network.Peerings]
	tenancy     *address.Tenancy
	routes      *routing.Routes
	statuses    *status.Writer
	activeLinks *derive.Index[string, int, interconnect.Link]
	externals   *derive.Table[string, egress.External]
}

func declareVpcReports(site site.Site, vpcs *derive.Table[string, *objects.Vpc], defaults *network.Defaults,
	subnetsIn *derive.Index[string, string, *objects.Layout], blocks *zone.Blocks, peerings *derive.Table[string, network.Peerings],
	tenancy *address.Tenancy, routes *routing.Routes, statuses *status.Writer, activeLinks *derive.Index[string, int, interconnect.Link],
	externals *derive.Table[string, egress.External],
) {
	vr := &vpcReports{
		site: site, vpcs: vpcs, defaults: defaults, subnetsIn: subnetsIn, blocks: blocks, peerings: peerings, tenancy: tenancy,
		routes: routes, statuses: statuses, activeLinks: activeLinks, externals: externals,
	}
	vr.declareVpcStatus()
}

// declareVpcStatus lets go of a deleted Vpc once it has no Subnets.
func (vr *vpcReports) declareVpcStatus() {
	if !vr.site.Decides {
		return
	}
	hopOwners, deadPolicies := vr.tenancy.DeclareHopOwners(), vr.routes.FindDeadPolicies()
	derive.Each(vr.vpcs, "Vpc status", func(r *derive.Run, name string, v *objects.Vpc) {
		result := objects.VpcStatus{Default: name == objects.DefaultVpc, Router: name, Standby: true, Subnets: vr.subnetsIn.Keys(r, name)}
		result.DefaultLogicalSwitch = vr.defaults.ByVpc.OrZero(r, name)
		peers := vr.peerings.OrZero(r, name)
		for _, l := range peers.Links {
			result.Peerings = append(result.Peerings, l.Remote)
		}
		result.NextHops = hopOwners.OrZero(r, name)
		fault := status.RejectionOf(v, "that is left out")
		if v.HasValidSpec() {
			result.InForce = &v.Spec
		} else if v.IsClosed() {
			fault = status.RejectionOf(v, "until that is mended, it routes nothing")
		}
		fault = cmp.Or(fault, vr.defaults.Check(r, v))
		routes := vr.routes.ByVpc.OrZero(r, name)
		state := vr.routes.CheckNextHops(r, routes)
		unused := deadPolicies.OrZero(r, name)
		fault = cmp.Or(fault, peers.Refusal, routes.Refusal, unused)
		x := vr.externals.OrZero(r, name)
		result.ExternalIPs = x.Addresses
		fault = cmp.Or(fault, x.Refusal)
		state = cmp.Or(fault, state)
		if v.Terminating() {
			state = status.Refuse(objects.ReasonTerminating, "it is deleted, and stays only until its %d Subnets are", len(result.Subnets))
		}
		result.TransitKey, result.TableKeys = vr.blocks.TransitKeysOf(r, v)
		conditions := []objects.Condition{
			fault.Condition(objects.ConditionValidated), state.Condition(objects.ConditionReady),
		}
		var joined status.Refusal
		for _, j := range slices.SortedFunc(maps.Values(maps.Collect(vr.activeLinks.All(r, name))), func(a, b interconnect.Link) int {
			return a.Link - b.Link
		}) {
			result.Interconnections = append(result.Interconnections, j.Interconnection)
			joined = cmp.Or(joined, j.Refusal)
		}
		if len(result.Interconnections) > 0 {
			conditions = append(conditions, joined.Condition(objects.ConditionInterconnected))
		}
		result.Conditions = vr.statuses.ConditionsOf(r, v, conditions...)
		vr.statuses.Patch(r, v, v.Status, objects.Patch{Status: result, Hold: new(!v.Terminating() || len(result.Subnets) > 0)})
	})
}
