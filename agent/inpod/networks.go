package inpod

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kiln/agent/objects/kubernetes"
)

// isFound has the settings that a Pod finds where the chart's values lack them.
var isFound = map[string]bool{"pod-cidr": true, "join-cidr": true}

// A survey is what a cluster says of its networks.
type survey struct {
	// clusterCIDR is the controller manager's, where that runs in a Pod.
	clusterCIDR []netip.Prefix
	nodeBlocks  []netip.Prefix
	services    []netip.Prefix
	nodes       []netip.Addr
}

// networks returns the settings pod-cidr and join-cidr. They are found once, and then stand in the record.
func (p *pod) networks(ctx context.Context) (Settings, error) {
	err := p.retry(ctx, "the networks", func() error { return p.findNetworks(ctx) })
	data := p.record.Load().Data
	return Settings{"pod-cidr": data.PodCIDR, "join-cidr": data.JoinCIDR}, err
}

func (p *pod) findNetworks(ctx context.Context) error {
	seen := p.record.Load()
	if isWellFormed(seen.Data.PodCIDR) && isWellFormed(seen.Data.JoinCIDR) {
		return nil
	}
	s, err := p.survey(ctx)
	if err != nil {
		return err
	}
	pods := p.Chart.PodCIDR
	if !p.isGiven("pod-cidr") {
		pods, err = s.podNetworks()
	}
	join := p.Chart.JoinCIDR
	if !p.isGiven("join-cidr") && err == nil {
		join, err = s.joinNetworks(pods)
	}
	if err != nil {
		return err
	}
	data := seen.Data
	data.PodCIDR = joinPrefixes(pods)
	data.JoinCIDR = joinPrefixes(join)
	return p.changeRecord(ctx, seen, data)
}

func (p *pod) survey(ctx context.Context) (s survey, _ error) {
	var managers kubernetes.List[struct {
		Spec struct {
			Containers []struct {
				Command []string `json:"command"`
				Args    []string `json:"args"`
			} `json:"containers"`
		} `json:"spec"`
	}]
	var nodes kubernetes.List[nodeObject]
	var ranges kubernetes.List[struct {
		Spec struct {
			CIDRs []netip.Prefix `json:"cidrs"`
		} `json:"spec"`
	}]
	err := p.client.Get(ctx, "/apis/networking.k8s.io/v1/servicecidrs", &ranges)
	if apierrors.IsNotFound(err) {
		// Before 1.33 only one address of the network is known, which is its first.
		first, _ := netip.ParseAddr(os.Getenv("KUBERNETES_SERVICE_HOST"))
		s.services = []netip.Prefix{netip.PrefixFrom(first, first.BitLen()-20).Masked()}
		err = nil
	}
	err = errors.Join(err, p.client.Get(ctx, "/api/v1/nodes", &nodes),
		p.client.Get(ctx, "/api/v1/namespaces/kube-system/pods?labelSelector=component%3Dkube-controller-manager", &managers))
	for _, item := range ranges.Items {
		s.services = append(s.services, item.Spec.CIDRs...)
	}
	for _, manager := range managers.Items {
		for _, c := range manager.Spec.Containers {
			for _, word := range slices.Concat(c.Command, c.Args) {
				if value, isFlag := strings.CutPrefix(word, "--cluster-cidr="); isFlag {
					s.clusterCIDR = prefixesIn(value)
				}
			}
		}
	}
	for _, node := range nodes.Items {
		s.nodeBlocks = append(s.nodeBlocks, node.Spec.PodCIDRs...)
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil {
				s.nodes = append(s.nodes, ip)
			}
		}
	}
	return s, err
}

// podNetworks has one for each family of the Services: the cluster's own if that is free, or else another.
func (s survey) podNetworks() (networks []netip.Prefix, _ error) {
	for _, is4 := range []bool{true, false} {
		if !hasFamily(s.services, is4) {
			continue
		}
		candidates := slices.Clone(s.clusterCIDR)
		for _, block := range s.nodeBlocks {
			// A Node's block is by default a 256th of the cluster's network.
			candidates = append(candidates, netip.PrefixFrom(block.Addr(), block.Bits()-8).Masked())
		}
		candidates = slices.Concat(candidates, series("10.%d.0.0/16", 16), series("172.%d.0.0/16", 20)[:10], series("fd00:10:%d::/64", 16))
		network, isFree := s.firstFree(candidates, is4, nil)
		if !isFree {
			return nil, errors.New("no free network for Pods was found: set the chart's value settings.pod-cidr")
		}
		networks = append(networks, network)
	}
	return networks, nil
}

func (s survey) joinNetworks(pods []netip.Prefix) (networks []netip.Prefix, _ error) {
	candidates := slices.Concat(series("100.%d.0.0/16", 64)[:20], series("172.%d.0.0/16", 20)[:10], series("fd00:100:%d::/64", 64))
	for _, own := range pods {
		network, isFree := s.firstFree(candidates, own.Addr().Is4(), pods)
		if !isFree {
			return nil, errors.New("no free network for the Subnet join was found: set the chart's value settings.join-cidr")
		}
		networks = append(networks, network)
	}
	return networks, nil
}

func (s survey) firstFree(candidates []netip.Prefix, is4 bool, taken []netip.Prefix) (netip.Prefix, bool) {
	taken = slices.Concat(taken, s.services)
	for _, network := range candidates {
		isUsed := slices.ContainsFunc(taken, network.Overlaps) || slices.ContainsFunc(s.nodes, network.Contains)
		if network.IsValid() && network.Addr().Is4() == is4 && !isUsed {
			return network, true
		}
	}
	return netip.Prefix{}, false
}

func series(format string, first int) (networks []netip.Prefix) {
	const length = 64
	for i := range length {
		networks = append(networks, netip.MustParsePrefix(fmt.Sprintf(format, first+i)))
	}
	return networks
}

func hasFamily(networks []netip.Prefix, is4 bool) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Addr().Is4() == is4 })
}

// isWellFormed reports whether a list of networks is as kiln writes it, and so has not been spoilt by hand.
func isWellFormed(text string) bool { return text != "" && joinPrefixes(prefixesIn(text)) == text }

// prefixesIn leaves out what is no network.
func prefixesIn(text string) (networks []netip.Prefix) {
	for _, item := range splitList(text) {
		network, err := netip.ParsePrefix(item)
		if err == nil {
			networks = append(networks, network.Masked())
		}
	}
	return networks
}

func joinPrefixes(networks []netip.Prefix) string {
	var items []string
	for _, network := range networks {
		items = append(items, network.String())
	}
	return strings.Join(items, ",")
}
