package attach

import (
	"cmp"
	"os"

	"github.com/containernetworking/cni/pkg/types"

	"kiln/agent/objects"
	"kiln/cni"
)

func (s *Service) check(request cni.Request, namespace *os.File) (*cni.Link, error) {
	h, store, err := s.readiness()
	if store == nil || store.View().Objects == nil {
		return nil, failure(types.ErrTryAgainLater, "kiln cannot check the container: %v", err)
	}
	pod, err := s.attachedPod(request, store.View(), h)
	if err != nil {
		return nil, err
	}
	veth, err := s.vethFor(request, pod, store.View(), h)
	if request.AddressesOnly {
		return linkOf(veth), err
	}
	if subnet := store.View().Subnet(pod.Annotations[objects.AnnotationSubnet]); subnet != nil && err == nil {
		veth, err = veth.WithKeptMasks(namespace, subnet.Status.FormerNetworks)
	}
	if err = cmp.Or(err, veth.Check(namespace)); err != nil {
		return nil, failure(cni.CodeBroken, "%v", err)
	}
	return linkOf(veth), nil
}

func (s *Service) attachedPod(request cni.Request, view objects.View, h Host) (*objects.Pod, error) {
	plugged, ok := s.OVS.Interface(vethOf(request.Attachment))
	key := objects.KindPod.At(plugged.ExternalIDs[podKey])
	if request.AddressesOnly {
		_, own := s.localPods()
		key = cmp.Or(own[request.Attachment], s.podFor(request)).Key()
	} else if !ok {
		return nil, failure(types.ErrUnknownContainer, "the container's %s has no port on %s", request.Interface, h.Bridge)
	}
	pod := view.Pod(key.Namespace, key.Name)
	if pod != nil {
		pod, _ = interfaceOf(pod, request.Provider, request.Interface)
	}
	if pod == nil || !request.AddressesOnly && (string(pod.UID) != plugged.ExternalIDs[versionKey] || !isInstalled(plugged)) {
		return nil, failure(cni.CodeBroken, "the Pod %s is gone, or its port is not bound", key.Path())
	}
	return pod, nil
}
