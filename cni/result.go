package cni

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/cni/pkg/version"
	"go4.org/netipx"
)

// readPrevious checks prevResult first, as the library follows a null in its lists.
func (p *plugin) readPrevious(command Command) error {
	if command != Add && command != Check {
		return nil // a result that has gone bad must not keep a container from being removed
	}
	for name, value := range p.config.RawPrevResult {
		if list, ok := value.([]any); ok && slices.Contains(list, nil) {
			return errors.New("prevResult has a null among its " + name)
		}
	}
	return version.ParsePrevResult(&p.config)
}

func (p *plugin) previous() (*current.Result, error) {
	if p.config.PrevResult == nil {
		return &current.Result{CNIVersion: current.ImplementedSpecVersion}, nil
	}
	return current.NewResultFromResult(p.config.PrevResult)
}

func (p *plugin) resultOf(args *skel.CmdArgs, link *Link) (*current.Result, error) {
	result, err := p.previous()
	if err != nil {
		return nil, err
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
	return result, nil
}

func addAddresses(result *current.Result, link *Link, on *int) {
	for _, a := range link.Addresses {
		result.IPs = append(result.IPs, &current.IPConfig{Interface: on, Address: *netipx.PrefixIPNet(a.IP), Gateway: a.Gateway.AsSlice()})
		if link.NoDefaultRoute {
			continue
		}
		result.Routes = append(result.Routes,
			&types.Route{Dst: *netipx.PrefixIPNet(netip.PrefixFrom(a.Gateway, 0).Masked()), GW: a.Gateway.AsSlice()})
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
