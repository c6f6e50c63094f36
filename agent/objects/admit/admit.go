// Package admit decides which external addresses and node ports a Service may have, so that no
// tenant draws traffic that is meant for a Pod, a host or another's Service.
//
// The controller and each host run the same rules. A host cannot go by the Service's status,
// as in Kubernetes that is an annotation which the tenant can write.
package admit

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/ether"
)

// An Entry is one way in to a Service. That of a node port has no address.
type Entry struct {
	Protocol objects.Protocol
	At       netip.AddrPort
}

func (e Entry) String() string {
	if !e.At.Addr().IsValid() {
		return fmt.Sprintf("the node port %d/%s", e.At.Port(), e.Protocol)
	}
	return e.At.String() + "/" + string(e.Protocol)
}

// IsPrivileged reports whether it is a node port that only root could listen on, such as that of SSH.
func (e Entry) IsPrivileged() bool {
	const firstUnprivileged = 1024
	return !e.At.Addr().IsValid() && e.At.Port() < firstUnprivileged
}

// Anywhere returns the node port of the same number.
func (e Entry) Anywhere() Entry {
	return Entry{e.Protocol, netip.AddrPortFrom(netip.Addr{}, e.At.Port())}
}

// FormatEntries returns a list as an annotation has it.
func FormatEntries(entries []Entry) string {
	var texts []string
	for _, e := range entries {
		at := strconv.Itoa(int(e.At.Port()))
		if e.At.Addr().IsValid() {
			at = e.At.String()
		}
		texts = append(texts, at+"/"+string(e.Protocol))
	}
	return strings.Join(texts, ",")
}

// ParseEntries returns, in order, those of such a list that it can read.
func ParseEntries(list string) (entries []Entry) {
	for _, text := range ether.SplitList(list) {
		place, protocol, _ := strings.Cut(text, "/")
		at, err := netip.ParseAddrPort(place)
		if number, numberErr := strconv.ParseUint(place, 10, 16); numberErr == nil {
			at = netip.AddrPortFrom(netip.Addr{}, uint16(number))
			err = nil
		}
		if err == nil {
			entries = append(entries, Entry{objects.Protocol(protocol), at})
		}
	}
	slices.SortFunc(entries, Entry.Compare)
	return entries
}

// Compare gives the order in which lists of entries are kept.
func (e Entry) Compare(other Entry) int {
	return cmp.Or(e.At.Compare(other.At), cmp.Compare(e.Protocol, other.Protocol))
}

// External returns the entry for a Service's port at one of its external addresses.
func External(ip netip.Addr, port objects.ServicePort) Entry {
	return Entry{port.Protocol.OrTCP(), netip.AddrPortFrom(ip, port.Port)}
}

// NodePort returns the entry for a port's node port.
func NodePort(port objects.ServicePort) Entry {
	return Entry{port.Protocol.OrTCP(), netip.AddrPortFrom(netip.Addr{}, port.NodePort)}
}

// A Request is a Service that the hosts serve.
type Request struct {
	Service    *objects.Service
	ClusterIPs []netip.Addr
	IsTrusted  bool
	// Barred is the external addresses that it names, and that only a pool or another kind of object may give.
	Barred []netip.Addr
}

// A Verdict is the entries that a Service has, and why it lacks the first of the others.
type Verdict struct {
	Entries []Entry
	Refusal string
}

// Has reports whether the Service has an entry.
func (v Verdict) Has(entry Entry) bool { return isAmong(v.Entries, entry) }

func isAmong(sorted []Entry, entry Entry) bool {
	_, found := slices.BinarySearchFunc(sorted, entry, Entry.Compare)
	return found
}

// A bid is ranked by its fields, in order. Only a load balancer's controller writes the addresses in a status.
type bid struct {
	isGiven, isNew bool
	created        time.Time
	service        objects.Key
}

func (b bid) Compare(other bid) int {
	rank := func(b bid) (n int) {
		if b.isGiven {
			n += 2
		}
		if b.isNew {
			n++
		}
		return n
	}
	return cmp.Or(rank(b)-rank(other), b.created.Compare(other.created), b.service.Compare(other.service))
}

// An owner has all ports of an address: it is its cluster address, or its load balancer's.
type owner struct {
	isBalancer bool
	service    objects.Key
}

