package address

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/network"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// mayCollide reports whether an endpoint's port could have the name of another's: with more than one dot, or beside a machine.
func (as *Assignments) mayCollide(r *derive.Run, e *endpoint.Endpoint) bool {
	if e.Role == endpoint.Host {
		return false
	}
	isUnusual := e.IsFurther() || e.Role == endpoint.Reserved || strings.Contains(e.Meta.Name, ".")
	return isUnusual || as.namespacesWithMachines.Has(r, e.Key.Namespace)
}

func namesOf(e *endpoint.Endpoint) []string { return slices.Compact([]string{e.PortName, e.IPName()}) }

func seniorityOf(e *endpoint.Endpoint) status.Seniority {
	return status.Seniority{Key: e.Key, Created: e.Meta.Created}
}

// declarePortNames leaves the name of a port with the endpoint that has its addresses already.
func (as *Assignments) declarePortNames() {
	namespaces := derive.NewSet[string](as.engine, "namespace with a machine")
	derive.Each(as.endpoints.Wanted, "namespace with a machine", func(r *derive.Run, key objects.Key, e *endpoint.Endpoint) {
		if e.IsMachine() {
			namespaces.Add(r, key.Namespace)
		}
	})
	as.namespacesWithMachines = derive.Distinct(namespaces)
	claims := derive.NewCollector[string, network.NameClaim](as.engine, "name of an endpoint's port")
	derive.Each(as.endpoints.Wanted, "name of an endpoint's port", func(r *derive.Run, key objects.Key, e *endpoint.Endpoint) {
		if !as.mayCollide(r, e) {
			return
		}
		h := as.endpoints.Allocations.OrZero(r, key)
		for _, name := range namesOf(e) {
			claims.Emit(r, name, network.NameClaim{IsNew: !h.IsCertain(), Seniority: seniorityOf(e)})
		}
	})
	as.Named = derive.Merge(claims, network.FirstClaim)
}

// checkPortName refuses an endpoint whose port would take the name of another.
func (as *Assignments) checkPortName(r *derive.Run, e *endpoint.Endpoint) status.Refusal {
	refused := network.CheckOwner(r, as.subnets.PortOwners, e.PortName, e.Key)
	if !as.mayCollide(r, e) {
		return refused
	}
	if e.Role == endpoint.Gateway {
		refused = cmp.Or(refused, network.CheckOwner(r, as.subnets.PortOwners, e.RouterPort(), objects.KindVpc.Named(e.Router)))
	}
	for _, name := range namesOf(e) {
		refused = cmp.Or(refused, network.CheckOwner(r, as.Named, name, e.Key))
	}
	return refused
}
