package attach

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/containernetworking/cni/pkg/types"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/cni"
)

func (s *Service) podFor(request cni.Request) *objects.Pod {
	name := request.ContainerID
	if request.Interface != "eth0" {
		name += "-" + request.Interface
	}
	var ips []string
	for _, ip := range request.IPs {
		ips = append(ips, ip.String())
	}
	notes := map[string]string{}
	notes[objects.AnnotationSubnet] = request.Subnet
	notes[objects.AnnotationIPAddress] = strings.Join(ips, ",")
	notes[objects.AnnotationMACAddress] = request.MAC
	notes[objects.AnnotationHostPorts] = request.HostPorts
	maps.Copy(notes, request.Annotations)
	maps.Copy(notes, marksOf(request.Network, request.Attachment))
	maps.DeleteFunc(notes, func(_, value string) bool { return value == "" })
	return &objects.Pod{Spec: objects.PodSpec{NodeName: s.Node}, Meta: objects.Meta{
		Name: cmp.Or(request.PodName, name), Namespace: cmp.Or(request.PodNamespace, objects.DefaultNamespace), Labels: request.Labels,
		Annotations: notes,
		UID:         objects.UID(request.PodUID),
	}}
}

// create takes a name over only from a Pod of this host whose veth is gone.
func (s *Service) create(ctx context.Context, store objects.Store, pod *objects.Pod) (objects.UID, error) {
	uid, err := store.Create(ctx, pod)
	if holder := store.View().Pod(pod.Namespace, pod.Name); errors.Is(err, objects.ErrExists) {
		if holder != nil {
			other := attachmentIn(holder.Annotations)
			if holder.Spec.NodeName != s.Node || other != attachmentIn(pod.Annotations) && !s.collectIfDead(ctx, other) {
				return "", failure(cni.CodeConflict, "%v already exists, for container %s on %s", pod.Key(), other.ContainerID,
					holder.Spec.NodeName)
			}
			_ = store.Delete(ctx, holder.Key(), holder.UID) // if it fails, so does Create
		}
		uid, err = store.Create(ctx, pod)
	}
	switch {
	case errors.Is(err, objects.ErrInvalid):
		return "", failure(types.ErrInvalidEnvironmentVariables, "%v", err)
	case err != nil:
		return "", failure(types.ErrTryAgainLater, "cannot record the Pod: %v", err)
	}
	return uid, nil
}

// isMirror reports whether one Pod stands for another, which the kubelet runs from a file and knows by another UID.
func isMirror(stored, running *objects.Pod) bool {
	return stored.Annotations[objects.AnnotationMirror] == string(running.UID) && stored.Spec.NodeName == running.Spec.NodeName
}

func awaitPort(ctx context.Context, store objects.Store, pod *objects.Pod, request cni.Request) (*objects.Pod, error) {
	wake := make(chan struct{}, 1)
	defer store.Notify(wake)()
	var giveUp time.Time
	for {
		now := store.View().Pod(pod.Namespace, pod.Name)
		if now == nil || pod.UID != "" && now.UID != pod.UID && !isMirror(now, pod) {
			if !store.HasRuntime() {
				return nil, failure(types.ErrTryAgainLater, "%v was deleted", pod.Key())
			}
			now = &objects.Pod{} // the kubelet has heard of it first
		} else {
			now, _ = interfaceOf(now, request.Provider, request.Interface)
			if now == nil {
				return nil, failure(cni.CodeRefused, "%v does not ask for the network of the provider %s in %s", pod.Key(),
					request.Provider, objects.AnnotationAttachments)
			} else if now.Provider != "" && now.Annotations[objects.AnnotationSubnet] == "" && servedBy(store.View(),
				request.Provider) == "" {
				return nil, errNoSubnet(request.Provider)
			}
		}
		if _, ok := now.Port(); ok {
			return now, nil
		}
		if left, _ := store.View().Left(); left.DefaultNetwork && request.Provider == "" {
			return nil, failure(cni.CodeRefused, "kiln leaves the default network to another plugin, so its configuration needs a provider")
		}
		switch refusal, isRefused := now.Status.Refusal(); {
		case !isRefused:
			giveUp = time.Time{}
		case giveUp.IsZero():
			giveUp = time.Now().Add(refusalPatience)
		case time.Now().Before(giveUp):
		case refusal.Reason == objects.ReasonSubnetFull:
			return nil, failure(cni.CodeSubnetFull, "%s", refusal.Message)
		default:
			return nil, failure(cni.CodeRefused, "%s", refusal.Message)
		}
		if !wait.For(ctx, wake, giveUp) {
			return nil, failure(types.ErrTryAgainLater, "no controller gave %v an address; is the controller role running?", pod.Key())
		}
	}
}
