package observe

import (
	"cmp"
	"context"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"net/netip"
	"slices"
)

// A Gatherer asks all hosts. It takes about a second, and writes to the database or to the Nodes while it does.
type Gatherer func(context.Context, Query) (Report, error)

// An Asker puts a query to the named hosts, or with none to all.
type Asker func(ctx context.Context, q Query, hosts []string) ([]Answer, []Silence, error)

// A DialID stands for a connection after its translation. It is a hash, followed by the source port.
type DialID uint64

// DialOf takes the addresses of a client and of a backend.
func DialOf(protocol string, from, to netip.AddrPort) DialID {
	hash := fnv.New64a()
	hash.Write(binary.BigEndian.AppendUint16(slices.Concat([]byte(protocol), from.Addr().AsSlice(), to.Addr().AsSlice()), to.Port()))
	return DialID(hash.Sum64()<<16 | uint64(from.Port()))
}

// Split returns what all connections between the same ends share, and the source port.
func (d DialID) Split() (DialID, uint16) { return d &^ 0xffff, uint16(d) }

// Dial returns that of the record's last packet.
func (r Record) Dial() DialID {
	return DialOf(r.Protocol, netip.AddrPortFrom(r.From.Address, r.From.Port), netip.AddrPortFrom(r.To.Address, r.To.Port))
}

// Room returns the limit that is in force.
func (q Query) Room() int { return min(cmp.Or(max(q.Limit, 0), DefaultLimit), MostRecords) }

// Gather merges the answers of all hosts.
func (ask Asker) Gather(ctx context.Context, q Query) (Report, error) {
	// Only the client's host knows the Service, so no other can filter by it.
	broad := q
	broad.Service = ""
	if q.Service != "" {
		broad.Limit = max(q.Room(), mostDials)
	}
	var hosts []string
	if q.Host != "" {
		hosts = []string{q.Host}
	}
	answers, silent, err := ask(ctx, broad, hosts)
	// The same goes for a Service's address.
	if err == nil && slices.ContainsFunc(answers, func(a Answer) bool { return a.HasDialled }) {
		broad.Address = netip.Prefix{}
		broad.Limit = max(q.Room(), mostDials)
		answers, silent, err = ask(ctx, broad, hosts)
	}
	if err != nil {
		return Report{}, err
	}
	report := Report{Records: []Record{}, Hosts: []Host{}, Silent: silent}
	for _, a := range answers {
		report.Hosts = append(report.Hosts, a.Host)
		report.Missed.Add(a.Host.Missed)
		report.Omitted += a.Omitted
		report.Rules = append(report.Rules, a.Rules...)
		for _, r := range a.Records {
			r.Host = a.Host.Name
			report.Records = append(report.Records, r)
		}
	}
	slices.SortFunc(report.Hosts, func(a, b Host) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(report.Silent, func(a, b Silence) int { return cmp.Compare(a.Host, b.Host) })
	report.Rules = SumRules(report.Rules)
	report.keepNewest(broad.Room())
	ask.findServices(ctx, &report)
	late := Filter{Service: q.Service, Address: q.Address, Since: q.Since, Until: q.Until}
	report.Records = slices.DeleteFunc(report.Records, func(r Record) bool { return !late.Takes(r) })
	report.keepNewest(q.Room())
	return report, nil
}

func (r *Report) keepNewest(room int) {
	var omitted int
	r.Records, omitted = Newest(r.Records, room)
	r.Omitted += omitted
}

// Newest sorts records, and returns the last ones and how many came before those.
func Newest(records []Record, room int) (kept []Record, omitted int) {
	slices.SortStableFunc(records, func(a, b Record) int { return a.Last.Compare(b.Last) })
	omitted = max(0, len(records)-room)
	return records[omitted:], omitted
}

// mostDials bounds the second question, which each of the clients' hosts gets whole.
const mostDials = 1000

// findServices splits records by what the clients' hosts have counted, as a backend's host sees a connection only after its translation.
func (ask Asker) findServices(ctx context.Context, report *Report) {
	answering := map[string]bool{}
	for _, h := range report.Hosts {
		answering[h.Name] = true
	}
	for _, s := range report.Silent {
		answering[s.Host] = false
	}
	var q Query
	var open []*Record
	hosts := map[string]bool{}
	for i := len(report.Records) - 1; i >= 0 && len(open) < mostDials; i-- {
		r := &report.Records[i]
		answers, wasAsked := answering[r.From.Host]
		if r.Service.Address.IsValid() || r.From.Host == "" || r.From.Host == r.Host || wasAsked && !answers {
			continue
		}
		open = append(open, r)
		q.Dials = append(q.Dials, r.Dial())
		q.Spans = append(q.Spans, SpanOf(r.First, r.Last))
		hosts[r.From.Host] = true
	}
	if len(open) == 0 {
		return
	}
	answers, _, _ := ask(ctx, q, slices.Sorted(maps.Keys(hosts))) // without an answer the records are true, and only name no Service
	ways := map[string]map[int][]Way{}
	for _, a := range answers {
		ways[a.Host.Name] = a.Ways
	}
	var more []Record
	for i, r := range open {
		parts := r.split(ways[r.From.Host][i])
		*r = parts[0]
		more = append(more, parts[1:]...)
	}
	report.Records = append(report.Records, more...)
}

// SumRules makes one count of those for the same row, which is the same in each zone.
func SumRules(counts []RuleCount) []RuleCount {
	return sumBy(counts, func(a, b RuleCount) int { return cmp.Or(byName(a, b), cmp.Compare(a.Row, b.Row)) })
}

func byName(a, b RuleCount) int {
	return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Words, b.Words), cmp.Compare(a.Action, b.Action))
}

func sumBy(counts []RuleCount, order func(a, b RuleCount) int) (sums []RuleCount) {
	for _, c := range slices.SortedStableFunc(slices.Values(counts), order) {
		if len(sums) == 0 || order(sums[len(sums)-1], c) != 0 {
			sums = append(sums, c)
			continue
		}
		sums[len(sums)-1].Packets += c.Packets
		sums[len(sums)-1].IsFormer = sums[len(sums)-1].IsFormer && c.IsFormer
	}
	return sums
}
