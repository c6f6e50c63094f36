package report

import (
	"cmp"
	"strings"

	"kiln/agent/controller/address"
	"kiln/agent/controller/beside"
	"kiln/agent/controller/egress"
	"kiln/agent/controller/network"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/underlay"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// subnetReports writes to Subnets and IPPools.
type subnetReports struct {
	site           site.Site
	subnetObjects  *derive.Table[string, *objects.Subnet]
	ipPools        *derive.Table[string, *objects.IPPool]
	vlans          *underlay.Vlans
	subnets        *network.Subnets
	pools          *address.Pools
	routes         *routing.Routes
	statuses       *status.Writer
	externals      *derive.Table[string, egress.External]
	activeGateways *derive.Table[string, []string]
	shares         *beside.Shares
}

func declareSubnetReports(site site.Site, subnetObjects *derive.Table[string, *objects.Subnet],
	ipPools *derive.Table[string, *objects.IPPool], vlans *underlay.Vlans, subnets *network.Subnets, pools *address.Pools,
	routes *routing.Routes, statuses *status.Writer, externals *derive.Table[string, egress.External],
	activeGateways *derive.Table[string, []string], shares *beside.Shares,
) {
	sr := &subnetReports{
		site: site, subnetObjects: subnetObjects, ipPools: ipPools, vlans: vlans, subnets: subnets, pools: pools, routes: routes,
		statuses: statuses, externals: externals, activeGateways: activeGateways, shares: shares,
	}
	sr.declareSubnetStatus()
	sr.declarePoolStatus()
}

// declareSubnetStatus lets go of a deleted Subnet once it has no Pods.
func (sr *subnetReports) declareSubnetStatus() {
	if !sr.site.Decides {
		return
	}
	derive.Each(sr.subnetObjects, "Subnet status", func(r *derive.Run, name string, s *objects.Subnet) {
		var result objects.SubnetStatus
		v := sr.subnets.Verdicts.OrZero(r, name)
		spec := sr.subnets.Specs.OrZero(r, name)
		v.Refusal = cmp.Or(status.RejectionOf(s, ""), v.Refusal)
		state := v.Refusal
		inUse := sr.subnets.Users.Count(r, name)
		if v.Layout != nil {
			result.InForce = spec.Record(*v.Layout)
			result.FormerNetworks = sr.subnets.FormerNetworks.OrZero(r, name)
			state = cmp.Or(state, sr.routes.CheckRouteTable(r, v.Layout.Vpc, spec.RouteTable), sr.checkOptions(spec, *v.Layout))
			if wire, _ := sr.vlans.WireOf(r, v.Layout); v.Layout.Vlan != "" {
				result.Network, result.U2OIP = wire.Network, result.InForce.U2OIP
			}
		}
		if name == objects.JoinSubnet {
			result.Left = sr.shares.Record(r)
		}
		if s.Terminating() {
			state = status.Refuse(objects.ReasonTerminating, "it is deleted, and stays only until its Pods are")
		}
		gateways, isCentralized := sr.activeGateways.Get(r, name)
		result.ActivateGateway = strings.Join(gateways, ",")
		if isCentralized && len(gateways) == 0 {
			state = cmp.Or(state, status.Refuse(objects.ReasonNoGateway, "none of its gateway Nodes exists, so it has no way out"))
		}
		if l := v.Layout; l != nil && l.Vpc != objects.DefaultVpc && spec.NATOutgoing && !sr.externals.Has(r, l.Vpc) {
			v.Refusal = cmp.Or(v.Refusal, status.Refuse(objects.ReasonNoGateway,
				"natOutgoing is without effect, as its Vpc lacks enableExternal"))
		}
		pools := append(sr.pools.InSubnet.Keys(r, name), "")
		result.Conditions = sr.statuses.ConditionsOf(r, s, v.Condition(objects.ConditionValidated), state.Condition(objects.ConditionReady))
		result.V4UsingIPs, result.V4AvailableIPs = sr.pools.Count(r, name, true, pools...)
		result.V6UsingIPs, result.V6AvailableIPs = sr.pools.Count(r, name, false, pools...)
		sr.statuses.Patch(r, s, s.Status, objects.Patch{Status: result, Hold: new(!s.Terminating() || inUse > 0)})
	})
}

// checkOptions finds a setting that is left out of a Subnet in force.
func (sr *subnetReports) checkOptions(spec objects.SubnetSpec, l objects.Layout) status.Refusal {
	err := spec.CheckOptions(l)
	if err != nil {
		return status.Refuse(objects.ReasonInvalid, "%v", err)
	}
	if spec.NodeNetwork != "" && sr.site.IsSplit() {
		return status.Refuse(objects.ReasonNotInZones, "spec.nodeNetwork is without effect: a zone has one tunnel endpoint")
	}
	return status.Refusal{}
}

func (sr *subnetReports) declarePoolStatus() {
	if !sr.site.Decides {
		return
	}
	derive.Each(sr.ipPools, "IPPool status", func(r *derive.Run, name string, p *objects.IPPool) {
		v := sr.pools.Reservations.OrZero(r, name)
		state := cmp.Or(status.RejectionOf(p, ""), v.Edit, v.Refusal)
		status := objects.IPPoolStatus{Conditions: sr.statuses.ConditionsOf(r, p, state.Condition(objects.ConditionReady))}
		if !v.IsRefused() {
			status.InForce = &v.Spec
		}
		status.V4UsingIPs, status.V4AvailableIPs = sr.pools.Count(r, v.Subnet, true, name)
		status.V6UsingIPs, status.V6AvailableIPs = sr.pools.Count(r, v.Subnet, false, name)
		sr.statuses.Patch(r, p, p.Status, objects.Patch{Status: status, Hold: new(false)})
	})
}
