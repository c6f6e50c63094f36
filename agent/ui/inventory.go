package ui

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
	"kiln/agent/topology"
	"kiln/datapath/ether"
)

// An inventory is what there is to draw. It comes from the objects, which know all zones, and from the rows, which are
// all that Neutron and Incus give, and all that a viewer may read.
type inventory struct {
	Subnets   []subnet   `json:"subnets"`
	Workloads []workload `json:"workloads"`
	// Gaps say what could not be read. With Error, nothing could.
	Gaps  []string `json:"gaps,omitempty"`
	Error string   `json:"error,omitempty"`
}

// A subnet is a Subnet, or a switch. An alias is the name that its users know, where that is not the row's.
type subnet struct {
	Name     string `json:"name"`
	Alias    string `json:"alias,omitempty"`
	Vpc      string `json:"vpc,omitempty"`
	VpcAlias string `json:"vpcAlias,omitempty"`
	// IsRow means that it is no object's. IsCounted means that Blocks count the ports' addresses, and know of no reserved ones.
	IsRow     bool    `json:"isRow,omitzero"`
	IsCounted bool    `json:"isCounted,omitzero"`
	Blocks    []block `json:"blocks"`
}

type block struct {
	Network   netip.Prefix `json:"network"`
	Used      float64      `json:"used"`
	Available float64      `json:"available"`
}

