package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"kiln/agent/objects"
)

type container struct {
	Ports []struct {
		Name             string `json:"name"`
		objects.HostPort `json:",embed"`
	} `json:"ports"`
	Readiness *probe `json:"readinessProbe"`
	Liveness  *probe `json:"livenessProbe"`
	Startup   *probe `json:"startupProbe"`
}

type probe struct {
	HTTP    *probeTarget `json:"httpGet"`
	TCP     *probeTarget `json:"tcpSocket"`
	GRPC    *probeTarget `json:"grpc"`
	Seconds int          `json:"periodSeconds"`
}

type probeTarget struct {
	Host    string           `json:"host"`
	Port    objects.PortRef  `json:"port"`
	Scheme  string           `json:"scheme"`
	Path    string           `json:"path"`
	Headers []objects.Header `json:"httpHeaders"`
}

// probes returns those that go over the network.
func (c container) probes() (list []objects.Probe) {
	for _, p := range []*probe{c.Readiness, c.Liveness, c.Startup} {
		if p == nil {
			continue
		}
		target := cmp.Or(p.HTTP, p.TCP, p.GRPC)
		if target == nil {
			continue
		}
		own := objects.Probe{Host: target.Host, Port: target.Port.Number, Path: target.Path, Headers: target.Headers, Seconds: p.Seconds}
		switch {
		case p.TCP != nil:
			own.Scheme = objects.TCPProbe
		case p.GRPC != nil:
			own.Scheme = objects.GRPCProbe
		case target.Scheme == "HTTPS":
			own.Scheme = objects.HTTPSProbe
		default:
			own.Scheme = objects.HTTPProbe
		}
		for _, port := range c.Ports {
			if port.Name != "" && port.Name == target.Port.Name {
				own.Port = port.ContainerPort
			}
		}
		if own.Port != 0 {
			list = append(list, own)
		}
	}
	return list
}

// noteChecks keeps a Pod's probes and their result only where a rule needs them, so that most Pods cost nothing more.
func (w wire) noteChecks(notes map[string]string, containers []container) {
	var probes []objects.Probe
	for _, c := range containers {
		probes = append(probes, c.probes()...)
	}
	if len(probes) > 0 && cmp.Or(notes[objects.AnnotationVpc], objects.DefaultVpc) != objects.DefaultVpc {
		notes[objects.AnnotationProbes] = marshal(probes)
	}
	if !slices.ContainsFunc(containers, func(c container) bool { return c.Readiness != nil || c.Startup != nil }) {
		return
	}
	if narrow[objects.Report](w.Status).Conditions.Get("Ready").Status != objects.True {
		notes[objects.AnnotationUnready] = "true"
	}
}

// isGiven reports whether a Pod's annotations have an address as its allocation.
func isGiven(notes map[string]string, ip string) bool {
	return notes[objects.AnnotationAllocated] != "" && slices.Contains(strings.Split(notes[objects.AnnotationIPAddress], ","), ip)
}

func (w wire) narrowPod(it *item, zone string) {
	full := narrow[struct {
		NodeName    string      `json:"nodeName"`
		HostNetwork bool        `json:"hostNetwork"`
		Containers  []container `json:"containers"`
		Sidecars    []container `json:"initContainers"`
	}](w.Spec)
	spec := objects.PodSpec{NodeName: full.NodeName, HostNetwork: full.HostNetwork}
	var hostPorts []objects.HostPort
	for _, c := range slices.Concat(full.Containers, full.Sidecars) {
		for _, p := range c.Ports {
			if p.Name != "" {
				spec.Ports = append(spec.Ports, objects.NamedPort{Name: p.Name, Protocol: p.Protocol, Number: p.ContainerPort})
			}
			if p.HostPort.HostPort != 0 && !spec.HostNetwork {
				hostPorts = append(hostPorts, p.HostPort)
			}
		}
	}
	status := narrow[struct {
		Phase string `json:"phase"`
		IPs   []struct {
			IP string `json:"ip"`
		} `json:"podIPs"`
	}](w.Status)
	var running []string
	for _, address := range status.IPs {
		running = append(running, address.IP)
	}
	isRunning := len(running) > 0 && !spec.HostNetwork
	it.Spec = marshal(spec)
	it.isIrrelevant = status.Phase == "Succeeded" || status.Phase == "Failed"
	// A launcher that runs on a port of its own name is plugged into that.
	hasOwnPort := it.Annotations[objects.AnnotationAllocated] != "" && it.Annotations[objects.AnnotationMachinesPort] == ""
	for _, owner := range w.Metadata.Owners {
		if owner.Kind == objects.KindStatefulSet {
			it.Annotations[objects.AnnotationStatefulSet] = owner.Name
		}
		// The name becomes part of a port's, so it must be one that a Pod could have.
		if owner.Kind == objects.KindInstance && !hasOwnPort && len(validation.IsDNS1123Subdomain(owner.Name)) == 0 {
			it.Annotations[objects.AnnotationMachine] = owner.Name
			it.Annotations[objects.AnnotationInstance] = owner.UID
		}
	}
	if isRunning && !isGiven(it.Annotations, running[0]) {
		it.Annotations[objects.AnnotationForeignAddress] = running[0]
	}
	w.noteChecks(it.Annotations, slices.Concat(full.Containers, full.Sidecars))
	if zone != "" && spec.NodeName != zone {
		it.Status, it.Generation = "", 0
		it.isIrrelevant = it.isIrrelevant || !isRunning && it.Annotations[objects.AnnotationAllocated] == ""
		maps.DeleteFunc(it.Annotations, func(key, _ string) bool {
			isNeeded := key == objects.AnnotationAttachments || key == objects.AnnotationDefaultNetwork || key == objects.AnnotationMirror
			return !isNeeded && !objects.IsAllocation(key) && !objects.NamesSecurityGroups(key)
		})
	}
	if len(hostPorts) > 0 {
		it.Annotations[objects.AnnotationHostPorts] = marshal(hostPorts)
	}
	if zone != "" && isRunning {
		it.Annotations[objects.AnnotationAddresses] = strings.Join(running, ",")
	}
}
