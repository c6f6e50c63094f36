package cni

import (
	"cmp"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"slices"
	"strings"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	"go4.org/netipx"
)

// ownConfig is what the plugin reads of its configuration beyond the standard.
type ownConfig struct {
	source
	IPAM     source `json:"ipam"`
	DeviceID string `json:"deviceID"`
	Args     struct {
		CNI struct {
			Annotations map[string]string             `json:"annotations"`
			Labels      []struct{ Key, Value string } `json:"labels"`
			wishes
		} `json:"cni"`
	} `json:"args"`
	RuntimeConfig struct {
		wishes
		PortMappings []json.RawMessage `json:"portMappings"`
	} `json:"runtimeConfig"`
	// OldValid is the name that an erratum of the specification gave the list.
	OldValid []types.GCAttachment `json:"cni.dev/attachments"`
}

// A source says where addresses come from.
type source struct {
	Socket   string `json:"socket"`
	Subnet   string `json:"subnet"`
	Provider string `json:"provider"`
	// Routes is for the agent to read, so that a faulty one fails no DEL.
	Routes json.RawMessage `json:"routes"`
}

// Alias is Kube-OVN's name for the plugin, under which kiln serves too.
const Alias = "kube-ovn"

func isOwn(name string) bool { return name == "kiln" || name == Alias }

type wishes struct {
	DeviceID string   `json:"deviceID"`
	IPs      []string `json:"ips"`
	MAC      string   `json:"mac"`
}

// read takes in what the runtime passed, and returns what to ask of the agent.
func (p *plugin) read(command Command, args *skel.CmdArgs) (Request, error) {
	if err := errors.Join(json.Unmarshal(args.StdinData, &p.config), json.Unmarshal(args.StdinData, &p.own),
		p.readPrevious(command)); err != nil {
		return Request{}, types.NewError(types.ErrInvalidNetworkConfig, "cannot read the network configuration", err.Error())
	}
	request := Request{Command: command, Network: p.config.Name, Attachment: Attachment{args.ContainerID, args.IfName}}
	request.AddressesOnly = isOwn(p.config.IPAM.Type) && !isOwn(p.config.Type)
	if request.AddressesOnly {
		p.own.source = p.own.IPAM
	}
	request.DeviceID = cmp.Or(p.own.RuntimeConfig.DeviceID, p.own.DeviceID)
	if p.own.Provider != "ovn" {
		request.Provider = p.own.Provider
	}
	for _, valid := range slices.Concat(p.config.ValidAttachments, p.own.OldValid) {
		request.Valid = append(request.Valid, Attachment{valid.ContainerID, valid.IfName})
	}
	values := map[string]string{}
	for pair := range strings.SplitSeq(args.Args, ";") {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	request.PodUID = values["K8S_POD_UID"]
	var err error
	if command == Add || command == Check {
		err = p.describeWorkload(&request, values)
	}
	return request, err
}

func (p *plugin) describeWorkload(request *Request, values map[string]string) error {
	if p.config.IPAM.Type != "" && !isOwn(p.config.IPAM.Type) {
		return types.NewError(types.ErrUnsupportedField, "kiln gives out addresses itself, so ipam is not supported",
			"ipam.type is "+p.config.IPAM.Type)
	}
	request.PodNamespace, request.PodName, request.Subnet = values["K8S_POD_NAMESPACE"], values["K8S_POD_NAME"], p.own.Subnet
	request.MAC = cmp.Or(p.own.RuntimeConfig.MAC, p.own.Args.CNI.MAC, values["MAC"])
	request.Labels = map[string]string{}
	request.Annotations = p.own.Args.CNI.Annotations
	lists := []json.RawMessage{p.own.IPAM.Routes}
	if !request.AddressesOnly {
		lists = append(lists, p.own.Routes)
	}
	for _, list := range lists {
		if len(list) > 0 {
			request.Routes = append(request.Routes, string(list))
		}
	}
	if len(p.own.RuntimeConfig.PortMappings) > 0 {
		text, _ := json.Marshal(p.own.RuntimeConfig.PortMappings)
		request.HostPorts = string(text)
	}
	for _, label := range p.own.Args.CNI.Labels {
		request.Labels[label.Key] = label.Value
	}
	list := cmp.Or(strings.Join(p.own.RuntimeConfig.IPs, ","), strings.Join(p.own.Args.CNI.IPs, ","), values["IP"])
	for text := range strings.FieldsFuncSeq(list, func(c rune) bool { return c == ',' || c == ' ' }) {
		ip, err := netipx.ParsePrefixOrAddr(text)
		if err != nil {
			return types.NewError(types.ErrInvalidNetworkConfig, fmt.Sprintf("%q is not an IP address", text), "")
		}
		request.IPs = append(request.IPs, ip)
	}
	return nil
}
