package attach

import (
	"context"
	"os"
	"time"

	"github.com/containernetworking/cni/pkg/types"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/host"
)

const gatewayPatience = 5 * time.Second

// awaitGateways holds ADD back until a physical router answers the Pod, if its Subnet asks for that.
// It goes by ARP and neighbour discovery, which no policy blocks. A logical router answers once the port has its flows.
func awaitGateways(ctx context.Context, pod *objects.Pod, view objects.View, veth host.Veth, namespace *os.File) error {
	subnet := view.Subnet(pod.Annotations[objects.AnnotationSubnet])
	if subnet == nil || !subnet.Accepted().ChecksGateway() || pod.StartsDormant() {
		return nil
	}
	layout, _ := subnet.InForce()
	if layout.IsRouted() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, gatewayPatience)
	defer cancel()
	return host.InNamespace(namespace, func() error {
		link, _ := host.LinkNamed(veth.Name)
		for _, gateway := range veth.Gateways {
			for host.NeighborOn(link.Index, gateway).IsZero() {
				if !wait.Pause(ctx, readinessPoll) {
					return failure(types.ErrTryAgainLater, "the gateway %v of the Subnet %s does not answer on this host: "+
						"check the VLAN and the cable, or set disableGatewayCheck", gateway, subnet.Name)
				}
			}
		}
		return nil
	})
}
