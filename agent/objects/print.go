package objects

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
)

// marshalObject writes apiVersion and kind ahead of body's own fields.
func marshalObject[T any](kind Kind, body *T) ([]byte, error) {
	return json.Marshal(struct {
		APIVersion string `json:"apiVersion"`
		Kind       Kind   `json:"kind"`
		Body       *T     `json:",embed"`
	}{kind.APIVersions()[0], kind, body}, json.Deterministic(true))
}

// Columns returns the headings of a table of objects of the kind.
func (k Kind) Columns() []string {
	switch k {
	case KindVpc:
		return []string{"NAME", "SUBNETS", "DEFAULT-SUBNET", "ROUTES", "SOURCE", "STATUS"}
	case KindSubnet:
		return []string{"NAME", "VPC", "CIDR", "GATEWAY", "USED", "AVAILABLE", "SOURCE", "STATUS"}
	case KindNode:
		return []string{"NAME", "ADDRESS", "MAC", "CHASSIS", "STATUS"}
	case KindPod:
		return []string{"NAMESPACE", "NAME", "NODE", "SUBNET", "ADDRESS", "MAC", "STATUS"}
	case KindIPPool:
		return []string{"NAME", "SUBNET", "USED", "AVAILABLE", "SOURCE", "STATUS"}
	case KindIP:
		return []string{"NAME", "NODE", "SUBNET", "ADDRESS", "MAC"}
	case KindService:
		return []string{"NAMESPACE", "NAME", "CLUSTER-IP", "EXTERNAL-IP", "PORTS", "SOURCE", "STATUS"}
	case KindNetworkPolicy, KindAdminPolicy, KindBaselinePolicy, KindClusterPolicy, KindEgressFirewall, KindEgressQoS:
		return []string{"NAME", "SOURCE", "STATUS"}
	case KindProviderNetwork:
		return []string{"NAME", "INTERFACE", "READY-NODES", "SOURCE", "STATUS"}
	case KindVlan:
		return []string{"NAME", "PROVIDER", "ID", "SOURCE", "STATUS"}
	case KindEgressIP, KindEgressGateway:
		return []string{"NAME", "ADDRESSES", "NODES", "SOURCE", "STATUS"}
	case KindBalancerPool:
		return []string{"NAME", "ADDRESSES", "ANNOUNCE", "USED", "FREE", "SOURCE", "STATUS"}
	case KindExternalRoute:
		return []string{"NAME", "NEXT-HOPS", "SOURCE", "STATUS"}
	}
	return []string{"NAME", "SOURCE"}
}

// Cells returns an object's row under the Columns of its kind. No cell is
// empty, and only the last has spaces.
func Cells(object Object) []string {
	meta := object.Metadata()
	notes := meta.Annotations
	var cells []string
	switch o := object.(type) {
	case *Vpc:
		cells = []string{o.Name, strings.Join(o.Status.Subnets, ","), o.Status.DefaultLogicalSwitch,
			strconv.Itoa(len(o.Routes())), string(o.Origin), summary(o.Status.Conditions, len(o.Status.Conditions) > 0)}
	case *Subnet:
		shown, s := o.Spec.Addressing, o.Status
		if s.InForce != nil {
			shown = s.InForce.Addressing
		} else if layout, errs := shown.Layout(); len(errs) == 0 {
			shown = layout.Addressing()
		}
		cells = []string{o.Name, shown.Vpc, shown.CIDRBlock, shown.Gateway, counts(s.V4UsingIPs, s.V6UsingIPs),
			counts(s.V4AvailableIPs, s.V6AvailableIPs), string(o.Origin), readiness(s.Conditions)}
	case *Node:
		address := cmp.Or(JoinNetworks(o.Status.HybridNetworks), notes[AnnotationIPAddress])
		_, assigned := o.Port()
		cells = []string{o.Name, address, notes[AnnotationMACAddress], notes[AnnotationChassis], summary(o.Status.Conditions, assigned || len(o.Status.HybridNetworks) > 0)}
	case *Pod:
		_, assigned := o.Port()
		cells = []string{o.Namespace, o.Name, o.Spec.NodeName, notes[AnnotationSubnet], notes[AnnotationIPAddress],
			notes[AnnotationMACAddress], summary(o.Status.Conditions, assigned || o.Spec.HostNetwork)}
	case *IPPool:
		s := o.Status
		cells = []string{o.Name, o.Spec.Subnet, counts(s.V4UsingIPs, s.V6UsingIPs), counts(s.V4AvailableIPs, s.V6AvailableIPs), string(o.Origin), readiness(s.Conditions)}
	case *IP:
		cells = []string{o.Name, o.Spec.NodeName, o.Spec.Subnet, o.Spec.IPAddress, o.Spec.MACAddress}
	case *Service:
		var ports []string
		for _, p := range o.Spec.Ports {
			ports = append(ports, fmt.Sprint(p.Port, "/", p.Protocol.OrTCP()))
		}
		given, balanced := o.ExternalIPs()
		external := JoinAddrs(slices.Concat(balanced, given))
		cells = []string{o.Namespace, o.Name, JoinAddrs(o.IPs()), external, strings.Join(ports, ","),
			string(o.Origin), readiness(o.Status.Conditions)}
	case interface{ Report() Report }:
		cells = slices.Concat([]string{object.Key().Path()}, detailsOf(object), []string{string(meta.Origin), readiness(o.Report().Conditions)})
	default:
		cells = []string{o.Key().Path(), string(meta.Origin)}
	}
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, "-")
	}
	cells[len(cells)-1] = withFlaws(cells[len(cells)-1], meta)
	return cells
}

