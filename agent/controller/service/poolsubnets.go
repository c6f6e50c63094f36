package service

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// A poolScope is the Subnets in which a Service wants its load balancer's addresses. The zero value allows any address.
//
// It only narrows the choice among the pools, so it gives a namespace nothing that an operator has not.
type poolScope struct {
	name     string
	networks []netip.Prefix
}

func (s poolScope) isSet() bool { return s.name != "" }

func (s poolScope) allows(ip netip.Addr) bool { return !s.isSet() || ipam.IsWithin(ip, s.networks) }

// covers reports whether it allows all that a pool has of an IP family.
func (s poolScope) covers(p balancerPool, is4 bool) bool {
	return !s.isSet() || !slices.ContainsFunc(p.ranges, func(each netipx.IPRange) bool {
		contains := func(network netip.Prefix) bool { return network.Contains(each.From()) && network.Contains(each.To()) }
		return each.From().Is4() == is4 && !slices.ContainsFunc(s.networks, contains)
	})
}

func (b *Pools) scopeOf(r *derive.Run, s *objects.Service) (poolScope, status.Refusal) {
	subnet := s.Annotations[objects.AnnotationExternalSubnet]
	provider := s.Annotations[objects.AnnotationExternalProvider]
	var scope poolScope
	var names []string
	switch {
	case subnet != "":
		scope.name = fmt.Sprintf("Subnet %.253q", subnet)
		names = []string{subnet}
	case provider != "":
		scope.name = "Subnet"
		names = b.byProvider.Keys(r, provider)
	default:
		return scope, status.Refusal{}
	}
	if provider != "" {
		scope.name += fmt.Sprintf(" with the provider %.253q", provider)
	}
	for _, name := range names {
		l, isInForce := b.layouts.Get(r, name)
		if isInForce && l.Vpc == objects.DefaultVpc && cmp.Or(provider, l.Provider) == l.Provider {
			scope.networks = append(scope.networks, l.Networks()...)
		}
	}
	if len(scope.networks) == 0 {
		return scope, status.Refuse(objects.ReasonSubnetNotFound, "the Vpc %s has no %s", objects.DefaultVpc, scope.name)
	}
	return scope, status.Refusal{}
}

// checkScope refuses to pass over a wish that no pool will hear of.
func checkScope(s *objects.Service) status.Refusal {
	if s.AsksForSubnet() && s.Spec.Type != "LoadBalancer" {
		return status.Refuse(objects.ReasonInvalidRequest, "it asks for an address from a Subnet, which needs the type LoadBalancer")
	}
	return status.Refusal{}
}
