package attach

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/containernetworking/cni/pkg/types"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/cni"
	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

const (
	requestPatience = 45 * time.Second
	// startPatience covers an agent that has just started, and an election.
	startPatience = 10 * time.Second
	// refusalPatience covers a manifest or a deletion that came at the same moment.
	refusalPatience = 1500 * time.Millisecond
	readinessPoll   = 20 * time.Millisecond

	// podKey records an attachment's Pod on its port, as namespace/name.
	podKey = "kiln/pod"
	// portNameKey binds an interface to its logical port.
	portNameKey = "iface-id"
	// physicalKey marks a port whose packets go through no tunnel.
	physicalKey = "kiln/physical"
)

func (s *Service) add(ctx context.Context, request cni.Request, namespace *os.File) (_ *cni.Link, err error) {
	var function host.Function
	if !request.AddressesOnly {
		if err := refuseExisting(request.Attachment, namespace); err != nil {
			return nil, err
		}
		if request.DeviceID != "" {
			if function, err = host.FindFunction(s.Sysfs, request.DeviceID); err != nil {
				return nil, failure(types.ErrInvalidNetworkConfig, "deviceID: %v", err)
			}
		}
	}
	h, store, err := s.readinessToAdd()
	for giveUp := time.Now().Add(startPatience); err != nil; h, store, err = s.readinessToAdd() {
		if time.Now().After(giveUp) || !wait.Pause(ctx, readinessPoll) {
			return nil, failure(types.ErrTryAgainLater, "kiln cannot take a workload: %v", err)
		}
	}
	defer func() {
		if err != nil {
			cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), startPatience)
			defer cancel()
			if err := s.remove(cleanup, request.Attachment, namespace); err != nil {
				s.Log.Warn("what a failed ADD made will be collected later", "container", request.ContainerID, "cause", err)
			}
		}
	}()
	pod := s.podFor(request)
	if isListed(store.View(), request) && !store.HasRuntime() {
		pod.UID = ""
	} else if !store.HasRuntime() {
		if request.Provider != "" && !pod.DefaultsTo(request.Provider) || request.AddressesOnly {
			err = makeFurther(pod, request, store.View())
		}
		if err == nil {
			pod.UID, err = s.create(ctx, store, pod)
		}
		if err != nil {
			return nil, err
		}
	}
	path, isOwn := pod.Key().Path(), !store.HasRuntime() && pod.UID != ""
	if pod, err = awaitPort(ctx, store, pod, request); err != nil {
		return nil, err
	}
	veth, err := s.vethFor(request, pod, store.View(), h)
	err = cmp.Or(err, s.checkAddresses(pod, store.View()), checkDefaultNetwork(pod, request.Provider, store.View()))
	switch {
	case err != nil:
	case request.AddressesOnly && isOwn:
		return linkOf(veth), s.remember(ctx, recordOf(pod), pod.UID)
	case request.AddressesOnly:
		return linkOf(veth), nil
	case request.DeviceID != "":
		s.hasLent.Store(true)
		err = veth.Borrow(function, namespace)
	default:
		err = veth.Create(namespace)
	}
	if err != nil {
		return nil, err
	}
	marks := marksOf(request.Network, request.Attachment)
	maps.Copy(marks, map[string]string{portNameKey: pod.PortName(), versionKey: pod.Version(), podKey: path})
	if isOwn {
		marks[recordKey] = recordOf(pod).String()
	}
	if pod.AwaitsRARP() {
		marks[objects.AwaitsRARPKey] = "true"
	}
	// keepStaticPodsListed reports a record that cannot be made.
	if text, _ := staticRecordOf(pod); text != "" && store.HasRuntime() {
		marks[staticKey] = text
	}
	if layout, ok := cmp.Or(store.View().Subnet(pod.Annotations[objects.AnnotationSubnet]), new(objects.Subnet)).
		InForce(); ok && !layout.IsRouted() {
		marks[physicalKey] = "true"
	}
	// Its first packets must take the right network already. keepLinks reports one that the host lacks.
	endpoint, _ := s.nodeNetworkMarks(store.View(), pod.Annotations[objects.AnnotationSubnet])
	maps.Copy(marks, endpoint)
	if err := s.plug(ctx, vswitch.Port{Name: veth.HostName, Bridge: h.Bridge, ExternalIDs: marks}); err != nil {
		return nil, err
	}
	if request.DeviceID == "" && !pod.StartsDormant() {
		err = veth.Announce(namespace)
	}
	if err != nil {
		return nil, fmt.Errorf("announce the addresses: %w", err)
	}
	if err := awaitGateways(ctx, pod, store.View(), veth, namespace); err != nil {
		return nil, err
	}
	s.Log.Info("attached a workload", "pod", pod.Key().Path(), "subnet", pod.Annotations[objects.AnnotationSubnet], "addresses",
		veth.Addresses)
	return linkOf(veth), nil
}

