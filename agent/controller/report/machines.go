package report

import (
	"cmp"
	"strings"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

type machineReport = status.Report[objects.MachineSpec, objects.MachineResult]

func (er *endpointReports) declareMachines(machines endpoint.Machines, nodes *derive.Table[string, *objects.Node]) {
	known := derive.Where(nodes, "Node exists", func(*objects.Node) bool { return true })
	machines.DeclareStatus(er.statuses, func(r *derive.Run, p *machineReport) {
		if er.site.IsSplit() {
			p.State = status.Refuse(objects.ReasonNotInZones, "with zones, an address cannot follow a machine to another Node")
		} else if p.InForce != nil {
			p.State = cmp.Or(er.describeMachine(r, p), checkNode(r, known, p.InForce.Node), checkNode(r, known, p.InForce.NextNode))
		}
	})
}

func checkNode(r *derive.Run, known *derive.Table[string, struct{}], name string) status.Refusal {
	if name == "" || known.Has(r, name) {
		return status.Refusal{}
	}
	return status.Refuse(objects.ReasonNodeNotReady, "there is no Node %s", name)
}

func (er *endpointReports) describeMachine(r *derive.Run, p *machineReport) status.Refusal {
	a, isWanted := er.assignments.ByEndpoint.Get(r, p.Key)
	if !isWanted {
		return status.Refuse(objects.ReasonNodeNotReady, "the Node %s runs no kiln", p.InForce.Node)
	}
	if a.IsRefused() {
		return a.Refusal
	}
	e := er.endpoints.Present.Must(r, p.Key)
	p.Result = objects.MachineResult{
		Subnet: a.Port.Subnet, IPs: objects.JoinAddrs(a.IPs()), MAC: a.Port.MAC.String(), InterfaceID: e.PortName,
	}
	if asked := strings.ToLower(p.InForce.InterfaceID); asked != "" && asked != e.PortName {
		return status.Refuse(objects.ReasonConflict, "another Machine has the interfaceID %s, so it keeps %s", asked, e.PortName)
	}
	return cmp.Or(a.CheckEdit(p.InForce.Request()), er.assignments.ViolationOf(r, p.Key), er.closed.OrZero(r, p.Key), checkOptions(e))
}