// Entries returns a verdict for each request that asks for any.
func Entries(e *derive.Engine, requests *derive.Table[objects.Key, Request], grants *derive.Table[objects.Key, Grant], networks Networks,
) *derive.Table[objects.Key, Verdict] {
	owners := declareOwners(e, requests)
	bids := derive.NewCollector[Entry, bid](e, "Service's entry")
	asked := derive.Map(requests, "Service's entries", func(r *derive.Run, key objects.Key, q Request) (v Verdict, _ bool) {
		ask := func(entry Entry, isGiven bool) {
			grant := grants.OrZero(r, key)
			v.Entries = append(v.Entries, entry)
			bids.Emit(r, entry, bid{isGiven: isGiven, isNew: !isAmong(grant.Held, entry), created: q.Service.Created, service: key})
		}
		given, balanced := q.Service.ExternalIPs()
		for i, ip := range slices.Concat(balanced, given) {
			isGiven := i >= len(balanced)
			check := networks.Check
			if isGiven {
				check = networks.CheckChoice
			}
			refusal := check(r, objects.DefaultVpc, ip, q.IsTrusted)
			if o, isOwned := owners.Get(r, ip); isOwned && (!o.isBalancer || isGiven && o.service.Namespace != key.Namespace) {
				refusal = cmp.Or(refusal, fmt.Sprintf("%v is an address of the %v", ip, o.service))
			}
			if slices.Contains(q.Barred, ip) {
				refusal = cmp.Or(refusal, fmt.Sprintf("%v belongs to a LoadBalancerPool or an EgressIP, or is a Vpc's public one", ip))
			}
			if refusal != "" {
				v.Refusal = cmp.Or(v.Refusal, refusal)
				continue
			}
			for _, port := range q.Service.Spec.Ports {
				ask(External(ip, port), isGiven)
			}
		}
		healthCheck := objects.ServicePort{NodePort: q.Service.Spec.HealthCheckNodePort}
		for _, port := range append(slices.Clip(q.Service.Spec.Ports), healthCheck) {
			switch entry := NodePort(port); {
			case port.NodePort == 0:
			case entry.IsPrivileged() && !q.IsTrusted:
				refusal := fmt.Sprintf("%v is for the hosts' own programs, and needs %s on its Namespace", entry, objects.AnnotationTrusted)
				v.Refusal = cmp.Or(v.Refusal, refusal)
			default:
				ask(entry, true)
			}
		}
		slices.SortFunc(v.Entries, Entry.Compare)
		v.Entries = slices.Compact(v.Entries)
		return v, len(v.Entries) > 0 || v.Refusal != ""
	})
	winners := derive.Merge(bids, func(_ Entry, all []bid) (objects.Key, error) { return all[0].service, nil })
	return derive.Map(asked, "Service's entries in force", func(r *derive.Run, key objects.Key, asked Verdict) (Verdict, bool) {
		v := Verdict{Refusal: asked.Refusal}
		for _, entry := range asked.Entries {
			if winner := winners.OrZero(r, entry); winner == key {
				v.Entries = append(v.Entries, entry)
			} else {
				v.Refusal = cmp.Or(v.Refusal, fmt.Sprintf("the %v has %v", winner, entry))
			}
		}
		return v, true
	})
}

func declareOwners(e *derive.Engine, requests *derive.Table[objects.Key, Request]) *derive.Table[netip.Addr, owner] {
	owners := derive.NewCollector[netip.Addr, owner](e, "Service's own address")
	derive.Each(requests, "Service's own address", func(r *derive.Run, key objects.Key, q Request) {
		for _, ip := range q.ClusterIPs {
			owners.Emit(r, ip, owner{service: key})
		}
		_, balanced := q.Service.ExternalIPs()
		for _, ip := range balanced {
			if !slices.Contains(q.Barred, ip) {
				owners.Emit(r, ip, owner{isBalancer: true, service: key})
			}
		}
	})
	return derive.Merge(owners, func(_ netip.Addr, all []owner) (owner, error) { return all[0], nil })
}

// Served is the Services as a host sees them.
type Served struct {
	Requests *derive.Table[objects.Key, Request]
	Grants   *derive.Table[objects.Key, Grant]
	Verdicts *derive.Table[objects.Key, Verdict]
	Networks Networks
}

// OnHost declares the rules for a reader other than the controller.
func OnHost(e *derive.Engine, f *feed.Feed) Served {
	subnets := feed.ReadNamed[*objects.Subnet](f, objects.KindSubnet)
	layouts := derive.Map(subnets, "layout", func(_ *derive.Run, _ string, s *objects.Subnet) (*objects.Layout, bool) {
		l, ok := s.InForce()
		return &l, ok && l.Vpc == objects.DefaultVpc
	})
	networks := NewNetworks(e, layouts, feed.ReadNamed[*objects.Node](f, objects.KindNode))
	grants := Grants(e, feed.Read[*objects.IP](f, objects.KindIP))
	services := feed.LastValid(feed.Read[*objects.Service](f, objects.KindService))
	left := derive.Where(subnets, "Services are left to another", func(s *objects.Subnet) bool { return s.Status.Left.Services })
	requests := derive.Map(services, "served Service", func(r *derive.Run, key objects.Key, s *objects.Service) (Request, bool) {
		if left.Has(r, objects.JoinSubnet) {
			return Request{}, false
		}
		grant := grants.OrZero(r, key)
		isServed := grant.VpcOf(s) == objects.DefaultVpc && s.IsVirtual() && s.HasValidSpec()
		return Request{Service: s, ClusterIPs: s.IPs(), IsTrusted: grant.IsTrusted, Barred: grant.Barred}, isServed
	})
	return Served{Requests: requests, Grants: grants, Verdicts: Entries(e, requests, grants, networks), Networks: networks}
}