// A workload is a Pod, a Machine, a Node, or a port that no object owns.
type workload struct {
	Kind      objects.Kind `json:"kind"`
	Namespace string       `json:"namespace,omitempty"`
	Name      string       `json:"name"`
	Alias     string       `json:"alias,omitempty"`
	Project   string       `json:"project,omitempty"`
	Subnet    string       `json:"subnet"`
	Host      string       `json:"host,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

const kindPort objects.Kind = "Port"

type list[T any] struct {
	Items []T `json:"items"`
}

type podItem struct {
	Metadata objects.Meta    `json:"metadata"`
	Spec     objects.PodSpec `json:"spec"`
}

func read[T any](ctx context.Context, c *commands, command string, args ...string) (value T, _ error) {
	a := c.ask(ctx, slices.Concat([]string{command, "--output=json", "--"}, args), "")
	if a.Error != "" {
		return value, errors.New(a.Error)
	}
	err := json.Unmarshal([]byte(a.Output), &value)
	return value, err
}

func takeInventory(ctx context.Context, c *commands) inventory {
	rows, rowsErr := read[topology.Topology](ctx, c, "topology")
	subnets, objectsErr := read[list[objects.Subnet]](ctx, c, "get", "subnets")
	var pods list[podItem]
	if objectsErr == nil {
		pods, objectsErr = read[list[podItem]](ctx, c, "get", "pods")
	}
	if rowsErr != nil && objectsErr != nil {
		return inventory{Error: rowsErr.Error()}
	}
	var inv inventory
	if objectsErr == nil {
		inv.addObjects(subnets.Items, pods.Items)
	}
	inv.addRows(rows)
	if rowsErr != nil {
		inv.Gaps = append(inv.Gaps, "Only Pods are listed, as the rows could not be read: "+rowsErr.Error())
	}
	hasObjects := slices.ContainsFunc(rows.Switches, func(s topology.Switch) bool { return s.Object != "" })
	if objectsErr != nil && hasObjects {
		inv.Gaps = append(inv.Gaps, "This comes from the rows alone, as the objects could not be read: "+objectsErr.Error())
	}
	return inv
}

func (inv *inventory) addObjects(subnets []objects.Subnet, pods []podItem) {
	for _, s := range subnets {
		spec := cmp.Or(s.Status.InForce, &s.Spec)
		added := subnet{Name: s.Name, Vpc: spec.Vpc}
		for _, network := range networksIn(ether.SplitList(spec.CIDRBlock)) {
			b := block{Network: network, Used: countOf(s.Status.V4UsingIPs), Available: countOf(s.Status.V4AvailableIPs)}
			if network.Addr().Is6() {
				b = block{Network: network, Used: countOf(s.Status.V6UsingIPs), Available: countOf(s.Status.V6AvailableIPs)}
			}
			added.Blocks = append(added.Blocks, b)
		}
		inv.Subnets = append(inv.Subnets, added)
	}
	for _, p := range pods {
		notes := p.Metadata.Annotations
		if notes[objects.AnnotationAllocated] == "" {
			continue
		}
		inv.Workloads = append(inv.Workloads, workload{
			Kind: objects.KindPod, Namespace: p.Metadata.Namespace, Name: p.Metadata.Name, Subnet: notes[objects.AnnotationSubnet],
			Host: p.Spec.NodeName, Addresses: addressesIn(notes[objects.AnnotationIPAddress]),
		})
	}
}

func countOf(c *objects.Count) float64 {
	if c == nil {
		return 0
	}
	return float64(*c)
}

// addRows adds the switches and ports that the objects have not told of.
func (inv *inventory) addRows(rows topology.Topology) {
	knownSubnets := map[string]bool{}
	for _, s := range inv.Subnets {
		knownSubnets[s.Name] = true
	}
	known := map[objects.Key]bool{}
	for _, w := range inv.Workloads {
		known[w.key()] = true
	}
	uplinks := uplinksOf(rows)
	for _, s := range rows.Switches {
		name := s.Name
		kind, owner, _ := strings.Cut(s.Object, " ")
		if objects.Kind(kind) == objects.KindSubnet {
			name = owner
		} else if s.Object != "" {
			continue // the controller's plumbing
		}
		if !knownSubnets[name] {
			knownSubnets[name] = true
			inv.Subnets = append(inv.Subnets, subnetOfRow(name, s, uplinks[s.Name]))
		}
		for _, p := range s.Ports {
			w, isWorkload := workloadOf(p, name)
			if isWorkload && !known[w.key()] {
				known[w.key()] = true
				inv.Workloads = append(inv.Workloads, w)
			}
		}
	}
}

func (w workload) key() objects.Key {
	return objects.Key{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}
}

// An uplink is a router's port on a switch.
type uplink struct {
	router *topology.Router
	topology.Link
}

func uplinksOf(rows topology.Topology) map[string][]uplink {
	uplinks := map[string][]uplink{}
	for i, r := range rows.Routers {
		for _, link := range r.Links {
			uplinks[link.Switch] = append(uplinks[link.Switch], uplink{router: &rows.Routers[i], Link: link})
		}
	}
	return uplinks
}

func subnetOfRow(name string, s topology.Switch, uplinks []uplink) subnet {
	added := subnet{Name: name, Alias: s.Alias, IsRow: s.Object == "", IsCounted: true}
	networks := slices.Clone(s.Networks)
	var taken []netip.Addr
	for _, u := range uplinks {
		networks = append(networks, u.Networks...)
		taken = append(taken, addressesIn(u.Networks...)...)
	}
	// A network on which routers have their gateways belongs to none of them.
	inner := slices.IndexFunc(uplinks, func(u uplink) bool { return len(u.Gateways) == 0 })
	if inner >= 0 {
		router := uplinks[inner].router
		added.Vpc = router.Name
		added.VpcAlias = router.Alias
		if vpc, isVpc := strings.CutPrefix(router.Object, string(objects.KindVpc)+" "); isVpc {
			added.Vpc = vpc
		}
	}
	for _, p := range s.Ports {
		taken = append(taken, addressesIn(p.Addresses...)...)
	}
	slices.SortFunc(taken, netip.Addr.Compare)
	taken = slices.Compact(taken)
	for _, network := range networksIn(networks) {
		added.Blocks = append(added.Blocks, blockOf(network, taken))
	}
	return added
}

func blockOf(network netip.Prefix, taken []netip.Addr) block {
	b := block{Network: network}
	for _, ip := range taken {
		if network.Contains(ip) {
			b.Used++
		}
	}
	const networkAndBroadcast = 2
	size := math.Exp2(float64(network.Addr().BitLen() - network.Bits()))
	b.Available = max(0, size-networkAndBroadcast-b.Used)
	return b
}

func workloadOf(p topology.Port, subnet string) (_ workload, isWorkload bool) {
	w := workload{Kind: kindPort, Name: p.Name, Alias: p.Alias, Subnet: subnet, Host: p.Chassis, Addresses: addressesIn(p.Addresses...)}
	if p.Type != "" && p.Type != "external" {
		return w, false
	}
	if p.Object == "" {
		w.Project = p.Project
		return w, true
	}
	kind, path, _ := strings.Cut(p.Object, " ")
	w.Kind = objects.Kind(kind)
	w.Name = path
	if namespace, name, isNamespaced := strings.Cut(path, "/"); isNamespaced {
		w.Namespace = namespace
		w.Name = name
	}
	if w.Kind == objects.KindInterface {
		w.Kind = objects.KindPod
		w.Name, _, _ = strings.Cut(w.Name, "/")
	}
	return w, true
}

// addressesIn skips the other words of a port's addresses, such as its MAC.
func addressesIn(texts ...string) (ips []netip.Addr) {
	for _, word := range ether.SplitList(strings.Join(texts, " ")) {
		ip, err := ether.ParseIP(word)
		if err == nil {
			ips = append(ips, ip.Addr())
		}
	}
	return ips
}

// networksIn returns each network once, IPv4 first.
func networksIn(texts []string) (networks []netip.Prefix) {
	for _, text := range texts {
		network, err := netip.ParsePrefix(text)
		if err == nil {
			networks = append(networks, network.Masked())
		}
	}
	slices.SortFunc(networks, netip.Prefix.Compare)
	return slices.Compact(networks)
}
