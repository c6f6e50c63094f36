package objects

import "cmp"

// A Revertible object records its last valid spec in its status, so that a bad edit changes nothing, even across a restart.
type Revertible interface {
	Object
	// Recorded returns a copy with that spec, or nil if there is none.
	Recorded() Object
	// WithSpecOf returns a copy with the spec of another version of the object.
	WithSpecOf(other Object) Object
}

// A Rejection says why the latest spec of an object does not count.
type Rejection struct {
	Cause string
	// IsReverted means that the object has its last valid spec instead. Otherwise it has never had one.
	IsReverted bool
}

// HasValidSpec is for an object that has been through feed.LastValid.
func (m *Meta) HasValidSpec() bool { return m.Rejection == nil || m.Rejection.IsReverted }

// Recorded implements Revertible.
func (c *Custom[S, R]) Recorded() Object {
	if c.Status.InForce == nil {
		return nil
	}
	// What an earlier release took may be something that cannot be enforced.
	recorded := c.WithSpecOf(&Custom[S, R]{Spec: *c.Status.InForce})
	if len(recorded.Validate()) > 0 {
		return nil
	}
	return recorded
}

// WithSpecOf implements Revertible.
func (c *Custom[S, R]) WithSpecOf(other Object) Object {
	copied := *c
	copied.Spec = other.(*Custom[S, R]).Spec
	return &copied
}

// Recorded implements Revertible.
func (s *Subnet) Recorded() Object {
	if _, ok := s.InForce(); !ok {
		return nil
	}
	spec := *s.Status.InForce
	// A stored status without a protocol has only the addressing. The rest was in force as written.
	if spec.Protocol == "" {
		spec = s.Spec
		spec.Addressing = s.Status.InForce.Addressing
	}
	return s.WithSpecOf(&Subnet{Spec: spec})
}

// WithSpecOf implements Revertible.
func (s *Subnet) WithSpecOf(other Object) Object {
	copied := *s
	copied.Spec = other.(*Subnet).Spec
	return &copied
}

// Accepted returns the spec that the controller has put in force, or the empty one.
func (s *Subnet) Accepted() SubnetSpec {
	recorded, _ := s.Recorded().(*Subnet)
	return cmp.Or(recorded, &Subnet{}).Spec
}

// Record returns the spec as a status has it, with the defaults of its layout filled in.
func (s SubnetSpec) Record(l Layout) *SubnetSpec {
	s.Addressing = l.Addressing()
	switch {
	case len(l.Blocks) > 1:
		s.Protocol = "Dual"
	case l.Blocks[0].CIDR.Addr().Is4():
		s.Protocol = "IPv4"
	default:
		s.Protocol = "IPv6"
	}
	return &s
}

// Recorded implements Revertible.
func (v *Vpc) Recorded() Object {
	switch {
	case v.Status.InForce != nil:
		return v.WithSpecOf(&Vpc{Spec: *v.Status.InForce})
	case v.Status.Conditions.Get(ConditionReady).Status == True:
		// A stored status may be Ready without a spec. The valid parts were then in force as written.
		return v.WithSpecOf(v)
	}
	return nil
}

// WithSpecOf implements Revertible.
func (v *Vpc) WithSpecOf(other Object) Object {
	copied := *v
	copied.Spec = other.(*Vpc).Spec
	return &copied
}

// Recorded implements Revertible.
func (p *IPPool) Recorded() Object {
	if p.Status.InForce == nil {
		return nil
	}
	return p.WithSpecOf(&IPPool{Spec: *p.Status.InForce})
}

// WithSpecOf implements Revertible.
func (p *IPPool) WithSpecOf(other Object) Object {
	copied := *p
	copied.Spec = other.(*IPPool).Spec
	return &copied
}

// Recorded implements Revertible.
func (s *Service) Recorded() Object {
	if s.Status.InForce == nil {
		return nil
	}
	return s.WithSpecOf(&Service{Spec: *s.Status.InForce})
}

// WithSpecOf implements Revertible.
func (s *Service) WithSpecOf(other Object) Object {
	copied := *s
	copied.Spec = other.(*Service).Spec
	return &copied
}

// Recorded implements Revertible.
func (p *NetworkPolicy) Recorded() Object {
	if p.Status.InForce == nil {
		return nil
	}
	return p.WithSpecOf(&NetworkPolicy{Spec: *p.Status.InForce})
}

// WithSpecOf implements Revertible.
func (p *NetworkPolicy) WithSpecOf(other Object) Object {
	copied := *p
	copied.Spec = other.(*NetworkPolicy).Spec
	return &copied
}

// Recorded implements Revertible.
func (p *ClusterPolicy) Recorded() Object {
	if p.Status.InForce == nil {
		return nil
	}
	return p.WithSpecOf(&ClusterPolicy{Spec: *p.Status.InForce})
}

// WithSpecOf implements Revertible.
func (p *ClusterPolicy) WithSpecOf(other Object) Object {
	copied := *p
	copied.Spec = other.(*ClusterPolicy).Spec
	return &copied
}
