package objects

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
)

// A HostPort is a port of a Pod's Node that leads to one of the Pod. It has the form of a container's port, and of CNI's portMappings.
type HostPort struct {
	Protocol      Protocol `json:"protocol,omitempty"`
	HostIP        string   `json:"hostIP,omitempty"`
	HostPort      uint16   `json:"hostPort"`
	ContainerPort uint16   `json:"containerPort"`
}

// HostPorts returns none if any is faulty.
func (p *Pod) HostPorts() (ports []HostPort, _ error) {
	const most = 1000
	text := p.Annotations[AnnotationHostPorts]
	if text == "" {
		return nil, nil
	}
	var errs fieldErrors
	errs.add("hostPorts", json.Unmarshal([]byte(text), &ports))
	errs.addLimit("hostPorts", len(ports), most)
	for i, port := range ports {
		place := fmt.Sprintf("hostPorts[%d]", i)
		ports[i].Protocol = Protocol(strings.ToUpper(string(port.Protocol))).OrTCP()
		errs.addProtocol(place+".protocol", ports[i].Protocol)
		if port.HostPort == 0 || port.ContainerPort == 0 {
			errs.add(place, fmt.Errorf("expected two ports from 1 to 65535, not %d and %d", port.HostPort, port.ContainerPort))
		}
		if port.HostIP != "" {
			_, err := parseAddr(port.HostIP)
			errs.add(place+".hostIP", err)
		}
	}
	if len(errs) > 0 {
		return nil, errs[0]
	}
	return ports, nil
}
