package status

import (
	"maps"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// maintainIPs makes the IP objects that are wanted, and removes kiln's others.
func (w *Writer) maintainIPs() {
	wanted := derive.Unique(w.wantedIPs)
	if !w.site.Decides {
		return
	}
	derive.Each(wanted, "wanted IP", func(r *derive.Run, key objects.Key, want *objects.IP) {
		if !w.ipObjects.Has(r, key) {
			w.wantedPatches.Emit(r, key, objects.Patch{Key: key, Put: want})
		}
	})
	derive.Each(w.ipObjects, "present IP", func(r *derive.Run, key objects.Key, have *objects.IP) {
		want, isWanted := wanted.Get(r, key)
		patch := objects.Patch{Key: key, UID: have.UID}
		switch {
		case have.Terminating() && have.Held:
			// The program that would have taken its finalizer away is gone.
			patch.Hold = new(false)
		case have.IsForeign():
			patch.Put = w.amendForeign(r, have, want)
		case !isWanted:
			patch.Remove = true
		default:
			patch.Put = stillAdopted(have, want)
		}
		if patch.Put == nil || contentOf(patch.Put.(*objects.IP)) != contentOf(have) {
			w.wantedPatches.Emit(r, key, patch)
		}
	})
}

func contentOf(ip *objects.IP) string { return objects.TextOf(ip.Spec) + objects.TextOf(ip.Labels) }

func stillAdopted(have, want *objects.IP) *objects.IP {
	if have.Labels[objects.AdoptedLabel] != "true" {
		return want
	}
	return withLabel(want, objects.AdoptedLabel)
}

func withLabel(ip *objects.IP, key string) *objects.IP {
	labelled := *ip
	labelled.Labels = map[string]string{key: "true"}
	maps.Copy(labelled.Labels, ip.Labels)
	return &labelled
}

// amendForeign adds to another's object only what hosts and zones need. It never changes the addresses. want may be nil.
func (w *Writer) amendForeign(r *derive.Run, have, want *objects.IP) *objects.IP {
	next := &objects.IP{Meta: objects.Meta{Name: have.Name, Labels: have.Labels}, Spec: have.Spec}
	spec := &next.Spec
	spec.V4WayOut, spec.V6WayOut, spec.BGP, spec.Record = "", "", "", nil
	switch {
	case want == nil:
	case want.Spec.Subnet != spec.Subnet || !slices.Equal(want.Addresses(), have.Addresses()):
		r.Problem("kiln did not make it, and its port has %s instead: delete it, as the hosts cannot learn that port's way out",
			want.Spec.IPAddress)
	default:
		spec.V4WayOut, spec.V6WayOut = want.Spec.V4WayOut, want.Spec.V6WayOut
		spec.BGP, spec.Record, spec.NodeName = want.Spec.BGP, want.Spec.Record, want.Spec.NodeName
	}
	// A zone reads only those with the label.
	if w.site.IsSplit() || spec.Labels()[objects.EdgeLabel] != "" {
		next = withLabel(next, objects.EdgeLabel)
	}
	if contentOf(next) == contentOf(have) {
		return have
	}
	return withLabel(next, objects.ForeignLabel)
}
