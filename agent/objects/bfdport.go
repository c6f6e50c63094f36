package objects

import (
	"cmp"
	"errors"
	"net/netip"
	"strings"
)

// ReasonNextHopDown is that of a Vpc with a next hop that does not answer BFD.
const ReasonNextHopDown Reason = "NextHopDown"

// A BFDPort is where a Vpc's BFD to next hops on its own Subnets comes from.
type BFDPort struct {
	// IPs has at most one of each IP family, and none if the port is not enabled.
	IPs   []netip.Addr
	Nodes Selector
}

// BFDPort reads that field. It is not decoded with the spec, as a fault in it must not make a stored Vpc invalid.
func (s VpcSpec) BFDPort() (BFDPort, []FieldError) {
	const place = "spec.bfdPort"
	if !s.Other.isSet("bfdPort") {
		return BFDPort{}, nil
	}
	var written struct {
		Enabled      bool      `json:"enabled"`
		IP           string    `json:"ip"`
		NodeSelector *Selector `json:"nodeSelector"`
	}
	errs := fieldErrors(Salvage(place, s.Other["bfdPort"], &written, Strict))
	if len(errs) > 0 || !written.Enabled {
		return BFDPort{}, errs
	}
	// Kube-OVN takes a prefix length, which says nothing here.
	var texts []string
	for _, item := range splitList(written.IP) {
		text, _, _ := strings.Cut(item, "/")
		errs.add(place+".ip", checkUnicast(text))
		texts = append(texts, text)
	}
	if len(texts) == 0 {
		errs.add(place+".ip", errors.New("is required"))
	}
	errs.addSelector(place+".nodeSelector", written.NodeSelector)
	if len(errs) > 0 {
		return BFDPort{}, errs
	}
	ips, err := parseAddrs(strings.Join(texts, ","))
	if err != nil {
		return BFDPort{}, []FieldError{{Field: place + ".ip", Err: err}}
	}
	return BFDPort{IPs: ips, Nodes: *cmp.Or(written.NodeSelector, &Selector{})}, nil
}
