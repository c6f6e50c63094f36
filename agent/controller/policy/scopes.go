package policy

import (
	"cmp"

	"kiln/agent/controller/beside"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// A scope is the interfaces, of its subject and of its peers, for which a policy has ACLs.
type scope struct {
	// providers is empty for all interfaces.
	providers []string
	// isGuessed marks all interfaces in the place of a network that is not known.
	// Such ACLs stand below those of other NetworkPolicies, so that a typo neither lifts the isolation nor opens another's.
	isGuessed bool
	// isShared means that a chained plugin enforces it on the interfaces that it sees. Those are still peers.
	isShared bool
}

func (s scope) narrow(set objects.PodSet) podset.Narrowed {
	return podset.Narrowed{PodSet: set, Providers: s.providers}
}

func (s scope) subject(p objects.Policy) podset.Narrowed {
	return podset.Narrowed{PodSet: p.Subject, Providers: s.providers, Unchained: s.isShared}
}

// networks is the providers that a policy may be limited to.
type networks struct {
	ofSubnet *derive.Table[string, string]
	known    *derive.Table[string, struct{}]
	shares   *beside.Shares
}

func readNetworks(engine *derive.Engine, f *feed.Feed, shares *beside.Shares) networks {
	known := derive.NewSet[string](engine, "known provider")
	subnets := feed.ReadNamed[*objects.Subnet](f, objects.KindSubnet)
	ofSubnet := derive.Map(subnets, "Subnet's provider", func(r *derive.Run, _ string, s *objects.Subnet) (string, bool) {
		provider := cmp.Or(cmp.Or(s.Status.InForce, &s.Spec).Provider, objects.DefaultProvider)
		known.Add(r, provider)
		return provider, true
	})
	return networks{ofSubnet: ofSubnet, known: derive.Distinct(known), shares: shares}
}

// scopesOf also returns the fault of a network that no Subnet serves, which may be misspelt.
func (n networks) scopesOf(r *derive.Run, p objects.Policy) (scopes []scope, fault status.Refusal) {
	var served []string
	for _, provider := range p.Options.Providers {
		if provider == objects.DefaultProvider || n.known.Has(r, provider) {
			served = append(served, provider)
			continue
		}
		const format = "no Subnet has the provider %s, so the policy covers all interfaces"
		fault = status.Refuse(objects.ReasonSubnetNotFound, format, provider).At(objects.AnnotationPolicyFor)
	}
	isUnsure := p.Options.HasLostProvider || fault.IsRefused()
	isLeft := n.shares.InForce(r).Policies
	if len(served) > 0 || !isUnsure {
		scopes = append(scopes, scope{providers: served, isShared: isLeft && !beside.IsOwnNetworks(served)})
	}
	if isUnsure {
		scopes = append(scopes, scope{isGuessed: true, isShared: isLeft})
	}
	return scopes, fault
}
