package objects

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/datapath/ether"
	"kiln/datapath/lflow"
)

// Annotations is the inverse of ParseRequest.
func (q Request) Annotations() map[string]string {
	notes := map[string]string{AnnotationSubnet: q.Subnet, AnnotationIPAddress: JoinAddrs(q.IPs)}
	if !q.MAC.IsZero() {
		notes[AnnotationMACAddress] = q.MAC.String()
	}
	return notes
}

// IsMetBy reports whether a port has all that is asked for.
func (q Request) IsMetBy(subnet string, mac ether.MAC, ips []netip.Addr) bool {
	isMissing := func(ip netip.Addr) bool { return !slices.Contains(ips, ip) }
	return (q.Subnet == "" || q.Subnet == subnet) && (q.MAC.IsZero() || q.MAC == mac) && !slices.ContainsFunc(q.IPs, isMissing)
}

// addRequest reads the fields of a kind that holds addresses. Those of IPv4 and IPv6 end in the suffix.
func (errs *fieldErrors) addRequest(subnetField, suffix, subnet, v4, v6, mac string) Request {
	errs.add(subnetField, checkDNSName(subnet))
	q := Request{Subnet: subnet}
	for _, host := range append(errs.addHostOf(lflow.IPv4, "spec.v4"+suffix, v4), errs.addHostOf(lflow.IPv6, "spec.v6"+suffix, v6)...) {
		q.IPs = append(q.IPs, host.Addr())
	}
	q.MAC = errs.addMAC(mac)
	return q
}

func (errs *fieldErrors) addMAC(text string) ether.MAC {
	request, err := ParseRequest(map[string]string{AnnotationMACAddress: text})
	if err != nil {
		errs.add("spec.macAddress", fmt.Errorf("%.40q is not the MAC of one host", text))
	}
	return request.MAC
}

// addPairs reads Kube-OVN's kind of selector: a list of "key: value", all of which must hold.
func (errs *fieldErrors) addPairs(field string, pairs []string) (selector Selector) {
	for i, text := range pairs {
		key, value, isPair := strings.Cut(text, ":")
		if !isPair || strings.TrimSpace(key) == "" {
			errs.add(fmt.Sprintf("%s[%d]", field, i), fmt.Errorf(`%.80q is not like "key: value"`, text))
		}
		selector.MatchExpressions = append(selector.MatchExpressions,
			Requirement{Key: strings.TrimSpace(key), Operator: "In", Values: []string{strings.TrimSpace(value)}})
	}
	return selector
}

// parseList returns the addresses that can be read, and the fault of the last that cannot.
func parseList(texts []string) (ips []netip.Addr, fault error) {
	for _, text := range texts {
		ip, err := parseAddr(text)
		if err != nil {
			fault = err
		} else if !slices.Contains(ips, ip) {
			ips = append(ips, ip)
		}
	}
	return ips, fault
}

// Addrs is parseList for an annotation.
func (m *Meta) Addrs(annotation string) ([]netip.Addr, error) { return parseList(m.List(annotation)) }