// refuseExisting comes first, so that undoing a failed ADD cannot harm an earlier one.
func refuseExisting(a cni.Attachment, namespace *os.File) error {
	inside := false
	err := host.InNamespace(namespace, func() (err error) {
		inside, err = host.HasLink(a.Interface)
		return err
	})
	if err != nil {
		return failure(types.ErrInvalidEnvironmentVariables, "CNI_NETNS: %v", err)
	}
	outside, err := host.HasLink(vethOf(a))
	if inside || outside {
		return failure(cni.CodeConflict, "the container has an interface %s already", a.Interface)
	}
	return err
}

func (s *Service) vethFor(request cni.Request, pod *objects.Pod, view objects.View, h Host) (host.Veth, error) {
	port, _ := pod.Port()
	mtus := s.mtus(h)
	veth := host.Veth{
		HostName: vethOf(request.Attachment), Name: request.Interface, MAC: port.MAC, MTU: mtus[objects.Overlay], OwnChecksums: h.Userspace,
		Routes: map[netip.Prefix]netip.Addr{}, NoDefaultRoute: !pod.TakesDefaultRoute(),
	}
	for _, address := range port.Addresses {
		veth.Addresses = append(veth.Addresses, address.IP)
		veth.Gateways = append(veth.Gateways, address.Gateway)
	}
	if subnet := view.Subnet(port.Subnet); subnet != nil {
		layout, _ := subnet.InForce()
		spec, network := subnet.Accepted(), subnet.Status.Network
		_, isReached := mtus[network]
		if layout.Vlan != "" && !request.AddressesOnly && (!isReached || network == objects.Overlay) {
			return veth, failure(cni.CodeRefused, "this host is not on the ProviderNetwork %s of the Subnet %s", network, subnet.Name)
		}
		veth.MTU = mtus.Of(spec, &layout, network)
		veth.HearsRouters = spec.EnableIPv6RA && slices.ContainsFunc(veth.Gateways, netip.Addr.Is6)
	}
	routes, err := routesFor(request, pod)
	for _, route := range routes {
		veth.Routes[route.To] = route.Via
	}
	return veth, err
}

// routesFor returns those of the network's configuration, and then the Pod's own, which replace them.
func routesFor(request cni.Request, pod *objects.Pod) (all []objects.PodRoute, _ error) {
	for _, text := range request.Routes {
		routes, err := objects.ParseRoutes("routes in the network configuration", text)
		if err != nil {
			return nil, failure(types.ErrInvalidNetworkConfig, "%v", err)
		}
		all = append(all, routes...)
	}
	own, err := pod.Routes()
	if err != nil {
		return nil, failure(cni.CodeRefused, "%v", err)
	}
	return append(all, own...), nil
}

func linkOf(veth host.Veth) *cni.Link {
	link := &cni.Link{
		HostInterface: veth.HostName, MAC: veth.MAC.String(), MTU: veth.MTU, NoDefaultRoute: veth.NoDefaultRoute, Routes: veth.Routes,
	}
	for i, ip := range veth.Addresses {
		link.Addresses = append(link.Addresses, cni.Address{IP: ip, Gateway: veth.Gateways[i]})
	}
	return link
}

// PodOf returns the Pod of an interface as namespace/name, or nothing.
func PodOf(i vswitch.Interface) string { return i.ExternalIDs[podKey] }

func isInstalled(i vswitch.Interface) bool { return i.ExternalIDs["ovn-installed"] == "true" }

// plug returns once the port's flows are in the bridge.
func (s *Service) plug(ctx context.Context, port vswitch.Port) error {
	// What an earlier attachment left there must not pass for this one's.
	if err := s.OVS.Apply(ctx, vswitch.RemovePort(port.Name)); err != nil {
		return failure(types.ErrTryAgainLater, "cannot reach Open vSwitch: %v", err)
	}
	var attached vswitch.Interface
	err := s.OVS.Apply(ctx, vswitch.EnsurePort(port))
	if err == nil {
		attached, err = s.awaitInstalled(ctx, port.Name)
	}
	switch {
	case err != nil:
		return failure(types.ErrTryAgainLater, "the port's flows did not arrive: %v", err)
	case attached.Error != "":
		return fmt.Errorf("the bridge cannot take %s: %s", port.Name, attached.Error)
	}
	return nil
}
