package cni

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/cni/pkg/version"
	"go4.org/netipx"
)

const defaultSocket = "/run/kiln/kiln.sock"

// Main runs the plugin on the process's environment and standard streams, and
// returns its exit status.
func Main() int {
	p := new(plugin)
	on := func(command Command) func(*skel.CmdArgs) error {
		return func(args *skel.CmdArgs) error { return p.run(command, args) }
	}
	failure := skel.PluginMainFuncsWithError(
		skel.CNIFuncs{Add: on(Add), Del: on(Del), Check: on(Check), Status: on(Status), GC: on(GC)},
		version.PluginSupports("0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"), "kiln")
	if failure == nil {
		return 0
	}
	// The specification wants a version in an error, which the library leaves out.
	_ = json.NewEncoder(os.Stdout).Encode(struct {
		Version string `json:"cniVersion"`
		*types.Error
	}{cmp.Or(p.config.CNIVersion, current.ImplementedSpecVersion), failure})
	return 1
}

type plugin struct {
	config types.PluginConf
	own    ownConfig
}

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
	RuntimeConfig wishes `json:"runtimeConfig"`
	// OldValid is the name that an erratum of the specification gave the list.
	OldValid []types.GCAttachment `json:"cni.dev/attachments"`
}

// A source says where addresses come from.
type source struct {
	Socket   string `json:"socket"`
	Subnet   string `json:"subnet"`
	Provider string `json:"provider"`
}

// Alias is Kube-OVN's name for the plugin, under which kiln serves too.
const Alias = "kube-ovn"

func isOwn(name string) bool { return name == "kiln" || name == Alias }

type wishes struct {
	DeviceID string   `json:"deviceID"`
	IPs      []string `json:"ips"`
	MAC      string   `json:"mac"`
}

func (p *plugin) run(command Command, args *skel.CmdArgs) error {
	if err := errors.Join(json.Unmarshal(args.StdinData, &p.config), json.Unmarshal(args.StdinData, &p.own), version.ParsePrevResult(&p.config)); err != nil {
		return types.NewError(types.ErrInvalidNetworkConfig, "cannot read the network configuration", err.Error())
	}
	request := Request{Command: command, Network: p.config.Name, Attachment: Attachment{args.ContainerID, args.IfName}}
	if request.AddressesOnly = isOwn(p.config.IPAM.Type) && !isOwn(p.config.Type); request.AddressesOnly {
		p.own.source = p.own.IPAM
	}
	if request.DeviceID = cmp.Or(p.own.RuntimeConfig.DeviceID, p.own.DeviceID); p.own.Provider != "ovn" {
		request.Provider = p.own.Provider
	}
	for _, valid := range slices.Concat(p.config.ValidAttachments, p.own.OldValid) {
		request.Valid = append(request.Valid, Attachment{valid.ContainerID, valid.IfName})
	}
	var netns *os.File
	if command == Add || command == Check {
		var err error
		if netns, err = os.Open(args.Netns); err != nil {
			return types.NewError(types.ErrInvalidEnvironmentVariables, "CNI_NETNS cannot be opened", err.Error())
		}
		defer netns.Close()
		if err := p.describeWorkload(&request, args.Args); err != nil {
			return err
		}
	} else if command == Del && request.DeviceID != "" {
		// Without it, the function comes back when the namespace ends.
		if netns, _ = os.Open(args.Netns); netns != nil {
			defer netns.Close()
		}
	}
	response, err := call(cmp.Or(p.own.Socket, defaultSocket), request, netns)
	switch {
	case err != nil && command == Status:
		return types.NewError(CodeNotAvailable, "the kiln agent is not running", err.Error())
	case err != nil:
		return types.NewError(types.ErrTryAgainLater, "the kiln agent is not running", err.Error())
	case response.Error != nil:
		return response.Error
	case command == Add && request.AddressesOnly:
		result := &current.Result{CNIVersion: current.ImplementedSpecVersion}
		addAddresses(result, response.Link, nil)
		return types.PrintResult(result, p.config.CNIVersion)
	case command == Add:
		return p.printResult(args, response.Link)
	case command == Check:
		return p.checkResult(response.Link)
	}
	return nil
}

func (p *plugin) describeWorkload(request *Request, cniArgs string) error {
	if p.config.IPAM.Type != "" && !isOwn(p.config.IPAM.Type) {
		return types.NewError(types.ErrUnsupportedField, "kiln gives out addresses itself, so ipam is not supported", "ipam.type is "+p.config.IPAM.Type)
	}
	values := map[string]string{}
	for pair := range strings.SplitSeq(cniArgs, ";") {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	request.PodNamespace, request.PodName, request.Subnet = values["K8S_POD_NAMESPACE"], values["K8S_POD_NAME"], p.own.Subnet
	request.MAC, request.Labels = cmp.Or(p.own.RuntimeConfig.MAC, p.own.Args.CNI.MAC, values["MAC"]), map[string]string{}
	request.PodUID, request.Annotations = values["K8S_POD_UID"], p.own.Args.CNI.Annotations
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

func (p *plugin) previous() (*current.Result, error) {
	if p.config.PrevResult == nil {
		return &current.Result{CNIVersion: current.ImplementedSpecVersion}, nil
	}
	return current.NewResultFromResult(p.config.PrevResult)
}

func (p *plugin) printResult(args *skel.CmdArgs, link *Link) error {
	result, err := p.previous()
	if err != nil {
		return err
	}
	result.Interfaces = append(result.Interfaces,
		&current.Interface{Name: link.HostInterface}, &current.Interface{Name: args.IfName, Mac: link.MAC, Sandbox: args.Netns})
	inside := len(result.Interfaces) - 1
	if p.config.CNIVersion == "1.1.0" {
		result.Interfaces[inside].Mtu = link.MTU
	}
	addAddresses(result, link, &inside)
	if result.DNS.IsEmpty() {
		result.DNS = p.config.DNS
	}
	return types.PrintResult(result, p.config.CNIVersion)
}

func addAddresses(result *current.Result, link *Link, on *int) {
	for _, a := range link.Addresses {
		result.IPs = append(result.IPs, &current.IPConfig{Interface: on, Address: *netipx.PrefixIPNet(a.IP), Gateway: a.Gateway.AsSlice()})
		if link.NoDefaultRoute {
			continue
		}
		result.Routes = append(result.Routes, &types.Route{Dst: *netipx.PrefixIPNet(netip.PrefixFrom(a.Gateway, 0).Masked()), GW: a.Gateway.AsSlice()})
	}
	for _, to := range slices.SortedFunc(maps.Keys(link.Routes), netipx.ComparePrefix) {
		result.Routes = append(result.Routes, &types.Route{Dst: *netipx.PrefixIPNet(to), GW: link.Routes[to].AsSlice()})
	}
}

// checkResult compares what the runtime remembers with what the agent has checked.
func (p *plugin) checkResult(link *Link) error {
	result, err := p.previous()
	if err != nil || p.config.PrevResult == nil {
		return err
	}
	for _, a := range link.Addresses {
		if !slices.ContainsFunc(result.IPs, func(ip *current.IPConfig) bool { return ip.Address.String() == a.IP.String() }) {
			return types.NewError(CodeBroken, fmt.Sprintf("the container has the address %v, which prevResult lacks", a.IP), "")
		}
	}
	return nil
}
