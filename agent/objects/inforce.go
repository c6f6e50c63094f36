package objects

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
