package attach

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/cni"
)

// interfaceOf returns the attachment of a Pod that a request is for. Without a provider, that is the Pod itself.
func interfaceOf(pod *objects.Pod, provider, name string) (_ *objects.Pod, ok bool) {
	if provider == "" || pod.Annotations[objects.AnnotationProvider] != "" {
		return pod, true
	}
	list, _ := pod.Attachments()
	list = slices.DeleteFunc(list, func(a objects.Attachment) bool { return a.Network() != strings.TrimSuffix(provider, ".ovn") })
	at := slices.IndexFunc(list, func(a objects.Attachment) bool { return a.Interface == name })
	if at < 0 && pod.DefaultsTo(provider) {
		first, _ := pod.OnDefaultNetwork(provider, pod.Annotations[objects.AnnotationSubnet])
		return first, true
	}
	if len(list) == 0 {
		return nil, false
	}
	return pod.Interface(list[max(at, 0)], provider), true
}

// isListed reports whether the Pod exists and asks for the attachment itself, so that it needs no Pod of its own.
func isListed(view objects.View, request cni.Request) bool {
	pod := view.Pod(cmp.Or(request.PodNamespace, objects.DefaultNamespace), request.PodName)
	if pod == nil || request.Provider == "" || pod.Annotations[objects.AnnotationProvider] != "" {
		return false
	}
	further, ok := interfaceOf(pod, request.Provider, request.Interface)
	return ok && further.Provider != ""
}

// makeFurther turns the Pod of a request with a provider into one for that interface alone.
// It takes the labels and the provider's annotations from the workload's first Pod, if there is one.
func makeFurther(pod *objects.Pod, request cni.Request, view objects.View) error {
	notes := pod.Annotations
	notes[objects.AnnotationProvider] = cmp.Or(request.Provider, "ovn")
	if first := view.Pod(pod.Namespace, request.PodName); first != nil && attachmentIn(first.Annotations) != request.Attachment {
		pod.Name += "-" + request.Interface
		objects.TakeProvider(notes, first.Annotations, request.Provider)
		if len(pod.Labels) == 0 {
			pod.Labels = first.Labels
		}
	}
	objects.TakeProvider(notes, request.Annotations, request.Provider)
	if request.Interface != "eth0" {
		notes[objects.AnnotationDefaultRoute] = cmp.Or(notes[objects.AnnotationDefaultRoute], "false")
	}
	if request.AddressesOnly {
		notes[objects.AnnotationAddressesOnly] = "true"
	}
	if notes[objects.AnnotationSubnet] != "" || request.Provider == "" {
		return nil
	}
	notes[objects.AnnotationSubnet] = servedBy(view, request.Provider)
	if notes[objects.AnnotationSubnet] == "" {
		return errNoSubnet(request.Provider)
	}
	return nil
}

func servedBy(view objects.View, provider string) string {
	for _, subnet := range objects.ListOf[*objects.Subnet](view, objects.KindSubnet) {
		if subnet.Spec.Provider == provider {
			return subnet.Name
		}
	}
	return ""
}

func errNoSubnet(provider string) error {
	return failure(cni.CodeRefused, "no Subnet has the provider %s, and no annotation names one", provider)
}

// checkAddresses refuses a Pod that would answer on a physical network in place of a machine that the hosts need.
func (s *Service) checkAddresses(pod *objects.Pod, view objects.View) error {
	port, _ := pod.Port()
	layout, _ := cmp.Or(view.Subnet(port.Subnet), new(objects.Subnet)).InForce()
	if layout.Vlan == "" && objects.IsOwnProvider(layout.Provider) {
		return nil
	}
	for _, ip := range port.IPs() {
		use := s.Reserved(ip, view)
		if use != "" {
			return failure(cni.CodeRefused, "its address is that of %s: add that to the excludeIps of the Subnet %s", use, port.Subnet)
		}
	}
	return nil
}

// checkDefaultNetwork refuses a Pod that got its address before a Subnet served its default network.
func checkDefaultNetwork(pod *objects.Pod, provider string, view objects.View) error {
	if pod.Provider != "" || pod.Annotations[objects.AnnotationProvider] != "" || !pod.DefaultsTo(provider) {
		return nil
	}
	port, _ := pod.Port()
	asked := map[string]string{}
	objects.TakeProvider(asked, pod.Annotations, provider)
	subnet := view.Subnet(port.Subnet)
	if asked[objects.AnnotationSubnet] == port.Subnet || subnet != nil && subnet.Spec.Provider == provider {
		return nil
	}
	if asked[objects.AnnotationSubnet] == "" && servedBy(view, provider) == "" {
		return errNoSubnet(provider)
	}
	return failure(cni.CodeRefused, "it has an address of the Subnet %s, which lacks the provider %s: make the Pod again",
		port.Subnet, provider)
}
