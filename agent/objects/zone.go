package objects

import (
	"iter"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Zone is what the manager has given a Node.
type Zone struct {
	ID int64 `json:"id"`
	// Transit is its address, in each IP family, on every Vpc's transit switch.
	Transit []netip.Prefix `json:"transit"`
	// Blocks holds its parts of each Subnet.
	Blocks map[string][]netip.Prefix `json:"blocks,omitempty"`
}

// The annotations that a zone writes on its Node.
const (
	AnnotationEncapIP = "kiln/encap-ip"
	// AnnotationWantedBlocks is a list of subnet=count.
	AnnotationWantedBlocks = "kiln/wanted-blocks"
	// AnnotationFormerBlocks asks for Blocks that the zone had before the store lost them.
	AnnotationFormerBlocks = "kiln/former-blocks"
	// AnnotationAudit answers AnnotationAuditRequest, which others write.
	AnnotationAudit        = "kiln/audit"
	AnnotationAuditRequest = "kiln/audit-request"
)

// WantedBlocks returns how many the zone asks for, in each IP family of some Subnets.
func (n *Node) WantedBlocks() map[string]int {
	counts := map[string]int{}
	for _, entry := range n.List(AnnotationWantedBlocks) {
		subnet, count, _ := strings.Cut(entry, "=")
		counts[subnet], _ = strconv.Atoi(count)
	}
	return counts
}

// Blocks is some parts of each Subnet. As a text, it is a list of subnet=network.
type Blocks map[string][]netip.Prefix

// ParseBlocks leaves out what it cannot read.
func ParseBlocks(text string) Blocks {
	blocks := Blocks{}
	for _, entry := range splitList(text) {
		subnet, network, _ := strings.Cut(entry, "=")
		block, err := netip.ParsePrefix(network)
		if err == nil {
			blocks[subnet] = append(blocks[subnet], block.Masked())
		}
	}
	return blocks
}

func (b Blocks) String() string {
	var entries []string
	for subnet, blocks := range b {
		for _, block := range blocks {
			entries = append(entries, subnet+"="+block.String())
		}
	}
	slices.Sort(entries)
	return strings.Join(entries, ",")
}

// Ports returns what has been assigned to each of the Pod's interfaces. The first is first, and without it there are none.
func (p *Pod) Ports() (ports []Port) {
	for _, port := range p.AssignedInterfaces() {
		ports = append(ports, port)
	}
	return ports
}

// AssignedInterfaces is Ports, with the Pod as each interface sees it.
func (p *Pod) AssignedInterfaces() iter.Seq2[*Pod, Port] {
	return func(yield func(*Pod, Port) bool) {
		port, hasPort := p.Port()
		first := p
		if a, _ := p.DefaultNetwork(); a != nil {
			first, _ = p.OnDefaultNetwork(a.Network()+".ovn", port.Subnet)
		}
		if hasPort && !yield(first, port) {
			return
		}
		attachments, _ := p.Attachments()
		for _, a := range attachments {
			view := p.Interface(a, a.Network()+".ovn")
			if port, ok := view.Port(); ok && !yield(view, port) {
				return
			}
		}
	}
}

// IPs returns the port's addresses.
func (p Port) IPs() []netip.Addr {
	ips := make([]netip.Addr, len(p.Addresses))
	for i, a := range p.Addresses {
		ips[i] = a.IP.Addr()
	}
	return ips
}

// Side is one cluster's end of a link between two Vpcs.
type Side struct {
	Networks []netip.Prefix `json:"networks,omitempty"`
	// Gateways are all that could lead the link, and Active names the one that does.
	Gateways []TunnelEnd `json:"gateways,omitempty"`
	Active   string      `json:"active,omitempty"`
}

// TunnelEnd is a Node and its address for tunnels.
type TunnelEnd struct {
	Node string     `json:"node"`
	IP   netip.Addr `json:"ip"`
	// Encryption is as in AnnotationEncryption.
	Encryption string `json:"encryption,omitempty"`
}

// Interconnection is a link as the controller last knew it, which is how it outlasts the other cluster's control plane.
type Interconnection struct {
	Peer    string `json:"peer"`
	Link    int    `json:"link"`
	Gateway string `json:"gateway,omitempty"`
	Remote  Side   `json:"remote,omitzero"`
}

// IsMalformed is for a Side that comes from another cluster.
func (s Side) IsMalformed() bool {
	return slices.ContainsFunc(s.Networks, func(p netip.Prefix) bool { return !p.IsValid() || p != p.Masked() || p.Addr().Is4In6() }) ||
		slices.ContainsFunc(s.Gateways, func(g TunnelEnd) bool { return checkWord(g.Node) != nil || !g.IP.IsValid() }) ||
		s.Active != "" && !slices.ContainsFunc(s.Gateways, func(g TunnelEnd) bool { return g.Node == s.Active })
}
