package admit

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A Lease is an address that a Service has from a pool, and who announces it. Like a Grant, it is recorded where no tenant can write.
type Lease struct {
	IP   netip.Addr `json:"-"`
	Pool string     `json:"pool"`
	// IsRouted means that all Holders announce it by BGP. Otherwise there is at most one, which answers on its link.
	IsRouted bool     `json:"bgp,omitzero"`
	Holders  []string `json:"holders,omitempty"`
	// Standby steps in when it hears none of them, and needs no controller for that.
	Standby string `json:"standby,omitempty"`
	// Term grows by TermStep when a holder that may not hear of it is replaced. It starts at a time, in seconds.
	Term uint32 `json:"term,omitzero"`
}

// TermStep leaves a term in between for a host that acts before the controller.
const TermStep = 2

const leaseType = "LoadBalancer"

// RecordLeases returns the object for those of a Service.
func RecordLeases(service objects.Key, leases []Lease) *objects.IP {
	spec := objects.IPSpec{PodType: leaseType, PodName: service.Name, Namespace: service.Namespace, Record: map[string]string{}}
	var holders []string
	for _, l := range leases {
		text, _ := json.Marshal(l)
		spec.Record[l.IP.String()] = string(text)
		holders = append(holders, l.Holders...)
		if l.IP.Is4() {
			spec.V4IPAddress = l.IP.String()
		} else {
			spec.V6IPAddress = l.IP.String()
		}
	}
	slices.Sort(holders)
	spec.NodeName = strings.Join(slices.Compact(holders), ",")
	spec.IPAddress = objects.JoinAddrs(LeasedIPs(leases))
	// A Pod's IP has a dot in its name.
	readable := strings.ReplaceAll(service.Namespace+"-"+service.Name, ".", "-")
	name := fmt.Sprintf("balancer-%.100s-%.8x", readable, sha256.Sum256([]byte(service.Path())))
	return &objects.IP{Meta: objects.Meta{Name: name, Labels: map[string]string{objects.EdgeLabel: "true"}}, Spec: spec}
}

// LeasedIPs returns the addresses of some leases.
func LeasedIPs(leases []Lease) (ips []netip.Addr) {
	for _, l := range leases {
		ips = append(ips, l.IP)
	}
	return ips
}

// Leases reads the records, by Service and with IPv4 first.
func Leases(e *derive.Engine, ips *derive.Table[objects.Key, *objects.IP]) *derive.Table[objects.Key, []Lease] {
	all := derive.NewCollector[objects.Key, []Lease](e, "Service's leases")
	derive.Each(ips, "Service's leases", func(r *derive.Run, _ objects.Key, record *objects.IP) {
		if record.Spec.PodType != leaseType {
			return
		}
		var leases []Lease
		for _, ip := range record.Addresses() {
			var l Lease
			err := json.Unmarshal([]byte(record.Spec.Record[ip.String()]), &l)
			if err == nil && ip.IsGlobalUnicast() {
				l.IP = ip
				leases = append(leases, l)
			}
		}
		all.Emit(r, objects.Key{Kind: objects.KindService, Namespace: record.Spec.Namespace, Name: record.Spec.PodName}, leases)
	})
	leases := derive.Unique(all)
	leases.Describe(objects.Key.String)
	return leases
}
