package attach

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/cni"
	"kiln/datapath/ether"
	"kiln/ovsdb/vswitch"
)

const (
	// inherited starts the container id of an attachment that Kube-OVN made, and the name of its veth follows.
	// That name is all which the host has of the id. No runtime's id has a slash.
	inherited = cni.Alias + "/"
	// noPod is a version that no port has.
	noPod = "gone"
	// idLength is what the name has of the id, together with the name of a further interface.
	idLength, firstInterface, vethSuffix = 12, "eth0", "_h"
)

// inheritedAttachment returns the one of a veth that Kube-OVN has named.
func inheritedAttachment(veth string) cni.Attachment {
	_, further, _ := strings.Cut(strings.TrimSuffix(veth, vethSuffix), "_")
	return cni.Attachment{ContainerID: inherited + veth, Interface: cmp.Or(further, firstInterface)}
}

// known returns an attachment under the id by which this host has it.
func (s *Service) known(a cni.Attachment) cni.Attachment {
	// With less of the id, the veth could be another container's. It is then collected once its namespace has gone.
	const leastOfID = 6
	length, further := idLength, ""
	if a.Interface != firstInterface {
		length, further = idLength-len(a.Interface), "_"+a.Interface
	}
	if length < leastOfID || len(a.ContainerID) < length {
		return a
	}
	plugged, _ := s.OVS.Interface(a.ContainerID[:length] + further + vethSuffix)
	if plugged.ExternalIDs[objects.VendorKey] != objects.KubeOVNVendor {
		return a
	}
	return inheritedAttachment(plugged.Name)
}

// planInheritance gives the interfaces that Kube-OVN has plugged in the marks of kiln's own.
func (s *Service) planInheritance(view objects.View, h Host) (edits []vswitch.Edit) {
	unmarked := slices.DeleteFunc(s.OVS.Interfaces("pod_name"), func(i vswitch.Interface) bool {
		return i.ExternalIDs[objects.VendorKey] != objects.KubeOVNVendor || i.Bridge != h.Bridge || i.ExternalIDs[podKey] != ""
	})
	if len(unmarked) == 0 || !view.Current || len(view.Objects.Gaps()[objects.KindPod].Cause) > 0 {
		return nil
	}
	byPort := s.portsHere(view)
	for _, i := range unmarked {
		marks := marksOf(cni.Alias, inheritedAttachment(i.Name))
		marks[podKey] = objects.PodKey(i.ExternalIDs["pod_namespace"], i.ExternalIDs["pod_name"]).Path()
		marks[versionKey] = noPod
		for _, port := range byPort[i.ExternalIDs[portNameKey]] {
			if port.isOn(i) {
				maps.Copy(marks, port.marks(view))
			}
		}
		edits = append(edits, vswitch.SetInterfaceIDs(i.Name, vswitch.Keys{Set: marks}))
	}
	return edits
}

// A podPort is one of a Pod's interfaces, with what that was given.
type podPort struct {
	objects.Port
	pod *objects.Pod
}

func (s *Service) portsHere(view objects.View) map[string][]podPort {
	ports := map[string][]podPort{}
	for _, pod := range objects.ListOf[*objects.Pod](view, objects.KindPod) {
		if pod.Spec.NodeName != s.Node {
			continue
		}
		for own, port := range pod.AssignedInterfaces() {
			ports[own.PortName()] = append(ports[own.PortName()], podPort{Port: port, pod: pod})
		}
	}
	return ports
}

// isOn tells the interface from that of an earlier Pod of the same name.
func (p podPort) isOn(i vswitch.Interface) bool {
	listed := ether.SplitList(i.ExternalIDs["ip"])
	return len(listed) == 0 || slices.ContainsFunc(p.IPs(), func(ip netip.Addr) bool { return slices.Contains(listed, ip.String()) })
}

func (p podPort) marks(view objects.View) map[string]string {
	marks := map[string]string{podKey: p.pod.Key().Path(), versionKey: p.pod.Version()}
	layout, isInForce := cmp.Or(view.Subnet(p.Subnet), new(objects.Subnet)).InForce()
	if isInForce && !layout.IsRouted() {
		marks[physicalKey] = "true"
	}
	return marks
}
