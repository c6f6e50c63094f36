package objects

import "maps"

const (
	// ForeignLabel keeps an IP object another's after kiln has written to it. With AdoptedLabel, an operator gives one to kiln.
	ForeignLabel, AdoptedLabel = "kiln/foreign", "kiln/adopted"
	// AnnotationMadeByAnother is set by a store that knows who has written an object.
	AnnotationMadeByAnother = "kiln/made-by-another"

	// VendorKey is in the external_ids of the rows and interfaces that Kube-OVN has made.
	VendorKey, KubeOVNVendor = "vendor", "kube-ovn"

	subnetLabel, nodeLabel = annotationPrefix + "subnet", annotationPrefix + "node-name"
)

// Labels returns those that kiln gives an endpoint's IP object.
func (s IPSpec) Labels() map[string]string {
	const longestLabel = 63
	labels := map[string]string{subnetLabel: s.Subnet, nodeLabel: s.NodeName}
	if s.V4WayOut+s.V6WayOut+s.BGP != "" || s.Record != nil {
		labels[EdgeLabel] = "true"
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return len(value) > longestLabel })
	return labels
}

// IsForeign reports whether another program, or an operator, made the object. It is then a reservation, which kiln never deletes.
// No release has marked its own, so those are known by their form: no finalizer, and kiln's labels alone.
func (i *IP) IsForeign() bool {
	switch {
	case i.Labels[AdoptedLabel] == "true":
		return false
	case i.Labels[ForeignLabel] != "":
		return true
	case len(i.Spec.Record) > 0 || i.Spec.PodType == string(KindService):
		return false
	case i.Held || i.Annotations[AnnotationMadeByAnother] != "":
		return true
	}
	for key := range i.Labels {
		if key != subnetLabel && key != nodeLabel && key != EdgeLabel {
			return true
		}
	}
	for key := range i.Spec.Labels() {
		if _, has := i.Labels[key]; !has && key != EdgeLabel {
			return true
		}
	}
	return false
}
