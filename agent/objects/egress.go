package objects

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// WayOut is how a Subnet of the default Vpc reaches what is outside the cluster.
type WayOut struct {
	GatewayType string `json:"gatewayType,omitempty" enum:"distributed,centralized,"`
	// GatewayNode lists names, each perhaps with a colon and the address to send from.
	GatewayNode          string     `json:"gatewayNode,omitempty"`
	GatewayNodeSelectors []Selector `json:"gatewayNodeSelectors,omitempty"`
	EnableECMP           bool       `json:"enableEcmp,omitzero"`
	NATOutgoing          bool       `json:"natOutgoing,omitzero"`
	NATRules             []NATRule  `json:"natOutgoingPolicyRules,omitempty"`
}

// NATRule decides whether some packets are masqueraded.
type NATRule struct {
	Match struct {
		SrcIPs string `json:"srcIPs,omitempty"`
		DstIPs string `json:"dstIPs,omitempty"`
	} `json:"match"`
	Action string `json:"action"`
}

// IsCentralized reports whether only some Nodes lead out.
func (w WayOut) IsCentralized() bool { return w.GatewayType == "centralized" }

// Gateway is a Node that leads out, and the address that it sends from, if that is given.
type Gateway struct {
	Node   string
	Source netip.Addr
}

// Gateways returns those of GatewayNode, in order.
func (w WayOut) Gateways() (gateways []Gateway) {
	for _, item := range splitList(w.GatewayNode) {
		name, text, _ := strings.Cut(item, ":")
		source, _ := parseAddr(text)
		gateways = append(gateways, Gateway{strings.TrimSpace(name), source})
	}
	return gateways
}

// Networks returns the rule's sources and destinations. Either may be empty, for all.
func (r NATRule) Networks() (from, to []netip.Prefix, err error) {
	lists := [2][]netip.Prefix{}
	for i, text := range []string{r.Match.SrcIPs, r.Match.DstIPs} {
		for _, item := range splitList(text) {
			network, err := parseDestination(item)
			if err != nil {
				return nil, nil, err
			}
			lists[i] = append(lists[i], network)
		}
	}
	switch all := slices.Concat(lists[0], lists[1]); {
	case len(all) == 0:
		err = errors.New("needs srcIPs or dstIPs")
	case slices.ContainsFunc(all, func(p netip.Prefix) bool { return p.Addr().Is4() != all[0].Addr().Is4() }):
		err = errors.New("has addresses of both IP families")
	case r.Action != "nat" && r.Action != "forward":
		err = fmt.Errorf("the action %q is neither nat nor forward", r.Action)
	}
	return lists[0], lists[1], err
}

func (w WayOut) validate(errs *fieldErrors) {
	errs.addChoice("spec.gatewayType", w.GatewayType, "", "distributed", "centralized")
	if w.IsCentralized() && len(w.Gateways())+len(w.GatewayNodeSelectors) == 0 {
		errs.add("spec.gatewayNode", errors.New("or gatewayNodeSelectors is required for a centralized gateway"))
	}
	for _, item := range splitList(w.GatewayNode) {
		if _, text, hasSource := strings.Cut(item, ":"); hasSource {
			_, err := parseAddr(text)
			errs.add("spec.gatewayNode", err)
		}
	}
	for i := range w.GatewayNodeSelectors {
		errs.addSelector(fmt.Sprintf("spec.gatewayNodeSelectors[%d]", i), &w.GatewayNodeSelectors[i])
	}
	for i, rule := range w.NATRules {
		_, _, err := rule.Networks()
		errs.add(fmt.Sprintf("spec.natOutgoingPolicyRules[%d]", i), err)
	}
}
