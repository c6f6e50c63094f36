// Package beside says what the controller leaves to other plugins.
//
// The site that decides goes by its setting, and records that in the status of the Subnet join. Zones and hosts follow the record.
// Policies are let go in two steps, so that none is shown as enforced while it is not: first their status, then the record and the ACLs.
package beside

import (
	"slices"

	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// Shares is the division of work between kiln and others.
type Shares struct {
	inForce *derive.Table[rows.Only, objects.Left]
	// shown is ahead of inForce while policies are let go.
	shown   *derive.Table[rows.Only, objects.Left]
	claimed *derive.Index[rows.Only, objects.Key, objects.PolicyObject]
}

// New takes the process's own setting, which a zone follows only until there is a record.
func New(engine *derive.Engine, at site.Site, setting objects.Left, subnets *derive.Table[string, *objects.Subnet],
	policies *derive.Table[objects.Key, objects.PolicyObject],
) *Shares {
	s := &Shares{}
	s.inForce = derive.Map(rows.Once(engine), "left to others", func(r *derive.Run, _ rows.Only, _ struct{}) (objects.Left, bool) {
		recorded, isDecided := objects.LeftBy(subnets.OrZero(r, objects.JoinSubnet))
		switch {
		case !isDecided:
			return setting, true
		case !at.Decides:
			return recorded, true
		}
		left := setting
		left.Policies = setting.Policies && recorded.Policies
		return left, true
	})
	s.shown = derive.Map(s.inForce, "shown as left to others", func(_ *derive.Run, _ rows.Only, left objects.Left) (objects.Left, bool) {
		if at.Decides {
			return setting, true
		}
		return left, true
	})
	if at.Decides && setting.Policies {
		s.claimed = derive.NewIndex(policies, func(_ objects.Key, p objects.PolicyObject) (rows.Only, bool) {
			ready := p.Report().Conditions.Get(objects.ConditionReady)
			return rows.Only{}, ready.Status != "" && !ready.IsMeant() && !IsOwnNetworks(p.Policy().Options.Providers)
		})
	}
	return s
}

// InForce is what rows are made by.
func (s *Shares) InForce(r *derive.Run) objects.Left { return s.inForce.Must(r, rows.Only{}) }

// Shown is what statuses say.
func (s *Shares) Shown(r *derive.Run) objects.Left { return s.shown.Must(r, rows.Only{}) }

// CheckDefaultNetwork refuses if that is another's. The words say what kiln still does for an object, such as "enforces it only on".
func (s *Shares) CheckDefaultNetwork(r *derive.Run, words string) status.Refusal {
	if !s.Shown(r).DefaultNetwork {
		return status.Refusal{}
	}
	const format = "the default network is another plugin's, so kiln %s the interfaces that it has made"
	return status.Refuse(objects.ReasonLeftToAnother, format, words)
}

// Record returns what the status of the Subnet join is to have.
func (s *Shares) Record(r *derive.Run) objects.Left {
	left := s.InForce(r)
	if s.claimed != nil && !left.Policies {
		left.Policies = s.claimed.Count(r, rows.Only{}) == 0
	}
	return left
}

// Services marks them all while they are left to another.
func (s *Shares) Services(all *derive.Table[objects.Key, *objects.Service]) *derive.Table[objects.Key, *objects.Service] {
	return derive.Map(all, "Service's proxy", func(r *derive.Run, _ objects.Key, service *objects.Service) (*objects.Service, bool) {
		if s.InForce(r).Services {
			return service.LeftToAnother(), true
		}
		return service, true
	})
}

// IsOwnNetworks reports whether a policy's providers leave out the default network, so that it is kiln's in any case.
func IsOwnNetworks(providers []string) bool {
	return len(providers) > 0 && !slices.Contains(providers, objects.DefaultProvider)
}