// withFlaws adds what no condition says, as the kind has none or no controller has written them yet.
func withFlaws(cell string, meta *Meta) string {
	cause := cmp.Or(Summarize(meta.Flaws), meta.RefusedEdit)
	if cause == "" || strings.Contains(cell, string(ReasonInvalid)) {
		return cell
	}
	return fmt.Sprintf("%s; %s: %s", cell, ReasonInvalid, cause)
}

func detailsOf(object Object) []string {
	var ips []netip.Addr
	switch o := object.(type) {
	case *ProviderNetwork:
		return []string{o.Spec.DefaultInterface, strconv.Itoa(len(o.Status.Result.ReadyNodes))}
	case *Vlan:
		return []string{o.Spec.Wire().Network, strconv.Itoa(o.Spec.Wire().Tag)}
	case *EgressGateway:
		return []string{strings.Join(o.Status.Result.ExternalIPs, ";"), strings.Join(o.Status.Result.Workload.Nodes, ",")}
	case *EgressIP:
		var nodes []string
		for _, item := range o.Status.Result.Items {
			ips, nodes = append(ips, item.IP), append(nodes, item.Node)
		}
		return []string{JoinAddrs(ips), strings.Join(nodes, ",")}
	case *BalancerPool:
		spec, result := cmp.Or(o.Status.InForce, &o.Spec), o.Status.Result
		addresses := strings.ReplaceAll(strings.Join(spec.Addresses, ","), " ", "")
		used, free := counts(result.V4Used, result.V6Used), counts(result.V4Free, result.V6Free)
		return []string{addresses, cmp.Or(spec.Announce, "Layer2"), used, free}
	case *ExternalRoute:
		for _, hop := range o.Status.Result.NextHops {
			ips = append(ips, hop.IP)
		}
		return []string{JoinAddrs(ips)}
	}
	return nil
}

// counts shortens what is too long to read, such as the size of a /64.
func counts(perFamily ...*Count) string {
	var texts []string
	for _, n := range perFamily {
		switch {
		case n == nil:
		case *n >= 1<<32:
			texts = append(texts, fmt.Sprintf("%.1e", *n))
		default:
			texts = append(texts, fmt.Sprintf("%.0f", *n))
		}
	}
	return strings.Join(texts, ",")
}

// summary gives the object's state and each distinct thing that is wrong with it.
func summary(conditions Conditions, ready bool) string {
	var parts []string
	if ready && !conditions.Get(ConditionReady).IsOfHost() {
		parts = append(parts, "Ready")
	}
	for _, c := range conditions {
		if text := string(c.Reason) + ": " + c.Message; c.Status == False && (len(parts) == 0 || parts[len(parts)-1] != text) {
			parts = append(parts, text)
		}
	}
	return cmp.Or(strings.Join(parts, "; "), "Pending")
}

func readiness(conditions Conditions) string {
	return summary(conditions, conditions.Get(ConditionReady).Status == True)
}

// JoinAddrs writes a list as annotations have it.
func JoinAddrs(addrs []netip.Addr) string {
	texts := make([]string, len(addrs))
	for i, addr := range addrs {
		texts[i] = addr.String()
	}
	return strings.Join(texts, ",")
}

// JoinNetworks is JoinAddrs for networks.
func JoinNetworks(networks []netip.Prefix) string {
	texts := make([]string, len(networks))
	for i, network := range networks {
		texts[i] = network.String()
	}
	return strings.Join(texts, ",")
}
